"""Writes data.csv: five simulated trials whose true risk ratios differ."""

from pathlib import Path

import numpy as np
import pandas as pd

SEED = 196  # chosen for an MLE of zero, which a third of all seeds give, and a REML estimate far above it
PATIENTS_PER_ARM = np.array([150, 900, 250, 400, 120])
CONTROL_RISK = 0.2
RISK_RATIO = 0.75
TAU = 0.25  # the standard deviation of the trials' true log risk ratios


def simulate(seed: int = SEED) -> pd.DataFrame:
    """Return a row for each simulated trial, with its deaths, its risk ratio and its log's standard error."""
    rng = np.random.default_rng(seed)
    n = PATIENTS_PER_ARM
    true_ratios = RISK_RATIO * np.exp(rng.normal(0, TAU, len(n)))
    treated, control = rng.binomial(n, CONTROL_RISK * true_ratios), rng.binomial(n, CONTROL_RISK)
    return pd.DataFrame(
        {
            "trial": [f"Trial {letter}" for letter in "ABCDE"],
            "per_arm": n,
            "deaths_treated": treated,
            "deaths_control": control,
            "rr": treated / control,
            "se": np.sqrt(1 / treated + 1 / control - 2 / n),
        }
    )


if __name__ == "__main__":
    simulate().to_csv(Path(__file__).with_name("data.csv"), index=False, float_format="%.4f")
