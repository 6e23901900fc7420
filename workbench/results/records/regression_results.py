"""What results.json holds of a formula's model: the facts from which its findings are written.

The data's own figures, which rest on no model.
"""

from collections.abc import Iterator
from typing import Literal

from workbench.results.records.base import Interval, IntervalKind, MaybeNumber, Number, Record, extended
from workbench.results.records.descriptions import (
    MEASURES,
    Measures,
    Outcome,
    ParameterDescription,
    QuantityDescription,
    Scale,
    Units,
)
from workbench.results.records.reported import ReportedTest


class ObservedFigure(Record):
    estimate: MaybeNumber
    se: MaybeNumber = None
    interval: Interval | None = None


class ObservedGroup(Record):
    """The rows at one value of a named effect's column."""

    column: str
    level: str
    n: int
    units: Units
    events: int | None = None
    person_time: MaybeNumber = None  # of follow-up, or the sum of exp(offset)
    at_risk: int | None = None  # at the time of the risks
    censored: int | None = None  # before that time
    risk: ObservedFigure | None = None  # by Kaplan and Meier


class Observed(Record):
    groups: dict[str, ObservedGroup] = {}  # by column=level
    figures: dict[str, ObservedFigure] = {}  # under the names of their modelled counterparts in `derived`


type Untested = Literal[
    "bounded_prior",
    "collinear",
    "no_maximum",
    "too_many",
    "not_saved",
    "no_sandwich",
    "margins",
    "no_groups_left",
    "too_few_events",
]


class Measure(Record):
    """A ratio or a difference, by maximum likelihood and in the posterior."""

    estimate: MaybeNumber
    interval: Interval | None
    posterior_median: MaybeNumber = None
    posterior_interval: Interval | None = None


class RiskEffect(Record):
    predictor: str
    change: str
    difference: Measure
    ratio: Measure


class PValues(Record):
    """Those that may be reported in place of the χ² p-value, in order of preference, and the one that is."""

    p_robust: MaybeNumber = None  # Wald's, where the sandwich leads
    p_reml: MaybeNumber = None
    p_exact: MaybeNumber = None
    p_adjusted: MaybeNumber = None  # for the number of groups
    df_denominator: MaybeNumber = None  # of the F behind p_reml or p_adjusted
    reported: ReportedTest | None = None  # unless there is no test

    @property
    def is_robust(self) -> bool:
        return self.reported is not None and self.reported.analytic == "robust"

    @property
    def leading(self) -> tuple[IntervalKind, float | None] | None:
        """Return the kind and the value of the best p-value that needs no simulation, unless that is the χ² one."""
        if self.reported is None or self.reported.analytic == "lr":
            return None
        by_kind = {"robust": self.p_robust, "reml": self.p_reml, "exact": self.p_exact, "adjusted": self.p_adjusted}
        return self.reported.analytic, by_kind[self.reported.analytic]


class Test(PValues):
    """The LR test of dropping some coefficients, or why there is none."""

    statistic: MaybeNumber
    df: int | None
    p: MaybeNumber
    untested: Untested | None = None
    p_simulated: MaybeNumber = None  # in a small table with few events, where it takes the place of any other
    is_least_p: bool = False  # that which the simulation can give, so that it is a bound

    @property
    def is_simulated(self) -> bool:
        return self.reported is not None and self.reported.reason == "few_events"

    @property
    def best_p(self) -> float | None:
        """Return the reported p-value."""
        return self.reported.p if self.reported else None

    def is_clear(self, level: float) -> bool:
        return self.best_p is not None and self.best_p < 1 - level


class TermTest(Test):
    term: str
    interacting: tuple[str, ...] = ()  # the columns of an interaction
    without: tuple[str, ...] = ()  # the interactions that both models lack
    holds_margins: bool = False  # it stands in for lower terms that the formula lacks, and they are dropped with it


