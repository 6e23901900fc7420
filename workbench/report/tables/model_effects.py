"""The table of the same effects under each model that was given: Model 1, Model 2 and so on, whatever their AIC."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from workbench.common.words import capitalised, listing, quoted
from workbench.report.names.contrast_words import (
    contrast_label,
    from_link_scale,
    has_one_row,
    overall_label,
    p_of_contrast,
    predictors_with_rows,
    ratio_cell,
)
from workbench.report.names.effect_numbers import IntervalEstimate, at_mle, in_posterior
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import (
    conditioning,
    effect_outcome,
    factor_of,
    measure_with_outcome,
    row_title,
    timed_events,
)
from workbench.report.names.model_labels import Outline, model_key
from workbench.report.names.numbers import level_text, p_of_test
from workbench.report.tables.answer import IntervalMarks, Row, with_sound_posterior
from workbench.report.tables.text_table import Cells, TextTable, compact_table
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Predictor
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_NAMED = 30  # of the covariates of one model
_MOST_ROWS = 200


class _Entry(NamedTuple):
    """One model's row under one heading. The row's label is the heading."""

    model: ModelResult
    regression: RegressionResult
    row: Row


def model_effects_caption(results: Results) -> str:
    """Return the caption of the table of effects under each model."""
    regression = next((model.regression for model in results.models if model.regression), None)
    columns = _named_columns(results)
    if regression is None or not columns:
        return "The estimates under each model"
    return f"The effect of {formula_words(regression).variables(columns)} under each model"


def model_effects_table(results: Results) -> TextTable:
    """Return each contrast of the named effects or, with none, of every predictor, with a row for each model."""
    fitted = [(with_sound_posterior(model), model.regression) for model in results.models if model.regression]
    if len(fitted) < 2:
        return TextTable([], [])
    named = _named_columns(results)
    by_heading: dict[str, list[_Entry]] = defaultdict(list)
    for column in named or dict.fromkeys(name for _, regression in fitted for name in regression.predictors):
        for model, regression in fitted:
            for row in _rows(model, regression, column):
                by_heading[row.label].append(_Entry(model, regression, row))
    entries = [entry for entries in by_heading.values() for entry in entries]
    marks = IntervalMarks((entry.row.kind for entry in entries), results.is_imputed)
    rows = []
    for heading, of_heading in by_heading.items():
        rows += [[heading], *(_cells(entry, marks) for entry in of_heading)]
    coverage = level_text(results.level)
    posterior = "Pseudo-posterior" if results.is_weighted else "Posterior"
    columns = ["Model", "n", "Events", f"Estimate ({coverage} CI)", "p", f"{posterior} median ({coverage} CrI)"]
    notes = [*_what_each_holds(results, named), *_absences(results, entries), *marks.key()]
    if any(entry.model.posterior for entry in entries):
        rescaled = ", rescaled beside a robust interval" if "robust" in marks.kinds else ""
        notes.append(f"CrI is the credible interval{rescaled}.")
    return compact_table(columns, rows, notes=[" ".join(notes)]).first_rows(_MOST_ROWS)


def _named_columns(results: Results) -> list[str]:
    return list(dict.fromkeys(effect.column for model in results.models for effect in model.named_effects))


def _rows(model: ModelResult, regression: RegressionResult, column: str) -> Iterator[Row]:
    """Yield a column's contrasts and its test. A named amount, which may be a curve, gets standardised ones too."""
    predictor = dict(predictors_with_rows(regression.predictors.items())).get(column)
    if predictor:
        yield from _contrast_rows(model, regression, predictor)
    is_amount = any(effect.is_amount for effect in regression.effects if effect.column == column)
    if is_amount or predictor is None or not predictor.contrasts:
        yield from _standardised_rows(model, regression, column)
    if predictor and not has_one_row(predictor):
        label = f"{overall_label(regression, column, predictor)}: the test of all its terms"
        yield Row(label, p=p_of_test(predictor.association))


