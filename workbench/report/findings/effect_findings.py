"""The effects that --effect names, in the sentences with which the findings open."""

import math
from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.findings.associations import REASONS
from workbench.report.names.effect_numbers import (
    Figure,
    at_mle,
    chance_of_less,
    in_posterior,
    needed_range,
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
from workbench.report.tables.effect_tables import number_needed_of
from workbench.results.main_models import best_with
from workbench.results.records.regression_results import Comparison, NamedEffect, RegressionResult
from workbench.results.records.run_results import ModelResult, Results

_MOST_LEVELS = 4  # that get a paragraph
_MOST_SUBGROUPS = 6


def effect_findings(results: Results) -> Iterator[str]:
    for column in dict.fromkeys(effect.column for model in results.models for effect in model.named_effects):
        for model in best_with(results, lambda m: any(e.column == column for e in m.named_effects)):  # noqa: B023
            assert model.regression
            if model.regression.withheld:
                continue
            first, *others = (
                _Paragraphs(model, model.regression, effect, results)
                for effect in model.named_effects
                if effect.column == column
            )
            yield from first.beside(others) if others else first.all()


class _Paragraphs:
    def __init__(self, model: ModelResult, regression: RegressionResult, effect: NamedEffect, results: Results) -> None:
        self.model, self.regression, self.effect, self.results = model, regression, effect, results
        self.level, self.quantity = level_text(results.level), main_quantity(regression, effect)
        self.outcome, self.times = effect_outcome(regression, effect), factor_of(self.quantity)
        self.percent, self.points = ("%", " percentage points") if is_in_percent(self.quantity) else ("", "")
        self.is_sampled = bool(model.posterior and model.posterior.status == "ok")

    def all(self) -> Iterator[str]:
        overall = [c for c in self.effect.comparisons if c.subgroup is None]
        for position, comparison in enumerate(overall[:_MOST_LEVELS]):
            sentences = [*(self._odds(comparison) if comparison.odds_ratio else self._means(comparison))]
            yield " ".join([*sentences, *(self._basis() if not position else ())])
        if rest := overall[_MOST_LEVELS:]:
            yield f"The table of effects has {counted(len(rest), 'more level')} of {self.effect.column}."
        if self.effect.by:
            yield " ".join([*self._subgroups(len(overall) == 1), self._interaction()])

    def beside(self, others: list["_Paragraphs"]) -> Iterator[str]:
        """Where the outcome has levels, each of which has an effect."""
        overall = [i for i, c in enumerate(self.effect.comparisons) if c.subgroup is None]
        for position in overall[:_MOST_LEVELS]:
            figures = [at_mle(own.model, own.effect.comparisons[position].difference) for own in (self, *others)]
            cells = (
                found.cell(self.times)
                if i and found.kind == figures[0].kind
                else self._with_interval(found, self.times)
                for i, found in enumerate(figures)
            )
            changes = (f"by {cell} for {own.outcome}" for own, cell in zip((self, *others), cells, strict=True))
            opening = f"For {self._subject(self.effect.comparisons[position])}, the chance in percentage points changes"
            yield " ".join([f"{opening} {listing(changes, 6)}.", *(self._basis() if not position else ())])
        if self.effect.by:
            yield f"The table of effects gives {self.effect.column} within each {self.effect.by}. {self._interaction()}"

    def _with_interval(self, found: Figure, times: float = 1.0, unit: str = "", kind: str | None = None) -> str:
        value, ends = found.texts(times)
        kind = kind or (found.kind and INTERVAL_NAMES[found.kind])
        return f"{value}{unit}" + f" ({self.level} {kind} interval {ends})" * bool(found.ends)

    def _credible(self, found: Figure, times: float = 1.0, unit: str = "") -> str:
        return self._with_interval(found, times, unit, "rescaled credible" if found.kind else "credible")

    def _subject(self, c: Comparison) -> str:
        return f"{self.effect.column} {c.level} against {self.effect.reference}"

    def _means(self, c: Comparison) -> Iterator[str]:
        model, effect, value = self.model, self.effect, value_name(self.quantity)
        before, after, difference = (at_mle(model, label) for label in (*c.reported_values, c.reported_contrast))
        what = f"{value} of {self.outcome}"
        if difference.value == 0 and not difference.ends and before.ends:
            yield f"In this model {effect.column} cannot change the {what}. To let it, add it to the first formula."
            return
        if difference.value is None or after.value is None or before.value is None:
            yield f"For {self._subject(c)}, the likelihood gives no estimate of the difference in the {what}."
        else:
            means = (mean.texts(self.times)[0] + self.percent for mean in (after, before))
            yield (
                f"For {self._subject(c)}, the {what} is {' against '.join(means)}: a difference of "
                f"{self._with_interval(difference, self.times, self.points)}{self._ratio(c)}."
            )
        estimate = model.mle.derived.get(c.reported_contrast)
        if estimate and difference.kind not in (None, "robust") and "robust" in estimate.model_fields_set:
            yield "There is no sandwich for that, so its interval takes the model at its word."
        if (needed := number_needed_of(model, c)[0]) and math.isfinite(needed.estimate or math.inf):
            yield (
                f"As a number needed to treat, that is {'one more' if (needed.estimate or 0) > 0 else 'one fewer'} "
                f"event in every {rounded_number(needed.estimate)} "
                f"({self.level} interval {needed_range(needed)})."
            )
        if self.is_sampled and (chance := chance_of_less(model, c)) is not None:
            premise = "less is better" if self.quantity.scale == "mean" else "the event is bad"
            credible = self._credible(in_posterior(model, c.reported_contrast), self.times, self.points)
            yield (
                f"The posterior puts the difference at {credible}. The probability that the {value} is lower with "
                f"{effect.column} {c.level} is {probability(chance)}: that is the probability of benefit, if {premise}."
            )

    def _ratio(self, c: Comparison) -> str:
        """A sentence leaves out a ratio of plain means on the identity link, whose zero may be arbitrary."""
        if c.ratio not in reported_labels(self.model, c) or (ratio := at_mle(self.model, c.ratio)).value is None:
            return ""
        quantity = self.regression.quantities[c.ratio]
        if quantity.scale == "mean" and self.regression.link == "identity":
            return ""
        has_same_kind = ratio.kind == at_mle(self.model, c.reported_contrast).kind
        return f", and a {measure_name(quantity)} of {ratio.cell() if has_same_kind else self._with_interval(ratio)}"

    def _odds(self, c: Comparison) -> Iterator[str]:
        mle, posterior = (find(self.model, c.odds_ratio or "") for find in (at_mle, in_posterior))
        found = "has no estimate" if mle.value is None else f"is {self._with_interval(mle)}"
        yield f"For {self._subject(c)}, the odds ratio of {self.outcome} {found}."
        if self.is_sampled and posterior.value is not None:
            yield f"The posterior puts it at {self._credible(posterior)}."

    def _basis(self) -> Iterator[str]:
        inputs = dict.fromkeys([*self.regression.predictors, *self.regression.offsets])
        others = [name for name in inputs if name != self.effect.column]
        source = f"from {quoted(self.model.name)}, " * (len(self.results.models) > 1)
        over = "the rows' own values of " + listing(others, 6) if others else ""
        averaged = ", and over ".join(filter(None, [over, "new groups" * self.regression.has_groups]))
        own = self.regression.predictors.get(self.effect.column)
        if averaged and self.regression.case_control and own and not own.modifiers and others:
            yield f"These figures are {source}adjusted for {listing(others, 6)}."
        elif averaged:
            kind = (
                "population-averaged: taken"
                if conditioning(self.regression) and not self.regression.case_control
                else "averaged"
            )
            yield f"These figures are {source}{kind} over {averaged}."
        elif source:
            yield f"These figures are {source.removesuffix(', ')}."

    def _subgroups(self, has_one_level: bool) -> Iterator[str]:
        within, by = [c for c in self.effect.comparisons if c.subgroup is not None], self.effect.by
        if not has_one_level or len(within) > _MOST_SUBGROUPS:
            yield f"The table of effects gives {self.effect.column} within each {by}."
            return
        cells = [at_mle(self.model, c.reported_contrast).cell(self.times) for c in within]
        phrases = (
            f"{'not estimated' if cell == ABSENT else cell} where {by} is {c.subgroup}"
            for c, cell in zip(within, cells, strict=True)
        )
        measure = measure_name(self.quantity) + (f" in{self.points}" if self.points else "")
        yield f"The {measure} is {listing(phrases)}."
        if self.quantity.scale not in ("rate", "odds") and (offsets := self.regression.offsets):
            yield f"Those depend on each subgroup's own {listing(offsets)}, so compare the ratios in the table."

    def _interaction(self) -> str:
        test, column, by = self.effect.interaction, self.effect.column, self.effect.by
        measure = measure_of(self.regression)
        if parts := self.effect.interaction_parts:
            measure = f"effect of {column}, with that on {listing(parts)} included,"
        if test is None and not self.regression.predictors:
            return "There is no test of interaction, since there is no maximum likelihood fit."
        if test is None:
            subject = "The main formula" if self.regression.meanings else "This model"
            return (
                f"{subject} has no interaction of {column} with {by}, so it cannot show that the effect differs "
                "between these subgroups. To test that, add their interaction to the formula."
            )
        if test.best_p is None:
            return f"The interaction of {column} with {by} was not tested: {REASONS[test.untested or 'no_maximum']}."
        verdict = "differs" if test.is_clear(self.results.level) else "is not shown to differ"
        p = phrase_of_test(test)
        if test.best_p == test.p_simulated:
            p = f"simulated {p}"
        elif test.leading and test.leading[0] != "exact":
            p = f"{INTERVAL_NAMES[test.leading[0]]} {p}"
        return f"By the test of interaction, the {measure} {verdict} between these subgroups ({p})."
