"""The sentences with which a report opens: the answer to its question, by maximum likelihood and in the posterior.

The question is what --effect and --derive name. With neither, it is the main model's predictors or its estimates.
"""

from collections.abc import Iterator

from workbench.common.words import capitalised, counted, listing, quoted
from workbench.report.findings.associations import Verdict, associations, interactions, verdicts
from workbench.report.findings.effect_findings import effect_answers
from workbench.report.findings.estimate_phrases import (
    Phrase,
    contrast_at_mle,
    contrast_in_posterior,
    contrast_measure,
    has_sound_posterior,
    posterior_medians,
    with_confidence,
    with_credibility,
)
from workbench.report.findings.meta_findings import heterogeneity, pooled_answer
from workbench.report.findings.model_support import standing
from workbench.report.names.contrast_words import contrast_subject
from workbench.report.names.effect_numbers import at_mle, in_posterior
from workbench.report.names.formula_words import formula_words
from workbench.report.names.meta_words import MetaWords, main_meta_analyses
from workbench.report.names.method_names import estimate_noun, estimation_name, posterior_name
from workbench.report.names.model_labels import introduced
from workbench.report.names.numbers import phrase_of_test, probability
from workbench.report.names.quantity_names import prose_name
from workbench.results.answer_quantities import MOST_QUANTITIES, arrays_holding, main_labels, select_for_answer
from workbench.results.main_models import answering_models, best_with, main_models
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_IN_ANSWER = 4  # estimates, in each of its sentences
_MOST_ESTIMATES = 6  # in a sentence beside a table


def answers(results: Results) -> list[str]:
    """Return a paragraph for each question that the run was asked."""
    metas = main_meta_analyses(results)
    pooled = [pooled_answer(results, meta) for meta in metas if meta.record.is_pooled]
    left = [heterogeneity(meta, results.level) for meta in metas if not meta.record.is_pooled]
    others = [model for model in _estimating_models(results) if not _is_pooled(model)]
    return [*pooled, *(_asked_answers(results) or [_model_answer(results, model) for model in others]), *left]


def _is_pooled(model: ModelResult) -> bool:
    meta = MetaWords.of(model)
    return meta is not None and meta.record.is_pooled


def other_estimates(results: Results) -> Iterator[str]:
    """Yield what is said of the main models' estimates beside their table, which the answer has not said."""
    is_answered_otherwise = bool(_asked_answers(results))
    for model in _estimating_models(results):
        regression = model.regression
        if regression and regression.predictors:
            paragraphs = _PredictorWriter(results, model, regression).beside_table(is_answered_otherwise)
        elif is_answered_otherwise and not _is_pooled(model):
            paragraphs = [" ".join(_estimates(results, model, _MOST_ESTIMATES))]
        else:
            paragraphs = [_estimates_left(model)]
        yield from paragraphs


def _estimating_models(results: Results) -> list[ModelResult]:
    """Return the main models or, if no model has an MLE, those that have a posterior."""
    return main_models(results) or answering_models(results)


def _asked_answers(results: Results) -> list[str]:
    names = list(dict.fromkeys(name for model in results.models for name in model.asked))
    derived = (paragraph for name in names[:_MOST_ESTIMATES] for paragraph in _asked_quantity(results, name))
    return [*filter(None, effect_answers(results)), *derived]


def _model_answer(results: Results, model: ModelResult) -> str:
    regression = model.regression
    if regression and regression.predictors:
        return " ".join(_PredictorWriter(results, model, regression).answer())
    sentences = list(_estimates(results, model, _MOST_IN_ANSWER))
    if sentences and not regression:  # a study's models are fitted for the choice among them too
        sentences += standing(results, model)
    return " ".join(sentences)


def _in_model(results: Results, model: ModelResult, sentence: str) -> str:
    """Return a sentence that begins in lower case, after the words that say which of several models it is from."""
    return f"In {introduced(model)}, {sentence}" if len(results.models) > 1 else capitalised(sentence)


