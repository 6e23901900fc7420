"""Simulation-based calibration of the sampler for hierarchies: the truth's rank among the draws should be uniform.

    python tests/calibration_of_groups.py 100

Parameters and groups' effects are drawn from the priors, and the outcomes from those.
"""

import sys

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import expit

from workbench.common.threads import repeatable_numerics
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.posterior.samplers.marginal_metropolis import groups_integrated, marginal_metropolis
from workbench.posterior.samplers.modes import posterior_modes

# Whether the outcome is binary, the groups, and the scale of their spread's half-normal prior.
SETTINGS = {
    "binary, 5 groups": (True, 5, 1.5),
    "binary, 20 groups, spread near zero": (True, 20, 0.15),
    "gaussian, 5 groups": (False, 5, 1.5),
}
NAMES = ("intercept", "arm", "spread", "effect[0]")


def ranks(setting, data_sets, seed=0):
    """As shares of the draws. A data set on which the sampler declined, and NUTS would run, gives no row."""
    (is_binary, groups, scale), rng = SETTINGS[setting], np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), 160 // groups)
    with pm.Model() as declared:
        effect = pm.Deterministic("effect", pm.HalfNormal("spread", scale) * pm.Normal("z", shape=groups))
        eta = pm.Normal("intercept") + pm.Normal("arm") * (group % 2) + effect[group]
        pm.Bernoulli("y", logit_p=eta, observed=group % 2) if is_binary else pm.Normal("y", eta, observed=group * 1.0)
    found = []
    with repeatable_numerics():
        template = ModelGraph(Declaration("model", declared)).compiled
        for _ in range(data_sets):
            intercept, arm, spread = *rng.normal(size=2), scale * abs(rng.normal())
            effects = spread * rng.normal(size=groups)
            eta = intercept + arm * (group % 2) + effects[group]
            model = template.with_outcomes([rng.binomial(1, expit(eta)) if is_binary else rng.normal(eta)])
            modes = posterior_modes(model, None, rng)
            target = groups_integrated(model, modes[0], rng) if len(modes) == 1 else None
            if draws := target and marginal_metropolis(target, modes[0], None):
                values = [v.values.rows(draws.points)[:, i] for v, i in map(model.sources.get, NAMES)]
                found.append(np.mean(np.transpose(values) < [intercept, arm, spread, effects[0]], axis=0))
    return np.array(found)


if __name__ == "__main__":
    for setting in sys.argv[2:] or SETTINGS:
        found = ranks(setting, int(sys.argv[1]))
        p = {
            name: round(stats.kstest(own, "uniform").pvalue.item(), 2) for name, own in zip(NAMES, found.T, strict=True)
        }
        print(setting, f"{len(found)} sampled", p, f"{np.mean(abs(found - 0.5) < 0.45):.1%} in the 90%", flush=True)
