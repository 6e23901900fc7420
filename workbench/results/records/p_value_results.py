"""The records of tests: their p-values of each kind, and which one is reported."""

from typing import Literal

from workbench.results.records.base import IntervalKind, MaybeNumber, Record
from workbench.results.records.reported import ReportedTest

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
