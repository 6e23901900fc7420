"""The marginal likelihood by Laplace's method:

    log L(θ) = f(θ, û) − ½ log det(−∂²f/∂u²) + (q/2) log 2π,

where the q latents û maximise the joint log density f at θ. Newton's method finds that mode.

The gradient is exact, û being differentiated implicitly. The Hessian is the central difference of that gradient. See
Tierney and Kadane (1986) for the method, and for the gradient Kristensen, Nielsen, Berg, Skaug and Bell (2016), TMB:
automatic differentiation and Laplace approximation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.finite_differences import with_careful_hessian
from workbench.likelihood.marginal.latent_derivatives import Part
from workbench.likelihood.marginal.sparse_cholesky import Cholesky, Pattern, factorised
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point, Term, weighted

LOG_2PI = np.log(2 * np.pi)

# The search for the mode
_MOST_ITERATIONS = 100
_CONVERGED = 1e-21  # a Newton decrement
_STALLED = 1e-12  # a decrement that will do, once it has stopped falling fast
_STEP_LENGTHS = 0.25 ** np.arange(25)
_DAMPINGS = 10.0 ** np.arange(-3, 9)  # as shares of the diagonal
_LEAST_DIAGONAL = 1e-8  # so that damping reaches a latent that has no curvature
_COSTLY_DENSE_SIZE = 300  # from which a factorisation costs many times as much as a step
_CONTRACTION = 0.3  # of the decrement at each step, for an earlier factorisation to be worth keeping
_VALUE_NOISE = 1e-9  # the relative rounding error in the joint log density

# The test of whether the joint log density is quadratic
_FALL_TOLERANCE = 1e-4  # how far twice its fall from the mode may differ from a gaussian's
_HESSIAN_TOLERANCE = 1e-12  # how far the latents' Hessian may change, as a share of its largest entry

_CANCELLED = 1e-4  # a sum has lost too many digits if it is less than this share of its terms' sizes
_SENSITIVITY_STEP = 1e-4  # of a central difference, as a share of each move


@dataclass(frozen=True, eq=False)
class Mode:
    """The maximum of the joint log density over the latents, at given parameters."""

    x: Array  # the parameters, and then the latents at their mode
    value: float  # of the joint log density
    information: Array  # minus its Hessian in the latents, on the structure's pattern
    factor: Cholesky  # of that information


class _Quadratic(NamedTuple):
    """The joint log density at a point, to the second order in the latents."""

    value: float  # NaN if a derivative is not finite
    gradient: Array
    information: Array


class _JointTerm(NamedTuple):
    term: Term
    weights: Array | None
    part: Part
    positions: Array  # of the part's entries in the whole pattern


class Marginal:
    """A model's log-likelihood with its latents integrated out by Laplace's method, as an `Objective`.

    It also offers the latents' mode, on which the other methods of integration build.

    Attributes
    ----------
    size : int
        The number of parameters.
    joint : Density
        The joint log density, as a function of the parameters and then the latents.
    structure : Structure
        How the latents depend on each other.
    """

    def __init__(self, model: CompiledModel) -> None:
        self.model = model
        self.size = model.size
        self.joint = model.likelihood + model.latent_density
        self.structure = structure_of(model)
        # Searches move a little at a time, so the last mode is a good start for the next.
        self._last_latents = model.start[model.size :]
        self._last_factor: Cholesky | None = None

    def _terms(self, joint: Density) -> Iterator[_JointTerm]:
        structure = self.structure
        for (term, weights), part, positions in zip(joint.parts(), structure.parts, structure.positions, strict=True):
            yield _JointTerm(term, weights, part, positions)

    def _quadratic(self, joint: Density, x: Array) -> _Quadratic:
        value = 0.0
        gradient = np.zeros(len(x) - self.size)
        information = np.zeros(self.structure.pattern.length)
        for term, weights, part, positions in self._terms(joint):
            contribution = part.in_latents(term, x, weights)
            value += contribution.value
            gradient += contribution.gradient
            information[positions] -= contribution.hessian
        if not np.isfinite(gradient.sum() + information.sum()):
            value = np.nan
        return _Quadratic(value, gradient, information)

    # The latents' mode

    def mode(self, parameters: Array, joint: Density | None = None) -> Mode | None:
        """Return the latents' mode at these parameters, or None if no maximum is found.

        `joint` may give the terms of the joint density under other weights.
        """
        for start in (self._last_latents, self.model.start[self.size :]):
            mode = self._newton(joint or self.joint, np.append(parameters, start))
            if mode is not None:
                return mode
        return None

    def mode_from(self, x: Array) -> Mode | None:
        """Return the mode that a search from these parameters and latents reaches, if any."""
        return self._newton(self.joint, x)

    def _newton(self, joint: Density, x: Array) -> Mode | None:
        pattern = self.structure.pattern
        here = self._quadratic(joint, x)
        last_decrement = np.inf
        factor = self._last_factor
        for _ in range(_MOST_ITERATIONS):
            if not np.isfinite(here.value):
                return None
            if factor and pattern.dense_size >= _COSTLY_DENSE_SIZE:
                x, here = self._chord_steps(joint, x, here, factor)
            undamped = factorised(pattern, here.information)
            factor = undamped or _damped_factor(pattern, here.information)
            if factor is None:
                return None
            step = np.pad(factor.solve(here.gradient), (self.size, 0))
            decrement = float(here.gradient @ step[self.size :])
            if decrement < _CONVERGED or last_decrement / 10 < decrement < _STALLED:
                # A stationary point that needed damping is no maximum.
                return None if undamped is None else Mode(x, here.value, here.information, undamped)
            x, here = self._backtrack(joint, x, step, here.value)
            last_decrement = decrement
        return None

    def _chord_steps(self, joint: Density, x: Array, here: _Quadratic, factor: Cholesky) -> tuple[Array, _Quadratic]:
        """Go on by Newton's method with an earlier factorisation, for as long as that converges quickly."""
        last_decrement = np.inf
        while True:
            step = np.pad(factor.solve(here.gradient), (self.size, 0))
            decrement = float(here.gradient @ step[self.size :])
            if not _CONTRACTION * _CONVERGED < decrement < _CONTRACTION * last_decrement:
                return x, here
            trial = self._quadratic(joint, x + step)
            if not _is_no_worse(trial.value, here.value):
                return x, here
            x, here, last_decrement = x + step, trial, decrement

    def _backtrack(self, joint: Density, x: Array, step: Array, value: float) -> tuple[Array, _Quadratic]:
        """Return the furthest point tried along the step that is no worse but for rounding, or else the nearest."""
        for length in _STEP_LENGTHS:
            trial_x = x + length * step
            trial = self._quadratic(joint, trial_x)
            if _is_no_worse(trial.value, value):
                break
        return trial_x, trial

    def reweighted(self, parameters: Array, data: float, distribution: float) -> Mode | None:
        """Return the latents' mode with the data, and the latents' own distribution, at these weights.

        With the data at 0, it gives the population's values. With the distribution near 0, it gives unpooled ones.
        """
        model = self.model
        weights = np.append(data * model.likelihood.row_weights, np.full(model.latent_density.length, distribution))
        return self.mode(parameters, self.joint.with_weights(weights))

    def reweighted_mode(self, parameters: Array, data: float, distribution: float) -> Array | None:
        """Return only the point x of `reweighted`, or None if there is no mode."""
        mode = self.reweighted(parameters, data, distribution)
        return None if mode is None else mode.x

    def sensitivity(self, parameters: Array, moves: Array) -> Array:
        """Return the derivative of the mode's x along each column of `moves`, as a column. It is NaN if that fails."""
        self.evaluate(parameters, 0)  # so that each search starts from the mode here
        shifts = np.full((moves.shape[1], len(self.model.start)), np.nan)
        for index, move in enumerate(moves.T):
            up = self.mode(parameters + _SENSITIVITY_STEP * move)
            down = self.mode(parameters - _SENSITIVITY_STEP * move)
            if up is not None and down is not None:
                shifts[index] = (up.x - down.x) / (2 * _SENSITIVITY_STEP)
        return shifts.T

    # The joint density about the mode

    def information_at(self, x: Array, joint: Density | None = None) -> Array:
        """Return minus the Hessian of the joint log density in the latents, on the structure's pattern."""
        return self._quadratic(joint or self.joint, x).information

    def is_gaussian(self, mode: Mode) -> bool:
        """Return whether the joint log density is quadratic in the latents, so that Laplace's method is exact.

        It is tested at three points far from the mode. The values show a kink. The Hessian shows a slight bend, which
        the values may miss, since they are coarse where the outcomes are large.
        """
        z = 3 * np.random.default_rng(0).standard_normal((self.structure.pattern.size, 3))
        points = mode.x + np.pad(mode.factor.correlate(z).T, ((0, 0), (self.size, 0)))
        falls = [2 * (mode.value - self.joint.evaluate(point, 0).value) for point in points]
        if not np.allclose(falls, (z**2).sum(axis=0), rtol=_VALUE_NOISE, atol=_FALL_TOLERANCE):
            return False
        tolerance = _HESSIAN_TOLERANCE * mode.information.max()
        return np.allclose(self.information_at(points[0]), mode.information, rtol=_VALUE_NOISE, atol=tolerance)

    def profiled(self, x: Array, factor: Cholesky, steps: Array, joint: Density | None = None) -> tuple[Array, Array]:
        """Return the joint density's information along some steps of the parameters, if the latents follow their mode.

        It comes from differences of the gradient, which are exact where the joint log density is quadratic.

        Parameters
        ----------
        x : array
            The parameters, and then the latents.
        factor : Cholesky
            The factorisation of the information in the latents at x.
        steps : array of shape (parameters, k)
            A column for each step.
        joint : Density, optional
            The terms of the joint density under other weights.

        Returns
        -------
        information : array of shape (k, k)
        whole_steps : array of shape (len(x), k)
            Each step, with the move of the latents that goes with it.
        """
        joint = joint or self.joint
        whole_steps = np.pad(steps, ((0, len(x) - self.size), (0, 0)))
        gradient = joint.evaluate(x, 1).gradient[:, None]
        # Where the latents take up nearly all of a step, the first pass cancels. The second includes their move.
        for _ in range(2):
            changes = np.transpose([joint.evaluate(x + step, 1).gradient for step in whole_steps.T]) - gradient
            whole_steps[self.size :] += factor.solve(changes[self.size :])
            information = -whole_steps.T @ changes
            if (information.diagonal() > _CANCELLED * np.abs(whole_steps * changes).sum(axis=0)).all():
                break
        return (information + information.T) / 2, whole_steps

    # The marginal likelihood

    def evaluate(self, x: Array, order: int) -> Point:
        """Return the marginal log-likelihood at the parameters x, with its derivatives up to `order`."""
        point, mode = self.at(x, order)
        if mode is None:
            return point
        self._last_latents, self._last_factor = mode.x[self.size :], mode.factor
        if order < 2:
            return point

        def gradient_at(parameters: Array) -> Array:
            nearby_point, _ = self.at(parameters, 1)
            return nearby_point.gradient

        return with_careful_hessian(point, gradient_at, self.model.bounded)

    def at(self, parameters: Array, order: int) -> tuple[Point, Mode | None]:
        """Return Laplace's value, with its gradient if `order` is above 0, and the mode that they rest on.

        Unlike `evaluate`, it does not change where the next search for the mode starts.
        """
        mode = self.mode(parameters)
        if mode is None:
            return self.undefined_point(parameters), None
        joint, latent_weights = self._resampled()
        at_mode = joint.evaluate(mode.x, min(order, 1))
        value = at_mode.value + float(latent_weights @ (LOG_2PI - mode.factor.log_pivots)) / 2
        if order == 0:
            return Point(parameters, value), mode
        value_weights = latent_weights[self.structure.pattern.variable_of_value]
        by_hessian = mode.factor.inverse * value_weights / 2  # of −½ log det(−H), by H
        # The latents' slope is zero but for rounding, which cancels that of the parameters' where the two trade off.
        by_mode = at_mode.gradient[self.size :]
        gradient = at_mode.gradient[: self.size] + self.implicit_gradient(mode, by_hessian, by_mode)
        return Point(parameters, value, gradient), mode

    def _resampled(self) -> tuple[Density, Array]:
        """Return the joint density and a weight for each latent, under the model's weights for whole sets, if any."""
        set_weights = self.model.group_weights
        if set_weights is None:
            return self.joint, np.ones(self.structure.pattern.size)
        of_latent, of_row = self.structure.sets
        return self.joint.with_weights(self.joint.row_weights * set_weights[of_row]), set_weights[of_latent]

    def implicit_gradient(self, mode: Mode, by_hessian: Array, by_mode: Array) -> Array:
        """Return the gradient in θ of a function of the latents' Hessian and of their mode, given its slopes by those.

        The mode moves by dû/dθ = (−∂²f/∂u²)⁻¹ ∂²f/∂u∂θ. The Hessian moves both with θ itself and with the mode.
        """
        terms = list(self._terms(self.joint))
        through_hessian = np.zeros(len(mode.x))
        for term, weights, part, positions in terms:
            through_hessian += part.trace_gradient(term, mode.x, by_hessian[positions], weights)
        adjoint = mode.factor.solve(through_hessian[self.size :] + by_mode)  # one solve serves all the parameters
        through_mode = np.zeros(len(mode.x))
        for term, weights, part, _ in terms:
            through_mode += part.hessian_times(term, mode.x, adjoint, weights)
        return (through_hessian + through_mode)[: self.size]

    def by_set(self, mode: Mode) -> Array:
        """Return each independent set's marginal log-likelihood. Entry 0 is for the rows that are in no set."""
        of_latent, of_row = self.structure.sets
        joint = np.bincount(of_row, weighted(self.joint.rows(mode.x), self.joint.weights), of_latent.max() + 1)
        return np.asarray(joint + np.bincount(of_latent, LOG_2PI - mode.factor.log_pivots) / 2)

    def undefined_point(self, parameters: Array) -> Point:
        """Return the point for parameters at which the latents have no mode: −∞, with NaN for its derivatives."""
        return Point(parameters, -np.inf, np.full(self.size, np.nan), np.full((self.size, self.size), np.nan))

    def held_at(self, x: Array) -> Self:
        """Return the objective that keeps the rule of integration that serves at x, however poor it is elsewhere.

        Differences of that are smooth. Laplace's method has only one rule, and so returns itself.
        """
        return self


def _is_no_worse(value: float, earlier: float) -> bool:
    return value >= earlier - _VALUE_NOISE * (1 + abs(earlier))


def _damped_factor(pattern: Pattern, information: Array) -> Cholesky | None:
    """Return the factorisation with enough added to the diagonal to make it positive definite, or None if none is."""
    for damping in _DAMPINGS:
        damped = information.copy()
        damped[pattern.diagonal] += damping * (np.abs(information[pattern.diagonal]) + _LEAST_DIAGONAL)
        factor = factorised(pattern, damped)
        if factor is not None:
            return factor
    return None
