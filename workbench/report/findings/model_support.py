"""Which model the data support, and how strongly: by AIC, by the tests of nested models, and where criteria differ."""

from collections.abc import Callable, Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.names.method_names import aic_name, statistic_phrase
from workbench.report.names.model_labels import MOST_DESCRIBED, introduced, model_key
from workbench.report.names.numbers import at_most, fixed, from_log, p_phrase
from workbench.report.names.reported_tests import adjacent_tests, analytic_kind, reported_p
from workbench.results.main_models import answering_models, by_aic
from workbench.results.records.model_results import ModelResult, Rank
from workbench.results.records.run_results import LrTest, Results

_BAYES_FACTOR = "the Bayes factor"
# The criteria in the order in which a sentence names them, each with the question that it answers.
_QUESTIONS = {
    "the LR test": "asks whether the simpler model can be ruled out",
    "REML's test": "asks whether the simpler model can be ruled out",
    "AIC": "asks which will predict new data best",
    "BIC": "asks which is the true model, and charges more for each parameter",
    "LOO": "asks what AIC asks, with the priors and the whole posterior",
    _BAYES_FACTOR: "asks which model, priors included, made these data more probable",
}
_MOST_RIVALS = 3  # in a sentence
_MOST_TESTS = 4  # in a sentence
_FEW_DEGREES_OF_FREEDOM = 30  # between groups, below which AIC's penalty is too light
# The usual bands for a difference in AIC.
_SLIGHT_GAP = 2
_CLEAR_GAP = 4
_DECISIVE_GAP = 10
_TIE_DECIMALS = 6  # criteria that agree to so many decimals are equal


def model_descriptions(results: Results) -> str:
    """Return what the first few numbered models are, and any other whose estimates the report gives."""
    if len(results.models) == 1:
        return ""
    descriptions = model_key(results)
    main_openings = tuple(f"{model.name} is " for model in answering_models(results))
    sentences = [text for i, text in enumerate(descriptions) if i < MOST_DESCRIBED or text.startswith(main_openings)]
    if omitted := len(descriptions) - len(sentences):
        sentences.append(f"The report describes {omitted} more.")
    return " ".join(sentences)


def support(results: Results) -> Iterator[str]:
    """Yield the paragraphs that compare the models within each group whose likelihoods are on one scale."""
    for group in results.comparable:
        ranked = by_aic(results, group)
        if len(ranked) < 2:
            continue
        best = ranked[0]
        yield " ".join([_support_by_aic(ranked), *_few_groups_warning(results, best), *_nested_tests(results, group)])
    if len(results.comparable) > 1:
        groups = "; ".join(listing(map(quoted, group)) for group in results.comparable)
        yield f"These likelihoods are not on one scale, so no ranking crosses the groups: {groups}."


def disagreements(results: Results) -> Iterator[str]:
    """Yield a paragraph for each group of models in which the criteria favour different ones."""
    for group in results.comparable:
        ranked = by_aic(results, group)
        if len(ranked) > 1 and not ranked[0].mle.sandwich:
            yield from _disagreement_of_criteria(results, ranked)


def standing(results: Results, model: ModelResult) -> Iterator[str]:
    """Yield in a sentence how a model fares against its rivals by AIC, if it has any."""
    group = next((group for group in results.comparable if model.name in group), ())
    rivals = [other for other in by_aic(results, group) if other.name != model.name]
    if not rivals or model.mle.ranking_aic is None or model.mle.sandwich:
        return
    margins = [round((rival.mle.ranking_aic or 0.0) - model.mle.ranking_aic, _TIE_DECIMALS) for rival in rivals]
    others = "the other model" if len(rivals) == 1 else f"the {len(rivals):,} other models"
    if close := [rival for rival, margin in zip(rivals, margins, strict=True) if margin < _SLIGHT_GAP]:
        names = listing((introduced(rival) for rival in close), _MOST_RIVALS, last="or")
        yield f"The data do not choose between it and {names}."
    elif unconfirmed := _unconfirmed_test(results, model):
        simpler = introduced(results.model(unconfirmed.null))
        yield f"With so few groups, it is not clearly better than {simpler}, though its AIC is lower."
    else:
        yield f"The data {_strength(min(margins))} it over {others}."


