"""exhibits.json: what the report draws beyond results.json, so that it can be drawn again without the model."""

from typing import Annotated

from pydantic import BeforeValidator, JsonValue

from workbench.results.base import MaybeNumber, Number, Record
from workbench.results.math import Equation

# Seven digits are more than any picture shows; a gap in a curve is saved as null.
type Series = Annotated[
    tuple[Number, ...],
    BeforeValidator(lambda values: [float("nan" if v is None else f"{float(v):.7g}") for v in values]),
]


class Curve(Record):
    x: Series
    y: Series


class ParameterCurves(Record):
    """On the declared scale. The likelihoods are relative to the maximum; the prior and posterior are densities."""

    label: str
    logarithmic: bool  # drawn on a log axis, with densities to match
    profile: Curve | None = None
    quadratic: Curve | None = None
    prior: Curve | None = None
    posterior: Curve | None = None
    traces: tuple[Series, ...] = ()


class Surface(Record):
    """The log-likelihood over one or two unconstrained coordinates, and the search's path across it."""

    labels: tuple[str, ...]
    axes: tuple[Series, ...]
    values: Series
    path: tuple[Series, ...]


class SearchPath(Record):
    values: Series
    newton_from: int
    surface: Surface | None = None


class Agreement(Record):
    """Observed against expected, in bins of the outcome or in groups of rows with like fitted values."""

    outcome: str
    labels: tuple[str, ...]
    observed: Series
    expected: Series
    low: Series = ()  # the posterior predictive interval, or with no posterior that of the MLE
    high: Series = ()


class SeparationPlot(Record):
    position: Series  # along the separating direction
    outcome: Series
    separated: tuple[bool, ...]


class EffectCurve(Record):
    predictor: str
    labels: tuple[str, ...]  # of its levels, if it has them
    x: Series
    mean: Series
    low: Series
    high: Series
    outcome: str | None = None  # the level whose chance it is


class SurvivalCurve(Record):
    label: str
    observed: Curve  # Kaplan and Meier's steps
    fitted: Curve | None
    at_risk: tuple[int, ...]


class SurvivalPlot(Record):
    time: str
    by: str | None
    ticks: Series  # at which those at risk are counted
    groups: tuple[SurvivalCurve, ...]


class Drift(Record):
    """A log hazard ratio in successive stretches of time, from the scaled Schoenfeld residuals."""

    curve: EffectCurve
    overall: Number


class Discrimination(Record):
    roc: Curve
    calibration: Curve
    roc_loo: Curve | None = None
    calibration_loo: Curve | None = None


class CalculatorInput(Record):
    name: str
    start: float  # a value, or the position of a level
    levels: tuple[str, ...] = ()
    seen: tuple[float, float] | None = None


class Calculator(Record):
    """Data for templates/calculator.js. A tree is an operation's name followed by its operands."""

    inputs: tuple[CalculatorInput, ...]
    columns: list[JsonValue]
    offset: JsonValue
    mean: JsonValue = ["sigmoid", ["input", 0]]  # of the linear predictor
    point: list[float]
    root: list[list[float]]
    z: float
    draws: str  # less the point, as little-endian float32 in base64


class ModelExhibits(Record):
    equations: tuple[Equation, ...]
    faults: tuple[str, ...] = ()
    curves: tuple[ParameterCurves, ...] = ()
    effects: tuple[EffectCurve, ...] = ()
    search: SearchPath | None = None
    frequencies: tuple[Agreement, ...] = ()
    groups: tuple[Agreement, ...] = ()
    separation: SeparationPlot | None = None
    discrimination: Discrimination | None = None
    calculator: Calculator | None = None
    survival: SurvivalPlot | None = None
    drifts: tuple[Drift, ...] = ()
    residuals: Curve | None = None  # their quantiles, against the normal's


class ColumnSummary(Record):
    name: str
    missing: int
    mean: MaybeNumber = None
    sd: MaybeNumber = None
    least: MaybeNumber = None
    most: MaybeNumber = None
    levels: tuple[tuple[str, int], ...] = ()  # the commonest, with their counts
    level_count: int = 0


class Exhibits(Record):
    columns: tuple[ColumnSummary, ...]
    models: tuple[ModelExhibits, ...]
