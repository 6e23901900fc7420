"""The tables of propensity weights: the groups' balance, and the named effect with and without the weights."""

from collections.abc import Iterator

from workbench.common.words import capitalised
from workbench.report.names.contrast_words import contrast_label, from_link_scale, ratio_cell
from workbench.report.names.effect_numbers import at_mle, without_weights
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import effect_outcome, factor_of, measure_of, reported_labels, row_title
from workbench.report.names.numbers import ABSENT, fixed, level_text, percent, precise
from workbench.report.names.weight_words import balance_names
from workbench.report.tables.answer import IntervalMarks
from workbench.report.tables.text_table import Cells, TextTable, model_heading
from workbench.results.main_models import describing_models
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results
from workbench.results.records.weight_results import Balance, Unweighted

BALANCE_CAPTION = "Balance before and after propensity weighting"
WEIGHTED_EFFECT_CAPTION = "The effect without and with the propensity weights"


def balance_table(results: Results) -> TextTable:
    """Return each variable's means in the two groups, and their standardised difference, before and after."""
    regression = next((model.regression for model in describing_models(results) if model.regression), None)
    if regression is None or regression.propensity is None:
        return TextTable([], [])
    propensity = regression.propensity
    exposure = formula_words(regression).variable(propensity.exposure)
    reference, compared = (f"{exposure} {group.level}" for group in propensity.groups)
    rows = [
        [name, *_means(row, row.means), fixed(row.before), *_means(row, row.weighted_means), fixed(row.after)]
        for row, name in balance_names(regression, propensity).items()
    ]
    columns = ["Variable", reference, compared, "SMD before", f"{reference}, weighted", f"{compared}, weighted"]
    note = (
        f"The cells are means or percentages. SMD is the standardised difference, {compared} less {reference}, in "
        "unweighted pooled standard deviations."
    )
    return TextTable([*columns, "SMD after"], rows, notes=(note,))


def _means(row: Balance, means: tuple[float, float]) -> Cells:
    if row.level is not None or row.among_levels:
        return [percent(mean, 1) for mean in means]
    spread = abs((row.means[1] - row.means[0]) / row.before) if row.before else None
    return [precise(mean, spread) for mean in means]


def weighted_effect_table(results: Results) -> TextTable:
    """Return the named effect of each main model, as it is without the propensity weights and with them."""
    entries = [
        (model, model.regression, model.regression.propensity.unweighted)
        for model in describing_models(results)
        if model.regression and model.regression.propensity and model.regression.propensity.unweighted
    ]
    kinds = [contrast.interval_kind for _, _, unweighted in entries for contrast in unweighted.contrasts]
    kinds += [without_weights(regression, label).kind for _, regression, each in entries for label in each.derived]
    marks = IntervalMarks(kinds)
    rows = []
    for model, regression, unweighted in entries:
        rows += model_heading(results, model)
        rows += _contrast_rows(regression, unweighted, marks)
        rows += _standardised_rows(model, regression, marks)
    coverage = level_text(results.level)
    notes = ["Both are from the same formula and rows. The weighted intervals are robust."]
    notes += [sentence.replace("In brackets are", "The unweighted ones are") for sentence in marks.key()]
    columns = ["Quantity", f"Unweighted ({coverage} CI)", f"Weighted ({coverage} CI)"]
    return TextTable(columns, rows, notes=(" ".join(notes),))


def _contrast_rows(regression: RegressionResult, unweighted: Unweighted, marks: IntervalMarks) -> Iterator[Cells]:
    def cell(contrast: Contrast) -> str:
        estimate = from_link_scale(contrast.estimate, contrast.interval, is_ratio=bool(regression.ratio_name))
        return ratio_cell(estimate) if regression.ratio_name else estimate.cell()

    predictor = regression.predictors.get(regression.effects[0].column)
    plain = {contrast_label(regression, contrast): contrast for contrast in unweighted.contrasts}
    for contrast in predictor.contrasts if predictor else ():
        label = contrast_label(regression, contrast)
        before = cell(plain[label]) + marks.of(plain[label].interval_kind) if label in plain else ABSENT
        yield [f"{capitalised(measure_of(regression))}, {label}", before, cell(contrast)]


def _standardised_rows(model: ModelResult, regression: RegressionResult, marks: IntervalMarks) -> Iterator[Cells]:
    for effect in () if regression.withheld else regression.effects:
        for comparison in effect.comparisons_by(None):
            for label in reported_labels(model, comparison):
                quantity, before = regression.quantities[label], without_weights(regression, label)
                title, factor = row_title(quantity), factor_of(quantity)
                if effect.outcome is not None:
                    title += f": {effect_outcome(regression, effect)}"
                yield [title, before.cell(factor) + marks.of(before.kind), at_mle(model, label).cell(factor)]
