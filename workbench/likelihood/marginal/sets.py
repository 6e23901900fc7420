"""The joint log density of each independent set of latents, at many values of those latents at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.rowwise.row_term import CHUNK, Partial, RowTerm, partials_to
from workbench.likelihood.term import weighted

_ROWS = 4096  # in a block, unless one set has more
_MOST_SCORES = 2048  # sets × parameters in a block, since each is kept at every node


class SetRows:
    """One term's rows in a block of sets. A set's own coordinates are the parameters, then its latents."""

    def __init__(self, term: RowTerm, weights: Array | None, sets: Array, count: int, own: Array, size: int) -> None:
        order, length, width = np.argsort(sets, kind="stable"), term.length, own.max() + 1
        term, sets, self.weights = term.take(order), sets[order], None if weights is None else weights[order]
        self.term, self._lengths = term, np.bincount(sets, minlength=count)
        self._present, self._starts = np.unique(sets, return_index=True)
        whole = {i: term.designs[i].as_sparse(length, len(own)) for i in term.expr.predictors}
        self.of_parameters = {i: dense(m[:, :size]) for i, m in whole.items() if term.designs[i].columns[0] < size}
        self.of_latents = {i: m[:, size:] for i, m in whole.items() if term.designs[i].columns[-1] >= size}
        self.to_scores = {}
        for i, matrix in whole.items():
            entries = matrix.tocoo()
            places = sets[entries.row] * width + own[entries.col]
            self.to_scores[i] = sparse.csr_array((entries.data, (places, entries.row)), (count * width, length))

    def by_set(self, values: Array) -> Array:
        """Sums over the last axis."""
        totals = np.zeros((*values.shape[:-1], len(self._lengths)))
        totals[..., self._present] = np.add.reduceat(values, self._starts, axis=-1)
        return totals

    def by_row(self, values: Array) -> Array:
        """Each set's value on the last axis, for each of its rows."""
        return np.repeat(values, self._lengths, axis=-1)

    def at_nodes(
        self, x: Array, axes: Array, z: Array, partials: tuple[Partial, ...]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Some nodes at a time: each weighted partial derivative, by node and row. The latents move by axes·z."""
        centre: list[Any] = self.term.predictors(x)
        moves = {i: (matrix @ axes).T for i, matrix in self.of_latents.items()}
        step = max(2 * CHUNK // self.term.length, 1)
        for start in range(0, len(z), step):
            some = z[start : start + step]
            predictors = [at + np.dot(some, moves[i]) if i in moves else at for i, at in enumerate(centre)]
            found, shape = self.term.differentiate(predictors, partials), (len(some), self.term.length)
            yield slice(start, start + step), [weighted(np.broadcast_to(v, shape), self.weights) for v in found]


class SetBlock:
    """Consecutive sets, with all their rows."""

    def __init__(self, joint: Density, of_row: Array, sets: slice, own: Array, size: int) -> None:
        self.sets, self.count, self.size, self.width = sets, sets.stop - sets.start, size, int(own.max()) + 1
        rows = np.flatnonzero((sets.start <= of_row) & (of_row < sets.stop))
        part = joint if len(rows) == joint.length else joint.take(rows)
        numbers = np.split(of_row[rows] - sets.start, np.cumsum([term.length for term in part.terms[:-1]]))
        self.terms = [
            SetRows(term, weights, own_sets, self.count, own, size)
            for term, (_, weights), own_sets in zip(part.row_terms, part.parts(), numbers, strict=True)
            if term.length
        ]

    def values(self, x: Array, axes: Array, z: Array) -> Array:
        """By set and node."""
        total = np.zeros((self.count, len(z)))
        for rows in self.terms:
            for nodes, (values,) in rows.at_nodes(x, axes, z, ((),)):
                total[:, nodes] += rows.by_set(values).T
        return np.where(np.isnan(total), -np.inf, total)

    def derivatives(self, x: Array, axes: Array, z: Array, shares: Array, order: int) -> tuple[Array, Array]:
        """Gradients by set, own coordinate and node; and the parameters' Hessian, summed with these shares."""
        scores, hessian = np.zeros((self.count * self.width, len(z))), np.zeros((self.size, self.size))
        for rows in self.terms:
            every = partials_to(rows.term.expr, order)[1:]
            partials = tuple(p for p in every if len(p) == 1 or rows.of_parameters.keys() >= set(p))
            means = {partial: np.zeros(rows.term.length) for partial in partials if len(partial) == 2}
            for nodes, found in rows.at_nodes(x, axes, z, partials) if partials else ():
                of_rows = rows.by_row(shares[:, nodes].T) if means else shares
                for partial, values in zip(partials, found, strict=True):
                    if partial in means:
                        means[partial] += weighted(values, of_rows).sum(axis=0)
                    else:
                        scores[:, nodes] += rows.to_scores[partial[0]] @ values.T
            for (i, j), second in means.items():
                cross = np.dot(rows.of_parameters[i].T * second, rows.of_parameters[j])
                hessian += cross if i == j else cross + cross.T
        return np.where(shares[:, None] > 0, scores.reshape(self.count, self.width, -1), 0.0), hessian


def places_in_sets(of_latent: Array) -> Array:
    """Each latent's position in its set, from 0."""
    sizes, order, places = np.bincount(of_latent), np.argsort(of_latent, kind="stable"), np.empty(len(of_latent), int)
    places[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[of_latent[order]]
    return places


def own_coordinates(of_latent: Array, size: int) -> Array:
    return np.append(np.arange(size), size + places_in_sets(of_latent))


_blocks: WeakKeyDictionary[Density, list[SetBlock]] = WeakKeyDictionary()


def blocks_by_set(model: CompiledModel) -> list[SetBlock]:
    """Every search and sampler of one likelihood shares them."""
    if model.likelihood not in _blocks:
        of_latent, of_row = structure_of(model).groups
        joint, own = model.likelihood + model.latent_density, own_coordinates(of_latent, model.size)
        _blocks[model.likelihood] = blocks_of(joint, of_row, of_latent.max() + 1, own, model.size)
    return _blocks[model.likelihood]


def blocks_of(joint: Density, of_row: Array, count: int, own: Array, size: int) -> list[SetBlock]:
    lengths = np.bincount(of_row, minlength=count)
    filled = np.cumsum(np.maximum(lengths / _ROWS, size / _MOST_SCORES)).astype(int)
    edges = [0, *(np.flatnonzero(np.diff(filled)) + 1), len(lengths)]
    return [SetBlock(joint, of_row, slice(*ends), own, size) for ends in pairwise(edges)]
