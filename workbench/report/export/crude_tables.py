"""This module builds an export's tables of crude estimates beside adjusted ones.

One table has each predictor's contrasts, from a model of that predictor alone and from the whole model. Another has
each named effect, as the data have it and as standardised by the model.
"""

from collections.abc import Iterator

from workbench.common.words import capitalised, listing, quoted
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.supports import COUNT
from workbench.report.export.blocks import Table
from workbench.report.names.contrast_words import (
    contrast_label,
    contrast_sides,
    from_link_scale,
    has_one_row,
    nonlinearity_label,
    overall_label,
    p_of_contrast,
    predictors_with_rows,
    ratio_cell,
)
from workbench.report.names.effect_numbers import as_observed, at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.imputation_words import without_imputed_rows
from workbench.report.names.measures import (
    adjustment_word,
    conditioning,
    effect_outcome,
    factor_of,
    measure_with_outcome,
    reported_labels,
    row_title,
)
from workbench.report.names.numbers import brief, level_text, p_of_test
from workbench.report.names.observed_words import arms_of, clustering_words, estimator_name
from workbench.report.names.weight_words import fixed_mix_notes
from workbench.report.tables.answer import IntervalMarks, answering
from workbench.report.tables.text_table import Cells, TextTable, compact_table
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast, Predictor
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import Crude, ModelReportData, ReportData, Tally
from workbench.results.records.run_results import Results

_SMALL_EXPOSURE = 100  # below this, an exposure keeps its decimals


def crude_tables(results: Results, report_data: ReportData) -> Iterator[Table]:
    """Yield the tables of each main model that has predictors."""
    for model in answering(results):
        regression = model.regression
        if regression is None or not regression.predictors:
            continue
        model_data = report_data.models[results.position(model)]
        yield Table(_caption(regression, model_data), _contrast_table(results, model, regression, model_data))
        if has_observed_effects(regression):
            yield Table("Crude and standardised effects", _effect_table(results, model, regression))


def has_observed_effects(regression: RegressionResult) -> bool:
    """Return whether the named effects were also worked out from the data alone, and may be reported.

    Those on a time to an event have a table of their own, by arm.
    """
    if regression.withheld or arms_of(regression):
        return False
    return bool(regression.observed and regression.observed.figures)


def has_crude_column(regression: RegressionResult, model_data: ModelReportData) -> bool:
    """Return whether there are crude estimates, and other predictors for the model's own to be adjusted for."""
    return model_data.has_crude_estimates and bool(adjustment_word(regression))


def averaged_over(regression: RegressionResult) -> str:
    """Return what a standardised effect is an average over."""
    if regression.survey:
        return "over the rows, with the survey's weights"
    return "over the rows and over new groups" if regression.has_groups else "over the rows"


def _caption(regression: RegressionResult, model_data: ModelReportData) -> str:
    caption = adjustment_word(regression) + measure_with_outcome(regression)
    if has_crude_column(regression, model_data):
        caption = f"{_one_predictor_name(regression)} and {caption}"
    if given := conditioning(regression):
        caption += f" ({given})"
    return capitalised(caption)


def _kept_in_every_model(regression: RegressionResult) -> list[str]:
    """Return what a model of one predictor keeps, apart from an offset."""
    kept = []
    if formula_words(regression).formula.strata:
        kept.append("strata")
    if regression.has_groups:
        kept.append("random intercepts")
    if any(predictor.varies_by for predictor in regression.predictors.values()):
        kept.append("random slope of that predictor, if it has one")
    return kept


def _one_predictor_name(regression: RegressionResult) -> str:
    """Return what a model of one predictor is called. Within strata or groups it is not crude, but only unadjusted."""
    return "unadjusted" if _kept_in_every_model(regression) else "crude"


def _contrast_table(
    results: Results, model: ModelResult, regression: RegressionResult, model_data: ModelReportData
) -> TextTable:
    sources: list[Predictor | Crude] = [*regression.predictors.values(), *model_data.crude.values()]
    kinds = (contrast.interval_kind for source in sources for contrast in source.contrasts)
    marks = IntervalMarks(kinds, results.is_imputed)
    rows = []
    for name, predictor in predictors_with_rows(regression.predictors.items()):
        rows += _predictor_rows(name, predictor, model_data, regression, marks)
    coverage = level_text(results.level)
    crude = capitalised(_one_predictor_name(regression))
    own = capitalised(adjustment_word(regression).strip()) or "Estimate"
    counts = _tally_heading(regression, model_data.tally)
    columns = ["Predictor", counts, f"{crude} ({coverage} CI)", f"{own} ({coverage} CI)", "p"]
    return compact_table(columns, rows, notes=[" ".join(_notes(results, model, regression, model_data, marks))])


