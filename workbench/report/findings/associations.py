"""Which of a regression's predictors matter, in sentences."""

from collections.abc import Iterator
from enum import Enum, auto

from workbench.common.confidence import critical_z
from workbench.common.words import listing
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import level_text, phrase_of_test
from workbench.results.records.regression_results import Overlap, Predictor, RegressionResult, Test, Untested
from workbench.results.records.run_results import Influence, ModelResult

_MOST_INTERACTIONS = 4
_TESTS = {"robust": "sandwich tests", "reml": "REML's F tests", "exact": "F tests", "adjusted": "few-groups LR tests"}
REASONS: dict[Untested, str] = {
    "bounded_prior": "a prior with bounds keeps a coefficient from being simply zero",
    "collinear": "the model's other columns already hold the same information",
    "no_maximum": "no maximum was certified for the smaller model",
    "too_many": "only the first 100 columns are",
    "not_saved": "this run was saved without the test of several terms together that it takes",
    "margins": "its term also stands in for a lower one that the formula lacks",
    "no_groups_left": "the coefficients use up the groups, so nothing is left to show how much those vary by chance",
    "too_few_events": "with so few events the χ² test does not hold, and this model's test cannot be simulated",
    "no_sandwich": (
        "no sandwich holds for an estimate that is a limit or that rests on too few rows or clusters, and the LR test "
        "alone is not relied on"
    ),
}


class Verdict(Enum):
    CLEAR = auto()
    UNCLEAR = auto()
    MIXED = auto()  # one of its terms is clear, and all of them together are not
    MASKED = auto()  # by the predictors that it overlaps with
    FRAGILE = auto()  # a few rows decide
    UNTESTED = auto()


def verdicts(model: ModelResult, regression: RegressionResult, level: float) -> dict[str, Verdict]:
    """The clearest first."""
    masked = {name for overlap in regression.overlaps for name in overlap.predictors}
    clear_terms = {test.term for test in regression.terms or () if test.is_clear(level) and not test.holds_margins}

    def verdict(name: str, predictor: Predictor) -> Verdict:
        if model.influence and _is_fragile(predictor, model.influence, level):
            return Verdict.FRAGILE
        if predictor.association.is_clear(level):
            return Verdict.CLEAR
        if name in masked:
            return Verdict.MASKED
        if predictor.association.best_p is None:
            return Verdict.UNTESTED
        return Verdict.UNCLEAR if clear_terms.isdisjoint(predictor.terms) else Verdict.MIXED

    ranked = sorted(regression.predictors.items(), key=lambda item: _rank(item[1].association))
    return {name: verdict(name, predictor) for name, predictor in ranked}


def _is_fragile(predictor: Predictor, influence: Influence, level: float) -> bool:
    """A curve's far end always rests on few rows. That it is a curve at all need not."""
    shifts = [shift for label, shift in influence.without.items() if label in predictor.coefficients]
    stays_clear = any(abs(shift.estimate) > critical_z(level) * shift.se for shift in shifts)
    return bool(shifts) and not (predictor.is_curve and stays_clear and predictor.association.is_clear(level))


def _rank(test: Test) -> tuple[float, float]:
    return (2.0 if test.best_p is None else test.best_p), -round(test.statistic or 0.0, 6)