def _support_by_aic(ranked: list[ModelResult]) -> str:
    best, runner_up, *others = ranked
    gaps = [(model.mle.ranking_aic or 0.0) - (best.mle.ranking_aic or 0.0) for model in ranked]
    close = [model for model, gap in zip(ranked, gaps, strict=True) if round(gap, _TIE_DECIMALS) < _SLIGHT_GAP]
    if len(close) != 1:
        return _no_choice(close, widest_gap=gaps[len(close) - 1])
    margin = gaps[1]
    if best.mle.sandwich and not best.is_weighted:
        return (
            f"{quoted(best.name)} has the lowest {aic_name(best)}, by {fixed(margin, 1)}. But AIC assumes that a "
            "model's own variance is right, so here that gap is no measure of support."
        )
    rival = f"the next best, {quoted(runner_up.name)}" if others else quoted(runner_up.name)
    gap = f"its {aic_name(best)} is {fixed(margin, 1)} lower than that of {rival}"
    return f"The data {_strength(margin)} {quoted(best.name)}: {gap}."


def _strength(margin: float) -> str:
    if margin > _DECISIVE_GAP:
        return "strongly support"
    return "support" if margin > _CLEAR_GAP else "lean towards"


def _no_choice(close: list[ModelResult], widest_gap: float) -> str:
    is_pair = len(close) == 2
    names = listing(quoted(model.name) for model in close)
    text = (
        f"The data do not choose {'between' if is_pair else 'among'} {names}: "
        f"their {aic_name(close[0])}s are within {at_most(widest_gap, 1)} of each other."
    )
    simplest, next_simplest, *_ = sorted(close, key=lambda model: model.k or 0)
    if (simplest.k or 0) < (next_simplest.k or 0):
        text += f" The {'simpler' if is_pair else 'simplest'} is {quoted(simplest.name)}."
    return text


def _few_groups_warning(results: Results, best: ModelResult) -> Iterator[str]:
    if _unconfirmed_test(results, best):
        yield "But with so few groups, AIC favours a larger model too readily."


def _unconfirmed_test(results: Results, best: ModelResult) -> LrTest | None:
    """Return a test that allows for few groups and does not confirm the model that AIC prefers, if there is one."""
    for test in results.lr_tests:
        has_few_groups = test.df_denominator is not None and test.df_denominator < _FEW_DEGREES_OF_FREEDOM
        if test.alternative != best.name or not has_few_groups:
            continue
        p = reported_p(test).value
        if p is None or p >= 1 - results.level:
            return test
    return None


def _nested_tests(results: Results, group: tuple[str, ...]) -> Iterator[str]:
    tests = [test for test in results.lr_tests if test.null in group]
    steps = adjacent_tests(tests)
    if not steps:
        return
    clauses = [_test_clause(test, results.level) for test in steps[:_MOST_TESTS]]
    lr_test = "pooled LR test" if results.is_imputed else "LR test"
    opening = "Of the nested models" if any(map(_is_wald_test, steps)) else f"By the {lr_test}"
    yield f"{opening}, {'; '.join(clauses)}."
    if any(_simulation_would_help(test, results) for test in steps[:_MOST_TESTS]):
        yield "Where no χ² holds, --simulate gives a p-value."
    if len(steps) > len(clauses):
        yield f"The table has {counted(len(tests) - len(clauses), 'more test')}."


def _simulation_would_help(test: LrTest, results: Results) -> bool:
    """Return whether a test lacks a p-value only because no χ² holds, and no simulation has been tried."""
    if results.is_imputed:  # --simulate is refused
        return False
    is_tried = any(model.simulation for model in results.models)
    return test.p is None and analytic_kind(test) == "lr" and not test.is_robust and not is_tried


def _is_wald_test(test: LrTest) -> bool:
    """Return whether the reported p-value comes from the coefficients' covariance, and not from G."""
    kind = analytic_kind(test)
    return kind in ("robust", "reml") or (kind == "exact" and test.df_pooled is not None)


def _test_clause(test: LrTest, confidence_level: float) -> str:
    larger, smaller = quoted(test.alternative), quoted(test.null)
    p, method = reported_p(test)
    if p is None:
        return _why_no_p_value(test)
    if not test.statistic:
        return f"{larger} adds nothing to {smaller}"
    is_clear = p < 1 - confidence_level
    if test.change:
        claim = f"{test.change} {'improves' if is_clear else 'does not clearly improve'} on {smaller}"
    else:
        claim = f"{larger} {'fits better than' if is_clear else 'is not clearly better than'} {smaller}"
    evidence = f"{method} {p_phrase(p)}" if method else p_phrase(p)
    if not _is_wald_test(test):
        evidence = f"{statistic_phrase(test)}, {evidence}"
    return f"{claim} ({evidence})"


