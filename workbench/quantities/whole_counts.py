"""Give a regression's record the counts of the whole table, where its rows in memory are only a sample.

Whatever else would describe the sample as if it were the table is left out.
"""

from workbench.fitting.partitioned.last_pass import Arm
from workbench.fitting.partitioned.partitioned_fit import PartitionedFit
from workbench.results.records.base import extended, updated
from workbench.results.records.descriptions import Units
from workbench.results.records.effect_results import NamedEffect, Observed, ObservedGroup
from workbench.results.records.regression_results import FollowUpTotals, RegressionResult
from workbench.results.records.report_data import Tally
from workbench.results.records.time_results import IntervalCounts

# The fields that rest on the fit or on the formula alone. Any other is left out, unless it is counted anew here.
_OF_THE_FIT = {
    *("formula", "family", "link", "dot", "outcome", "event", "levels", "meanings", "labels", "better", "time"),
    *("references", "effect_references", "reference_sources", "parameters", "quantities", "chosen_priors"),
    *("ratio_name", "ratios", "hazard_ratios", "terms", "predictors", "overlaps", "risks", "withheld"),
    *("case_control", "offsets", "weights"),
}


def with_whole_counts(result: RegressionResult, fit: PartitionedFit) -> RegressionResult:
    """Return the record with the whole table's counts."""
    kept = {name: getattr(result, name) for name in result.model_fields_set & _OF_THE_FIT}
    units = _units(fit, None)
    if (clusters := fit.model.cluster_count) and fit.regression and clusters.number < units.rows:
        units = extended(units, groups={str(fit.regression.question.cluster): clusters.number})
    effects = tuple(_counted(effect, units) for effect in result.effects)
    risk_rows = (result.risk_rows or fit.model.likelihood.length) if result.risks else None
    return extended(
        updated(RegressionResult(**kept), units=units),
        effects=effects,
        observed=_observed(result, fit),
        risk_rows=risk_rows,
        follow_up=_follow_up(fit) if result.survival and fit.counts else None,
        intervals=_intervals(fit) if result.intervals and fit.counts else None,
    )


def _follow_up(fit: PartitionedFit) -> FollowUpTotals:
    n, events, late_entries = (round(fit.counts[None, name]) for name in ("observations", "events", "late_entries"))
    return extended(FollowUpTotals(n=n, events=events, end=fit.end), has_late_entry=late_entries > 0)


def _intervals(fit: PartitionedFit) -> IntervalCounts:
    kinds = (name for name in IntervalCounts.model_fields if name != "end")
    return IntervalCounts(**{kind: round(fit.counts[None, kind]) for kind in kinds}, end=fit.end)


def whole_tally(fit: PartitionedFit, of_sample: Tally) -> Tally | None:
    """Return the whole table's events, and its observations or its exposure, if they were counted."""
    if not fit.counts:
        return None
    total = fit.counts[None, "exposure" if of_sample.is_exposure else "observations"]
    tally = Tally(total=total, events=None if of_sample.events is None else fit.counts[None, "events"])
    clusters = fit.model.cluster_count
    groups = dict.fromkeys(of_sample.groups, clusters.number) if clusters else {}
    return extended(tally, is_exposure=of_sample.is_exposure, groups=groups)


def _units(fit: PartitionedFit, arm: Arm) -> Units:
    if not fit.counts:
        return Units(rows=fit.table.rows, observations=fit.table.rows)
    return Units(rows=round(fit.counts[arm, "rows"]), observations=round(fit.counts[arm, "observations"]))


def _counted(effect: NamedEffect, units: Units) -> NamedEffect:
    comparisons = tuple(updated(comparison, n=units.observations, units=units) for comparison in effect.comparisons)
    return updated(effect, comparisons=comparisons)


def _observed(result: RegressionResult, fit: PartitionedFit) -> Observed | None:
    """Return the counts at each level of a named effect. Their crude contrasts and curves are left out."""
    if result.observed is None or not fit.counts:
        return None
    groups = {}
    for name, of_sample in result.observed.groups.items():
        arm = of_sample.column, of_sample.level
        units = _units(fit, arm)
        group = ObservedGroup(column=of_sample.column, level=of_sample.level, n=units.observations, units=units)
        if of_sample.events is not None:
            group = updated(group, events=round(fit.counts[arm, "events"]))
        if (arm, "at_risk") in fit.counts:
            group = updated(
                group, at_risk=round(fit.counts[arm, "at_risk"]), censored=round(fit.counts[arm, "censored"])
            )
        groups[name] = extended(
            group, person_time=fit.counts[arm, "exposure"] or fit.counts[arm, "person_time"] or None
        )
    return Observed(groups=groups)
