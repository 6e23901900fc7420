"""A maximum of a likelihood, of whatever kind, and its curvature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import Optimum, curvature_of
from workbench.inference.irregular.limit import Limit, with_modest_edges
from workbench.inference.irregular.ridges import RidgeSearch
from workbench.inference.irregular.separation import Separation
from workbench.inference.mle.concavity import concave_axes, has_one_maximum
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.quadrature import ENOUGH, Integration, Quadrature
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import ROUNDING_MARGIN, same_loglik
from workbench.optimize.curvature import Curvature

_RELATIVE_NOISE = 1e-12  # of a sum of rows' log-likelihoods
_ORTHOGONAL = 1e-6  # the cosine between a gradient and a direction


@dataclass(frozen=True, eq=False)
class Maximum:
    model: CompiledModel
    objective: Objective
    optimum: Optimum  # under separation, of the rows that are left
    search_path: list[Point]  # before Newton took over
    separation: Separation | None = None
    reached: Array | None = None  # under separation, a point at which the whole likelihood has this value
    barrier: Barrier | None = None  # where the likelihood has one, whether or not this maximum lies there
    is_at_barrier: bool = False  # so that it is not the maximum of the rows that are left
    lower_maxima: tuple[float, ...] = ()
    ties: tuple[Array, ...] = ()  # where other searches ended as high, here or elsewhere
    spike: Optimum | None = None  # a search that found the likelihood to be unbounded

    @property
    def x(self) -> Array:
        return self.optimum.x

    @property
    def value(self) -> float:
        return self.optimum.value

    @property
    def converged(self) -> bool:
        return self.optimum.converged

    @cached_property
    def integration(self) -> Integration | None:
        """Where the latents are integrated out by quadrature."""
        objective = self.separation.limit_of(self.model).objective() if self.separation else self.objective
        mode = objective.mode(self.x) if isinstance(objective, Quadrature) else None
        return objective.integrate(mode) if mode and isinstance(objective, Quadrature) else None

    @property
    def noise(self) -> float:
        """How far rounding, and a rule of quadrature, may move a log-likelihood near the maximum."""
        by_rule = min(self.integration.error, ENOUGH) if self.integration else 0.0
        return ROUNDING_MARGIN * self.optimum.point.rounding + _RELATIVE_NOISE * abs(self.value) + by_rule

    @property
    def remaining_model(self) -> CompiledModel:
        """Return the model of the rows that separation has not made certain."""
        return self.separation.limit_of(self.model) if self.separation else self.model

    @property
    def remaining_likelihood(self) -> Density:  # UNTIL CONVERTED
        return self.remaining_model.likelihood

    @cached_property
    def limit_point(self) -> Array:
        """The one finite point at which every row has its fitted distribution, those at a limit too."""
        x = self.x if self.reached is None else self.reached
        return with_modest_edges(self.objective, x, self.optimum.boundaries, self.value - same_loglik(self.value))

    @property
    def limit(self) -> Limit | None:
        """Under separation, the way from x to the supremum."""
        if self.separation is None or self.reached is None:
            return None
        aliased = self.separation.aliased
        return Limit(self.reached - self.x, np.column_stack([*self.separation.ways, aliased, -aliased]))

    @cached_property
    def _curvature(self) -> tuple[Array, Array, Array]:
        return curvature_of(self.optimum)

    @property
    def covariance_factor(self) -> Array:
        return self._curvature[0]

    @property
    def null_space(self) -> Array:
        """Directions along which the likelihood is flat at the maximum, including those that separation frees."""
        return self._curvature[1]

    @cached_property
    def covariance(self) -> Array:
        return self.covariance_factor @ self.covariance_factor.T

    @property
    def is_regular(self) -> bool:
        return self.converged and not (self.optimum.boundaries or self.separation or self.null_space.size)

    @cached_property
    def is_concave(self) -> Array:
        """In each coordinate."""
        return concave_axes(self.model)

    @cached_property
    def has_one_peak(self) -> bool:
        """Whether the model is a GLM, with or without random effects."""
        if not self.model.kind.sums_rows:
            return bool((self.is_concave | self.model.bounded).all())
        return has_one_maximum(self.model)

    @cached_property
    def guide(self) -> Objective:
        """The objective here, and far away perhaps only roughly: for looking around at less cost."""
        return self.model.kind.guide(self.objective, self.x)

    def with_latents(self, x: Array) -> Array:
        """These parameters, then any latents at their mode."""
        return self.model.kind.with_latents(self.model, self.objective, x)

    def moves_along(self, gradients: Array, directions: Array) -> Array:
        """Whether each quantity, given by a row of its gradient, changes along any of these directions."""
        scale = self._curvature[2]
        lengths = np.outer(np.linalg.norm(gradients / scale, axis=1), np.linalg.norm(directions.T * scale, axis=1))
        return np.asarray((np.abs(gradients @ directions) > _ORTHOGONAL * lengths).any(axis=1))

    @cached_property
    def inner_curvature(self) -> Curvature:
        """The information at a point where no edge and no separation has flattened the surface."""
        if not self.optimum.boundaries and not self.separation:
            return Curvature.at(self.optimum.point)
        point = None
        if self.optimum.boundaries and self.null_space.size and not self.separation:
            point = RidgeSearch(self.objective, self.model.bounded, self.noise).off_the_edges(self.optimum)
        if point is None:
            point = self.objective.evaluate(self.optimum.inside, 2)
        return Curvature.at(point) if point.finite else Curvature(np.eye(len(self.x)))

    def conditional_factor(self, coordinates: Array) -> Array:
        """A root of the covariance of the marked coordinates, given the others, by that information."""
        if not coordinates.any():
            return np.empty((len(self.x), 0))
        whole = self.inner_curvature
        half = (whole.vectors * np.sqrt(np.abs(whole.values)))[np.ix_(coordinates, ~whole.is_flat)]
        axes, sizes, _ = np.linalg.svd(half, full_matrices=False)
        kept = sizes > _ORTHOGONAL
        axes[np.linalg.norm(half, axis=1) < _ORTHOGONAL] = 0.0  # rounding, in the coordinate of a redundant column
        return np.asarray(np.diag(1 / whole.scale)[:, coordinates] @ axes[:, kept] / sizes[kept])

    @property
    def interior(self) -> Array:
        """The fit, with parameters on or near an edge moved well inside, where they are sure to matter."""
        errors = np.linalg.norm(self.covariance_factor, axis=1)
        near_edge = self.model.bounded & ((errors > 2) | (errors == 0))
        return np.where(near_edge, self.model.start[: self.model.size], self.optimum.inside)

    @cached_property
    def rank(self) -> int:
        """k: a direction that is flat only out at an edge, or in the limit of separation, still counts."""
        flats = self.null_space.shape[1]
        if self.separation:
            flats -= self.separation.space.shape[1] - self.separation.aliased.shape[1]
        if self.optimum.boundaries:
            flats = min(flats, int(self.inner_curvature.is_flat.sum()))
        return len(self.x) - max(flats, 0)
