"""The cumulative incidence of an event, its risk by a time, and the restricted mean time, with no model.

With hⱼ = dⱼ/nⱼ the hazard of the event at the time tⱼ, and S the chance of having had no event of any kind, the
estimate of Aalen and Johansen (1978) is

    F(t) = Σ S(tⱼ−) hⱼ,        over tⱼ ≤ t.

Where nothing competes with the event, that is one minus the Kaplan–Meier curve. The risk by a time T, and the time that
is lost before T, are both sums of its steps, Σ gⱼ ΔF(tⱼ), with gⱼ = 1 or gⱼ = T − tⱼ up to T. Their variances follow
by the delta method, from the multinomial counts at each time. With no competing event those are Greenwood's.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.descriptive.two_groups import GroupEstimate
from workbench.inference.mle.estimates import shifted_within
from workbench.likelihood.partial.follow_up import FollowUp, RiskSets


class Incidence:
    """The cumulative incidence of the event in the marked rows of a table, whatever their strata. See `of`.

    Attributes
    ----------
    follow_up
        That of the marked rows.
    times, risks : arrays
        The times of the events of any kind, and the cumulative incidence from each until the next.
    """

    def __init__(self, follow_up: FollowUp, is_in_group: Array, sets_of_any_event: RiskSets) -> None:
        self._is_in_group = is_in_group
        self.follow_up = follow_up
        self.has_competing_event = follow_up.is_competing is not None
        self._sets = sets_of_any_event
        self.times = self._sets.times
        weights = follow_up.row_weights
        endings = self._sets.over_events(weights)
        self._at_risk = endings + self._sets.over_survivors(weights)
        counts = follow_up.frequencies
        self._count_at_risk = self._sets.over_events(counts) + self._sets.over_survivors(counts)
        self._hazard = self._sets.over_events(weights * follow_up.is_event) / self._at_risk
        self._any_hazard = endings / self._at_risk
        self._survival_before = np.cumprod(np.append(1.0, 1 - self._any_hazard))[:-1]
        if self.has_competing_event:
            self.risks = np.minimum(np.cumsum(self._survival_before * self._hazard), 1.0)
        else:  # the same, but exactly 1 where the curve falls to zero
            self.risks = 1 - np.cumprod(1 - self._hazard)

    @classmethod
    def of(cls, whole: FollowUp, is_in_group: Array) -> "Incidence":
        """Return the cumulative incidence in the marked rows of the whole follow-up."""
        follow_up = whole.marked(is_in_group).pooled
        return cls(follow_up, is_in_group, follow_up.of_any_event.risk_sets)

    def of_competitor(self) -> "Incidence":
        """Return the cumulative incidence of the competing event, in the same rows."""
        follow_up = self.follow_up
        assert follow_up.is_competing is not None
        swapped = replace(follow_up, is_event=follow_up.is_competing, is_competing=follow_up.is_event)
        return Incidence(swapped, self._is_in_group, self._sets)

    def starts_with(self, other: "Incidence") -> bool:
        """Return whether both groups had entered before either had an event, so that their risks are comparable."""
        later_entry = max(self._first_entry, other._first_entry)
        return not any((each.times <= later_entry).any() for each in (self, other))

    def fewest_at_risk(self, time: float) -> int | None:
        """Return the smallest risk set of an event by a time, among those that a later one outgrows by late entry."""
        largest_from_then = np.maximum.accumulate(self._count_at_risk[::-1])[::-1]
        is_outgrown = (self.times <= time) & (self._count_at_risk < largest_from_then)
        return round(self._count_at_risk[is_outgrown].min()) if is_outgrown.any() else None

    def risk(self, time: float) -> GroupEstimate | None:
        """Return the risk of the event by a time, or None if the data do not show it."""
        if not self._is_known_at(time):
            return None
        estimate = self._sum_of_steps(1.0 * (self.times <= time))
        return replace(estimate, value=float(self.at(self.risks, time)))

    def restricted_mean(self, time: float) -> GroupEstimate | None:
        """Return the area under the survival curve from 0 to a time, or None if the data do not show it.

        They do not if nobody was followed from time 0, and there is no such curve if another event competes.
        """
        if self.has_competing_event or not self._is_known_at(time) or self._first_entry > 0:
            return None
        lost = self._sum_of_steps(np.maximum(time - self.times, 0.0))
        return GroupEstimate(time - lost.value, -lost.influence, lost.variance)

    def at(self, steps: Array, times: Array | float) -> Array:
        """Return the heights at some times of a curve that starts at 0, and has these heights from `self.times`."""
        return np.asarray(np.append(0.0, steps)[np.searchsorted(self.times, times, "right")])

    def limits(self, risks: Array, reaches: Array) -> Array:
        """Return each risk plus its reach to first order, with the step taken on the log-log scale.

        That is the scale of log(−log S) for a Kaplan–Meier curve, and of log(−log F) for a cumulative incidence.
        """
        share, sign = (risks, 1.0) if self.has_competing_event else (1 - risks, -1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            shifted = np.exp(-shifted_within((0.0, np.inf), -np.log(share), -sign * reaches / share))
        limits = shifted if self.has_competing_event else 1 - shifted
        return np.where((risks > 0) & (risks < 1), limits, risks)

    def standard_errors(self) -> Array:
        """Return the standard error of each of `risks`, for independent rows."""
        # The variance by t is a quadratic in F(t), whose three coefficients are running sums.
        per_survivor = self._per_survivor()
        by_event = self._survival_before + self.risks * per_survivor
        by_competing = self.risks * per_survivor
        constant = np.cumsum(self._covariances(by_event, by_competing, by_event, by_competing))
        linear = np.cumsum(self._covariances(by_event, by_competing, per_survivor, per_survivor))
        square = np.cumsum(self._covariances(per_survivor, per_survivor, per_survivor, per_survivor))
        variances = constant - 2 * linear * self.risks + square * self.risks**2
        return np.asarray(np.sqrt(np.maximum(variances, 0.0)))

    @property
    def _first_entry(self) -> float:
        """The time after which anyone is at risk. Rows with no start are at risk at time 0 too."""
        starts = self.follow_up.start
        return -np.inf if starts is None else float(starts.min())

    def _is_known_at(self, time: float) -> bool:
        """Return whether the time is within the follow-up, or the curve has ended by then on more than a single row."""
        follow_up = self.follow_up
        if time <= self._first_entry:
            return False
        leaves_nobody = (self._any_hazard == 1) & (self.times <= time)
        if not leaves_nobody.any():
            return bool(time <= follow_up.stop.max())
        if follow_up.stop.max() > self.times[leaves_nobody][0]:  # others enter later, and the curve ignores them
            return False
        is_complete = not follow_up.has_late_entry and follow_up.of_any_event.is_event.all()
        return bool(is_complete or self._count_at_risk[leaves_nobody].max() > 1)

    def _per_survivor(self) -> Array:
        """Return 1/(1 − the hazard of any event), or 0 where nobody survives, so that no later step depends on it."""
        surviving = 1 - self._any_hazard
        return np.asarray(np.divide(1.0, surviving, out=np.zeros(len(surviving)), where=surviving > 0))

    def _covariances(self, a_event: Array, a_competing: Array, b_event: Array, b_competing: Array) -> Array:
        """Return, at each time, the covariance of two sums of the two hazards, a and b, given their coefficients."""
        event, competing = self._hazard, self._any_hazard - self._hazard
        mean_product = a_event * b_event * event + a_competing * b_competing * competing
        means = (a_event * event + a_competing * competing) * (b_event * event + b_competing * competing)
        return np.asarray((mean_product - means) / self._at_risk)

    def _sum_of_steps(self, multipliers: Array) -> GroupEstimate:
        """Return Σ gⱼ ΔF(tⱼ), with each row's influence on it and its variance."""
        follow_up, sets = self.follow_up, self._sets
        weights = follow_up.row_weights
        terms = multipliers * self._survival_before * self._hazard
        later_terms = np.cumsum(terms[::-1])[::-1] - terms
        # The derivatives by each hazard: either event shrinks all the later steps.
        by_competing = -later_terms * self._per_survivor()
        by_event = by_competing + multipliers * self._survival_before
        expected = by_event * self._hazard + by_competing * (self._any_hazard - self._hazard)
        by_weight = np.where(
            follow_up.is_event,
            sets.at_own_event((by_event - expected) / self._at_risk),
            sets.at_own_event((by_competing - expected) / self._at_risk),
        )
        by_weight -= sets.survived(expected / self._at_risk)
        influence = np.zeros(len(self._is_in_group))
        influence[self._is_in_group] = weights * by_weight
        if self.has_competing_event:
            # This is survfit's infinitesimal jackknife, which differs from the delta method only under late entry.
            variance = weights @ by_weight**2
        else:
            variance = self._covariances(by_event, by_competing, by_event, by_competing).sum()
        return GroupEstimate(float(terms.sum()), influence, float(max(variance, 0.0)))
