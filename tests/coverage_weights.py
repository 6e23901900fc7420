"""How often the intervals under survey and propensity weights hold the truth. Simulated data.

    python tests/coverage_weights.py 500

Each data set is drawn afresh and fitted as the command fits it, with no report. The coefficient is always that of
`treated`. The script fails unless both kinds of 95% interval cover in 92.5% of the data sets, and the mean standard
error is within 15% of the estimates' standard deviation.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.fit import fit
from workbench.formula.plan import plan
from workbench.options import Options, Request

LEAST_COVERAGE = 0.925
MOST_SE_ERROR = 0.15
EFFECT = 0.5


def survey(rng, strata=10, clusters=3, people=60):
    """Treatment and outcome are both alike within a cluster, and the treated cases are sampled most often."""
    count = strata * clusters
    cluster = np.repeat(np.arange(count), people)
    x = rng.normal(size=len(cluster))
    treated = 1 * (rng.random(len(cluster)) < rng.beta(1, 1, count)[cluster])
    # Two in five share their cluster's chance, which leaves each one's own risk as it is.
    chance = np.where(rng.random(len(cluster)) < 0.4, rng.random(count)[cluster], rng.random(len(cluster)))
    y = 1 * (chance < expit(-0.7 + EFFECT * treated + 0.4 * x))
    stratum = cluster // clusters
    sampled = (0.2 + 0.1 * y + 0.4 * y * treated) * (0.8 + 0.05 * stratum)
    rows = {"y": y, "treated": treated, "x": x, "stratum": stratum, "psu": cluster % clusters, "weight": 1 / sampled}
    return pd.DataFrame(rows)[rng.random(len(cluster)) < sampled]


def risk(treated, x, z):
    return expit(-0.9 + EFFECT * treated + 0.8 * x + 0.6 * z)


def confounded(rng, people=600):
    """Those at most risk are treated most often."""
    x, z = rng.normal(size=people), rng.integers(2, size=people)
    treated = 1 * (rng.random(people) < expit(-0.5 + 0.8 * x + 0.6 * z))
    return pd.DataFrame({"y": 1 * (rng.random(people) < risk(treated, x, z)), "treated": treated, "x": x, "z": z})


def marginal_log_odds_ratio():
    """Between treating everyone and treating nobody, by Gauss–Hermite quadrature."""
    x, masses = np.polynomial.hermite_e.hermegauss(40)
    untreated, treated = (np.average((risk(a, x, 0) + risk(a, x, 1)) / 2, weights=masses) for a in (0, 1))
    return logit(treated) - logit(untreated)


DESIGN = {"sampling_weights": "weight", "sampling_strata": "stratum", "cluster": "psu"}
PROPENSITY = {"effects": ("treated",), "propensity": "x + z"}
# What draws a data set, what is asked of it, and the true coefficient.
SETTINGS = {
    "survey": (survey, Request(("y ~ treated + x",), ("bernoulli",), **DESIGN), EFFECT),
    "propensity": (confounded, Request(("y ~ treated",), ("bernoulli",), **PROPENSITY), marginal_log_odds_ratio()),
}


def replicate(setting, seed):
    draw, request, truth = SETTINGS[setting]
    table = draw(np.random.default_rng(seed))
    options = Options(cluster=request.cluster, seed=seed)
    (declaration,) = plan(as_table(table), request).declarations
    fitted = fit(declaration, options)
    estimate, posterior = fitted.mle.record.parameters["treated"], fitted.posterior.record
    low, high = posterior.parameters["treated"].robust
    return {
        "rows": len(table),
        "crude": np.diff(logit(table.groupby("treated").y.mean())).item(),
        "estimate": estimate.estimate,
        "se": estimate.se_robust,
        "confidence": estimate.robust[0] <= truth <= estimate.robust[1],
        "credible": posterior.status == "ok" and low <= truth <= high,
    }


def coverage(setting, data_sets):
    """The means over the data sets, with the estimates' standard deviation."""
    with repeatable_numerics():
        found = pd.DataFrame([replicate(setting, seed) for seed in range(data_sets)])
    return pd.Series({"truth": SETTINGS[setting][-1], **found.mean(), "sd": found.estimate.std()})


def passes(found):
    return min(found.confidence, found.credible) >= LEAST_COVERAGE and abs(found.se / found.sd - 1) <= MOST_SE_ERROR


if __name__ == "__main__":
    verdicts = []
    for setting in sys.argv[2:] or SETTINGS:
        found = coverage(setting, int(sys.argv[1]))
        verdicts.append(passes(found))
        print(setting, found.round(3).to_dict(), "passes" if verdicts[-1] else "FAILS", flush=True)
    sys.exit(0 if all(verdicts) else 1)
