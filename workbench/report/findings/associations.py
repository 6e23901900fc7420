"""Which of a regression's predictors are associated with the outcome, in sentences.

Each predictor gets one `Verdict`, and the predictors that share a verdict share a sentence.
"""

from collections.abc import Iterator
from enum import Enum, auto

from workbench.common.confidence import critical_z
from workbench.common.words import listing
from workbench.report.names.formula_words import FormulaWords, formula_words
from workbench.report.names.measures import is_adjusted
from workbench.report.names.numbers import level_text, phrase_of_test
from workbench.report.names.reported_tests import analytic_kind, interaction_tests
from workbench.results.records.check_results import Influence
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import Test, Untested
from workbench.results.records.predictor_results import Overlap, Predictor
from workbench.results.records.regression_results import RegressionResult

_MOST_INTERACTIONS = 4
_TEST_NAMES = {
    "robust": "robust Wald tests",
    "reml": "REML's F tests",
    "exact": "F tests",
    "adjusted": "small-sample LR tests",
}
_POOLED_TEST_NAMES = {
    "robust": "pooled robust Wald tests",
    "reml": "pooled Wald tests of the REML fits",
    "exact": "pooled Wald tests",
    "adjusted": "pooled small-sample LR tests",
}
WHY_UNTESTED: dict[Untested, str] = {
    "bounded_prior": "a prior with bounds keeps a coefficient from being simply zero",
    "collinear": "the model's other columns already contain the same information",
    "no_maximum": "no maximum was confirmed for the smaller model",
    "too_many": "only the first 100 columns are",
    "not_saved": "this run was saved without the test of several terms together that it takes",
    "margins": "its term also stands in for a lower one that the formula lacks",
    "no_groups_left": (
        "the coefficients leave no degrees of freedom between groups, so nothing shows how much those vary by chance"
    ),
    "too_few_events": "with so few events the χ² test is not valid, and this model's test cannot be simulated",
    "no_sandwich": (
        "its robust standard error cannot be estimated, as happens under separation or where an estimate rests on too "
        "few rows or clusters, and no other test is relied on"
    ),
}


class Verdict(Enum):
    """What the data say of a predictor's association with the outcome."""

    CLEAR = auto()  # the joint test of its terms is significant
    UNCLEAR = auto()
    MIXED = auto()  # one of its terms is significant, and all of them together are not
    MASKED = auto()  # by the predictors with which it is nearly collinear
    FRAGILE = auto()  # a few rows decide
    UNTESTED = auto()


def verdicts(model: ModelResult, regression: RegressionResult, confidence_level: float) -> dict[str, Verdict]:
    """Return each predictor's verdict, in the order of the strength of their evidence."""
    masked = {name for overlap in regression.overlaps for name in overlap.predictors}
    clear_terms = {
        test.term for test in regression.terms or () if test.is_clear(confidence_level) and not test.holds_margins
    }

    def verdict(name: str) -> Verdict:
        predictor = regression.predictors[name]
        if model.influence and _is_fragile(predictor, model.influence, confidence_level):
            return Verdict.FRAGILE
        if predictor.association.is_clear(confidence_level):
            return Verdict.CLEAR
        if name in masked:
            return Verdict.MASKED
        if predictor.association.reported_p is None:
            return Verdict.UNTESTED
        return Verdict.UNCLEAR if clear_terms.isdisjoint(predictor.terms) else Verdict.MIXED

    names = sorted(regression.predictors, key=lambda name: _strongest_first(regression.predictors[name].association))
    return {name: verdict(name) for name in names}


def _is_fragile(predictor: Predictor, influence: Influence, confidence_level: float) -> bool:
    """Return whether a few rows decide a predictor's effect.

    A curve's far end always rests on few rows, so a curve that stays significant without them is not fragile.
    """
    shifts = [shift for label, shift in influence.without.items() if label in predictor.coefficients]
    if not shifts:
        return False
    stays_clear = any(abs(shift.estimate) > critical_z(confidence_level) * shift.se for shift in shifts)
    return not (predictor.is_curve and stays_clear and predictor.association.is_clear(confidence_level))


def _strongest_first(test: Test) -> tuple[float, float]:
    """Return a sort key: the smallest p-value first, ties by the larger statistic, and the untested last."""
    p = 2.0 if test.reported_p is None else test.reported_p
    return p, -round(test.statistic or 0.0, 6)


