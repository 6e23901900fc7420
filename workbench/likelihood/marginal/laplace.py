"""The marginal likelihood by Laplace's method:

    log L(θ) = f(θ, û) − ½ log det(−∂²f/∂u²) + (q/2) log 2π,   where û maximises the joint log density f.

Its gradient is exact, û being differentiated implicitly. Its Hessian is the central difference of that gradient.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.finite_differences import with_careful_hessian
from workbench.likelihood.marginal.sparse_cholesky import Cholesky, factorised
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import ABSENT, Point, weighted

_LEAST_DIAGONAL = 1e-8  # so that damping reaches a latent with no curvature
_CONVERGED = 1e-21  # a Newton decrement
_STALLED = 1e-12  # one that will do, once it has stopped falling fast
_VALUE_NOISE = 1e-9  # relative, in the joint log density
_QUADRATIC = 1e-4  # how far twice its fall may differ from a gaussian's
_SAME = 1e-12  # a change in the latents' Hessian, as a share of its largest entry
_CANCELLED = 1e-4  # a sum, as a share of its terms' sizes
_STEP = 1e-4  # of a central difference, as a share of each move


@dataclass(frozen=True, eq=False)
class Mode:
    x: Array  # the parameters, then the latents at their conditional mode
    value: float  # of the joint log density
    information: Array  # minus its Hessian in the latents, on the pattern
    factor: Cholesky  # of that


class Marginal:
    def __init__(self, model: CompiledModel) -> None:
        self.model, self.size, self.joint = model, model.size, model.likelihood + model.latent_density
        self.structure = structure_of(model)
        self._last = model.start[model.size :]  # searches move a little at a time, so the last mode is a good start

    def _inner(self, joint: Density, x: Array) -> tuple[float, Array, Array]:
        value, gradient, information = 0.0, np.zeros(len(x) - self.size), np.zeros(len(self.structure.pattern.keys))
        for (term, weights), part, at in zip(
            joint.parts(), self.structure.parts, self.structure.positions, strict=True
        ):
            own = part.inner(term, x, weights)
            value, gradient = value + own[0], gradient + own[1]
            information[at] -= own[2]
        return (value if np.isfinite(gradient.sum() + information.sum()) else np.nan), gradient, information

    def mode(self, parameters: Array, joint: Density | None = None) -> Mode | None:
        """Of the joint density, or of the same terms under other weights."""
        starts = (self._last, self.model.start[self.size :])
        return next(
            filter(None, (self._newton(joint or self.joint, np.append(parameters, start)) for start in starts)), None
        )

    def _newton(self, joint: Density, x: Array) -> Mode | None:
        pattern, last = self.structure.pattern, np.inf
        value, gradient, information = self._inner(joint, x)
        for _ in range(100):
            if not np.isfinite(value):
                return None
            factor = exact = factorised(pattern, information)
            for damping in 10.0 ** np.arange(-3, 9) if exact is None else ():
                damped = information.copy()
                damped[pattern.diagonal] += damping * (np.abs(information[pattern.diagonal]) + _LEAST_DIAGONAL)
                if factor := factorised(pattern, damped):
                    break
            if factor is None:
                return None
            step = np.pad(factor.solve(gradient), (self.size, 0))
            decrement = float(gradient @ step[self.size :])
            if decrement < _CONVERGED or last / 10 < decrement < _STALLED:
                return Mode(x, value, information, exact) if exact else None
            for length in 0.25 ** np.arange(25):
                trial = self._inner(joint, x + length * step)
                if trial[0] >= value - _VALUE_NOISE * (1 + abs(value)):
                    break
            x, (value, gradient, information), last = x + length * step, trial, decrement
        return None

    def is_gaussian(self, mode: Mode) -> bool:
        """Whether the joint density is quadratic in the latents, so that Laplace's method is exact."""
        z = 3 * np.random.default_rng(0).standard_normal((self.structure.pattern.size, 3))
        points = mode.x + np.pad(mode.factor.correlate(z).T, ((0, 0), (self.size, 0)))
        drops = [2 * (mode.value - self.joint.evaluate(point, 0).value) for point in points]
        # The Hessian shows a slight bend, and the values a kink. They are also the coarser, where outcomes are large.
        return np.allclose(drops, (z**2).sum(axis=0), rtol=_VALUE_NOISE, atol=_QUADRATIC) and np.allclose(
            self.information_at(points[0]), mode.information, rtol=_VALUE_NOISE, atol=_SAME * mode.information.max()
        )

    def information_at(self, x: Array, joint: Density | None = None) -> Array:
        """Minus the Hessian in the latents, on the pattern."""
        return self._inner(joint or self.joint, x)[2]

    def profiled(self, x: Array, factor: Cholesky, steps: Array, joint: Density | None = None) -> tuple[Array, Array]:
        """The information along these steps of the parameters if the latents follow, and the steps with that move.

        It comes from differences, which are exact where the joint density is quadratic. `factor` is of the latents'.
        """
        joint, whole = joint or self.joint, np.pad(steps, ((0, len(x) - self.size), (0, 0)))
        here = joint.evaluate(x, 1).gradient[:, None]
        for _ in range(2):  # again, along the latents' own move, where those take up nearly all of a step
            changes = np.transpose([joint.evaluate(x + step, 1).gradient for step in whole.T]) - here
            whole[self.size :] += factor.solve(changes[self.size :])
            information = -whole.T @ changes
            if (information.diagonal() > _CANCELLED * np.abs(whole * changes).sum(axis=0)).all():
                break
        return (information + information.T) / 2, whole

    def _weights(self) -> tuple[Density, Array]:
        """The joint density and a weight for each latent, where whole groups are resampled."""
        weights, count = self.model.group_weights, self.structure.pattern.size
        if weights is None:
            return self.joint, np.ones(count)
        of_latent, of_row = self.structure.groups
        return self.joint.with_weights(self.joint.frequencies * weights[of_row]), weights[of_latent]

    def by_set(self, mode: Mode) -> Array:
        """Each independent set's log-likelihood, after that of the rows which are in none."""
        of_latent, of_row = self.structure.groups
        joint = np.bincount(of_row, weighted(self.joint.rows(mode.x), self.joint.weights), of_latent.max() + 1)
        return joint + np.bincount(of_latent, np.log(2 * np.pi) - mode.factor.log_pivots) / 2

    def nowhere(self, parameters: Array) -> Point:
        return Point(parameters, -np.inf, np.full(self.size, np.nan), np.full((self.size,) * 2, np.nan))

    def at(self, parameters: Array, order: int) -> tuple[Point, Mode | None]:
        """Laplace's value and at most its gradient, with the mode that they rest on."""
        mode = self.mode(parameters)
        if mode is None:
            return self.nowhere(parameters), None
        joint, weights = self._weights()
        at_mode = joint.evaluate(mode.x, min(order, 1))
        value = at_mode.value + float(weights @ (np.log(2 * np.pi) - mode.factor.log_pivots)) / 2
        if order == 0:
            return Point(parameters, value, ABSENT), mode
        by_hessian = mode.factor.inverse * weights[self.structure.pattern.rows] / 2
        # The latents' slope is zero but for rounding, which cancels that of the parameters' where the two trade off.
        through_mode = self._through_mode(mode, by_hessian, at_mode.gradient[self.size :])
        return Point(parameters, value, at_mode.gradient[: self.size] + through_mode), mode

    def _through_mode(self, mode: Mode, by_hessian: Array, by_mode: Array) -> Array:
        """The gradient of a function that has these derivatives by the latents' Hessian and by their mode."""
        parts = list(zip(self.joint.parts(), self.structure.parts, self.structure.positions, strict=True))
        slopes = (part.trace_gradient(t, mode.x, by_hessian[at], w) for (t, w), part, at in parts)
        slope = sum(slopes, np.zeros(len(mode.x)))
        # The Hessian also moves because the mode does: dû/dθ = (−∂²f/∂u²)⁻¹ ∂²f/∂u∂θ.
        adjoint = mode.factor.solve(slope[self.size :] + by_mode)
        moved = sum(part.hessian_times(term, mode.x, adjoint, w) for (term, w), part, _ in parts)
        return np.asarray(slope + moved)[: self.size]

    def evaluate(self, x: Array, order: int) -> Point:
        point, mode = self.at(x, order)
        if mode is None:
            return point
        self._last = mode.x[self.size :]
        if order < 2:
            return point
        return with_careful_hessian(point, lambda near: self.at(near, 1)[0].gradient, self.model.bounded)

    def held_at(self, x: Array) -> Self:
        """With the rule of integration that serves at x, however poor it may be elsewhere."""
        return self

    def sensitivity(self, parameters: Array, moves: Array) -> Array:
        """How the conditional mode shifts with each column of `moves`, in all coordinates."""
        self.evaluate(parameters, 0)
        columns = [[self.mode(parameters + side * move) for side in (_STEP, -_STEP)] for move in moves.T]
        unknown = np.full(len(self.model.start), np.nan)
        shifts = [(up.x - down.x) / (2 * _STEP) if up and down else unknown for up, down in columns]
        return np.array(shifts).reshape(len(shifts), len(self.model.start)).T

    def reweighted(self, parameters: Array, data: float, distribution: float) -> Mode | None:
        """With the data at weight 0, the population's values; with the latents' distribution near 0, the unpooled."""
        model = self.model
        weights = np.append(data * model.likelihood.frequencies, np.full(model.latent_density.length, distribution))
        return self.mode(parameters, self.joint.with_weights(weights))

    def reweighted_mode(self, parameters: Array, data: float, distribution: float) -> Array | None:
        return None if (mode := self.reweighted(parameters, data, distribution)) is None else mode.x
