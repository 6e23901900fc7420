"""Each set's integral at many values of the parameters at once, by a lattice with a random shift.

The shift makes the estimate unbiased wherever the nodes lie, and a node that is picked by its share is then a draw of
the set's latents. So a sampler that uses these estimates is exact. Good nodes only make it efficient.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.marginal.sets import SetBlock, SetRows, own_coordinates, places_in_sets
from workbench.likelihood.rowwise.row_term import CHUNK, Partial
from workbench.likelihood.term import weighted

# Nodes on each axis, and the scale of the logistic distribution whose quantiles they are.
LATTICES = {4: 1.7, 6: 2.0, 9: 2.2, 14: 2.4}
_NEAR = 0.25  # a Newton decrement from which one more step centres the nodes well enough
_STEPS = 25
_TILE = 8 * CHUNK  # rows × points; with fewer, the work on whole sets holds Python's lock for too much of the time

type _Triangle = dict[tuple[int, int], Array]  # the upper entries of a small matrix, for each point and set


class Integrals(NamedTuple):
    each: Array  # by point and set, the log of the estimate
    latents: Array  # by point


class _Tile:
    """A block of sets at some points. Moves are from the latents' mode, by axis, point and set."""

    def __init__(self, block: "_Block", gaps: Array) -> None:
        self.block, self.gaps, self.shape = block, gaps, (len(gaps), block.sets.count)
        self._centres = [
            [block.cast(at + np.dot(gaps, slopes[i]) if i in slopes else at) for i, at in enumerate(centre)]
            for centre, slopes in zip(block.centres, block.slopes, strict=True)
        ]

    def _partials(self, position: int, moves: Array, partials: tuple[Partial, ...]) -> tuple[Any, ...]:
        rows, predictors = self.block.sets.terms[position], list(self._centres[position])
        for i, loadings in self.block.loadings[position].items():
            for axis, loading in loadings.items():
                move = rows.by_row(self.block.cast(moves[axis]))
                predictors[i] = predictors[i] + (move if loading is None else move * loading)
        return self.block.terms[position].differentiate(predictors, partials)

    def _summed(self, rows: SetRows, values: Any, *loadings: Array | None) -> Array:
        for loading in loadings:
            values = values if loading is None else values * loading
        values = weighted(np.broadcast_to(values, (self.shape[0], rows.term.length)), rows.weights)
        return rows.by_set(values)

    def values(self, moves: Array) -> Array:
        total = np.zeros(self.shape)
        for position, rows in enumerate(self.block.sets.terms):
            total += self._summed(rows, self._partials(position, moves, ((),))[0])
        return np.where(np.isnan(total), -np.inf, total)

    def _quadratic(self, moves: Array) -> tuple[Array, Array, _Triangle]:
        value, gradient = np.zeros(self.shape), np.zeros(moves.shape)
        information = {
            (a, b): np.zeros(self.shape) + (a == b) * ~self.block.is_real[a]
            for a, b in combinations_with_replacement(range(len(moves)), 2)
        }
        for position, (rows, loadings) in enumerate(zip(self.block.sets.terms, self.block.loadings, strict=True)):
            partials = ((), *((i,) for i in loadings), *combinations_with_replacement(loadings, 2))
            found = dict(zip(partials, self._partials(position, moves, partials), strict=True))
            value += self._summed(rows, found[()])
            entries = [(i, axis, loading) for i, own in loadings.items() for axis, loading in own.items()]
            for i, a, loading in entries:
                gradient[a] += self._summed(rows, found[i,], loading)
                for j, b, other in (entry for entry in entries if entry[1] >= a):
                    information[a, b] -= self._summed(rows, found[min(i, j), max(i, j)], loading, other)
        return value, gradient, information

    def centred(self, moves: Array, is_gaussian: bool) -> tuple[Array, _Triangle, Array]:
        """By Newton, each point and set on its own: the mode, its curvature's factor, and the height there."""
        value, gradient, information = self._quadratic(moves)
        length = np.ones(self.shape)
        for remaining in reversed(range(_STEPS)):
            factor = _cholesky(information)
            half = _forward(factor, gradient)
            step, decrement = _backward(factor, half), (half**2).sum(axis=0)
            is_far = (decrement > _NEAR) & (not is_gaussian)
            if not remaining or not (some := np.flatnonzero(is_far.any(axis=1))).size:
                break
            # Most points arrive at once, and a few from the proposal's tails take many steps.
            further = (moves + step * length)[:, some]
            trial = _Tile(self.block, self.gaps[some])._quadratic(further)
            gains = is_far[some] & (trial[0] > value[some])
            pairs = [(moves, further), (value, trial[0]), (gradient, trial[1])]
            for old, new in (*pairs, *zip(information.values(), trial[2].values(), strict=True)):
                old[..., some, :] = np.where(gains, new, old[..., some, :])
            length[some] = np.where(gains, np.minimum(2 * length[some], 1.0), length[some] / 4)
        return moves + np.where(is_far, 0.0, step), factor, value + decrement / 2