class Contrast(Record):
    """On the scale of the link: a level against the reference or, with no level, one more unit."""

    variable: str
    part: str = ""  # the further parameter whose formula it is of
    level: str | None = None
    reference: str | None = None
    within: dict[str, str] = {}  # the subgroup, under an interaction
    outcome: str | None = None  # the level of a categorical outcome, which stands against its first
    estimate: MaybeNumber
    interval: Interval | None = None
    interval_kind: IntervalKind | None = None
    coefficient: str | None = None  # where it is just one
    posterior_estimate: MaybeNumber = None  # the median
    posterior_interval: Interval | None = None  # rescaled, beside a sandwich interval
    hazard_ratio: Measure | None = None  # where the contrast is of times, and the hazards are proportional


class Predictor(Test):
    """One column of the table. Its test drops every term that holds it."""

    terms: tuple[str, ...]
    coefficients: tuple[str, ...] = ()
    is_curve: bool = False  # so that no one number is its effect
    modifiers: tuple[str, ...] = ()  # the columns that it interacts with
    varies_by: tuple[str, ...] = ()  # the groupings in which it has a random slope
    acts_on: tuple[str, ...] = ()  # the further parameters in whose formulas it is
    is_only_further: bool = False
    is_stratum: bool = False  # and no more than that
    only_modifies: bool = False  # it has no effect of its own, and only lets those of other columns differ
    equal_levels: Test | None = None  # where its terms stand in for lower ones, which this test keeps
    contrasts: tuple[Contrast, ...] = ()  # all of them, or none where there are too many
    further_contrasts: tuple[Contrast, ...] = ()  # of a named effect's column, in the further formulas

    @property
    def association(self) -> Test:
        return self.equal_levels or self


class Overlap(Test):
    """Predictors whose own parts the data cannot tell apart, tested together."""

    predictors: tuple[str, ...]


class NumberNeeded(Record):
    """1 / the risk difference: negative where the level has fewer events than the reference."""

    estimate: MaybeNumber
    interval: tuple[Interval, ...]  # in two parts, each with an infinite end, where the difference may be zero


class Comparison(Record):
    """A level against the reference. Its figures are the derived quantities of these names."""

    level: str
    subgroup: str | None = None
    n: int
    reference_mean: str
    mean: str
    difference: str
    ratio: str
    odds_ratio: str | None = None  # of a case-control sample, in which the others are withheld
    reference_rate: str | None = None  # these three, of counts with an offset
    rate: str | None = None
    rate_difference: str | None = None
    units: Units | None = None
    is_extrapolated: bool = False  # these rows do not have both values, or do not reach them
    number_needed: NumberNeeded | None = None
    posterior_number_needed: NumberNeeded | None = None

    @property
    def labels(self) -> list[str]:
        others = (self.odds_ratio, self.reference_rate, self.rate, self.rate_difference)
        return [self.reference_mean, self.mean, self.difference, self.ratio, *filter(None, others)]

    @property
    def reported_values(self) -> tuple[str, str]:
        """The reference's and the level's: their rates, where there are any, and otherwise their means."""
        return self.reference_rate or self.reference_mean, self.rate or self.mean

    @property
    def reported_contrast(self) -> str:
        """The one figure that stands for the comparison."""
        return self.odds_ratio or self.rate_difference or self.difference


class Unexposed(Record):
    """Rows of a kind that never had one of the compared values, so that their outcome under it is extrapolated."""

    level: str  # that value
    column: str  # which makes the kind
    kinds: tuple[str, ...] = ()  # its levels; of a number, none
    seen: Interval | None = None  # of a number, its range among the rows with that value
    share: Number  # of the observations


class NamedEffect(Record):
    column: str
    reference: str
    is_amount: bool
    event: str | None = None  # where the means are its risks
    outcome: str | None = None  # the level, where the outcome has several
    by: str | None = None
    comparisons: tuple[Comparison, ...]  # over all rows, and then in each subgroup
    interaction: Test | None = None  # of the terms that hold both columns, if there are any
    interaction_parts: tuple[str, ...] = ()  # the further parameters whose formulas have such terms
    unexposed: tuple[Unexposed, ...] = ()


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
