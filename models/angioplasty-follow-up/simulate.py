"""Writes data.csv: a simulated cohort. No real patient is in it, and the coefficients are made up."""

from pathlib import Path

import numpy as np
import pandas as pd

PATIENTS = 1200
WEIBULL_SHAPE = 0.7


def cohort() -> pd.DataFrame:
    """Return a row for each simulated patient."""
    rng = np.random.default_rng(2027)
    age = np.clip(rng.normal(66, 10, PATIENTS), 35, 92).round().astype(int)
    diabetes = rng.binomial(1, 0.28, PATIENTS)
    stent = rng.choice(["bare metal", "drug eluting"], PATIENTS)

    log_scale = 3.3 - 0.06 * (age - 65) - 0.7 * diabetes + 0.45 * (stent == "drug eluting")
    years_to_death = np.exp(log_scale) * rng.weibull(WEIBULL_SHAPE, PATIENTS)
    # Patients join over four years, and the study closes after seven. A few are lost before that.
    years_to_close = rng.uniform(3, 7, PATIENTS)
    years_to_loss = rng.exponential(40, PATIENTS)
    years_to_censoring = np.minimum(years_to_close, years_to_loss)

    years = np.ceil(np.minimum(years_to_death, years_to_censoring) * 1000) / 1000  # rounded up, so that none is 0
    died = (years_to_death < years_to_censoring).astype(int)
    return pd.DataFrame({"years": years, "died": died, "age": age, "diabetes": diabetes, "stent": stent})


if __name__ == "__main__":
    cohort().to_csv(Path(__file__).with_name("data.csv"), index=False)