def _contrast_rows(model: ModelResult, regression: RegressionResult, predictor: Predictor) -> Iterator[Row]:
    is_ratio = bool(regression.ratio_name)
    cell = ratio_cell if is_ratio else IntervalEstimate.cell
    measure = measure_with_outcome(regression)
    if condition := conditioning(regression):
        measure += f" ({condition})"
    for contrast in predictor.contrasts:
        posterior = from_link_scale(contrast.posterior_estimate, contrast.posterior_interval, is_ratio)
        yield Row(
            f"{contrast_label(regression, contrast)}: {measure}",
            cell(from_link_scale(contrast.estimate, contrast.interval, is_ratio)),
            cell(posterior) if model.posterior else "",
            contrast.interval_kind,
            p_of_contrast(predictor, contrast),
        )


def _standardised_rows(model: ModelResult, regression: RegressionResult, column: str) -> Iterator[Row]:
    name = formula_words(regression).variable(column)
    for effect in regression.effects:
        for comparison in effect.comparisons:
            label = comparison.reported_contrast
            quantity = regression.quantities.get(label)
            if effect.column != column or regression.withheld or quantity is None or quantity.subgroup:
                continue
            mle, factor = at_mle(model, label), factor_of(quantity)
            heading = f"{name} {comparison.level} vs {effect.reference}: {effect_outcome(regression, effect)}"
            posterior = in_posterior(model, label).cell(factor)
            yield Row(f"{heading}. {row_title(quantity)}", mle.cell(factor), posterior, mle.kind)


def _cells(entry: _Entry, marks: IntervalMarks) -> Cells:
    model, regression, row = entry
    size = f"{regression.units.observations:,}" if regression.units else ""
    events = event_count(model)
    counts = [size, "" if events is None else f"{events:,.0f}"]
    return [capitalised(model.name), *counts, row.mle + marks.of(row.kind), row.p, row.posterior]


def event_count(model: ModelResult) -> float | None:
    """Return the number of events in a model's rows, if its outcome is an event."""
    if model.regression and model.regression.has_imputed_outcome:  # it differs between the tables
        return None
    if model.regression and model.regression.is_time_to_event:
        return timed_events(model.regression)
    return model.checks.events if model.checks else None


def _what_each_holds(results: Results, named: list[str]) -> list[str]:
    """Return what each model is adjusted for or, where that does not tell them apart, what each is."""
    regressions = {model.name: model.regression for model in results.models if model.regression}
    outlines = [Outline.of(regression) for regression in regressions.values()]
    kinds = {(outline.model_type, outline.outcome) for outline in outlines}
    if len(named) != 1 or len(kinds) > 1 or not all(map(_has_only_fixed_terms, regressions.values())):
        return model_key(results)
    adjustments = {name: _adjustment(regression, named[0]) for name, regression in regressions.items()}
    if len(set(adjustments.values())) < len(adjustments):
        return model_key(results)
    return [f"{quoted(name)} is {adjustment}." for name, adjustment in adjustments.items()]


def _has_only_fixed_terms(regression: RegressionResult) -> bool:
    formula = formula_words(regression).formula
    return not formula.random and not formula.further and not formula.offsets


def _adjustment(regression: RegressionResult, column: str) -> str:
    words = formula_words(regression)
    others = [term for term in words.formula.terms if any(node.columns != [column] for node in term)]
    clauses = [f"adjusted for {listing(map(words.in_full, others), _MOST_NAMED)}"] if others else []
    if words.formula.strata:
        clauses.append(f"stratified by {listing(map(words.of, words.formula.strata))}")
    if regression.propensity:
        clauses.insert(0, "weighted by the propensity")
    return ", and ".join(clauses) or "unadjusted"


def _absences(results: Results, entries: list[_Entry]) -> Iterator[str]:
    shown = {entry.model.name for entry in entries}
    if absent := [quoted(model.name) for model in results.models if model.name not in shown]:
        yield f"{listing(absent)} {'gives' if len(absent) == 1 else 'give'} no such estimate."
