"""Adaptive quadrature for a graph that cannot be evaluated row by row, and so is run whole at every node.

The rule and the exact gradient are those of `quadrature`. Such a graph gives no gradient for each set apart, which
Louis's Hessian needs, so the Hessian is the central difference of the gradient.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.finite_differences import with_differenced_hessian
from workbench.likelihood.marginal.gauss_hermite import rule
from workbench.likelihood.marginal.laplace import Mode
from workbench.likelihood.marginal.quadrature import Integration, NodeDerivatives, Quadrature
from workbench.likelihood.term import ABSENT, Point, weighted

_CALL_OVERHEAD = 10_000  # what it costs to run a graph once, in rows
_MOST_QUICK_DIMENSIONS = 2
_NEGLIGIBLE_SHARE = 1e-15


class GeneralQuadrature(Quadrature):
    """Adaptive quadrature that needs only the joint density's rows and the gradient of their weighted sum."""

    @property
    def _cost_of_a_node(self) -> int:
        return self.joint.length + _CALL_OVERHEAD

    @property
    def is_quick(self) -> bool:
        return self.is_feasible and self.dimensions <= _MOST_QUICK_DIMENSIONS

    def _points(self, mode: Mode, axes: Array, z: Array) -> Array:
        """Return x with every set at each node in turn."""
        return np.asarray(mode.x + np.pad(z @ axes.T, ((0, 0), (self.size, 0))))

    def _values(self, mode: Mode, axes: Array, z: Array) -> Array:
        rows = (weighted(self.joint.rows(point), self.joint.weights) for point in self._points(mode, axes, z))
        totals = np.transpose([np.bincount(self._of_row, values, len(self._has_axis)) for values in rows])
        return np.where(np.isnan(totals), -np.inf, totals)

    def _derivatives(self, mode: Mode, integration: Integration, order: int) -> NodeDerivatives:
        z = rule(integration.nodes, self.dimensions).z
        points = self._points(mode, integration.axes, z)
        slopes = np.zeros(len(mode.x))
        moments = np.zeros((*self._has_axis.shape, self.dimensions))
        for point, node, shares in zip(points, z, integration.shares.T, strict=True):
            if shares.max() > _NEGLIGIBLE_SHARE:
                # With each set's rows weighted by its share of the node, one gradient serves all the sets.
                weights = self.joint.row_weights * (shares * self._set_weights)[self._of_row]
                gradient = self.joint.with_weights(weights).evaluate(point, 1).gradient
                slopes += gradient
                moments[self._of_latent, self._places] += np.outer(gradient[self.size :], node)
        moments /= np.maximum(self._set_weights, 1.0)[:, None, None]  # `_by_hessian` applies the sets' weights itself
        return NodeDerivatives(slopes[: self.size], ABSENT, slopes[self.size :], moments)

    def evaluate(self, x: Array, order: int) -> Point:
        point = super().evaluate(x, min(order, 1))
        if order < 2 or not point.finite:
            return point
        held = self.held_at(x)  # a change of rule between two gradients would pass for curvature
        differenced = with_differenced_hessian(point, lambda near: held.evaluate(near, 1).gradient)
        return differenced._replace(precision=max(differenced.precision, point.precision))
