"""Adaptive quadrature for nested intercepts, such as those of sites and of the animals within them.

Each set is a star: a *hub* h, the site's effect, and *spokes* uⱼ, its animals'. Given the hub, the spokes are
independent, so the set's likelihood is

    L = ∫ exp f₀(h) · Πⱼ [ ∫ exp fⱼ(h, uⱼ) duⱼ ] dh.

Each spoke has a sum of its own at each of the hub's nodes, and the work is that of two dimensions however many spokes
there are. See Pinheiro and Chao (2006), and Rabe-Hesketh, Skrondal and Pickles (2005).

The rows are divided into *cells*, one for each of those f. Cell j + 1 belongs to latent j: a spoke's cell has all the
rows that depend on it, and a hub's has those that depend on the hub alone. Cell 0 has the rows with no latent.

Let the information have dⱼ on its diagonal, and bⱼ between spoke j and its hub. The nodes are then placed at

    h = ĥ + s^(−½)·z_hub,        uⱼ = ûⱼ − (bⱼ/dⱼ)·(h − ĥ) + dⱼ^(−½)·z_spoke,

where s = d_hub − Σ bⱼ²/dⱼ is the hub's Schur complement, and bⱼ/dⱼ is the spoke's multiplier.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.likelihood.marginal.gauss_hermite import NODES, Rule, rule
from workbench.likelihood.marginal.laplace import LOG_2PI, Mode
from workbench.likelihood.marginal.quadrature import (
    Integration,
    NodeDerivatives,
    NodeSum,
    Quadrature,
    scatter,
    sum_over_nodes,
)
from workbench.likelihood.marginal.sets import SetBlock, blocks_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import summing_matrix

_MOST_QUICK_ROWS = 25_000  # beyond this, a fit with its profiles takes minutes
# A hub with so many spokes on average is nearly gaussian, and takes fewer nodes than they do.
_MANY_SPOKES = 4
_FEWER_NODES = dict(zip(NODES, (4, 5, 6, 7, 9, 11, 17, 25, 37, 55, 83, 127), strict=True))

# The two axes of z
_SPOKE = 0
_HUB = 1


def _minus_log_normal(nodes: Rule) -> Array:
    """Return −log φ(z), which turns a rule for a normal expectation into one for a plain integral."""
    return np.asarray(nodes.z[:, 0] ** 2 + LOG_2PI) / 2


class NestedQuadrature(Quadrature):
    """Adaptive quadrature for a model whose sets are all stars."""

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        assert self.structure.hubs is not None
        count = len(self._of_latent)
        self.dimensions = 2
        self._hubs = self.structure.hubs
        self._hub_of = self._hubs[self._of_latent - 1]  # for each latent; a hub is its own
        self._is_hub = self._hub_of == np.arange(count)
        self._spokes = np.flatnonzero(~self._is_hub)
        # The positions in the pattern of each spoke's entry with its hub, and of its mirror image.
        self._links = self.structure.pattern.positions(self._spokes, self._hub_of[self._spokes])
        self._mirrored_links = self.structure.pattern.positions(self._hub_of[self._spokes], self._spokes)
        self._set_of_cell = np.append(0, self._of_latent)
        self._sum_by_set = summing_matrix(self._set_of_cell)

    @property
    def is_quick(self) -> bool:
        return self.is_feasible and self.model.likelihood.length <= _MOST_QUICK_ROWS

    @cached_property
    def _blocks(self) -> list[SetBlock]:
        """Blocks in which the cells take the place of the sets."""
        cell_of_row = np.concatenate([self._cells_of(term) for term in self.joint.row_terms])
        local = np.append(np.arange(self.size), self.size + np.where(self._is_hub, _HUB, _SPOKE))
        return blocks_of(self.joint, cell_of_row, len(self._set_of_cell), local, self.size)

    def _cells_of(self, term: RowTerm) -> Array:
        """Return the cell of each of a term's rows."""
        shape = (term.length, len(self.model.start))
        used = sparse.csr_array(shape)
        for index in term.expr.predictors:
            used = used + abs(term.designs[index].as_sparse(*shape))
        rows, latents = used[:, self.size :].nonzero()
        is_hub = self._is_hub[latents]
        cells = np.zeros(term.length, int)
        cells[rows[is_hub]] = latents[is_hub] + 1
        cells[rows[~is_hub]] = latents[~is_hub] + 1  # a row that has both belongs to its spoke
        return cells

    def _hub_nodes(self, nodes: int) -> int:
        """Return the number of nodes for a hub, when a spoke has so many."""
        if len(self._spokes) >= _MANY_SPOKES * len(self._hubs):
            return _FEWER_NODES.get(nodes, nodes)
        return nodes

    def _node_count(self, nodes: int) -> int:
        return nodes * self._hub_nodes(nodes)

    def _grid(self, nodes: int) -> Array:
        """Return z at every pair of a hub's node and a spoke's, with the spoke's changing fastest."""
        spoke, hub = np.meshgrid(rule(nodes, 1).z, rule(self._hub_nodes(nodes), 1).z)
        return np.column_stack([spoke.ravel(), hub.ravel()])

    def _axes(self, mode: Mode) -> Array:
        spokes = self._spokes
        diagonal = mode.information[self.structure.pattern.diagonal]
        links = mode.information[self._links]
        schur = diagonal - np.bincount(self._hub_of[spokes], links**2 / diagonal[spokes], len(diagonal))
        axes = np.zeros((len(diagonal), 2))
        axes[:, _HUB] = schur[self._hub_of] ** -0.5
        axes[spokes, _HUB] *= -links / diagonal[spokes]
        axes[spokes, _SPOKE] = diagonal[spokes] ** -0.5
        return axes

    def _sum(self, mode: Mode, axes: Array, nodes: int) -> NodeSum:
        """Return each set's integral over z. The shares go by cell, the hub's node, and the spoke's node."""
        spoke_rule = rule(nodes, 1)
        hub_rule = rule(self._hub_nodes(nodes), 1)
        values = self._values(mode, axes, self._grid(nodes)).reshape(-1, len(hub_rule.z), nodes)
        # An axis that moves nothing in a cell, or in set 0, is averaged over and not integrated.
        cell_has_spoke = np.append(False, ~self._is_hub)[:, None, None]
        set_has_hub = self._has_axis[:, :1]
        inner = sum_over_nodes(values + spoke_rule.log_weights + cell_has_spoke * _minus_log_normal(spoke_rule))
        given_hub = self._sum_by_set @ inner.log_totals
        outer = sum_over_nodes(given_hub + hub_rule.log_weights + set_has_hub * _minus_log_normal(hub_rule))
        return NodeSum(outer.log_totals, outer.shares[self._set_of_cell, :, None] * inner.shares)

    def _derivatives(self, mode: Mode, integration: Integration, order: int) -> NodeDerivatives:
        """Return the posterior means that make up the derivatives. The moments go by latent and axis.

        The variance of a set's score has two parts: that within each cell given the hub, and that of the sum of the
        cells' means as the hub varies.
        """
        z = self._grid(integration.nodes)
        size = self.size
        cell_weights = self._set_weights[self._set_of_cell]
        hub_shares = integration.shares.sum(axis=2)  # by cell and the hub's node

        def of_block(block: SetBlock) -> tuple[Array, Array, Array, Array]:
            shares = integration.shares[block.sets]
            weights = shares.reshape(block.count, -1) * cell_weights[block.sets, None]
            scores, hessian = block.derivatives(mode.x, integration.axes, z, weights, order)
            parameter_scores = scores[:, :size].reshape(block.count, size, *shares.shape[1:])
            given_hub = np.nan_to_num(np.vecdot(parameter_scores, shares[:, None]) / hub_shares[block.sets, None])
            if order > 1:
                deviations = parameter_scores - given_hub[..., None]
                hessian += scatter(deviations.reshape(block.count, size, -1), weights)
            latent_scores = scores[:, size:] * weights[:, None]
            return given_hub, latent_scores.sum(axis=2), latent_scores @ z, hessian

        cell_means, slopes, moments, hessians = zip(*in_parallel(of_block, self._blocks), strict=True)
        # Each set's mean score given its hub, by set, parameter and the hub's node.
        by_cell = np.concatenate(cell_means).reshape(len(self._set_of_cell), -1)
        set_means = (self._sum_by_set @ by_cell).reshape(-1, size, hub_shares.shape[1])
        set_shares = hub_shares[np.append(0, self._hubs + 1)]
        mean_scores = np.vecdot(set_means, set_shares[:, None])
        between_hub_nodes = scatter(set_means - mean_scores[..., None], set_shares * self._set_weights[:, None])
        return NodeDerivatives(
            gradient=self._set_weights @ mean_scores,
            hessian=np.sum(hessians, axis=0) + between_hub_nodes,
            by_mode=self._by_latent(np.concatenate(slopes)),
            moments=self._by_latent(np.concatenate(moments)),
        )

    def _by_latent(self, by_cell: Array) -> Array:
        """Turn slopes by cell and axis into slopes by latent. A hub's is the sum over all the cells of its set."""
        by_latent = by_cell[1:, _SPOKE].copy()
        by_latent[self._hubs] = (self._sum_by_set @ by_cell[:, _HUB])[1:]
        return by_latent

    def _by_hessian(self, axes: Array, moments: Array) -> Array:
        """Return the derivative by each entry of the latents' Hessian: the chain rule, back through `_axes`."""
        pattern = self.structure.pattern
        spokes = self._spokes
        hubs = self._hub_of[spokes]
        weights = self._set_weights[self._of_latent]
        spoke_sd = axes[spokes, _SPOKE]
        multiplier = -axes[spokes, _HUB] / axes[hubs, _HUB]

        # The slopes by what places the nodes. A log SD also enters det R, which adds the set's weight to its slope.
        by_multiplier = -axes[hubs, _HUB] * moments[spokes, _HUB]
        by_log_spoke_sd = spoke_sd * moments[spokes, _SPOKE] + weights[spokes]
        by_log_hub_sd = np.bincount(self._hub_of, axes[:, _HUB] * moments[:, _HUB], len(axes)) + weights
        by_schur = -(axes[:, _HUB] ** 2) * by_log_hub_sd / 2  # only the hubs' entries are used

        by_spoke = by_schur[hubs] * multiplier**2 - spoke_sd**2 * (by_log_spoke_sd / 2 + by_multiplier * multiplier)
        by_link = by_multiplier * spoke_sd**2 / 2 - multiplier * by_schur[hubs]  # for each of its two entries
        by_information = np.empty(len(pattern.keys))
        by_information[pattern.diagonal] = by_schur
        by_information[pattern.diagonal[spokes]] = by_spoke
        by_information[self._links] = by_link
        by_information[self._mirrored_links] = by_link
        return -by_information
