"""The records of what the data show with no model: any one figure, and what is seen of a time to an event."""

from workbench.results.records.base import Interval, MaybeNumber, Number, Record


class ObservedFigure(Record):
    """A figure of the data themselves, which rests on no model."""

    estimate: MaybeNumber
    se: MaybeNumber = None
    interval: Interval | None = None


class FollowUpLength(Record):
    """How long some rows would have been followed with no event, by the reverse Kaplan–Meier method."""

    median: Number  # this and either quartile is infinite where the curve does not reach it
    quartiles: Interval


class ObservedTimes(Record):
    """What the follow-up of some rows shows. A figure that they cannot give has a null estimate."""

    person_time: MaybeNumber = None  # of follow-up, or the sum of exp(offset)
    competing_events: int | None = None
    rate: ObservedFigure | None = None  # of events, per unit of time
    follow_up: FollowUpLength | None = None
    # The rest are at the time of the risks.
    at_risk: int | None = None
    censored: int | None = None  # before that time
    fewest_at_risk: int | None = None  # at any event by that time, if entry is late and the risk set then grew
    risk: ObservedFigure | None = None  # Kaplan–Meier or, with a competing event, Aalen–Johansen
    competing_risk: ObservedFigure | None = None
    rmst: ObservedFigure | None = None  # the restricted mean time free of the event


class CurveTest(Record):
    """A test that the groups' curves are the same."""

    statistic: Number
    df: int
    p: MaybeNumber  # for independent rows, and so null in a survey
    p_robust: MaybeNumber = None  # which allows for the clusters, or for a survey's design
    cluster: str | None = None  # the column that groups the rows, so that only `p_robust` holds
    strata: tuple[str, ...] = ()  # the columns within whose levels the groups are compared

    @property
    def reported_p(self) -> float | None:
        """The p-value that holds for these rows, if there is one."""
        return self.p if self.cluster is None and self.p is not None else self.p_robust


class CurveTests(Record):
    """The tests between the levels of one column. With a competing event, a log-rank test is cause-specific."""

    log_rank: CurveTest | None = None
    stratified_log_rank: CurveTest | None = None
    gray: CurveTest | None = None  # of the event's cumulative incidence
    competing_gray: CurveTest | None = None  # of the competing event's
