"""The effects that --effect names, in the sentences with which the findings open."""

import math
from collections.abc import Iterator

from workbench.report.associations import REASONS
from workbench.report.effect_numbers import (
    Figure,
    at_mle,
    chance_of_less,
    in_posterior,
    needed_range,
    percent_factor,
    rounded_number,
)
from workbench.report.model_labels import Outline
from workbench.report.numbers import ABSENT, INTERVAL_NAMES, level_text, p_phrase, probability
from workbench.report.regression_tables import measure_of
from workbench.results.leaders import best_with
from workbench.results.records import ModelResult, Results
from workbench.results.regression import Comparison, NamedEffect, RegressionResult
from workbench.words import counted, listing, quoted

_MOST_LEVELS = 4  # that get a paragraph
_MOST_SUBGROUPS = 6


def effect_findings(results: Results) -> Iterator[str]:
    for column in dict.fromkeys(effect.column for model in results.models for effect in model.named_effects):
        for model in best_with(results, lambda m: any(e.column == column for e in m.named_effects)):  # noqa: B023
            assert model.regression
            first, *others = (
                _Paragraphs(model, model.regression, effect, results)
                for effect in model.named_effects
                if effect.column == column
            )
            if not model.regression.withheld:
                yield from first.beside(others) if others else first.all()


class _Paragraphs:
    def __init__(self, model: ModelResult, regression: RegressionResult, effect: NamedEffect, results: Results) -> None:
        self.model, self.regression, self.effect, self.results = model, regression, effect, results
        self.level, self.times = level_text(results.level), percent_factor(effect)
        self.points = " percentage points" * bool(effect.event)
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
            changes = (f"by {cell} for {own.effect.event}" for own, cell in zip((self, *others), cells, strict=True))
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
        model, effect = self.model, self.effect
        what = f"risk of {effect.event}" if effect.event else f"mean of {Outline.of(self.regression).outcome}"
        after, before, difference, ratio = (
            at_mle(model, label) for label in (c.mean, c.reference_mean, c.difference, c.ratio)
        )
        if difference.value == 0 and not difference.ends and before.ends:
            yield f"In this model {effect.column} cannot change the {what}. To let it, add it to the first formula."
            return
        if difference.value is None or after.value is None or before.value is None:
            yield f"For {self._subject(c)}, the likelihood gives no estimate of the difference in the {what}."
        else:
            means = (mean.texts(self.times)[0] + "%" * bool(effect.event) for mean in (after, before))
            yield (
                f"For {self._subject(c)}, the {what} is {' against '.join(means)}: a difference of "
                f"{self._with_interval(difference, self.times, self.points)}{self._ratio(ratio)}."
            )
        if difference.kind not in (None, "robust") and "robust" in model.mle.derived[c.difference].model_fields_set:
            yield "There is no sandwich for that, so its interval takes the model at its word."
        if (needed := c.number_needed) and math.isfinite(needed.estimate or math.inf):
            yield (
                f"As a number needed to treat, that is {'one more' if (needed.estimate or 0) > 0 else 'one fewer'} "
                f"event in every {rounded_number(needed.estimate)} "
                f"({self.level} interval {needed_range(needed)})."
            )
        if self.is_sampled and (chance := chance_of_less(model, c)) is not None:
            premise = "the event is bad" if effect.event else "less is better"
            credible = self._credible(in_posterior(model, c.difference), self.times, self.points)
            yield (
                f"The posterior puts the difference at {credible}. The probability that the "
                f"{'risk' if effect.event else 'mean'} is lower with {effect.column} {c.level} is "
                f"{probability(chance)}: that is the probability of benefit, if {premise}."
            )

    def _ratio(self, ratio: Figure) -> str:
        """A ratio of amounts that may be negative means nothing."""
        is_meant = self.effect.event or self.regression.link != "identity"
        return f", and a ratio of {ratio.cell()}" if is_meant and ratio.value is not None else ""

    def _odds(self, c: Comparison) -> Iterator[str]:
        mle, posterior = (find(self.model, c.odds_ratio or "") for find in (at_mle, in_posterior))
        found = "has no estimate" if mle.value is None else f"is {self._with_interval(mle)}"
        yield f"For {self._subject(c)}, the odds ratio of {self.effect.event} {found}."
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
            yield f"These figures are {source}averaged over {averaged}."
        elif source:
            yield f"These figures are {source.removesuffix(', ')}."

    def _subgroups(self, has_one_level: bool) -> Iterator[str]:
        within, by = [c for c in self.effect.comparisons if c.subgroup is not None], self.effect.by
        if not has_one_level or len(within) > _MOST_SUBGROUPS:
            yield f"The table of effects gives {self.effect.column} within each {by}."
            return
        is_odds = self.regression.case_control
        cells = [at_mle(self.model, c.odds_ratio or c.difference).cell(1.0 if is_odds else self.times) for c in within]
        phrases = (
            f"{'not estimated' if cell == ABSENT else cell} where {by} is {c.subgroup}"
            for c, cell in zip(within, cells, strict=True)
        )
        measure = "odds ratio" if is_odds else "difference" + " in percentage points" * bool(self.effect.event)
        yield f"The {measure} is {listing(phrases)}."
        if offsets := self.regression.offsets:
            yield f"Those depend on each subgroup's own {listing(offsets)}, so compare the ratios in the table."

    def _interaction(self) -> str:
        test, column, by = self.effect.interaction, self.effect.column, self.effect.by
        measure = measure_of(self.regression)
        if test is None and not self.regression.predictors:
            return "There is no test of interaction, since there is no maximum likelihood fit."
        if test is None:
            return (
                f"This model has no interaction of {column} with {by}, so it cannot show that the effect differs "
                f"between these subgroups. To test that, add their interaction to the formula."
            )
        if test.best_p is None:
            return f"The interaction of {column} with {by} was not tested: {REASONS[test.untested or 'no_maximum']}."
        verdict = "differs" if test.is_clear(self.results.level) else "is not shown to differ"
        p = (f"{INTERVAL_NAMES[test.leading[0]]} " if test.leading and test.leading[0] != "exact" else "") + p_phrase(
            test.best_p
        )
        return f"By the test of interaction, the {measure} {verdict} between these subgroups ({p})."


def effect_cautions(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    if regression.case_control and not model.is_partial:
        yield (
            "This is a case-control sample, so its share of events, and the intercept, come from its design. "
            "Odds ratios hold. Risks, their differences and ratios, the number needed to treat and the points score "
            "are withheld, and the checks of fit describe this sample alone."
        )
    for effect in regression.effects:
        if any(
            _is_no_risk(at_mle(model, label))
            for c in effect.comparisons
            for label in (c.mean, c.reference_mean)
            if effect.event
        ):
            yield (
                f"A risk by {effect.column}, or its interval, lies outside 0 to 100%, which this link allows. "
                "Use a logit."
            )
        unseen = [c for c in effect.comparisons if c.is_extrapolated]
        where = "lies outside the range of" if effect.is_amount else "is in none of"
        outside = f"a compared value of {effect.column} {where} the rows"
        if any(c.subgroup is None for c in unseen):
            yield f"The effect of {effect.column} is an extrapolation: {outside}."
        elif unseen:
            subgroups = listing(dict.fromkeys(c.subgroup for c in unseen), last="or")
            yield f"Where {effect.by} is {subgroups}, the effect is an extrapolation: {outside}."


def _is_no_risk(risk: Figure) -> bool:
    return any(not 0 <= value <= 1 for value in (risk.value, *(risk.ends or ())) if value is not None)
