"""What is said of a named effect within the subgroups of --by, and of whether it differs between them."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.findings.associations import WHY_UNTESTED
from workbench.report.names.effect_numbers import at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import factor_of, is_in_percent, main_quantity, measure_name, measure_of
from workbench.report.names.numbers import ABSENT, INTERVAL_NAMES, phrase_of_test
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.results.records.effect_results import NamedEffect, Subgrouping
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import Test
from workbench.results.records.regression_results import RegressionResult

_MOST_SUBGROUPS = 6  # in a sentence


def subgroup_findings(model: ModelResult, effect: NamedEffect, confidence_level: float) -> Iterator[str]:
    """Yield a paragraph on the effect's subgroups, if it has any."""
    regression = model.regression
    if regression and not regression.withheld:
        for subgrouping in effect.subgroupings:
            sizes = _sizes(model, regression, effect, subgrouping.column)
            yield " ".join([*sizes, _interaction(regression, effect, subgrouping, confidence_level)])


def _sizes(model: ModelResult, regression: RegressionResult, effect: NamedEffect, by: str) -> Iterator[str]:
    words = formula_words(regression)
    within = effect.comparisons_by(by)
    if effect.outcome is not None or len(effect.comparisons_by(None)) > 1 or len(within) > _MOST_SUBGROUPS:
        yield f"The table of effects gives {words.variable(effect.column)} within each {words.variable(by)}."
        return
    quantity = main_quantity(regression, effect)
    phrases = []
    for comparison in within:
        size = at_mle(model, comparison.reported_contrast).cell(factor_of(quantity))
        phrases.append(
            f"{'not estimated' if size == ABSENT else size} where {words.variable(by)} is {comparison.subgroup}"
        )
    unit = " in percentage points" if is_in_percent(quantity) else ""
    yield f"The {measure_name(quantity)}{unit} is {listing(phrases)}."
    if regression.offsets and quantity.scale not in ("rate", "odds"):
        yield (
            f"Those depend on each subgroup's own {words.variables(regression.offsets)}, so compare the ratios in the "
            "table."
        )


def _interaction(
    regression: RegressionResult, effect: NamedEffect, subgrouping: Subgrouping, confidence_level: float
) -> str:
    """Return the test of whether the effect differs between the subgroups, or why there is none."""
    words = formula_words(regression)
    by, test = subgrouping.column, subgrouping.interaction
    pair = f"{words.variable(effect.column)} with {words.variable(by)}"
    if test is None and not regression.predictors:
        return "There is no test of interaction, since there is no maximum likelihood fit."
    if test is None:
        subject = "The main formula" if regression.meanings else "This model"
        return (
            f"{subject} has no interaction of {pair}, so it cannot show that the effect differs between these "
            "subgroups. To test that, add their interaction to the formula."
        )
    if test.reported_p is None:
        return f"The interaction of {pair} was not tested: {WHY_UNTESTED[test.untested or 'no_maximum']}."
    measure = measure_of(regression)
    if parts := subgrouping.interaction_parts:
        measure = f"effect of {words.variable(effect.column)}, with that on {listing(parts)} included,"
    verdict = "differs" if test.is_clear(confidence_level) else "is not shown to differ"
    return f"By the test of interaction, the {measure} {verdict} between these subgroups ({_p_with_method(test)})."


def _p_with_method(test: Test) -> str:
    p = phrase_of_test(test)
    if reported_p(test).method == "simulated":
        return f"simulated {p}"
    kind = analytic_kind(test)
    return p if kind in ("lr", "exact") else f"{INTERVAL_NAMES[kind]} {p}"
