"""The effects that --effect names: the answer with which a report opens, and the rest beside its table.

An answer gives the model's own ratio, such as a hazard ratio, where that is one number for each level. It then gives
the standardised risks or means, and last the posterior of both.
"""

import math
from collections.abc import Iterator

from workbench.common.words import capitalised, counted, listing, quoted
from workbench.report.findings.estimate_phrases import (
    Phrase,
    contrast_at_mle,
    contrast_in_posterior,
    contrast_measure,
    has_sound_posterior,
    with_confidence,
    with_credibility,
)
from workbench.report.findings.meta_findings import moderator_answer
from workbench.report.findings.subgroup_findings import standardised_subgroups
from workbench.report.findings.time_findings import restricted_mean_sentence
from workbench.report.names.effect_numbers import (
    IntervalEstimate,
    at_mle,
    chance_of_benefit,
    in_good_direction,
    in_posterior,
    needed_range,
    numbers_needed,
    rounded_number,
)
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import (
    adjustment_word,
    conditioning,
    effect_outcome,
    factor_of,
    is_in_percent,
    main_quantity,
    measure_name,
    measure_of,
    reported_labels,
    value_name,
)
from workbench.report.names.meta_words import MetaWords
from workbench.report.names.method_names import posterior_name
from workbench.report.names.model_labels import introduced
from workbench.report.names.numbers import level_text, p_phrase, phrase_of_test, probability
from workbench.report.names.observed_words import counts_from_earliest_entry
from workbench.report.names.reported_tests import interaction_tests
from workbench.results.main_models import best_with
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_LEVELS = 4  # of the effect's column, beside the reference, that sentences give
_MOST_NAMED = 6  # of covariates, or of an outcome's levels
# On any other scale, the model's own contrast is the standardised one, or is not a figure that a paper quotes.
_SCALES_OF_OWN_RATIOS = ("log_odds", "log_hazard", "log_time")


def effect_answers(results: Results) -> Iterator[str]:
    """Yield the answer for each named effect, from the best model that has it. One with no figures is empty."""
    for writer in _writers(results):
        meta = MetaWords.of_ratios(writer.model)
        if meta and writer.has_averages:
            yield moderator_answer(results, meta, writer.effect, writer.overall[:_MOST_LEVELS])
        else:
            yield " ".join(writer.answer())


def effect_findings(results: Results) -> Iterator[str]:
    """Yield the paragraphs that stand beside the table of the named effects."""
    for writer in _writers(results):
        yield from writer.beside_table()
        yield from standardised_subgroups(writer.model, writer.effect, results.level)


def _writers(results: Results) -> Iterator["_EffectWriter"]:
    for column in dict.fromkeys(effect.column for model in results.models for effect in model.named_effects):
        yield from _writers_of_column(results, column)


def _writers_of_column(results: Results, column: str) -> Iterator["_EffectWriter"]:
    def effects_in(model: ModelResult) -> list[NamedEffect]:
        return [effect for effect in model.named_effects if effect.column == column]

    for model in best_with(results, effects_in):
        assert model.regression
        yield _EffectWriter(results, model, model.regression, effects_in(model))


