"""Estimates with their intervals, as parts of sentences: "2.02 (95% CI 1.08 to 3.80) for smoke yes against no"."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.contrast_words import contrast_subject, from_link_scale, ratio_interval, ratio_text
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.report.names.measures import adjustment_word, conditioning, measure_with_outcome
from workbench.report.names.method_names import posterior_name
from workbench.report.names.numbers import level_text
from workbench.results.records.base import IntervalKind
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult


class Phrase(NamedTuple):
    """An estimate with the words around it."""

    value: str  # with any words before it, and its unit
    ends: str | None  # None if it has no interval
    kind: IntervalKind | None = None
    after: str = ""  # the words that follow its interval
    test: str = ""  # a p-value, which shares the interval's brackets
    lacks_robust: bool = False

    @classmethod
    def of(
        cls, estimate: IntervalEstimate, before: str = "", after: str = "", factor: float = 1.0, unit: str = ""
    ) -> "Phrase":
        """Return the phrase of an estimate, multiplied by `factor`."""
        value, ends = estimate.texts(factor)
        words = f"{before} {value}{unit}".strip()
        return cls(words, ends if estimate.ends else None, estimate.kind, after, lacks_robust=estimate.lacks_robust)


def with_confidence(phrases: Sequence[Phrase], confidence_level: float) -> str:
    """Return a list of estimates with their confidence intervals."""
    coverage = level_text(confidence_level)
    return _listed(phrases, f"{coverage} CI", robust_name=f"robust {coverage} CI")


def with_credibility(phrases: Sequence[Phrase], confidence_level: float) -> str:
    """Return a list of posterior medians with their credible intervals."""
    coverage = level_text(confidence_level)
    return _listed(phrases, f"{coverage} credible interval", robust_name=f"{coverage} rescaled credible interval")


def _listed(phrases: Sequence[Phrase], name: str, robust_name: str) -> str:
    """Return the phrases as a list in words. An interval is named where it is of another kind than the one before."""
    texts = []
    previous_name = None
    for phrase in phrases:
        in_brackets = []
        if phrase.ends is not None:
            interval_name = robust_name if phrase.kind == "robust" else name
            if phrase.lacks_robust:
                interval_name = f"model-based {name}"
            in_brackets.append(phrase.ends if interval_name == previous_name else f"{interval_name} {phrase.ends}")
            previous_name = interval_name
        if phrase.test:
            in_brackets.append(phrase.test)
        brackets = f"({'; '.join(in_brackets)})" if in_brackets else ""
        texts.append(" ".join(filter(None, [phrase.value, brackets, phrase.after])))
    return listing(texts, len(texts))


def has_sound_posterior(model: ModelResult) -> bool:
    """Return whether a model's posterior may be quoted."""
    return bool(model.posterior and model.posterior.status == "ok")


def contrast_measure(regression: RegressionResult) -> str:
    """Return the subject of a sentence that gives contrasts, such as "the adjusted odds ratio of death"."""
    subject = adjustment_word(regression) + measure_with_outcome(regression)
    if FAMILIES[regression.family].kind.has_reference_level:
        subject += ","  # to close the clause that names the reference outcome
    if condition := conditioning(regression):
        subject += f" ({condition})"
    return f"the {subject}"


def contrast_at_mle(regression: RegressionResult, contrast: Contrast) -> Phrase:
    """Return a contrast in the model's measure, followed by what it compares."""
    estimate = from_link_scale(contrast.estimate, contrast.interval, is_ratio=bool(regression.ratio_name))
    phrase = _in_measure(regression, estimate)
    return phrase._replace(kind=contrast.interval_kind, after=contrast_subject(regression, contrast))


def contrast_in_posterior(regression: RegressionResult, contrast: Contrast) -> Phrase | None:
    """Return a contrast's posterior median in the model's measure, or None if it has none."""
    if contrast.posterior_estimate is None:
        return None
    is_ratio = bool(regression.ratio_name)
    estimate = from_link_scale(contrast.posterior_estimate, contrast.posterior_interval, is_ratio)
    return _in_measure(regression, estimate)._replace(kind=contrast.interval_kind)


def _in_measure(regression: RegressionResult, estimate: IntervalEstimate) -> Phrase:
    if not regression.ratio_name:
        return Phrase.of(estimate)
    ends = ratio_interval(estimate.ends, estimate.ends) if estimate.ends else None
    return Phrase(ratio_text(estimate.value, estimate.ends), ends)


def posterior_medians(model: ModelResult, phrases: Sequence[Phrase], confidence_level: float) -> str:
    """Return the sentence that follows some estimates with their posterior medians, in the same order."""
    medians = "median is" if len(phrases) == 1 else "medians are"
    return f"The {posterior_name(model)} {medians} {with_credibility(phrases, confidence_level)}."
