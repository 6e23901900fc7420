"""The `regression` block of a model in results.json: the facts from which the findings on a formula are written."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from workbench.results.records.base import Interval, MaybeNumber, Number, Record, extended
from workbench.results.records.descriptions import (
    MEASURES,
    Measures,
    Outcome,
    ParameterDescription,
    QuantityDescription,
    ReferenceSource,
    Scale,
    Units,
)
from workbench.results.records.effect_results import Comparison, NamedEffect, Observed
from workbench.results.records.imputation_results import CompleteCases
from workbench.results.records.meta_results import MetaAnalysis
from workbench.results.records.observed_results import ObservedTimes
from workbench.results.records.p_value_results import TermTest
from workbench.results.records.predictor_results import Measure, Overlap, Predictor, RiskEffect
from workbench.results.records.subgroup_results import SubgroupAnalysis
from workbench.results.records.time_results import CompetingFit, IntervalCounts
from workbench.results.records.weight_results import Propensity, Survey


class ScoreItem(Record):
    """One predictor's part in a points score."""

    predictor: str
    points: dict[str, int]  # by level or band


class Score(Record):
    """A points score that approximates a logistic regression."""

    items: tuple[ScoreItem, ...] = ()
    risks: tuple[Number, ...] = ()  # at each total, from 0
    totals_seen: tuple[int, int] | None = None  # the least and the greatest among the fitted rows
    auc: MaybeNumber = None
    auc_lost: MaybeNumber = None  # the model's own AUC, less the score's
    mean_risk_gap: MaybeNumber = None  # between a fitted row's risk by the score and by the model
    largest_risk_gap: MaybeNumber = None
    message: str | None = None  # why there is no score


class SurvivalGroup(ObservedTimes):
    """The observed survival of some rows."""

    label: str
    n: int
    events: int
    median: MaybeNumber  # of the Kaplan–Meier curve; null where the curve stays above a half
    interval: Interval  # of the median
    is_withheld: bool = False  # the median, which would rest on a risk set of one or ignore competing events


class Survival(Record):
    """The observed survival, which rests on no model."""

    end: Number  # of the longest follow-up
    has_late_entry: bool = False
    by: str | None = None
    groups: tuple[SurvivalGroup, ...]  # all the rows, and then each level of that column


class FollowUpTotals(Record):
    """What is known of the follow-up without its curves."""

    n: int
    events: int
    end: Number  # of the longest
    has_late_entry: bool = False


class TinySets(Record):
    """A factor with a coefficient for every few rows."""

    column: str
    count: int
    formula: str  # with strata() in its place


class RegressionResult(Record):
    """What a formula's model says, beyond the estimates that any model has."""

    formula: str
    family: str
    link: str
    references: dict[str, str]  # by variable, the reference level of its coefficients
    effect_references: dict[str, str] = {}  # by variable, where --effect names another than the coefficients have
    reference_sources: dict[str, ReferenceSource] = {}  # by column
    labels: dict[str, str] = {}  # what columns, and parts of the formula, are called in words
    better: Literal["lower", "higher"] | None = None  # which way the outcome is good
    dot: tuple[str, ...] = ()  # the columns for which a dot stood
    outcome: Outcome | None = None  # an earlier format's gets these descriptions as it is opened
    units: Units | None = None
    parameters: dict[str, ParameterDescription] = {}
    quantities: dict[str, QuantityDescription] = {}  # of the named effects; one with no meaning is left out
    observed: Observed | None = None
    chosen_priors: tuple[str, ...] | None = None  # the parameters whose prior the user gave
    event: str | None = None  # what counts as the event, of a binary outcome or of a time
    ratio_name: str | None = None  # what an exponentiated coefficient is, such as an odds ratio
    ratios: dict[str, Measure] | None = None  # those exponentiated coefficients
    terms: tuple[TermTest, ...] | None = None
    predictors: dict[str, Predictor] = {}
    overlaps: tuple[Overlap, ...] = ()
    risks: tuple[RiskEffect, ...] | None = None
    score: Score | None = None
    effects: tuple[NamedEffect, ...] = ()
    subgroup_analyses: tuple[SubgroupAnalysis, ...] = ()
    levels: tuple[str, ...] = ()  # of the outcome
    meanings: dict[str, str] = {}  # of the further parameters that have a formula
    hazard_ratios: dict[str, Measure] | None = None  # where the ratios are of times
    survival: Survival | None = None
    intervals: IntervalCounts | None = None  # in its place, under left or interval censoring
    follow_up: FollowUpTotals | None = None  # in its place, where the table stayed in its files
    competing: CompetingFit | None = None
    meta_analysis: MetaAnalysis | None = None  # under --se
    time: MaybeNumber = None  # by which the risks are given
    withheld: str | None = None  # why the named effects are null
    tiny_sets: TinySets | None = None
    case_control: bool = False
    offsets: tuple[str, ...] = ()  # the columns in them
    weights: str | None = None  # the column of frequencies
    survey: Survey | None = None
    propensity: Propensity | None = None
    imputed: tuple[str, ...] = ()  # its columns that have imputed values, which no observed figure counts
    has_imputed_outcome: bool = False
    complete_cases: CompleteCases | None = None
    has_groups: bool = False  # whether it has random effects
    risk_rows: int | None = None  # where the risks are averaged over a sample of the rows
    has_survey_like_weights: bool = False

    @property
    def described_outcome(self) -> Outcome:
        """The outcome's description, which every run has once it is opened."""
        assert self.outcome
        return self.outcome

    @property
    def lacks_time(self) -> bool:
        """Whether the outcome is a time to an event, and no time was named by which to give its risk."""
        return self.is_time_to_event and self.time is None and self.described_outcome.competing is None

    @property
    def is_time_to_event(self) -> bool:
        """Whether the outcome is written Surv(...)."""
        return self.follow_up_totals is not None or self.intervals is not None

    @property
    def follow_up_totals(self) -> FollowUpTotals | None:
        """Those of a time to an event, unless it has left or interval censoring."""
        if self.survival is None:
            return self.follow_up
        everyone, end, has_late_entry = self.survival.groups[0], self.survival.end, self.survival.has_late_entry
        return FollowUpTotals(n=everyone.n, events=everyone.events, end=end, has_late_entry=has_late_entry)

    @property
    def gives_risks_by_a_time(self) -> bool:
        """Whether a time was named, and no other event may compete with the outcome."""
        return self.time is not None and self.described_outcome.competing is None

    @property
    def reported_references(self) -> dict[str, str]:
        """Each variable's reference level. That of a named effect takes the place of the coefficients' own."""
        return self.references | self.effect_references


