"""The words of a subgroup analysis: what its figures are, and from which models. Tables and methods share them."""

from collections.abc import Iterator

from workbench.common.words import capitalised, listing
from workbench.report.names.formula_words import formula_words, needs_its_variable
from workbench.report.names.imputation_words import without_imputed_rows
from workbench.report.names.measures import (
    adjusted_for,
    conditioning,
    counted_rows,
    effect_outcome,
    measure_name,
    measure_of,
    measure_with_outcome,
)
from workbench.report.names.method_names import interval_name
from workbench.report.names.quantity_names import event_words
from workbench.report.names.reported_tests import analytic_kind, reported_p
from workbench.results.records.p_value_results import Test
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.subgroup_results import SubgroupAnalysis, SubgroupEffects, SubgroupModel, WhyNoEstimates

_MOST_NAMED = 12  # columns
_UNDER_IDENTITY = {"probability": "risk difference", "log_measurement": "ratio of geometric means"}
_WHY_WITHHELD: dict[WhyNoEstimates, str] = {
    "no_main_effect": "the main formula has no term of {effect} alone",
    "no_fit": "the model that it needs has no maximum likelihood fit",
    "no_single_ratio": "the effect of {effect} is not one number there, and there are no risks to standardise",
    "no_risks": "the follow-up of some stratum gives no risk by that time",
}


