"""Writes data.csv: a simulated trial in which the treatment has no effect at all."""

from pathlib import Path

import numpy as np
import pandas as pd

SEED = 13
CLINICS = 6
PATIENTS_PER_CLINIC = 20


def simulate(seed: int = SEED) -> pd.DataFrame:
    """Return a row for each simulated patient. Every second clinic gives the treatment."""
    rng = np.random.default_rng(seed)
    clinic = np.repeat(np.arange(CLINICS), PATIENTS_PER_CLINIC)
    clinic_shift = rng.normal(0, 5, CLINICS)
    pressure = 140 + clinic_shift[clinic] + rng.normal(0, 10, len(clinic))
    clinic_names = np.array(list("ABCDEF"))
    return pd.DataFrame({"clinic": clinic_names[clinic], "treated": clinic % 2, "pressure": pressure.round()})


if __name__ == "__main__":
    simulate().to_csv(Path(__file__).with_name("data.csv"), index=False, float_format="%.0f")
