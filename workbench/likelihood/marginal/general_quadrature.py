"""Adaptive quadrature for a graph that does not go row by row, and so is run whole at every node."""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.finite_differences import with_differenced_hessian
from workbench.likelihood.marginal.gauss_hermite import rule
from workbench.likelihood.marginal.laplace import Mode
from workbench.likelihood.marginal.quadrature import Integration, Quadrature
from workbench.likelihood.term import ABSENT, Point, weighted

_CALL = 10_000  # what one run of a graph costs, in rows
_NO_SHARE = 1e-15


class GeneralQuadrature(Quadrature):
    @property
    def _cost_of_a_node(self) -> int:
        return self.joint.length + _CALL

    @property
    def is_quick(self) -> bool:
        return self.is_feasible and self.dimensions <= 2

    def _points(self, mode: Mode, axes: Array, z: Array) -> Array:
        return np.asarray(mode.x + np.pad(z @ axes.T, ((0, 0), (self.size, 0))))

    def _values(self, mode: Mode, axes: Array, z: Array) -> Array:
        rows = (weighted(self.joint.rows(point), self.joint.weights) for point in self._points(mode, axes, z))
        totals = np.transpose([np.bincount(self._of_row, own, len(self._is_real)) for own in rows])
        return np.where(np.isnan(totals), -np.inf, totals)

    def _derivatives(self, mode: Mode, found: Integration, order: int) -> tuple[Array, Array, Array, Array]:
        """With each set's rows weighted by its share of a node, one gradient serves all the sets."""
        z, size = rule(found.nodes, self.dimensions).z, self.size
        slopes, moments = np.zeros(len(mode.x)), np.zeros((*self._is_real.shape, self.dimensions))
        for point, node, shares in zip(self._points(mode, found.axes, z), z, found.shares.T, strict=True):
            if shares.max() > _NO_SHARE:
                weights = self.joint.frequencies * (shares * self._set_weights)[self._of_row]
                gradient = self.joint.with_weights(weights).evaluate(point, 1).gradient
                slopes += gradient
                moments[self._of_latent, self._places] += np.outer(gradient[size:], node)
        return slopes[:size], ABSENT, slopes[size:], moments / np.maximum(self._set_weights, 1.0)[:, None, None]

    def evaluate(self, x: Array, order: int) -> Point:
        point = super().evaluate(x, min(order, 1))
        if order < 2 or not point.finite:
            return point
        # A change of rule between two gradients would pass for curvature.
        held = self.held_at(x)
        found = with_differenced_hessian(point, lambda near: held.evaluate(near, 1).gradient)
        return found._replace(precision=max(found.precision, point.precision))
