"""The records of a survey's design and of propensity weights. Neither names a stratum or a cluster."""

from workbench.results.records.base import Number, NumberOrNan, Record
from workbench.results.records.mle_results import Estimate
from workbench.results.records.predictor_results import Contrast

IMBALANCE = 0.1  # the usual limit for a standardised difference (Austin, 2009)


class Survey(Record):
    """A survey's design. Its strata and units are those of the whole table, whichever rows were analysed."""

    weights: str | None = None  # the column, as the next two are
    strata: str | None = None
    cluster: str | None = None
    stratum_count: int
    unit_count: int  # clusters or, without those, rows
    row_count: int | None = None  # all the table's rows, but for those that lack a stratum or a cluster
    df: int  # the units less the strata, among those that hold an analysed row
    effective_rows: Number  # Kish's: so many rows of equal weight would give a mean as precise
    largest_weight: Number  # as a multiple of the mean


class Balance(Record):
    """How the exposure's two groups differ in one variable. Each pair has the reference's figure first."""

    variable: str
    level: str | None = None  # whose share is compared
    among_levels: int | None = None  # where it is the worst of so many levels, which are not named
    means: tuple[Number, Number]
    weighted_means: tuple[Number, Number]
    before: NumberOrNan  # the difference of the means, over the root of the mean of the groups' unweighted variances
    after: NumberOrNan  # that of the weighted means, over the same


class PropensityGroup(Record):
    """The rows that have one value of the exposure."""

    level: str
    rows: int
    effective_rows: Number  # Kish's
    largest_weight: Number  # as a multiple of the group's mean
    scores: tuple[Number, Number]  # the least and the greatest chance of the compared value
    histogram: tuple[int, ...]  # the rows in equal bins of that chance, from 0 to 1
    weighted_histogram: tuple[Number, ...]  # the shares of the group's weight in those bins


class Unweighted(Record):
    """The named effect in the same model of the same rows, with no weights."""

    contrasts: tuple[Contrast, ...] = ()
    derived: dict[str, Estimate] = {}


class Propensity(Record):
    """The model of the exposure, and what its weights do."""

    formula: str
    dot: tuple[str, ...] = ()  # the columns for which a dot stood
    exposure: str
    groups: tuple[PropensityGroup, PropensityGroup]  # the reference first
    beyond_overlap: int  # rows whose score lies outside the range of the other group's
    balance: tuple[Balance, ...]
    unweighted: Unweighted | None = None

    @property
    def imbalanced(self) -> list[Balance]:
        """The variables in which the weighted groups still differ notably, the worst first."""
        return sorted((row for row in self.balance if abs(row.after) > IMBALANCE), key=lambda row: -abs(row.after))
