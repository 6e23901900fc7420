"""The one rule that chooses the reported interval of an estimate, and the reported p-value of a test.

The summariser applies it to each record that it makes, and the migrations apply it to runs that were saved without the
choice. It reads only the record's own candidates, and whether robust standard errors are reported for the model.

The order of preference is robust, REML, exact, adjusted for few groups, and then the likelihood's own. A candidate that
was never set does not apply. One that was set to None was called for, and could not be had. After imputation
Rubin's Wald interval comes before the profile, unless that is skewed.

A posterior's interval stands apart, because it has no candidates to rank and no reason of its own. It is rescaled only
where the model reports robust standard errors, and `Summary.robust` is saved only then. So `Summary.reported_interval`
takes that wherever it exists, in a run of any format, and otherwise the credible interval.
"""

from typing import NamedTuple

from workbench.results.records.base import Interval, IntervalKind, extended, updated
from workbench.results.records.mle_results import Estimate, SandwichUse
from workbench.results.records.p_value_results import Test
from workbench.results.records.reported import AnalyticKind, Reason, ReportedInterval, ReportedTest, TestKind
from workbench.results.records.run_results import LrTest

_REASONS: dict[IntervalKind | AnalyticKind, Reason] = {
    "reml": "linear_mixed_model",
    "exact": "linear_gaussian_model",
    "adjusted": "few_groups",
    "profile": "default",
    "lr": "default",
    "wald": "no_profile",
}
_SKEWED_PROFILE = 1.1  # its reach on either side, as a multiple of that of Rubin's interval
_TOO_SMALL_TO_SIMULATE = 1e-4  # a p-value that is far below one in any practical number of data sets


class IntervalCandidate(NamedTuple):
    """An interval that has both its ends."""

    kind: IntervalKind
    ends: tuple[float, float]


class PValueCandidate(NamedTuple):
    """A p-value that needs no simulation. It is None where it could not be had."""

    kind: AnalyticKind
    p: float | None


def preferred_interval(estimate: Estimate) -> IntervalCandidate | None:
    """Return the first interval, in order of preference, that has both its ends."""
    candidates: dict[IntervalKind, Interval | None] = {
        "robust": estimate.robust,
        "reml": estimate.reml.interval if estimate.reml else None,
        "exact": estimate.exact,
        "adjusted": estimate.adjusted,
        "profile": estimate.profile,
        "wald": estimate.wald,
    }
    if _is_rubins_preferred(estimate):
        del candidates["profile"]
    for kind, ends in candidates.items():
        low, high = ends or (None, None)
        if low is not None and high is not None:
            return IntervalCandidate(kind, (low, high))
    return None


def _is_rubins_preferred(estimate: Estimate) -> bool:
    """Return whether the estimate is pooled, and its combined profile is not so skewed as to reach well past `wald`."""
    if estimate.fmi is None or estimate.estimate is None or estimate.wald is None:
        return False
    return all(
        abs(by_profile - estimate.estimate) <= _SKEWED_PROFILE * abs(by_wald - estimate.estimate)
        for by_profile, by_wald in zip(estimate.profile or (None, None), estimate.wald, strict=True)
        if by_profile is not None and by_wald is not None
    )


def with_reported_interval(estimate: Estimate, sandwich: SandwichUse | None) -> Estimate:
    """Return the estimate with its `reported` block, or as it is if it has no whole interval."""
    preferred = preferred_interval(estimate)
    if preferred is None:
        return estimate
    reported = ReportedInterval(
        kind=preferred.kind,
        reason="imputed"
        if preferred.kind == "wald" and estimate.fmi is not None
        else _reason(preferred.kind, sandwich),
        estimate=estimate.reml.estimate if estimate.reml and preferred.kind == "reml" else estimate.estimate,
        interval=preferred.ends,
    )
    if "robust" in estimate.model_fields_set and preferred.kind != "robust":
        reported = extended(reported, lacks_robust=True)
    return updated(estimate, reported=reported)


def preferred_analytic_p(test: Test | LrTest) -> PValueCandidate:
    """Return the best p-value that needs no simulation.

    Unlike an interval, a robust or adjusted p-value that could not be had is not replaced by the next in order.
    """
    if "p_robust" in test.model_fields_set:
        return PValueCandidate("robust", test.p_robust)
    if test.p_reml is not None:
        return PValueCandidate("reml", test.p_reml)
    if test.p_exact is not None:
        return PValueCandidate("exact", test.p_exact)
    if "p_adjusted" in test.model_fields_set:
        return PValueCandidate("adjusted", test.p_adjusted)
    return PValueCandidate("lr", test.p)


def with_reported_test[T: Test | LrTest](test: T, sandwich: SandwichUse | None) -> T:
    """Return the test with its `reported` block, or as it is if it is of a term that was not tested.

    `sandwich` is that of the larger model.
    """
    analytic = preferred_analytic_p(test)
    reported = ReportedTest(
        kind=analytic.kind, reason=_reason(analytic.kind, sandwich), p=analytic.p, analytic=analytic.kind
    )
    if isinstance(test, LrTest):
        return updated(test, reported=_with_simulation_of_models(reported, test))
    if not test.is_made:
        return test
    return updated(test, reported=_with_simulation_of_terms(reported, test))


def _with_simulation_of_terms(analytic: ReportedTest, test: Test) -> ReportedTest:
    """Return the choice for a test within one model, which is simulated only where the events are few."""
    if "p_simulated" not in test.model_fields_set:
        return analytic
    kind: TestKind = "simulated"
    p = test.p_simulated
    # The simulation trusts the model's variance and the others trust a large sample, so they must all agree.
    rivals = (PValueCandidate("robust", test.p_robust), PValueCandidate("adjusted", test.p_adjusted))
    for rival in rivals:
        if p is not None and rival.p is not None and rival.p > p:
            kind, p = rival
    return updated(analytic, kind=kind, reason="few_events", p=p)


def _with_simulation_of_models(analytic: ReportedTest, test: LrTest) -> ReportedTest:
    """Return the choice for a test between two models, which --simulate may have simulated too."""
    if test.needs_simulation:
        simulated = updated(analytic, kind="simulated", reason="few_events", p=test.p_simulated)
        if test.p_simulated is None or analytic.kind == "lr":
            return simulated
        # As within one model, the two must agree.
        if analytic.p is None or analytic.p > test.p_simulated:
            return updated(analytic, reason="few_events")
        return simulated
    if analytic.kind != "lr" or test.p_simulated is None:
        return analytic
    is_at_its_floor = test.p_simulated < 2 * (test.p_simulated_error or 0.0)
    if is_at_its_floor and test.p is not None and test.p < _TOO_SMALL_TO_SIMULATE:
        return analytic
    return updated(analytic, kind="simulated", reason="simulation_asked", p=test.p_simulated)


def _reason(kind: IntervalKind | AnalyticKind, sandwich: SandwichUse | None) -> Reason:
    if kind != "robust":
        return _REASONS[kind]
    if sandwich and sandwich.weights:
        return "weighted"
    return "robust_asked" if sandwich and sandwich.asked else "robust_needed"