def _tally_heading(regression: RegressionResult, tally: Tally | None) -> str:
    if tally is None:
        return "n"
    if tally.events is None:
        heading = "n"
    elif tally.is_exposure:
        heading = "Events/exposure"
    else:
        heading = "Events/total"
    groupings = ", ".join(map(formula_words(regression).term, tally.groups))
    return f"{heading} ({groupings})" if groupings else heading


def _tally_cell(tally: Tally | None) -> str:
    """Return a count such as "12/40 (8)": the events, the total and, in brackets, the groups."""
    if tally is None:
        return ""
    text = brief(tally.total) if tally.is_exposure and tally.total < _SMALL_EXPOSURE else f"{tally.total:,.0f}"
    if tally.events is not None:
        text = f"{tally.events:,.0f}/{text}"
    if tally.groups:
        counts = ", ".join(f"{count:,}" for count in tally.groups.values())
        text += f" ({counts})"
    return text


def _contrast_cell(contrast: Contrast | None, regression: RegressionResult, marks: IntervalMarks) -> str:
    if contrast is None:
        return ""
    estimate = from_link_scale(contrast.estimate, contrast.interval, is_ratio=bool(regression.ratio_name))
    text = ratio_cell(estimate) if regression.ratio_name else estimate.cell()
    return text + marks.of(contrast.interval_kind)


def _predictor_rows(
    name: str, predictor: Predictor, model_data: ModelReportData, regression: RegressionResult, marks: IntervalMarks
) -> list[Cells]:
    """Return a predictor's rows: its overall test, its reference level and its contrasts, as far as it has each."""
    alone = model_data.crude.get(name) or Crude()
    crude = {
        contrast_label(regression, contrast): contrast for contrast in alone.contrasts if adjustment_word(regression)
    }
    adjusted = {contrast_label(regression, contrast): contrast for contrast in predictor.contrasts}
    contrasts = crude | adjusted
    p = p_of_test(predictor.association)
    is_p_beside_contrast = has_one_row(predictor) and len(contrasts) == 1

    rows = []
    if not is_p_beside_contrast:
        rows.append([overall_label(regression, name, predictor), _tally_cell(model_data.tally), "", "", p])
    first = next(iter(contrasts.values()), None)
    if first and first.reference is not None:
        sides = contrast_sides(regression, first)
        no_effect = "1 (reference)" if regression.ratio_name else "0 (reference)"
        cells = [no_effect if crude else "", "" if predictor.modifiers else no_effect]
        label = sides.variable + formula_words(regression).before_level(first.variable) + sides.reference
        rows.append([label, _tally_cell(alone.tallies.get(first.reference)), *cells, ""])
    for label, contrast in contrasts.items():
        tally = _tally_of(contrast, alone, model_data)
        cells = [_contrast_cell(source.get(label), regression, marks) for source in (crude, adjusted)]
        own_p = p_of_contrast(predictor, adjusted[label]) if label in adjusted else ""
        rows.append([label, _tally_cell(tally), *cells, own_p])
    if predictor.nonlinearity:
        rows.append([nonlinearity_label(regression, predictor), "", "", "", p_of_test(predictor.nonlinearity)])
    return rows


def _tally_of(contrast: Contrast, alone: Crude, model_data: ModelReportData) -> Tally | None:
    """Return the count of a contrast's level or, for a slope, of all the rows. Subgroups were not counted."""
    if contrast.within:
        return None
    return model_data.tally if contrast.level is None else alone.tallies.get(contrast.level)