def _continuing(sentence: str) -> str:
    """Return a verdict as it follows a comma. One that opens with a column's name keeps that name's case."""
    return sentence[0].lower() + sentence[1:] if sentence.startswith(("By ", "For ", "What ", "In ")) else sentence


# The quantities of --derive.


def _asked_quantity(results: Results, name: str) -> Iterator[str]:
    for model in best_with(results, lambda model: name in model.asked):
        sentences = [*_asked_mle(model, name, results.level), *_asked_posterior(model, name, results.level)]
        if sentences:
            first, *others = sentences
            yield " ".join([_in_model(results, model, first), *map(capitalised, others)])


def _asked_mle(model: ModelResult, name: str, confidence_level: float) -> Iterator[str]:
    estimate = at_mle(model, name)
    if estimate.value is None:
        return
    if name in model.truths:
        yield f"at the {estimate_noun(model)}, {name} is {'true' if estimate.value else 'false'}."
    else:
        phrases = [Phrase.of(estimate, before=f"{name} is")]
        yield f"by {_method(model, phrases)}, {with_confidence(phrases, confidence_level)}."


def _asked_posterior(model: ModelResult, name: str, confidence_level: float) -> Iterator[str]:
    summary = model.posterior.derived.get(name) if model.posterior and has_sound_posterior(model) else None
    if summary is None or summary.median is None or summary.reported_p_positive is None:
        return
    p_positive = summary.reported_p_positive
    if name in model.truths:
        rescaled = "rescaled " if summary.robust and not model.is_weighted else ""
        yield f"the {rescaled}{posterior_name(model)} probability that {name} is true is {probability(p_positive)}."
    else:
        median = with_credibility([Phrase.of(in_posterior(model, name))], confidence_level)
        sign = f", and it is above 0 with a probability of {probability(p_positive)}" if 0 < p_positive < 1 else ""
        yield f"the {posterior_name(model)} median of {name} is {median}{sign}."
    if model.mle.sandwich and not summary.robust:
        yield "that could not be rescaled to a robust standard error."


# A model with no predictors.


def _leading_labels(model: ModelResult, most: int) -> tuple[list[str], list[str]]:
    """Return the labels of a model's leading estimates, and of the rest.

    Derived quantities are what the model's author asked for, so they are given in place of a few parameters. Among
    many parameters those that are shared are hard to find, so they are given too.
    """
    estimate_of = at_mle if model.mle.parameters else in_posterior

    def estimated(labels: list[str]) -> list[str]:
        return [label for label in labels if estimate_of(model, label).value is not None]

    derived = estimated(main_labels(model, derived=True))
    parameters = estimated(main_labels(model, derived=False))
    if _has_many_estimates(model):
        shown = select_for_answer(model, derived, parameters, most).shown
    else:
        shown = (derived or parameters)[:most]
    return shown, [label for label in (*parameters, *derived, *estimated([*model.by_row])) if label not in shown]


def _has_many_estimates(model: ModelResult) -> bool:
    count = len(main_labels(model, derived=True)) + len(main_labels(model, derived=False))
    return model.regression is None and count > MOST_QUANTITIES


def _estimates(results: Results, model: ModelResult, most: int) -> Iterator[str]:
    """Yield a model's leading estimates by maximum likelihood, and then in the posterior."""
    shown, _ = _leading_labels(model, most)
    medians = [in_posterior(model, label) for label in shown] if has_sound_posterior(model) else []
    names = [f"{prose_name(model, label)} is" for label in shown]
    if shown and model.mle.parameters:
        phrases = [Phrase.of(at_mle(model, label), name) for label, name in zip(shown, names, strict=True)]
        estimates = with_confidence(phrases, results.level)
        if len(results.models) > 1:
            yield f"In {introduced(model)}, {estimates} by {_method(model, phrases)}."
        else:
            yield f"By {_method(model, phrases)}, {estimates}."
        if medians and all(median.value is not None for median in medians):
            yield posterior_medians(model, [Phrase.of(median) for median in medians], results.level)
    elif medians:
        phrases = [Phrase.of(median, name) for median, name in zip(medians, names, strict=True)]
        yield _in_model(results, model, f"by the posterior median, {with_credibility(phrases, results.level)}.")


