"""Model an incomplete column given the other predictors, and propose values for the units that lack one.

    labels         a multinomial logit
    a few numbers  the same, with log odds that are linear in the number: an adjacent-categories logit
    amounts        h(value) = γ·features + a standard normal, where the rising function h is estimated too. It is
                   piecewise linear in the value or its log, and bends as far as the data show that it must. See
                   Hothorn, Möst and Bühlmann (2018), "Most likely transformations"
    with heaps     a logit for being at a heap, such as the zero of those who never smoked, and the last for the rest

Each is fitted to all the units, with their present values, since which values are missing may depend on the outcome.
Features have the units on their last axis, and the first is the constant.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import log_softmax

from workbench.common.arrays import Array
from workbench.imputation.candidates import Candidates
from workbench.imputation.columns import IncompleteColumn
from workbench.imputation.features import skewness
from workbench.imputation.normal_approximation import NormalApproximation
from workbench.likelihood.term import Point

_FEW_VALUES = 10  # of a number whose imputed values are all among those observed
_FIRST_CANDIDATES = 3  # of an amount, with its present value

# The standard deviations of normal priors, which only matter where the data say nothing.
_WIDE_PRIOR = 10.0
_LOG_ODDS_PRIOR = 2.5
_BEND_PRIORS = (0.01, 0.1, 0.3, 1.0)  # of the log ratio of h's slopes at a knot. The likeliest is taken

_KNOT_SHARES = np.array([0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98])
_LEAST_BEYOND_KNOT = 10  # values
_HEAP_SHARE, _LEAST_IN_HEAP = 0.1, 5
_HEAP_OVER_NEIGHBOURS = 3  # for one that is not the least or the greatest value
_MOST_DECIMALS = 4  # to which values are taken to have been rounded
_CEILINGS = (1.0, 100.0)  # of shares and percentages
_NEAR_CEILING = 0.9


class Proposal(NamedTuple):
    """The candidates' values, with the log weights that they have before the outcome is seen."""

    values: Array
    log_weights: Array


class ColumnModel(Protocol):
    """A model of one column, with the posterior of its parameters given some values."""

    @property
    def candidate_count(self) -> int:
        """How many candidates each unit has at first."""

    @property
    def lists_every_value(self) -> bool:
        """Whether the candidates are all the values that there are, so that more would not help."""

    def fitted(self, values: Array, features: Array, is_afresh: bool) -> Self:
        """Return the model given all the units' values. Unless `is_afresh`, they are much like the last ones."""

    def reshaped(self, values: Array, features: Array) -> Self:
        """Return the model with whatever shape suits these values, which must already agree with the outcome."""

    def propose(self, present: Array, features: Array, candidates: Candidates, rng: np.random.Generator) -> Proposal:
        """Draw the parameters, and return the candidates of some units that have these values and features."""


def model_of(column: IncompleteColumn) -> ColumnModel:
    """Return the model that suits a column's observed values, not yet fitted."""
    distinct, counts = np.unique(column.observed, return_counts=True)
    if column.levels is not None:
        return Choices(distinct, Logit.multinomial(len(distinct)))
    is_heap = _is_heap(counts)
    if len(distinct) <= _FEW_VALUES or (~is_heap).sum() <= _FEW_VALUES / 2:
        scores = (distinct - column.observed.mean()) / column.observed.std()
        return Choices(distinct, Logit.multinomial(2) if len(distinct) == 2 else Logit(scores[None]))

    heaps = distinct[is_heap]
    rest = column.observed[~np.isin(column.observed, heaps)]
    at_heap = Logit.multinomial(len(heaps) + 1) if heaps.size else None
    return Amounts(heaps, at_heap, Transformation.of(rest), _limits(distinct, is_heap), _decimals(rest))


def _is_heap(counts: Array) -> Array:
    neighbours = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
    neighbours[[0, -1]] = 0
    is_large = (counts >= _HEAP_SHARE * counts.sum()) & (counts >= _LEAST_IN_HEAP)
    return np.asarray(is_large & (counts > _HEAP_OVER_NEIGHBOURS * neighbours))


def _limits(distinct: Array, is_heap: Array) -> tuple[float, float]:
    """Return the least and the greatest value that may be imputed.

    They lie one range beyond the observed values, but no further than zero, a heap, or the top of a share's range.
    """
    low, high = distinct[[0, -1]]
    least, greatest = 2 * low - high, 2 * high - low
    if low >= 0:
        least = max(least, np.finfo(float).tiny if low else 0.0)
        greatest = next((top for top in _CEILINGS if _NEAR_CEILING * top <= high <= top), greatest)
    if high <= 0:
        greatest = min(greatest, 0.0)
    return float(low if is_heap[0] else least), float(high if is_heap[-1] else greatest)


