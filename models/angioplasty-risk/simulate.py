"""Writes data.csv: a simulated cohort. No real patient is in it, and the coefficients are made up."""

from pathlib import Path

import numpy as np
import pandas as pd

PATIENTS = 4000
INTERCEPT = -5.0
LOG_ODDS_RATIOS = {"shock": 2.4, "emergency": 1.0, "renal_failure": 1.0, "diabetes": 0.3, "female": 0.2}


def cohort() -> pd.DataFrame:
    """Return a row for each simulated patient."""
    rng = np.random.default_rng(1997)
    age = np.clip(rng.normal(65, 11, PATIENTS), 30, 95).round()
    emergency = rng.random(PATIENTS) < 0.25
    diabetes = rng.random(PATIENTS) < 0.25
    patients = pd.DataFrame(
        {
            "age": age,
            "female": rng.random(PATIENTS) < 0.25 + 0.004 * (age - 50),
            "emergency": emergency,
            "shock": rng.random(PATIENTS) < np.where(emergency, 0.08, 0.004),
            "diabetes": diabetes,
            "renal_failure": rng.random(PATIENTS) < np.where(diabetes, 0.1, 0.035),
            "vessels": rng.choice([1, 2, 3], PATIENTS, p=[0.5, 0.32, 0.18]),
            "ejection_fraction": np.clip(rng.normal(54 - 4 * emergency, 10), 15, 75).round(),
        }
    ).astype(int)
    log_odds = (
        INTERCEPT
        + sum(coefficient * patients[name] for name, coefficient in LOG_ODDS_RATIOS.items())
        + 0.5 * (patients["age"] - 65) / 10
        + 0.35 * (patients["vessels"] - 1)
        - 0.4 * (patients["ejection_fraction"] - 55) / 10
    )
    risk = 1 / (1 + np.exp(-log_odds))
    died = rng.random(PATIENTS) < risk
    return patients.assign(died=died.astype(int))


if __name__ == "__main__":
    cohort().to_csv(Path(__file__).with_name("data.csv"), index=False)
