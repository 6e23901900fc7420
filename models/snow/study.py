"""Snow: when the richer model wins.

Boston snowfall in 23 periods, from S. Pettigrew's lecture "From Model to Log Likelihood". Most periods have almost
none and a few have a great deal. A Poisson's variance equals its mean; a negative binomial's can be larger.
"""

import pandas as pd
import pymc as pm


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    snowfall = data["snowfall"]

    with pm.Model() as poisson:
        beta0 = pm.Normal("beta0", 0, 2.5)
        pm.Poisson("snowfall", pm.math.exp(beta0), observed=snowfall)

    with pm.Model() as negative_binomial:
        beta0 = pm.Normal("beta0", 0, 2.5)
        alpha = pm.LogNormal("alpha", 0, 1.5)
        pm.NegativeBinomial("snowfall", mu=pm.math.exp(beta0), alpha=alpha, observed=snowfall)

    return {"poisson": poisson, "negative_binomial": negative_binomial}
