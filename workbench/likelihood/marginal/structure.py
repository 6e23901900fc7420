"""How a model's latent variables depend on each other. None of it depends on the outcomes or on the weights.

Two latents are neighbours if they share an entry in the Hessian of the joint log density. The connected components of
that graph are the independent sets: given the parameters, the integral over the latents is a product over them.
"""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array
from workbench.likelihood.density import Density, nearby
from workbench.likelihood.marginal.latent_derivatives import part_of, updates_of
from workbench.likelihood.marginal.sparse_cholesky import Pattern
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm


class Sets(NamedTuple):
    """The independent set of each latent and of each row. Sets are numbered from 1."""

    of_latent: Array
    of_row: Array  # for the rows of the joint density; 0 where a row depends on no latent


class Structure:
    """Which latents meet in the Hessian of a joint density. Get a model's from `structure_of`.

    Attributes
    ----------
    parts : list of Part
        Each term's derivatives in the latents.
    pattern : Pattern
        Where the Hessian in the latents has entries.
    positions : list of arrays
        Where each part's entries, and then its updates, stand in that pattern.
    """

    def __init__(self, joint: Density, start: Array, size: int) -> None:
        self._joint = joint
        self._start = start
        self._size = size
        self.parts = [part_of(term, start, size) for term in joint.terms]
        count = len(start) - size
        rows = np.concatenate([part.rows for part in self.parts])
        columns = np.concatenate([part.columns for part in self.parts])
        keys = np.concatenate([rows * count + columns, columns * count + rows])
        updates = [updates_of(part) for part in self.parts]
        vectors = [vector for of_part in updates for vector in of_part]
        self.pattern = Pattern(count, keys, np.reshape(vectors, (len(vectors), count)))
        ends = len(self.pattern.keys) + np.cumsum([0, *map(len, updates)])
        self.positions = [
            np.append(self.pattern.positions(part.rows, part.columns), np.arange(first, last))
            for part, first, last in zip(self.parts, ends[:-1], ends[1:], strict=True)
        ]

    @cached_property
    def sets(self) -> Sets:
        """The independent sets."""
        _, components = connected_components(self.pattern.neighbours(), directed=False)
        of_latent = components + 1
        of_row = self._sets_that_move_rows(of_latent)
        if of_row is None:  # a row that sums over several sets binds them into one
            return Sets(np.ones_like(of_latent), np.ones(self._joint.length, int))
        return Sets(of_latent, np.maximum(of_row, self._sets_in_designs(of_latent)))

    def _sets_that_move_rows(self, of_latent: Array) -> Array | None:
        """Return the set whose latents change each row's value, or None if some row is changed by several.

        It is read off a bit at a time: nudge all the sets whose number has that bit, and see which rows move.
        """
        x = nearby(self._joint, self._start)
        values = self._joint.rows(x)
        nudge = np.random.default_rng(0).uniform(0.1, 0.2, len(of_latent))

        def rows_moved_by(is_nudged: Array) -> Array:
            return np.asarray(self._joint.rows(x + np.pad(nudge * is_nudged, (self._size, 0))) != values)

        of_row = np.zeros(len(values), int)
        for bit in 2 ** np.arange(int(of_latent.max()).bit_length()):
            has_bit = (of_latent & bit) != 0
            is_moved = rows_moved_by(has_bit)
            if (is_moved & rows_moved_by(~has_bit)).any():
                return None
            of_row[is_moved] += bit
        return of_row

    def _sets_in_designs(self, of_latent: Array) -> Array:
        """Return the set whose latents are in each row's predictors, or 0.

        A hurdle model's zero belongs to its group too, although the group's effect does not change its value.
        """
        by_term = []
        for term in self._joint.terms:
            sets = np.zeros(term.length, int)
            if isinstance(term, RowTerm):
                for design in term.designs:
                    rows, latents = design.as_sparse(term.length, len(self._start))[:, self._size :].nonzero()
                    sets[rows] = of_latent[latents]
            by_term.append(sets)
        return np.concatenate(by_term)

    @cached_property
    def largest_set_size(self) -> int:
        """The number of latents in the largest set."""
        return int(np.bincount(self.sets.of_latent).max())

    @cached_property
    def hubs(self) -> Array | None:
        """The hub of each set if every set is a star, and otherwise None.

        In a star, one latent meets all the others, and those meet only it: a site's intercept and its animals'.
        """
        pattern = self.pattern
        if len(pattern.updates):
            return None
        of_latent = self.sets.of_latent
        # The only candidate in each set is its latent with the most neighbours.
        by_set_then_degree = np.lexsort((np.bincount(pattern.rows), of_latent))
        hubs = by_set_then_degree[np.cumsum(np.bincount(of_latent)[1:]) - 1]
        is_hub = np.isin(np.arange(pattern.size), hubs)
        only_hubs_link = (is_hub[pattern.rows] | is_hub[pattern.columns] | (pattern.rows == pattern.columns)).all()
        spokes = pattern.size - len(hubs)
        all_spokes_link = len(pattern.keys) == pattern.size + 2 * spokes
        return hubs if only_hubs_link and all_spokes_link else None


_structures: WeakKeyDictionary[Density, Structure] = WeakKeyDictionary()


def structure_of(model: CompiledModel) -> Structure:
    """Return the structure of a model's latents. It is found once, and shared by copies that have other outcomes."""
    if model.latent_density not in _structures:
        _structures[model.latent_density] = Structure(model.likelihood + model.latent_density, model.start, model.size)
    return _structures[model.latent_density]
