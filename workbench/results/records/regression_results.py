"""The `regression` block of a model in results.json: the facts from which the findings on a formula are written."""

from collections.abc import Iterator
from typing import Literal

from workbench.results.records import effect_results, p_value_results, predictor_results
from workbench.results.records.base import Interval, MaybeNumber, Number, Record, extended
from workbench.results.records.descriptions import (
    MEASURES,
    Measures,
    Outcome,
    ParameterDescription,
    QuantityDescription,
    Scale,
    Units,
)
from workbench.results.records.effect_results import Comparison, NamedEffect, Observed
from workbench.results.records.p_value_results import TermTest
from workbench.results.records.predictor_results import Measure, Overlap, Predictor, RiskEffect


class ScoreItem(Record):
    predictor: str
    points: dict[str, int]  # by level or band


class Score(Record):
    items: tuple[ScoreItem, ...] = ()
    risks: tuple[Number, ...] = ()  # at each total, from 0
    totals_seen: tuple[int, int] | None = None
    auc: MaybeNumber = None
    auc_lost: MaybeNumber = None
    mean_risk_gap: MaybeNumber = None  # between a fitted row's risk by the score and by the model
    largest_risk_gap: MaybeNumber = None
    message: str | None = None  # why there is no score


class SurvivalGroup(Record):
    label: str
    n: int
    events: int
    median: MaybeNumber  # by Kaplan and Meier; null where the curve stays above a half
    interval: Interval
    is_withheld: bool = False  # the median, which would rest on a risk set of one or ignore competing events


class Survival(Record):
    end: Number  # of the longest follow-up
    has_late_entry: bool = False
    by: str | None = None
    groups: tuple[SurvivalGroup, ...]  # all the rows, and then each level of that column


class TinySets(Record):
    """A factor with a coefficient for every few rows."""

    column: str
    count: int
    formula: str  # with strata() in its place


class RegressionResult(Record):
    formula: str
    family: str
    link: str
    references: dict[str, str]
    effect_references: dict[str, str] = {}  # by variable, where --effect names another than the coefficients have
    dot: tuple[str, ...] = ()  # the columns for which a dot stood
    outcome: Outcome | None = None  # an earlier format's gets these descriptions as it is opened
    units: Units | None = None
    parameters: dict[str, ParameterDescription] = {}
    quantities: dict[str, QuantityDescription] = {}  # of the named effects; one with no meaning is left out
    observed: Observed | None = None
    chosen_priors: tuple[str, ...] | None = None  # the parameters whose prior the user gave
    event: str | None = None
    ratio_name: str | None = None
    ratios: dict[str, Measure] | None = None
    terms: tuple[TermTest, ...] | None = None
    predictors: dict[str, Predictor] = {}
    overlaps: tuple[Overlap, ...] = ()
    risks: tuple[RiskEffect, ...] | None = None
    score: Score | None = None
    effects: tuple[NamedEffect, ...] = ()
    levels: tuple[str, ...] = ()  # of the outcome
    meanings: dict[str, str] = {}  # of the further parameters that have a formula
    hazard_ratios: dict[str, Measure] | None = None  # where the ratios are of times
    survival: Survival | None = None
    time: MaybeNumber = None
    withheld: str | None = None  # why the named effects are
    tiny_sets: TinySets | None = None
    case_control: bool = False
    offsets: tuple[str, ...] = ()  # the columns in them
    weights: str | None = None  # the column of frequencies
    has_groups: bool = False
    risk_rows: int | None = None  # where the risks are averaged over a sample of the rows
    has_survey_like_weights: bool = False

    @property
    def described_outcome(self) -> Outcome:
        assert self.outcome
        return self.outcome

    @property
    def gives_risks_by_a_time(self) -> bool:
        return self.time is not None and self.described_outcome.competing is None

    @property
    def reported_references(self) -> dict[str, str]:
        """By variable. That of a named effect takes the place of the coefficients' own."""
        return self.references | self.effect_references


def describe_quantities(regression: RegressionResult, are_risks: bool = True) -> dict[str, QuantityDescription]:
    """Of the named effects' figures. `are_risks` is false where a link has let a mean leave the range of a risk."""
    measures = MEASURES[regression.described_outcome.scale]
    if measures.mean == "risk" and not are_risks:
        measures = MEASURES["measurement"]
    described: dict[str, QuantityDescription] = {}
    for effect in regression.effects:
        for comparison in effect.comparisons:
            described |= _describe(effect, comparison, measures, effect.column in regression.offsets)
    return described


def _describe(
    effect: NamedEffect, c: Comparison, measures: Measures, changes_exposure: bool
) -> Iterator[tuple[str, QuantityDescription]]:
    ratio = "mean" if measures.ratio == "rate" and changes_exposure else measures.ratio
    figures: list[tuple[str | None, Literal["value", "difference", "ratio"], Scale | None, str]]
    if c.odds_ratio:
        figures = [(c.odds_ratio, "ratio", "odds", c.level)]
    else:
        figures = [
            (c.reference_rate, "value", "rate", effect.reference),
            (c.rate, "value", "rate", c.level),
            (c.rate_difference, "difference", "rate", c.level),
            (c.reference_mean, "value", measures.mean, effect.reference),
            (c.mean, "value", measures.mean, c.level),
            (c.difference, "difference", measures.mean, c.level),
            (c.ratio, "ratio", ratio, c.level),
        ]
    for label, contrast, scale, level in figures:
        if label and scale:
            description = QuantityDescription(contrast=contrast, scale=scale, column=effect.column, level=level)
            yield (
                label,
                extended(
                    description,
                    reference=None if contrast == "value" else effect.reference,
                    subgroup={} if effect.by is None or c.subgroup is None else {effect.by: c.subgroup},
                    outcome_level=effect.outcome,
                ),
            )


Untested = p_value_results.Untested  # FORWARD
PValues = p_value_results.PValues  # FORWARD
Test = p_value_results.Test  # FORWARD
TermTest = TermTest  # FORWARD
Measure = Measure  # FORWARD
RiskEffect = RiskEffect  # FORWARD
Contrast = predictor_results.Contrast  # FORWARD
Predictor = Predictor  # FORWARD
Overlap = Overlap  # FORWARD
ObservedFigure = effect_results.ObservedFigure  # FORWARD
ObservedGroup = effect_results.ObservedGroup  # FORWARD
Observed = Observed  # FORWARD
NumberNeeded = effect_results.NumberNeeded  # FORWARD
Comparison = Comparison  # FORWARD
Unexposed = effect_results.Unexposed  # FORWARD
NamedEffect = NamedEffect  # FORWARD
