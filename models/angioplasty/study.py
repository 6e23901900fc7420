"""Angioplasty: does the risk of death differ between two groups?

147 patients in a teaching 2×2 table. In the blue group 28 died and 45 lived; in the green group 22 died and 52 lived.
The baseline gives everyone the same risk. The logit and the probit give each group its own, on different scales.
"""

import pandas as pd
import pymc as pm


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    died = data["died"]
    is_blue = (data["colour"] == "blue").to_numpy(float)

    with pm.Model() as baseline:
        beta0 = pm.Normal("beta0", 0, 2.5)
        pm.Bernoulli("died", logit_p=beta0, observed=died)

    with pm.Model() as logit:
        beta0 = pm.Normal("beta0", 0, 2.5)
        beta_blue = pm.Normal("beta_blue", 0, 2.5)
        pm.Bernoulli("died", logit_p=beta0 + beta_blue * pm.Data("blue", is_blue), observed=died)
        pm.Deterministic("odds_ratio", pm.math.exp(beta_blue))
        pm.Deterministic("risk_blue", pm.math.invlogit(beta0 + beta_blue))
        pm.Deterministic("risk_green", pm.math.invlogit(beta0))

    with pm.Model() as probit:
        beta0 = pm.Normal("beta0", 0, 2.5)
        beta_blue = pm.Normal("beta_blue", 0, 2.5)
        pm.Bernoulli("died", p=pm.math.invprobit(beta0 + beta_blue * pm.Data("blue", is_blue)), observed=died)

    return {"baseline": baseline, "logit": logit, "probit": probit}
