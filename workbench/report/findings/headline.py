"""The main model's estimates in a few sentences, and the quantities that --derive asks for."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.common.words import counted, listing, quoted
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.findings.associations import Verdict, associations, verdicts
from workbench.report.names.contrast_words import contrast_subject, contrast_texts
from workbench.report.names.effect_numbers import IntervalEstimate, at_mle, takes_whole_values
from workbench.report.names.measures import conditioning, measure_with_outcome
from workbench.report.names.numbers import INTERVAL_NAMES, level_text, probability
from workbench.report.names.quantity_names import prose_name
from workbench.results.answer_quantities import MOST_QUANTITIES, arrays_holding, main_labels, select_for_answer
from workbench.results.main_models import best_with, main_models
from workbench.results.records.base import IntervalKind
from workbench.results.records.mle_results import Estimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.posterior_results import Summary
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_ESTIMATES = 6  # in a sentence


class _Phrase(NamedTuple):
    """An estimate as part of a sentence."""

    words: str
    interval_kind: IntervalKind | None = None
    interval: str = ""


def headline(results: Results) -> Iterator[str]:
    """Yield the paragraphs that give each main model's estimates."""
    has_several = len(results.models) > 1
    for model in main_models(results):
        if model.regression and model.regression.predictors:
            opening = f"This is what {quoted(model.name)} finds. " if has_several else ""
            yield opening + " ".join(associations(model, model.regression, results.level))
            yield " ".join(_effects(model, model.regression, results.level))
        else:
            yield _estimates(model, results.level, names_model=has_several)


def asked_quantities(results: Results) -> Iterator[str]:
    """Yield a paragraph for each quantity of --derive, from the best model that has it."""
    names = list(dict.fromkeys(name for model in results.models for name in model.asked))
    for name in names[:_MOST_ESTIMATES]:
        yield from _asked_quantity(results, name)


def _asked_quantity(results: Results, name: str) -> Iterator[str]:
    for model in best_with(results, lambda model: name in model.asked):
        sentences = []
        estimate = model.mle.derived.get(name)
        if estimate and estimate.estimate is not None:
            sentences.append(_asked_mle(model, name, estimate, results.level))
        posterior = model.posterior
        if posterior and posterior.status == "ok" and name in posterior.derived:
            sentences += _asked_posterior(model, name, posterior.derived[name], results.level)
        if sentences:
            opening = f"This is from {quoted(model.name)}. " if len(results.models) > 1 else ""
            yield opening + " ".join(sentences)


def _asked_mle(model: ModelResult, name: str, estimate: Estimate, confidence_level: float) -> str:
    if name in model.truths:
        return f"At the MLE, {name} is {'true' if estimate.estimate else 'false'}."
    phrases = [_estimate_phrase(name, at_mle(model, name))]
    return f"By {_method(phrases)}, {_joined(phrases, confidence_level)}."


def _asked_posterior(model: ModelResult, name: str, summary: Summary, confidence_level: float) -> Iterator[str]:
    p_positive = summary.reported_p_positive
    if summary.median is None or p_positive is None:
        return
    rescaled = "rescaled " if summary.robust else ""
    if name in model.truths:
        yield f"The {rescaled}posterior probability that {name} is true is {probability(p_positive)}."
    else:
        is_whole = takes_whole_values(model, name)
        median, ends = IntervalEstimate(summary.median, summary.reported_interval, is_whole=is_whole).texts()
        sign = f", and it is above 0 with a probability of {probability(p_positive)}" if 0 < p_positive < 1 else ""
        yield (
            f"The posterior median of {name} is {median} "
            f"({level_text(confidence_level)} {rescaled}credible interval {ends}){sign}."
        )
    if model.mle.sandwich and not summary.robust:
        yield "That could not be rescaled to a robust standard error."


def _estimates(model: ModelResult, confidence_level: float, names_model: bool) -> str:
    """Return the leading estimates of a model with no predictors, or nothing if it has none.

    Derived quantities are what the model's author asked for, so they are given in place of a few parameters. Among
    many parameters those that are shared are hard to find, so they are given too.
    """
    estimates = {
        label: estimate
        for label, estimate in (model.mle.parameters | model.mle.derived).items()
        if estimate.estimate is not None
    }
    derived = [label for label in main_labels(model, derived=True) if label in estimates]
    parameters = [label for label in model.mle.parameters if label in estimates]
    has_many = model.regression is None and len(derived) + len(parameters) > MOST_QUANTITIES
    if has_many:
        shown = select_for_answer(model, derived, parameters, _MOST_ESTIMATES).shown
    else:
        shown = (derived or parameters)[:_MOST_ESTIMATES]
    if not shown:
        return ""

    phrases = [_estimate_phrase(prose_name(model, label), at_mle(model, label)) for label in shown]
    opening = f"In {quoted(model.name)}" if names_model else f"By {_method(phrases)}"
    text = f"{opening}, {_joined(phrases, confidence_level)}."
    by_row = [label for label in model.by_row if label in estimates]
    left = [label for label in (*parameters, *derived, *by_row) if label not in shown]
    if not left:
        return text
    more = counted(len(left), "more estimate")
    if not has_many:
        return f"{text} The table has {more}."
    arrays = arrays_holding(model, left)
    whose = f", of {arrays}" if arrays else ""
    return f"{text} That leaves {more}{whose}."


