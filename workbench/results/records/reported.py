"""Which of an estimate's intervals, and which of a test's p-values, is the one to report, and why.

The choice is made once, by results/reporting_rule.py, and saved beside the candidates. Whatever quotes an interval or a
p-value reads it from here.
"""

from typing import Literal

from workbench.results.records.base import IntervalKind, MaybeNumber, NumberOrNan, Record

type AnalyticKind = Literal["robust", "reml", "exact", "adjusted", "lr"]
type TestKind = AnalyticKind | Literal["simulated"]

type Reason = Literal[
    "robust_asked",  # by --robust or --cluster
    "weighted",  # by a survey's design or a propensity, under which no other holds
    "robust_needed",  # the data vary more than the model allows
    "linear_mixed_model",  # which has REML
    "linear_gaussian_model",  # in which t and F are exact
    "few_groups",
    "few_events",  # or separation, in a small table
    "simulation_asked",  # by --simulate
    "imputed",  # Rubin's interval allows for the tables being few, and their combined profile does not
    "no_profile",  # it was not computed, the quantity has none, or an end of it was not found
    "default",  # the profile, or the LR test by χ²: no other was called for, computable or more cautious
]


class ReportedInterval(Record):
    """The interval to report, with the estimate that goes with it."""

    kind: IntervalKind
    reason: Reason
    estimate: MaybeNumber
    interval: tuple[NumberOrNan, NumberOrNan]
    lacks_robust: bool = False  # robust standard errors are reported for the model, but this quantity has none


class ReportedTest(Record):
    """The p-value to report. It is null where the kind that is called for could not be had, and no other will do."""

    kind: TestKind
    reason: Reason
    p: MaybeNumber
    analytic: AnalyticKind  # the best kind that needs no simulation
