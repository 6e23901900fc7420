"""How a model's latent variables are tied together. It does not depend on the outcomes or the weights."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array
from workbench.likelihood.density import Density, nearby
from workbench.likelihood.marginal.latent_derivatives import part_of
from workbench.likelihood.marginal.sparse_cholesky import Pattern
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm


class Sets(NamedTuple):
    """Independent sets of latents, numbered from 1."""

    of_latent: Array
    of_row: Array  # of the joint density; 0 where a row has no latent


class Structure:
    """Which latents meet in the Hessian."""

    def __init__(self, joint: Density, start: Array, size: int) -> None:
        self.parts = [part_of(term, start, size) for term in joint.terms]
        count = len(start) - size
        rows, columns = (np.concatenate([getattr(part, side) for part in self.parts]) for side in ("rows", "columns"))
        self.pattern = Pattern(count, np.concatenate([rows * count + columns, columns * count + rows]))
        self.positions = [self.pattern.positions(part.rows, part.columns) for part in self.parts]
        self._joint, self._start, self._size = joint, start, size

    @cached_property
    def groups(self) -> Sets:
        of_latent = connected_components(self.pattern.matrix(np.ones(len(self.pattern.keys))), directed=False)[1] + 1
        rng, size = np.random.default_rng(0), self._size
        x = nearby(self._joint, self._start)
        rows, nudge = self._joint.rows(x), rng.uniform(0.1, 0.2, len(of_latent))
        of_row = np.zeros(len(rows), int)
        # Nudge the sets whose number has a given bit, and see which rows move.
        for bit in 2 ** np.arange(int(of_latent.max()).bit_length()):
            with_bit, without = (
                self._joint.rows(x + np.pad(nudge * (of_latent & bit == on), (size, 0))) != rows for on in (bit, 0)
            )
            if (with_bit & without).any():  # a row that sums over several sets binds them into one
                return Sets(np.ones_like(of_latent), np.ones_like(of_row))
            of_row += bit * with_bit
        return Sets(of_latent, np.maximum(of_row, self._by_design(of_latent)))

    def _by_design(self, of_latent: Array) -> Array:
        """A hurdle's zero is of its group too, though the group's effect does not move it."""
        found = [np.zeros(term.length, int) for term in self._joint.terms]
        for term, sets in zip(self._joint.terms, found, strict=True):
            for design in term.designs if isinstance(term, RowTerm) else ():
                rows, latents = design.as_sparse(term.length, len(self._start))[:, self._size :].nonzero()
                sets[rows] = of_latent[latents]
        return np.concatenate(found)

    @cached_property
    def tied(self) -> int:
        """The latents in the largest set."""
        return int(np.bincount(self.groups.of_latent).max())

    @cached_property
    def hubs(self) -> Array | None:
        """Each set's latent that meets all its others, if those meet nothing else, as a site's and its animals' do."""
        pattern, sets = self.pattern, self.groups.of_latent
        hubs = np.lexsort((np.bincount(pattern.rows), sets))[np.cumsum(np.bincount(sets)[1:]) - 1]
        is_hub = np.isin(np.arange(pattern.size), hubs)
        is_star = (is_hub[pattern.rows] | is_hub[pattern.columns] | (pattern.rows == pattern.columns)).all()
        return hubs if is_star and len(pattern.keys) == 3 * pattern.size - 2 * len(hubs) else None


_structures: WeakKeyDictionary[Density, Structure] = WeakKeyDictionary()


def structure_of(model: CompiledModel) -> Structure:
    if model.latent_density not in _structures:
        _structures[model.latent_density] = Structure(model.likelihood + model.latent_density, model.start, model.size)
    return _structures[model.latent_density]
