"""This module keeps a posterior to one labelling of classes that can swap.

Where neither the likelihood nor the prior tells the classes apart, the posterior is several mirror images of itself. A
class's mean over them all would be a mean over the classes. So the posterior is cut to the points that are nearer to
one mode than to its mirror images. That is the same as relabelling each draw towards that mode (the pivotal reordering
of Marin, Mengersen and Robert, 2005), and whatever does not depend on the labels keeps its distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import DenseTerm, Point
from workbench.optimize.objectives import Sum
from workbench.posterior.samplers.modes import distinct_by_mass, regular_mode

_SAME_HEIGHT = 1e-3  # in log density


@dataclass(frozen=True, eq=False)
class _Region(DenseTerm):
    """A term of one row, which is 0 where normals·x ≤ bounds, and −∞ elsewhere."""

    normals: Array
    bounds: Array
    length: int = 1

    def rows(self, x: Array) -> Array:
        is_inside = (x[..., : self.normals.shape[1]] @ self.normals.T <= self.bounds).all(axis=-1, keepdims=True)
        return np.where(is_inside, 0.0, -np.inf)

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        return self.rows(points)[:, 0]

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        return Point(x, float(self.rows(x)[0]), np.zeros(len(x) * (order > 0)), np.zeros((len(x) * (order > 1),) * 2))

    def jacobian(self, x: Array) -> Array:
        return np.zeros((1, len(x)))

    def rebased(self, basis: Array) -> Self:
        return replace(self, normals=self.normals @ basis)


def within_one_labelling(
    model: CompiledModel, modes: list[Point], labellings: Sequence[Array]
) -> tuple[CompiledModel, list[Point]] | None:
    """Return the model cut to one labelling, and its modes there, or None unless its highest mode has mirror images.

    `labellings` has the likelihood's maximum, whose labelling is the one that is kept, and then its mirror images.
    """
    posterior = Sum(model.objective(), model.prior + model.log_jacobian)
    from_labellings = (regular_mode(posterior, x, model.bounded) for x in labellings)
    modes = distinct_by_mass([*filter(None, from_labellings), *modes])
    images = [mode for mode in modes if abs(mode.value - modes[0].value) < _SAME_HEIGHT]
    if len(images) < 2:
        return None

    # Distances are measured by the images' curvatures together, so that every labelling has a region of the same shape.
    metric = -sum(image.hessian for image in images)
    kept, *others = (image.x for image in images)
    normals = (np.array(others) - kept) @ metric
    region = _Region(normals, np.vecdot(normals, (np.array(others) + kept) / 2))
    inside = [mode for mode in modes if region.rows(mode.x)[0] == 0]
    return replace(model, log_jacobian=model.log_jacobian + Density((region,))), inside
