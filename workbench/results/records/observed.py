"""The data's own figures, which rest on no model."""

from workbench.results.records.base import Interval, MaybeNumber, Record
from workbench.results.records.descriptions import Units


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
