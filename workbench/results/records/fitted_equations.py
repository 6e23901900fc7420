"""The records of a fitted model's equation, in a form from which a reader can compute its predictions."""

from workbench.results.records.base import MaybeNumber, Number, Record


class Multiplier(Record):
    """One factor of a term: an indicator of a level, or (variable − origin) to a power."""

    variable: str  # as the formula has it; of a spline or a polynomial, the label of its argument
    level: str | None = None
    origin: Number = 0.0
    power: int = 1
    is_truncated: bool = False  # it is zero below its origin, which is a knot


class EquationTerm(Record):
    """A coefficient, and the product that it multiplies. A constant's has no factor."""

    multipliers: tuple[Multiplier, ...]
    coefficient: Number


class LinearEquation(Record):
    """One linear predictor, but for any offset."""

    part: str  # the further parameter that it is of, or empty
    outcome_level: str | None
    terms: tuple[EquationTerm, ...]


class BaselineSurvival(Record):
    """A Cox model's survival where its linear predictor is 0."""

    pattern: dict[str, str]  # by column, the values at which it is 0
    times: tuple[Number, ...]
    by_stratum: dict[str, tuple[MaybeNumber, ...]]  # at each time; with no strata, the one key is empty


class FittedEquation(Record):
    """All that a prediction needs, apart from the parameters that are no coefficients."""

    predictors: tuple[LinearEquation, ...]
    digits: int  # that its numbers need: more than usual where large powers nearly cancel
    scalings: dict[str, tuple[Number, Number]] = {}  # of each scale() by its label, the centre and the divisor
    baseline: BaselineSurvival | None = None
