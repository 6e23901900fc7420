"""What is said of a named effect within the subgroups of --by, and of whether it differs between them."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.findings.associations import WHY_UNTESTED
from workbench.report.findings.estimate_phrases import Phrase, with_confidence
from workbench.report.names.effect_numbers import IntervalEstimate, at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import factor_of, is_in_percent, main_quantity, measure_name, measure_of
from workbench.report.names.method_names import interval_name
from workbench.report.names.numbers import ABSENT, phrase_of_test
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.report.names.subgroup_words import SubgroupWords
from workbench.results.main_models import answering_models
from workbench.results.records.effect_results import NamedEffect, Subgrouping
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import Test
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results
from workbench.results.records.subgroup_results import SubgroupAnalysis

# In a sentence.
_MOST_SUBGROUPS = 6
_MOST_COLUMNS = 12


def subgroup_findings(results: Results) -> Iterator[str]:
    """Yield a paragraph for each subgroup analysis of the main models, which stands beside its forest plot."""
    for model in answering_models(results):
        for analysis in model.subgroup_analyses:
            assert model.regression
            words = SubgroupWords(model.regression, analysis)
            yield " ".join([*_verdicts(words, analysis, results.level), *_estimates(words, analysis, results.level)])


def _verdicts(words: SubgroupWords, analysis: SubgroupAnalysis, confidence_level: float) -> Iterator[str]:
    """Yield by which columns the effect differs, and why any column has no test."""
    clear: list[str] = []
    unclear: list[str] = []
    untested: list[str] = []
    for effects in analysis.subgroups:
        test, column = effects.interaction, words.column(effects)
        if test and test.reported_p is not None:
            (clear if test.is_clear(confidence_level) else unclear).append(f"{column} ({_p_with_method(test)})")
        elif test:
            untested.append(_why_untested(f"{words.effect} with {column}", test))
    clauses = []
    if clear:
        clauses.append(f"differs by {listing(clear, _MOST_COLUMNS)}")
    if unclear:
        clauses.append(f"is not shown to differ by {listing(unclear, _MOST_COLUMNS, 'or')}")
    count = len(clear) + len(unclear)
    if clauses:
        tests = "tests" if count > 1 else "test"
        yield f"By the {tests} of interaction, the {words.own_measure} for {words.effect} {', and '.join(clauses)}."
    if clear and count > 1:
        yield f"These {count} tests are not adjusted for multiplicity."
    yield from untested


def _estimates(words: SubgroupWords, analysis: SubgroupAnalysis, confidence_level: float) -> Iterator[str]:
    """Yield the estimates of an analysis that has so few that a sentence can hold them."""
    effects, *other_columns = analysis.subgroups
    is_brief = not other_columns and len(analysis.overall.effects) == 1 and len(effects.effects) <= _MOST_SUBGROUPS
    if not is_brief or any(effect.estimate is None for effect in effects.effects):
        return
    phrases = [
        Phrase.of(
            IntervalEstimate(effect.estimate, effect.interval, effect.interval_kind),
            after=f"where {words.column(effects)} is {effect.subgroup}",
            factor=100.0 if words.is_in_percent else 1.0,
            unit=" percentage points" if words.is_in_percent else "",
        )
        for effect in effects.effects
    ]
    subject = f"{words.effect} {effects.effects[0].level} against {analysis.reference}"
    yield f"For {subject}, the {words.measure} is {with_confidence(phrases, confidence_level)}."


def standardised_subgroups(model: ModelResult, effect: NamedEffect, confidence_level: float) -> Iterator[str]:
    """Yield a paragraph for each --by on the model's own figures, where the effect has no subgroup analysis.

    An outcome of unordered levels has none, and nor has a run that was saved in format 5 or earlier.
    """
    regression = model.regression
    if regression and not regression.withheld and not regression.subgroup_analyses:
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
        return _why_untested(pair, test)
    measure = measure_of(regression)
    if parts := subgrouping.interaction_parts:
        measure = f"effect of {words.variable(effect.column)}, with that on {listing(parts)} included,"
    verdict = "differs" if test.is_clear(confidence_level) else "is not shown to differ"
    return f"By the test of interaction, the {measure} {verdict} between these subgroups ({_p_with_method(test)})."


def _why_untested(pair: str, test: Test) -> str:
    return f"The interaction of {pair} was not tested: {WHY_UNTESTED[test.untested or 'no_maximum']}."


def _p_with_method(test: Test) -> str:
    p = phrase_of_test(test)
    if reported_p(test).method == "simulated":
        return f"simulated {p}"
    kind = analytic_kind(test)
    return p if kind == "lr" or kind == "exact" else f"{interval_name(kind)} {p}"
