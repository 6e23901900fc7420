"""The findings and cautions of a competing event's own fit."""

from collections.abc import Iterator

from workbench.common.words import counted
from workbench.report.findings.estimate_phrases import Phrase, with_confidence
from workbench.report.findings.misfit import EVENTS_PER_PARAMETER, slope_count
from workbench.report.findings.proportionality import changing_ratios, offending_columns
from workbench.report.names.competing_words import CauseRatios
from workbench.report.names.contrast_words import contrast_subject, ratio_interval, ratio_text
from workbench.report.names.measures import adjustment_word
from workbench.report.names.model_labels import prefixed
from workbench.report.names.quantity_names import competing_event_words, message_in_words
from workbench.report.names.reported_tests import ignored_clustering
from workbench.results.main_models import answering_models
from workbench.results.records.check_results import Checks
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results

_MOST_NAMED = 4


def competing_findings(results: Results) -> Iterator[str]:
    """Yield, for each main model, the ratios of the named effects for the competing event."""
    for model in answering_models(results):
        ratios = CauseRatios.of(model)
        phrases = list(_named_ratios(ratios)) if ratios else []
        if ratios and 0 < len(phrases) <= _MOST_NAMED:
            adjusted = adjustment_word(ratios.regression)
            text = (
                f"For the competing event, {competing_event_words(ratios.regression)}, the {adjusted}cause-specific "
                f"{ratios.name} is {with_confidence(phrases, results.level)}."
            )
            yield prefixed(results, model.name, text)


def _named_ratios(ratios: CauseRatios) -> Iterator[Phrase]:
    for effect in ratios.regression.effects:
        predictor = ratios.competing.predictors.get(effect.column)
        for contrast in predictor.contrasts if predictor else ():
            ratio = ratios.at_mle(contrast)
            if ratio.value is not None:
                ends = ratio_interval(ratio.ends, ratio.ends) if ratio.ends else None
                subject = contrast_subject(ratios.regression, contrast)
                yield Phrase(ratio_text(ratio.value, ratio.ends), ends, contrast.interval_kind, subject)


def competing_cautions(model: ModelResult) -> Iterator[str]:
    """Yield what should not be trusted in the fit of the competing event, on which every risk rests too."""
    regression = model.regression
    if regression is None or regression.competing is None:
        return
    competing = regression.competing
    opening = f"In the model of the competing event, {competing_event_words(regression)}"
    if competing.mle.message:
        yield f"{opening}: {message_in_words(model, competing.mle.message)}"
    if competing.posterior and competing.posterior.message:
        yield f"{opening}, the posterior is unreliable, so the risks have none. {competing.posterior.message}"
    slopes = slope_count(regression)
    if competing.events < EVENTS_PER_PARAMETER * slopes:
        yield (
            f"{opening}, there {'is' if competing.events == 1 else 'are'} only {counted(competing.events, 'event')} "
            f"for {counted(slopes, 'coefficient')}. Expect its ratios to be too large."
        )
    if competing.mle.sandwich and not model.mle.sandwich:
        yield f"{opening}, the data call for robust standard errors. For the risks to have them too, add --robust."
    if offenders := offending_columns(competing.checks or Checks()):
        ignores = ignored_clustering(model)
        verdict = f"may not be proportional: by a test that {ignores}," if ignores else "are not proportional:"
        yield (
            f"{opening}, the hazards {verdict} {changing_ratios(regression, offenders)}. The modelled "
            "cumulative incidences rest on that model too, so compare them with the observed ones."
        )