def _cholesky(matrix: _Triangle) -> _Triangle:
    upper: _Triangle = {}
    for (a, b), entry in matrix.items():
        rest = entry - sum(upper[c, a] * upper[c, b] for c in range(a))
        upper[a, b] = np.sqrt(np.abs(rest)) if a == b else rest / upper[a, a]
    return upper


def _forward(upper: _Triangle, b: Array) -> Array:
    x = np.empty(b.shape)
    for a in range(len(b)):
        x[a] = (b[a] - sum(upper[c, a] * x[c] for c in range(a))) / upper[a, a]
    return x


def _backward(upper: _Triangle, b: Array) -> Array:
    x = np.empty(b.shape)
    for a in reversed(range(len(b))):
        x[a] = (b[a] - sum(upper[a, c] * x[c] for c in range(a + 1, len(b)))) / upper[a, a]
    return x


class _Block:
    def __init__(self, sets: SetBlock, lattice: "Lattice") -> None:
        self.sets, dimensions, x, following = sets, sets.width - sets.size, lattice.mode.x, lattice.following
        of_latent, self.cast = lattice.marginal.structure.groups.of_latent, partial(np.asarray, dtype=lattice.precision)
        places, self.terms = (
            places_in_sets(of_latent),
            [replace(r.term, precision=lattice.precision) for r in sets.terms],
        )
        self.latents = np.flatnonzero((sets.sets.start <= of_latent) & (of_latent < sets.sets.stop))
        self.places = places[self.latents], of_latent[self.latents] - sets.sets.start
        self.is_real = np.zeros((dimensions, sets.count), bool)
        self.is_real[self.places] = True
        self.following = np.zeros((dimensions, sets.size, sets.count))
        self.following[self.places[0], :, self.places[1]] = following[self.latents]
        self.centres = [rows.term.predictors(x) for rows in sets.terms]
        self.slopes = [
            {i: (m[:1] if rows.term.designs[i].shared else m).T.copy() for i, m in rows.of_parameters.items()}
            for rows in sets.terms
        ]
        axes = (places[:, None] == np.arange(dimensions)) * 1.0
        # By term, predictor and axis, each row's multiplier of that latent. None stands for ones.
        self.loadings = [
            {
                i: {
                    a: None if (own == 1).all() else self.cast(own)
                    for a, own in enumerate((matrix @ axes).T)
                    if own.any()
                }
                for i, matrix in sorted(rows.of_latents.items())
            }
            for rows in sets.terms
        ]
        self._is_recentred = lattice.is_recentred
        self.points_in_tile = max(_TILE // max((rows.term.length for rows in sets.terms), default=1), 1)

    @cached_property
    def _factor_at_mode(self) -> _Triangle:
        gaps = np.zeros((1, self.sets.size))
        return _Tile(self, gaps).centred(gaps @ self.following, is_gaussian=True)[1]

    def integrals(self, gaps: Array, nodes: int | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """By point, each set's log integral and the moves of this block's latents."""
        tile = _Tile(self, gaps)
        if self._is_recentred:
            centre, factor, height = tile.centred(gaps @ self.following, nodes is None)
        else:
            centre, factor = gaps @ self.following, self._factor_at_mode
        log_volume = -sum(np.log(factor[a, a]) for a in range(len(centre)))
        if nodes is None:
            z = rng.standard_normal(centre.shape)
            each = height + self.is_real.sum(axis=0) * np.log(2 * np.pi) / 2
        else:
            each, z = self._on_lattice(tile, centre, factor, nodes, rng)
        moves = (centre + _backward(factor, z))[self.places[0], :, self.places[1]].T
        return np.nan_to_num(each + log_volume, nan=-np.inf, neginf=-np.inf), moves

    def _on_lattice(
        self, tile: _Tile, centre: Array, factor: _Triangle, nodes: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        shares = (np.arange(nodes)[:, None, None, None] + rng.random(centre.shape)) / nodes
        z, scale, axes = LATTICES[nodes] * np.log(shares / (1 - shares)), LATTICES[nodes], np.arange(len(centre))
        log_weights = np.where(self.is_real[:, None], -np.log(shares * (1 - shares) / scale), 0.0) - np.log(nodes)
        picks = np.array(list(product(range(nodes), repeat=len(centre))))
        logs = np.array(
            [tile.values(centre + _backward(factor, z[k, axes])) + log_weights[k, axes].sum(axis=0) for k in picks]
        )
        highest = logs.max(axis=0)
        running = np.exp(logs - highest).cumsum(axis=0)
        chosen = picks[(running < running[-1] * rng.random(tile.shape)).sum(axis=0)]
        return highest + np.log(running[-1]), np.take_along_axis(z, np.moveaxis(chosen, -1, 0)[None], axis=0)[0]


@dataclass(frozen=True, eq=False)
class Lattice:
    """The search for each set's mode starts on the tangent to its path at one value of the parameters."""

    marginal: Marginal
    mode: Mode
    following: Array  # each latent's slope by each parameter
    sets: list[SetBlock]
    precision: type = np.float64
    is_recentred: bool = True  # else the nodes stay on that tangent, which will do where the posterior is narrow

    @cached_property
    def blocks(self) -> list[_Block]:
        return [_Block(sets, self) for sets in self.sets]

    def of_set(self, number: int, without_row: int | None = None) -> "Lattice":
        """That set alone, if need be with one observation less in one of its rows."""
        (of_latent, of_row), size, joint = self.marginal.structure.groups, self.marginal.size, self.marginal.joint
        joint = joint.with_weights(joint.frequencies - (np.arange(joint.length) == without_row))
        sets = SetBlock(joint, of_row, slice(number, number + 1), own_coordinates(of_latent, size), size)
        return Lattice(self.marginal, self.mode, self.following, [sets])

    def integrals(self, points: Array, nodes: int | None, rng: np.random.Generator) -> Integrals:
        """With no nodes, the integral is taken to be gaussian."""
        size, first = self.marginal.size, self.blocks[0].sets.sets.start
        gaps, latents = points[:, :size] - self.mode.x[:size], np.tile(self.mode.x[size:], (len(points), 1))
        each, seed = np.empty((len(points), self.blocks[-1].sets.sets.stop - first)), int(rng.integers(2**62))

        def fill(task: tuple[_Block, int]) -> None:
            block, start = task
            some, sets = slice(start, start + block.points_in_tile), block.sets.sets
            found, moves = block.integrals(gaps[some], nodes, np.random.default_rng([seed, sets.start, start]))
            each[some, sets.start - first : sets.stop - first] = found
            latents[some, block.latents] += moves

        list(in_parallel(fill, [(b, start) for b in self.blocks for start in range(0, len(points), b.points_in_tile)]))
        return Integrals(each, latents)