def _notes(
    results: Results,
    model: ModelResult,
    regression: RegressionResult,
    model_data: ModelReportData,
    marks: IntervalMarks,
) -> Iterator[str]:
    of_model = f"from {quoted(model.name)}, " if len(results.models) > 1 else ""
    estimates = capitalised(f"{adjustment_word(regression) or 'the '}estimates")
    predictors = formula_words(regression).variables(regression.predictors, 20)
    yield f"{estimates} are {of_model}with {predictors} in the model."
    if has_crude_column(regression, model_data):
        yield from _crude_notes(regression, model_data)
    elif model_data.crude_faults:
        yield from model_data.crude_faults
    if regression.survey:
        yield "The counts are of the sample, and every estimate has the survey's weights."
    if imputation := results.imputation:
        yield f"Every estimate is pooled over {imputation.tables} imputations."
        with_levels = [name for name, crude in model_data.crude.items() if crude.tallies]
        yield from without_imputed_rows(regression, with_levels, "The counts")
    yield from marks.key()
    is_simulated = any(predictor.association.is_simulated for predictor in regression.predictors.values())
    if is_simulated:
        yield "p tests all the terms of the model that contain the predictor, by simulation."
    else:
        yield "p tests the model's estimate beside it or, overall, all the terms that contain the predictor."


def _crude_notes(regression: RegressionResult, model_data: ModelReportData) -> Iterator[str]:
    kept = _kept_in_every_model(regression)
    if regression.offsets:
        kept.insert(0, "offset")
    alone = f"that predictor alone, with the same {listing(kept)}" if kept else "that predictor alone"
    if regression.propensity:
        alone += " and no weights"
    yield f"{capitalised(_one_predictor_name(regression))} ones have {alone}, on the same rows."
    with_adjusted = {
        name for name, predictor in regression.predictors.items() if predictor.contrasts and not predictor.only_modifies
    }
    with_crude = {name for name, crude in model_data.crude.items() if crude.contrasts}
    if with_adjusted - with_crude:
        yield "Where none is given, the predictor has no such model, or lies beyond the limit on their number."


def _effect_table(results: Results, model: ModelResult, regression: RegressionResult) -> TextTable:
    overall = [
        (effect, comparison)
        for effect in regression.effects
        for comparison in effect.comparisons
        if not effect.is_amount and comparison.subgroup is None
    ]
    kinds = (at_mle(model, label).kind for _, comparison in overall for label in reported_labels(model, comparison))
    marks = IntervalMarks(kinds, results.is_imputed)
    rows = []
    for effect, comparison in overall:
        outcome = effect_outcome(regression, effect)
        rows.append(
            [f"{formula_words(regression).variable(effect.column)} {comparison.level} vs {effect.reference}: {outcome}"]
        )
        for label in reported_labels(model, comparison):
            quantity = regression.quantities[label]
            factor = factor_of(quantity)
            crude = as_observed(regression, label).cell(factor)
            standardised = at_mle(model, label)
            rows.append([row_title(quantity), crude, standardised.cell(factor) + marks.of(standardised.kind)])
    source = "weighted model" if regression.propensity else "model"
    notes = [
        _crude_method(model, regression),
        *without_imputed_rows(regression, [effect.column for effect, _ in overall], "They"),
        f"Standardised ones are the {source}'s, averaged {averaged_over(regression)}.",
        *fixed_mix_notes([model]),
        *marks.key(),
    ]
    coverage = level_text(results.level)
    return compact_table(
        ["Quantity", f"Crude ({coverage} CI)", f"Standardised ({coverage} CI)"], rows, notes=[" ".join(notes)]
    )


def _crude_method(model: ModelResult, regression: RegressionResult) -> str:
    """Return the sentence that says how the observed effects and their intervals were worked out."""
    family = FAMILIES[regression.family]
    has_trials = regression.described_outcome.event is not None and family.is_out_of_trials and family.support is COUNT
    has_own_variance = has_trials and (family.is_overdispersed or model.mle.sandwich is not None)
    source = f"{estimator_name(regression)} estimates" if regression.survival else "the data's own"
    if regression.survey:
        intervals = "the survey's weights and design-based intervals"
    elif grouping := clustering_words(regression):
        intervals = f"intervals clustered by {grouping}"
    elif regression.survival:
        intervals = "intervals from Greenwood's variance"
    elif any(quantity.scale == "risk" for quantity in regression.quantities.values()) and not has_own_variance:
        intervals = "Newcombe's interval for a difference and Wald's for the log of a ratio"
    else:
        intervals = "intervals from each group's own variance"
    return f"Crude estimates are {source}, with {intervals}."
