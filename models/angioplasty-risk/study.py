"""Angioplasty risk: from one risk for all to a risk model (simulated cohort).

4,000 simulated patients, of whom 2.1% died. No real patient is in this table: simulate.py, beside it, draws them from
a logit whose coefficients are made up. The true log odds of death are −5.0 for a 65-year-old man with one diseased
vessel and an ejection fraction of 55%, plus 0.5 for each ten years of age, 2.4 for shock, 1.0 for an emergency, 1.0 for
renal failure, 0.3 for diabetes, 0.2 for a woman and 0.35 for each further vessel, and minus 0.4 for each ten points of
ejection fraction.

Is each model better than the last? Does the link matter? Add --validate 1000 to see how well each one generalises.
"""

import pandas as pd
import pymc as pm

# Each predictor's centre and unit: age enters as (age - 65) / 10.
PREDICTORS = {
    "age": (65, 10),
    "shock": (0, 1),
    "emergency": (0, 1),
    "renal_failure": (0, 1),
    "diabetes": (0, 1),
    "female": (0, 1),
    "vessels": (1, 1),
    "ejection_fraction": (55, 10),
}
PREDICTOR_COUNTS = {"age": 1, "presentation": 3, "full": 8}  # each model has the first so many
LINKS = {"logit": pm.math.invlogit, "probit": pm.math.invprobit}


def risk_model(data: pd.DataFrame, predictor_count: int, link: str) -> pm.Model:
    """Return a regression of death on the first few predictors."""
    with pm.Model() as model:
        eta = pm.Normal("beta0", -3, 2.5)
        for name, (centre, unit) in list(PREDICTORS.items())[:predictor_count]:
            beta = pm.Normal(f"beta_{name}", 0, 2.5)
            predictor = pm.Data(name, data[name].astype(float))
            eta += beta * (predictor - centre) / unit
        pm.Bernoulli("died", LINKS[link](eta), observed=data["died"])
    return model


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    by_name = {"baseline": risk_model(data, predictor_count=0, link="logit")}
    for link in LINKS:
        for step, predictor_count in PREDICTOR_COUNTS.items():
            by_name[f"{link}_{step}"] = risk_model(data, predictor_count, link)
    return by_name
