"""The LR test's p-value from refits of data sets that are drawn under the null fit: a parametric bootstrap.

With few events the null fit's own coefficients are far too large, so they are shrunk before anything is drawn.

The number of data sets is sequential, after Besag and Clifford (1991): few where p is plainly large, and most where it
is near the threshold.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import null_space

from workbench.common.arrays import Array, stream
from workbench.resampling.suprema import Derivatives, Subspace, Suprema, suprema

_STAGES = (99, 299, 999, 3999)  # data sets, after each of which the simulation may stop
_USUAL = 999  # data sets for a small p, which is then at least 0.001
_WORK = 1_500_000  # for one test, as data sets × the cost of each
_FEWEST_EXPECTED = 10  # statistics beyond the threshold, however costly the data sets
_MOST_DATA_SETS = 100_000
_WELL_COUNTED = 50  # statistics as large as the observed one, which give p to about a seventh
_DOUBT = 3.0  # standard errors from the threshold, within which more are drawn
_CHUNK = 100_000  # data sets × the cost of each, at a time
_TIE = 1e-4  # between statistics; far more than the refits' own error
_SAME_STATISTIC = 0.01
_ALIASED = 1e-9  # a singular value of columns whose lengths are 1

type Sampler = Callable[[int, np.random.Generator], Array]  # draws so many data sets


class Experiment(Protocol):
    """How a table's outcomes are drawn anew and refitted. A data set is one row of an array."""

    @property
    def observed(self) -> Array: ...

    @property
    def cost(self) -> int:
        """Of refitting a data set, roughly, in rows of a logistic regression."""

    @property
    def ceiling(self) -> float:
        """A value that no log-likelihood exceeds."""

    @property
    def is_concave(self) -> bool: ...

    def sampler(self, x: Array) -> Sampler: ...

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives: ...


class Nested(NamedTuple):
    """Three models, each within the next."""

    empty: Subspace  # the null model without its predictors
    null: Subspace
    larger: Subspace


class SimulatedP(NamedTuple):
    p: float
    data_sets: int

    @property
    def is_least(self) -> bool:
        """Whether no data set was as extreme as the observed one, so that p is only a bound."""
        return self.data_sets > 0 and round(self.p * (1 + self.data_sets)) == 1

    @property
    def error(self) -> float:
        """The Monte Carlo standard error."""
        return math.sqrt(self.p * (1 - self.p) / self.data_sets) if self.data_sets else 0.0


def subspace_of(designs: list[Array], restrictions: Array, start: Array) -> Subspace:
    """Where restrictions·x = 0, from its point nearest to `start`, less what moves no linear predictor."""
    stacked = np.vstack(designs)
    lengths = np.linalg.norm(stacked, axis=0)
    lengths[lengths == 0] = 1.0
    normals = restrictions[restrictions.any(axis=1)] / lengths
    free = null_space(normals / np.linalg.norm(normals, axis=1, keepdims=True)) if len(normals) else np.eye(len(start))
    origin = free @ (free.T @ (start * lengths)) / lengths
    _, sizes, directions = np.linalg.svd(stacked / lengths @ free, full_matrices=False)
    moves = sizes > _ALIASED
    axes = free @ directions[moves].T / sizes[moves] / lengths[:, None]
    return Subspace(origin, axes * math.sqrt(len(designs[0])))


def without_predictors(designs: list[Array], space: Subspace) -> Subspace:
    """The part of the space in which every row is alike, which leaves intercepts, thresholds and shapes."""
    differences = np.vstack([design - design.mean(axis=0) for design in designs]) / math.sqrt(len(designs[0]))
    patterns, sizes, directions = np.linalg.svd(differences @ space.axes, full_matrices=False)
    differs = sizes > _ALIASED
    slopes = directions[differs].T @ (patterns[:, differs].T @ differences @ space.origin / sizes[differs])
    return Subspace(space.origin - space.axes @ slopes, space.axes @ directions[~differs].T)


