"""Adaptive quadrature for nested intercepts.

Given a site's effect, its animals are independent. So each animal, a cell, has a sum of its own at each of the site's
nodes, and the work is that of two dimensions however many animals a site has.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.density.threads import in_parallel
from workbench.latent.laplace import Mode
from workbench.latent.quadrature import Integration, Quadrature, Sum, scatter, summed
from workbench.latent.rules import rule
from workbench.latent.sets import SetBlock, blocks_of

_OWN, _HUB = 0, 1  # the axes of a cell's own latent, and of the one that its whole set shares


class NestedQuadrature(Quadrature):
    """Cell j + 1 is latent j's. A hub's cell has the rows that depend on it alone, and cell 0 those with no latent."""

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        pattern, sets = self.structure.pattern, self._of_latent
        self.dimensions, order = 2, np.lexsort((np.bincount(pattern.rows), sets))
        self._hubs = order[np.cumsum(np.bincount(sets)[1:]) - 1]  # in each set, the latent with most neighbours
        self._hub_of = self._hubs[sets - 1]
        self._is_hub = self._hub_of == np.arange(len(sets))
        self._spokes = np.flatnonzero(~self._is_hub)
        self._links = [pattern.positions(*pair) for pair in self._pairs]
        self._of_cell = np.append(0, sets)
        self._by_set = sparse.csr_array((np.ones(len(sets) + 1), (self._of_cell, np.arange(len(sets) + 1))))

    @property
    def _pairs(self) -> list[tuple[Array, Array]]:
        return [(self._spokes, self._hub_of[self._spokes]), (self._hub_of[self._spokes], self._spokes)]

    @property
    def is_feasible(self) -> bool:
        """Whether each latent meets its set's hub, and no other."""
        pattern = self.structure.pattern
        is_star = (self._is_hub[pattern.rows] | self._is_hub[pattern.columns] | (pattern.rows == pattern.columns)).all()
        return bool(is_star and len(pattern.keys) == pattern.size + 2 * len(self._spokes) and super().is_feasible)

    @cached_property
    def _blocks(self) -> list[SetBlock]:
        size, total, cells = self.size, len(self.model.start), []
        for term in self.joint.row_terms:
            used = sum(
                (abs(term.designs[i].as_sparse(term.length, total)) for i in term.expr.predictors),
                sparse.csr_array((term.length, total)),
            )
            rows, latents = used[:, size:].nonzero()
            own, is_hub = np.zeros(term.length, int), self._is_hub[latents]
            own[rows[is_hub]] = latents[is_hub] + 1
            own[rows[~is_hub]] = latents[~is_hub] + 1
            cells.append(own)
        own = np.append(np.arange(size), size + np.where(self._is_hub, _HUB, _OWN))
        return blocks_of(self.joint, np.concatenate(cells), len(self._of_cell), own, size)

    def _axes(self, mode: Mode) -> Array:
        spokes, diagonal = self._spokes, mode.information[self.structure.pattern.diagonal]
        links, axes = mode.information[self._links[0]], np.zeros((len(diagonal), 2))
        left = diagonal - np.bincount(self._hub_of[spokes], links**2 / diagonal[spokes], len(diagonal))
        axes[:, _HUB] = left[self._hub_of] ** -0.5
        axes[spokes, _HUB] *= -links / diagonal[spokes]
        axes[spokes, _OWN] = diagonal[spokes] ** -0.5
        return axes

    def _sum(self, mode: Mode, axes: Array, nodes: int) -> Sum:
        """The shares are by cell, the hub's node, and its own node."""
        z, log_weights = rule(nodes, 1)
        flat = (z[:, 0] ** 2 + np.log(2 * np.pi)) / 2
        logs = self._values(mode, axes, rule(nodes, 2).z[:, ::-1]).reshape(-1, nodes, nodes)
        inner = summed(logs + log_weights + np.append(False, ~self._is_hub)[:, None, None] * flat)
        outer = summed(self._by_set @ inner.each + log_weights + self._is_real[:, :1] * flat)
        return Sum(outer.each, outer.shares[self._of_cell, :, None] * inner.shares)

    def _derivatives(self, mode: Mode, found: Integration, order: int) -> tuple[Array, Array, Array, Array]:
        z, size, weights = rule(found.nodes, 2).z[:, ::-1], self.size, self._set_weights[self._of_cell]
        of_hub = found.shares.sum(axis=2)

        def of_block(block: SetBlock) -> tuple[Array, Array, Array, Array]:
            shares = found.shares[block.sets]
            counted = shares.reshape(block.count, -1) * weights[block.sets, None]
            scores, hessian = block.derivatives(mode.x, found.axes, z, counted, order)
            own = scores[:, :size].reshape(block.count, size, *shares.shape[1:])
            given_hub = np.nan_to_num(np.vecdot(own, shares[:, None]) / of_hub[block.sets, None])
            if order > 1:
                hessian += scatter((own - given_hub[..., None]).reshape(block.count, size, -1), counted)
            slopes = scores[:, size:] * counted[:, None]
            return given_hub, slopes.sum(axis=2), slopes @ z, hessian

        *by_cell, hessians = zip(*in_parallel(of_block, self._blocks), strict=True)
        given_hub, slopes, moments = map(np.concatenate, by_cell)
        given_hub = (self._by_set @ given_hub.reshape(len(given_hub), -1)).reshape(-1, size, found.nodes)
        shares = of_hub[np.append(0, self._hubs + 1)]
        means = np.vecdot(given_hub, shares[:, None])
        hessian = np.sum(hessians, axis=0) + scatter(given_hub - means[..., None], shares * self._set_weights[:, None])
        return self._set_weights @ means, hessian, self._by_latent(slopes), self._by_latent(moments)

    def _by_latent(self, by_cell: Array) -> Array:
        found = by_cell[1:, _OWN].copy()
        found[self._hubs] = (self._by_set @ by_cell[:, _HUB])[1:]
        return found

    def _by_hessian(self, axes: Array, moments: Array) -> Array:
        """The chain rule, back through `_axes`."""
        pattern, spokes, weights = self.structure.pattern, self._spokes, self._set_weights[self._of_latent]
        hubs, own, by_own = self._hub_of[spokes], axes[spokes, _OWN], moments[spokes, _OWN]
        lean = -axes[spokes, _HUB] / axes[hubs, _HUB]
        by_lean = -axes[hubs, _HUB] * moments[spokes, _HUB]
        stretch = np.bincount(self._hub_of, axes[:, _HUB] * moments[:, _HUB], len(axes)) + weights
        by_left = -(axes[:, _HUB] ** 2) * stretch / 2
        found = np.empty(len(pattern.keys))
        found[pattern.diagonal] = by_left
        found[pattern.diagonal[spokes]] = by_left[hubs] * lean**2 - own**2 * (
            (own * by_own + weights[spokes]) / 2 + by_lean * lean
        )
        for links in self._links:
            found[links] = by_lean * own**2 / 2 - lean * by_left[hubs]
        return -found
