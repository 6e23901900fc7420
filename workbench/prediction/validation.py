"""`workbench validate`: a saved fit's predictions beside the outcomes of other rows.

This chooses the rows that can be scored, and reports on the rest. The scores are in `external_validation`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.threads import repeatable_numerics
from workbench.common.words import counted
from workbench.data import Table, as_table
from workbench.diagnostics.performance.external_validation import Cohort, cohort_scores, time_scores
from workbench.formula.design.column_types import Use, read_for
from workbench.formula.design.complete_rows import frequencies
from workbench.formula.design.subset import read_condition, select
from workbench.formula.question import column_name
from workbench.prediction.choice import Chosen
from workbench.prediction.cohort_rows import cohort_of_formula, cohort_of_graph
from workbench.prediction.from_formula import FormulaRows
from workbench.results.records.base import extended, updated
from workbench.results.records.cohort_scores import CohortCurves, CohortScores
from workbench.results.records.model_results import ModelResult

_MANY_OUTSIDE = 0.2  # the share of rows beyond an input's fitted range that is worth a warning
_SAME_SCORE = 1e-7  # relative


def validate(chosen: Chosen, data: Any, weights: str | None, case_control: bool) -> CohortScores:
    """Return the scores of a saved model on another table.

    Parameters
    ----------
    data
        The table, with the model's inputs and its outcome.
    weights
        Its column of frequency weights. By default it is the one that the fit had, if the table has that.
    case_control
        Whether the table's share of events was set by its design.

    Raises
    ------
    InputError
        If the table does not suit the model, or fewer than two of its observations can be scored.
    """
    saved, regression = chosen.fit.formula, chosen.model.regression
    notes: list[str] = []
    with repeatable_numerics():
        table, cohort = _read_cohort(chosen, data, weights, notes)
        counts = cohort.units.counts
        sizes = counts if cohort.trials is None else counts * cohort.trials
        is_complete = ~np.isnan(list(cohort.arrays.values())).any(axis=0)
        is_unpredicted = is_complete & _lacks_prediction(cohort)
        is_used = is_complete & ~is_unpredicted & (sizes > 0)
        if sizes[is_used].sum() < 2:
            raise InputError(f"{table.source} has fewer than two rows with an outcome and a finite prediction.")
        if case_control and cohort.trials is None:
            raise InputError("--case-control is for a binary outcome, and this model has another. Leave it out.")
        case_control = case_control or bool(saved and saved.case_control)
        time = _time_to_score(chosen, cohort, notes)
        if cohort.is_event is None:
            scores = cohort_scores(cohort.take(is_used), chosen.results.level, case_control)
        else:
            scores = time_scores(cohort.take(is_used), chosen.results.level, time)
    if regression and regression.described_outcome.is_deaths_over_time:
        scores = _without_calibration_by_row(scores)
        notes.append("An event cuts short its row's exposure, and so its expected count. Only the totals are compared.")
    if lost := int((~is_complete).sum()):
        notes.append(f"Left out: {counted(lost, 'row')} of {len(is_complete):,}, for a missing value.")
    unpredicted_events = None
    if is_unpredicted.any() and cohort.trials is not None:
        unpredicted_events = round((counts * cohort.outcomes)[is_unpredicted].sum())
    subset = chosen.results.data.subset if chosen.results.data else None
    outside_subset = _rows_outside(subset.condition, table, is_used) if subset else None
    all_notes = tuple(dict.fromkeys([*chosen.notes, *table.notes_to_save(()), *notes]))
    return extended(
        updated(scores, model=chosen.model.name, source=table.source, notes=all_notes),
        case_control=case_control,
        competing=regression.described_outcome.competing if regression else None,
        incomplete=lost,
        subset=subset.condition if subset and outside_subset != 0 else None,
        outside_subset=outside_subset or None,
        unpredicted=round(sizes[is_unpredicted].sum()),
        unpredicted_events=unpredicted_events,
        outside=_shares_outside(table, is_used, saved.ranges if saved else {}),
        is_fitted_table=_is_fitted_table(scores, chosen.model),
    )


def _read_cohort(chosen: Chosen, data: Any, weights: str | None, notes: list[str]) -> tuple[Table, Cohort]:
    """Return the table as it was read, and the cohort of all its rows with their weights."""
    rows = chosen.on(as_table(data, new_rows=True))
    if isinstance(rows, FormulaRows):
        table, cohort = cohort_of_formula(rows, chosen.results.level, notes)
    else:
        table, cohort = cohort_of_graph(rows, chosen.results.level, notes)
    if chosen.model.is_weighted:
        notes.append("The fit had sampling or propensity weights. These scores use neither, nor any survey's design.")
    fitted_weights = chosen.fit.formula.weights if chosen.fit.formula else None
    name = column_name(weights or fitted_weights or "", table.frame)
    if weights is None and name not in table.frame:
        if fitted_weights:
            notes.append(f"The fit had frequencies in {fitted_weights}. This table has none, so each row counts once.")
        return table, cohort
    table = read_for(table, [Use(name, "amount")])
    notes.append(f"Each row counts as many times as its {name} says.")
    return table, replace(cohort, weights=frequencies(table, name, table.frame[name].notna().to_numpy()))


def _lacks_prediction(cohort: Cohort) -> Array:
    """Return the rows where the fit has no prediction, which the first kind of prediction that it makes will show."""
    for predictions in (cohort.means, cohort.ranking, cohort.log_densities):
        if predictions is not None:
            return np.isposinf(predictions)
    return np.zeros(len(cohort.outcomes), bool)


def _time_to_score(chosen: Chosen, cohort: Cohort, notes: list[str]) -> float | None:
    """Return the time by which the risks are scored, or None if they cannot be."""
    saved = chosen.fit.formula
    if cohort.means is None or saved is None:
        return None
    time = chosen.time or saved.time
    if time and cohort.entries is not None and (cohort.entries > 0).any():
        notes.append(f"With late entry, not everyone's fate by {time:g} can be known, so that risk is not scored.")
        return None
    return time


def _without_calibration_by_row(scores: CohortScores) -> CohortScores:
    intervals = {name: ends for name, ends in scores.intervals.items() if name != "mean_slope"}
    return updated(scores, mean_slope=None, intervals=intervals, curves=CohortCurves())


def _rows_outside(condition: str, table: Table, is_used: Array) -> int | None:
    """Return how many of the scored rows do not meet the fit's --subset, or None if this table cannot tell."""
    try:
        return int((is_used & ~select(table, read_condition(condition)).is_kept).sum())
    except InputError:
        return None


def _shares_outside(table: Table, rows: Array, ranges: dict[str, tuple[float, float]]) -> dict[str, float | None]:
    """Return, by input, the share of these rows that lie beyond its fitted range, where that is large."""
    numbers = table.frame[rows].select_dtypes("number")
    shares = {name: 1 - float(numbers[name].between(*ends).mean()) for name, ends in ranges.items() if name in numbers}
    return {name: share for name, share in shares.items() if share >= _MANY_OUTSIDE}


def _is_fitted_table(scores: CohortScores, model: ModelResult) -> bool:
    """Return whether there are as many observations as were fitted, and they score just as those did."""
    if model.n not in (scores.n, scores.follow_up_events):
        return False
    if scores.log_score is not None and _is_same_score(scores.n * scores.log_score, model.mle.loglik):
        return True
    if not model.checks:
        return False
    # With groups, the fit's own AUC is that of a typical group, and so is another figure.
    has_same_auc = not model.groups and _is_same_score(scores.auc, model.checks.auc)
    return has_same_auc or _is_same_score(scores.concordance, model.checks.concordance)


def _is_same_score(new: float | None, fitted: float | None) -> bool:
    if not new or not fitted:
        return False
    return bool(abs(new / fitted - 1) < _SAME_SCORE)
