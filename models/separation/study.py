"""Separation: when the best fit lies at infinity.

Three tiny made-up data sets of a dose and a response, each under the same logit. In the first, responders and
non-responders overlap, and the slope is finite. In the second they meet at one dose only (quasi-complete separation).
In the third a dose divides them (complete separation). Without overlap a steeper curve always fits better, so the
slope has no finite MLE. Firth's estimate and the posterior still exist.
"""

import pandas as pd
import pymc as pm


def logit(rows: pd.DataFrame) -> pm.Model:
    """Return a logistic regression of the response on the dose, for one of the data sets."""
    with pm.Model() as model:
        beta0 = pm.Normal("beta0", 0, 5)
        beta_dose = pm.Normal("beta_dose", 0, 2.5)
        pm.Bernoulli("responded", logit_p=beta0 + beta_dose * pm.Data("dose", rows["dose"]), observed=rows["responded"])
    return model


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    return {name: logit(rows) for name, rows in data.groupby("set", sort=False)}
