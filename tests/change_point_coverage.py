"""How often the intervals of a change point, and of the parameters beside it, hold the truth. Simulated data.

    python tests/change_point_coverage.py 200

Each data set goes through the product's own fit. The design is fixed, and only the outcomes are drawn anew, which
spares reading a graph for each. "χ²" is the place's interval at the usual threshold, which the product does not use.
"""

import sys
from copy import copy

import numpy as np
import pandas as pd
import pymc as pm

from workbench.common.confidence import critical_z
from workbench.fitting.fit import fit_graph, read_model
from workbench.graph.declaration import Declaration
from workbench.inference.places.intervals import confidence_set
from workbench.options import Options

TIME = np.arange(60)
PLACE = 24
# The family, and the mean before and after the change.
SETTINGS = {
    "normal, 0.5 SD": ("normal", 0.0, 0.5),
    "normal, 1 SD": ("normal", 0.0, 1.0),
    "normal, 3 SD": ("normal", 0.0, 3.0),
    "poisson, 3 to 1": ("poisson", 3.0, 1.0),
}


def model_of(family):
    with pm.Model() as model:
        is_late = pm.DiscreteUniform("place", 5, 55) <= TIME
        if family == "normal":
            mean = pm.math.switch(is_late, pm.Normal("after", 0, 10), pm.Normal("before", 0, 10))
            pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=np.zeros(len(TIME)))
        else:
            mean = pm.math.switch(is_late, pm.Exponential("after", 0.2), pm.Exponential("before", 0.2))
            pm.Poisson("y", mean, observed=np.ones(len(TIME), int))
    return model


def hits(graph, setting, seed):
    family, before, after = SETTINGS[setting]
    rng, means = np.random.default_rng(seed), np.where(TIME < PLACE, before, after)
    graph = copy(graph)
    graph.compiled = graph.compiled.with_outcomes([rng.normal(means) if family == "normal" else rng.poisson(means)])
    mle = fit_graph(graph, Options(sample=False, seed=seed), profiled=("place", "before")).mle
    place, early = mle.record.parameters["place"], mle.record.parameters["before"]
    values, deviances = mle.over_places.along(0)
    intervals = {
        "place": (place.profile, PLACE),
        "place, χ²": (confidence_set(mle.over_places, 0, critical_z(0.95) ** 2).ends, PLACE),
        "before": (early.profile, before),
        "before, Wald": (early.wald, before),
    }
    found = {name: bool(ends) and None not in ends and ends[0] <= x <= ends[1] for name, (ends, x) in intervals.items()}
    return found | {"place, without the gaps": deviances[values == PLACE][0] <= mle.record.places["place"].threshold}


def coverage(setting, count):
    graph = read_model(Declaration("change", model_of(SETTINGS[setting][0])), Options())
    return pd.DataFrame([hits(graph, setting, seed) for seed in range(count)]).mean()


if __name__ == "__main__":
    for setting in sys.argv[2:] or SETTINGS:
        print(setting, (100 * coverage(setting, int(sys.argv[1]))).round(1).to_dict(), flush=True)
