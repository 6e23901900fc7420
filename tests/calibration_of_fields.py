"""Simulation-based calibration of the sampler for latent fields: the truth's rank among the draws should be uniform.

    python tests/calibration_of_fields.py 100

Hyperparameters and fields are drawn from the priors, and the outcomes from those.
"""

import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.fitting.bayesian.sampler_choice import sample
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.options import Options
from workbench.posterior.samplers.hamiltonian import METHOD
from workbench.posterior.samplers.modes import posterior_modes
from workbench.posterior.samplers.nuts import Effort

# Each setting declares a model of newly simulated data, and returns the true values of some of its quantities.


def volatility(rng):
    step, mean = 0.3 * abs(rng.normal()), rng.normal()
    level = rng.normal() + np.append(0, np.cumsum(step * rng.normal(size=59)))
    walk = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("step", 0.3), init_dist=pm.Normal.dist(), shape=60)
    pm.Normal("y", pm.Normal("mean"), pt.exp(walk / 2), observed=rng.normal(mean, np.exp(level / 2)))
    return {"step": step, "mean": mean, "level[30]": level[30]}


def disease_map(rng):
    places = np.indices((5, 5)).reshape(2, -1).T
    neighbours = (abs(places[:, None] - places).sum(axis=2) == 1).astype(int)
    precision = np.diag(neighbours.sum(axis=1)) - neighbours + (0.001 * 25) ** -2  # with PyMC's soft sum to zero
    shared = rng.multivariate_normal(np.zeros(25), np.linalg.inv(precision))
    rho, sigma = rng.beta(0.5, 0.5), 0.5 * abs(rng.normal())
    y = rng.poisson(10 * np.exp(sigma * (np.sqrt(1 - rho) * rng.normal(size=25) + np.sqrt(2 * rho) * shared)))
    share = pm.Beta("rho", 0.5, 0.5)
    mixed = pt.sqrt(1 - share) * pm.Normal("local", shape=25) + pt.sqrt(2 * share) * pm.ICAR("shared", W=neighbours)
    pm.Poisson("y", 10 * pt.exp(pm.HalfNormal("sigma", 0.5) * mixed), observed=y)
    return {"rho": rho, "sigma": sigma, "shared[12]": shared[12]}


def horseshoe(rng):
    x, z = rng.normal(size=(30, 6)), rng.normal(size=6)
    overall, sigma = 0.3 * abs(rng.standard_t(3)), rng.lognormal(0, 0.3)
    y = rng.normal(x @ (overall * abs(rng.standard_t(3, 6)) * z), sigma)
    scales = pm.HalfStudentT("overall", 3, 0.3) * pm.HalfStudentT("local", 3, 1, shape=6)
    pm.Normal("y", x @ (scales * pm.Normal("z", shape=6)), pm.LogNormal("sigma", 0, 0.3), observed=y)
    return {"overall": overall, "sigma": sigma, "z[0]": z[0]}


SETTINGS = {"volatility": volatility, "disease map": disease_map, "horseshoe": horseshoe}


def ranks(setting, seed):
    """As shares of the draws, by quantity. There are none if another sampler gave the draws."""
    rng = np.random.default_rng(seed)
    with pm.Model() as declared:
        truths = SETTINGS[setting](rng)
    with repeatable_numerics():
        graph = ModelGraph(Declaration("model", declared))
        model = graph.compiled
        modes = [] if model.obstacle else posterior_modes(model, None, rng)
        draws = sample(graph, model, modes, None, {}, Effort.FULL, Options(seed=seed), Progress())
    if draws.method != METHOD:
        return {}
    found = {}
    for label, truth in truths.items():
        variable, index = model.sources[label]
        found[label] = np.mean(variable.values.rows(draws.points)[:, index] < truth)
    return found


if __name__ == "__main__":
    for setting in sys.argv[2:] or SETTINGS:
        found = [of_one for seed in range(int(sys.argv[1])) if (of_one := ranks(setting, seed))]
        by_label = {label: [of_one[label] for of_one in found] for label in found[0]}
        p = {label: round(stats.kstest(shares, "uniform").pvalue.item(), 2) for label, shares in by_label.items()}
        inside = np.mean(abs(np.array(list(by_label.values())) - 0.5) < 0.45)
        print(setting, f"{len(found)} sampled", p, f"{inside:.1%} in the 90%", flush=True)
