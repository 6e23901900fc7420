"""Leave-one-group-out cross-validation (LOGO): how well a hierarchical model predicts a group that it has not seen.

    elpd = Σ_g log p(y_g | the other groups),    p(y_g | the other groups) = 1 / E[1 / p(y_g | θ)],

where the mean is over the posterior of the parameters θ, and p(y_g | θ) has the group's latents integrated out. One
group moves θ little, so the draws of the whole posterior can be reweighted, as in `loo`. They could not be if the
likelihood were conditional on the group's own effects. See Merkle, Furr and Rabe-Hesketh (2019).

A group here is one of the independent sets of latents, with the rows that depend on it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from workbench.common.arrays import Array
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.posterior.criteria.redraw import ReducedPosterior, elpd_by_redrawing, may_redraw
from workbench.posterior.draws import Draws
from workbench.posterior.importance_weights import HIGH_K, pareto_smoothed
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated

_STEADY_SD = 0.15  # of log ratios that need no smoothing


class Logo(NamedTuple):
    """The expected log predictive density of the groups, each given the others, and its diagnostics."""

    elpd: float
    se: float
    groups: int
    highest_k: float
    unsound: int  # groups whose Pareto k is high, and which a new posterior did not mend


def leave_one_group_out(target: GroupsIntegrated, draws: Draws) -> Logo | None:
    """Return the cross-validation by group, or None if there is only one group or some rows are in none."""
    sets = np.unique(target.set_of_row)
    if sets[0] == 0 or len(sets) < 2:
        return None
    logliks = draws.by_set
    if logliks is None:
        logliks = target.lattice.integrals(draws.points, target.nodes, target.rng).by_set
    elpd, ks = np.array([_elpd_and_k(np.ascontiguousarray(logliks[:, number])) for number in sets]).T

    unsound = np.flatnonzero(~(ks < HIGH_K))  # a k of NaN is unsound too
    if may_redraw(target, len(unsound)):
        reduced = [ReducedPosterior(target, number) for number in sets[unsound]]
        elpd[unsound] = elpd_by_redrawing(target, draws.points, reduced)
        unsound = unsound[np.isnan(elpd[unsound])]
    return Logo(
        elpd=elpd.sum(),
        se=SamplingUnits(len(sets)).standard_error_of_total(elpd),
        groups=len(sets),
        highest_k=ks.max(),
        unsound=len(unsound),
    )


def _elpd_and_k(logliks: Array) -> tuple[float, float]:
    """Return one group's log predictive density and its Pareto k, from its log-likelihood at each draw."""
    if logliks.std() < _STEADY_SD:
        log_harmonic_mean = logliks[0] - np.log(np.exp(logliks[0] - logliks).mean())
        return log_harmonic_mean, 0.0
    log_weights, k = pareto_smoothed(-logliks)
    return float(logsumexp(log_weights + logliks)), k
