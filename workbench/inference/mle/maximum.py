"""This module holds the result of a search: a maximum of the likelihood, of whatever kind, and its curvature.

Intervals, tests and diagnostics all start from a `Maximum`. What is costly is worked out when it is first needed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from workbench.common.arrays import Array
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.irregular.boundary import FullCurvature, Optimum, curvature_of
from workbench.inference.irregular.limit import Limit, with_modest_boundaries
from workbench.inference.irregular.ridges import RidgeSearch
from workbench.inference.irregular.separation import Separation
from workbench.inference.mle.concavity import concave_axes, has_one_maximum
from workbench.likelihood.marginal.quadrature import ENOUGH, Integration
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.convergence import ROUNDING_MARGIN, same_loglik
from workbench.optimize.curvature import Curvature
from workbench.optimize.objectives import Held

MANY_COORDINATES = 30  # beyond which a Hessian costs more than a search by gradients

_RELATIVE_NOISE = 1e-12  # of a sum of rows' log-likelihoods
_ORTHOGONAL = 1e-6  # a cosine, or a part of a unit vector, that counts as zero
_NEAR_BOUNDARY = 2  # a standard error on the unconstrained scale that shows a boundary to be near


@dataclass(frozen=True, eq=False)
class Maximum:
    """The highest point that was found. Check `converged` before using it, and `is_regular` for the usual theory.

    Attributes
    ----------
    optimum
        Where the climb ended. Under separation, it is the maximum for the rows that are left.
    search_path
        The path of another optimiser, if one went before Newton's method.
    reached
        Under separation, a finite point at which the whole likelihood has reached its supremum.
    barrier
        The likelihood's barrier if it has one, whether or not this maximum lies there.
    is_at_barrier
        Whether it does lie there, and so is not the maximum for the rows that are left.
    lower_maxima, lower_points
        The log-likelihoods of the lower local maxima that were found, the highest first, and where they lie.
    ties
        The points, here or elsewhere, at which other climbs ended as high.
    spike
        The end of a climb that found the likelihood to be unbounded.
    swappable, mirror_images
        The discrete latent variables whose classes can swap, and some of the points to which that leads.
    """

    model: CompiledModel
    objective: Objective
    optimum: Optimum
    search_path: list[Point]
    separation: Separation | None = None
    reached: Array | None = None
    barrier: Barrier | None = None
    is_at_barrier: bool = False
    lower_maxima: tuple[float, ...] = ()
    lower_points: tuple[Array, ...] = ()
    ties: tuple[Array, ...] = ()
    spike: Optimum | None = None
    swappable: tuple[str, ...] = ()
    mirror_images: tuple[Array, ...] = ()

    # The point and its value.

    @property
    def x(self) -> Array:
        return self.optimum.x

    @property
    def value(self) -> float:
        return self.optimum.value

    @property
    def converged(self) -> bool:
        return self.optimum.converged

    @property
    def held(self) -> Array:
        """Return the coordinates that are held, as a jump's place is. They count in `rank` and have no variance."""
        return self.objective.axes if isinstance(self.objective, Held) else np.empty(0, int)

    @property
    def is_regular(self) -> bool:
        """Return whether the search converged to a finite, interior point at which every parameter is identified."""
        return self.converged and not (self.optimum.boundaries or self.separation or self.null_space.size)

    @property
    def is_large_and_only_separated(self) -> bool:
        """Return whether Hessians are dear, and all that is irregular is a separation which the design has shown.

        So it is where a few of many sites have no event. The rows that are left can then be searched by gradients.
        """
        if self.separation is None or self.separation.far is not None or len(self.x) <= MANY_COORDINATES:
            return False
        return self.converged and not (self.optimum.boundaries or self.barrier or self.held.size)

    @cached_property
    def integration(self) -> Integration | None:
        """Return the integral over the latent variables here, or None unless it is taken by quadrature."""
        return self.model.kind.quadrature_at(self.remaining_objective(), self.x)

    @property
    def noise(self) -> float:
        """Return how far rounding, and any error of quadrature, may move a log-likelihood near the maximum."""
        quadrature_error = min(self.integration.error, ENOUGH) if self.integration else 0.0
        rounding = ROUNDING_MARGIN * self.optimum.point.rounding + _RELATIVE_NOISE * abs(self.value)
        return rounding + self.cancellation + quadrature_error

    @cached_property
    def cancellation(self) -> float:
        """Return the part of that noise which comes from huge terms that cancel, as those of a huge latent count do."""
        return self.model.kind.rounding_at(self.model, self.objective, self.x)

    def with_latents(self, x: Array) -> Array:
        """Return these parameters, followed by any latent variables at their mode."""
        return self.model.kind.with_latents(self.model, self.objective, x)

    @property
    def interior(self) -> Array:
        """Return the fit, with parameters on or near a boundary moved well inside, where they are sure to matter."""
        errors = np.linalg.norm(self.covariance_factor, axis=1)
        is_near_boundary = self.model.bounded & ((errors > _NEAR_BOUNDARY) | (errors == 0))
        return np.where(is_near_boundary, self.model.start[: self.model.size], self.optimum.inside)

    # The limit, where the supremum is at infinity.

    @cached_property
    def remaining_model(self) -> CompiledModel:
        """Return the model of the rows that separation has not made certain."""
        return self.separation.limit_of(self.model) if self.separation else self.model

    def remaining_objective(self) -> Objective:
        """Return the objective of those rows, which is the one that `optimum` maximises."""
        return self.remaining_model.objective() if self.separation else self.objective

    @cached_property
    def limit_point(self) -> Array:
        """Return the one finite point at which every row has its fitted distribution, including the rows at a limit."""
        x = self.x if self.reached is None else self.reached
        least = self.value - same_loglik(self.value)
        return with_modest_boundaries(self.objective, x, self.optimum.boundaries, least)

    @property
    def limit(self) -> Limit | None:
        """Return the way from x to the supremum, or None if there is no separation."""
        if self.separation is None or self.reached is None:
            return None
        aliased = self.separation.aliased
        return Limit(self.reached - self.x, np.column_stack([*self.separation.ways, aliased, -aliased]))

    # The curvature.

    @cached_property
    def _curvature(self) -> FullCurvature:
        curvature = curvature_of(self.optimum)
        if not self.held.size:
            return curvature
        # The held coordinates have no variance, so the factor needs as many columns fewer.
        factor = curvature.covariance_factor.copy()
        others = null_space(factor[self.held])
        factor[self.held] = 0.0
        return curvature._replace(covariance_factor=factor @ others)

    @property
    def covariance_factor(self) -> Array:
        """Return L, such that L·Lᵀ is the covariance."""
        return self._curvature.covariance_factor

    @cached_property
    def covariance(self) -> Array:
        """Return the inverse of the observed information, with every boundary held and the null space left out."""
        return self.covariance_factor @ self.covariance_factor.T

    @property
    def null_space(self) -> Array:
        """Return the directions in which the likelihood is flat here, including those that separation frees."""
        return self._curvature.null_space

    def moves_along(self, gradients: Array, directions: Array) -> Array:
        """Return whether each quantity, given by a row of `gradients`, changes along any column of `directions`."""
        scale = self._curvature.scale
        lengths = np.outer(np.linalg.norm(gradients / scale, axis=1), np.linalg.norm(directions.T * scale, axis=1))
        return np.asarray((np.abs(gradients @ directions) > _ORTHOGONAL * lengths).any(axis=1))

    @cached_property
    def inner_curvature(self) -> Curvature:
        """Return the information at a point where no boundary and no separation has flattened the surface."""
        if not self.optimum.boundaries and not self.separation:
            return Curvature.at(self.optimum.point)
        point = None
        if self.optimum.boundaries and self.null_space.size and not self.separation:
            point = RidgeSearch(self.objective, self.model.bounded, self.noise).crest_inside_boundaries(self.optimum)
        if point is None:
            point = self.objective.evaluate(self.optimum.inside, 2)
        return Curvature.at(point) if point.finite else Curvature(np.eye(len(self.x)))

    def conditional_factor(self, coordinates: Array) -> Array:
        """Return a factor of the covariance of the marked coordinates given the others, by `inner_curvature`."""
        if not coordinates.any():
            return np.empty((len(self.x), 0))
        curvature = self.inner_curvature
        information_factor = curvature.vectors * np.sqrt(np.abs(curvature.values))
        block = information_factor[np.ix_(coordinates, ~curvature.is_flat)]
        axes, sizes, _ = np.linalg.svd(block, full_matrices=False)
        is_kept = sizes > _ORTHOGONAL
        axes[np.linalg.norm(block, axis=1) < _ORTHOGONAL] = 0.0  # rounding, in the coordinate of a redundant column
        return np.asarray(np.diag(1 / curvature.scale)[:, coordinates] @ axes[:, is_kept] / sizes[is_kept])

    @cached_property
    def rank(self) -> int:
        """Return the number of identified parameters, which is the k of AIC.

        A direction still counts if it is flat only at a boundary, or only in the limit of separation.
        """
        flat_count = self.null_space.shape[1]
        if self.separation:
            flat_count -= self.separation.space.shape[1] - self.separation.aliased.shape[1]
        if self.optimum.boundaries:
            flat_count = min(flat_count, int(self.inner_curvature.is_flat.sum()))
        return len(self.x) - max(flat_count, 0)

    # The likelihood's shape further away.

    @cached_property
    def is_concave(self) -> Array:
        """Return whether the log-likelihood is concave in each coordinate."""
        return concave_axes(self.model)

    @cached_property
    def has_one_peak(self) -> bool:
        """Return whether the model is like a GLM, with or without random effects."""
        if self.model.kind.has_random_effects and not self.model.discrete:
            return bool((self.is_concave | self.model.bounded).all())
        return has_one_maximum(self.model)

    @cached_property
    def guide(self) -> Objective:
        """Return a cheaper objective for looking around. It is exact here, and may be only rough far away."""
        return self.model.kind.guide(self.objective, self.x)
