"""Which model the data support, and how strongly, in sentences."""

from collections.abc import Iterator, Sequence

from workbench.common.words import counted, listing, quoted
from workbench.report.findings.group_cautions import FEW
from workbench.report.names.model_labels import MOST_DESCRIBED, model_key
from workbench.report.names.numbers import INTERVAL_NAMES, at_most, fixed, from_log, p_phrase
from workbench.results.main_models import answering_models, by_aic
from workbench.results.records.run_results import LrTest, ModelResult, Results

_QUESTIONS = {
    **dict.fromkeys(("the LR test", "REML's test"), "asks whether the simpler model can be ruled out"),
    "AIC": "asks which will predict new data best",
    "BIC": "asks which is the true model, and charges more for each parameter",
    "LOO": "asks what AIC asks, with the priors and the whole posterior",
    "the Bayes factor": "asks which model, priors included, made these data more probable",
}
_MOST_TESTS = 4


def decisive_p(test: LrTest) -> tuple[float | None, str]:
    """The most accurate p-value that there is, and a word for its kind."""
    if test.needs_simulation and test.p_simulated is None:
        return None, ""
    if test.leading:
        kind, p = test.leading
        if p is None or not test.needs_simulation or p > (test.p_simulated or 0.0):
            return p, f"{INTERVAL_NAMES[kind]} "
    if test.needs_simulation:
        return test.p_simulated, "simulated "
    # A simulated p-value cannot go below one in the number of data sets.
    is_beyond_reach = (
        test.p is not None and test.p < 1e-4 and (test.p_simulated or 0) < 2 * (test.p_simulated_error or 0)
    )
    return (test.p, "") if test.p_simulated is None or is_beyond_reach else (test.p_simulated, "simulated ")


def models_in_words(results: Results) -> str:
    key = model_key(results) if len(results.models) > 1 else []
    answering = tuple(f"{model.name} is " for model in answering_models(results))
    said = [own for i, own in enumerate(key) if i < MOST_DESCRIBED or own.startswith(answering)]
    rest = len(key) - len(said)
    return " ".join(said) + f" The report describes {rest} more." * (rest > 0)


def support(results: Results) -> Iterator[str]:
    for group in results.comparable:
        ranked = by_aic(results, group)
        if len(ranked) > 1:
            yield " ".join([_by_aic(ranked), *_on_few_groups(results, ranked), *_tests(results, group)])
            if not ranked[0].mle.sandwich and (disagreement := _disagreement(results, ranked)):
                yield disagreement
    if len(results.comparable) > 1:
        groups = "; ".join(listing(map(quoted, group)) for group in results.comparable)
        yield f"These likelihoods are not on one scale, so no ranking crosses the groups: {groups}."


def _on_few_groups(results: Results, ranked: list[ModelResult]) -> Iterator[str]:
    doubtful = (
        test
        for test in results.lr_tests
        if test.alternative == ranked[0].name and test.df_denominator is not None and test.df_denominator < FEW
    )
    if any((p := decisive_p(test)[0]) is None or p >= 1 - results.level for test in doubtful):
        yield "But with so few groups, AIC favours a larger model too readily."


def _by_aic(ranked: list[ModelResult]) -> str:
    best, gaps = ranked[0], [(model.mle.aic or 0.0) - (ranked[0].mle.aic or 0.0) for model in ranked]
    close = [model for model, gap in zip(ranked, gaps, strict=True) if round(gap, 6) < 2]
    if len(close) == 1 and best.mle.sandwich:
        return (
            f"{quoted(best.name)} has the lowest AIC, by {fixed(gaps[1], 1)}. But AIC takes a model's own variance at "
            "its word, so here that gap is no measure of support."
        )
    if len(close) == 1:
        strength = "strongly support" if gaps[1] > 10 else "support" if gaps[1] > 4 else "lean towards"
        rival = quoted(ranked[1].name) if len(ranked) == 2 else f"the next best, {quoted(ranked[1].name)}"
        return f"The data {strength} {quoted(best.name)}: its AIC is {fixed(gaps[1], 1)} lower than that of {rival}."
    sentence = (
        f"The data do not choose {'between' if len(close) == 2 else 'among'} {listing(quoted(m.name) for m in close)}: "
        f"their AICs are within {at_most(gaps[len(close) - 1], 1)} of each other."
    )
    sizes = sorted(model.k or 0 for model in close)
    simplest = min(close, key=lambda model: model.k or 0)
    return (
        f"{sentence} The {'simpler' if len(close) == 2 else 'simplest'} is {quoted(simplest.name)}."
        if sizes[0] < sizes[1]
        else sentence
    )


