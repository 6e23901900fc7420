"""Each set's integral at many values of the parameters at once, by a lattice with a random shift.

As in `quadrature`, a set's latents are u = û + R·z. On each axis of z there are n nodes, at the quantiles (k + U)/n of
a logistic distribution, for k = 0 … n − 1 and one uniform U (Cranley and Patterson, 1976). With p that distribution's
density, the estimate is

    L = det R · mean over the nodes of exp f(θ, û + R·z) / p(z).

The shift makes it unbiased wherever the nodes lie, and a node that is picked by its share of the sum is then a draw of
the set's latents. So a sampler that uses these estimates is exact (Andrieu and Roberts, 2009, The pseudo-marginal
approach for efficient Monte Carlo computations). Good nodes only make it efficient, and û need only be rough.

A set has few latents, while there are many sets and points. So the small matrices are written out entry by entry, and
each entry is an array by point and set. A vector in the latents, such as a *move* away from the reference mode, is an
array by axis, point and set.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.laplace import LOG_2PI, Marginal, Mode
from workbench.likelihood.marginal.sets import SetBlock, SetRows, local_coordinates, places_in_sets
from workbench.likelihood.rowwise.row_term import CHUNK, VALUE_ONLY, Partial
from workbench.likelihood.term import weighted

# For each number of nodes on an axis, the scale of the logistic distribution whose quantiles they are.
LATTICES = {4: 1.7, 6: 2.0, 9: 2.2, 14: 2.4}
_NEAR_DECREMENT = 0.25  # a Newton decrement from which one more step centres the nodes well enough
_MOST_NEWTON_STEPS = 25
# Rows × points. With fewer, the work on whole sets holds Python's global lock for too much of the time.
_TILE_CELLS = 8 * CHUNK

type _Triangle = dict[tuple[int, int], Array]  # the upper entries of a small matrix, in row-major order


class Integrals(NamedTuple):
    """Estimates of the sets' integrals at some points, with the draws of the latents that go with them."""

    by_set: Array  # the log of the estimate, by point and set
    latents: Array  # by point and latent


@dataclass(frozen=True, eq=False)
class Lattice:
    """Estimates a model's integrals over its sets, at parameters that lie about one reference point.

    The search for each set's mode starts on the tangent to the mode's path at that point.
    """

    marginal: Marginal
    mode: Mode  # at the reference point
    tangent: Array  # the slope there of each latent's mode, by each parameter
    sets: list[SetBlock]
    precision: type = np.float64  # the floating-point type in which the rows are worked out
    is_recentred: bool = True  # if not, the nodes stay on the tangent, which will do where the posterior is narrow
    of_latent: Array | None = None  # the set of each latent or −1, if the sets are not numbered as in the structure

    @cached_property
    def _blocks(self) -> list["_Block"]:
        return [_Block(sets, self) for sets in self.sets]

    def of_set(self, number: int, without_row: int | None = None) -> "Lattice":
        """Return the lattice for that set alone, with one observation fewer in the row `without_row`, if given."""
        of_latent, of_row = self.marginal.structure.sets
        size = self.marginal.size
        joint = self._joint_without(np.array([] if without_row is None else [without_row], int))
        block = SetBlock(joint, of_row, slice(number, number + 1), local_coordinates(of_latent, size), size)
        return Lattice(self.marginal, self.mode, self.tangent, [block])

    def of_sets(self, numbers: Array, without_rows: Array) -> "Lattice":
        """Return the lattice for those sets alone, in that order, with one observation fewer in each of those rows."""
        of_latent, of_row = self.marginal.structure.sets
        size = self.marginal.size
        renumbered = np.full(of_latent.max() + 1, -1)
        renumbered[numbers] = np.arange(len(numbers))
        local = local_coordinates(of_latent, size)
        block = SetBlock(self._joint_without(without_rows), renumbered[of_row], slice(0, len(numbers)), local, size)
        return Lattice(self.marginal, self.mode, self.tangent, [block], of_latent=renumbered[of_latent])

    def _joint_without(self, rows: Array) -> Density:
        joint = self.marginal.joint
        return joint.with_weights(joint.row_weights - np.bincount(rows, minlength=joint.length))

    def integrals(self, points: Array, nodes: int | None, rng: np.random.Generator) -> Integrals:
        """Return an unbiased estimate of each set's integral at each point, and a draw of the latents.

        Parameters
        ----------
        points : array
            A row for each point, which starts with the parameters.
        nodes : int or None
            The nodes on each axis, a key of `LATTICES`. With None, the integrand is taken to be gaussian.
        rng : Generator
            It gives one seed. Each tile has a stream of its own from that, so the threads' order does not matter.
        """
        size = self.marginal.size
        offsets = points[:, :size] - self.mode.x[:size]
        first_set = self.sets[0].sets.start
        log_integrals = np.empty((len(points), self.sets[-1].sets.stop - first_set))
        latents = np.tile(self.mode.x[size:], (len(points), 1))
        seed = int(rng.integers(2**62))

        def fill_tile(tile: tuple[_Block, int]) -> None:
            block, first_point = tile
            rows = slice(first_point, first_point + block.points_in_tile)
            tile_rng = np.random.default_rng([seed, block.sets.start, first_point])
            logs, moves = block.integrals(offsets[rows], nodes, tile_rng)
            log_integrals[rows, block.sets.start - first_set : block.sets.stop - first_set] = logs
            latents[rows, block.latents] += moves

        tiles = [(block, first) for block in self._blocks for first in range(0, len(points), block.points_in_tile)]
        list(in_parallel(fill_tile, tiles))
        return Integrals(log_integrals, latents)


