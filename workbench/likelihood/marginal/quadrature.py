"""The marginal likelihood by adaptive quadrature, where the latents fall into small independent sets.

Each set is integrated about its mode û, on the axes R of its own curvature: u = û + R·z. Nodes are added until two
successive rules agree. The gradient is exact for the rule in use, with û and R differentiated implicitly. The Hessian
is Louis's: the mean of the joint density's Hessian, plus the variance of its gradient.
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
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.marginal.sets import SetBlock, blocks_by_set, places_in_sets
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import ABSENT, ROUGH, Point

MOST_TIED = 3  # latents in a set
ENOUGH = 2e-3  # between the log-likelihoods of two successive rules, where more nodes would cost time
_TIGHT = 1e-7  # the same, where they cost little
_UNSETTLED = 0.05  # the same, where no more can be added
_CHEAP, _DEAR, _MOST_CELLS = 100_000, 1_500_000, 40_000_000  # rows × nodes
_MOST_NODES = 16_000
_MARGIN = 5  # by which a coarser rule must pass, so that a search does not go to and fro between two
_PRECISION = 1e-8  # of the scaled Hessian, at best
_PINNED = 1e9  # the information about a latent
_EXACT = 1e-11  # a relative difference between log-likelihoods


class Sum(NamedTuple):
    each: Array  # of each set, the log of its integral over z
    shares: Array  # of each node in that


@dataclass(frozen=True, eq=False)
class Integration:
    nodes: int  # on each axis
    error: float  # how far the next coarser rule is from this one, which as a rule overstates this one's error
    axes: Array  # each latent's row of R
    each: Array  # each set's log-likelihood
    shares: Array

    @property
    def is_settled(self) -> bool:
        return self.error < _UNSETTLED


class Quadrature(Marginal):
    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        self.tolerance = _TIGHT  # where more nodes cost little
        self._is_held = False
        self._of_latent, self._of_row = self.structure.groups
        self._places, sizes = places_in_sets(self._of_latent), np.bincount(self._of_latent)
        self.dimensions, self._rung = min(self.structure.tied, MOST_TIED + 1), 2
        self._is_real = np.arange(self.dimensions) < sizes[:, None]
        self._set_weights = np.ones(len(sizes)) if model.group_weights is None else model.group_weights
        rows, columns = self.structure.pattern.rows, self.structure.pattern.columns
        self._entries = self._of_latent[rows], self._places[rows], self._places[columns]

    @cached_property
    def _blocks(self) -> list[SetBlock]:
        return blocks_by_set(self.model)

    @property
    def _cost_of_a_node(self) -> int:
        return self.joint.length

    def _count(self, nodes: int) -> int:
        """In all, with so many on an axis."""
        return int(nodes**self.dimensions)

    def _cells(self, rung: int) -> float:
        nodes = self._count(NODES[rung]) if rung < len(NODES) else np.inf
        return nodes * self._cost_of_a_node if nodes <= _MOST_NODES else np.inf

    @property
    def is_feasible(self) -> bool:
        return self.dimensions <= MOST_TIED and self._cells(self._rung) <= _MOST_CELLS

    @property
    def is_quick(self) -> bool:
        """Enough to fit by, with profiles, and not only to check a fit."""
        return self.is_feasible

    def _axes(self, mode: Mode) -> Array:
        # A set with fewer latents than the largest is filled out with axes that move nothing.
        information = np.tile(np.eye(self.dimensions), (len(self._is_real), 1, 1))
        information[self._entries] = mode.information
        return np.asarray(np.linalg.inv(np.linalg.cholesky(information, upper=True))[self._of_latent, self._places])

    def _values(self, mode: Mode, axes: Array, z: Array) -> Array:
        return np.concatenate(list(in_parallel(lambda block: block.values(mode.x, axes, z), self._blocks)))

    def _sum(self, mode: Mode, axes: Array, nodes: int) -> Sum:
        z, log_weights = rule(nodes, self.dimensions)
        return summed(self._values(mode, axes, z) + self._is_real @ (z**2 + np.log(2 * np.pi)).T / 2 + log_weights)

    def integrate(self, mode: Mode) -> Integration:
        axes = self._axes(mode)
        at = cache(lambda rung: self._sum(mode, axes, NODES[rung]))

        def error(rung: int) -> float:
            gaps = self._set_weights * (at(rung).each - at(rung - 1).each)
            return float(abs(gaps.sum()) + np.linalg.norm(gaps))

        if not self._is_held:
            self._rung = self._rung_for(error)
        found, log_volumes = at(self._rung), np.bincount(self._of_latent, mode.factor.log_pivots) / -2
        gap = np.nan if self._is_held else error(self._rung)
        return Integration(NODES[self._rung], gap, axes, found.each + log_volumes, found.shares)

    def _rung_for(self, error: Callable[[int], float]) -> int:
        def allowed(rung: int) -> float:
            dearness = np.clip(np.log(self._cells(rung + 1) / _CHEAP) / np.log(_DEAR / _CHEAP), 0, 1)
            return float(self.tolerance ** (1 - dearness) * ENOUGH**dearness)

        rung = self._rung
        while error(rung) > allowed(rung) and self._cells(rung + 1) <= _MOST_CELLS:
            rung += 1
        while rung > 1 and error(rung) * _MARGIN**2 < allowed(rung - 1) > error(rung - 1) * _MARGIN:
            rung -= 1
        return rung

    def by_set(self, mode: Mode) -> Array:
        return self.integrate(mode).each

    def held_at(self, x: Array) -> Self:
        self.evaluate(x, 0)
        held = copy(self)
        held._is_held = True
        return held

    def evaluate(self, x: Array, order: int) -> Point:
        if (mode := self.mode(x)) is None:
            return self.nowhere(x)
        self._last, found = mode.x[self.size :], self.integrate(mode)
        value = float(self._set_weights @ found.each)
        if order == 0:
            return Point(x, value)
        if mode.information.max() > _PINNED and abs(self.at(x, 0)[0].value - value) < _EXACT * (1 + abs(value)):
            # Centred effects whose spread is all but zero. The two terms of Louis's Hessian cancel there to the last
            # digit in the effects' mean, while Laplace's method is exact.
            return super().evaluate(x, order)
        slopes, hessian, by_mode, moments = self._derivatives(mode, found, order)
        gradient = slopes + self._through_mode(mode, self._by_hessian(found.axes, moments), by_mode)
        precision = float(np.clip(found.error / len(found.each), _PRECISION, ROUGH / 10))
        return Point(x, value, gradient, hessian if order > 1 else ABSENT, precision if found.is_settled else ROUGH)

    def _derivatives(self, mode: Mode, found: Integration, order: int) -> tuple[Array, Array, Array, Array]:
        """The gradient and Hessian with the nodes held; each latent's mean slope; and the means of that times z."""
        z, size = rule(found.nodes, self.dimensions).z, self.size

        def of_block(block: SetBlock) -> tuple[Array, Array, Array]:
            shares = found.shares[block.sets]
            counted = shares * self._set_weights[block.sets, None]
            scores, hessian = block.derivatives(mode.x, found.axes, z, counted, order)
            means = np.vecdot(scores, shares[:, None])
            hessian += scatter(scores[:, :size] - means[:, :size, None], counted) if order > 1 else 0.0
            return means, (scores[:, size:] * shares[:, None]) @ z, hessian

        means, moments, hessians = zip(*in_parallel(of_block, self._blocks), strict=True)
        slopes = np.concatenate(means) * self._set_weights[:, None]
        by_mode = slopes[self._of_latent, size + self._places]
        return slopes[:, :size].sum(axis=0), np.sum(hessians, axis=0), by_mode, np.concatenate(moments)

    def _by_hessian(self, axes: Array, moments: Array) -> Array:
        """The derivative by each entry of the latents' Hessian, which places the nodes. An exact rule has none."""
        identity, roots = np.eye(self.dimensions), np.zeros(moments.shape)
        roots[self._of_latent, self._places] = axes
        by_root = np.triu(roots.mT @ moments + identity * self._is_real[:, None]) * (1 - identity / 2)
        half = roots @ by_root @ roots.mT * self._set_weights[:, None, None]
        return np.asarray((half + half.mT)[self._entries] / 2)


def summed(logs: Array) -> Sum:
    """Over the last axis."""
    highest = np.maximum(logs.max(axis=-1, keepdims=True), np.finfo(float).min)
    shares = np.exp(logs - highest)
    totals = shares.sum(axis=-1, keepdims=True)
    return Sum((highest + np.log(totals))[..., 0], np.nan_to_num(shares / totals))


def scatter(gaps: Array, weights: Array) -> Array:
    """Σ weight · gap · gapᵀ, of gaps by set, parameter and node."""
    scaled = gaps * np.sqrt(weights[:, None])
    return np.tensordot(scaled, scaled, ((0, 2), (0, 2)))
