"""Measles: how many cases should we expect?

Ten counts of cases, a teaching sample on the US outbreak of early 2015, from S. Pettigrew's lecture "From Model to
Log Likelihood". Is a rate of 0.86, fixed in advance, good enough? If the rate is estimated instead, do the counts
ask for more than a Poisson: extra spread, or extra zeros?
"""

import pandas as pd
import pymc as pm


def rate():
    """Add a rate, with a normal prior on its log, to the model that is being declared."""
    beta0 = pm.Normal("beta0", 0, 2.5)
    return pm.Deterministic("rate", pm.math.exp(beta0))


def models(data: pd.DataFrame) -> dict[str, pm.Model]:
    cases = data["cases"]

    with pm.Model() as fixed:
        pm.Poisson("cases", 0.86, observed=cases)

    with pm.Model() as poisson:
        pm.Poisson("cases", rate(), observed=cases)

    with pm.Model() as negative_binomial:
        # The variance is rate + rate² / alpha, so a large alpha is a Poisson.
        pm.NegativeBinomial("cases", mu=rate(), alpha=pm.LogNormal("alpha", 1, 1.5), observed=cases)

    with pm.Model() as zero_inflated:
        # A share psi of the counts is Poisson, and the rest are always zero.
        pm.ZeroInflatedPoisson("cases", mu=rate(), psi=pm.Beta("psi", 2, 1), observed=cases)

    return {"fixed": fixed, "poisson": poisson, "negative_binomial": negative_binomial, "zero_inflated": zero_inflated}
