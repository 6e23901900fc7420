"""Cox's partial likelihood, with Efron's ties. A row's value is its event's log probability, or 0 if it has none.

With d tied events whose risks sum to D, among survivors whose risks sum to R, the denominators are R + jD/d for
j = 1 … d. Their product is (D/d)ᵈ Γ(q + d + 1)/Γ(q + 1) with q = dR/D, so ties and frequencies cost no more time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.likelihood.partial.follow_up import FollowUp, RiskSets
from workbench.likelihood.partial.ranking import Ranking
from workbench.likelihood.rowwise.special import log_rising
from workbench.likelihood.term import ABSENT, Point

_CANCELLED = 1e-12  # a column's information, as a share of its square's
_BLOCK = 32_768  # rows


class Hazard(NamedTuple):
    """Each risk set's step in the cumulative hazard where every column is 0."""

    log_scale: float  # the steps are to be multiplied by its exponential
    steps: Array
    variances: Array  # given the coefficients
    slopes: Array  # by the coefficients, with the sign changed


@dataclass(frozen=True, eq=False)
class Cox:
    follow_up: FollowUp
    matrix: Array  # centred, for its digits
    centre: Array
    name: ClassVar[str] = "partial likelihood"
    is_linear: ClassVar[bool] = False

    @classmethod
    def of(cls, follow_up: FollowUp, design: Array) -> "Cox":
        centre, matrix = design.mean(axis=0), np.empty(design.shape)
        list(in_parallel(lambda rows: np.subtract(design[rows], centre, out=matrix[rows]), _blocks(len(design))))
        return cls(follow_up, matrix, centre)

    @property
    def length(self) -> int:
        return len(self.matrix)

    @property
    def events(self) -> int:
        return round(self.follow_up.events)

    @property
    def of_table_row(self) -> Array:
        return np.arange(self.length)

    @cached_property
    def sets(self) -> RiskSets:
        return self.follow_up.risk_sets

    @cached_property
    def deaths(self) -> Array:
        """In each set."""
        return self.sets.over_events(self.follow_up.frequencies)

    @cached_property
    def _counted(self) -> Array:
        return np.asarray(self.sets.is_event * self.follow_up.frequencies)

    def has_same_sets(self, other: Ranking) -> bool:
        sets = self.sets
        if not isinstance(other, Cox) or not np.array_equal(sets.is_event, other.sets.is_event):
            return False
        # Strata may be numbered in another order, so each set is known by the first row that has its event.
        names = [np.unique(own.of_event, return_index=True)[1] for own in (sets, other.sets)]
        marks = np.cos(np.arange(self.length))
        mine, theirs = [
            own.over_survivors(marks)[np.argsort(name)] for own, name in zip((sets, other.sets), names, strict=True)
        ]
        return np.array_equal(names[0][sets.of_event], names[1][other.sets.of_event]) and np.allclose(
            mine, theirs, 0, 1e-6
        )

    def rows(self, x: Array) -> Array:
        sums = _Sums(self, np.atleast_2d(x).T)
        values = sums.eta * self.sets.is_event[:, None] - self.sets.own(sums.log_denominators)
        return np.asarray(values[:, 0] if x.ndim == 1 else values.T)

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        """The weights multiply the events' terms. Those in the risk sets are the follow-up's own."""
        sums, sets = _Sums(self, x[:, None]), self.sets
        is_usual = weights is self.follow_up.weights
        counted = self._counted if is_usual else sets.is_event * (1.0 if weights is None else weights)
        of_set = (self.deaths if is_usual else sets.over_events(counted))[:, None]
        value = float(counted @ sums.eta[:, 0] - np.vdot(of_set, sums.log_denominators))
        if order == 0:
            return Point(x, value)
        expected = sets.survived(of_set * sums.to_survivor)[:, 0]
        expected += sets.own((of_set * sums.to_event)[:, 0])
        expected *= sums.risks[:, 0]
        gradient = np.dot(counted - expected, self.matrix)
        if order == 1:
            return Point(x, value, gradient, ABSENT)
        blocks = _blocks(self.length)
        squares = sum(in_parallel(lambda rows: np.dot(self.matrix[rows].T * expected[rows], self.matrix[rows]), blocks))
        (of_events, gap), share = sums.means, sums.survivors_share
        means = of_events + share * gap
        information = squares - means.T @ (of_set * means) - gap.T @ (of_set * (share * (1 - share) - sums.bend) * gap)
        # What is left of a column that never differs within a risk set is rounding, and must not pass for information.
        is_seen = np.abs(information.diagonal()) > _CANCELLED * np.abs(np.diagonal(squares))
        return Point(x, value, gradient * is_seen, -information * is_seen * is_seen[:, None])

    def jacobian(self, x: Array) -> Array:
        """Schoenfeld's residuals."""
        return _Sums(self, x[:, None]).schoenfeld

    def residuals(self, coefficients: Array) -> Array:
        sums, sets, deaths = _Sums(self, coefficients[:, None]), self.sets, self.deaths[:, None]
        of_events, gap = sums.means
        risks, at_own = np.exp(sums.eta), deaths * (sums.to_event * of_events + sums.bend / sums.of_events * gap)
        met = sets.survived(deaths * sums.to_survivor) + sets.own(deaths * sums.to_event)
        found, means = sets.survived(sums.hazard_slopes), of_events + sums.survivors_share * gap

        def finish(rows: slice) -> None:
            own_part = (sets.is_event[rows, None] - risks[rows] * met[rows]) * self.matrix[rows] - sets.own(means, rows)
            found[rows] = own_part + risks[rows] * (found[rows] + sets.own(at_own, rows))

        list(in_parallel(finish, _blocks(self.length, max(_BLOCK // 4, len(means)))))
        return found

    def hazard(self, coefficients: Array) -> Hazard:
        sums, deaths = _Sums(self, coefficients[:, None]), self.deaths[:, None]
        steps, variances = deaths * sums.to_survivor, -((deaths / sums.of_events) ** 2) * sums.rising(2)
        log_scale = -float(sums.highest[0] + self.centre @ coefficients)
        return Hazard(log_scale, steps[:, 0], variances[:, 0], sums.hazard_slopes + steps * self.centre)

    def pairs(self) -> tuple[Array, Array]:
        """One event speaks for each set. If the next set's is at risk in it, it need only stand above that one."""
        sets, is_used = self.sets, self.follow_up.frequencies > 0
        events, speakers = np.flatnonzero(sets.is_event & is_used), np.full(len(sets.times), -1)
        speakers[sets.end[events] - 1] = events
        (live,) = np.nonzero(speakers >= 0)
        first, end = np.searchsorted(live, sets.first), np.searchsorted(live, sets.end)
        speakers = speakers[live]
        (breaks,) = np.nonzero(first[speakers[1:]] > np.arange(len(live) - 1))
        (rows,) = np.nonzero(is_used & (end > first))
        low, high = np.searchsorted(breaks, first[rows]), np.searchsorted(breaks, end[rows] - 1)
        crossed = breaks[np.arange((high - low).sum()) + np.repeat(high - np.cumsum(high - low), high - low)]
        (chained,) = np.nonzero(first[speakers[1:]] <= np.arange(len(live) - 1))
        above = (speakers[end[rows] - 1], speakers[crossed], speakers[chained], events)
        below = (rows, np.repeat(rows, high - low), speakers[chained + 1], speakers[end[events] - 1])
        return np.concatenate(above), np.concatenate(below)

    def within(self, labels: Array) -> Self:
        return replace(self, follow_up=replace(self.follow_up, strata=labels))

    def with_frequencies(self, weights: Array | None) -> Self:
        found = replace(self, follow_up=replace(self.follow_up, weights=weights))
        vars(found)["sets"] = self.sets
        return found

    def rebased(self, basis: Array) -> Self:
        return replace(self, matrix=self.matrix @ basis, centre=self.centre @ basis)


def _blocks(length: int, height: int = _BLOCK) -> list[slice]:
    return [slice(start, start + height) for start in range(0, length, height)]


class _Sums:
    """Over each risk set, with a column for each point. Means and derivatives are for one event of the d."""

    def __init__(self, cox: Cox, coefficients: Array) -> None:
        self.cox, weights = cox, cox.follow_up.weights
        self.eta = np.dot(cox.matrix, coefficients)
        self.highest = self.eta.max(axis=0)
        self.eta -= self.highest
        self.risks = np.exp(self.eta) if weights is None else np.exp(self.eta) * weights[:, None]
        self.deaths, self.of_survivors = np.maximum(cox.deaths, 1)[:, None], cox.sets.over_survivors(self.risks)
        self.of_events = cox.sets.over_events(self.risks) + (cox.deaths == 0)[:, None]
        self.q = self.deaths * self.of_survivors / self.of_events

    def rising(self, order: int) -> Array:
        """That derivative of Σ log(q + j)."""
        found = np.log1p(self.q) if order == 0 else 1 / (1 + self.q) if order == 1 else -1 / (1 + self.q) ** 2
        if (is_tied := self.cox.deaths > 1).any():
            found[is_tied] = log_rising(order, 1 + self.q[is_tied], self.deaths[is_tied])
        return np.asarray(found)

    @property
    def log_denominators(self) -> Array:
        return np.asarray(np.log(self.of_events / self.deaths) + self.rising(0) / self.deaths)

    @cached_property
    def to_survivor(self) -> Array:
        """The slope of the log denominator by a survivor's risk."""
        return np.asarray(self.rising(1) / self.of_events)

    @cached_property
    def survivors_share(self) -> Array:
        return np.asarray(self.to_survivor * self.of_survivors)

    @property
    def to_event(self) -> Array:
        return np.asarray((1 - self.survivors_share) / self.of_events)

    @cached_property
    def bend(self) -> Array:
        """The slope of that share by log q."""
        return np.asarray(self.survivors_share + self.q * (self.q * self.rising(2)) / self.deaths)

    @cached_property
    def means(self) -> tuple[Array, Array]:
        """Of the columns, weighted by risk: among the events, and how far that among the survivors is from it."""
        sets, values = self.cox.sets, (self.cox.matrix, self.risks[:, 0])
        of_events = sets.over_events(*values) / self.of_events
        return of_events, np.where(self.q > 0, sets.over_survivors(*values) / self.of_survivors - of_events, 0.0)

    @property
    def schoenfeld(self) -> Array:
        (of_events, gap), sets = self.means, self.cox.sets
        return np.asarray(self.cox.matrix * sets.is_event[:, None] - sets.own(of_events + self.survivors_share * gap))

    @property
    def hazard_slopes(self) -> Array:
        of_events, gap = self.means
        return np.asarray(
            self.cox.deaths[:, None] / self.of_events * (self.rising(1) * of_events - self.q * self.rising(2) * gap)
        )
