"""The p-value of a likelihood ratio test from data sets that are drawn under the null fit: a parametric bootstrap.

If k of B data sets give a statistic at least as large as the observed one, then

    p = (1 + k) / (1 + B),

since the observed data count as one more. B is chosen sequentially, after Besag and Clifford (1991), "Sequential Monte
Carlo p-values": it is small where p is plainly large, and largest where p is near the threshold.

With few events the null fit's own coefficients are far too large, so they are shrunk before anything is drawn, by the
factor of van Houwelingen and le Cessie (1990), "Predictive value of statistical models".
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import null_space

from workbench.common.arrays import Array, random_stream
from workbench.resampling.suprema import Derivatives, Subspace, Suprema, suprema

_STAGES = (99, 299, 999, 3999)  # totals of data sets, after each of which the simulation may stop
_ENOUGH_FOR_SMALL_P = 999  # data sets, so that p can be as small as 0.001
_BUDGET = 1_500_000  # for one test, as data sets × the cost of each
_FEWEST_EXPECTED = 10  # statistics beyond the threshold, however costly the data sets
_MOST_DATA_SETS = 100_000
_WELL_COUNTED = 50  # statistics as large as the observed one, which give p to about a seventh of itself
_DOUBT = 3.0  # Monte Carlo standard errors from the threshold, within which more are drawn
_CHUNK = 100_000  # data sets × the cost of each, refitted at a time
_TIE = 1e-4  # between statistics; far more than the refits' own error
_SAME_STATISTIC = 0.01  # between the observed statistic and that of the observed data refitted here
_ALIASED = 1e-9  # a singular value of columns whose lengths are 1

type Sampler = Callable[[int, np.random.Generator], Array]  # draws so many data sets


class Experiment(Protocol):
    """How a table's outcomes are drawn anew and refitted. A data set is one row of an array."""

    @property
    def observed(self) -> Array:
        """Return the data set that was observed."""

    @property
    def cost(self) -> int:
        """Return roughly the work of refitting one data set, in rows of a logistic regression."""

    @property
    def ceiling(self) -> float:
        """Return a value that no log-likelihood exceeds."""

    @property
    def is_concave(self) -> bool:
        """Return whether the log-likelihood is known to be concave."""

    def sampler(self, x: Array) -> Sampler:
        """Return a function that draws data sets under these parameters."""

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        """Return a function that gives these data sets' log-likelihoods and their derivatives within the space."""


class Nested(NamedTuple):
    """Three models, each within the next."""

    empty: Subspace  # the null model without its predictors
    null: Subspace
    larger: Subspace


class SimulatedP(NamedTuple):
    """A p-value, and the number of data sets that it rests on."""

    p: float
    data_sets: int

    @property
    def is_least(self) -> bool:
        """Return whether no data set was as extreme as the observed one, so that p is only a bound."""
        return self.data_sets > 0 and round(self.p * (1 + self.data_sets)) == 1

    @property
    def error(self) -> float:
        """Return the Monte Carlo standard error."""
        return math.sqrt(self.p * (1 - self.p) / self.data_sets) if self.data_sets else 0.0


def subspace_of(designs: list[Array], restrictions: Array, start: Array) -> Subspace:
    """Return the model in which restrictions·x = 0, without the directions that move no linear predictor.

    Its origin is its point nearest to `start`, with each coordinate measured by the length of its column.
    """
    stacked = np.vstack(designs)
    lengths = np.linalg.norm(stacked, axis=0)
    lengths[lengths == 0] = 1.0
    normals = restrictions[restrictions.any(axis=1)] / lengths
    free = null_space(normals / np.linalg.norm(normals, axis=1, keepdims=True)) if len(normals) else np.eye(len(start))
    origin = free @ (free.T @ (start * lengths)) / lengths
    _, singular_values, directions = np.linalg.svd(stacked / lengths @ free, full_matrices=False)
    moves = singular_values > _ALIASED
    axes = free @ directions[moves].T / singular_values[moves] / lengths[:, None]
    return Subspace(origin, axes * math.sqrt(len(designs[0])))


def without_predictors(designs: list[Array], space: Subspace) -> Subspace:
    """Return the part of the space in which every row is alike, which leaves intercepts, thresholds and shapes."""
    centred = np.vstack([design - design.mean(axis=0) for design in designs]) / math.sqrt(len(designs[0]))
    patterns, singular_values, directions = np.linalg.svd(centred @ space.axes, full_matrices=False)
    differs = singular_values > _ALIASED
    slopes = directions[differs].T @ (patterns[:, differs].T @ centred @ space.origin / singular_values[differs])
    return Subspace(space.origin - space.axes @ slopes, space.axes @ directions[~differs].T)


