"""A simulated trial of six clinics, on which ML, REML and the posterior part ways.

Three clinics give a treatment and three do not, and each measures the blood pressure of 20 patients. The data are
simulated with no effect at all, and chosen as one of the trials, about one in nine, that mislead the LR test. The MLE
understates how much clinics differ, and its interval excludes zero. REML corrects the spread and allows for its having
only four degrees of freedom. The posterior averages over the spread, and its interval is between theirs in width.
"""

import pandas as pd
import pymc as pm


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    clinic, clinic_names = pd.factorize(data["clinic"])

    def trial(has_effect: bool) -> pm.Model:
        with pm.Model(coords={"clinic": clinic_names}) as model:
            mean = pm.Normal("control_mean", 140, 20)
            if has_effect:
                mean = mean + pm.Normal("effect", 0, 20) * pm.Data("treated", data["treated"].to_numpy(float))
            # Each clinic's shift is normal, written as its spread times a standard normal.
            spread = pm.HalfNormal("between_clinics", 10)
            z = pm.Normal("z", 0, 1, dims="clinic")
            shift = pm.Deterministic("shift", spread * z, dims="clinic")
            mean = mean + shift[pm.Data("clinic_of_row", clinic)]
            pm.Normal("pressure", mean, pm.HalfNormal("within_clinics", 20), observed=data["pressure"])
        return model

    return {"no_effect": trial(has_effect=False), "effect": trial(has_effect=True)}
