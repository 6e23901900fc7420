"""The records of exhibits.json, which holds what the report draws, so that it can be drawn again without the model."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import BeforeValidator, JsonValue

from workbench.results.records.base import MaybeNumber, Number, Record
from workbench.results.records.descriptions import Units
from workbench.results.records.equations import Equation
from workbench.results.records.fitted_equations import FittedEquation
from workbench.results.records.mle_results import Estimate
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.prior_curves import LivePrior

# Seven digits are more than any picture shows; a gap in a curve is saved as null.
type Series = Annotated[
    tuple[Number, ...],
    BeforeValidator(lambda values: [float("nan" if v is None else f"{float(v):.7g}") for v in values]),
]


class Curve(Record):
    """The points of a line in a figure."""

    x: Series
    y: Series

    @classmethod
    def through(cls, x: Iterable[float], y: Iterable[float]) -> Self:
        """Return the curve through these points."""
        return cls(x=tuple(x), y=tuple(y))


class ParameterCurves(Record):
    """One parameter's curves, on its declared scale. A likelihood is relative to its maximum."""

    label: str
    logarithmic: bool  # drawn on a log axis, with densities to match
    profile: Curve | None = None
    quadratic: Curve | None = None  # the approximation behind the Wald interval
    prior: Curve | None = None  # a density, as is the posterior
    posterior: Curve | None = None
    traces: tuple[Series, ...] = ()  # of the chains
    is_stepped: bool = False  # each height holds until the next point, as for a discrete parameter or a jump
    cutoff: MaybeNumber = None  # the relative likelihood below which such a parameter's values are rejected


class Surface(Record):
    """The log-likelihood over one or two unconstrained coordinates, and the search's path across it."""

    labels: tuple[str, ...]
    axes: tuple[Series, ...]
    values: Series
    path: tuple[Series, ...]


class Climb(Record):
    """Newton-Raphson's own steps from the start. The path and the gradients are by unconstrained coordinate."""

    labels: tuple[str, ...]
    estimates: tuple[Series, ...]  # the path, on the declared scale
    path: tuple[Series, ...]
    gradients: tuple[Series, ...]
    values: tuple[Number, ...]  # the log-likelihood at each step
    is_transformed: bool
    has_arrived: bool


class Chances(Record):
    """Each of a few outcomes, and the log of its probability at the MLE."""

    outcome: str
    values: Series
    logs: tuple[Number, ...]


class SearchPath(Record):
    """The progress of the search for the maximum."""

    values: Series  # the log-likelihood at each step
    newton_from: int  # the step at which Newton's method took over
    surface: Surface | None = None
    climb: Climb | None = None


class Agreement(Record):
    """Observed against expected, in bins of the outcome or in groups of rows with like fitted values."""

    outcome: str
    labels: tuple[str, ...]
    observed: Series
    expected: Series
    low: Series = ()  # the posterior predictive interval, or with no posterior that of the MLE
    high: Series = ()


class SeparationPlot(Record):
    """The rows of a separated fit."""

    position: Series  # along the separating direction
    outcome: Series
    separated: tuple[bool, ...]


class EffectCurve(Record):
    """The fitted mean along one predictor, with its interval."""

    predictor: str
    labels: tuple[str, ...]  # of its levels, if it has them
    x: Series
    mean: Series
    low: Series
    high: Series
    outcome: str | None = None  # the level whose chance it is


class RatioCurve(Record):
    """A spline or a polynomial against a reference value, on the link's scale, with its interval."""

    predictor: str
    reference: Number
    within: dict[str, str] = {}  # the value of each column that it interacts with
    outcome: str | None = None  # the level of a categorical outcome, which stands against its first
    x: Series
    estimate: Series
    low: Series
    high: Series
    rug: Series  # the predictor's percentiles


class SurvivalCurve(Record):
    """One group's curve, as observed and as fitted."""

    label: str
    observed: Curve  # its steps
    fitted: Curve | None
    at_risk: tuple[int, ...]  # at each of the plot's ticks
    low: Series = ()  # the pointwise confidence limits of each step, if the rows are independent
    high: Series = ()
    censored: Series = ()  # the times at which to mark censoring


class SurvivalPlot(Record):
    """The Kaplan–Meier curves, by the levels of a column if there is one.

    Where another event competes, every curve is a cumulative incidence instead.
    """

    time: str  # the name of the time
    by: str | None
    ticks: Series  # at which those at risk are counted
    groups: tuple[SurvivalCurve, ...]
    competing: tuple[SurvivalCurve, ...] = ()  # the same groups' curves of the competing event
    is_in_years: bool = False  # the times were days, and have been turned into years


class Drift(Record):
    """A log hazard ratio in successive stretches of time, from the scaled Schoenfeld residuals."""

    curve: EffectCurve
    overall: Number


class Discrimination(Record):
    """The ROC and calibration curves of a binary outcome: as fitted, and with each row left out."""

    roc: Curve
    calibration: Curve
    roc_loo: Curve | None = None
    calibration_loo: Curve | None = None


