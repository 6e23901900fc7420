"""Give a regression's record the counts of the whole table, where its rows in memory are only a sample.

Whatever else would describe the sample as if it were the table is left out.
"""

from workbench.fitting.partitioned.last_pass import Arm
from workbench.fitting.partitioned.partitioned_fit import PartitionedFit
from workbench.results.records.base import extended, updated
from workbench.results.records.check_results import Checks
from workbench.results.records.descriptions import Units
from workbench.results.records.effect_results import NamedEffect, Observed, ObservedGroup
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import Tally

_OF_THE_SAMPLE = {"survival", "intervals", "score", "tiny_sets", "has_survey_like_weights", "observed", "risk_rows"}


def with_whole_counts(result: RegressionResult, fit: PartitionedFit) -> RegressionResult:
    """Return the record with the whole table's counts."""
    kept = {name: getattr(result, name) for name in result.model_fields_set - _OF_THE_SAMPLE}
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
    )


def with_whole_events(checks: Checks | None, fit: PartitionedFit) -> Checks | None:
    """Return the sample's checks, with the whole table's number of events if the outcome is yes or no."""
    outcomes = fit.model.outcomes
    if not fit.counts or len(outcomes) != 1 or not outcomes[0].is_binary:
        return checks
    return updated(checks or Checks(), events=fit.counts[None, "events"])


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
    if result.observed is None or not fit.counts or result.survival:
        return None
    groups = {}
    for name, of_sample in result.observed.groups.items():
        arm = of_sample.column, of_sample.level
        units = _units(fit, arm)
        group = ObservedGroup(column=of_sample.column, level=of_sample.level, n=units.observations, units=units)
        if of_sample.events is not None:
            group = updated(group, events=round(fit.counts[arm, "events"]))
        groups[name] = extended(group, person_time=fit.counts[arm, "exposure"] or None)
    return Observed(groups=groups)
