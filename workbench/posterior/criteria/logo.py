"""Leaving out a whole group, which is then taken as new. Its latents are integrated out, so the draws serve."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.posterior.criteria.loo import HIGH_K
from workbench.posterior.criteria.redraw import Without, may_redraw, redrawn
from workbench.posterior.draws import Draws
from workbench.posterior.importance_weights import smoothed
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated

_STEADY = 0.15  # the SD of log ratios that need no smoothing


class Logo(NamedTuple):
    elpd: float
    se: float
    groups: int
    highest_k: float
    unsound: int


def leave_one_group_out(target: GroupsIntegrated, draws: Draws) -> Logo | None:
    """None where some rows are in no group."""
    sets = np.unique(target.sets)
    if sets[0] == 0 or len(sets) < 2:
        return None
    each = (
        target.lattice.integrals(draws.points, target.nodes, target.rng).each if draws.by_set is None else draws.by_set
    )
    elpd, ks = np.array([_left_out(np.ascontiguousarray(each[:, number])) for number in sets]).T
    high = np.flatnonzero(~(ks < HIGH_K))
    if may_redraw(target, len(high)):
        elpd[high] = redrawn(target, draws.points, [Without(target, number) for number in sets[high]])
        high = high[np.isnan(elpd[high])]
    return Logo(elpd.sum(), SamplingUnits(len(sets)).standard_error_of_total(elpd), len(sets), ks.max(), len(high))


def _left_out(logliks: Array) -> tuple[float, float]:
    if logliks.std() < _STEADY:
        return logliks[0] - np.log(np.exp(logliks[0] - logliks).mean()), 0.0
    log_weights, k = smoothed(-logliks)
    return float(logsumexp(log_weights + logliks)), k
