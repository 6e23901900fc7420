"""How often credible intervals hold the truth, before and after they are rescaled to the sandwich. Simulated data.

    python tests/sandwich_coverage.py 2000

Each data set takes the product's own steps from the maximum to the rescaled draws. The design is fixed, and only the
outcomes are drawn anew, which spares reading a graph for each.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.common.errors import Faults
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.bayesian.rescaling import with_rescaled
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.formula.meaning.marginality import model_terms
from workbench.formula.plan import plan
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.mle.estimates import estimates_of
from workbench.inference.mle.search import maximise
from workbench.likelihood.sampling_units import Clusters
from workbench.options import Options, Request
from workbench.posterior.samplers.independence_metropolis import independence_metropolis
from workbench.posterior.samplers.modes import regular_mode
from workbench.results.records.posterior_results import Posterior, Summary

TRUTH = {"Intercept": 0.5, "arm": 0.4, "x": 0.3}


def counts(dispersion):
    """With that many times a Poisson's variance."""

    def draw(eta, clinic, rng):
        mean = np.exp(eta + 2)
        return rng.poisson(mean if dispersion == 1 else rng.gamma(mean / (dispersion - 1), dispersion - 1))

    return draw


def amounts(shared):
    return lambda eta, clinic, rng: eta + shared * rng.normal(size=clinic.max() + 1)[clinic] + rng.normal(size=len(eta))


def events(eta, clinic, rng):
    """A clinic's rows share their chance with a probability of a half, which leaves each row's risk as it is."""
    own, shared = rng.random(len(eta)), rng.random(clinic.max() + 1)[clinic]
    return 1 * (np.where(rng.random(len(eta)) < 0.5, shared, own) < expit(eta))


# The family, the outcomes, and whether --cluster is given.
SETTINGS = {
    "Poisson, dispersion 5": ("poisson", counts(5), False),
    "Poisson, dispersion 30": ("poisson", counts(30), False),
    "Gaussian, clusters": ("gaussian", amounts(0.6), True),
    "Logit, clusters": ("bernoulli", events, True),
    "Poisson, as modelled": ("poisson", counts(1), False),
    "Gaussian, as modelled": ("gaussian", amounts(0), False),
}


def coverage(setting, data_sets, rows=500, clinics=50, seed=0):
    """The share in which the sandwich leads; and for arm and x, those in which each kind of interval covers."""
    family, draw, is_clustered = SETTINGS[setting]
    rng, clinic = np.random.default_rng(seed), np.arange(rows) % clinics
    table = pd.DataFrame({"arm": clinic % 2, "x": rng.normal(size=rows)})
    eta = (TRUTH["Intercept"] + TRUTH["arm"] * table.arm + TRUTH["x"] * table.x).to_numpy()
    (declaration,) = plan(
        as_table(table.assign(y=draw(eta, clinic, rng))), Request(("y ~ arm + x",), (family,))
    ).declarations
    found = []
    with repeatable_numerics():
        clusters = Clusters("clinic", clinic) if is_clustered else None
        model = replace(ModelGraph(declaration).compiled, clusters=clusters, terms=model_terms(declaration.regression))
        for _ in range(data_sets):
            found.append(covered(model.with_outcomes([draw(eta, clinic, rng)]), rng))
    return pd.DataFrame(found).mean()


def covered(model, rng):
    maximum = maximise(model, 0, scatter=False)
    estimates = [estimate for variable in model.parameters for estimate in estimates_of(variable, maximum)]
    intervals = Summariser(maximum, estimates, Options(profile=False), Faults())
    points = independence_metropolis(
        model.posterior, regular_mode(model.posterior, maximum.x, model.bounded), rng
    ).points
    plain = {
        e.label: Summary(mean=0, sd=0, interval=np.quantile(e.variable.values.rows(points)[:, e.index], [0.025, 0.975]))
        for e in estimates
    }
    posterior = Posterior(status="ok", message=None, method="", parameters=plain)
    posterior = with_rescaled(posterior, points, MleFit(None, maximum, estimates, [], intervals), 0.95)
    found = {"leads": intervals.sandwich_use is not None}
    for estimate in (e for e in estimates if e.label in ("arm", "x")):
        summary, record = posterior.parameters[estimate.label], intervals.of(estimate)
        kinds = {
            "credible": summary.interval,
            "rescaled": summary.robust or summary.interval,
            "MLE's": record.reported.interval,
        }
        found |= {f"{estimate.label}, {k}": low <= TRUTH[estimate.label] <= high for k, (low, high) in kinds.items()}
    return found


if __name__ == "__main__":
    for setting in sys.argv[2:] or SETTINGS:
        print(setting, (100 * coverage(setting, int(sys.argv[1]))).round(1).to_dict(), flush=True)
