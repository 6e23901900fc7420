"""Making one model's rows reproduce given log-likelihoods, by nonlinear least squares.

With the targets tᵢ and the residuals rᵢ(x) = ℓᵢ(x) − tᵢ, the method of Gauss and Newton maximises −½ Σ rᵢ², with
−Σ ∇ℓᵢ ∇ℓᵢᵀ in place of the Hessian. In `nesting`, the targets are a smaller model's rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.line_search import take_step

_MATCH = 1e-5  # nested pairs leave residuals near 1e-8, and others 1e-2 or more
_EXACT = 1e-17  # half the squared residuals, as a share of the targets' total size, at which to stop
_MOST_STEPS = 100
_SLOW = 0.98  # a step is slow if it leaves more than this share of the squared residuals
_MOST_SLOW_STEPS = 3  # in a row


@dataclass(frozen=True, eq=False)
class DataSetTotals:
    """Stands in for a `Density` where latent variables tie the rows together: each whole data set is one row."""

    objectives: list[Objective]  # the log-likelihood of each data set
    weights: Array | None = None
    _cache: dict[bytes, list[Point]] = field(default_factory=dict)  # shared with reweighted copies

    def _points_at(self, x: Array) -> list[Point]:
        key = x.tobytes()
        if key not in self._cache:
            self._cache[key] = [objective.evaluate(x, 1) for objective in self.objectives]
        return self._cache[key]

    def rows(self, x: Array) -> Array:
        return np.array([point.value for point in self._points_at(x)])

    def jacobian(self, x: Array) -> Array:
        return np.array([point.gradient for point in self._points_at(x)])

    def evaluate(self, x: Array, order: int) -> Point:
        weights = np.ones(len(self.objectives)) if self.weights is None else self.weights
        return Point(x, float(weights @ self.rows(x)), weights @ self.jacobian(x))

    def with_weights(self, weights: Array | None) -> "DataSetTotals":
        return replace(self, weights=weights)

    def thinned(self, most: int) -> "DataSetTotals":
        return self


type Rows = Density | DataSetTotals


@dataclass(frozen=True, eq=False)
class Mismatch:
    """The objective −½ Σ rᵢ². A row whose target is not finite is left out of the sum."""

    densities: Sequence[Rows]
    targets: list[Array]  # for each density, a value for each row

    def residuals(self, x: Array) -> list[Array]:
        """Return the rows' residuals, for each density."""
        pairs = zip(self.densities, self.targets, strict=True)
        return [np.where(np.isfinite(target), density.rows(x) - target, 0.0) for density, target in pairs]

    def matches(self, x: Array) -> bool:
        """Return whether every row has its target, but for convergence error."""
        pairs = zip(self.residuals(x), self.targets, strict=True)
        return all((np.abs(residual) <= _MATCH * np.sqrt(1 + np.abs(target))).all() for residual, target in pairs)

    def evaluate(self, x: Array, order: int) -> Point:
        residuals = self.residuals(x)
        value = -sum(float(residual @ residual) for residual in residuals) / 2
        if order == 0 or not np.isfinite(value):
            return Point(x, value)
        pairs = zip(self.densities, residuals, strict=True)
        gradient = -sum(density.with_weights(residual).evaluate(x, 1).gradient for density, residual in pairs)
        hessian = -sum(_score_products(density, x) for density in self.densities)
        return Point(x, value, np.asarray(gradient), np.asarray(hessian))


def first_match(mismatch: Mismatch, starts: list[Array], bounded: Array) -> Array | None:
    """Return parameters at which every row has its target, from the first start that reaches any, or None."""
    for start in starts:
        x = _least_squares(mismatch, start, bounded)
        if mismatch.matches(x):
            return x
    return None


def _least_squares(mismatch: Mismatch, start: Array, bounded: Array) -> Array:
    """Return the point at which the residuals have vanished, or have stopped shrinking."""
    point = mismatch.evaluate(start, 2)
    negligible = _EXACT * sum(np.abs(target[np.isfinite(target)]).sum() for target in mismatch.targets)
    slow_steps = 0
    for _ in range(_MOST_STEPS):
        if not point.finite or point.value > -negligible or slow_steps == _MOST_SLOW_STEPS:
            break
        # The derivatives are taken relative to what is left, so that the tolerances shrink with the residuals.
        remaining = -point.value
        curvature = Curvature(-point.hessian / remaining)
        relative = point._replace(gradient=point.gradient / remaining)
        better = take_step(mismatch, relative, curvature, curvature.step(relative.gradient), bounded, 1.0)
        if better is None:
            break
        slow_steps = slow_steps + 1 if better.value < _SLOW * point.value else 0
        point = better
    return point.x


def _score_products(density: Rows, x: Array) -> Array:
    """Return Σ ∇ℓᵢ ∇ℓᵢᵀ over the rows, without their weights."""
    if isinstance(density, Density) and density.is_rowwise:
        return density.with_weights(None).score_products(x)
    scores = density.jacobian(x)
    return np.asarray(scores.T @ scores)