def _decimals(values: Array) -> int | None:
    return next((places for places in range(_MOST_DECIMALS + 1) if (values.round(places) == values).all()), None)


# Classes.


@dataclass(frozen=True, eq=False)
class Logit:
    """Log odds of classes: an intercept for each but the first, and each of some scores times a sum of the features."""

    scores: Array  # a row for each, with a column for each class
    posterior: NormalApproximation | None = None

    @classmethod
    def multinomial(cls, class_count: int) -> "Logit":
        """Return the logit in which each class has slopes of its own."""
        return cls(np.eye(class_count)[1:])

    def fitted(self, classes: Array, features: Array, is_afresh: bool) -> "Logit":
        """Return the logit with its posterior, as `ColumnModel.fitted` does."""
        posterior = _LogitPosterior(self, classes, features)
        if self.posterior and not is_afresh:
            return replace(self, posterior=self.posterior.moved(posterior))
        start = self.posterior.mode if self.posterior else np.zeros(posterior.size)
        return replace(self, posterior=NormalApproximation.of(posterior, start, np.zeros(posterior.size, bool)))

    def log_chances(self, parameters: Array, features: Array) -> Array:
        """Return each class's log probability, by class and unit."""
        intercepts, slopes = np.split(parameters, [self.scores.shape[1] - 1])
        sums = slopes.reshape(len(self.scores), -1) @ features[1:]
        return np.asarray(log_softmax(np.append(0.0, intercepts)[:, None] + self.scores.T @ sums, axis=0))

    def drawn_log_chances(self, features: Array, rng: np.random.Generator) -> Array:
        """Return those under a draw of the parameters."""
        assert self.posterior
        return self.log_chances(self.posterior.draw(rng), features)


class _LogitPosterior:
    """The log posterior of a logit's parameters. Each run of them is some features times one statistic of the class."""

    def __init__(self, logit: Logit, classes: Array, features: Array) -> None:
        self.logit = logit
        self.features = features
        class_count = logit.scores.shape[1]
        self.is_class = classes == np.arange(class_count)[:, None]
        self.statistics = np.vstack([np.eye(class_count)[1:], logit.scores])
        self.multipliers = [features[:1]] * (class_count - 1) + [features[1:]] * len(logit.scores)
        slope_count = len(logit.scores) * (len(features) - 1)
        self.precisions = np.repeat([_WIDE_PRIOR**-2, _LOG_ODDS_PRIOR**-2], [class_count - 1, slope_count])
        self.size = len(self.precisions)

    def evaluate(self, x: Array, order: int) -> Point:
        log_chances = self.logit.log_chances(x, self.features)
        value = float(np.vdot(log_chances, self.is_class) - x @ (self.precisions * x) / 2)
        chances = np.exp(log_chances)
        by_class = (self.is_class - chances) @ self.features.T
        score = np.append(by_class[1:, 0], self.logit.scores @ by_class[:, 1:])
        gradient = score - self.precisions * x
        if order < 2:
            return Point(x, value, gradient)
        return Point(x, value, gradient, -self._information(chances) - np.diag(self.precisions))

    def _information(self, chances: Array) -> Array:
        means = self.statistics @ chances
        blocks: list[list[Array]] = [[np.empty(0)] * len(means) for _ in means]
        for a, b in combinations_with_replacement(range(len(means)), 2):
            covariances = (self.statistics[a] * self.statistics[b]) @ chances - means[a] * means[b]
            blocks[a][b] = (self.multipliers[a] * covariances) @ self.multipliers[b].T
            blocks[b][a] = blocks[a][b].T
        return np.block(blocks)


@dataclass(frozen=True, eq=False)
class Choices:
    """The `ColumnModel` of labels, or of a few numbers. Every value is a candidate, so the choice is exact."""

    values: Array  # in ascending order
    logit: Logit

    lists_every_value = True

    @property
    def candidate_count(self) -> int:
        return len(self.values) + 1

    def fitted(self, values: Array, features: Array, is_afresh: bool) -> Self:
        return replace(self, logit=self.logit.fitted(np.searchsorted(self.values, values), features, is_afresh))

    def reshaped(self, values: Array, features: Array) -> Self:
        return self

    def propose(self, present: Array, features: Array, candidates: Candidates, rng: np.random.Generator) -> Proposal:
        values = np.column_stack([present, np.tile(self.values, (len(present), 1))])
        # The present value is listed twice, and counts once.
        log_weights = np.column_stack([np.full(len(present), -np.inf), self.logit.drawn_log_chances(features, rng).T])
        return Proposal(values.ravel(), log_weights.ravel())