class _Quadratic(NamedTuple):
    """The joint log density of each set at each point, to the second order in its latents."""

    value: Array
    gradient: Array
    information: _Triangle

    def arrays(self) -> tuple[Array, ...]:
        return self.value, self.gradient, *self.information.values()


class _Peak(NamedTuple):
    """The approximate mode of each set at each point."""

    moves: Array
    factor: _Triangle  # the upper Cholesky factor of the information, which is R⁻¹
    height: Array  # of the joint log density


class _BlockTerm:
    """One term's rows in a block, with its predictors as linear functions of the parameters and the latents' moves."""

    def __init__(self, rows: SetRows, lattice: Lattice, latent_axes: Array) -> None:
        """`latent_axes` has a row for each latent, with 1 for its axis and 0 for the others."""
        self.rows = rows
        self.term = replace(rows.term, precision=lattice.precision)
        self._at_reference = rows.term.predictors(lattice.mode.x)
        self._slopes = {
            index: (matrix[:1] if rows.term.designs[index].shared else matrix).T.copy()
            for index, matrix in rows.of_parameters.items()
        }
        # By predictor and axis, each row's multiplier of its set's latent on that axis. None stands for ones.
        self.loadings: dict[int, dict[int, Array | None]] = {}
        for index in sorted(rows.of_latents):
            self.loadings[index] = {}
            for axis, loading in enumerate((rows.of_latents[index] @ latent_axes).T):
                if (loading == 1).all():
                    self.loadings[index][axis] = None
                elif loading.any():
                    self.loadings[index][axis] = np.asarray(loading, lattice.precision)

    def predictors(self, offsets: Array) -> list[Array]:
        """Return the predictors at these offsets of the parameters, with the latents at their reference mode."""
        predictors = list(self._at_reference)
        for index, slopes in self._slopes.items():
            predictors[index] = predictors[index] + np.dot(offsets, slopes)
        return [np.asarray(predictor, self.term.precision) for predictor in predictors]

    def differentiate(self, unmoved: list[Array], moves: Array, partials: tuple[Partial, ...]) -> tuple[Any, ...]:
        """Return those partial derivatives by point and row, once the latents' moves are added to the predictors."""
        predictors = list(unmoved)
        for index, by_axis in self.loadings.items():
            for axis, loading in by_axis.items():
                move = self.rows.by_row(np.asarray(moves[axis], self.term.precision))
                predictors[index] = predictors[index] + (move if loading is None else move * loading)
        return self.term.differentiate(predictors, partials)


