"""The records of tests: their p-values of each kind, and which one is reported."""

from typing import Literal

from workbench.results.records.base import MaybeNumber, Record
from workbench.results.records.reported import ReportedTest

# Why a test was not made.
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
    """The p-values that may be reported in place of the χ² one, in order of preference, and the one that is."""

    p_robust: MaybeNumber = None  # Wald's test, where robust standard errors are reported
    p_reml: MaybeNumber = None  # in a linear mixed model
    p_exact: MaybeNumber = None  # the F test of a linear gaussian model
    p_adjusted: MaybeNumber = None  # the small-sample test for few groups
    df_denominator: MaybeNumber = None  # of the F behind p_reml or p_adjusted
    df_pooled: MaybeNumber = None  # after imputation, `statistic` is an F with `df` and these degrees of freedom
    reported: ReportedTest | None = None  # unless there is no test

    @property
    def is_robust(self) -> bool:
        """Whether the best test that needs no simulation is the robust one."""
        return self.reported is not None and self.reported.analytic == "robust"


class Test(PValues):
    """The likelihood ratio test of dropping some coefficients, or why there is none.

    Under sampling or propensity weights, `statistic` is Wald's, and there is only `p_robust`.
    """

    statistic: MaybeNumber
    df: int | None
    p: MaybeNumber
    untested: Untested | None = None
    p_simulated: MaybeNumber = None  # in a small table with few events, where it takes the place of any other
    is_least_p: bool = False  # p_simulated is the least that the simulation can give, and so is a bound

    @property
    def is_made(self) -> bool:
        """Whether there is a statistic with a p-value of its own, by χ² or by the sandwich."""
        return self.p is not None or self.p_robust is not None

    @property
    def is_simulated(self) -> bool:
        """Whether its events are so few that it needs a simulated p-value, which it may still lack."""
        return self.reported is not None and self.reported.reason == "few_events"

    @property
    def reported_p(self) -> float | None:
        """The reported p-value."""
        return self.reported.p if self.reported else None

    def is_clear(self, confidence_level: float) -> bool:
        """Return whether the reported test rejects at the significance level 1 − `confidence_level`."""
        return self.reported_p is not None and self.reported_p < 1 - confidence_level


class TermTest(Test):
    """The test of one term of a formula."""

    term: str
    interacting: tuple[str, ...] = ()  # the columns of an interaction
    without: tuple[str, ...] = ()  # the interactions that both models lack
    holds_margins: bool = False  # it stands in for lower terms that the formula lacks, and they are dropped with it