def _estimates_left(model: ModelResult) -> str:
    """Return which of a model's many estimates the answer has left out. A few are plain to see in the table."""
    _, left = _leading_labels(model, _MOST_IN_ANSWER)
    if not left or not _has_many_estimates(model):
        return ""
    arrays = arrays_holding(model, left)
    whose = f", of {arrays}" if arrays else ""
    return f"The findings leave out {counted(len(left), 'more estimate')}{whose}."


def _method(model: ModelResult, phrases: list[Phrase]) -> str:
    kinds = {phrase.kind for phrase in phrases}
    if "reml" not in kinds or model.is_imputed:
        return estimation_name(model)
    return "REML" if len(kinds) == 1 else "REML and maximum likelihood"


# A regression's predictors.


class _PredictorWriter:
    """Writes which of a regression's predictors are associated with the outcome, and how strongly."""

    def __init__(self, results: Results, model: ModelResult, regression: RegressionResult) -> None:
        self.results = results
        self.model = model
        self.regression = regression
        self.words = formula_words(regression)
        self.verdicts = list(associations(model, regression, results.level))
        verdict_of = {
            name: verdict
            for name, verdict in verdicts(model, regression, results.level).items()
            if not regression.predictors[name].only_modifies
        }
        named = [effect.column for effect in regression.effects if effect.column in verdict_of]
        may_matter = [
            name for name in verdict_of if verdict_of[name] in (Verdict.CLEAR, Verdict.MIXED, Verdict.UNTESTED)
        ]
        self.notable = list(dict.fromkeys([*named, *may_matter]))
        # The sizes of the effects that are named or may matter are given or, if none does, those of all.
        self.sized = self.notable or [name for name in verdict_of if verdict_of[name] is Verdict.UNCLEAR]

    def answer(self) -> Iterator[str]:
        """Yield the verdicts, and the sizes of the strongest effects both ways."""
        said = " ".join(self.verdicts)
        if self._is_one_of_several:
            yield f"In {introduced(self.model)}, {_continuing(said)}" if said else f"This is {introduced(self.model)}."
        elif said:
            yield said
        yield from self._sizes(self._contrasts_that_fit(self.sized, _MOST_IN_ANSWER), with_posterior=True)

    def beside_table(self, is_answered_otherwise: bool) -> list[str]:
        """Return the paragraphs with the rest or, if the answer is to another question, with all."""
        if is_answered_otherwise:
            named = {effect.column for effect in self.regression.effects}
            source = f"The following results are from {quoted(self.model.name)}."
            said = [source, *self.verdicts] if self._is_one_of_several else list(self.verdicts)
            # A named effect that differs between subgroups has no contrast in the answer, if that has averages.
            varying = {name for name, predictor in self.regression.predictors.items() if predictor.modifiers}
            varying -= self._given_by_subgroup()
            answered_for = named if self.regression.withheld else named - varying
            names = [name for name in self.sized if name not in answered_for]
        else:
            said = []
            answered = self._contrasts_that_fit(self.sized, _MOST_IN_ANSWER)
            names = [name for name in self.sized if not any(item in answered for item in self._contrasts_of(name))]
        said += interactions(self.regression, self.results.level)
        contrasts = self._contrasts_that_fit(names, _MOST_ESTIMATES)
        sizes = [*self._sizes(contrasts, with_posterior=False), *self._without_sizes(names, contrasts)]
        return [" ".join(said), " ".join(sizes)]

    def _given_by_subgroup(self) -> set[str]:
        """Return the named effects that vary with only one column, whose subgroup analysis has the same contrasts."""
        return {
            analysis.column
            for analysis in self.model.subgroup_analyses
            for effects in analysis.subgroups
            if effects.model == "as_given"
            and not (effects.withheld or analysis.standardised)
            and self.regression.predictors[analysis.column].modifiers == (effects.by,)
        }

    @property
    def _is_one_of_several(self) -> bool:
        return len(self.results.models) > 1

    def _contrasts_of(self, name: str) -> tuple[Contrast, ...]:
        return self.regression.predictors[name].contrasts

    def _contrasts_that_fit(self, names: list[str], most: int) -> list[Contrast]:
        """Return the contrasts for which a sentence has room. A predictor is quoted in full or not at all."""
        contrasts: list[Contrast] = []
        for name in names:
            new = [contrast for contrast in self._contrasts_of(name) if contrast not in contrasts]
            if len(contrasts) + len(new) <= most:
                contrasts += new
        return contrasts

    def _sizes(self, contrasts: list[Contrast], with_posterior: bool) -> Iterator[str]:
        regression, level = self.regression, self.results.level
        estimated = [contrast for contrast in contrasts if contrast.estimate is not None]
        if estimated:
            phrases = [contrast_at_mle(regression, contrast) for contrast in estimated]
            yield f"{capitalised(contrast_measure(regression))} is {with_confidence(phrases, level)}."
            medians = [median for item in estimated if (median := contrast_in_posterior(regression, item))]
            if with_posterior and has_sound_posterior(self.model) and len(medians) == len(estimated):
                yield posterior_medians(self.model, medians, level)
        if inestimable := [contrast_subject(regression, item) for item in contrasts if item.estimate is None]:
            yield f"The data give no estimate {listing(inestimable, last='or')}."

    def _without_sizes(self, names: list[str], quoted_contrasts: list[Contrast]) -> Iterator[str]:
        """Yield how to read the sizes, and where to find those that no sentence gives."""
        predictors = self.regression.predictors
        if self.regression.described_outcome.link_scale == "log_time" and self.regression.is_time_to_event:
            yield self._time_ratio_meaning()
        yield from self._further_parameters()
        left_to_tables = [
            name
            for name in names
            if not (predictors[name].is_curve or predictors[name].is_only_further)
            and not any(contrast in quoted_contrasts for contrast in self._contrasts_of(name))
        ]
        if left_to_tables:
            yield f"For {self.words.variables(left_to_tables)}, see the tables."
        if curves := [name for name in self.notable if predictors[name].is_curve]:
            effects = "its effect" if len(curves) == 1 else "the effect of each"
            shape = "a curve" if all(predictors[name].nonlinearity for name in curves) else "a curve or a product"
            yield f"The model fits {shape} in {self.words.variables(curves)}, so no single estimate gives {effects}."
        tests = [
            f"{phrase_of_test(test)} for {self.words.variable(predictor.straight_in or '')}"
            for predictor in predictors.values()
            if (test := predictor.nonlinearity) and test.reported_p is not None
        ]
        if tests:
            yield f"The test of non-linearity gives {listing(tests)}."

    def _time_ratio_meaning(self) -> str:
        predictors = self.regression.predictors.values()
        if any(predictor.acts_on and not predictor.is_only_further for predictor in predictors):
            return "Where a column changes the shape too, early and late times have other ratios than its time ratio."
        return "With a time ratio above 1, the event comes later."

    def _further_parameters(self) -> Iterator[str]:
        """Yield a sentence for each further parameter, such as a spread, whose formula has a notable predictor."""
        predictors = self.regression.predictors
        for parameter, meaning in self.regression.meanings.items():
            acting = [
                name
                for name in self.notable
                if parameter in predictors[name].acts_on and not predictors[name].is_stratum
            ]
            if acting:
                yield (
                    f"{self.words.variables(acting)} may act on {parameter}, {meaning}: the test covers that, and the "
                    "tables have its coefficients."
                )
