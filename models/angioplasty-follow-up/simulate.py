"""Draws data.csv. Every patient is simulated, and every coefficient is made up."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, count = np.random.default_rng(2027), 1200
age, diabetes = np.clip(rng.normal(66, 10, count), 35, 92).round().astype(int), rng.binomial(1, 0.28, count)
stent = rng.choice(["bare metal", "drug eluting"], count)
log_scale = 3.3 - 0.06 * (age - 65) - 0.7 * diabetes + 0.45 * (stent == "drug eluting")
death = np.exp(log_scale) * rng.weibull(0.7, count)
# Patients join over four years, and the study closes after seven. A few are lost before that.
censoring = np.minimum(rng.uniform(3, 7, count), rng.exponential(40, count))
years = np.ceil(np.minimum(death, censoring) * 1000) / 1000
table = {"years": years, "died": (death < censoring) * 1, "age": age, "diabetes": diabetes, "stent": stent}
pd.DataFrame(table).to_csv(Path(__file__).with_name("data.csv"), index=False)
