"""Writes data.csv: a simulated trial in which the treatment has no effect at all."""

from pathlib import Path

import numpy as np
import pandas as pd

SEED = 13
CLINICS, PATIENTS = 6, 20


def simulate(seed: int = SEED) -> pd.DataFrame:
    rng, clinic = np.random.default_rng(seed), np.repeat(np.arange(CLINICS), PATIENTS)
    pressure = 140 + rng.normal(0, 5, CLINICS)[clinic] + rng.normal(0, 10, len(clinic))
    return pd.DataFrame({"clinic": np.array([*"ABCDEF"])[clinic], "treated": clinic % 2, "pressure": pressure.round()})


if __name__ == "__main__":
    simulate().to_csv(Path(__file__).with_name("data.csv"), index=False, float_format="%.0f")