class _Block:
    """A block of sets, with all that does not depend on the points."""

    def __init__(self, block: SetBlock, lattice: Lattice) -> None:
        self.sets = block.sets
        self.count = block.count
        self._is_recentred = lattice.is_recentred
        dimensions = block.width - block.size
        of_latent = lattice.marginal.structure.sets.of_latent
        places = places_in_sets(of_latent)
        if lattice.of_latent is not None:
            of_latent = lattice.of_latent

        self.latents = np.flatnonzero((self.sets.start <= of_latent) & (of_latent < self.sets.stop))
        self._axis_of_latent = places[self.latents]
        self._set_of_latent = of_latent[self.latents] - self.sets.start
        # By axis and set. A set with fewer latents than the largest is filled out with axes that move nothing.
        self.has_axis = np.zeros((dimensions, self.count), bool)
        self.has_axis[self._axis_of_latent, self._set_of_latent] = True
        self._tangent = np.zeros((dimensions, block.size, self.count))
        self._tangent[self._axis_of_latent, :, self._set_of_latent] = lattice.tangent[self.latents]

        latent_axes = (places[:, None] == np.arange(dimensions)).astype(float)
        self.terms = [_BlockTerm(rows, lattice, latent_axes) for rows in block.terms]
        longest = max((rows.term.length for rows in block.terms), default=1)
        self.points_in_tile = max(_TILE_CELLS // longest, 1)

    @cached_property
    def _factor_at_reference(self) -> _Triangle:
        offsets = np.zeros((1, self._tangent.shape[1]))
        return _Tile(self, offsets).peak(offsets @ self._tangent, is_gaussian=True).factor

    def integrals(self, offsets: Array, nodes: int | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return, for each offset of the parameters, the sets' log integrals and the moves drawn for their latents."""
        tile = _Tile(self, offsets)
        on_tangent = offsets @ self._tangent
        if nodes is None:
            centre, factor, height = tile.peak(on_tangent, is_gaussian=True)
            logs = height + self.has_axis.sum(axis=0) * LOG_2PI / 2
            z = rng.standard_normal(centre.shape)
        else:
            if self._is_recentred:
                centre, factor, _ = tile.peak(on_tangent, is_gaussian=False)
            else:
                centre, factor = on_tangent, self._factor_at_reference
            logs, z = tile.lattice_sum(centre, factor, nodes, rng)
        log_determinant = -sum(np.log(factor[a, a]) for a in range(len(centre)))  # of R
        moves = (centre + _back_substitute(factor, z))[self._axis_of_latent, :, self._set_of_latent].T
        return np.nan_to_num(logs + log_determinant, nan=-np.inf, neginf=-np.inf), moves


class _Tile:
    """A block of sets at some points, which are given as offsets of the parameters from the reference point."""

    def __init__(self, block: _Block, offsets: Array) -> None:
        self._block = block
        self._offsets = offsets
        self._shape = (len(offsets), block.count)
        self._terms = [(term, term.predictors(offsets)) for term in block.terms]

    def _by_set(self, rows: SetRows, values: Any, *loadings: Array | None) -> Array:
        """Return the weighted sum over each set's rows, of the values times the loadings."""
        for loading in loadings:
            if loading is not None:
                values = values * loading
        return rows.by_set(weighted(np.broadcast_to(values, (len(self._offsets), rows.term.length)), rows.weights))

    def _values(self, moves: Array) -> Array:
        """Return the joint log density by point and set. It is −∞ where it is undefined."""
        total = np.zeros(self._shape)
        for term, predictors in self._terms:
            (values,) = term.differentiate(predictors, moves, VALUE_ONLY)
            total += self._by_set(term.rows, values)
        return np.where(np.isnan(total), -np.inf, total)

    def _quadratic(self, moves: Array) -> _Quadratic:
        value = np.zeros(self._shape)
        gradient = np.zeros(moves.shape)
        information = {pair: np.zeros(self._shape) for pair in combinations_with_replacement(range(len(moves)), 2)}
        for a, has_axis in enumerate(self._block.has_axis):
            information[a, a] += ~has_axis  # 1 on an axis that moves nothing
        for term, predictors in self._terms:
            partials = ((), *((i,) for i in term.loadings), *combinations_with_replacement(term.loadings, 2))
            derivatives = dict(zip(partials, term.differentiate(predictors, moves, partials), strict=True))
            value += self._by_set(term.rows, derivatives[()])
            # The chain rule, from predictors i and j to axes a and b.
            paths = [(i, a, loading) for i, by_axis in term.loadings.items() for a, loading in by_axis.items()]
            for i, a, loading in paths:
                gradient[a] += self._by_set(term.rows, derivatives[(i,)], loading)
                for j, b, other_loading in paths:
                    if b >= a:
                        second = derivatives[min(i, j), max(i, j)]
                        information[a, b] -= self._by_set(term.rows, second, loading, other_loading)
        return _Quadratic(value, gradient, information)

    def peak(self, moves: Array, is_gaussian: bool) -> _Peak:
        """Return the modes by Newton's method from these moves, which it overwrites.

        Each point and set has a step length of its own. For a gaussian integrand, the first step is exact.
        """
        here = self._quadratic(moves)
        lengths = np.ones(self._shape)
        for steps_left in reversed(range(_MOST_NEWTON_STEPS)):
            factor = _cholesky(here.information)
            whitened = _forward_substitute(factor, here.gradient)
            step = _back_substitute(factor, whitened)
            decrement = (whitened**2).sum(axis=0)
            is_far = np.zeros(self._shape, bool) if is_gaussian else decrement > _NEAR_DECREMENT
            # Most points arrive at once, and a few from the proposal's tails take many steps. Only those go on.
            active = np.flatnonzero(is_far.any(axis=1))
            if steps_left == 0 or active.size == 0:
                break
            trial_moves = (moves + step * lengths)[:, active]
            trial = _Tile(self._block, self._offsets[active])._quadratic(trial_moves)
            is_accepted = is_far[active] & (trial.value > here.value[active])
            for old, new in zip((moves, *here.arrays()), (trial_moves, *trial.arrays()), strict=True):
                old[..., active, :] = np.where(is_accepted, new, old[..., active, :])
            lengths[active] = np.where(is_accepted, np.minimum(2 * lengths[active], 1.0), lengths[active] / 4)
        return _Peak(moves + np.where(is_far, 0.0, step), factor, here.value + decrement / 2)

    def lattice_sum(
        self, centre: Array, factor: _Triangle, nodes: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return the log of the estimate of each integral over z, and the z of a node picked by its share of that."""
        scale = LATTICES[nodes]
        axes = np.arange(len(centre))
        # These three go by node, axis, point and set.
        probabilities = (np.arange(nodes)[:, None, None, None] + rng.random(centre.shape)) / nodes
        z = scale * np.log(probabilities / (1 - probabilities))
        log_densities = np.log(probabilities * (1 - probabilities) / scale)
        log_weights = np.where(self._block.has_axis[:, None], -log_densities, 0.0) - np.log(nodes)

        grid = np.array(list(product(range(nodes), repeat=len(axes))))  # each row names a node on every axis
        logs = np.empty((len(grid), *self._shape))
        for position, node in enumerate(grid):
            moves = centre + _back_substitute(factor, z[node, axes])
            logs[position] = self._values(moves) + log_weights[node, axes].sum(axis=0)
        highest = logs.max(axis=0)
        cumulative = np.exp(logs - highest).cumsum(axis=0)
        picked = grid[(cumulative < cumulative[-1] * rng.random(self._shape)).sum(axis=0)]
        picked_z = np.take_along_axis(z, np.moveaxis(picked, -1, 0)[None], axis=0)[0]
        return highest + np.log(cumulative[-1]), picked_z


def _cholesky(matrix: _Triangle) -> _Triangle:
    """Return U with UᵀU equal to the matrix. A negative pivot is taken as positive, so that each step still climbs."""
    upper: _Triangle = {}
    for (a, b), entry in matrix.items():
        rest = entry - sum(upper[c, a] * upper[c, b] for c in range(a))
        upper[a, b] = np.sqrt(np.abs(rest)) if a == b else rest / upper[a, a]
    return upper


def _forward_substitute(upper: _Triangle, b: Array) -> Array:
    """Return the x that solves Uᵀx = b."""
    x = np.empty(b.shape)
    for a in range(len(b)):
        x[a] = (b[a] - sum(upper[c, a] * x[c] for c in range(a))) / upper[a, a]
    return x


def _back_substitute(upper: _Triangle, b: Array) -> Array:
    """Return the x that solves Ux = b."""
    x = np.empty(b.shape)
    for a in reversed(range(len(b))):
        x[a] = (b[a] - sum(upper[a, c] * x[c] for c in range(a + 1, len(b)))) / upper[a, a]
    return x
