"""Interpolation of long vectors over a grid in a few dimensions, in a form that JAX can trace.

Along each axis the interpolant is a cubic Hermite spline whose slopes are finite differences, so it has a continuous
derivative, and an error in one place stays there. It is constant beyond the last node. The value at a point is

    f(t) = Σₖ wₖ(t) fₖ,

where the weight wₖ of a node is the product of its weights along the axes. The vectors fₖ at the nodes differ in only
a few ways, so they are stored by their truncated singular value decomposition. The values of type `Any` are JAX's
arrays or its tracers, or else NumPy's arrays.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array


class Axis(NamedTuple):
    """The nodes along one axis, and the weights that they have between each pair."""

    nodes: Array
    coefficients: Array  # of s, s² and s³, by interval and node, where s runs from 0 to 1 over the interval

    @classmethod
    def through(cls, nodes: Array) -> "Axis":
        """Return the axis that has these nodes, which must be at least three and in rising order."""
        values = np.eye(len(nodes))
        slopes = np.gradient(values, nodes, axis=0, edge_order=2)
        widths = np.diff(nodes)[:, None]
        rise, at_start, at_end = np.diff(values, axis=0), widths * slopes[:-1], widths * slopes[1:]
        return cls(nodes, np.array([at_start, 3 * rise - 2 * at_start - at_end, at_start + at_end - 2 * rise]))

    def weights(self, t: Any) -> Any:
        """Return each node's weight at t. Each interval adds as much of its cubic as lies below t."""
        xp = t.__array_namespace__()
        s = xp.clip((t - self.nodes[:-1]) / (self.nodes[1:] - self.nodes[:-1]), 0.0, 1.0)[:, None]
        linear, quadratic, cubic = self.coefficients
        return np.eye(1, len(self.nodes))[0] + (s * (linear + s * (quadratic + s * cubic))).sum(axis=0)


def grid_weights(axes: tuple[Axis, ...], point: Any) -> Any:
    """Return the weight of every node of a grid at a point, with the last axis running fastest."""
    by_axis = [axis.weights(point[index]) for index, axis in enumerate(axes)]
    return reduce(lambda earlier, later: (earlier[:, None] * later).ravel(), by_axis)


class Table(NamedTuple):
    """An array's values at every node of a grid, as centre + loadings·components."""

    centre: Array
    loadings: Array  # by node and component
    components: Array  # by component and entry

    @classmethod
    def compressed(cls, values: Array, precisions: Array, tolerance: float) -> "Table":
        """Return the table of these values, which have the nodes on their first axis.

        The errors of the entries are multiplied by their `precisions`. Their sum of squares is then at most
        `tolerance`², on average over the nodes.
        """
        centre = values.mean(axis=0)
        scaled = ((values - centre) * precisions).reshape(len(values), -1)
        triangle = np.linalg.qr(scaled.T, mode="r")
        loadings, singular_values, _ = np.linalg.svd(triangle.T, full_matrices=False)
        dropped = np.cumsum(singular_values[::-1] ** 2)
        loadings = loadings[:, : np.sum(dropped > len(values) * tolerance**2)]
        return cls(centre, loadings, loadings.T @ (values - centre).reshape(len(values), -1))

    def at(self, weights: Any) -> Any:
        """Return the array at the point where the nodes have these weights."""
        return self.centre + ((weights @ self.loadings) @ self.components).reshape(self.centre.shape)
