"""Eight schools: the MLE of the spread is zero, and its posterior is not.

Eight schools each estimated the effect of coaching on test scores, with a standard error (Rubin, 1981). Is there one
effect for all, or do the true effects spread about their mean? The estimates differ no more than their errors would
explain, so the likelihood is highest with no spread. It falls off slowly, though, and most of the posterior lies well
above zero.
"""

import pandas as pd
import pymc as pm


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    effect = data["effect"]
    standard_error = data["error"].to_numpy(float)

    with pm.Model() as pooled:
        mu = pm.Normal("mu", 0, 5)
        pm.Normal("effect", mu, standard_error, observed=effect)

    with pm.Model(coords={"school": data["school"]}) as hierarchical:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        # Each school's true effect is normal, with mean mu and standard deviation tau.
        z = pm.Normal("z", 0, 1, dims="school")
        theta = pm.Deterministic("theta", mu + tau * z, dims="school")
        pm.Normal("effect", theta, standard_error, observed=effect)

    return {"pooled": pooled, "hierarchical": hierarchical}