def steps_among(tests: Sequence[LrTest]) -> list[LrTest]:
    """Those with no model between their two."""
    pairs, names = {(test.null, test.alternative) for test in tests}, {test.null for test in tests}
    return [
        t for t in tests if not any((t.null, other) in pairs and (other, t.alternative) in pairs for other in names)
    ]


def _tests(results: Results, group: tuple[str, ...]) -> Iterator[str]:
    tests = [test for test in results.lr_tests if test.null in group]
    steps = steps_among(tests)
    clauses = []
    for test in steps[:_MOST_TESTS]:
        p, kind = decisive_p(test)
        if test.needs_simulation and test.p_simulated is None:
            clauses.append(f"the events are too few to test {quoted(test.alternative)} against {quoted(test.null)}")
        elif p is None and test.is_robust and test.statistic:
            clauses.append(
                f"no sandwich test holds for {quoted(test.alternative)} against {quoted(test.null)}, and their LR test "
                f"(G = {fixed(test.statistic)}) is not relied on"
            )
        elif p is None and test.leading and not test.is_robust:
            clauses.append(
                f"no test holds for {quoted(test.alternative)} against {quoted(test.null)}, since its coefficients "
                "use up the groups"
            )
        elif p is None and not test.is_robust:
            clauses.append(
                f"no χ² p-value holds for {quoted(test.alternative)} against {quoted(test.null)} (G = "
                f"{fixed(test.statistic)})"
            )
        elif p is None or not test.statistic:
            clauses.append(f"{quoted(test.alternative)} adds nothing to {quoted(test.null)}")
        else:
            verdict = "fits better than" if p < 1 - results.level else "is not clearly better than"
            statistic = f"G = {fixed(test.statistic)}, " * (not test.is_robust and test.p_reml is None)
            larger, smaller = quoted(test.alternative), quoted(test.null)
            claim = f"{larger} {verdict} {smaller}"
            if test.change:
                verdict = "improves" if p < 1 - results.level else "does not clearly improve"
                claim = f"{test.change} {verdict} on {smaller}"
            clauses.append(f"{claim} ({statistic}{kind}{p_phrase(p)})")
    if clauses:
        rest = f" The table has {counted(len(tests) - len(clauses), 'more test')}." * (len(steps) > len(clauses))
        by_wald = any(test.is_robust or test.p_reml is not None for test in steps)
        opening = "Of the nested models" if by_wald else "By the LR test"
        yield f"{opening}, {'; '.join(clauses)}.{rest}"


def _disagreement(results: Results, ranked: list[ModelResult]) -> str | None:
    def best(key: str) -> ModelResult | None:
        known = [(abs(gap), m) for m in ranked if m.rank and (gap := getattr(m.rank, key)) is not None]
        return min(known, key=lambda pair: round(pair[0], 6))[1] if len(known) == len(ranked) else None

    favourites = {"AIC": ranked[0], "BIC": best("delta_bic"), "LOO": best("delta_loo")}
    rank = ranked[0].rank
    if rank and rank.delta_loo and abs(rank.delta_loo) < (rank.delta_loo_se or 0.0):
        favourites["LOO"] = None  # its preference for another is within its own error
    evidence = {m.name: e for m in ranked if m.posterior and (e := m.posterior.log_evidence) is not None}
    # Under priors that nobody chose, a Bayes factor is an accident of their width.
    if len(evidence) == len(ranked) and not any(model.default_priors for model in ranked):
        favourites["the Bayes factor"] = results.model(max(evidence, key=evidence.__getitem__))
    contenders = {model.name for model in favourites.values() if model} | {ranked[0].name}
    contenders |= {ranked[1].name} if len(contenders) == 1 else set()
    for test in results.lr_tests:
        if (
            {test.null, test.alternative} == contenders
            and not test.is_robust
            and (p := decisive_p(test)[0]) is not None
        ):
            name = "the LR test" if test.p_reml is None else "REML's test"
            favourites[name] = results.model(test.alternative if p < 1 - results.level else test.null)
    camps: dict[str, list[str]] = {}
    for criterion in _QUESTIONS:
        if model := favourites.get(criterion):
            camps.setdefault(model.name, []).append(criterion)
    if len(camps) < 2:
        return None
    sides = "; ".join(
        f"{listing(criteria)} {'favours' if len(criteria) == 1 else 'favour'} {quoted(name)}"
        for name, criteria in camps.items()
    )
    questions = "; ".join(f"{c} {question}" for c, question in _QUESTIONS.items() if favourites.get(c))
    factor = next((b for b in results.bayes_factors if {b.null, b.alternative} == set(camps)), None)
    size = (
        f" The Bayes factor between them is {from_log(abs(factor.log_value))}."
        if factor and favourites.get("the Bayes factor")
        else ""
    )
    return f"The criteria part ways: {sides}. They answer different questions: {questions}.{size}"