class CalculatorInput(Record):
    """One control of the risk calculator."""

    name: str
    start: float  # a value, or the position of a level
    levels: tuple[str, ...] = ()
    seen: tuple[float, float] | None = None  # a number's range among the fitted rows
    usual: tuple[float, float] | None = None  # the range of the middle 95% of them


class Calculator(Record):
    """The data for templates/calculator.js. An expression is an operation's name followed by its operands."""

    inputs: tuple[CalculatorInput, ...]
    columns: list[JsonValue]  # an expression for each column of the design
    offset: JsonValue
    mean: JsonValue = ["sigmoid", ["input", 0]]  # of the linear predictor
    point: list[float]  # the coefficients
    root: list[list[float]]  # their covariance factor
    z: float  # the multiple of a standard error that makes an interval
    between: list[list[float]] = []  # after imputation, a factor of the part of that covariance between the tables
    z_by_share: list[float] = []  # and z at even steps from 0 to 1 in that part's share of a row's variance
    draws: str  # less the point, as little-endian float32 in base64


class Tally(Record):
    """The events in some rows, and the observations or the exposure among which they arose."""

    total: Number
    events: MaybeNumber = None
    is_exposure: bool = False  # the total is that of a rate's offset
    groups: dict[str, int] = {}  # how many have a row among these, by the column that makes them


class Crude(Record):
    """One column's effect with no other predictor in the model."""

    variable: str = ""  # as the formula has the column
    contrasts: tuple[Contrast, ...] = ()
    derived: dict[str, Estimate] = {}  # in format 3, of its named effect; the migration reads it
    tallies: dict[str, Tally] = {}  # by level


class ModelReportData(Record):
    """What the report and the exports show of one model. One that is not pictured has no figures."""

    equations: tuple[Equation, ...]
    faults: tuple[str, ...] = ()  # what is left out because the workbench broke
    curves: tuple[ParameterCurves, ...] = ()
    effects: tuple[EffectCurve, ...] = ()
    ratio_curves: tuple[RatioCurve, ...] = ()
    search: SearchPath | None = None
    frequencies: tuple[Agreement, ...] = ()  # in bins of the outcome
    groups: tuple[Agreement, ...] = ()  # in groups of rows with like fitted values
    separation: SeparationPlot | None = None
    discrimination: Discrimination | None = None
    calculator: Calculator | None = None
    survival: SurvivalPlot | None = None
    drifts: tuple[Drift, ...] = ()
    residuals: Curve | None = None  # their quantiles, against the normal's
    chances: Chances | None = None
    live_priors: tuple[LivePrior, ...] = ()  # those that the reader can drag
    crude: dict[str, Crude] = {}  # by column; only an export shows this and the next three
    crude_faults: tuple[str, ...] = ()
    tally: Tally | None = None  # of all the rows
    fitted_equation: FittedEquation | None = None

    @property
    def has_crude_estimates(self) -> bool:
        return any(crude.contrasts for crude in self.crude.values())


class ColumnSummary(Record):
    """The summary of one column of the table: its moments and range, or its levels."""

    name: str
    missing: int
    mean: MaybeNumber = None
    sd: MaybeNumber = None
    least: MaybeNumber = None
    most: MaybeNumber = None
    levels: tuple[tuple[str, int], ...] = ()  # the commonest, with their counts
    level_count: int = 0


class Characteristic(Record):
    """One column. Each series has a value for all the rows used, and then one for each group of them."""

    name: str
    levels: dict[str, tuple[int, ...]] = {}
    shares: dict[str, Series] = {}  # of each level under a survey's weights, which the statistics then have too
    statistics: dict[str, Series] = {}  # mean, sd, lower, median and upper
    distinct: tuple[int, ...] = ()  # of a column with too many labels to list
    missing: tuple[int, ...]  # only the first, where the group of a row that was left out is not known
    unknown: tuple[int, ...] = ()  # how many of the rows used have no value
    per: str | None = None  # the grouping within which it is constant, so that each group counts once
    sizes: tuple[int, ...] = ()  # what its counts are out of, if not all the rows: those groups, or those observed


class Characteristics(Record):
    """The table that describes the rows in a paper, often its Table 1."""

    by: str | None  # the column that makes the groups
    groups: tuple[str, ...]
    sizes: tuple[int, ...]
    units: tuple[Units, ...] = ()  # of all the rows, and then of each group of them
    columns: tuple[Characteristic, ...]
    counts_rows: bool = False  # for missing values, where the rest are counts of trials


class ReportData(Record):
    """A run's exhibits.json."""

    columns: tuple[ColumnSummary, ...]
    models: tuple[ModelReportData, ...]  # in the order of the models in results.json
    characteristics: Characteristics | None = None
    sweeps: dict[str, tuple[Series, ...]] = {}  # by column and for some tables, its imputed values' mean at each sweep
