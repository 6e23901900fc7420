"""`workbench validate`: a saved fit's predictions beside the outcomes of other rows."""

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
from workbench.formula.question import column_name
from workbench.prediction.choice import Chosen
from workbench.prediction.cohort_rows import of_formula, of_graph
from workbench.prediction.from_formula import FormulaRows
from workbench.results.records.base import extended, updated
from workbench.results.records.cohort_scores import CohortCurves, CohortScores
from workbench.results.records.run_results import ModelResult

_MANY_OUTSIDE = 0.2  # of the rows
_SAME_SCORE = 1e-7  # relative


def validate(chosen: Chosen, data: Any, weights: str | None, case_control: bool) -> CohortScores:
    saved, level, notes = chosen.fit.formula, chosen.results.level, list[str]()
    rows = chosen.on(as_table(data, new_rows=True))
    with repeatable_numerics():
        table, figures = (
            of_formula(rows, level, notes) if isinstance(rows, FormulaRows) else of_graph(rows, level, notes)
        )
        table, counts = _frequencies(table, weights, saved.weights if saved else None, notes)
        sizes, is_whole = counts * figures.get("trials", 1.0), ~np.isnan([counts, *figures.values()]).any(axis=0)
        is_unpredicted = is_whole & (
            figures.get("means", figures.get("ranking", figures.get("log_densities", 0.0))) == np.inf
        )
        is_used = is_whole & ~is_unpredicted & (sizes > 0)
        if sizes[is_used].sum() < 2:
            raise InputError(f"{table.source} has fewer than two rows with an outcome and a finite prediction.")
        if case_control and "trials" not in figures:
            raise InputError("--case-control is for a binary outcome, and this model has another. Leave it out.")
        case_control = case_control or bool(saved and saved.case_control)
        cohort = Cohort(frequencies=counts[is_used], **{name: values[is_used] for name, values in figures.items()})
        time = (chosen.time or (saved.time if saved else None)) if "means" in figures else None
        if time and np.any(figures.get("entries", 0.0) > 0):
            notes.append(f"With late entry, not everyone's fate by {time:g} can be known, so that risk is not scored.")
            time = None
        scores = (
            time_scores(cohort, level, time) if "is_event" in figures else cohort_scores(cohort, level, case_control)
        )
    if (regression := chosen.model.regression) and regression.described_outcome.is_deaths_over_time:
        scores = _without_calibration_by_row(scores)
        notes.append("An event cuts short its row's exposure, and so its expected count. Only the totals are compared.")
    if lost := int((~is_whole).sum()):
        notes.append(f"Left out: {counted(lost, 'row')} of {len(is_whole):,}, for a missing value.")
    events = round((counts * figures["outcomes"])[is_unpredicted].sum())
    notes = [*chosen.notes, *table.saved(()), *notes]
    return extended(
        updated(scores, model=chosen.model.name, source=table.source, notes=tuple(dict.fromkeys(notes))),
        case_control=case_control,
        competing=regression.described_outcome.competing if regression else None,
        unpredicted=round(sizes[is_unpredicted].sum()),
        unpredicted_events=events if is_unpredicted.any() and "trials" in figures else None,
        outside=_outside(table, is_used, saved.ranges if saved else {}),
        is_fitted_table=_is_fitted_table(scores, chosen.model),
    )


def _without_calibration_by_row(scores: CohortScores) -> CohortScores:
    intervals = {name: ends for name, ends in scores.intervals.items() if name != "mean_slope"}
    return updated(scores, mean_slope=None, intervals=intervals, curves=CohortCurves())


def _outside(table: Table, rows: Array, ranges: dict[str, tuple[float, float]]) -> dict[str, float | None]:
    numbers = table.frame[rows].select_dtypes("number")
    shares = {name: 1 - float(numbers[name].between(*ends).mean()) for name, ends in ranges.items() if name in numbers}
    return {name: share for name, share in shares.items() if share >= _MANY_OUTSIDE}


def _is_fitted_table(scores: CohortScores, model: ModelResult) -> bool:
    """As many observations, which score just as the fitted ones did."""
    pairs = (
        (scores.auc, model.checks.auc if model.checks and not model.groups else None),
        (scores.concordance, model.checks.concordance if model.checks else None),
        (scores.log_score and scores.n * scores.log_score, model.mle.loglik),
    )
    return model.n in (scores.n, scores.follow_up_events) and any(
        a and b and abs(a / b - 1) < _SAME_SCORE for a, b in pairs
    )


def _frequencies(table: Table, given: str | None, fitted: str | None, notes: list[str]) -> tuple[Table, Array]:
    """By default, from the column that the fit had for them."""
    name = column_name(given or fitted or "", table.frame)
    if given is None and name not in table.frame:
        notes += [f"The fit had frequencies in {fitted}. This table has none, so each row counts once."] * bool(fitted)
        return table, np.ones(len(table.frame))
    table = read_for(table, [Use(name, "amount")])
    notes.append(f"Each row counts as many times as its {name} says.")
    return table, frequencies(table, name, table.frame[name].notna().to_numpy())
