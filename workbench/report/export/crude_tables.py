"""Crude beside adjusted: each predictor's contrasts, and each named effect against the data's own."""

from collections.abc import Iterator
from dataclasses import replace

from workbench.common.words import capitalised, listing, quoted
from workbench.report.names.contrast_words import (
    contrast_label,
    contrast_sides,
    from_link_scale,
    has_one_row,
    overall_label,
    predictors_with_rows,
    ratio_cell,
)
from workbench.report.names.effect_numbers import as_observed, at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import (
    conditioning,
    effect_outcome,
    factor_of,
    measure_with_outcome,
    reported_labels,
    row_title,
)
from workbench.report.names.numbers import brief, level_text, p_of_test
from workbench.report.tables.answer import IntervalMarks, answering
from workbench.report.tables.text_table import TextTable, compact_table
from workbench.results.records.regression_results import Contrast, Predictor, RegressionResult
from workbench.results.records.report_data import Crude, ModelReportData, ReportData, Tally
from workbench.results.records.run_results import ModelResult, Results


def crude_tables(results: Results, exhibits: ReportData) -> Iterator[tuple[str, TextTable]]:
    for model in answering(results):
        if not (regression := model.regression) or not regression.predictors:
            continue
        shown = exhibits.models[results.position(model)]
        opening = f"{_one_predictor_name(regression)} and adjusted" if shown.has_crude_estimates else "adjusted"
        caption = capitalised(f"{opening} {measure_with_outcome(regression)}")
        if given := conditioning(regression):
            caption += f" ({given})"
        yield caption, _contrast_table(results, model, regression, shown)
        if regression.observed and regression.observed.figures and not regression.withheld:
            yield "Crude and standardised effects", _effect_table(results, model, regression)


def _kept_in_every_model(regression: RegressionResult) -> list[str]:
    """What a model of one predictor keeps, apart from an offset."""
    kept = ["strata"] if formula_words(regression).formula.strata else []
    return [*kept, "random intercepts"] if regression.has_groups else kept


def _one_predictor_name(regression: RegressionResult) -> str:
    """A contrast within strata or groups is not the data's own, and so is not called crude."""
    return "unadjusted" if _kept_in_every_model(regression) else "crude"


def _contrast_table(
    results: Results, model: ModelResult, regression: RegressionResult, shown: ModelReportData
) -> TextTable:
    level, rows = level_text(results.level), []
    sources: list[Predictor | Crude] = [*regression.predictors.values(), *shown.crude.values()]
    marks = IntervalMarks(contrast.interval_kind for source in sources for contrast in source.contrasts)
    for name, predictor in predictors_with_rows(regression.predictors.items()):
        rows += _predictor_rows(name, predictor, shown, regression, marks)
    whole, counts = shown.tally, "n"
    if whole and whole.events is not None:
        counts = "Events/exposure" if whole.is_exposure else "Events/total"
    if whole and whole.groups:
        counts += f" ({', '.join(whole.groups)})"
    alone = capitalised(_one_predictor_name(regression))
    found = compact_table(["Predictor", counts, f"{alone} ({level})", f"Adjusted ({level})", "p"], rows)
    return replace(found, notes=(" ".join(_notes(results, model, regression, shown, marks)),))


def _tally(tally: Tally | None) -> str:
    if tally is None:
        return ""
    text = brief(tally.total) if tally.is_exposure and tally.total < 100 else f"{tally.total:,.0f}"
    if tally.events is not None:
        text = f"{tally.events:,.0f}/{text}"
    return f"{text} ({', '.join(f'{count:,}' for count in tally.groups.values())})" if tally.groups else text


