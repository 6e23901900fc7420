"""Adaptive quadrature for nested intercepts.

Given a site's effect, its animals are independent. So each animal, a cell, has a sum of its own at each of the site's
nodes, and the work is that of two dimensions however many animals a site has.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.likelihood.marginal.gauss_hermite import NODES, Rule, rule
from workbench.likelihood.marginal.laplace import Mode
from workbench.likelihood.marginal.quadrature import Integration, Quadrature, Sum, scatter, summed
from workbench.likelihood.marginal.sets import SetBlock, blocks_of
from workbench.likelihood.model import CompiledModel

_MOST_ROWS = 25_000  # beyond which a fit with its profiles takes minutes
_MANY_CELLS = 4
_FEWER = dict(zip(NODES, (4, 5, 6, 7, 9, 11, 17, 25, 37, 55, 83, 127), strict=True))
_OWN, _HUB = 0, 1  # the axes of a cell's own latent, and of the one that its whole set shares


def _flat(nodes: Rule) -> Array:
    """What turns a normal weight into an even one."""
    return np.asarray(nodes.z[:, 0] ** 2 + np.log(2 * np.pi)) / 2


class NestedQuadrature(Quadrature):
    """Cell j + 1 is latent j's. A hub's cell has the rows that depend on it alone, and cell 0 those with no latent."""

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        pattern, sets = self.structure.pattern, self._of_latent
        assert self.structure.hubs is not None
        self.dimensions, self._hubs = 2, self.structure.hubs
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
    def is_quick(self) -> bool:
        return self.is_feasible and self.model.likelihood.length <= _MOST_ROWS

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

    def _hub_nodes(self, nodes: int) -> int:
        """A hub with many cells is nearly gaussian, and needs fewer."""
        return _FEWER.get(nodes, nodes) if len(self._spokes) >= _MANY_CELLS * len(self._hubs) else nodes

    def _count(self, nodes: int) -> int:
        return nodes * self._hub_nodes(nodes)

    def _grid(self, nodes: int) -> Array:
        own, hub = np.meshgrid(rule(nodes, 1).z, rule(self._hub_nodes(nodes), 1).z)
        return np.column_stack([own.ravel(), hub.ravel()])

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
        own, hub = rule(nodes, 1), rule(self._hub_nodes(nodes), 1)
        logs = self._values(mode, axes, self._grid(nodes)).reshape(-1, len(hub.z), nodes)
        inner = summed(logs + own.log_weights + np.append(False, ~self._is_hub)[:, None, None] * _flat(own))
        outer = summed(self._by_set @ inner.each + hub.log_weights + self._is_real[:, :1] * _flat(hub))
        return Sum(outer.each, outer.shares[self._of_cell, :, None] * inner.shares)

    def _derivatives(self, mode: Mode, found: Integration, order: int) -> tuple[Array, Array, Array, Array]:
        z, size, weights = self._grid(found.nodes), self.size, self._set_weights[self._of_cell]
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
        given_hub = (self._by_set @ given_hub.reshape(len(given_hub), -1)).reshape(-1, size, of_hub.shape[1])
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
