"""The records of fits.json, which holds what `predict` needs of each model, at full precision, and no row of data."""

import numpy as np

from workbench.common.arrays import Array
from workbench.results.records.base import Number, NumberOrNan, Record

type Vector = tuple[NumberOrNan, ...]


def as_matrix(columns: tuple[Vector, ...], height: int) -> Array:
    """Return saved columns as a matrix, which keeps its height if there are none."""
    return np.array(columns).reshape(len(columns), height).T


class SavedGrouping(Record):
    """One random term. Each list is by effect, and then by group."""

    variables: list[str]  # the effects' names in the draws
    modes: list[list[float]]  # the conditional modes
    roots: list[list[list[float]]]  # how each mode moves along the columns of `SavedFit.root`
    covariances: list[list[list[float]]]  # of each pair of effects, given the parameters


class SavedBaseline(Record):
    """A Cox model's baseline hazard. The fields are those of the baseline that the fit computed."""

    ends: Vector
    strata: tuple[int, ...]
    times: Vector
    intercepts: Vector
    errors: Vector
    means: tuple[Vector, ...]


class SavedCompetingCause(Record):
    """The fit of a competing event's hazard. Its parameters have the event's labels, and matrices are by column."""

    point: Vector
    root: tuple[Vector, ...]
    flats: tuple[Vector, ...]
    baseline: SavedBaseline | None = None
    # The robust covariance: the part that moves along the columns of `SavedSandwich.root`, the rest, and what is blind.
    sandwich: tuple[tuple[Vector, ...], ...] | None = None
    draws: tuple[Vector, ...] = ()  # some of the posterior's, if it is sound


class SavedFormula(Record):
    """What is needed to evaluate a formula on new rows."""

    text: str
    dot: tuple[str, ...]  # the columns for which a dot stood
    family: str
    link: str
    memory: dict[str, list[float] | list[str]]  # what was learnt from the fitted table, such as levels and knots
    parameters: tuple[str, ...]  # the coefficients first
    groupings: tuple[SavedGrouping, ...] = ()
    weights: str | None = None  # the column of frequencies
    standard_errors: str | None = None  # the column of --se
    case_control: bool = False
    levels: tuple[str, ...] = ()  # of the outcome
    time: float | None = None
    baseline: SavedBaseline | None = None  # of a Cox model
    is_competed: bool = False  # a risk is then a cumulative incidence
    competing: SavedCompetingCause | None = None  # unless either cause has no finite maximum
    ranges: dict[str, tuple[float, float]] = {}  # of each input that holds numbers


class SavedSandwich(Record):
    """The robust covariance, where it is reported. Each vector is a combination of the columns of `SavedFit.root`."""

    root: tuple[Vector, ...]  # the columns of its factor
    blind: tuple[Vector, ...]  # the directions in which it is inestimable
    df: Number  # of the t distribution for its intervals
    asked: bool  # by --robust or --cluster
    is_weighted: bool = False  # by a survey or a propensity


class SavedBetween(Record):
    """The part of the covariance that lies between imputed tables. Its vectors are as those of `SavedSandwich` are."""

    root: tuple[Vector, ...]
    tables: int
    df: Number  # of complete data


class SavedLimit(Record):
    """Where the estimates of a separated fit go on their way to infinity."""

    step: Vector  # from the fit's point to a finite one at which the likelihood has reached its supremum
    ways: tuple[Vector, ...]  # the directions in which it may go on from there


class Probe(Record):
    """The log-likelihood at a point where every parameter matters. A study that has changed gives another."""

    point: Vector
    loglik: Number


class SavedFit(Record):
    """One model's maximum, and its uncertainty."""

    point: Vector  # a formula's parameters as they are reported, or a hand-written model's unconstrained ones
    root: tuple[Vector, ...]  # the columns of the covariance factor L, where the covariance is L Lᵀ
    flats: tuple[Vector, ...]  # the null space: directions that the data did not determine
    variables: dict[str, tuple[str, ...]]  # of each parameter in the draws, its elements' labels
    formula: SavedFormula | None = None
    probe: Probe | None = None  # of a hand-written model
    sandwich: SavedSandwich | None = None
    between: SavedBetween | None = None
    limit: SavedLimit | None = None
    guesses: dict[str, str] | None = None  # roles that it took over from the run's other models
    is_at_barrier: bool = False  # the covariance then gives no interval
    # Of a hand-written model, by label, each parameter's row of the covariance factor on the declared scale.
    # One that has no transform has only the position of its row in `root`.
    declared_rows: dict[str, int | Vector] | None = None

    def arrays(self) -> tuple[Array, Array, Array]:
        """Return the point, the covariance factor and the null space. The matrices may have no columns."""
        return np.array(self.point), as_matrix(self.root, len(self.point)), as_matrix(self.flats, len(self.point))


class Origin(Record):
    """Where a study came from. `predict` runs a bundled one by this name, and any other only if the user names it."""

    bundled: str | None = None
    data: str | None = None  # as it was typed
    sheet: str | None = None


class SavedFits(Record):
    """A run's fits.json."""

    origin: Origin
    models: dict[str, SavedFit]
