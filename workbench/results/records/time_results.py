"""The records of times to an event that are not simply censored from the right: competing events, and intervals."""

from workbench.results.records.base import Number, Record
from workbench.results.records.check_results import Checks
from workbench.results.records.mle_results import Mle
from workbench.results.records.posterior_results import Posterior
from workbench.results.records.predictor_results import Measure, Predictor


class CompetingFit(Record):
    """The model of the competing event's hazard. The fields are as in the event's own model and its `regression`."""

    formula: str  # with the two events' places changed
    events: int
    mle: Mle
    posterior: Posterior | None = None
    checks: Checks | None = None
    ratios: dict[str, Measure] | None = None
    hazard_ratios: dict[str, Measure] | None = None
    predictors: dict[str, Predictor] = {}


class IntervalCounts(Record):
    """How many observations have each kind of time, under left or interval censoring."""

    exact: int
    left_censored: int  # the event had come by the first time that is known
    interval_censored: int
    right_censored: int
    end: Number  # the latest time at which any was seen

    @property
    def events(self) -> int:
        return self.exact + self.left_censored + self.interval_censored
