"""The methods' sentences on crude and standardised effects."""

from collections.abc import Iterator

from workbench.report.export.crude_tables import averaged_over, has_crude_column, has_observed_effects
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import effect_outcome, main_quantity, value_name
from workbench.report.names.weight_words import fixed_mix_notes
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import ModelReportData


def crude_methods(model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    """Yield which crude estimates stand beside the model's."""
    if model.regression and has_crude_column(model.regression, model_data):
        weights = ", and with no weights" if model.regression.propensity else ""
        yield f"Each predictor was also fitted to the same rows with no other predictor in the model{weights}."
    if model.regression and has_observed_effects(model.regression):
        yield "Crude differences were worked out from the data, with no model."


def effect_methods(model: ModelResult) -> Iterator[str]:
    """Yield how each named effect was standardised."""
    regression = model.regression
    if not regression or regression.withheld or regression.case_control:
        return
    words = formula_words(regression)
    one_for_each_column = {effect.column: effect for effect in regression.effects}
    for effect in one_for_each_column.values():
        column = words.variable(effect.column)
        quantity = main_quantity(regression, effect)
        what = f"{value_name(quantity)} of {effect_outcome(regression, effect)}"
        if effect.outcome is not None:
            what = "chance of each outcome"
        elif quantity.scale == "rate":
            what = "expected count, given its own exposure,"
        over = averaged_over(regression)
        if effect.subgroupings:
            over += ", and within each subgroup"
        yield (
            f"The effect of {column} was standardised: every row's {what} was predicted at each value of "
            f"{column} and averaged {over}."
        )
        if quantity.scale == "rate":
            yield "A rate is that average divided by the average exposure."
    yield from fixed_mix_notes([model])
