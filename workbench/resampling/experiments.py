"""How each kind of outcome is drawn anew under a null fit, and refitted by the model's own likelihood.

The draws keep the observed number of events. Left free, it would give many data sets with fewer, which the null model
fits perfectly: their statistics are 0, and the observed one would look rarer than it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import expit

from workbench.common.arrays import Array
from workbench.likelihood.partial.conditional_logit import Matched
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.resampling.conditional_draws import EventsGivenTotal, endings_given_times, levels_given_totals
from workbench.resampling.null_distribution import Sampler
from workbench.resampling.suprema import Derivatives, Subspace, of_rankings, of_rows


@dataclass(frozen=True, eq=False)
class _Cells:
    """A data set is the number of events in each cell of alike rows.

    The log-likelihood is linear in that number, but for a constant. So a cell is two rows, one with no events and one
    with nothing else, and the data sets differ only in those rows' weights.
    """

    term: RowTerm  # one of each cell's rows
    trials: Array  # of that row
    sizes: Array  # trials in the whole cell or, of a Poisson model, rows
    observed: Array
    keeps_total: bool  # not where the null model has no intercept, since the total is then evidence against it
    is_concave: bool

    @property
    def cost(self) -> int:
        return 2 * self.term.length

    @property
    def _doubled(self) -> RowTerm:
        rows = np.tile(np.arange(self.term.length), 2)
        return self.term.take(rows).with_outcome(np.append(np.zeros_like(self.trials), self.trials))

    def _slopes(self, x: Array) -> Array:
        """What one more event adds to each cell's log-likelihood: its log odds, or the log of its mean."""
        without, with_events = self._doubled.rows(x).reshape(2, -1)
        return np.asarray((with_events - without) / self.trials)

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        weights = np.hstack([self.sizes - data_sets, data_sets]) / np.tile(self.trials, 2)
        return of_rows(self._doubled, space, weights=weights)


class Binary(_Cells):
    ceiling: ClassVar[float] = 0.0

    def sampler(self, x: Array) -> Sampler:
        log_odds, events = self._slopes(x), int(self.observed.sum())
        if not self.keeps_total:
            return lambda count, rng: rng.binomial(self.sizes, expit(log_odds), (count, len(log_odds)))
        if (others := int(self.sizes.sum()) - events) < events:  # the rarer outcome is the quicker to place
            non_events = EventsGivenTotal(-log_odds, self.sizes, others)
            return lambda count, rng: self.sizes - non_events.draw(count, rng)
        return EventsGivenTotal(log_odds, self.sizes, events).draw


class Poisson(_Cells):
    ceiling: ClassVar[float] = np.inf

    def sampler(self, x: Array) -> Sampler:
        means = self.sizes * np.exp(self._slopes(x))

        def draw(count: int, rng: np.random.Generator) -> Array:
            total = self.observed.sum() if self.keeps_total else rng.poisson(means.sum(), count)
            return rng.multinomial(total, means / means.sum(), count)

        return draw


@dataclass(frozen=True, eq=False)
class Levels:
    """Of an ordered or a categorical outcome. A data set is each observation's level."""

    term: RowTerm
    observed: Array
    is_concave: bool
    ceiling: ClassVar[float] = 0.0

    @property
    def cost(self) -> int:
        return self.term.length * len(self.term.designs) ** 2

    def sampler(self, x: Array) -> Sampler:
        levels = range(self.observed.max() + 1)
        log_chances = [self.term.with_outcome(np.full_like(self.observed, level)).rows(x) for level in levels]
        return partial(levels_given_totals, np.column_stack(log_chances), self.observed)

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        return of_rows(self.term, space, outcomes=data_sets)


@dataclass(frozen=True, eq=False)
class Times:
    """Of a parametric survival model. A data set is each observation's time, censored if it is at its limit."""

    term: RowTerm
    observed: Array
    limits: Array
    quantiles: Callable[[Array, Array], Array]  # from x and shares, to the times by which those shares have the event
    ceiling: ClassVar[float] = np.inf
    is_concave: ClassVar[bool] = False

    @property
    def cost(self) -> int:
        return 4 * self.term.length

    def sampler(self, x: Array) -> Sampler:
        log_survival = np.where(np.isfinite(self.limits), self.term.with_outcome(self.limits).rows(x), -np.inf)
        risks, events = -np.expm1(np.minimum(log_survival, 0.0)), int((self.observed < self.limits).sum())
        who_has_events = EventsGivenTotal(np.log(risks) - log_survival, np.ones(len(risks)), events)

        def draw(count: int, rng: np.random.Generator) -> Array:
            has_event = who_has_events.draw(count, rng)
            times = self.quantiles(x, risks * rng.random(has_event.shape))
            return np.where(has_event, np.minimum(times, np.nextafter(self.limits, 0)), self.limits)

        return draw

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        return of_rows(self.term, space, outcomes=data_sets)


@dataclass(frozen=True, eq=False)
class _Ranked:
    design: Array  # of the model's coordinates
    offset: Array
    strata: Array
    ceiling: ClassVar[float] = 0.0
    is_concave: ClassVar[bool] = True

    @property
    def cost(self) -> int:
        return 2 * (self.design.size + 2 * len(self.design))

    def _stacked_strata(self, count: int) -> Array:
        return np.ravel(self.strata + (self.strata.max() + 1) * np.arange(count)[:, None])


@dataclass(frozen=True, eq=False)
class RiskOrder(_Ranked):
    """Of a Cox model. A data set says which row has each of the observed ends of follow-up."""

    follow_up: FollowUp

    @property
    def observed(self) -> Array:
        return np.arange(len(self.design))

    def sampler(self, x: Array) -> Sampler:
        return partial(endings_given_times, self.follow_up, self.design @ x + self.offset)

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        def stacked(which: Array, matrix: Array) -> Cox:
            endings, start = data_sets[which].ravel(), self.follow_up.start
            follow_up = FollowUp(
                stop=self.follow_up.stop[endings],
                is_event=self.follow_up.is_event[endings],
                start=None if start is None else np.tile(start, len(which)),
                strata=self._stacked_strata(len(which)),
            )
            return Cox(follow_up, matrix, np.zeros(matrix.shape[1]))

        return of_rankings(stacked, self.design, self.offset, space)


@dataclass(frozen=True, eq=False)
class MatchedSets(_Ranked):
    """Of a conditional logit. A data set says which rows are the cases. Each set's rows are together."""

    observed: Array

    def sampler(self, x: Array) -> Sampler:
        log_odds = self.design @ x + self.offset
        sets = np.split(np.arange(len(log_odds)), np.flatnonzero(np.diff(self.strata)) + 1)
        cases = [EventsGivenTotal(log_odds[rows], np.ones(len(rows)), int(self.observed[rows].sum())) for rows in sets]
        return lambda count, rng: np.hstack([of_set.draw(count, rng) for of_set in cases]).astype(bool)

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        def stacked(which: Array, matrix: Array) -> Matched:
            return Matched.of(matrix, data_sets[which].ravel(), self._stacked_strata(len(which)), None)

        return of_rankings(stacked, self.design, self.offset, space)
