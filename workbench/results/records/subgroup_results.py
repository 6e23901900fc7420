"""The records of a subgroup analysis: an effect within each subgroup, from a model that lets it differ between them."""

from typing import Literal

from workbench.results.records.base import Interval, IntervalKind, MaybeNumber, Record
from workbench.results.records.descriptions import QuantityDescription
from workbench.results.records.p_value_results import Test

# Which model the estimates are from. The others are made from the one that was given.
type SubgroupModel = Literal["as_given", "interaction_added", "strata_added", "interactions_dropped"]
type WhyNoEstimates = Literal["no_main_effect", "no_fit", "no_single_ratio", "no_risks"]


class ArmCounts(Record):
    """What was observed in one arm of a subgroup."""

    level: str | None = None  # None for all the subgroup's rows, where the effect is of an amount and has no arms
    n: int
    events: MaybeNumber = None
    person_time: MaybeNumber = None  # where the events are not out of n
    mean: MaybeNumber = None  # of an outcome that is no event


class SubgroupEffect(Record):
    """One level against the reference, in one subgroup. A ratio is saved as it is, and not as its log."""

    subgroup: str | None = None  # None for all the rows
    level: str
    arms: tuple[ArmCounts, ...]  # the level's, and then the reference's
    estimate: MaybeNumber = None
    interval: Interval | None = None
    interval_kind: IntervalKind | None = None


class SubgroupEffects(Record):
    """The effects in the subgroups of one column, or over all the rows, which are all from one model."""

    by: str | None = None
    model: SubgroupModel
    effects: tuple[SubgroupEffect, ...]
    interaction: Test | None = None
    missing: int = 0  # how many observations have no value in that column, and so are in none of its subgroups
    withheld: WhyNoEstimates | None = None


class SubgroupAnalysis(Record):
    """The subgroup effects of one --effect that are in one measure, and so can share a forest plot."""

    column: str
    reference: str
    standardised: QuantityDescription | None = None  # the measure, unless it is the model's own
    overall: SubgroupEffects
    subgroups: tuple[SubgroupEffects, ...]  # for each column of --by
