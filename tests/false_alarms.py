"""How often a true null is called clear in a simulated cluster trial, by the χ² and by the reported test.

    python tests/false_alarms.py 900 bernoulli

Each data set takes the product's own steps from the maximum to the p-value. The design is fixed, and only the outcomes
are drawn anew, which spares reading a graph for each.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from workbench.common.errors import Faults
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.frequentist.small_samples import SmallSamples
from workbench.formula.plan import plan
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.hypothesis.restricted_fit import restricted_maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.integration import most_exact
from workbench.options import Request

# The outcomes given the groups' effects, and the spreads of those.
FAMILIES = {
    "gaussian": (lambda effect, rng: rng.normal(effect), (0.15, 0.3, 0.6)),
    "bernoulli": (lambda effect, rng: rng.binomial(1, expit(effect - 0.7)), (0.3, 0.6, 1.0)),
}


def false_alarms(family, groups, data_sets, seed=0):
    """Groups have 10 to 40 rows, and half of them the treatment. The spreads take turns."""
    rng, (draw, spreads) = np.random.default_rng(seed), FAMILIES[family]
    clinic = np.repeat(np.arange(groups), rng.integers(10, 41, groups))
    table = pd.DataFrame({"clinic": clinic, "arm": clinic % 2, "y": draw(np.zeros(len(clinic)), rng)})
    (declaration,) = plan(as_table(table), Request(("y ~ arm + (1 | clinic)",), (family,))).declarations
    found = []
    with repeatable_numerics():
        model = ModelGraph(declaration).compiled
        model = replace(model, kind=most_exact(model))
        for spread in np.resize(spreads, data_sets):
            outcomes = draw(spread * rng.normal(size=groups)[clinic], rng)
            found.append({"spread": spread} | called_clear(model.with_outcomes([outcomes])))
    return pd.DataFrame(found)


def called_clear(model):
    maximum, (variable, index) = maximise(model, 0, scatter=False), model.sources["arm"]
    row = variable.values.jacobian(maximum.x)[[index]]
    if not maximum.converged or not (smaller := restricted_maximum(maximum, row)):
        return {"chi2": False, "reported": False, "untested": True}
    statistic, faults = max(2 * (maximum.value - smaller[0]), 0.0), Faults()
    fields = SmallSamples(maximum, faults).test(row, row[:0], statistic, 1)
    assert not faults.messages
    p = chdtrc(1, statistic)
    return {"chi2": p < 0.05, "reported": fields.get("p_reml", fields.get("p_adjusted", p)) < 0.05, "untested": False}


if __name__ == "__main__":
    for family in sys.argv[2:] or FAMILIES:
        for groups in (6, 10, 30):
            found = false_alarms(family, groups, int(sys.argv[1]))
            overall, by_spread = found.drop(columns="spread").mean(), found.groupby("spread").reported.mean()
            print(family, groups, (100 * overall).round(1).to_dict(), (100 * by_spread).round(1).to_dict(), flush=True)
