"""Cox's partial likelihood, with Efron's ties. A row's value is its event's log probability, or 0 if it has none.

A row's risk is exp(η). With d tied events whose risks sum to D, among survivors whose risks sum to R, the denominators
are R + jD/d for j = 1 … d. Their product is (D/d)ᵈ Γ(q + d + 1)/Γ(q + 1) with q = dR/D, so ties and frequencies cost
no more time. Each of the d events is given an equal share of the logarithm of that product,

    L = log(D/d) + S(q)/d,        where S(q) = Σⱼ log(q + j),

and its log probability is η − L. All the derivatives come from those of L by R and D.

Under sampling or propensity weights, the weights enter R and D and multiply each event's term, while d still counts
the tied rows (Binder, 1992).

See Cox (1972), Regression models and life-tables; Efron (1977); and, for the residuals and the baseline hazard,
Therneau and Grambsch (2000), Modeling Survival Data.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.threads import in_parallel
from workbench.likelihood.partial.follow_up import FollowUp, RiskSets
from workbench.likelihood.partial.ranking import Ranking, RepeatedRows, concatenated_ranges
from workbench.likelihood.rowwise.linear_predictor import dense, matrix_product
from workbench.likelihood.rowwise.special import log_rising
from workbench.likelihood.term import Point, summing_matrix

if TYPE_CHECKING:
    from workbench.likelihood.sampling_units import SamplingUnits

_CANCELLED = 1e-12  # a column's information is rounding error if it is less than this share of its sum of squares
_NOTHING_LEFT = 1e-8  # a share of the sums of squares that is only rounding
_BLOCK_ROWS = 32_768  # for one thread at a time
_SPARSE_SHARE = 1 / 8  # of a design's cells; with fewer filled, sparse products are the quicker


class Hazard(NamedTuple):
    """The baseline hazard: each risk set's step in the cumulative hazard of a row in which every column is 0."""

    log_scale: float  # the steps are to be multiplied by its exponential, which is kept apart lest it overflow
    steps: Array
    variances: Array  # of the steps, given the coefficients
    slopes: Array  # minus the derivatives of the steps by the coefficients