class _EffectWriter:
    """Writes the sentences of one named effect in one model. `effects` has one for each level of the outcome."""

    def __init__(
        self, results: Results, model: ModelResult, regression: RegressionResult, effects: list[NamedEffect]
    ) -> None:
        self.results = results
        self.model = model
        self.regression = regression
        self.effects = effects
        self.effect = effects[0]
        self.words = formula_words(regression)
        self.column = self.words.variable(self.effect.column)
        self.overall = [comparison for comparison in self.effect.comparisons if comparison.subgroup is None]
        self.has_averages = not regression.withheld and any(
            comparison.reported_contrast in regression.quantities for comparison in self.overall
        )
        self.own_ratios = self._own_ratios()

    def _own_ratios(self) -> list[Contrast]:
        """Return the model's own ratios for the compared levels, unless they are too many.

        Where they vary between rows, averages over the rows are given in their place, if there are any.
        """
        regression = self.regression
        predictor = regression.predictors.get(self.effect.column)
        if predictor is None or predictor.acts_on or not regression.ratio_name:
            return []
        candidates = self.effect.contrasts or predictor.contrasts
        contrasts = [item for item in candidates if item.estimate is not None and item.outcome is None]
        levels = [comparison.level for comparison in self.overall]
        if self.has_averages or (predictor.modifiers and not self.effect.is_amount):
            contrasts = [item for item in contrasts if item.level in levels and item.reference == self.effect.reference]
        if self.has_averages:
            is_quoted = regression.described_outcome.link_scale in _SCALES_OF_OWN_RATIOS
            if predictor.modifiers or not is_quoted or len(contrasts) != len(levels):
                return []
        return contrasts if len(contrasts) <= _MOST_LEVELS else []

    # The answer.

    def answer(self) -> Iterator[str]:
        """Yield up to three sentences: the model's own ratios, the standardised figures, and the posterior."""
        sentences = [*self._own_ratio_sentence(), *self._standardised(), *self._posterior()]
        for position, sentence in enumerate(sentences):
            if position == 0 and len(self.results.models) > 1:
                yield f"In {introduced(self.model)}, {sentence}"
            else:
                yield capitalised(sentence)

    def _own_ratio_sentence(self) -> Iterator[str]:
        predictor = self.regression.predictors.get(self.effect.column)
        if predictor and predictor.modifiers and not self.own_ratios and not self.has_averages:
            yield (
                f"the effect of {self.column} is allowed to vary with {self.words.variables(predictor.modifiers)}"
                f"{self._interaction_tests()}, so no one {measure_of(self.regression)} gives it: see the tables."
            )
        if predictor is None or not self.own_ratios:
            return
        phrases = [contrast_at_mle(self.regression, contrast) for contrast in self.own_ratios]
        overall = ""
        if predictor.modifiers:
            overall = self._interaction_tests()
        elif predictor.association.reported_p is not None and len(predictor.contrasts) == len(phrases) == 1:
            p = predictor.contrasts[0].p  # which agrees with its interval, as in the tables
            phrases = [phrases[0]._replace(test=phrase_of_test(predictor.association) if p is None else p_phrase(p))]
        elif predictor.association.reported_p is not None:
            values = "values" if self.effect.is_amount else "levels"
            overall = f" (over all its {values}, {phrase_of_test(predictor.association)})"
        yield f"{contrast_measure(self.regression)} is {with_confidence(phrases, self.results.level)}{overall}."

    def _interaction_tests(self) -> str:
        """Return the brackets with the p-values of the effect's interactions, or nothing if none was tested."""
        tests = [
            f"{phrase_of_test(test)} for the interaction {term}"
            for term, test in interaction_tests(self.regression, of=self.effect.column)
            if test.reported_p is not None
        ]
        return f" ({listing(tests, _MOST_NAMED)})" if tests else ""

    @property
    def _answered(self) -> list[Comparison]:
        """The comparisons whose standardised figures the answer gives with their intervals."""
        is_given_by_ratios = bool(self.own_ratios) and (len(self.overall) > 1 or self.regression.case_control)
        if not self.has_averages or is_given_by_ratios or len(self.effects) > 1:
            return []
        return self.overall[:_MOST_LEVELS]

    def _standardised(self) -> Iterator[str]:
        if not self.has_averages:
            return
        if len(self.effects) > 1:
            if not self.own_ratios:
                yield self._changes_in_chances(0)
        elif self.regression.case_control:
            yield from self._odds_ratios()
        elif len(self.overall) == 1:
            yield self._means(self.overall[0], is_introduced=bool(self.own_ratios))
        else:
            yield from self._means_of_every_level()

    def _odds_ratios(self) -> Iterator[str]:
        if not self._answered:
            return
        phrases = [
            Phrase.of(estimate, after=f"for {self._subject(comparison)}")
            for comparison in self._answered
            if (estimate := at_mle(self.model, comparison.reported_contrast)).value is not None
        ]
        measure = f"the {self._adjusted}odds ratio of {self._outcome}"
        if phrases:
            yield f"{measure} is {with_confidence(phrases, self.results.level)}."
        else:
            yield f"{measure} has no estimate for {self.column}."

    def _means(self, comparison: Comparison, is_introduced: bool = False) -> str:
        """Return the two standardised means or risks and their difference, in a sentence that begins in lower case."""
        reference, compared = (at_mle(self.model, label) for label in comparison.reported_values)
        difference = at_mle(self.model, comparison.reported_contrast)
        subject = "" if is_introduced else f"for {self._subject(comparison)}, "
        if difference.value == 0 and not difference.ends and reference.ends:
            return (
                f"the formula does not let {self.column} change the {self._measure}. To let it, add it to the first "
                "formula."
            )
        if difference.value is None or compared.value is None or reference.value is None:
            return f"{subject}the likelihood gives no estimate of the difference in the {self._measure}."
        phrases = [self._difference(difference, before="a difference of")]
        if not is_introduced:
            phrases += self._ratio(comparison, "a {} of")
        return (
            f"{subject}the {self._adjusted}{self._measure} is {self._value(compared)} against "
            f"{self._value(reference)}: {with_confidence(phrases, self.results.level)}."
        )

    def _means_of_every_level(self) -> Iterator[str]:
        shown = self.overall[:_MOST_LEVELS]
        labels = {self.effect.reference: shown[0].reported_values[0]}
        labels |= {comparison.level: comparison.reported_values[1] for comparison in shown}
        means = {level: at_mle(self.model, label) for level, label in labels.items()}
        differences = [at_mle(self.model, comparison.reported_contrast) for comparison in self._answered]
        if any(estimate.value is None for estimate in (*means.values(), *differences)):
            yield f"the likelihood does not give the {self._measure} at every level of {self.column}."
            return
        (reference, at_reference), *others = means.items()
        values = [f"{self._value(at_reference)} for {self.column} {reference}"]
        values += [f"{self._value(mean)} for {level}" for level, mean in others]
        sentence = f"the {self._adjusted}{self._measure} is {listing(values)}"
        if differences:
            sizes = with_confidence([self._difference(estimate) for estimate in differences], self.results.level)
            sentence += f": differences from {reference} of {sizes}"
        yield f"{sentence}."

    def _posterior(self) -> Iterator[str]:
        if not has_sound_posterior(self.model):
            return
        ratios = [median for item in self.own_ratios if (median := contrast_in_posterior(self.regression, item))]
        medians = [in_posterior(self.model, comparison.reported_contrast) for comparison in self._answered]
        phrases = []
        if ratios and len(ratios) == len(self.own_ratios):
            phrases += _introduced(measure_of(self.regression), ratios)
        if medians and all(median.value is not None for median in medians):
            name = "odds ratio" if self.regression.case_control else "difference"
            phrases += _introduced(name, [self._difference(median) for median in medians])
        if phrases:
            figures = with_credibility(phrases, self.results.level)
            yield f"the {posterior_name(self.model)} puts {figures}{self._benefit()}."

    def _benefit(self) -> str:
        """Return the clause with each level's probability of benefit, or nothing without --better."""
        scale = self.regression.described_outcome.link_scale
        if self.own_ratios and (self.regression.case_control or not self.has_averages or len(self.effects) > 1):
            chances = [
                in_good_direction(self.regression, item.p_positive, scale != "log_time") for item in self.own_ratios
            ]
            # Where events compete, a lower hazard of one need not be a lower risk of it.
            of_event = "cause-specific hazard" if self.regression.described_outcome.is_cause_specific else "risk"
            good = "outcome" if len(self.effects) > 1 else of_event
        elif self.regression.case_control or len(self.effects) > 1:
            return ""
        else:
            chances = [chance_of_benefit(self.model, item.reported_contrast) for item in self.overall[:_MOST_LEVELS]]
            good = value_name(main_quantity(self.regression, self.effect))
        known = [probability(chance) for chance in chances if chance is not None]
        if not known or len(known) < len(chances):
            return ""
        return f"; the probability of benefit (a {self.regression.better} {good}) is {listing(known)}"

    # The rest.

    def beside_table(self) -> Iterator[str]:
        """Yield the paragraphs with the standardised figures that the answer lacks, and what they are averaged over."""
        if not self.has_averages or MetaWords.of_ratios(self.model):
            return
        sentences: list[str] = []
        for position, comparison in enumerate(self.overall[:_MOST_LEVELS]):
            if len(self.effects) > 1:
                if position or self.own_ratios:
                    sentences.append(capitalised(self._changes_in_chances(position)))
            elif not self.regression.case_control:
                sentences += self._rest_of(comparison)
        if omitted := self.overall[_MOST_LEVELS:]:
            sentences.append(f"The table of effects has {counted(len(omitted), 'more level')} of {self.column}.")
        sentences += restricted_mean_sentence(self.model, self.effect, self.overall[:_MOST_LEVELS], self.results.level)
        yield " ".join([*sentences, *self._population()])

    def _rest_of(self, comparison: Comparison) -> Iterator[str]:
        if comparison not in self._answered:
            yield capitalised(self._means(comparison))
        elif self.own_ratios or len(self.overall) > 1:
            for ratio in self._ratio(comparison, f"the {self._adjusted}{{}} is"):
                yield f"For {self._subject(comparison)}, {with_confidence([ratio], self.results.level)}."
        if at_mle(self.model, comparison.reported_contrast).lacks_robust:
            yield "A model-based interval assumes that the model is right: no robust standard error exists for it."
        yield from self._number_needed(comparison)

    def _changes_in_chances(self, position: int) -> str:
        phrases = []
        for effect in self.effects:
            overall = [comparison for comparison in effect.comparisons if comparison.subgroup is None]
            difference = at_mle(self.model, overall[position].difference)
            outcome = effect_outcome(self.regression, effect)
            phrases.append(Phrase.of(difference, before="by", after=f"for {outcome}", factor=self._factor))
        changes = with_confidence(phrases[:_MOST_NAMED], self.results.level)
        more = "; the table has the other outcomes" if len(phrases) > _MOST_NAMED else ""
        return f"for {self._subject(self.overall[position])}, the chance in percentage points changes {changes}{more}."

    def _number_needed(self, comparison: Comparison) -> Iterator[str]:
        needed = numbers_needed(self.model, comparison).mle
        if needed and needed.estimate and math.isfinite(needed.estimate):
            has_more_events = needed.estimate > 0
            verb = "treat" if has_more_events == (self.regression.better == "higher") else "harm"
            yield (
                f"As a number needed to {verb}, that is {'one more' if has_more_events else 'one fewer'} event in "
                f"every {rounded_number(needed.estimate)} ({level_text(self.results.level)} CI {needed_range(needed)})."
            )

    def _population(self) -> Iterator[str]:
        """Yield which model the figures are from, and what they are adjusted for or averaged over."""
        clauses = []
        if len(self.results.models) > 1:
            clauses.append(f"from {quoted(self.model.name)}")
        if adjustment := self._adjustment():
            clauses.append(adjustment)
        if clauses:
            values = "odds ratio" if self.regression.case_control else self._value_name
            yield f"The {values}s by {self.column} are {', '.join(clauses)}."

    def _adjustment(self) -> str:
        regression = self.regression
        inputs = dict.fromkeys([*regression.predictors, *regression.offsets])
        covariates = self.words.variables((name for name in inputs if name != self.effect.column), _MOST_NAMED)
        predictor = regression.predictors.get(self.effect.column)
        if covariates and regression.case_control and predictor and not predictor.modifiers:
            return f"adjusted for {covariates}"  # the odds ratio is the same in every row
        averaged_over = []
        if covariates:
            weighted = ", with the survey's weights" if regression.survey else ""
            averaged_over.append(f"the rows' own values of {covariates}{weighted}")
        if regression.has_groups:
            averaged_over.append("new groups")
        if not averaged_over:
            return ""
        is_marginal = conditioning(regression) is not None and not regression.case_control
        averaged = "population-averaged: taken" if is_marginal else "averaged"
        return f"{averaged} over {', and over '.join(averaged_over)}"

    # Words and numbers on the scale of the standardised figures.

    def _subject(self, comparison: Comparison) -> str:
        return f"{self.column} {comparison.level} against {self.effect.reference}"

    @property
    def _adjusted(self) -> str:
        return adjustment_word(self.regression, self.effect.column)

    @property
    def _outcome(self) -> str:
        return effect_outcome(self.regression, self.effect)

    @property
    def _value_name(self) -> str:
        if self.regression.competing:
            return "cumulative incidence"
        return value_name(main_quantity(self.regression, self.effect))

    @property
    def _measure(self) -> str:
        averaged = "population-averaged " if conditioning(self.regression) else ""
        since = " (from the earliest entry)" if counts_from_earliest_entry(self.regression) else ""
        return f"{averaged}{self._value_name} of {self._outcome}{since}"

    @property
    def _factor(self) -> float:
        return factor_of(main_quantity(self.regression, self.effect))

    @property
    def _is_in_percent(self) -> bool:
        return is_in_percent(main_quantity(self.regression, self.effect))

    def _value(self, mean: IntervalEstimate) -> str:
        value, _ = mean.texts(self._factor)
        return f"{value}%" if self._is_in_percent else value

    def _difference(self, estimate: IntervalEstimate, before: str = "") -> Phrase:
        return Phrase.of(
            estimate, before, factor=self._factor, unit=" percentage points" if self._is_in_percent else ""
        )

    def _ratio(self, comparison: Comparison, opening: str) -> list[Phrase]:
        """Return a standardised ratio after `opening`, whose braces take its name, or none if it has no meaning."""
        ratio = at_mle(self.model, comparison.ratio)
        if comparison.ratio not in reported_labels(self.model, comparison) or ratio.value is None:
            return []
        quantity = self.regression.quantities[comparison.ratio]
        if quantity.scale == "mean" and self.regression.link == "identity":  # its zero may be arbitrary
            return []
        return [Phrase.of(ratio, before=opening.format(measure_name(quantity)))]


def _introduced(name: str, phrases: list[Phrase]) -> list[Phrase]:
    """Return the phrases after the words that name them all, such as "the odds ratios at"."""
    first, *others = phrases
    return [first._replace(value=f"the {name}{'s' if others else ''} at {first.value}"), *others]
