"""What a formula's numbers mean. These are saved with the numbers, and every word about them is made from these."""

from typing import Literal, NamedTuple

from workbench.common.words import backticked
from workbench.results.records.base import Record

type OutcomeScale = Literal[
    "probability",
    "probability_by_time",
    "level",  # each has a probability
    "count_per_exposure",
    "measurement",
    "log_measurement",
    "transformed",  # a measurement after another function, such as scale()
    "time",  # to an event, with no risk to give
]
type Scale = Literal["risk", "rate", "mean", "geometric_mean", "odds", "restricted_mean"]  # of a derived quantity
type LinkScale = Literal[
    "identity", "log", "log_mean", "log_rate", "log_risk", "log_odds", "log_hazard", "log_time", "probit", "cloglog"
]

# What chose a reference: --effect, the formula, the order of a file's labels, or the sorted order of the values.
type ReferenceSource = Literal["option", "formula", "file", "lowest", "alphabet"]

ROWS = "rows"  # among a regression's labels, the key of the word for its rows


class Measures(NamedTuple):
    """What an effect is on one scale of outcome. A figure that has no meaning there is None, and is not made."""

    mean: Scale  # the scale of a mean, and of a difference between means
    ratio: Scale | None
    has_rates: bool = False


MEASURES: dict[OutcomeScale, Measures] = {
    "probability": Measures("risk", "risk"),
    "probability_by_time": Measures("risk", "risk"),
    "level": Measures("risk", "risk"),
    "count_per_exposure": Measures("mean", "rate", has_rates=True),
    "measurement": Measures("mean", "mean"),
    "log_measurement": Measures("mean", "geometric_mean"),
    "transformed": Measures("mean", None),
    "time": Measures("risk", "risk"),
}


class Event(Record):
    """What counts as the event: a variable at one value or, with no value, a comparison or a column of counts."""

    variable: str
    value: str | None = None


class Outcome(Record):
    """The scale of a formula's outcome, which decides what its effects mean."""

    scale: OutcomeScale
    link_scale: LinkScale  # of the first formula's coefficients
    event: Event | None = None
    log_base: float | None = None  # of a log measurement
    competing: str | None = None  # the column of the event, where its other values may compete with it
    competing_event: Event | None = None  # as Surv(competing =) names it. A risk is then a cumulative incidence

    @property
    def is_cause_specific(self) -> bool:
        """Whether another event, named or not, censors the event's hazard."""
        return self.competing is not None or self.competing_event is not None

    @property
    def is_deaths_over_time(self) -> bool:
        """Whether each row has one event at most, which ends its exposure. Only the likelihood is then a Poisson's."""
        return self.scale == "count_per_exposure" and self.event is not None


class Units(Record):
    """How many rows, observations and groups some rows of the table amount to."""

    rows: int
    observations: int  # a frequency or a trial counts one
    groups: dict[str, int] = {}  # by the column of a cluster, a random effect or matched sets


class Component(Record):
    """One variable's share in a coefficient: per unit, at a level, or one column of a curve's basis."""

    variable: str  # as the formula has it
    level: str | None = None
    reference: str | None = None  # where the level stands against one
    basis: int | None = None  # from 1


type Term = tuple[Component, ...]  # none for an intercept


class PriorDescription(Record):
    """A parameter's prior."""

    distribution: str  # with its arguments
    is_chosen: bool = False  # by the user
    is_centred: bool = False  # it is about the parameter with the other columns at their means


class ParameterDescription(Record):
    """What a parameter of a formula is, so that nothing has to parse its name."""

    role: Literal["coefficient", "threshold", "spread", "correlation", "constant"]
    part: str = ""  # the further parameter, such as psi, that it is or whose formula it is in
    scale: LinkScale | None = None  # of a coefficient
    term: Term = ()  # of a coefficient, or whose effect varies by group
    other_term: Term = ()  # of a correlation
    outcome_levels: tuple[str, ...] = ()  # a threshold's two, or the one of a categorical outcome's coefficient
    grouping: str | None = None
    is_partial: bool = False  # a correlation, given the effects before it
    prior: PriorDescription | None = None

    @property
    def is_intercept(self) -> bool:
        return self.role == "coefficient" and not self.term


class QuantityDescription(Record):
    """A figure of a named effect. In `derived` it is modelled, and in `observed` it is the data's own."""

    contrast: Literal["value", "difference", "ratio"]
    scale: Scale
    column: str
    level: str
    reference: str | None = None  # of a difference or a ratio
    subgroup: dict[str, str] = {}  # whose rows it is averaged over; otherwise all
    outcome_level: str | None = None


def competing_events(column: str) -> str:
    """Return the reason why no risk is given where other events may compete."""
    return (
        f"The event is one of several values of {column}, so the others may be competing events, and one minus a "
        "survival curve would overstate the risk. Name any that compete inside Surv(), as in "
        f"competing = {backticked(column)} == …, or if they all mean censoring, add competing = FALSE."
    )
