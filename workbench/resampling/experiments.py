"""How each kind of outcome is drawn anew under a null fit, and refitted by the model's own likelihood.

Each public class is an `Experiment`, as `null_distribution` defines it and documents its methods.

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
from workbench.resampling.suprema import Derivatives, Subspace, ranking_derivatives, rowwise_derivatives


@dataclass(frozen=True, eq=False)
class _Cells:
    """An experiment whose data set is the number of events in each cell of identical rows.

    The log-likelihood is linear in that number, but for a constant. So a cell is two rows, one with no events and one
    with nothing else, and the data sets differ only in those rows' weights.
    """

    term: RowTerm  # one of each cell's rows
    trials: Array  # of that row
    sizes: Array  # trials in the whole cell or, of a Poisson model, rows
    observed: Array  # events in the whole cell
    keeps_total: bool  # not where the null model has no intercept, since the total is then evidence against it
    is_concave: bool

    @property
    def cost(self) -> int:
        return 2 * self.term.length

    @property
    def _doubled(self) -> RowTerm:
        """Return each cell's row with no events, and then each cell's row with an event in every trial."""
        rows = np.tile(np.arange(self.term.length), 2)
        return self.term.take(rows).with_outcome(np.append(np.zeros_like(self.trials), self.trials))

    def _gain_per_event(self, x: Array) -> Array:
        """Return what one more event adds to each cell's log-likelihood: its log odds, or the log of its mean."""
        with_none, with_events = self._doubled.rows(x).reshape(2, -1)
        return np.asarray((with_events - with_none) / self.trials)

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        weights = np.hstack([self.sizes - data_sets, data_sets]) / np.tile(self.trials, 2)
        return rowwise_derivatives(self._doubled, space, weights=weights)


class Binary(_Cells):
    """Yes/no or binomial outcomes."""

    ceiling: ClassVar[float] = 0.0

    def sampler(self, x: Array) -> Sampler:
        log_odds = self._gain_per_event(x)
        if not self.keeps_total:
            return lambda count, rng: rng.binomial(self.sizes, expit(log_odds), (count, len(log_odds)))
        events = int(self.observed.sum())
        non_events = int(self.sizes.sum()) - events
        if non_events < events:  # the rarer outcome is the quicker to place
            of_non_events = EventsGivenTotal(-log_odds, self.sizes, non_events)
            return lambda count, rng: self.sizes - of_non_events.draw(count, rng)
        return EventsGivenTotal(log_odds, self.sizes, events).draw


class Poisson(_Cells):
    """Poisson counts, which are multinomial given their total."""

    ceiling: ClassVar[float] = np.inf

    def sampler(self, x: Array) -> Sampler:
        means = self.sizes * np.exp(self._gain_per_event(x))

        def draw(count: int, rng: np.random.Generator) -> Array:
            total = self.observed.sum() if self.keeps_total else rng.poisson(means.sum(), count)
            return rng.multinomial(total, means / means.sum(), count)

        return draw


@dataclass(frozen=True, eq=False)
class Levels:
    """An ordered or a categorical outcome. A data set is each observation's level."""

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
        return rowwise_derivatives(self.term, space, outcomes=data_sets)


@dataclass(frozen=True, eq=False)
class Times:
    """A parametric survival model. A data set is each observation's time, censored if it is at its limit."""

    term: RowTerm
    observed: Array
    limits: Array  # when each follow-up ends, if it has had no event
    quantiles: Callable[[Array, Array], Array]  # from x and shares, to the times by which those shares have the event
    ceiling: ClassVar[float] = np.inf
    is_concave: ClassVar[bool] = False

    @property
    def cost(self) -> int:
        return 4 * self.term.length

    def sampler(self, x: Array) -> Sampler:
        """Return a function that draws who has the events, and then each one's time, given that it is in follow-up."""
        log_survival = np.where(np.isfinite(self.limits), self.term.with_outcome(self.limits).rows(x), -np.inf)
        risks = -np.expm1(np.minimum(log_survival, 0.0))
        events = int((self.observed < self.limits).sum())
        who_has_events = EventsGivenTotal(np.log(risks) - log_survival, np.ones(len(risks)), events)

        def draw(count: int, rng: np.random.Generator) -> Array:
            has_event = who_has_events.draw(count, rng)
            times = self.quantiles(x, risks * rng.random(has_event.shape))
            latest = np.nextafter(self.limits, 0)  # or rounding could make an event look censored
            return np.where(has_event, np.minimum(times, latest), self.limits)

        return draw

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        return rowwise_derivatives(self.term, space, outcomes=data_sets)


@dataclass(frozen=True, eq=False)
class _Ranked:
    """An experiment with a partial likelihood, whose data sets are refitted together as the strata of one table."""

    design: Array  # of the model's coordinates
    offset: Array
    strata: Array  # codes from 0
    ceiling: ClassVar[float] = 0.0
    is_concave: ClassVar[bool] = True

    @property
    def cost(self) -> int:
        return 2 * (self.design.size + 2 * len(self.design))

    def _stacked_strata(self, count: int) -> Array:
        """Return the strata of so many data sets, one after another, with no code shared between two of them."""
        return np.ravel(self.strata + (self.strata.max() + 1) * np.arange(count)[:, None])


@dataclass(frozen=True, eq=False)
class RiskOrder(_Ranked):
    """A Cox model. A data set says which row has each of the observed ends of follow-up."""

    follow_up: FollowUp

    @property
    def observed(self) -> Array:
        return np.arange(len(self.design))

    def sampler(self, x: Array) -> Sampler:
        return partial(endings_given_times, self.follow_up, self.design @ x + self.offset)

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        def stacked(active: Array, matrix: Array) -> Cox:
            endings = data_sets[active].ravel()
            start = self.follow_up.start
            follow_up = FollowUp(
                stop=self.follow_up.stop[endings],
                is_event=self.follow_up.is_event[endings],
                start=None if start is None else np.tile(start, len(active)),
                strata=self._stacked_strata(len(active)),
            )
            return Cox(follow_up, matrix, np.zeros(matrix.shape[1]))

        return ranking_derivatives(stacked, self.design, self.offset, space)


@dataclass(frozen=True, eq=False)
class MatchedSets(_Ranked):
    """A conditional logit. A data set says which rows are the cases. Each set's rows are together."""

    observed: Array

    def sampler(self, x: Array) -> Sampler:
        log_odds = self.design @ x + self.offset
        sets = np.split(np.arange(len(log_odds)), np.flatnonzero(np.diff(self.strata)) + 1)
        cases = [EventsGivenTotal(log_odds[rows], np.ones(len(rows)), int(self.observed[rows].sum())) for rows in sets]

        def draw(count: int, rng: np.random.Generator) -> Array:
            return np.hstack([of_set.draw(count, rng) for of_set in cases]).astype(bool)

        return draw

    def derivatives(self, data_sets: Array, space: Subspace) -> Derivatives:
        def stacked(active: Array, matrix: Array) -> Matched:
            return Matched.of(matrix, data_sets[active].ravel(), self._stacked_strata(len(active)), None)

        return ranking_derivatives(stacked, self.design, self.offset, space)