def bootstrap_p(
    experiment: Experiment,
    models: Nested,
    statistic: float,
    confidence_level: float,
    seed: int,
    holds_a_variance: bool = False,
) -> SimulatedP | None:
    """Return the simulated p-value of the test of `models.null` against `models.larger`.

    Parameters
    ----------
    statistic
        The observed likelihood ratio statistic.
    confidence_level
        Most data sets are drawn where p is near 1 − confidence_level.
    holds_a_variance
        Whether the refits hold at zero a variance that the real fits estimate. If that helps the null model, the
        refits' statistic exceeds the observed one. This is then allowed, and the p-value is cautious.

    Returns
    -------
    SimulatedP or None
        None if the observed data, refitted as the others would be, do not give the statistic.
    """
    if statistic <= _TIE:
        return SimulatedP(1.0, 0)
    empty_fit = _fit_observed(experiment, models.empty)
    # Every climb starts from that fit, which unlike the model's own start owes nothing to the priors.
    start = models.empty.origin + models.empty.axes @ empty_fit.z[0]
    models = Nested(*(Subspace(start, space.axes) for space in models))
    null_fit = _fit_observed(experiment, models.null)
    larger_fit = _fit_observed(experiment, models.larger)

    shortfall = statistic - 2 * (larger_fit.value[0] - null_fit.value[0])
    discrepancy = shortfall if holds_a_variance else abs(shortfall)
    if not null_fit.is_reached[0] or (larger_fit.is_reached[0] and discrepancy > _SAME_STATISTIC):
        return None

    df = models.null.dimensions - models.empty.dimensions
    shrinkage = _shrinkage(2 * (null_fit.value[0] - empty_fit.value[0]), df)
    truth = start + shrinkage * (models.null.axes @ null_fit.z[0])
    return _sequential_p(
        experiment, models, truth, statistic, confidence_level, random_stream(seed, "null distribution")
    )


def _shrinkage(statistic: float, df: int) -> float:
    """Return the factor (G − df)/G for a model's coefficients, where G tests it against one with no predictors."""
    return 1 - df / statistic if statistic > df else 0.0


def _sequential_p(
    experiment: Experiment,
    models: Nested,
    truth: Array,
    statistic: float,
    confidence_level: float,
    rng: np.random.Generator,
) -> SimulatedP:
    """Draw data sets in stages, until p is both well measured and clearly on one side of the threshold."""
    draw = experiment.sampler(truth)
    threshold = 1 - confidence_level
    drawn = as_large = 0
    for total in _stages(experiment.cost, threshold):
        as_large += _count_as_large(experiment, draw(total - drawn, rng), models, statistic)
        drawn = total
        p = (1 + as_large) / (1 + drawn)
        is_in_doubt = abs(p - threshold) < _DOUBT * math.sqrt(threshold * confidence_level / drawn)
        if not is_in_doubt and (as_large >= _WELL_COUNTED or drawn >= _ENOUGH_FOR_SMALL_P):
            break
    return SimulatedP(p, drawn)


def _stages(cost: int, threshold: float) -> list[int]:
    """Return the totals of data sets at which to look. The last is all that can be afforded, or the fewest needed."""
    affordable = max((total for total in _STAGES if total * cost <= _BUDGET), default=0)
    needed = min(round(_FEWEST_EXPECTED / threshold), _MOST_DATA_SETS) - 1
    most = max(affordable, needed)
    return [*(total for total in _STAGES if total < most), most]


def _refit(experiment: Experiment, data_sets: Array, space: Subspace, enough: Array) -> Suprema:
    return suprema(experiment.derivatives(data_sets, space), space.dimensions, enough, experiment.is_concave)


def _fit_observed(experiment: Experiment, space: Subspace) -> Suprema:
    return _refit(experiment, experiment.observed[None], space, enough=np.array([np.inf]))


def _count_as_large(experiment: Experiment, data_sets: Array, models: Nested, statistic: float) -> int:
    """Return how many data sets have so large a statistic. A tie counts, as does one that the refits leave open."""
    distinct, repeats = np.unique(data_sets, axis=0, return_counts=True)
    gain = (statistic - _TIE) / 2
    chunk_size = max(_CHUNK // experiment.cost, 1)
    count = len(data_sets)
    for first in range(0, len(distinct), chunk_size):
        chunk = slice(first, first + chunk_size)
        count -= int(repeats[chunk] @ _gains_less(experiment, distinct[chunk], models, gain))
    return count


def _gains_less(experiment: Experiment, data_sets: Array, models: Nested, gain: float) -> Array:
    """Return whether, in each data set, the larger model is known to add less than `gain` to the log-likelihood."""
    # A null fit so near the ceiling leaves no room for the larger model to gain enough.
    no_room = experiment.ceiling - gain
    null_fits = _refit(experiment, data_sets, models.null, enough=np.full(len(data_sets), no_room))
    gains_less = null_fits.value > no_room
    undecided = np.flatnonzero(~gains_less & np.isfinite(null_fits.value))
    if undecided.size:
        targets = null_fits.value[undecided] + gain
        larger_fits = _refit(experiment, data_sets[undecided], models.larger, enough=targets)
        gains_less[undecided] = larger_fits.is_reached & (larger_fits.value < targets)
    return gains_less
