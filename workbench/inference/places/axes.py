"""The places to try: every value of each discrete parameter, and every stretch between the jumps in a continuous one.

Each such parameter is an `Axis`, cut into cells that have one value each. A `Grid` has the combinations of those values
that the prior allows. Values are on the declared scale, where the cells are a plain product even under an ordering.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from workbench.common.arrays import Array
from workbench.common.words import listing
from workbench.likelihood.model import CompiledModel, Range
from workbench.likelihood.term import Quantity
from workbench.size_limits import MAX_GENERAL_PLACES, MAX_INTEGRATED_PLACES, MAX_PLACE_CELLS, MAX_PLACES

_MOST_BEFORE_PRIOR = 24  # times `MAX_PLACES`: the combinations that are listed, since an ordering rules most out
_CELLS_PER_SQUARE = 10  # the rows that each element of a place's Hessian counts for, since all are kept
_NEAR_EDGE = 1e-6  # as a share of a cell's width


class Nature(Enum):
    """How the likelihood depends on a place."""

    CHOICE = auto()  # whole numbers that pick a row, a category or a term
    COUNT = auto()  # whole numbers on which it depends smoothly, as on a population's size
    FLAT = auto()  # real numbers, and it is constant between its jumps
    SLOPED = auto()  # real numbers, and it also changes between its jumps


@dataclass(frozen=True, eq=False)
class Axis:
    """One element of a parameter, cut into cells. Cell i has `values[i]`, and runs from `edges[i]` to `edges[i + 1]`.

    A cell of whole numbers leaves out its upper edge.
    """

    label: str
    coordinate: int
    nature: Nature
    values: Array
    edges: Array
    limits: Range  # of the prior's support; the cells stop far out if one is infinite

    @property
    def is_whole(self) -> bool:
        """Return whether its values are whole numbers."""
        return self.nature in (Nature.CHOICE, Nature.COUNT)

    def cell_of(self, values: Array) -> Array:
        """Return the number of the cell in which each value lies."""
        return np.clip(np.searchsorted(self.edges, values, side="right") - 1, 0, len(self.values) - 1)

    def span(self, low: float, high: float) -> Range:
        """Return the least and the greatest value that those from `low` to `high` stand for."""
        first, last = self.cell_of(np.array([low, high]))
        if self.nature is Nature.FLAT:
            low, high = self.edges[first], self.edges[last + 1]
        if low <= self.values[0]:
            low = self.limits[0]
        if high >= self.values[-1]:
            high = self.limits[1]
        return float(low), float(high)


@dataclass(frozen=True, eq=False)
class Grid:
    """Some places, a row for each: their declared values, and the same as the model's coordinates."""

    values: Array
    coordinates: Array

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def ranks(self) -> Array:
        """Return, for each place and axis, the position of its value among that axis's values in the grid."""
        return np.column_stack([np.unique(column, return_inverse=True)[1] for column in self.values.T])

    def nearest(self, places: Array, among: Array) -> Array:
        """Return, for each of the numbered places, the position in `among` of the one that is nearest in rank."""
        from scipy.spatial import KDTree  # few models have places, and the others are spared this import

        return np.asarray(KDTree(self.ranks[among]).query(self.ranks[places])[1])

    def lattice(self, places: Array, most: int) -> tuple[Array, int]:
        """Return about `most` or fewer of the numbered places, evenly spaced in rank, and that spacing."""
        offsets = self.ranks[places] - self.ranks[places[len(places) // 2]]
        stride = 1
        while (is_on := (offsets % stride == 0).all(axis=1)).sum() > most:
            stride *= 2
        return places[is_on], stride


@dataclass(frozen=True, eq=False)
class Places:
    """A model's discrete parameters and places of jumps.

    Attributes
    ----------
    model
        It gives the prior, and the size of the work.
    to_coordinates, log_jacobians
        Functions of the axes' declared values. The first give the axes' coordinates, and the second the log Jacobians
        of their transforms.
    """

    model: CompiledModel
    axes: tuple[Axis, ...]
    to_coordinates: tuple[Quantity, ...]
    log_jacobians: tuple[Quantity, ...]

    @property
    def held(self) -> Array:
        """Return the axes' positions in x."""
        return np.array([axis.coordinate for axis in self.axes])

    def coordinates_of(self, values: Array) -> Array:
        """Return the coordinates of each row of declared values. They are not finite if a transform rules it out."""
        return np.hstack([quantity.rows(values) for quantity in self.to_coordinates])

    def log_jacobian_at(self, values: Array) -> Array:
        """Return the log Jacobian of the axes' transforms, at each row of declared values."""
        return sum((quantity.rows(values).sum(axis=1) for quantity in self.log_jacobians), np.zeros(len(values)))

    def allowed(self, values: Array) -> Grid:
        """Return the grid of those rows of declared values that the prior allows."""
        values = values[self._allows(values)]
        return Grid(values, self.coordinates_of(values) if len(values) else values)

    def _allows(self, values: Array) -> Array:
        """Return whether the prior allows each row of declared values."""
        coordinates = self.coordinates_of(values)
        is_allowed = np.isfinite(coordinates).all(axis=1)
        points = np.tile(self.model.start[: self.model.size], (int(is_allowed.sum()), 1))
        points[:, self.held] = coordinates[is_allowed]
        if len(points):
            is_allowed[is_allowed] = self.model.prior.totals(points) > -np.inf
        return np.asarray(is_allowed)

    def cells_of(self, values: Array) -> tuple[Array, Array]:
        """Return the lower corner and the widths of the cell in which each row of declared values lies."""
        lows, widths = np.empty_like(values), np.empty_like(values)
        for position, axis in enumerate(self.axes):
            cells = axis.cell_of(values[:, position])
            lows[:, position], widths[:, position] = axis.edges[cells], np.diff(axis.edges)[cells]
        return lows, widths

    @cached_property
    def points_in_cells(self) -> Grid:
        """Return a point in each combination of cells of which the prior allows any part. Ask `why_too_many` first.

        It has the axes' own values if the prior allows those. It may not, as where two ordered places share a cell.
        """
        meshes = np.meshgrid(*(axis.values for axis in self.axes), indexing="ij")
        values = np.column_stack([mesh.ravel() for mesh in meshes])
        ruled_out = np.flatnonzero(~self._allows(values))
        if ruled_out.size and not all(axis.is_whole for axis in self.axes):
            values[ruled_out] = self._moved_to_allowed_corners(values[ruled_out])
        return self.allowed(values)

    def _moved_to_allowed_corners(self, values: Array) -> Array:
        """Return each row moved towards a corner of its cell until the prior allows it, or unmoved if it never does.

        A linear constraint that leaves any part of a cell leaves one of its corners.
        """
        lows, widths = self.cells_of(values)
        is_whole = [axis.is_whole for axis in self.axes]
        moved = values.copy()
        for shares in product(*([0.0] if whole else [_NEAR_EDGE, 1 - _NEAR_EDGE] for whole in is_whole)):
            corners = np.where(is_whole, values, lows + widths * shares)
            reachable = np.flatnonzero(self._allows(corners))
            moved[reachable] = corners[reachable]
            if reachable.size:  # a point well inside the cell makes a better estimate
                halfway = (values[reachable] + corners[reachable]) / 2
                is_allowed = self._allows(halfway)
                moved[reachable[is_allowed]] = halfway[is_allowed]
        return moved

    @cached_property
    def grid(self) -> Grid:
        """Return those points as places. All of a flat cell is one place, which goes by the axis's value for it."""
        points = self.points_in_cells
        values = points.values.copy()
        for position, axis in enumerate(self.axes):
            if axis.nature is Nature.FLAT:
                values[:, position] = axis.values[axis.cell_of(values[:, position])]
        return Grid(values, points.coordinates)

    def why_too_many(self) -> str | None:
        """Return the reason why the places cannot all be tried, or None if they can."""
        model = self.model
        most = MAX_PLACES
        if not model.objective_terms:
            most = MAX_INTEGRATED_PLACES if model.kind.is_costly else MAX_GENERAL_PLACES
        most = min(most, MAX_PLACE_CELLS // max(model.likelihood.length, _CELLS_PER_SQUARE * model.size**2))
        count = prod(len(axis.values) for axis in self.axes)
        if (
            count <= _MOST_BEFORE_PRIOR * most
            and count * model.size <= _MOST_BEFORE_PRIOR * _CELLS_PER_SQUARE * MAX_PLACES
        ):
            count = len(self.grid)
        if 0 < count <= most:
            return None
        labels = listing((axis.label for axis in self.axes), 6)
        if not count:
            return f"The prior allows none of the values of {labels} that were tried. Check its bounds, or set initval."
        what = "values" if len(self.axes) == 1 else "combinations of values"
        return (
            f"No derivative leads to the best {labels}, so the model would have to be fitted at each of {count:,} "
            f"{what}, and the limit for this model is {most:,}. Narrow the prior's range, round the values with which "
            "a threshold is compared, or use the posterior."
        )
