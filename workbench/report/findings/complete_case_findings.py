"""What is said of the complete cases beside the pooled result: the named effect in them, and any discrepancy."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.estimate_phrases import contrast_at_mle, with_confidence
from workbench.report.names.contrast_words import contrast_label
from workbench.report.names.measures import adjustment_word, qualified_measure
from workbench.report.names.model_labels import prefixed
from workbench.results.main_models import answering_models
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results

_MOST_NAMED = 4


def complete_case_findings(results: Results) -> Iterator[str]:
    """Yield each main model's contrasts of its named effects, as the complete cases give them."""
    for model in answering_models(results):
        regression = model.regression
        plain = regression.complete_cases if regression else None
        if regression is None or plain is None or plain.status != "ok":
            continue
        named = {effect.column for effect in regression.effects}
        contrasts = [each for each in plain.contrasts if each.variable in named and each.estimate is not None]
        if 0 < len(contrasts) <= _MOST_NAMED:
            estimates = with_confidence([contrast_at_mle(regression, each) for each in contrasts], results.level)
            measure = adjustment_word(regression) + qualified_measure(regression)
            text = f"In the {counted(plain.rows, 'complete row')} alone, the {measure} is {estimates}."
            yield prefixed(results, model.name, text)


def complete_case_cautions(model: ModelResult, confidence_level: float) -> Iterator[str]:
    """Yield the caution that the complete cases and the pooled tables tell different stories."""
    regression = model.regression
    plain = regression.complete_cases if regression else None
    if regression is None or plain is None or not plain.discrepant:
        return
    furthest, *others = plain.discrepant
    contrasts = (contrast for predictor in regression.predictors.values() for contrast in predictor.contrasts)
    pooled = next(contrast for contrast in contrasts if contrast.key == furthest.key)
    after = with_confidence([contrast_at_mle(regression, pooled)], confidence_level)
    before = with_confidence([contrast_at_mle(regression, furthest)._replace(after="")], confidence_level)
    sentences = [
        f"The result depends on how the missing values are handled. The pooled {qualified_measure(regression)} is "
        f"{after}, but in the {counted(plain.rows, 'complete row')} it is {before}, which is further off than chance "
        "explains."
    ]
    if others:
        names = listing((f"“{contrast_label(regression, contrast)}”" for contrast in others), _MOST_NAMED)
        sentences.append(f"The same holds for {names}.")
    sentences.append(
        "Either the complete rows are a biased sample, which imputation corrects, or an assumption of the imputation "
        "fails. Report both."
    )
    yield " ".join(sentences)
