"""The `mle` block of a model in results.json: its maximum likelihood fit."""

from typing import Literal

from workbench.results.records.base import Interval, IntervalKind, MaybeNumber, Number, Record
from workbench.results.records.reported import ReportedInterval

type Status = Literal["ok", "boundary", "separated", "unidentified", "unsupported", "failed"]


class RemlEstimate(Record):
    """A variance parameter has only its estimate."""

    estimate: MaybeNumber
    se: MaybeNumber = None
    df: MaybeNumber = None
    interval: Interval | None = None


class Estimate(Record):
    estimate: MaybeNumber
    se: MaybeNumber
    se_robust: MaybeNumber = None
    wald: Interval | None = None
    profile: Interval | None = None
    exact: Interval | None = None
    robust: Interval | None = None  # only where the sandwich leads
    reml: RemlEstimate | None = None
    adjusted: Interval | None = None  # for the number of groups
    reported: ReportedInterval | None = None  # unless no interval has both its ends

    @property
    def best_interval(self) -> tuple[IntervalKind, Interval] | None:
        """Return the kind and the ends of the reported interval."""
        return (self.reported.kind, self.reported.interval) if self.reported else None

    @property
    def best_estimate(self) -> float | None:
        """Return the estimate that goes with the reported interval."""
        return self.reported.estimate if self.reported else self.estimate


class SandwichUse(Record):
    """The sandwich leads, and this is what it rests on."""

    asked: bool
    cluster: str | None = None  # what the units are, if they are not rows
    rows: int
    clusters: int | None = None
    even_clusters: MaybeNumber = None  # so many of one size would be worth as much
    worst: str | None = None  # the parameter whose SE the model understates most
    thin: dict[str, Number] = {}  # estimates that rest on few units, and on about how many


class Search(Record):
    method: str
    steps: int  # before Newton took over
    newton_steps: int
    gain_by_newton: MaybeNumber  # in log-likelihood


class QuadratureRule(Record):
    nodes: int  # on each axis, at the maximum
    error: MaybeNumber  # in log-likelihood, against the next coarser rule


class Mle(Record):
    status: Status
    message: str | None
    loglik: MaybeNumber = None
    aic: MaybeNumber = None
    bic: MaybeNumber = None
    parameters: dict[str, Estimate] = {}
    derived: dict[str, Estimate] = {}
    firth: dict[str, Estimate] | None = None
    reml: dict[str, RemlEstimate] | None = None
    search: Search | None = None
    criterion: str | None = None
    quadrature: QuadratureRule | None = None
    sandwich: SandwichUse | None = None
