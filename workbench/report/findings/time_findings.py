"""The sentences on modelled restricted mean times, and on times that are known only within intervals."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.estimate_phrases import Phrase, has_sound_posterior, with_confidence, with_credibility
from workbench.report.names.effect_numbers import at_mle, in_posterior
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import counted_rows
from workbench.report.names.observed_words import counts_from_earliest_entry, earliest_entry
from workbench.report.names.quantity_names import event_words
from workbench.results.main_models import answering_models
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results


def restricted_mean_sentence(
    model: ModelResult, effect: NamedEffect, comparisons: list[Comparison], confidence_level: float
) -> Iterator[str]:
    """Yield the restricted mean at the reference and at each compared level, with the differences both ways."""
    regression = model.regression
    labels = [comparison.rmst_labels for comparison in comparisons]
    if regression is None or regression.time is None or not labels or not all(labels):
        return
    if any(at_mle(model, label).value is None for of_comparison in labels for label in of_comparison):
        return
    words = formula_words(regression)
    unit = f" {words.time_unit}" if words.time_unit else ""
    means = [
        f"{at_mle(model, mean).texts()[0]}{unit} for {words.variable(effect.column)} {comparison.level}"
        for comparison, (_, mean, _) in zip(comparisons, labels, strict=True)
    ]
    at_reference, _ = at_mle(model, labels[0][0]).texts()
    differences = [Phrase.of(at_mle(model, difference), unit=unit) for _, _, difference in labels]
    opening, period = "The", f"up to {words.time(regression.time)}"
    if counts_from_earliest_entry(regression):
        opening, period = f"For those with no event before {earliest_entry(regression)}, the", f"from 0 {period}"
    sentence = (
        f"{opening} modelled restricted mean time free of {event_words(regression)}, {period}, is "
        f"{listing(means)}, against {at_reference} for {effect.reference}: "
        f"{'a difference' if len(labels) == 1 else 'differences'} of {with_confidence(differences, confidence_level)}"
    )
    medians = [in_posterior(model, difference) for _, _, difference in labels]
    if has_sound_posterior(model) and all(median.value is not None for median in medians):
        sentence += f", or in the posterior {with_credibility(list(map(Phrase.of, medians)), confidence_level)}"
    yield f"{sentence}."


def interval_findings(results: Results) -> Iterator[str]:
    """Yield how much is known of the times of the events, for each main model with left or interval censoring."""
    sentences = []
    for model in answering_models(results):
        counts = model.regression.intervals if model.regression else None
        if counts is None:
            continue
        kinds = {
            "known only to lie between two times": counts.interval_censored,
            "known only to have come by some time": counts.left_censored,
            "known exactly": counts.exact,
        }
        parts = listing(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        sample = counted_rows(model.regression, counts.events + counts.right_censored)
        sentences.append(f"Among {sample} there were {counted(counts.events, 'event')}: {parts}.")
    yield from dict.fromkeys(sentences)
