"""The marginal likelihood by adaptive quadrature, where the latents fall into small independent sets.

Each set is integrated about its mode û, on the axes R of its own curvature: u = û + R·z, with R·Rᵀ = (−∂²f/∂u²)⁻¹.
For a rule with nodes zₖ and weights wₖ, and φ the standard normal density, the set's likelihood is

    L = det R · Σₖ wₖ · exp f(θ, û + R·zₖ) / φ(zₖ)

(Liu and Pierce, 1994; Pinheiro and Bates, 1995). A node's *share* is its fraction of that sum, which is its posterior
probability. The rules form a ladder, `gauss_hermite.NODES`, and its *rungs* are climbed until two in a row agree.

The gradient is exact for the rule in use, with û and R differentiated implicitly. The Hessian is that of Louis (1982):
the posterior mean of the joint density's Hessian, plus the posterior variance of its gradient.

Arrays that go by set start with set 0, which holds the rows that have no latent.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.common.threads import in_parallel
from workbench.likelihood.marginal.gauss_hermite import NODES, rule
from workbench.likelihood.marginal.laplace import LOG_2PI, Marginal, Mode
from workbench.likelihood.marginal.sets import SetBlock, blocks_by_set, places_in_sets
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import ABSENT, ROUGH_PRECISION, Point

MOST_DIMENSIONS = 3  # the latents in a set, beyond which a product rule has too many nodes

# How far the log-likelihoods of two successive rules may differ
_TIGHT = 1e-7  # where more nodes cost little
ENOUGH = 2e-3  # where more nodes would cost time
_UNSETTLED = 0.05  # where no more can be added

# The cost of a rule, in rows × nodes
_CHEAP_CELLS = 100_000
_COSTLY_CELLS = 1_500_000
_MOST_CELLS = 40_000_000
_MOST_NODES = 16_000

_FIRST_RUNG = 2
_MARGIN = 5  # the factor by which a coarser rule must pass, so that a search does not go to and fro between two
_BEST_PRECISION = 1e-8  # of the Hessian, once it is scaled to a unit diagonal
_PINNED = 1e9  # with more information than this, a latent has all but no spread
_SAME_VALUE = 1e-11  # a relative difference between log-likelihoods


class NodeSum(NamedTuple):
    """A sum over the nodes, for each set."""

    log_totals: Array
    shares: Array  # each node's fraction of its total


class NodeDerivatives(NamedTuple):
    """The derivatives of the log-likelihood in the parameters with the nodes held still, and in the nodes' placing."""

    gradient: Array
    hessian: Array
    by_mode: Array  # the slope by each latent's mode, which is the posterior mean of ∂f/∂u
    moments: Array  # the posterior means of ∂f/∂u · zᵀ, which give the slopes by R


@dataclass(frozen=True, eq=False)
class Integration:
    """The result of the quadrature at one value of the parameters."""

    nodes: int  # on each axis
    error: float  # how far the next coarser rule is from this one, which as a rule overstates this one's error
    axes: Array  # each latent's row of R
    by_set: Array  # each set's log-likelihood
    shares: Array  # by set and node

    @property
    def is_settled(self) -> bool:
        """Whether the rule is accurate enough for its value to be relied on."""
        return self.error < _UNSETTLED