class SubgroupWords:
    """Names what one subgroup analysis of a regression holds."""

    def __init__(self, regression: RegressionResult, analysis: SubgroupAnalysis) -> None:
        self._regression = regression
        self._analysis = analysis
        self._words = formula_words(regression)
        self.effect = self._words.variable(analysis.column)

    @property
    def is_ratio(self) -> bool:
        """Whether the figures are ratios, and not differences."""
        standardised = self._analysis.standardised
        return standardised.contrast == "ratio" if standardised else bool(self._regression.ratio_name)

    @property
    def is_in_percent(self) -> bool:
        """Whether the figures are differences of risks, which are given in percentage points."""
        return not self.is_ratio and self._regression.described_outcome.scale == "probability"

    @property
    def own_measure(self) -> str:
        """The model's own measure, on whose scale an interaction is tested."""
        regression = self._regression
        outcome = regression.described_outcome
        if outcome.competing or outcome.competing_event:
            return f"cause-specific {measure_of(regression)}"
        if regression.link != "identity" or regression.ratio_name:
            return measure_of(regression)
        if regression.meta_analysis and outcome.log_base:
            return "ratio of ratios"
        return _UNDER_IDENTITY.get(outcome.scale, "difference in means")

    @property
    def measure(self) -> str:
        """What the figures are, such as "hazard ratio" or "standardised risk ratio"."""
        standardised = self._analysis.standardised
        if standardised is None:
            return self.own_measure
        if standardised.scale == "geometric_mean" and self._regression.meta_analysis:
            return f"standardised {self.own_measure}"
        # To a clinical reader, a standardised difference in means is one in standard deviations.
        is_of_means = standardised.scale == "mean" and standardised.contrast == "difference"
        return f"{'marginal' if is_of_means else 'standardised'} {measure_name(standardised)}"

    @property
    def measure_with_outcome(self) -> str:
        """The measure with what it is of, such as "hazard ratio of death"."""
        regression = self._regression
        if self._analysis.standardised:
            effect = next(effect for effect in regression.effects if effect.column == self._analysis.column)
            return f"{self.measure} of {effect_outcome(regression, effect)}"
        if self.is_ratio:
            return measure_with_outcome(regression)
        return f"{self.measure} of {event_words(regression) or self._words.outcome}"

    def column(self, effects: SubgroupEffects) -> str:
        """Return the name of the column that makes these subgroups."""
        return self._words.variable(effects.by or "")

    def arm(self, level: str) -> str:
        """Return an arm's name. A level such as 1 or yes says nothing without its column."""
        return f"{self.effect} {level}" if needs_its_variable(level) else level

    def favoured(self, level: str) -> tuple[str, str] | None:
        """Return the arms that a low and a high figure favour, if --better says which way is good."""
        regression = self._regression
        if regression.better is None:
            return None
        is_of_times = regression.described_outcome.link_scale == "log_time" and regression.is_time_to_event
        rises_with_outcome = not is_of_times or self._analysis.standardised is not None
        arms = self.arm(level), self.arm(self._analysis.reference)
        return arms if (regression.better == "lower") == rises_with_outcome else (arms[1], arms[0])

    # Where the figures come from.

    def sources(self) -> Iterator[str]:
        """Yield the sentences that say which model gave each column's estimates, and the overall one."""
        if added := self._columns_from("interaction_added"):
            one_at_a_time = ", one at a time" if len(added) > 1 else ""
            yield (
                f"For the subgroups of {listing(added, _MOST_NAMED)}{one_at_a_time}, the model was fitted again with "
                f"that variable as a factor and its interaction with {self.effect}."
            )
        if split := self._columns_from("strata_added"):
            yield (
                f"For the subgroups of {listing(split, _MOST_NAMED)}, the model was fitted again with its strata split "
                "by that variable, which gives no test of interaction."
            )
        if own := self._columns_from("as_given"):
            yield (
                f"The estimates by {listing(own, _MOST_NAMED)} are from the model as specified, which lets the effect "
                f"of {self.effect} differ between those subgroups."
            )
        overall = self._analysis.overall
        if overall.model == "interactions_dropped":
            yield f"The overall estimate is from the model fitted again without the interactions of {self.effect}."
        elif not overall.withheld and (added or split):
            yield "The overall estimate is from the model as specified."

    def _columns_from(self, source: SubgroupModel) -> list[str]:
        subgroups = self._analysis.subgroups
        return [self.column(effects) for effects in subgroups if effects.model == source and not effects.withheld]

    def meaning(self) -> Iterator[str]:
        """Yield what the figures are adjusted for or averaged over."""
        analysis, regression = self._analysis, self._regression
        if regression.propensity:
            yield "The propensity weights are those of all the rows, and balance within a subgroup was not checked."
        if analysis.standardised:
            yield f"Each {self.measure} is averaged over its subgroup's own rows."
            return
        if covariates := adjusted_for(regression, analysis.column):
            yield f"The estimates are adjusted for {self._words.variables(covariates, _MOST_NAMED)}."
        if condition := conditioning(regression):
            yield f"The {self.measure}s are {condition}."

    def tests(self) -> Iterator[str]:
        """Yield how the interactions were tested."""
        analysis = self._analysis
        tests = [each.interaction for each in analysis.subgroups if each.interaction]
        methods = dict.fromkeys(_test_name(test) for test in tests if test.reported_p is not None)
        if not methods:
            return
        sentence = f"Each p for interaction is from {listing(methods, last='or')}"
        # The test takes in every level, also those that --effect does not compare.
        levels = {
            contrast.level for contrast in self._regression.predictors[analysis.column].contrasts if contrast.level
        }
        if len(levels | {effect.level for effect in analysis.overall.effects}) > 1:
            sentence += f", over all the levels of {self.effect}"
        if analysis.standardised and self._regression.link != "identity":
            sentence += f", on the scale of the {self.own_measure}"
        yield f"{sentence}, with no adjustment for multiplicity." if len(tests) > 1 else f"{sentence}."

    def gaps(self) -> Iterator[str]:
        """Yield which rows are in no subgroup of a column, and why any estimates are lacking."""
        subgroups = self._analysis.subgroups
        missing = [
            f"{self.column(each)} ({counted_rows(self._regression, each.missing)})"
            for each in subgroups
            if each.missing
        ]
        if missing:
            yield f"Those with no value of {listing(missing, _MOST_NAMED, 'or')} are left out of its subgroups only."
        columns = [self._analysis.column, *(each.by for each in subgroups if each.by)]
        yield from without_imputed_rows(self._regression, columns, "The counts, unlike the estimates,")
        for effects in (*subgroups, self._analysis.overall):
            if effects.withheld:
                subject = f"no estimate by {self.column(effects)}" if effects.by else "no overall estimate"
                yield capitalised(f"there is {subject}: {_WHY_WITHHELD[effects.withheld].format(effect=self.effect)}.")


def _test_name(test: Test) -> str:
    if reported_p(test).method == "simulated":
        return "a simulated likelihood ratio test"
    kind = analytic_kind(test)
    is_pooled = test.df_pooled is not None
    pooled = "pooled " if is_pooled else ""
    if kind == "lr":
        return f"a {pooled}likelihood ratio test"
    if kind == "exact":
        return "a pooled Wald test" if is_pooled else "an F test"
    if kind == "robust":
        return f"a {pooled}Wald test with robust standard errors"
    return f"a {pooled}{interval_name(kind)} test"