def bootstrap_p(
    experiment: Experiment, models: Nested, statistic: float, level: float, seed: int, holds_a_variance: bool = False
) -> SimulatedP | None:
    """None if the observed data, refitted as the others would be, do not give the statistic.

    They may exceed it if the refits hold at zero a variance that helps the null model. The p-value is then cautious.
    """
    if statistic <= _TIE:
        return SimulatedP(1.0, 0)
    observed, to_the_top = experiment.observed[None], np.array([np.inf])
    empty_fit = _refit(experiment, observed, models.empty, to_the_top)
    # Every climb starts from that fit, which unlike the model's own start owes nothing to the priors.
    start = models.empty.origin + models.empty.axes @ empty_fit.z[0]
    models = Nested(*(Subspace(start, space.axes) for space in models))
    null_fit, larger_fit = (_refit(experiment, observed, space, to_the_top) for space in (models.null, models.larger))
    shortfall = statistic - 2 * (larger_fit.value[0] - null_fit.value[0])
    discrepancy = shortfall if holds_a_variance else abs(shortfall)
    if not null_fit.is_reached[0] or (larger_fit.is_reached[0] and discrepancy > _SAME_STATISTIC):
        return None

    df = models.null.axes.shape[1] - models.empty.axes.shape[1]
    shrinkage = _shrinkage(2 * (null_fit.value[0] - empty_fit.value[0]), df)
    truth, rng = start + shrinkage * (models.null.axes @ null_fit.z[0]), stream(seed, "null distribution")
    draw = experiment.sampler(truth)
    threshold, drawn, as_large = 1 - level, 0, 0
    for total in _stages(experiment.cost, threshold):
        as_large += _count_as_large(experiment, draw(total - drawn, rng), models, statistic)
        drawn = total
        p = (1 + as_large) / (1 + drawn)  # the observed data count as one more data set
        is_in_doubt = abs(p - threshold) < _DOUBT * math.sqrt(threshold * level / drawn)
        if not is_in_doubt and (as_large >= _WELL_COUNTED or drawn >= _USUAL):
            break
    return SimulatedP(p, drawn)


def _shrinkage(statistic: float, df: int) -> float:
    """Van Houwelingen and le Cessie's factor (1990) for a model's coefficients, from its LR test against none."""
    return 1 - df / statistic if statistic > df else 0.0


def _stages(cost: int, threshold: float) -> list[int]:
    """The totals of data sets at which to look. The last is as many as can be afforded, and enough for the level."""
    affordable = max((total for total in _STAGES if total * cost <= _WORK), default=0)
    most = max(affordable, min(round(_FEWEST_EXPECTED / threshold), _MOST_DATA_SETS) - 1)
    return [*(total for total in _STAGES if total < most), most]


def _refit(experiment: Experiment, data_sets: Array, space: Subspace, enough: Array) -> Suprema:
    return suprema(experiment.derivatives(data_sets, space), space.axes.shape[1], enough, experiment.is_concave)


def _count_as_large(experiment: Experiment, data_sets: Array, models: Nested, statistic: float) -> int:
    """A tie counts, and so does a data set whose refits leave the matter open."""
    distinct, repeats = np.unique(data_sets, axis=0, return_counts=True)
    gain, step, count = (statistic - _TIE) / 2, max(_CHUNK // experiment.cost, 1), len(data_sets)
    for first in range(0, len(distinct), step):
        chunk = distinct[first : first + step]
        # A null fit so near the ceiling leaves no room for the larger model to gain enough.
        no_room = experiment.ceiling - gain
        null_fits = _refit(experiment, chunk, models.null, np.full(len(chunk), no_room))
        is_smaller = null_fits.value > no_room
        if (rest := np.flatnonzero(~is_smaller & np.isfinite(null_fits.value))).size:
            targets = null_fits.value[rest] + gain
            larger_fits = _refit(experiment, chunk[rest], models.larger, targets)
            is_smaller[rest] = larger_fits.is_reached & (larger_fits.value < targets)
        count -= int(repeats[first : first + step] @ is_smaller)
    return count