def describe_quantities(regression: RegressionResult, are_risks: bool = True) -> dict[str, QuantityDescription]:
    """Return the description of each figure of the named effects that has a meaning, by its name.

    `are_risks` is false where a link has let a mean leave the range of a risk.
    """
    measures = MEASURES[regression.described_outcome.scale]
    if measures.mean == "risk" and not are_risks:
        measures = MEASURES["measurement"]
    described: dict[str, QuantityDescription] = {}
    for effect in regression.effects:
        for comparison in effect.comparisons:
            described |= _describe(effect, comparison, measures, effect.column in regression.offsets)
    return described


class _Figure(NamedTuple):
    label: str | None  # None if the comparison lacks it
    contrast: Literal["value", "difference", "ratio"]
    scale: Scale | None  # None if it has no meaning
    level: str


def _figures(effect: NamedEffect, comparison: Comparison, measures: Measures, changes_exposure: bool) -> list[_Figure]:
    level = comparison.level
    if comparison.odds_ratio:
        return [_Figure(comparison.odds_ratio, "ratio", "odds", level)]
    # Where the column is in the offset, a ratio of means is no ratio of rates.
    ratio_scale = "mean" if measures.ratio == "rate" and changes_exposure else measures.ratio
    return [
        _Figure(comparison.reference_rate, "value", "rate", effect.reference),
        _Figure(comparison.rate, "value", "rate", level),
        _Figure(comparison.rate_difference, "difference", "rate", level),
        _Figure(comparison.reference_mean, "value", measures.mean, effect.reference),
        _Figure(comparison.mean, "value", measures.mean, level),
        _Figure(comparison.difference, "difference", measures.mean, level),
        _Figure(comparison.ratio, "ratio", ratio_scale, level),
        _Figure(comparison.reference_rmst, "value", "restricted_mean", effect.reference),
        _Figure(comparison.rmst, "value", "restricted_mean", level),
        _Figure(comparison.rmst_difference, "difference", "restricted_mean", level),
    ]


def _describe(
    effect: NamedEffect, comparison: Comparison, measures: Measures, changes_exposure: bool
) -> Iterator[tuple[str, QuantityDescription]]:
    subgroup = {}
    if comparison.by is not None and comparison.subgroup is not None:
        subgroup = {comparison.by: comparison.subgroup}
    for label, contrast, scale, level in _figures(effect, comparison, measures, changes_exposure):
        if label and scale:
            description = QuantityDescription(contrast=contrast, scale=scale, column=effect.column, level=level)
            reference = None if contrast == "value" else effect.reference
            yield label, extended(description, reference=reference, subgroup=subgroup, outcome_level=effect.outcome)