# Amounts.


@dataclass(frozen=True, eq=False)
class Transformation:
    """The model h(value) = γ·features + a standard normal. Its parameters are the logs of h's slopes.

    Attributes
    ----------
    shift
        If there is one, h is piecewise linear in log(value + shift), and otherwise in the value.
    centre, spread, knots
        On that scale. The knots are standardised.
    bend
        The prior's standard deviation of the change of log slope at each knot.
    slopes_of_features, root
        Given h's slopes θ, γ is normal with the mean slopes_of_features·θ, and this factor of its covariance.
    """

    shift: float | None
    centre: float
    spread: float
    knots: Array
    bend: float = _BEND_PRIORS[0]
    posterior: NormalApproximation | None = None
    slopes_of_features: Array | None = None
    root: Array | None = None

    @classmethod
    def of(cls, observed: Array) -> "Transformation":
        """Return the model of a column that has these values, on whichever scale makes them less skewed."""
        shift = None
        if observed.min() >= 0:
            half_of_least = 0.0 if observed.min() else float(observed[observed > 0].min() / 2)
            logs = np.log(observed + half_of_least)
            if abs(skewness(logs)) < abs(skewness(observed)):
                shift, observed = half_of_least, logs
        centre, spread = float(observed.mean()), float(observed.std())
        return cls(shift, centre, spread, knots=np.empty(0))

    def _lengths(self, standardised: Array) -> Array:
        """Return how much of each piece lies between zero and each value. Their products with the slopes sum to h."""
        starts, ends = np.append(-np.inf, self.knots)[:, None], np.append(self.knots, np.inf)[:, None]
        return np.asarray(np.minimum(np.maximum(standardised, starts), ends) - np.clip(0.0, starts, ends))

    def fitted(self, values: Array, features: Array, is_afresh: bool) -> "Transformation":
        """Return the model with its posterior, as `ColumnModel.fitted` does. Until it is reshaped, h is straight."""
        of_slopes, model = self._regressed(self._standardised(values), features)
        if self.posterior is None:
            return replace(model, posterior=NormalApproximation.of(of_slopes, np.zeros(1), np.ones(1, bool)))
        return replace(model, posterior=(self.posterior.refreshed if is_afresh else self.posterior.moved)(of_slopes))

    def _standardised(self, values: Array) -> Array:
        return np.asarray(((values if self.shift is None else np.log(values + self.shift)) - self.centre) / self.spread)

    def reshaped(self, values: Array, features: Array) -> "Transformation":
        """Return the model with knots among these values, and with the bend that makes them likeliest."""
        standardised = self._standardised(values)
        knots = _knots(standardised)
        of_slopes, model = replace(self, knots=knots)._regressed(standardised, features)
        best = -np.inf
        for bend in _BEND_PRIORS:
            bent = of_slopes._replace(bend=bend)
            posterior = NormalApproximation.of(bent, np.zeros(len(knots) + 1), np.ones(len(knots) + 1, bool))
            log_volume = np.linalg.slogdet(posterior.covariance_factor).logabsdet - len(knots) * np.log(bend)
            log_evidence = bent.evaluate(posterior.mode, 0).value + log_volume
            if log_evidence > best:
                best, model = log_evidence, replace(model, bend=bend, posterior=posterior)
        if model.bend == _BEND_PRIORS[0]:  # which is as good as straight, and that is quicker
            return replace(model, knots=np.empty(0), posterior=None).fitted(values, features, is_afresh=True)
        return model

    def _regressed(self, standardised: Array, features: Array) -> tuple["_SlopesPosterior", "Transformation"]:
        """Return the posterior of h's slopes with γ integrated out, and the model with γ's posterior given those."""
        lengths = self._lengths(standardised)
        precision = features @ features.T + _WIDE_PRIOR**-2 * np.eye(len(features))
        root = np.linalg.inv(np.linalg.cholesky(precision)).T
        explained = root.T @ (features @ lengths.T)

        # The counts lose the degrees of freedom that γ takes, as the residual variance of a linear model does.
        total, used = len(standardised), len(features) - _WIDE_PRIOR**-2 * np.vdot(root, root)
        below = [np.count_nonzero(standardised < knot) for knot in self.knots]
        counts = np.diff([0, *below, total]) * max(total - used, 2.0) / total
        of_slopes = _SlopesPosterior(counts, lengths @ lengths.T - explained.T @ explained, self.bend)
        return of_slopes, replace(self, slopes_of_features=root @ explained, root=root)

    def draw(self, features: Array, units: Array, rng: np.random.Generator) -> Array:
        """Draw the parameters, and then a value for each of these units, which are positions among the features'."""
        assert self.posterior and self.slopes_of_features is not None and self.root is not None
        slopes = np.exp(self.posterior.draw(rng))
        gamma = self.slopes_of_features @ slopes + self.root @ rng.standard_normal(len(features))
        h = (gamma @ features)[units] + rng.standard_normal(len(units))

        far = 1e3  # in standard deviations, so that the outer pieces go on as straight lines
        corners = np.concatenate([[-far], self.knots, [far]])
        values = self.centre + self.spread * np.interp(h, slopes @ self._lengths(corners), corners)
        return np.asarray(values if self.shift is None else np.exp(values) - self.shift)