def _why_no_p_value(test: LrTest) -> str:
    larger, smaller = quoted(test.alternative), quoted(test.null)
    pair = f"{larger} against {smaller}"
    if test.needs_simulation and test.p_simulated is None:
        return f"the events are too few to test {pair}"
    if test.is_robust:
        if not test.statistic:
            return f"{larger} adds nothing to {smaller}"
        return f"no robust test is valid for {pair}, and their LR test ({statistic_phrase(test)}) is not relied on"
    if analytic_kind(test) != "lr":
        return f"no test is valid for {pair}, since the coefficients leave no degrees of freedom between groups"
    return f"no {'χ² ' if test.df_pooled is None else ''}p-value is valid for {pair} ({statistic_phrase(test)})"


def _disagreement_of_criteria(results: Results, ranked: list[ModelResult]) -> Iterator[str]:
    favourites = _favourites(results, ranked)
    criteria = [criterion for criterion in _QUESTIONS if criterion in favourites]
    supporters: dict[str, list[str]] = {}
    for criterion in criteria:
        supporters.setdefault(favourites[criterion], []).append(criterion)
    if len(supporters) < 2:
        return
    sides = "; ".join(
        f"{listing(side)} {'favours' if len(side) == 1 else 'favour'} {quoted(name)}"
        for name, side in supporters.items()
    )
    questions = "; ".join(f"{criterion} {_QUESTIONS[criterion]}" for criterion in criteria)
    text = f"The criteria disagree: {sides}. They answer different questions: {questions}."
    factors = [factor for factor in results.bayes_factors if {factor.null, factor.alternative} == set(supporters)]
    if factors and _BAYES_FACTOR in favourites:
        text += f" The Bayes factor between them is {from_log(abs(factors[0].log_value))}."
    yield text


def _favourites(results: Results, ranked: list[ModelResult]) -> dict[str, str]:
    """Return, for each criterion that has a preference, the name of the model that it prefers."""
    best, runner_up = ranked[:2]
    preferences = {
        "AIC": best.name,
        "BIC": _best_by(ranked, lambda rank: rank.delta_bic),
        "LOO": _best_by_loo(ranked),
        _BAYES_FACTOR: _best_by_evidence(ranked),
    }
    favourites = {criterion: name for criterion, name in preferences.items() if name is not None}
    # A test has a say between two contenders. Where the criteria agree, those are the best two by AIC.
    contenders = set(favourites.values())
    if len(contenders) == 1:
        contenders.add(runner_up.name)
    for test in results.lr_tests:
        if {test.null, test.alternative} != contenders or test.is_robust:
            continue
        p = reported_p(test).value
        if p is not None:
            criterion = "REML's test" if analytic_kind(test) == "reml" else "the LR test"
            favourites[criterion] = test.alternative if p < 1 - results.level else test.null
    return favourites


def _best_by(ranked: list[ModelResult], gap_of: Callable[[Rank], float | None]) -> str | None:
    """Return the name of the model with the least gap from the best, or None unless every model has the criterion."""
    gaps = {}
    for model in ranked:
        gap = gap_of(model.rank) if model.rank else None
        if gap is None:
            return None
        gaps[model.name] = round(abs(gap), _TIE_DECIMALS)
    return min(gaps, key=lambda name: gaps[name])


def _best_by_loo(ranked: list[ModelResult]) -> str | None:
    rank = ranked[0].rank
    if rank and rank.delta_loo and abs(rank.delta_loo) < (rank.delta_loo_se or 0.0):
        return None  # its preference for another model than AIC's is within its own error
    return _best_by(ranked, lambda rank: rank.delta_loo)


def _best_by_evidence(ranked: list[ModelResult]) -> str | None:
    log_evidence = {}
    for model in ranked:
        # Under priors that nobody chose, a Bayes factor is an accident of their width.
        if model.default_priors or model.posterior is None or model.posterior.log_evidence is None:
            return None
        log_evidence[model.name] = model.posterior.log_evidence
    return max(log_evidence, key=lambda name: log_evidence[name])