def associations(model: ModelResult, regression: RegressionResult, level: float) -> Iterator[str]:
    found = verdicts(model, regression, level)
    # A stratum has only a shape of its own, so its test says nothing of whether its events come sooner.
    found = {name: own for name, own in found.items() if not regression.predictors[name].is_stratum}
    if modifiers := [name for name in found if regression.predictors[name].only_modifies]:
        found = {name: own for name, own in found.items() if name not in modifiers}
        has = "has no effect of its own" if len(modifiers) == 1 else "have no effect of their own"
        yield f"In this model {listing(modifiers)} {has}, so only an interaction can show."
    named = {verdict: [name for name in found if found[name] is verdict] for verdict in Verdict}
    if summary := _summary(regression, named[Verdict.CLEAR], named[Verdict.UNCLEAR], level):
        yield summary
    if fragile := named[Verdict.FRAGILE]:
        yield f"What the data say of {listing(fragile)} rests on a few rows, which are named below."
    for overlap in regression.overlaps:
        if masked := [name for name in overlap.predictors if found.get(name) is Verdict.MASKED]:
            yield _overlap(overlap, masked, level)
    if mixed := named[Verdict.MIXED]:
        yield f"For {listing(mixed)} the evidence is mixed: one term is clear alone, but not all the terms together."
    for reason, words in REASONS.items():
        if names := [
            name for name in named[Verdict.UNTESTED] if regression.predictors[name].association.untested == reason
        ]:
            yield f"{listing(names)} {'was' if len(names) == 1 else 'were'} not tested: {words}."
    yield from _interactions(regression, level)


def _summary(regression: RegressionResult, clear: list[str], unclear: list[str], level: float) -> str | None:
    def averaged(name: str) -> str:
        groups = regression.predictors[name].varies_by
        return f"{name} (on average over {listing(map(formula_words(regression).term, groups))})" if groups else name

    clauses = [f"the outcome is clearly associated with {listing(map(averaged, clear))}"] * bool(clear)
    clauses += [f"the data show no clear association with {listing(map(averaged, unclear), last='or')}"] * bool(unclear)
    tested = [regression.predictors[name].association for name in (*clear, *unclear)]
    kinds = {predictor.leading[0] for predictor in tested if predictor.leading}
    has_plain = "reml" in kinds and not all(predictor.leading for predictor in tested)
    tests = (
        listing([*(words for kind, words in _TESTS.items() if kind in kinds), *["LR tests"] * has_plain]) or "LR tests"
    )
    if any(test.is_simulated for test in tested):
        tests = "LR tests with simulated p-values"
    adjusted = ", each with the other predictors allowed for" * (len(regression.predictors) > 1)
    return (
        f"By {tests} at the {level_text(1 - level)} level{adjusted}, {', while '.join(clauses)}." if clauses else None
    )


def _overlap(overlap: Overlap, masked: list[str], level: float) -> str:
    subject = "each adds" if len(masked) == len(overlap.predictors) else f"{listing(masked, last='or')} adds"
    together = "they are" if overlap.is_clear(level) else "they are not"
    return (
        f"{listing(overlap.predictors)} overlap so much that the data cannot say what {subject} alone; taken together, "
        f"{together} clearly associated with the outcome ({phrase_of_test(overlap)})."
    )


def interaction_tests(regression: RegressionResult) -> list[tuple[str, Test]]:
    """The interactions that no other contains, in words, each with the test that there is none."""
    tests: list[tuple[str, Test]] = []
    for test in (test for test in regression.terms or () if test.interacting and not test.without):
        term = formula_words(regression).term(test.term)
        if not test.holds_margins:
            tests.append((term, test))
            continue
        # Dropping this term would drop the main effect too. That its slopes are equal is its modifier's own test.
        predictors = (regression.predictors.get(name) for name in test.interacting)
        if modifier := next(
            (own for own in predictors if own and own.only_modifies and own.terms == (test.term,)), None
        ):
            tests.append((term, modifier.association))
    return tests


def _interactions(regression: RegressionResult, level: float) -> Iterator[str]:
    """Effects that differ between subgroups may do so by chance, so the test of that stands beside them."""
    tests = sorted(
        (pair for pair in interaction_tests(regression) if pair[1].best_p is not None), key=lambda pair: _rank(pair[1])
    )
    clauses = [
        f"{term} is {'' if test.is_clear(level) else 'not '}clear ({phrase_of_test(test)})"
        for term, test in tests[:_MOST_INTERACTIONS]
    ]
    if clauses:
        rest = f" The table of terms has {len(tests) - len(clauses)} more." if len(tests) > len(clauses) else ""
        yield f"The interaction {'; '.join(clauses)}.{rest}"
