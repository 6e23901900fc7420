"""fits.json: what `predict` needs of each model, at full precision. It holds no row of the data."""

import numpy as np

from workbench.arrays import Array
from workbench.results.base import Number, Record

type Vector = tuple[Number, ...]


class SavedGrouping(Record):
    """One random term. Each list is by effect, and then by group."""

    variables: list[str]  # in the draws
    modes: list[list[float]]
    roots: list[list[list[float]]]  # how each moves along the columns of the fit's root
    covariances: list[list[list[float]]]  # of each pair of effects, given the parameters


class SavedFormula(Record):
    text: str
    dot: tuple[str, ...]  # the columns for which a dot stood
    link: str
    inflated: bool
    memory: dict[str, list[float] | list[str]]
    coefficients: tuple[str, ...]
    groupings: tuple[SavedGrouping, ...] = ()


class Probe(Record):
    """The log-likelihood at a point where every parameter matters. A study that has changed gives another."""

    point: Vector
    loglik: Number


class SavedFit(Record):
    """`point` holds a formula's coefficients, or a hand-written model's unconstrained parameters."""

    point: Vector
    root: tuple[Vector, ...]  # columns of a root of its covariance
    flats: tuple[Vector, ...]  # directions that the data did not determine
    variables: dict[str, tuple[str, ...]]  # of each parameter in the draws, its elements' labels
    formula: SavedFormula | None = None
    probe: Probe | None = None  # of a hand-written model

    def arrays(self) -> tuple[Array, Array, Array]:
        """The point, and the root and the flats as matrices, which may have no columns."""
        root, flats = (np.array(part).reshape(len(part), len(self.point)).T for part in (self.root, self.flats))
        return np.array(self.point), root, flats


class Origin(Record):
    """Where a study came from. `predict` runs a bundled one by this name, and any other only if the user names it."""

    bundled: str | None = None
    data: str | None = None  # as it was typed
    sheet: str | None = None


class SavedFits(Record):
    origin: Origin
    models: dict[str, SavedFit]
