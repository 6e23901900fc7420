"""The leading model's main estimates, in a few sentences."""

from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.findings.associations import Verdict, associations, verdicts
from workbench.report.names.measures import conditioning, measure_with_outcome
from workbench.report.names.numbers import INTERVAL_NAMES, brief, interval, level_text, probability
from workbench.report.names.quantity_names import prose_name
from workbench.report.tables.regression_tables import contrast_figures, contrast_subject
from workbench.results.main_models import best_with, main_models
from workbench.results.records.base import IntervalKind
from workbench.results.records.regression_results import Contrast, RegressionResult
from workbench.results.records.run_results import Estimate, ModelResult, Results, Summary

_MOST = 6  # figures in a sentence

type Phrase = tuple[str, IntervalKind | None, str]  # the estimate in words, the kind of its interval, and the interval


def headline(results: Results) -> Iterator[str]:
    """A paragraph at a time."""
    for model in main_models(results):
        named = f"This is what {quoted(model.name)} finds. " * (len(results.models) > 1)
        if model.regression and model.regression.predictors:
            yield named + " ".join(associations(model, model.regression, results.level))
            yield " ".join(_effects(model, model.regression, results.level))
        else:
            yield _estimates(model, f"In {quoted(model.name)}" if named else None, results.level)


def asked_quantities(results: Results) -> Iterator[str]:
    """Those of --derive, each from the best model that has it."""
    names = list(dict.fromkeys(name for model in results.models for name in model.asked))
    for name in names[:_MOST]:
        for model in best_with(results, lambda model: name in model.asked):  # noqa: B023
            clauses, estimate = [], model.mle.derived.get(name)
            if estimate and estimate.estimate is not None and name in model.truths:
                clauses.append(f"At the MLE, {name} is {'true' if estimate.estimate else 'false'}.")
            elif estimate and estimate.estimate is not None:
                phrase = _estimate(name, estimate)
                clauses.append(f"By {_method([phrase])}, {_joined([phrase], results.level)}.")
            posterior = model.posterior
            if posterior and posterior.status == "ok" and (summary := posterior.derived.get(name)):
                clauses += _asked_posterior(name, summary, model, results.level)
            if clauses:
                yield f"This is from {quoted(model.name)}. " * (len(results.models) > 1) + " ".join(clauses)


def _asked_posterior(name: str, summary: Summary, model: ModelResult, level: float) -> Iterator[str]:
    if summary.median is None or (share := summary.leading_p_positive) is None:
        return
    ends, kind = summary.robust or summary.interval, "rescaled " * bool(summary.robust)
    if name in model.truths:
        yield f"The {kind}posterior probability that {name} is true is {probability(share)}."
    else:
        sign = f", and it is above 0 with a probability of {probability(share)}" * (0 < share < 1)
        yield (
            f"The posterior median of {name} is {brief(summary.median, ends)} ({level_text(level)} {kind}credible "
            f"interval {interval(ends)}){sign}."
        )
    if model.mle.sandwich and not summary.robust:
        yield "That could not be rescaled to the sandwich."


def _estimates(model: ModelResult, opening: str | None, level: float) -> str:
    """Derived quantities are what the model's author asked for, so they go before the parameters."""
    elsewhere = {*model.asides, *model.asked}
    derived, parameters = (
        [_estimate(prose_name(model, label), e) for label, e in block.items() if e.estimate is not None]
        for block in ({k: e for k, e in model.mle.derived.items() if k not in elsewhere}, model.mle.parameters)
    )
    phrases = (derived or parameters)[:_MOST]
    opening = opening or f"By {_method(phrases)}"
    by_row = sum(e.estimate is not None for label, e in model.mle.derived.items() if label in model.by_row)
    rest = len(derived) + len(parameters) + by_row - len(phrases)
    return (
        f"{opening}, {_joined(phrases, level)}.{f' The table has {counted(rest, "more estimate")}.' * bool(rest)}"
        * bool(phrases)
    )


def _method(phrases: list[Phrase]) -> str:
    by_reml = {kind == "reml" for _, kind, _ in phrases}
    return "REML" if by_reml == {True} else "REML and maximum likelihood" if True in by_reml else "maximum likelihood"


def _estimate(label: str, estimate: Estimate) -> Phrase:
    kind, ends = estimate.best_interval or (None, None)
    return f"{label} is {brief(estimate.best_estimate, ends)}", kind, interval(ends)


def _joined(phrases: list[Phrase], level: float) -> str:
    """Each kind of interval is named wherever it is not the kind before."""
    last, texts = None, []
    for words, kind, ends in phrases:
        if kind is None:
            texts.append(words)
            continue
        texts.append(f"{words} ({f'{level_text(level)} {INTERVAL_NAMES[kind]} interval ' * (kind != last)}{ends})")
        last = kind
    return listing(texts, len(texts))


def _effects(model: ModelResult, regression: RegressionResult, level: float) -> Iterator[str]:
    """Of the predictors that are named or may matter or, if none does, of all. Each is quoted in full or not at all."""
    found = verdicts(model, regression, level)
    found = {name: verdict for name, verdict in found.items() if not regression.predictors[name].only_modifies}
    wanted = [name for name, verdict in found.items() if verdict in (Verdict.CLEAR, Verdict.MIXED, Verdict.UNTESTED)]
    named = [effect.column for effect in regression.effects if effect.column in found]
    wanted = list(dict.fromkeys([*named, *wanted]))
    shown, left = list[Contrast](), []
    for name in wanted or [name for name, verdict in found.items() if verdict is Verdict.UNCLEAR]:
        predictor = regression.predictors[name]
        own = [contrast for contrast in predictor.contrasts if contrast not in shown]
        if predictor.contrasts and len(shown) + len(own) <= _MOST:
            shown += own
        elif not predictor.is_curve and not predictor.is_only_further:
            left.append(name)
    if known := [contrast for contrast in shown if contrast.estimate is not None]:
        subject = measure_with_outcome(regression) + ("," if regression.family == "categorical" else "")
        if given := conditioning(regression):
            subject += f" ({given})"
        yield f"The {subject} is {_joined([_effect(contrast, regression) for contrast in known], level)}."
        if regression.described_outcome.link_scale == "log_time" and regression.survival:
            yield _time_ratio_meaning(regression)
    for parameter, meaning in regression.meanings.items():
        acting = (name for name in wanted if parameter in regression.predictors[name].acts_on)
        if names := [name for name in acting if not regression.predictors[name].is_stratum]:
            yield (
                f"{listing(names)} may act on {parameter}, {meaning}: the test covers "
                "that, and the tables have its coefficients."
            )
    if unknown := [contrast_subject(regression, contrast) for contrast in shown if contrast.estimate is None]:
        yield f"The data give no estimate {listing(unknown, last='or')}."
    if left:
        yield f"For {listing(left)}, see the tables."
    if curves := [name for name in wanted if regression.predictors[name].is_curve]:
        yield f"The model fits a curve or a product in {listing(curves)}, so no one figure is that effect."


def _time_ratio_meaning(regression: RegressionResult) -> str:
    if any(own.acts_on and not own.is_only_further for own in regression.predictors.values()):
        return "Where a column changes the shape too, early and late times have other ratios than that."
    return "Above 1, the event comes later."


def _effect(contrast: Contrast, regression: RegressionResult) -> Phrase:
    value, ends = contrast_figures(contrast, regression)
    return f"{value} {contrast_subject(regression, contrast)}", contrast.interval_kind, ends
