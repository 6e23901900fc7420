"""The effects that --effect names, in the paragraphs with which the findings open."""

import math
from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.findings.associations import WHY_UNTESTED
from workbench.report.names.effect_numbers import (
    IntervalEstimate,
    at_mle,
    chance_of_less,
    in_posterior,
    needed_range,
    numbers_needed,
    rounded_number,
)
from workbench.report.names.measures import (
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
from workbench.report.names.numbers import ABSENT, INTERVAL_NAMES, level_text, phrase_of_test, probability
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.results.main_models import best_with
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import Test
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_LEVELS = 4  # of the effect's column that get a paragraph
_MOST_SUBGROUPS = 6  # in a sentence
_MOST_NAMED = 6  # of covariates, or of an outcome's levels


def effect_findings(results: Results) -> Iterator[str]:
    """Yield the paragraphs of each named effect, from the best model that has it."""
    for column in dict.fromkeys(effect.column for model in results.models for effect in model.named_effects):
        yield from _paragraphs_of_column(results, column)


def _paragraphs_of_column(results: Results, column: str) -> Iterator[str]:
    def effects_in(model: ModelResult) -> list[NamedEffect]:
        return [effect for effect in model.named_effects if effect.column == column]

    for model in best_with(results, effects_in):
        assert model.regression
        if model.regression.withheld:
            continue
        effects = effects_in(model)
        writer = _EffectWriter(results, model, model.regression, effects[0])
        if len(effects) == 1:
            yield from writer.paragraphs()
        else:
            yield from writer.paragraphs_by_outcome_level(effects)


class _EffectWriter:
    """Writes the sentences of one named effect in one model."""

    def __init__(self, results: Results, model: ModelResult, regression: RegressionResult, effect: NamedEffect) -> None:
        self.results = results
        self.model = model
        self.regression = regression
        self.effect = effect
        self.coverage = level_text(results.level)
        self.quantity = main_quantity(regression, effect)
        self.outcome = effect_outcome(regression, effect)
        self.factor = factor_of(self.quantity)
        self.value_unit = "%" if is_in_percent(self.quantity) else ""
        self.difference_unit = " percentage points" if is_in_percent(self.quantity) else ""
        self.has_posterior = bool(model.posterior and model.posterior.status == "ok")

    def paragraphs(self) -> Iterator[str]:
        """Yield a paragraph for each level's comparison with the reference, and one for the subgroups."""
        overall = [comparison for comparison in self.effect.comparisons if comparison.subgroup is None]
        for position, comparison in enumerate(overall[:_MOST_LEVELS]):
            sentences = list(self._odds_ratio(comparison) if comparison.odds_ratio else self._means(comparison))
            if position == 0:
                sentences += self._population()
            yield " ".join(sentences)
        if omitted := overall[_MOST_LEVELS:]:
            yield f"The table of effects has {counted(len(omitted), 'more level')} of {self.effect.column}."
        if self.effect.by:
            yield " ".join([*self._subgroups(has_one_comparison=len(overall) == 1), self._interaction()])

    def paragraphs_by_outcome_level(self, effects: list[NamedEffect]) -> Iterator[str]:
        """Yield the paragraphs for an outcome with several levels. `effects` has this column's effect on each."""
        overall = [i for i, comparison in enumerate(self.effect.comparisons) if comparison.subgroup is None]
        for position in overall[:_MOST_LEVELS]:
            sentences = [self._changes_in_chances(effects, position)]
            if position == 0:
                sentences += self._population()
            yield " ".join(sentences)
        if self.effect.by:
            yield f"{self._see_table_of_subgroups()} {self._interaction()}"

    def _changes_in_chances(self, effects: list[NamedEffect], position: int) -> str:
        differences = [at_mle(self.model, effect.comparisons[position].difference) for effect in effects]
        changes: list[str] = []
        for effect, difference in zip(effects, differences, strict=True):
            if changes and difference.kind == differences[0].kind:  # that kind of interval has just been named
                size = difference.cell(self.factor)
            else:
                size = self._with_interval(difference, self.factor)
            changes.append(f"by {size} for {effect_outcome(self.regression, effect)}")
        subject = self._subject(self.effect.comparisons[position])
        return f"For {subject}, the chance in percentage points changes {listing(changes, _MOST_NAMED)}."

    def _with_interval(
        self, estimate: IntervalEstimate, factor: float = 1.0, unit: str = "", kind: str | None = None
    ) -> str:
        value, ends = estimate.texts(factor)
        if not estimate.ends:
            return f"{value}{unit}"
        if kind is None and estimate.kind:
            kind = INTERVAL_NAMES[estimate.kind]
        return f"{value}{unit} ({self.coverage} {kind} interval {ends})"

    def _with_credible_interval(self, estimate: IntervalEstimate, factor: float = 1.0, unit: str = "") -> str:
        return self._with_interval(estimate, factor, unit, "rescaled credible" if estimate.kind else "credible")

    def _subject(self, comparison: Comparison) -> str:
        return f"{self.effect.column} {comparison.level} against {self.effect.reference}"

    def _means(self, comparison: Comparison) -> Iterator[str]:
        """Yield the two standardised means or risks, their difference, and what follows from it."""
        reference, compared = (at_mle(self.model, label) for label in comparison.reported_values)
        difference = at_mle(self.model, comparison.reported_contrast)
        subject = self._subject(comparison)
        measure = f"{value_name(self.quantity)} of {self.outcome}"
        if difference.value == 0 and not difference.ends and reference.ends:
            yield (
                f"In this model {self.effect.column} cannot change the {measure}. To let it, add it to the first "
                "formula."
            )
            return
        if difference.value is None or compared.value is None or reference.value is None:
            yield f"For {subject}, the likelihood gives no estimate of the difference in the {measure}."
        else:
            yield (
                f"For {subject}, the {measure} is {self._value(compared)} against {self._value(reference)}: a "
                f"difference of {self._with_interval(difference, self.factor, self.difference_unit)}"
                f"{self._ratio_clause(comparison)}."
            )
        estimate = self.model.mle.derived.get(comparison.reported_contrast)
        if estimate and estimate.reported and estimate.reported.lacks_robust:
            yield "There is no robust standard error for that, so its interval assumes that the model is right."
        yield from self._number_needed(comparison)
        yield from self._posterior_difference(comparison)

    def _value(self, mean: IntervalEstimate) -> str:
        value, _ = mean.texts(self.factor)
        return value + self.value_unit

    def _ratio_clause(self, comparison: Comparison) -> str:
        ratio = at_mle(self.model, comparison.ratio)
        if comparison.ratio not in reported_labels(self.model, comparison) or ratio.value is None:
            return ""
        quantity = self.regression.quantities[comparison.ratio]
        if quantity.scale == "mean" and self.regression.link == "identity":  # its zero may be arbitrary
            return ""
        has_same_kind = ratio.kind == at_mle(self.model, comparison.reported_contrast).kind
        return f", and a {measure_name(quantity)} of {ratio.cell() if has_same_kind else self._with_interval(ratio)}"

    def _number_needed(self, comparison: Comparison) -> Iterator[str]:
        needed = numbers_needed(self.model, comparison).mle
        if needed and needed.estimate and math.isfinite(needed.estimate):
            yield (
                f"As a number needed to treat, that is {'one more' if needed.estimate > 0 else 'one fewer'} event in "
                f"every {rounded_number(needed.estimate)} ({self.coverage} interval {needed_range(needed)})."
            )

    def _posterior_difference(self, comparison: Comparison) -> Iterator[str]:
        chance = chance_of_less(self.model, comparison)
        if not self.has_posterior or chance is None:
            return
        difference = in_posterior(self.model, comparison.reported_contrast)
        size = self._with_credible_interval(difference, self.factor, self.difference_unit)
        premise = "less is better" if self.quantity.scale == "mean" else "the event is bad"
        yield (
            f"The posterior puts the difference at {size}. The probability that the {value_name(self.quantity)} is "
            f"lower with {self.effect.column} {comparison.level} is {probability(chance)}: that is the probability of "
            f"benefit, if {premise}."
        )

    def _odds_ratio(self, comparison: Comparison) -> Iterator[str]:
        assert comparison.odds_ratio
        mle = at_mle(self.model, comparison.odds_ratio)
        predicate = "has no estimate" if mle.value is None else f"is {self._with_interval(mle)}"
        yield f"For {self._subject(comparison)}, the odds ratio of {self.outcome} {predicate}."
        posterior = in_posterior(self.model, comparison.odds_ratio)
        if self.has_posterior and posterior.value is not None:
            yield f"The posterior puts it at {self._with_credible_interval(posterior)}."

    def _population(self) -> Iterator[str]:
        """Yield which model the figures are from, and what they are adjusted for or averaged over."""
        clauses = []
        if len(self.results.models) > 1:
            clauses.append(f"from {quoted(self.model.name)}")
        if adjustment := self._adjustment():
            clauses.append(adjustment)
        if clauses:
            yield f"These estimates are {', '.join(clauses)}."

    def _adjustment(self) -> str:
        regression = self.regression
        inputs = dict.fromkeys([*regression.predictors, *regression.offsets])
        covariates = listing((name for name in inputs if name != self.effect.column), _MOST_NAMED)
        predictor = regression.predictors.get(self.effect.column)
        if covariates and regression.case_control and predictor and not predictor.modifiers:
            return f"adjusted for {covariates}"  # the odds ratio is the same in every row
        averaged_over = []
        if covariates:
            averaged_over.append(f"the rows' own values of {covariates}")
        if regression.has_groups:
            averaged_over.append("new groups")
        if not averaged_over:
            return ""
        is_marginal = conditioning(regression) is not None and not regression.case_control
        averaged = "population-averaged: taken" if is_marginal else "averaged"
        return f"{averaged} over {', and over '.join(averaged_over)}"

    def _see_table_of_subgroups(self) -> str:
        return f"The table of effects gives {self.effect.column} within each {self.effect.by}."

    def _subgroups(self, has_one_comparison: bool) -> Iterator[str]:
        within = [comparison for comparison in self.effect.comparisons if comparison.subgroup is not None]
        if not has_one_comparison or len(within) > _MOST_SUBGROUPS:
            yield self._see_table_of_subgroups()
            return
        phrases = []
        for comparison in within:
            size = at_mle(self.model, comparison.reported_contrast).cell(self.factor)
            phrases.append(
                f"{'not estimated' if size == ABSENT else size} where {self.effect.by} is {comparison.subgroup}"
            )
        measure = measure_name(self.quantity)
        if self.difference_unit:
            measure += f" in{self.difference_unit}"
        yield f"The {measure} is {listing(phrases)}."
        offsets = self.regression.offsets
        if offsets and self.quantity.scale not in ("rate", "odds"):
            yield f"Those depend on each subgroup's own {listing(offsets)}, so compare the ratios in the table."

    def _interaction(self) -> str:
        """Return the test of whether the effect differs between the subgroups, or why there is none."""
        test = self.effect.interaction
        pair = f"{self.effect.column} with {self.effect.by}"
        if test is None and not self.regression.predictors:
            return "There is no test of interaction, since there is no maximum likelihood fit."
        if test is None:
            subject = "The main formula" if self.regression.meanings else "This model"
            return (
                f"{subject} has no interaction of {pair}, so it cannot show that the effect differs between these "
                "subgroups. To test that, add their interaction to the formula."
            )
        if test.reported_p is None:
            return f"The interaction of {pair} was not tested: {WHY_UNTESTED[test.untested or 'no_maximum']}."
        measure = measure_of(self.regression)
        if parts := self.effect.interaction_parts:
            measure = f"effect of {self.effect.column}, with that on {listing(parts)} included,"
        verdict = "differs" if test.is_clear(self.results.level) else "is not shown to differ"
        return f"By the test of interaction, the {measure} {verdict} between these subgroups ({_p_with_method(test)})."


def _p_with_method(test: Test) -> str:
    p = phrase_of_test(test)
    if reported_p(test).method == "simulated":
        return f"simulated {p}"
    kind = analytic_kind(test)
    return p if kind in ("lr", "exact") else f"{INTERVAL_NAMES[kind]} {p}"
