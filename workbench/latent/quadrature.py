"""The marginal likelihood by adaptive quadrature, where the latents fall into small independent sets.

Each set is integrated about its mode û, on the axes R of its own curvature: u = û + R·z. Nodes are added until two
successive rules agree. The gradient is exact for the rule in use, with û and R differentiated implicitly. The Hessian
is Louis's: the mean of the joint density's Hessian, plus the variance of its gradient.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.density.term import ABSENT, Point
from workbench.density.threads import in_parallel
from workbench.latent.laplace import Marginal, Mode
from workbench.latent.rules import NODES, Rule, rule
from workbench.latent.sets import SetBlock, blocks_of, places_in_sets

MOST_TIED = 3  # latents in a set
ENOUGH = 2e-3  # between the log-likelihoods of two successive rules, where more nodes would cost time
_TIGHT = 1e-7  # the same, where they cost little
_CHEAP, _MOST_CELLS = 1_000_000, 40_000_000  # rows × nodes
_MOST_NODES = 16_000
_MARGIN = 5  # by which a coarser rule must pass, so that a search does not go to and fro between two
_PRECISION = 1e-8  # of the scaled Hessian, at best


class _Sum(NamedTuple):
    each: Array  # of each set, the log of its integral over z
    shares: Array  # of each node in that


@dataclass(frozen=True, eq=False)
class Integration:
    nodes: int  # on each axis
    error: float  # how far the next coarser rule is from this one, which as a rule overstates this one's error
    roots: Array  # R of each set
    each: Array  # each set's log-likelihood
    shares: Array


class Quadrature(Marginal):
    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        self._of_latent, self._of_row = self.structure.groups
        self._places = places_in_sets(self._of_latent)
        self.dimensions, self._rung = int(self._places.max()) + 1, 2
        self._is_real = np.arange(self.dimensions) < np.bincount(self._of_latent)[:, None]
        self._set_weights = np.ones(len(self._is_real)) if model.group_weights is None else model.group_weights
        rows, columns = self.structure.pattern.rows, self.structure.pattern.columns
        self._entries = self._of_latent[rows], self._places[rows], self._places[columns]

    @cached_property
    def _blocks(self) -> list[SetBlock]:
        return blocks_of(self.joint, self._of_latent, self._of_row, self.size)

    def _cells(self, rung: int) -> float:
        nodes = NODES[rung] ** self.dimensions if rung < len(NODES) else np.inf
        return nodes * self.joint.length if nodes <= _MOST_NODES else np.inf

    @property
    def is_feasible(self) -> bool:
        return self.dimensions <= MOST_TIED and self._cells(self._rung) <= _MOST_CELLS

    def _axes(self, roots: Array) -> Array:
        return np.asarray(roots[self._of_latent, self._places])

    def _sum(self, mode: Mode, roots: Array, nodes: Rule) -> _Sum:
        axes = self._axes(roots)
        logs = np.concatenate(list(in_parallel(lambda block: block.values(mode.x, axes, nodes.z), self._blocks)))
        logs += self._is_real @ (nodes.z**2 + np.log(2 * np.pi)).T / 2 + nodes.log_weights
        highest = logs.max(axis=1)
        shares = np.exp(logs - highest[:, None])
        totals = shares.sum(axis=1)
        return _Sum(highest + np.log(totals), shares / totals[:, None])

    def integrate(self, mode: Mode) -> Integration:
        # A set with fewer latents than the largest is filled out with axes that move nothing.
        information = np.tile(np.eye(self.dimensions), (len(self._is_real), 1, 1))
        information[self._entries] = mode.information
        roots = np.linalg.inv(np.linalg.cholesky(information, upper=True))
        at = cache(lambda rung: self._sum(mode, roots, rule(NODES[rung], self.dimensions)))

        def error(rung: int) -> float:
            gaps = self._set_weights * (at(rung).each - at(rung - 1).each)
            return float(abs(gaps.sum()) + np.linalg.norm(gaps))

        def allowed(rung: int) -> float:
            return _TIGHT if self._cells(rung + 1) <= _CHEAP else ENOUGH

        rung = self._rung
        while error(rung) > allowed(rung) and self._cells(rung + 1) <= _MOST_CELLS:
            rung += 1
        while rung > 1 and error(rung) * _MARGIN**2 < allowed(rung - 1) > error(rung - 1) * _MARGIN:
            rung -= 1
        self._rung, log_volumes = rung, np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return Integration(NODES[rung], error(rung), roots, at(rung).each + log_volumes, at(rung).shares)

    def by_set(self, mode: Mode) -> Array:
        return self.integrate(mode).each

    def evaluate(self, x: Array, order: int) -> Point:
        if (mode := self.mode(x)) is None:
            return self.nowhere(x)
        self._last, found = mode.x[self.size :], self.integrate(mode)
        value = float(self._set_weights @ found.each)
        if order == 0:
            return Point(x, value)
        axes, z = self._axes(found.roots), rule(found.nodes, self.dimensions).z

        def of_block(block: SetBlock) -> tuple[Array, Array, Array]:
            shares = found.shares[block.sets]
            counted = shares * self._set_weights[block.sets, None]
            scores, hessian = block.derivatives(mode.x, axes, z, counted, order)
            means = np.vecdot(scores, shares[:, None])
            if order > 1:
                spread = (scores[:, : self.size] - means[:, : self.size, None]) * np.sqrt(counted[:, None])
                hessian += np.tensordot(spread, spread, ((0, 2), (0, 2)))
            return means, (scores[:, self.size :] * shares[:, None]) @ z, hessian

        means, moments, hessians = zip(*in_parallel(of_block, self._blocks), strict=True)
        slopes = np.concatenate(means) * self._set_weights[:, None]
        by_mode = slopes[self._of_latent, self.size + self._places]
        gradient = slopes[:, : self.size].sum(axis=0)
        gradient += self._through_mode(mode, self._by_hessian(found.roots, np.concatenate(moments)), by_mode)
        hessian = np.sum(hessians, axis=0) if order > 1 else ABSENT
        return Point(x, value, gradient, hessian, max(_PRECISION, found.error / len(slopes)))

    def _by_hessian(self, roots: Array, moments: Array) -> Array:
        """The derivative by each entry of the latents' Hessian, which places the nodes. An exact rule has none."""
        identity = np.eye(self.dimensions)
        by_root = np.triu(roots.mT @ moments + identity * self._is_real[:, None]) * (1 - identity / 2)
        half = roots @ by_root @ roots.mT * self._set_weights[:, None, None]
        return np.asarray((half + half.mT)[self._entries] / 2)
