"""The tables of propensity weights: the groups' balance, and the named effect with and without the weights."""

from collections.abc import Iterator

from workbench.common.words import capitalised
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import qualified_measure
from workbench.report.names.numbers import fixed, level_text, percent, precise
from workbench.report.names.weight_words import balance_names
from workbench.report.tables.answer import IntervalMarks
from workbench.report.tables.paired_fits import Pair, contrast_pairs, standardised_pairs
from workbench.report.tables.text_table import Cells, TextTable, model_heading
from workbench.results.main_models import describing_models
from workbench.results.records.model_results import ModelResult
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
    if results.is_imputed:
        note += " Each figure is the mean over the completed tables."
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
    pairs = [(model, list(_pairs(model, regression, unweighted))) for model, regression, unweighted in entries]
    marks = IntervalMarks((pair.other.kind for _, of_model in pairs for pair in of_model), results.is_imputed)
    rows = []
    for model, of_model in pairs:
        rows += model_heading(results, model)
        rows += [[pair.title, pair.other.text + marks.of(pair.other.kind), pair.own.text] for pair in of_model]
    coverage = level_text(results.level)
    notes = ["Both are from the same formula and rows. The weighted intervals are robust."]
    notes += [sentence.replace("In brackets are", "The unweighted ones are") for sentence in marks.key()]
    columns = ["Quantity", f"Unweighted ({coverage} CI)", f"Weighted ({coverage} CI)"]
    return TextTable(columns, rows, notes=(" ".join(notes),))


def _pairs(model: ModelResult, regression: RegressionResult, unweighted: Unweighted) -> Iterator[Pair]:
    predictor = regression.predictors.get(regression.effects[0].column)
    for pair in contrast_pairs(regression, predictor.contrasts if predictor else (), unweighted.contrasts):
        yield pair._replace(title=f"{capitalised(qualified_measure(regression))}, {pair.title}")
    for effect in regression.effects:
        yield from standardised_pairs(model, effect, unweighted.derived)