def _method(phrases: list[_Phrase]) -> str:
    kinds = {phrase.interval_kind for phrase in phrases}
    if "reml" not in kinds:
        return "maximum likelihood"
    return "REML" if len(kinds) == 1 else "REML and maximum likelihood"


def _estimate_phrase(name: str, estimate: IntervalEstimate) -> _Phrase:
    value, ends = estimate.texts()
    return _Phrase(f"{name} is {value}", estimate.kind, ends)


def _joined(phrases: list[_Phrase], confidence_level: float) -> str:
    """Return the phrases as a list in words. An interval's kind is named where it differs from the one before."""
    texts = []
    previous_kind = None
    for words, kind, ends in phrases:
        if kind is None:
            texts.append(words)
        elif kind == previous_kind:
            texts.append(f"{words} ({ends})")
        else:
            texts.append(f"{words} ({level_text(confidence_level)} {INTERVAL_NAMES[kind]} interval {ends})")
            previous_kind = kind
    return listing(texts, len(texts))


def _effects(model: ModelResult, regression: RegressionResult, confidence_level: float) -> Iterator[str]:
    """Yield the sizes of the effects of the predictors that are named or may matter or, if none does, of all."""
    predictors = regression.predictors
    verdict_of = {
        name: verdict
        for name, verdict in verdicts(model, regression, confidence_level).items()
        if not predictors[name].only_modifies
    }
    named = [effect.column for effect in regression.effects if effect.column in verdict_of]
    may_matter = [name for name in verdict_of if verdict_of[name] in (Verdict.CLEAR, Verdict.MIXED, Verdict.UNTESTED)]
    unclear = [name for name in verdict_of if verdict_of[name] is Verdict.UNCLEAR]
    notable = list(dict.fromkeys([*named, *may_matter]))
    contrasts, left_to_tables = _contrasts_that_fit(regression, notable or unclear)

    yield from _effect_sizes(regression, [item for item in contrasts if item.estimate is not None], confidence_level)
    yield from _further_parameters(regression, notable)
    if inestimable := [contrast_subject(regression, item) for item in contrasts if item.estimate is None]:
        yield f"The data give no estimate {listing(inestimable, last='or')}."
    if left_to_tables:
        yield f"For {listing(left_to_tables)}, see the tables."
    if curves := [name for name in notable if predictors[name].is_curve]:
        effects = "its effect" if len(curves) == 1 else "the effect of each"
        yield f"The model fits a curve or a product in {listing(curves)}, so no single estimate gives {effects}."


def _contrasts_that_fit(regression: RegressionResult, names: list[str]) -> tuple[list[Contrast], list[str]]:
    """Return the contrasts for which a sentence has room, and the predictors for which it has none.

    A predictor is quoted in full or not at all.
    """
    contrasts: list[Contrast] = []
    left_to_tables = []
    for name in names:
        predictor = regression.predictors[name]
        new = [contrast for contrast in predictor.contrasts if contrast not in contrasts]
        if predictor.contrasts and len(contrasts) + len(new) <= _MOST_ESTIMATES:
            contrasts += new
        elif not predictor.is_curve and not predictor.is_only_further:
            left_to_tables.append(name)
    return contrasts, left_to_tables


def _effect_sizes(regression: RegressionResult, contrasts: list[Contrast], confidence_level: float) -> Iterator[str]:
    if not contrasts:
        return
    subject = measure_with_outcome(regression)
    if FAMILIES[regression.family].kind.has_reference_level:
        subject += ","  # to close the clause that names the reference outcome
    if condition := conditioning(regression):
        subject += f" ({condition})"
    phrases = [_contrast_phrase(regression, contrast) for contrast in contrasts]
    yield f"The {subject} is {_joined(phrases, confidence_level)}."
    if regression.described_outcome.link_scale == "log_time" and regression.survival:
        yield _time_ratio_meaning(regression)


def _contrast_phrase(regression: RegressionResult, contrast: Contrast) -> _Phrase:
    value, ends = contrast_texts(regression, contrast)
    return _Phrase(f"{value} {contrast_subject(regression, contrast)}", contrast.interval_kind, ends)


def _time_ratio_meaning(regression: RegressionResult) -> str:
    if any(predictor.acts_on and not predictor.is_only_further for predictor in regression.predictors.values()):
        return "Where a column changes the shape too, early and late times have other ratios than that."
    return "Above 1, the event comes later."


def _further_parameters(regression: RegressionResult, names: list[str]) -> Iterator[str]:
    """Yield a sentence for each further parameter, such as a spread, whose formula has one of these predictors."""
    predictors = regression.predictors
    for parameter, meaning in regression.meanings.items():
        acting = [name for name in names if parameter in predictors[name].acts_on and not predictors[name].is_stratum]
        if acting:
            yield (
                f"{listing(acting)} may act on {parameter}, {meaning}: the test covers that, and the tables have its "
                "coefficients."
            )
