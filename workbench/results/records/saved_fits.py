"""fits.json: what `predict` needs of each model, at full precision. It holds no row of the data."""

import numpy as np

from workbench.common.arrays import Array
from workbench.results.records.base import Number, NumberOrNan, Record

type Vector = tuple[NumberOrNan, ...]


def as_matrix(columns: tuple[Vector, ...], height: int) -> Array:
    return np.array(columns).reshape(len(columns), height).T


class SavedGrouping(Record):
    """One random term. Each list is by effect, and then by group."""

    variables: list[str]  # in the draws
    modes: list[list[float]]
    roots: list[list[list[float]]]  # how each moves along the columns of the fit's root
    covariances: list[list[list[float]]]  # of each pair of effects, given the parameters


class SavedBaseline(Record):
    ends: Vector
    strata: tuple[int, ...]
    times: Vector
    intercepts: Vector
    errors: Vector
    means: tuple[Vector, ...]


class SavedFormula(Record):
    text: str
    dot: tuple[str, ...]  # the columns for which a dot stood
    family: str
    link: str
    memory: dict[str, list[float] | list[str]]
    parameters: tuple[str, ...]  # the coefficients first
    groupings: tuple[SavedGrouping, ...] = ()
    weights: str | None = None  # the column of frequencies
    case_control: bool = False
    levels: tuple[str, ...] = ()  # of the outcome
    time: float | None = None
    baseline: SavedBaseline | None = None  # of a Cox model
    ranges: dict[str, tuple[float, float]] = {}  # of each input that holds numbers


class SavedSandwich(Record):
    """Where it leads. Each vector is a combination of the columns of the fit's root."""

    root: tuple[Vector, ...]
    blind: tuple[Vector, ...]
    df: Number
    asked: bool


class SavedLimit(Record):
    """Of a separated fit."""

    step: Vector  # from the fit's point to a finite one at which the likelihood has reached its supremum
    ways: tuple[Vector, ...]  # the directions in which it may go on from there


class Probe(Record):
    """The log-likelihood at a point where every parameter matters. A study that has changed gives another."""

    point: Vector
    loglik: Number


class SavedFit(Record):
    """`point` holds a formula's parameters as they are reported, or a hand-written model's unconstrained ones."""

    point: Vector
    root: tuple[Vector, ...]  # columns of a root of its covariance
    flats: tuple[Vector, ...]  # directions that the data did not determine
    variables: dict[str, tuple[str, ...]]  # of each parameter in the draws, its elements' labels
    formula: SavedFormula | None = None
    probe: Probe | None = None  # of a hand-written model
    sandwich: SavedSandwich | None = None
    limit: SavedLimit | None = None
    guesses: dict[str, str] | None = None  # roles that it took over from the run's other models
    is_at_barrier: bool = False  # where the root gives no interval
    # Of a hand-written model, by label, each parameter's row of a root of the covariance on the declared scale.
    # One that has no transform has only the position of its row in `root`.
    declared_rows: dict[str, int | Vector] | None = None

    def arrays(self) -> tuple[Array, Array, Array]:
        """The point, and the root and the flats as matrices, which may have no columns."""
        return np.array(self.point), as_matrix(self.root, len(self.point)), as_matrix(self.flats, len(self.point))


class Origin(Record):
    """Where a study came from. `predict` runs a bundled one by this name, and any other only if the user names it."""

    bundled: str | None = None
    data: str | None = None  # as it was typed
    sheet: str | None = None


class SavedFits(Record):
    origin: Origin
    models: dict[str, SavedFit]
