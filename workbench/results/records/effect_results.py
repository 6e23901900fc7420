"""The records of the effects that --effect names, with the crude figures that stand beside them."""

from workbench.results.records.base import Interval, MaybeNumber, Number, Record
from workbench.results.records.descriptions import Units
from workbench.results.records.observed_results import CurveTest, CurveTests, ObservedFigure, ObservedTimes
from workbench.results.records.p_value_results import Test
from workbench.results.records.predictor_results import Contrast


class ObservedGroup(ObservedTimes):
    """The rows at one value of a named effect's column."""

    column: str
    level: str
    n: int
    units: Units
    events: int | None = None
    median: ObservedFigure | None = None  # of the time to the event; infinite where it is not reached
    rate_ratio: ObservedFigure | None = None  # to the rate of the reference


class Observed(Record):
    """The crude figures of the named effects."""

    groups: dict[str, ObservedGroup] = {}  # by column=level
    figures: dict[str, ObservedFigure] = {}  # under the names of their modelled counterparts in `derived`
    tests: dict[str, CurveTests] = {}  # of a time to an event, by column
    log_rank: CurveTest | None = None  # that of the first column, with no strata


def rmst_label(column: str, level: str) -> str:
    """Return the name of a restricted mean over all the rows."""
    return f"rmst[{column}={level}]"


def rmst_difference_label(column: str, level: str, reference: str) -> str:
    """Return the name of a difference of restricted means over all the rows."""
    return f"rmst_difference[{column}={level} vs {reference}]"


class NumberNeeded(Record):
    """1 / the risk difference: negative where the level has fewer events than the reference."""

    estimate: MaybeNumber
    interval: tuple[Interval, ...]  # in two parts, each with an infinite end, where the difference may be zero


class Comparison(Record):
    """A level against the reference. Its figures are derived quantities, and these fields hold their names."""

    level: str
    by: str | None = None  # the column that makes its subgroup; None for all the rows
    subgroup: str | None = None  # that column's level
    n: int
    reference_mean: str
    mean: str
    difference: str
    ratio: str
    odds_ratio: str | None = None  # of a case-control sample, in which the others are withheld
    reference_rate: str | None = None  # these three, of counts with an offset
    rate: str | None = None
    rate_difference: str | None = None
    reference_rmst: str | None = None  # these three, the restricted mean times of all the rows
    rmst: str | None = None
    rmst_difference: str | None = None
    units: Units | None = None
    is_extrapolated: bool = False  # these rows do not have both values, or do not reach them
    number_needed: NumberNeeded | None = None
    posterior_number_needed: NumberNeeded | None = None

    @property
    def labels(self) -> list[str]:
        """The names of all its derived quantities."""
        others = (self.odds_ratio, self.reference_rate, self.rate, self.rate_difference)
        return [self.reference_mean, self.mean, self.difference, self.ratio, *filter(None, others), *self.rmst_labels]

    @property
    def rmst_labels(self) -> list[str]:
        """The names of its two restricted means and of their difference, if it has them."""
        return list(filter(None, (self.reference_rmst, self.rmst, self.rmst_difference)))

    @property
    def reported_values(self) -> tuple[str, str]:
        """The names of the reference's and the level's rates, where there are any, and otherwise of their means."""
        return self.reference_rate or self.reference_mean, self.rate or self.mean

    @property
    def reported_contrast(self) -> str:
        """The name of the one figure that stands for the comparison."""
        return self.odds_ratio or self.rate_difference or self.difference


class Unexposed(Record):
    """Rows of a kind that never had one of the compared values, so that their outcome under it is extrapolated."""

    level: str  # that value
    column: str  # which makes the kind
    kinds: tuple[str, ...] = ()  # its levels; of a number, none
    seen: Interval | None = None  # of a number, its range among the rows with that value
    share: Number  # of the observations


class Subgrouping(Record):
    """The subgroups that one --by makes for an effect."""

    column: str
    interaction: Test | None = None  # of the model's terms that hold both columns, if there are any
    interaction_parts: tuple[str, ...] = ()  # the further parameters whose formulas have such terms


class NamedEffect(Record):
    """The comparisons that one --effect asks for."""

    column: str
    reference: str
    is_amount: bool  # the column holds a quantity, and not labels
    event: str | None = None  # where the means are its risks
    outcome: str | None = None  # the level, where the outcome has several
    comparisons: tuple[Comparison, ...]  # over all rows, and then in each subgroup of each --by
    contrasts: tuple[Contrast, ...] = ()  # the model's own for each level, which stand in where there are no averages
    subgroupings: tuple[Subgrouping, ...] = ()
    unexposed: tuple[Unexposed, ...] = ()
    # Where there is just one subgrouping, these repeat its fields. Up to format 5, there were only these.
    by: str | None = None
    interaction: Test | None = None
    interaction_parts: tuple[str, ...] = ()

    @property
    def columns_with_one_effect(self) -> list[str]:
        """The columns of --by with which the model has no interaction, so that it gives their subgroups one effect."""
        return [subgrouping.column for subgrouping in self.subgroupings if subgrouping.interaction is None]

    def comparisons_by(self, column: str | None) -> list[Comparison]:
        """Return the comparisons within the subgroups of a column or, for None, those over all the rows."""
        return [comparison for comparison in self.comparisons if comparison.by == column]