def associations(model: ModelResult, regression: RegressionResult, confidence_level: float) -> Iterator[str]:
    """Yield the sentences that give every predictor's verdict."""
    words = formula_words(regression)
    modifiers = []
    names_with: dict[Verdict, list[str]] = {verdict: [] for verdict in Verdict}
    for name, verdict in verdicts(model, regression, confidence_level).items():
        predictor = regression.predictors[name]
        if predictor.is_stratum:  # it has only a shape, so its test says nothing of whether its events come sooner
            continue
        if predictor.only_modifies:
            modifiers.append(name)
        else:
            names_with[verdict].append(name)

    yield from _clear_and_unclear(regression, names_with[Verdict.CLEAR], names_with[Verdict.UNCLEAR], confidence_level)
    if fragile := names_with[Verdict.FRAGILE]:
        yield f"What the data say of {words.variables(fragile)} rests on a few rows."
    for overlap in regression.overlaps:
        if masked := [name for name in overlap.predictors if name in names_with[Verdict.MASKED]]:
            yield _overlap(words, overlap, masked, confidence_level)
    if mixed := names_with[Verdict.MIXED]:
        yield (
            f"For {words.variables(mixed)} the evidence is mixed: one term is statistically significant alone, but "
            "not all the terms together."
        )
    yield from _untested(regression, names_with[Verdict.UNTESTED])
    if modifiers:
        has = "has no effect of its own" if len(modifiers) == 1 else "have no effect of their own"
        yield f"In this model {words.variables(modifiers)} {has}, so only an interaction can show."


def _clear_and_unclear(
    regression: RegressionResult, clear: list[str], unclear: list[str], confidence_level: float
) -> Iterator[str]:
    words = formula_words(regression)

    def in_words(name: str) -> str:
        groups = regression.predictors[name].varies_by
        average = f" (on average over {listing(map(words.term, groups))})" if groups else ""
        return words.variable(name) + average

    clauses = []
    if clear:
        clauses.append(f"the outcome is clearly associated with {listing(map(in_words, clear))}")
    if unclear:
        clauses.append(f"the data show no clear association with {listing(map(in_words, unclear), last='or')}")
    if not clauses:
        return
    tests = _name_of_tests([regression.predictors[name].association for name in (*clear, *unclear)])
    adjusted = ", each adjusted for the other predictors" if is_adjusted(regression) else ""
    if regression.propensity:
        adjusted += ", with the propensity weights"
    yield f"By {tests} at the {level_text(1 - confidence_level)} level{adjusted}, {', while '.join(clauses)}."


def _name_of_tests(tests: list[Test]) -> str:
    is_pooled = any(test.df_pooled is not None for test in tests)
    by_likelihood = "pooled LR tests" if is_pooled else "LR tests"
    if any(test.is_simulated for test in tests):
        return f"{by_likelihood} with simulated p-values"
    kinds = {analytic_kind(test) for test in tests}
    names = [name for kind, name in (_POOLED_TEST_NAMES if is_pooled else _TEST_NAMES).items() if kind in kinds]
    if not names or {"reml", "lr"} <= kinds:
        names.append(by_likelihood)
    return listing(names)


def _overlap(words: FormulaWords, overlap: Overlap, masked: list[str], confidence_level: float) -> str:
    subject = "each" if len(masked) == len(overlap.predictors) else words.variables(masked, last="or")
    they_are = "they are" if overlap.is_clear(confidence_level) else "they are not"
    return (
        f"{words.variables(overlap.predictors)} overlap so much that the data cannot say what {subject} adds alone; "
        f"taken together, {they_are} clearly associated with the outcome ({phrase_of_test(overlap)})."
    )


def _untested(regression: RegressionResult, untested: list[str]) -> Iterator[str]:
    for reason, why in WHY_UNTESTED.items():
        names = [name for name in untested if regression.predictors[name].association.untested == reason]
        if names:
            yield (
                f"{formula_words(regression).variables(names)} {'was' if len(names) == 1 else 'were'} not tested: "
                f"{why}."
            )


def interactions(regression: RegressionResult, confidence_level: float) -> Iterator[str]:
    """Yield the tests of the interactions, since effects that differ between subgroups may do so by chance."""
    tested = [interaction for interaction in interaction_tests(regression) if interaction.test.reported_p is not None]
    if not tested:
        return
    tested.sort(key=lambda interaction: _strongest_first(interaction.test))
    clauses = []
    for term, test in tested[:_MOST_INTERACTIONS]:
        verb = "is" if test.is_clear(confidence_level) else "is not"
        clauses.append(f"{term} {verb} statistically significant ({phrase_of_test(test)})")
    yield f"The interaction {'; '.join(clauses)}."
    if len(tested) > len(clauses):
        yield f"The table of terms has {len(tested) - len(clauses)} more."
