"""The records of what `workbench validate` finds when it scores a saved fit on other rows."""

from pydantic import Field

from workbench.results.records.base import Interval, MaybeNumber, Record
from workbench.results.records.report_data import Agreement, Curve
from workbench.results.records.run_results import Finding


class CohortCurves(Record):
    """What a validation page draws."""

    groups: Agreement | None = None  # with the interval of each observed mean
    roc: Curve | None = None
    calibration: Curve | None = None
    net_benefit: Curve | None = None  # the decision curve
    treat_all: Curve | None = None  # the net benefit of treating everyone


class CohortScores(Record):
    """A fit's scores on other rows. It has only those that suit its outcome."""

    n: int  # the observations that were scored
    events: int | None = None
    log_score: MaybeNumber
    concordance: MaybeNumber = None
    follow_up_events: int | None = None  # of a time to an event; `events` are then those by `time`
    time: MaybeNumber = None
    auc: MaybeNumber = None
    brier: MaybeNumber = None
    calibration_slope: MaybeNumber = None
    calibration_intercept: MaybeNumber = None  # with the slope held at 1
    mean_observed: MaybeNumber = None
    mean_predicted: MaybeNumber = None
    mean_gap: MaybeNumber = None  # observed − predicted
    mean_slope: MaybeNumber = None  # of the outcomes' least-squares line on the predictions
    intervals: dict[str, Interval] = {}  # by the name of the score
    level: float  # their confidence level
    model: str = ""
    source: str = ""  # the name of the table
    case_control: bool = False
    competing: str | None = None  # the event's column, where the fit gives no risks
    incomplete: int = 0  # rows that are left out for a missing value
    unpredicted: int = 0  # observations that are left out because the fit has no finite prediction for them
    unpredicted_events: int | None = None
    outside: dict[str, MaybeNumber] = {}  # by input, the share of rows beyond its fitted range, where that is large
    is_fitted_table: bool = False  # the rows seem to be those that were fitted
    subset: str | None = None  # the fit's --subset, unless all these rows are known to meet it
    outside_subset: int | None = None  # the rows that do not, where that can be told
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    curves: CohortCurves = Field(default_factory=CohortCurves, exclude=True)


class SavedValidation(Record):
    """What a validation page carries for an export."""

    fit: str  # a fingerprint of the model that was scored
    scores: CohortScores
    curves: CohortCurves
