"""The sums over the discrete latents, integrated over one random effect for each group by the trapezoidal rule.

    log L_g(θ) = log ∫ Σ_z exp f_g(θ, u, z) du ≈ log h Σₖ Σ_z exp f_g(θ, a + k·h, z).

A sum over classes may have a peak in u for each class, and quadrature about one mode would miss the others. So the
grid first spans the whole of the effect's own distribution, and is then narrowed to all the peaks that it has shown. It
is accepted when its ends are negligible, and its odd and even nodes give the same integral. The error of the whole rule
is then about the square of that gap or less (Trefethen and Weideman, 2014).

The derivatives are means over the nodes, by Louis's identity again.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.density import Density
from workbench.likelihood.discrete.derivatives import BlockDerivatives
from workbench.likelihood.discrete.latent_sets import coordinates_by_row
from workbench.likelihood.discrete.summed_term import SummedTerm
from workbench.likelihood.marginal.quadrature import scatter, sum_over_nodes
from workbench.likelihood.term import ABSENT, ROUGH_PRECISION, DenseTerm, Point, summing_matrix, weighted

_REACH = 7.0  # of the first grid, in the standard deviations of the effect's distribution
_FIRST_NODES = 16
_SECOND_NODES = 32
_MOST_NODES = 2000
_MOST_GRIDS = 16
_USEFUL_NARROWING = 0.7  # of a grid that is too coarse; with less, it gets more nodes
_LEAST_GROWTH = 1.5  # in their number
_SHARPER_PEAK = 4  # how many times the curvature of the highest peak another may have, and still be seen

# The error that is allowed in a group's integral. Among many points, which are draws, Monte Carlo error swamps it.
_ERROR = 1e-12
_ERROR_AMONG_DRAWS = 1e-6
_MANY_POINTS = 100
_KEPT_SHARE = 0.01  # of that error, for a node to stay within the next grid
_PRECISION = 1e-8  # of the Hessian

_VALUES_AT_ONCE = 60_000  # points × sets


class Grid(NamedTuple):
    """The integrals at some values of the parameters."""

    points: Array  # the parameters, and then the effects at each node: by point, node and coordinate
    log_totals: Array  # by point and unit
    log_shares: Array  # by point, node and unit; as logs, since a narrow peak's neighbours may underflow
    is_settled: bool = True

    @property
    def shares(self) -> Array:
        return np.asarray(np.exp(self.log_shares))

    def at(self, positions: Array, is_settled: bool) -> "Grid":
        """Return the grid of some of the points."""
        return Grid(self.points[positions], self.log_totals[positions], self.log_shares[positions], is_settled)


@dataclass(frozen=True, eq=False)
class IntegratedTerm(DenseTerm):
    """A term in the parameters alone. It has a row for each *unit*: a group, or a set that no effect enters.

    Attributes
    ----------
    joint
        The sums, with a set of its own for each row of the effects' density that no discrete latent enters.
    of_effects
        The density of the effects, in all the coordinates.
    start
        A value of each effect about which that density is first looked at.
    """

    joint: SummedTerm
    of_effects: Density
    start: Array
    unit_of_set: Array
    unit_of_effect: Array

    @classmethod
    def of(cls, joint: SummedTerm, of_effects: Density, start: Array) -> Self | None:
        """Return the term, or None if some set depends on several effects."""
        entered = joint.incidence[:, -len(start) :].tocoo()
        if len(np.unique(entered.row)) < entered.nnz:
            return None
        groups = len(start) + np.arange(joint.length)
        groups[entered.row] = entered.col
        _, first_sets, group_of_set = np.unique(groups, return_index=True, return_inverse=True)
        units = np.argsort(np.argsort(first_sets))  # in the order of their first sets, so those with data come first
        return cls(joint, of_effects, start, units[group_of_set], units[: len(start)])

    def __copy__(self) -> Self:
        return replace(self, joint=copy(self.joint))

    @property
    def length(self) -> int:
        return int(self.unit_of_set.max()) + 1

    @property
    def _size(self) -> int:
        return self.joint.discrete.first - len(self.start)

    def rebased(self, basis: Array) -> Self:
        return replace(self, joint=self.joint.rebased(basis), of_effects=self.of_effects.rebased(basis))

    # The grids

    @cached_property
    def _to_units(self) -> Matrix:
        return summing_matrix(self.unit_of_set).T

    @cached_property
    def _to_effects(self) -> Matrix:
        discrete = self.joint.discrete
        by_term = [coordinates_by_row(term, discrete.first + discrete.count) for term in self.of_effects.row_terms]
        return sparse.vstack(by_term, format="csr").astype(float)

    def _first_ends(self, parameters: Array) -> tuple[Array, Array]:
        """Return ends that span each effect's distribution, taken as normal, in every class that it may depend on."""
        discrete = self.joint.discrete
        effects = slice(self._size, discrete.first)
        class_count = int((discrete.high - discrete.low).max()) + 1 if self._to_effects[:, discrete.first :].nnz else 1

        def log_density(shift: float, classes: Array) -> Array:
            latents = np.tile(np.append(self.start + shift, classes), (len(parameters), 1))
            return np.asarray(self.of_effects.rows(np.hstack([parameters, latents])) @ self._to_effects[:, effects])

        ends = []
        for offset in range(class_count):
            below, here, above = (
                log_density(shift, np.minimum(discrete.low + offset, discrete.high)) for shift in (-1, 0, 1)
            )
            precision = 2 * here - below - above
            is_curved = np.isfinite(precision) & (precision > 0)
            mean = self.start + np.where(is_curved, (above - below) / 2 / precision, 0.0)
            reach = _REACH / np.sqrt(np.where(is_curved, precision, 1.0))
            ends += [mean - reach, mean + reach]
        return np.min(ends, axis=0), np.max(ends, axis=0)

    def _grid(self, parameters: Array, nodes: Array) -> Grid:
        """Return the integrals over these evenly spaced nodes, which go by point, node and effect."""
        count = nodes.shape[1]
        points = np.concatenate([np.repeat(parameters[:, None], count, axis=1), nodes], axis=-1)
        by_unit = self.joint.rows(points.reshape(-1, points.shape[-1])) @ self._to_units
        log_spacings = np.full((len(parameters), self.length), -np.log(count))  # a mean, for a unit with no effect
        log_spacings[:, self.unit_of_effect] = np.log(nodes[:, 1] - nodes[:, 0])
        log_terms = by_unit.reshape(len(parameters), count, -1) + log_spacings[:, None]
        log_terms[np.isnan(log_terms)] = -np.inf
        log_totals = sum_over_nodes(log_terms, axis=1).log_totals
        return Grid(points, log_totals, log_terms - np.maximum(log_totals, np.finfo(float).min)[:, None])

    def grids(self, points: Array) -> Iterator[tuple[Array, Grid]]:
        """Yield the positions of some of the points, and their grids, until all are done."""
        error = _ERROR if len(points) < _MANY_POINTS else _ERROR_AMONG_DRAWS
        for positions in np.array_split(np.arange(len(points)), 1 + len(points) * self.joint.length // _VALUES_AT_ONCE):
            if len(positions):
                for done, grid in self._settled_grids(points[positions, : self._size], error):
                    yield positions[done], grid

    def _settled_grids(self, parameters: Array, error: float) -> Iterator[tuple[Array, Grid]]:
        """Yield each point's grid once it is sound, or once a sound one is seen to need too many nodes."""
        pending = np.arange(len(parameters))
        bottom, top = self._first_ends(parameters)
        count = _FIRST_NODES
        for attempt in range(1, _MOST_GRIDS + 1):
            grid = self._grid(parameters[pending], np.linspace(bottom, top, count, axis=1))
            check = _check(grid.log_shares[..., self.unit_of_effect], error)
            # Where the data are impossible at every node, it is the parameters that make them so.
            is_sound = check.is_sound | np.isneginf(grid.log_totals).any(axis=1)
            is_hopeless = ~is_sound & ((check.next_counts > _MOST_NODES) | (attempt == _MOST_GRIDS))
            for is_done, is_settled in ((is_sound, True), (is_hopeless, False)):
                if is_done.any():
                    yield pending[is_done], grid.at(is_done, is_settled)

            goes_on = ~(is_sound | is_hopeless)
            if not goes_on.any():
                return
            pending = pending[goes_on]
            bottom, top = (bottom + (top - bottom) * check.next_ends)[:, goes_on]
            count = _SECOND_NODES if attempt == 1 else int(check.next_counts[goes_on].max())

    def drawn_effects(self, points: Array, rng: np.random.Generator) -> tuple[Array, bool]:
        """Return a draw of the effects at each point, and whether all the grids were settled.

        It is one of the nodes, once the grid is moved by a random part of its spacing. All such grids have one sum.
        """
        effects = np.empty((len(points), len(self.start)))
        are_settled = True
        for positions, grid in self.grids(points):
            nodes = grid.points[..., self._size :]
            nodes = nodes + (nodes[:, 1:2] - nodes[:, :1]) * rng.uniform(-0.5, 0.5, nodes[:, :1].shape)
            cumulative = (
                self._grid(points[positions, : self._size], nodes).shares[..., self.unit_of_effect].cumsum(axis=1)
            )
            chosen = (cumulative < rng.random(nodes[:, :1].shape) * cumulative[:, -1:]).sum(axis=1, keepdims=True)
            effects[positions] = np.take_along_axis(nodes, chosen, axis=1)[:, 0]
            are_settled &= grid.is_settled
        return effects, are_settled

    def likeliest_effects(self, x: Array) -> Array:
        """Return each effect at the top of the parabola through its highest node and the two beside it."""
        ((_, grid),) = self.grids(x[None])
        nodes, log_shares = grid.points[0, :, self._size :], grid.log_shares[0][:, self.unit_of_effect]
        highest = np.clip(log_shares.argmax(axis=0), 1, len(nodes) - 2)
        effects = np.arange(len(self.start))
        below, here, above = (log_shares[highest + shift, effects] for shift in (-1, 0, 1))
        offsets = np.nan_to_num((above - below) / 2 / (2 * here - below - above))
        return np.asarray(nodes[highest, effects] + offsets * (nodes[1] - nodes[0]))

    # Values and derivatives

    def rows(self, x: Array) -> Array:
        points = np.atleast_2d(x)
        values = np.empty((len(points), self.length))
        for positions, grid in self.grids(points):
            values[positions] = grid.log_totals
        return values.reshape(*x.shape[:-1], -1)

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        totals = np.empty(len(points))
        for positions, grid in self.grids(points):
            totals[positions] = weighted(grid.log_totals, weights).sum(axis=1)
        return totals

    def _derivatives(self, grid: Grid, order: int, node_weights: Array) -> tuple[Array, Array]:
        """Return the gradients by parameter, node and unit, and the weighted sum of the Hessians if `order` is 2."""
        points, size = grid.points[0], self._size
        axes = np.eye(size, points.shape[1])
        scores, hessian = np.zeros((size, len(points), self.joint.length)), np.zeros(axes.shape)
        for block in self.joint.blocks:
            for nodes, sums in block.sweep(points):
                derivatives = BlockDerivatives(sums.block, points[nodes], sums.shares, order, range(size))
                scores[:, nodes, block.sets] = derivatives.slopes(axes)
                if order == 2:
                    hessian += derivatives.hessian_times(axes, node_weights[nodes][:, self.unit_of_set[block.sets]])
        by_unit = (scores.reshape(-1, self.joint.length) @ self._to_units).reshape(size, len(points), self.length)
        return np.where(grid.shares[0] > 0, by_unit, 0.0), hessian[:, :size]

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        ((_, grid),) = self.grids(x[None])
        precision = _PRECISION if grid.is_settled else ROUGH_PRECISION
        value = float(weighted(grid.log_totals[0], weights).sum())
        if order == 0:
            return Point(x, value, precision=precision)
        node_weights = weighted(grid.shares[0], weights)
        scores, hessian = self._derivatives(grid, order, node_weights)
        if order == 2:
            deviations = scores - (scores * grid.shares[0]).sum(axis=1, keepdims=True)
            hessian = (hessian + hessian.T) / 2 + scatter(np.moveaxis(deviations, -1, 0), node_weights.T)
        return Point(x, value, (scores * node_weights).sum(axis=(1, 2)), hessian if order == 2 else ABSENT, precision)

    def jacobian(self, x: Array) -> Array:
        ((_, grid),) = self.grids(x[None])
        scores, _ = self._derivatives(grid, 1, grid.shares[0])
        return np.asarray((scores * grid.shares[0]).sum(axis=1).T)


class _Check(NamedTuple):
    """The verdict on the grids of some points, and how to make better ones."""

    is_sound: Array  # by point
    next_counts: Array  # of nodes, by point
    next_ends: Array  # by end, point and effect, where this grid runs from 0 to 1


def _check(log_shares: Array, error: float) -> _Check:
    """Judge grids by their nodes' log shares, which go by point, node and effect."""
    count, shares = log_shares.shape[1], np.exp(log_shares)
    leaks_below, leaks_above = (shares[:, end] > error for end in (0, -1))
    gap = np.abs(shares[:, ::2].sum(axis=1) - shares[:, 1::2].sum(axis=1))
    # Two nodes on either side of a narrow peak may agree by chance, and then each has half of the sum.
    is_coarse = (gap > np.sqrt(error)) | (shares.max(axis=1) > 1 / 3)

    # At a normal peak, minus the second difference is the squared spacing in standard deviations. Between two nodes,
    # such a peak may rise above them by an eighth of that.
    highest = np.clip(log_shares.argmax(axis=1, keepdims=True), 1, count - 2)
    below, here, above = (np.take_along_axis(log_shares, highest + shift, axis=1) for shift in (-1, 0, 1))
    squared_spacing = np.nan_to_num(np.maximum(2 * here - below - above, 0), posinf=0.0)
    is_kept = log_shares + _SHARPER_PEAK * squared_spacing / 8 > np.log(_KEPT_SHARE * error)
    bottom = np.where(leaks_below, -0.5, (is_kept.argmax(axis=1) - 1) / (count - 1))
    top = np.where(leaks_above, 1.5, 1 - (is_kept[:, ::-1].argmax(axis=1) - 1) / (count - 1))

    is_stuck = is_coarse & (top - bottom > _USEFUL_NARROWING) & ~(leaks_below | leaks_above)
    growth = np.where(is_stuck, np.maximum(np.sqrt(squared_spacing[:, 0]) * (top - bottom), _LEAST_GROWTH), 1.0)
    is_sound = ~(leaks_below | leaks_above | is_coarse).any(axis=1)
    return _Check(is_sound, np.ceil(count * growth.max(axis=1)), np.array([bottom, top]))