class Quadrature(Marginal):
    """A model's log-likelihood with its latents integrated out by adaptive quadrature, as an `Objective`.

    It remembers its rung from one evaluation to the next. A subclass may lay out its nodes in another way, by
    overriding `_node_count`, `_axes`, `_values`, `_sum`, `_derivatives` and `_by_hessian`.
    """

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        self.tolerance = _TIGHT  # where more nodes cost little
        # One dimension too many stands for any excess.
        self.dimensions = min(self.structure.largest_set_size, MOST_DIMENSIONS + 1)
        self._rung = _FIRST_RUNG
        self._is_held = False
        self._of_latent, self._of_row = self.structure.sets
        self._places = places_in_sets(self._of_latent)
        sizes = np.bincount(self._of_latent)
        # By set and axis. A set with fewer latents than the largest is filled out with axes that move nothing.
        self._has_axis = np.arange(self.dimensions) < sizes[:, None]
        self._set_weights = np.ones(len(sizes)) if model.group_weights is None else model.group_weights
        # Where each entry of the pattern stands in a stack of matrices, one for each set.
        pattern = self.structure.pattern
        self._stacked_entries = self._of_latent[pattern.rows], self._places[pattern.rows], self._places[pattern.columns]

    @cached_property
    def _blocks(self) -> list[SetBlock]:
        return blocks_by_set(self.model)

    # The choice of a rule

    @property
    def _cost_of_a_node(self) -> int:
        return self.joint.length

    def _node_count(self, nodes: int) -> int:
        """Return the number of nodes in all, with so many on an axis."""
        return int(nodes**self.dimensions)

    def _cost(self, rung: int) -> float:
        """Return the cost of that rule in rows × nodes, or ∞ if there is no such rule."""
        if rung >= len(NODES):
            return np.inf
        count = self._node_count(NODES[rung])
        return count * self._cost_of_a_node if count <= _MOST_NODES else np.inf

    @property
    def is_feasible(self) -> bool:
        """Whether the likelihood can be worked out in this way at all, if only to check a fit."""
        return self.dimensions <= MOST_DIMENSIONS and self._cost(self._rung) <= _MOST_CELLS

    @property
    def is_quick(self) -> bool:
        """Whether it is quick enough to fit by, with profiles."""
        return self.is_feasible

    def _allowed_error(self, rung: int) -> float:
        """Return the error to accept at that rung. It rises geometrically with the cost of the next one."""
        costliness = np.clip(np.log(self._cost(rung + 1) / _CHEAP_CELLS) / np.log(_COSTLY_CELLS / _CHEAP_CELLS), 0, 1)
        return float(self.tolerance ** (1 - costliness) * ENOUGH**costliness)

    def _chosen_rung(self, error: Callable[[int], float]) -> int:
        """Return the rung to use: climb while the error is too large, and descend while a coarser rule clearly does."""
        rung = self._rung
        while error(rung) > self._allowed_error(rung) and self._cost(rung + 1) <= _MOST_CELLS:
            rung += 1
        while rung > 1:
            allowed = self._allowed_error(rung - 1)
            # The first test costs nothing, and usually saves working out one more rule for the second.
            if not (error(rung) * _MARGIN**2 < allowed and error(rung - 1) * _MARGIN < allowed):
                break
            rung -= 1
        return rung

    def held_at(self, x: Array) -> Self:
        self.evaluate(x, 0)
        held = copy(self)
        held._is_held = True
        return held

    # The value

    def _axes(self, mode: Mode) -> Array:
        """Return each latent's row of its set's R, which is the inverse of the information's upper Cholesky factor."""
        information = np.tile(np.eye(self.dimensions), (len(self._has_axis), 1, 1))
        information[self._stacked_entries] = mode.information
        factors = np.linalg.inv(np.linalg.cholesky(information, upper=True))
        return np.asarray(factors[self._of_latent, self._places])

    def _values(self, mode: Mode, axes: Array, z: Array) -> Array:
        """Return the joint log density by set and node."""
        return np.concatenate(list(in_parallel(lambda block: block.values(mode.x, axes, z), self._blocks)))

    def _sum(self, mode: Mode, axes: Array, nodes: int) -> NodeSum:
        """Return each set's integral over z, by the rule with so many nodes on an axis."""
        z, log_weights = rule(nodes, self.dimensions)
        minus_log_normal = self._has_axis @ (z**2 + LOG_2PI).T / 2
        return sum_over_nodes(self._values(mode, axes, z) + minus_log_normal + log_weights)

    def integrate(self, mode: Mode) -> Integration:
        """Return the sets' integrals about that mode, having chosen the rule unless it is held."""
        axes = self._axes(mode)

        @cache
        def sum_at(rung: int) -> NodeSum:
            return self._sum(mode, axes, NODES[rung])

        def error(rung: int) -> float:
            gaps = self._set_weights * (sum_at(rung).log_totals - sum_at(rung - 1).log_totals)
            return float(abs(gaps.sum()) + np.linalg.norm(gaps))  # the norm guards against gaps that happen to cancel

        if not self._is_held:
            self._rung = self._chosen_rung(error)
        log_totals, shares = sum_at(self._rung)
        log_determinants = np.bincount(self._of_latent, mode.factor.log_pivots) / -2  # of each set's R
        return Integration(
            nodes=NODES[self._rung],
            error=np.nan if self._is_held else error(self._rung),
            axes=axes,
            by_set=log_totals + log_determinants,
            shares=shares,
        )

    def by_set(self, mode: Mode) -> Array:
        return self.integrate(mode).by_set

    def evaluate(self, x: Array, order: int) -> Point:
        mode = self.mode(x)
        if mode is None:
            return self.undefined_point(x)
        self._last_latents = mode.x[self.size :]
        integration = self.integrate(mode)
        value = float(self._set_weights @ integration.by_set)
        if order == 0:
            return Point(x, value)
        if mode.information.max() > _PINNED and self._laplace_agrees(x, value):
            # These are centred effects whose spread is all but zero. The two terms of Louis's Hessian cancel there to
            # the last digit in the effects' mean, while Laplace's method is exact.
            return super().evaluate(x, order)
        derivatives = self._derivatives(mode, integration, order)
        by_hessian = self._by_hessian(integration.axes, derivatives.moments)
        gradient = derivatives.gradient + self.implicit_gradient(mode, by_hessian, derivatives.by_mode)
        return Point(x, value, gradient, derivatives.hessian if order > 1 else ABSENT, _precision(integration))

    def _laplace_agrees(self, x: Array, value: float) -> bool:
        laplace, _ = self.at(x, 0)
        return abs(laplace.value - value) < _SAME_VALUE * (1 + abs(value))

    # The derivatives

    def _derivatives(self, mode: Mode, integration: Integration, order: int) -> NodeDerivatives:
        """Return the posterior means that make up the derivatives. The moments go by set, place in it, and axis."""
        z = rule(integration.nodes, self.dimensions).z
        size = self.size

        def of_block(block: SetBlock) -> tuple[Array, Array, Array]:
            shares = integration.shares[block.sets]
            weights = shares * self._set_weights[block.sets, None]
            scores, hessian = block.derivatives(mode.x, integration.axes, z, weights, order)
            mean_scores = np.vecdot(scores, shares[:, None])
            if order > 1:
                hessian += scatter(scores[:, :size] - mean_scores[:, :size, None], weights)
            moments = (scores[:, size:] * shares[:, None]) @ z
            return mean_scores, moments, hessian

        mean_scores, moments, hessians = zip(*in_parallel(of_block, self._blocks), strict=True)
        slopes = np.concatenate(mean_scores) * self._set_weights[:, None]
        return NodeDerivatives(
            gradient=slopes[:, :size].sum(axis=0),
            hessian=np.sum(hessians, axis=0),
            by_mode=slopes[self._of_latent, size + self._places],
            moments=np.concatenate(moments),
        )

    def _by_hessian(self, axes: Array, moments: Array) -> Array:
        """Return the derivative of the log-likelihood by each entry of the latents' Hessian, which places the nodes.

        It is the chain rule back through the Cholesky factorisation. For an exact rule it would be zero.
        """
        identity = np.eye(self.dimensions)
        factors = np.zeros(moments.shape)  # each set's R
        factors[self._of_latent, self._places] = axes
        # Rᵀ times the derivative by R, in which det R gives the identity: its upper triangle, with the diagonal halved.
        by_factor = np.triu(factors.mT @ moments + identity * self._has_axis[:, None]) * (1 - identity / 2)
        asymmetric = factors @ by_factor @ factors.mT * self._set_weights[:, None, None]
        return np.asarray((asymmetric + asymmetric.mT)[self._stacked_entries] / 2)


def _precision(integration: Integration) -> float:
    """Return the precision to claim for the Hessian, which is about the error in one set's log-likelihood."""
    if not integration.is_settled:
        return ROUGH_PRECISION
    return float(np.clip(integration.error / len(integration.by_set), _BEST_PRECISION, ROUGH_PRECISION / 10))


def sum_over_nodes(logs: Array, axis: int = -1) -> NodeSum:
    """Return the log of the sum of exp(logs) over an axis, with each term's share. A sum of 0 has shares of 0."""
    highest = np.maximum(logs.max(axis=axis, keepdims=True), np.finfo(float).min)
    terms = np.exp(logs - highest)
    totals = terms.sum(axis=axis, keepdims=True)
    return NodeSum((highest + np.log(totals)).squeeze(axis), terms / np.maximum(totals, 1.0))


def scatter(deviations: Array, weights: Array) -> Array:
    """Return Σ weight · d · dᵀ, for deviations d by set, parameter and node, and weights by set and node."""
    scaled = deviations * np.sqrt(weights[:, None])
    return np.tensordot(scaled, scaled, ((0, 2), (0, 2)))