@dataclass(frozen=True, eq=False)
class Cox:
    """Cox's partial likelihood, as a `Ranking` with one value for each row."""

    follow_up: FollowUp
    matrix: Matrix  # the design less `centre`, so that its sums of squares keep their digits
    centre: Array  # each column's mean or, in a sparse design, 0 for a column that is mostly zeros
    name: ClassVar[str] = "partial likelihood"
    is_linear: ClassVar[bool] = False

    @classmethod
    def of(cls, follow_up: FollowUp, design: Matrix) -> "Cox":
        """Return the partial likelihood for a design that has no intercept. A dense design stays dense."""
        if sparse.issparse(design) and design.nnz < _SPARSE_SHARE * np.prod(design.shape):
            is_filled = (design != 0).mean(axis=0) > 0.5
            centre = np.where(is_filled, design.mean(axis=0), 0.0)
            in_every_row = sparse.csr_array(np.ones((design.shape[0], 1))) @ sparse.csr_array(centre[None])
            return cls(follow_up, sparse.csr_array(design - in_every_row), centre)
        design = dense(design)
        centre = design.mean(axis=0)
        matrix = np.empty(design.shape)
        list(in_parallel(lambda rows: np.subtract(design[rows], centre, out=matrix[rows]), _blocks(len(design))))
        return cls(follow_up, matrix, centre)

    @property
    def length(self) -> int:
        return int(self.matrix.shape[0])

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
        """The total weight of the events in each risk set."""
        return self.sets.over_events(self.follow_up.row_weights)

    @cached_property
    def ties(self) -> Array:
        """The number of events in each risk set, d."""
        return self.sets.over_events(self.follow_up.frequencies)

    @cached_property
    def _events_by_row(self) -> Array:
        return np.asarray(self.sets.is_event * self.follow_up.row_weights)

    @property
    def hazard_model(self) -> "Cox":
        return self

    def repeated(self, units: "SamplingUnits") -> RepeatedRows:
        """Return the rows, each repeated as often as these units count it."""
        rows = units.row_of_observation
        follow_up = replace(self.follow_up.take(rows), weights=None)
        labels = np.zeros(len(rows), int) if follow_up.strata is None else follow_up.strata
        _, strata = np.unique(labels, return_inverse=True)
        return RepeatedRows(dense(self.matrix[rows]), strata, follow_up.is_event, follow_up)

    def has_same_sets(self, other: Ranking) -> bool:
        if not isinstance(other, Cox) or not np.array_equal(self.sets.is_event, other.sets.is_event):
            return False
        ties, checksums = _fingerprint(self.sets)
        other_ties, other_checksums = _fingerprint(other.sets)
        return np.array_equal(ties, other_ties) and np.allclose(checksums, other_checksums, rtol=0, atol=1e-6)

    def rows(self, x: Array) -> Array:
        sums = _RiskSums(self, np.atleast_2d(x).T)
        values = sums.eta * self.sets.is_event[:, None] - self.sets.at_own_event(sums.log_denominators)
        return np.asarray(values[:, 0] if x.ndim == 1 else values.T)

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        """Return the log partial likelihood, with its derivatives up to `order`.

        The weights multiply the events' terms. The frequencies within the risk sets are always the follow-up's own.
        """
        sums = _RiskSums(self, x[:, None])
        if weights is self.follow_up.weights:
            observed = self._events_by_row
            set_weights = self.deaths[:, None]
        else:
            observed = self.sets.is_event * (1.0 if weights is None else weights)
            set_weights = self.sets.over_events(observed)[:, None]
        value = float(observed @ sums.eta[:, 0] - np.vdot(set_weights, sums.log_denominators))
        if order == 0:
            return Point(x, value)

        # The score is Xᵀ(observed − expected).
        expected = self._expected_events(sums, set_weights)
        gradient = matrix_product(observed - expected, self.matrix)
        if order == 1:
            return Point(x, value, gradient)

        squares = self._weighted_squares(expected)
        means = sums.means
        gaps = sums.survivor_gaps
        share = sums.survivors_share
        between = set_weights * (share * (1 - share) - sums.share_slope)
        information = squares - means.T @ (set_weights * means) - gaps.T @ (between * gaps)
        # What is left of a column that never differs within a risk set is rounding, and must not pass for information.
        is_estimable = np.abs(information.diagonal()) > _CANCELLED * np.abs(squares.diagonal())
        return Point(x, value, gradient * is_estimable, -information * is_estimable * is_estimable[:, None])

    def expected_events(self, coefficients: Array, set_weights: Array) -> Array:
        """Return each row's expected number of events, if the risk sets had so many."""
        return self._expected_events(_RiskSums(self, coefficients[:, None]), set_weights[:, None])

    def _expected_events(self, sums: "_RiskSums", set_weights: Array) -> Array:
        """Return each row's expected number of events: its risk times the hazard that it met."""
        expected = self.sets.survived(set_weights * sums.slope_by_survivor)[:, 0]
        expected += self.sets.at_own_event((set_weights * sums.slope_by_event)[:, 0])
        expected *= sums.risks[:, 0]
        return np.asarray(expected)

    def _weighted_squares(self, weights: Array) -> Array:
        """Return XᵀWX."""
        matrix = self.matrix
        if sparse.issparse(matrix):
            return dense(matrix.T @ (matrix * weights[:, None]))
        by_block = in_parallel(lambda rows: np.dot(matrix[rows].T * weights[rows], matrix[rows]), _blocks(self.length))
        return np.asarray(sum(by_block))

    def jacobian(self, x: Array) -> Array:
        """Return Schoenfeld's residuals: each event's row of the design, less the mean of its risk set."""
        means = _RiskSums(self, x[:, None]).means
        return np.asarray(dense(self.matrix) * self.sets.is_event[:, None] - self.sets.at_own_event(means))

    def residuals(self, coefficients: Array, multipliers: Array | float = 1.0) -> Array:
        """Return the score residuals: Schoenfeld's, less each row's part in the means of all the sets that it is in.

        That part is the row's risk, times the sum over those sets of the step in the hazard times (row − mean).
        With a column of `multipliers`, they are the residuals of the score in which each set's term is so multiplied.
        """
        sets = self.sets
        sums = _RiskSums(self, coefficients[:, None])
        deaths = self.deaths[:, None] * multipliers
        own_events = sets.at_own_event(np.ones_like(deaths) * multipliers)
        risks = np.exp(sums.eta)  # without the weights
        means = sums.means * multipliers
        hazard_met = sets.survived(deaths * sums.slope_by_survivor) + sets.at_own_event(deaths * sums.slope_by_event)
        # The steps times the means: in the set of a row's own event, and summed over the sets that it survives.
        at_event = deaths * (
            sums.slope_by_event * sums.event_means + sums.share_slope / sums.event_risk * sums.survivor_gaps
        )
        residuals = sets.survived(sums.hazard_slopes * multipliers)

        def finish_in_place(rows: slice) -> None:
            martingale = own_events[rows] - risks[rows] * hazard_met[rows]
            direct = martingale * dense(self.matrix[rows]) - sets.at_own_event(means, rows)
            residuals[rows] = direct + risks[rows] * (residuals[rows] + sets.at_own_event(at_event, rows))

        # Each block copies the sets' values, so it must have at least as many rows as there are sets.
        list(in_parallel(finish_in_place, _blocks(self.length, max(_BLOCK_ROWS // 4, len(means)))))
        return residuals

    def hazard(self, coefficients: Array) -> Hazard:
        """Return the baseline hazard at these coefficients, with Efron's correction for ties."""
        sums = _RiskSums(self, coefficients[:, None])
        deaths = self.deaths[:, None]
        steps = deaths * sums.slope_by_survivor
        variances = -((deaths / sums.event_risk) ** 2) * sums.tie_sum(2)
        log_scale = -float(sums.highest_eta[0] + self.centre @ coefficients)
        return Hazard(log_scale, steps[:, 0], variances[:, 0], sums.hazard_slopes + steps * self.centre)

    def hazard_influence(self, coefficients: Array, is_summed: Array) -> Array:
        """Return the derivative by each row's log weight of the log of a sum of the baseline's steps.

        `is_summed` has a row for each risk set, and a column for each sum. The coefficients are held as they are.
        """
        sets, sums = self.sets, _RiskSums(self, coefficients[:, None])
        step_per_event = is_summed * sums.slope_by_survivor
        # A step is its events' weight times ∂L/∂R, which falls as R grows and as D does.
        by_survivor = is_summed * (self.deaths[:, None] * sums.deaths * sums.tie_sum(2) / sums.event_risk**2)
        steps = self.deaths[:, None] * step_per_event
        by_event = -(steps + by_survivor * sums.survivor_risk) / sums.event_risk
        by_own_event = sets.at_own_event(step_per_event) * self.follow_up.row_weights[:, None]
        by_risk = sums.risks * (sets.survived(by_survivor) + sets.at_own_event(by_event))
        return np.asarray((by_own_event + by_risk) / steps.sum(axis=0))

    def pairs(self) -> tuple[Array, Array]:
        """Return few pairs of rows, which together imply that each event ranks at or above all of its risk set.

        One event represents each set. Where the next set's representative is at risk in a set, the two sets are
        chained, and ranking above that representative implies ranking above all that it does. So a row is paired
        only with the representative of its last set, and with that of each earlier set of its at which a chain breaks.
        """
        sets = self.sets
        is_used = self.follow_up.frequencies > 0
        events = np.flatnonzero(sets.is_event & is_used)
        representatives = np.full(len(sets.times), -1)
        representatives[sets.end[events] - 1] = events

        # From here on, only the sets that have an event of some weight are numbered.
        live_sets = np.flatnonzero(representatives >= 0)
        representatives = representatives[live_sets]
        first = np.searchsorted(live_sets, sets.first)
        end = np.searchsorted(live_sets, sets.end)
        is_chained = first[representatives[1:]] <= np.arange(len(live_sets) - 1)
        chained = np.flatnonzero(is_chained)
        breaks = np.flatnonzero(~is_chained)

        rows = np.flatnonzero(is_used & (end > first))
        first_break = np.searchsorted(breaks, first[rows])
        end_break = np.searchsorted(breaks, end[rows] - 1)
        crossed = breaks[concatenated_ranges(first_break, end_break)]
        above, below = zip(
            (representatives[end[rows] - 1], rows),
            (representatives[crossed], np.repeat(rows, end_break - first_break)),
            (representatives[chained], representatives[chained + 1]),
            (events, representatives[end[events] - 1]),  # tied events must rank equally
            strict=True,
        )
        return np.concatenate(above), np.concatenate(below)

    def directions_singling_out_a_cluster(self, coefficients: Array, clusters: Array, basis: Array) -> Array:
        """Return the directions along which η is constant in each stratum, but for the rows of one cluster.

        Each row is weighted by its expected events w, so that one that was never at risk counts for nothing. Let Q be
        the design, centred in each stratum, times √w, and made orthonormal. Without cluster k, its sums of squares
        about the strata's means fall from I by QₖᵀQₖ + Σₛ mₖₛmₖₛᵀ/(wₛ − wₖₛ). Here wₛ is the weight of stratum s,
        and wₖₛ and mₖₛ sum w and √w·Q over the cluster's rows in it. The directions are those in which nothing is left.
        """
        expected = self.expected_events(coefficients, self.deaths)
        weights = np.maximum(expected, 0.0)  # under late entry, rounding may leave it below 0
        root_weights = np.sqrt(weights)[:, None]
        strata = np.zeros(self.length, int) if self.follow_up.strata is None else self.follow_up.strata
        # A stratum's expected events equal its observed ones, so only one that has none is raised to 1.
        stratum_weights = np.maximum(np.bincount(strata, weights), 1.0)

        design = self.matrix @ basis
        stratum_sums = summing_matrix(strata) @ (design * weights[:, None])
        design -= stratum_sums[strata] / stratum_weights[strata, None]
        design *= root_weights
        squares, axes = np.linalg.eigh(design.T @ design)
        to_orthonormal = axes[:, squares > 0] / np.sqrt(squares[squares > 0])
        orthonormal = design @ to_orthonormal

        cells, cell_of_row = np.unique(clusters * len(stratum_weights) + strata, return_inverse=True)
        cluster_of_cell, stratum_of_cell = np.divmod(cells, len(stratum_weights))
        # Where the cluster is the whole stratum, m is 0 too.
        others = np.maximum(stratum_weights[stratum_of_cell] - np.bincount(cell_of_row, weights), _NOTHING_LEFT)
        shifts = summing_matrix(cell_of_row) @ (orthonormal * root_weights) / np.sqrt(others)[:, None]

        # Only a cluster whose loss has a trace of at least 1 can take all, and few clusters have so much.
        traces = np.bincount(clusters, (orthonormal**2).sum(axis=1))
        traces += np.bincount(cluster_of_cell, (shifts**2).sum(axis=1))
        directions = [np.empty((basis.shape[1], 0))]
        for cluster in np.flatnonzero(traces > 1 - _NOTHING_LEFT):
            lost = np.vstack([orthonormal[clusters == cluster], shifts[cluster_of_cell == cluster]])
            shares, axes = np.linalg.eigh(lost.T @ lost)
            directions.append(to_orthonormal @ axes[:, shares > 1 - _NOTHING_LEFT])
        return np.hstack(directions)

    def within(self, labels: Array) -> Self:
        return replace(self, follow_up=replace(self.follow_up, strata=labels))

    def with_frequencies(self, weights: Array | None) -> Self:
        reweighted = replace(self, follow_up=replace(self.follow_up, weights=weights))
        vars(reweighted)["sets"] = self.sets  # they do not depend on the weights, so the copy need not build them again
        return reweighted

    def rebased(self, basis: Array) -> Self:
        return replace(self, matrix=self.matrix @ basis, centre=self.centre @ basis)


def _blocks(length: int, height: int = _BLOCK_ROWS) -> list[slice]:
    return [slice(start, start + height) for start in range(0, length, height)]


def _fingerprint(sets: RiskSets) -> tuple[Array, Array]:
    """Return a name for each event's set, and a checksum of each set's survivors, in the order of those names.

    Strata may be numbered in any order, so a set is named by the first event that it has.
    """
    names = np.unique(sets.of_event, return_index=True)[1]
    marks = np.cos(np.arange(len(sets.is_event)))  # any numbers would do whose sums are unlikely to coincide
    return names[sets.of_event], sets.over_survivors(marks)[np.argsort(names)]


class _RiskSums:
    """The sums over each risk set, in the notation of the module's docstring.

    Arrays have a row for each set, and a column for each point. The means of the design are for a single point.
    """

    def __init__(self, cox: Cox, coefficients: Array) -> None:
        self.cox = cox
        self.eta = matrix_product(cox.matrix, coefficients)
        self.highest_eta = self.eta.max(axis=0)
        self.eta -= self.highest_eta  # so that no risk overflows
        weights = cox.follow_up.weights
        self.risks = np.exp(self.eta) if weights is None else np.exp(self.eta) * weights[:, None]
        # A set whose events all have weight 0 counts for nothing. It is given d = D = 1 to keep its values finite.
        self.deaths = np.maximum(cox.ties, 1)[:, None]  # d
        self.survivor_risk = cox.sets.over_survivors(self.risks)  # R
        self.event_risk = cox.sets.over_events(self.risks) + (cox.ties == 0)[:, None]  # D
        self.q = self.deaths * self.survivor_risk / self.event_risk

    def tie_sum(self, order: int) -> Array:
        """Return the `order`-th derivative of S(q) = Σⱼ log(q + j), up to the second."""
        if order == 0:
            values = np.log1p(self.q)
        elif order == 1:
            values = 1 / (1 + self.q)
        else:
            values = -1 / (1 + self.q) ** 2
        is_tied = self.cox.ties > 1
        if is_tied.any():
            values[is_tied] = log_rising(order, 1 + self.q[is_tied], self.deaths[is_tied])
        return np.asarray(values)

    @property
    def log_denominators(self) -> Array:
        """L, the log of the denominator for one of the d events."""
        return np.asarray(np.log(self.event_risk / self.deaths) + self.tie_sum(0) / self.deaths)

    @cached_property
    def slope_by_survivor(self) -> Array:
        """∂L/∂R, the slope of the log denominator by a survivor's risk."""
        return np.asarray(self.tie_sum(1) / self.event_risk)

    @cached_property
    def survivors_share(self) -> Array:
        """R·∂L/∂R, the survivors' share of the denominators, on average over the d of them."""
        return np.asarray(self.slope_by_survivor * self.survivor_risk)

    @property
    def slope_by_event(self) -> Array:
        """∂L/∂D, the slope of the log denominator by an event's risk."""
        return np.asarray((1 - self.survivors_share) / self.event_risk)

    @cached_property
    def share_slope(self) -> Array:
        """The slope of the survivors' share by log q."""
        return np.asarray(self.survivors_share + self.q * (self.q * self.tie_sum(2)) / self.deaths)

    @cached_property
    def event_means(self) -> Array:
        """The means of the design's columns among the events, weighted by risk."""
        return np.asarray(self.cox.sets.over_events(self.cox.matrix, self.risks[:, 0]) / self.event_risk)

    @cached_property
    def survivor_gaps(self) -> Array:
        """Those means among the survivors, less those among the events; or 0 if none survive."""
        survivor_means = self.cox.sets.over_survivors(self.cox.matrix, self.risks[:, 0]) / self.survivor_risk
        return np.where(self.q > 0, survivor_means - self.event_means, 0.0)

    @property
    def means(self) -> Array:
        """Those means in the whole set, which are the gradient of L by the coefficients."""
        return np.asarray(self.event_means + self.survivors_share * self.survivor_gaps)

    @property
    def hazard_slopes(self) -> Array:
        """Minus the gradient, by the coefficients, of the step in the hazard, d·∂L/∂R."""
        slopes = self.tie_sum(1) * self.event_means - self.q * self.tie_sum(2) * self.survivor_gaps
        return np.asarray(self.cox.deaths[:, None] / self.event_risk * slopes)
