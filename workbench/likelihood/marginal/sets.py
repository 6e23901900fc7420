"""The joint log density of each independent set of latents, at many values of those latents at once.

The sets are independent, so all of them can be moved to their k-th node together, and one pass over the rows then
gives every set's value there. Node z moves a latent by (its row of `axes`)·z from its value in x.

A set's *local coordinates* are the parameters, followed by the set's own latents. Gradients are kept in those, so that
their size does not grow with the number of sets. The sets are divided into blocks, which threads can share.
"""

from collections.abc import Iterator
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.likelihood.rowwise.row_term import CHUNK, VALUE_ONLY, Partial, RowTerm, partials_to
from workbench.likelihood.term import weighted

_BLOCK_ROWS = 4096  # unless one set has more
_BLOCK_SCORES = 2048  # sets × parameters, since each such score is kept at every node


class SetRows:
    """One term's rows in a block of sets, sorted by their set.

    Parameters
    ----------
    term, weights
        The rows, and their weights.
    sets : array
        The set of each row, numbered from 0 within the block.
    count : int
        The number of sets in the block.
    local : array
        The local coordinate of each coordinate of x.
    size : int
        The number of parameters.

    Attributes
    ----------
    of_parameters, of_latents : dicts
        The design in the parameters (dense), and in the latents (sparse), for each predictor that has any.
    to_scores : dict
        For each predictor, the matrix that turns the rows' slopes by it into gradients, by set and local coordinate.
    """

    def __init__(self, term: RowTerm, weights: Array | None, sets: Array, count: int, local: Array, size: int) -> None:
        order = np.argsort(sets, kind="stable")
        sets = sets[order]
        self.term = term.take(order)
        self.weights = None if weights is None else weights[order]
        self._rows_in_set = np.bincount(sets, minlength=count)
        self._sets_with_rows, self._first_rows = np.unique(sets, return_index=True)
        # A latent's own density has one row for each set, and then there is nothing to add up or to repeat.
        self._sets_with_one_row = None
        if len(sets) and np.array_equal(sets, np.arange(sets[0], sets[0] + len(sets))):
            self._sets_with_one_row = slice(sets[0], sets[0] + len(sets))
        self.of_parameters: dict[int, Array] = {}
        self.of_latents: dict[int, Matrix] = {}
        self.to_scores: dict[int, Matrix] = {}
        width = local.max() + 1
        for index in term.expr.predictors:
            design = self.term.designs[index]
            matrix = design.as_sparse(term.length, len(local))
            if design.columns[0] < size:
                self.of_parameters[index] = dense(matrix[:, :size])
            if design.columns[-1] >= size:
                self.of_latents[index] = matrix[:, size:]
            entries = matrix.tocoo()
            scores = sets[entries.row] * width + local[entries.col]
            shape = (count * width, term.length)
            self.to_scores[index] = sparse.csr_array((entries.data, (scores, entries.row)), shape)

    def by_set(self, values: Array) -> Array:
        """Return the sum within each set, of values that have the rows on their last axis."""
        totals = np.zeros((*values.shape[:-1], len(self._rows_in_set)))
        if self._sets_with_one_row:
            totals[..., self._sets_with_one_row] = values
        else:
            totals[..., self._sets_with_rows] = np.add.reduceat(values, self._first_rows, axis=-1)
        return totals

    def by_row(self, values: Array) -> Array:
        """Return each set's value for each of its rows, from values that have the sets on their last axis."""
        if self._sets_with_one_row:
            return values[..., self._sets_with_one_row]
        return np.repeat(values, self._rows_in_set, axis=-1)

    def at_nodes(
        self, x: Array, axes: Array, z: Array, partials: tuple[Partial, ...]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Yield some of the nodes at a time, with each weighted partial derivative there, by node and row."""
        centres = self.term.predictors(x)
        loadings = {index: (matrix @ axes).T for index, matrix in self.of_latents.items()}
        step = max(2 * CHUNK // self.term.length, 1)
        for start in range(0, len(z), step):
            nodes = slice(start, start + step)
            predictors = list(centres)
            for index, loading in loadings.items():
                predictors[index] = centres[index] + np.dot(z[nodes], loading)
            derivatives = self.term.differentiate(predictors, partials)
            shape = (len(z[nodes]), self.term.length)
            yield nodes, [weighted(np.broadcast_to(values, shape), self.weights) for values in derivatives]


class SetBlock:
    """A run of consecutive sets, with all their rows.

    Attributes
    ----------
    sets : slice
        The numbers of its sets, of which there are `count`.
    size, width : int
        The number of parameters, and of local coordinates.
    terms : list of SetRows
        One for each term of the joint density that has rows here.
    """

    def __init__(self, joint: Density, of_row: Array, sets: slice, local: Array, size: int) -> None:
        self.sets = sets
        self.count = sets.stop - sets.start
        self.size = size
        self.width = int(local.max()) + 1
        rows = np.flatnonzero((sets.start <= of_row) & (of_row < sets.stop))
        density = joint if len(rows) == joint.length else joint.take(rows)
        sets_by_term = np.split(of_row[rows] - sets.start, np.cumsum([term.length for term in density.terms[:-1]]))
        self.terms = [
            SetRows(term, weights, row_sets, self.count, local, size)
            for term, (_, weights), row_sets in zip(density.row_terms, density.parts(), sets_by_term, strict=True)
            if term.length
        ]

    def values(self, x: Array, axes: Array, z: Array) -> Array:
        """Return the joint log density by set and node. It is −∞ where it is undefined."""
        total = np.zeros((self.count, len(z)))
        for rows in self.terms:
            for nodes, (values,) in rows.at_nodes(x, axes, z, VALUE_ONLY):
                total[:, nodes] += rows.by_set(values).T
        return np.where(np.isnan(total), -np.inf, total)

    def derivatives(self, x: Array, axes: Array, z: Array, shares: Array, order: int) -> tuple[Array, Array]:
        """Return the derivatives of the joint log density at the nodes, whose weights by set and node are `shares`.

        Returns
        -------
        scores : array of shape (sets, local coordinates, nodes)
            The gradients. They are 0 at a node that has no weight, where they may not be finite.
        hessian : array of shape (parameters, parameters)
            The weighted sum of the Hessians over the sets and the nodes, or zeros if `order` is 1.
        """
        scores = np.zeros((self.count * self.width, len(z)))
        hessian = np.zeros((self.size, self.size))
        for rows in self.terms:
            partials = partials_to(rows.term.expr, order)
            singles = [partial for partial in partials if len(partial) == 1]
            pairs = [partial for partial in partials if len(partial) == 2 and set(partial) <= set(rows.of_parameters)]
            if not singles and not pairs:
                continue
            mean_seconds = np.zeros((len(pairs), rows.term.length))  # each row's, over the nodes
            for nodes, derivatives in rows.at_nodes(x, axes, z, (*singles, *pairs)):
                for (index,), first in zip(singles, derivatives, strict=False):
                    scores[:, nodes] += rows.to_scores[index] @ first.T
                if pairs:
                    row_shares = rows.by_row(shares[:, nodes].T)
                    for mean, second in zip(mean_seconds, derivatives[len(singles) :], strict=True):
                        mean += weighted(second, row_shares).sum(axis=0)
            for (a, b), mean in zip(pairs, mean_seconds, strict=True):
                cross = np.dot(rows.of_parameters[a].T * mean, rows.of_parameters[b])
                hessian += cross if a == b else cross + cross.T
        return np.where(shares[:, None] > 0, scores.reshape(self.count, self.width, -1), 0.0), hessian


def places_in_sets(of_latent: Array) -> Array:
    """Return each latent's position within its set, from 0, given the set of each."""
    sizes = np.bincount(of_latent)
    starts = np.cumsum(sizes) - sizes
    order = np.argsort(of_latent, kind="stable")
    places = np.empty(len(of_latent), int)
    places[order] = np.arange(len(order)) - starts[of_latent[order]]
    return places


def local_coordinates(of_latent: Array, size: int) -> Array:
    """Return the local coordinate of each coordinate of x, given the set of each latent."""
    return np.append(np.arange(size), size + places_in_sets(of_latent))


_blocks: WeakKeyDictionary[Density, list[SetBlock]] = WeakKeyDictionary()


def blocks_by_set(model: CompiledModel) -> list[SetBlock]:
    """Return a model's independent sets, in blocks. They are built once for all that use the same likelihood."""
    if model.likelihood not in _blocks:
        of_latent, of_row = structure_of(model).sets
        joint = model.likelihood + model.latent_density
        local = local_coordinates(of_latent, model.size)
        _blocks[model.likelihood] = blocks_of(joint, of_row, of_latent.max() + 1, local, model.size)
    return _blocks[model.likelihood]


def blocks_of(joint: Density, of_row: Array, count: int, local: Array, size: int) -> list[SetBlock]:
    """Return `count` sets in blocks of about equal work, given the set of each row of the joint density."""
    rows_in_set = np.bincount(of_row, minlength=count)
    share_of_a_block = np.maximum(rows_in_set / _BLOCK_ROWS, size / _BLOCK_SCORES)
    block_of_set = np.cumsum(share_of_a_block).astype(int)
    bounds = [0, *(np.flatnonzero(np.diff(block_of_set)) + 1), len(rows_in_set)]
    return [SetBlock(joint, of_row, slice(start, stop), local, size) for start, stop in pairwise(bounds)]
