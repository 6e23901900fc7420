"""Simulation-based calibration of the quick sampler: a parameter drawn from its prior has a uniform posterior rank.

As a script, on many data sets: python tests/calibration.py 1000
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pymc as pm
from scipy import stats

from workbench.common.threads import repeatable_numerics
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.posterior.samplers.independence_metropolis import independence_metropolis
from workbench.posterior.samplers.modes import posterior_modes

X = np.linspace(-2, 2, 20)
MODELS = ("logit", "negative binomial", "student t")


@cache
def compiled(name):
    """Twenty rows, so that the posteriors are skewed and the logit is often separated. Each coordinate is N(0, 1)."""
    with pm.Model() as model:
        eta = pm.Normal("a") + pm.Normal("b") * X
        if name == "logit":
            pm.Bernoulli("y", logit_p=3 * eta, observed=np.zeros(20))
        elif name == "negative binomial":
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.LogNormal("alpha"), observed=np.zeros(20))
        else:
            pm.StudentT("y", nu=3, mu=eta, sigma=pm.LogNormal("sigma"), observed=np.zeros(20))
    return ModelGraph(Declaration(name, model)).compiled


def ranks(name, seed):
    """The share of the draws below each true value, or None where the sampler declined."""
    rng = np.random.default_rng(seed)
    with repeatable_numerics():
        truth = rng.standard_normal(compiled(name).size)
        model = compiled(name).with_outcomes(compiled(name).simulate(truth, rng))
        modes = posterior_modes(model, None, rng)
        draws = independence_metropolis(model.posterior, modes[0], rng) if len(modes) == 1 else None
    return None if draws is None else (draws.points < truth).mean(axis=0)


def uniformity(found):
    """How many were accepted, and the Kolmogorov-Smirnov p-value of each parameter's ranks."""
    accepted = np.array([rank for rank in found if rank is not None])
    return len(accepted), stats.kstest(accepted, "uniform").pvalue


if __name__ == "__main__":
    count = int(sys.argv[1])
    with ProcessPoolExecutor() as pool:
        for name in MODELS:
            accepted, p = uniformity(pool.map(ranks, [name] * count, range(count), chunksize=20))
            print(f"{name}: {accepted} of {count} accepted; p = {', '.join(f'{value:.2f}' for value in p)}")
