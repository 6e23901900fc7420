"""The records of what a formula's model says of each predictor: its test, contrasts and ratios."""

from workbench.results.records.base import Interval, IntervalKind, MaybeNumber, Record
from workbench.results.records.p_value_results import Test


class Measure(Record):
    """A ratio or a difference, by maximum likelihood and in the posterior."""

    estimate: MaybeNumber
    interval: Interval | None
    posterior_median: MaybeNumber = None
    posterior_interval: Interval | None = None


class RiskEffect(Record):
    """How the average risk changes with one predictor."""

    predictor: str
    change: str  # the change in the predictor, in words
    difference: Measure
    ratio: Measure


class Contrast(Record):
    """A difference on the link's scale: of a level from the reference or, with no level, for one more unit."""

    variable: str
    part: str = ""  # the further parameter whose formula it is of
    level: str | None = None
    reference: str | None = None
    within: dict[str, str] = {}  # the subgroup, under an interaction
    outcome: str | None = None  # the level of a categorical outcome, which stands against its first
    estimate: MaybeNumber
    interval: Interval | None = None
    interval_kind: IntervalKind | None = None
    p: MaybeNumber = None  # that it is zero, by the test of which its interval is the inverse
    coefficient: str | None = None  # where it is just one
    posterior_estimate: MaybeNumber = None  # the median
    posterior_interval: Interval | None = None  # rescaled, beside a robust interval
    p_positive: MaybeNumber = None  # the posterior probability that it is above 0, rescaled likewise
    hazard_ratio: Measure | None = None  # where the contrast is of times, and the hazards are proportional

    @property
    def key(self) -> tuple[object, ...]:
        """What it compares, by which it is found in another fit of the same formula."""
        return self.variable, self.part, self.level, self.reference, tuple(self.within.items()), self.outcome


class Predictor(Test):
    """One column of the table. Its test drops every term that holds it."""

    terms: tuple[str, ...]
    coefficients: tuple[str, ...] = ()
    is_curve: bool = False  # so that no one number is its effect
    knots: dict[str, tuple[float, ...]] = {}  # of each spline in the column, with the outer ones
    nonlinearity: Test | None = None  # of a curve, against a straight line
    straight_in: str | None = None  # the variable of that line: the column, or what a basis is of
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
        """The test of whether the column is associated with the outcome."""
        return self.equal_levels or self


class Overlap(Test):
    """Predictors whose own parts the data cannot tell apart, tested together."""

    predictors: tuple[str, ...]
