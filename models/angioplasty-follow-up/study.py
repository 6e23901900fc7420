"""Angioplasty over time: is the risk of death constant? (simulated cohort).

1,200 simulated patients are followed for up to seven years. No real patient is in this table: simulate.py, beside it,
draws their times from a Weibull of shape 0.7, so that the hazard is highest just after the procedure. The true log of
its scale, in years, is 3.3 for a 65-year-old with a bare metal stent, less 0.6 for each ten years of age and 0.7 for
diabetes, plus 0.45 for a drug-eluting stent, which is given at random.

Most patients are alive when they are last seen. Each of those gives the likelihood the chance of surviving so long, and
each death gives it a density. The exponential holds the hazard constant, and the Weibull lets it fall.
"""

import numpy as np
import pandas as pd
import pymc as pm


def survival_model(data: pd.DataFrame, has_shape: bool) -> pm.Model:
    """Return a Weibull regression. Without a free shape, the shape is 1 and the model is the exponential."""
    predictors = {
        "ten_years_of_age": (data["age"] - 65) / 10,
        "diabetes": data["diabetes"],
        "drug_eluting": data["stent"] == "drug eluting",
    }
    with pm.Model() as model:
        slopes = {name: pm.Normal(name, 0, 1) for name in predictors}
        eta = pm.Normal("log_scale", 3, 2) + sum(slopes[name] * x.to_numpy(float) for name, x in predictors.items())
        shape = pm.LogNormal("shape", 0, 1) if has_shape else 1.0
        pm.Deterministic("hazard_ratio_of_drug_eluting", pm.math.exp(-shape * slopes["drug_eluting"]))
        # A survivor's time is censored when they were last seen, and a death is not censored at all.
        censored_at = np.where(data["died"], np.inf, data["years"])
        time_to_death = pm.Weibull.dist(shape, pm.math.exp(eta))
        pm.Censored("years", time_to_death, lower=None, upper=censored_at, observed=data["years"])
    return model


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    return {"exponential": survival_model(data, has_shape=False), "weibull": survival_model(data, has_shape=True)}