def _predictor_rows(
    name: str, predictor: Predictor, shown: ModelReportData, regression: RegressionResult, marks: IntervalMarks
) -> list[list[str]]:
    crude, whole = shown.crude.get(name) or Crude(), shown.tally

    def cell(contrast: Contrast | None) -> str:
        if contrast is None:
            return ""
        found = from_link_scale(contrast.estimate, contrast.interval, bool(regression.ratio_name))
        return (ratio_cell(found) if regression.ratio_name else found.cell()) + marks.of(contrast.interval_kind)

    crudes, adjusted = (
        {contrast_label(regression, c): c for c in own} for own in (crude.contrasts, predictor.contrasts)
    )
    contrasts, tallies = crudes | adjusted, crude.tallies
    first = next(iter(contrasts.values()), None)
    is_one_row = has_one_row(predictor) and len(contrasts) == 1
    rows = [] if is_one_row else [[overall_label(name, predictor), _tally(whole), "", ""]]
    if first and first.reference is not None:
        variable, _, reference = contrast_sides(regression, first)
        no_effect = "1 (reference)" if regression.ratio_name else "0 (reference)"
        cells = [no_effect if crudes else "", "" if predictor.modifiers else no_effect]
        rows.append([f"{variable} {reference}", _tally(tallies.get(first.reference)), *cells])
    for label, c in contrasts.items():
        tally = None if c.within else whole if c.level is None else tallies.get(c.level)
        rows.append([label, _tally(tally), cell(crudes.get(label)), cell(adjusted.get(label))])
    tested = rows[-1 if is_one_row else 0]
    return [[*row, p_of_test(predictor.association) if row is tested else ""] for row in rows]


def _notes(
    results: Results, model: ModelResult, regression: RegressionResult, shown: ModelReportData, marks: IntervalMarks
) -> Iterator[str]:
    of_model = f"from {quoted(model.name)}, " if len(results.models) > 1 else ""
    yield f"Adjusted estimates are {of_model}with {listing(regression.predictors, 20)} in the model."
    if shown.has_crude_estimates:
        kept = listing([*(["offset"] if regression.offsets else []), *_kept_in_every_model(regression)])
        alone = f"that predictor alone, with the same {kept}" if kept else "that predictor alone"
        yield f"{capitalised(_one_predictor_name(regression))} ones have {alone}, on the same rows."
        straight = (name for name, own in regression.predictors.items() if own.contrasts and not own.only_modifies)
        if any(not (shown.crude.get(name) or Crude()).contrasts for name in straight):
            yield "Where none is given, the predictor has no such model, or lies beyond the limit on their number."
    elif shown.crude_faults:
        yield from shown.crude_faults
    elif not shown.crude:
        yield "This run was saved without crude estimates and counts; fit it again for those."
    yield from marks.key()
    how = ", by simulation" if any(own.association.is_simulated for own in regression.predictors.values()) else ""
    yield f"p tests all the terms of the adjusted model that hold the column{how}."


def _effect_table(results: Results, model: ModelResult, regression: RegressionResult) -> TextTable:
    compared = [(e, c) for e in regression.effects if not e.is_amount for c in e.comparisons if c.subgroup is None]
    marks = IntervalMarks(at_mle(model, label).kind for _, c in compared for label in reported_labels(model, c))
    rows, level = [], level_text(results.level)
    for effect, c in compared:
        rows.append([f"{effect.column} {c.level} vs {effect.reference}: {effect_outcome(regression, effect)}"])
        for label in reported_labels(model, c):
            quantity, modelled = regression.quantities[label], at_mle(model, label)
            crude, standardised = (own.cell(factor_of(quantity)) for own in (as_observed(regression, label), modelled))
            rows.append([row_title(quantity), crude, standardised + marks.of(modelled.kind)])
    averaged = "over the rows and over new groups" if regression.has_groups else "over the rows"
    notes = [_crude_method(model, regression), f"Standardised ones are the model's, averaged {averaged}.", *marks.key()]
    found = compact_table(["Quantity", f"Crude ({level})", f"Standardised ({level})"], rows)
    return replace(found, notes=(" ".join(notes),))


def _crude_method(model: ModelResult, regression: RegressionResult) -> str:
    has_trials = regression.described_outcome.event is not None and regression.family in ("binomial", "betabinomial")
    has_own_variance = has_trials and (regression.family == "betabinomial" or model.mle.sandwich is not None)
    source = "Kaplan and Meier's" if regression.survival else "the data's own"
    if regression.units and regression.units.groups:
        intervals = f"intervals clustered by {next(reversed(regression.units.groups))}"
    elif regression.survival:
        intervals = "intervals from Greenwood's variance"
    elif any(quantity.scale == "risk" for quantity in regression.quantities.values()) and not has_own_variance:
        intervals = "Newcombe's interval for a difference and Wald's for the log of a ratio"
    else:
        intervals = "intervals from each group's own variance"
    return f"Crude figures are {source}, with {intervals}."