def _knots(values: Array) -> Array:
    """Return knots at some quantiles, each midway between two values so that no tie lies on one."""
    distinct, counts = np.unique(values, return_counts=True)
    below = np.cumsum(counts)[:-1]
    gaps = np.unique(np.abs(below - _KNOT_SHARES[:, None] * len(values)).argmin(axis=1))
    gaps = gaps[np.minimum(below[gaps], len(values) - below[gaps]) >= _LEAST_BEYOND_KNOT]
    return np.asarray((distinct[gaps] + distinct[gaps + 1]) / 2)


class _SlopesPosterior(NamedTuple):
    """The log posterior of x = log θ: Σ nₛ log θₛ − ½ θᵀSθ, with a prior that keeps neighbouring slopes alike."""

    counts: Array  # nₛ, the values in each piece
    residual_products: Array  # S
    bend: float

    def evaluate(self, x: Array, order: int) -> Point:
        slopes = np.exp(x)
        pull = slopes * (self.residual_products @ slopes)
        bends = np.diff(np.eye(len(x)), axis=0) / self.bend
        prior_precision = bends.T @ bends
        value = float(self.counts @ x - pull.sum() / 2 - x @ prior_precision @ x / 2)
        hessian = -np.outer(slopes, slopes) * self.residual_products - np.diag(pull) - prior_precision
        return Point(x, value, self.counts - pull - prior_precision @ x, hessian)


@dataclass(frozen=True, eq=False)
class Amounts:
    """The `ColumnModel` of an amount. Its candidates are rounded as the observed values are, and kept within limits."""

    heaps: Array  # in ascending order
    at_heap: Logit | None  # whose first class is the rest
    transformation: Transformation
    limits: tuple[float, float]
    decimals: int | None

    candidate_count = _FIRST_CANDIDATES
    lists_every_value = False

    def fitted(self, values: Array, features: Array, is_afresh: bool) -> Self:
        if self.at_heap is None:
            return replace(self, transformation=self.transformation.fitted(values, features, is_afresh))
        classes = np.where(np.isin(values, self.heaps), 1 + np.searchsorted(self.heaps, values), 0)
        return replace(
            self,
            at_heap=self.at_heap.fitted(classes, features, is_afresh),
            transformation=self.transformation.fitted(values[classes == 0], features[:, classes == 0], is_afresh),
        )

    def reshaped(self, values: Array, features: Array) -> Self:
        is_rest = ~np.isin(values, self.heaps)
        return replace(self, transformation=self.transformation.reshaped(values[is_rest], features[:, is_rest]))

    def propose(self, present: Array, features: Array, candidates: Candidates, rng: np.random.Generator) -> Proposal:
        values = self.transformation.draw(features, candidates.unit, rng)
        if self.decimals is not None:
            values = values.round(self.decimals) + 0.0  # the sum turns −0 into 0
        least, greatest = self.limits
        is_possible = (least <= values) & (values <= greatest)

        if self.at_heap:
            is_possible &= ~np.isin(values, self.heaps)
            cumulative = np.exp(self.at_heap.drawn_log_chances(features, rng)).cumsum(axis=0)[:-1]
            classes = (rng.random(len(values)) > cumulative[:, candidates.unit]).sum(axis=0)
            values = np.where(classes > 0, self.heaps[classes - 1], values)
            is_possible |= classes > 0

        values = np.where(is_possible, values, present[candidates.unit])
        values[candidates.first] = present
        is_possible[candidates.first] = True
        return Proposal(values, np.where(is_possible, 0.0, -np.inf))
