"""One parameter's prior, found by evaluating the model's densities while its coordinate moves."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from workbench.common.arrays import Array, random_stream
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.optimize.curvature import Curvature

UNBOUNDED = 1e9  # an end of `range_of` beyond this is infinite
_FAR = 1e10  # on the unconstrained scale
_NUDGE = 0.3  # away from the start, where a value of zero could hide a dependence

type PriorDraws = Callable[[], Array | None]  # sampled once, if a curve needs them


class PriorTies(NamedTuple):
    """What a parameter's prior depends on, beside the parameter."""

    to_other_parameters: bool
    to_a_potential: bool


def along(model: CompiledModel, axis: int, values: Array) -> Array:
    """Return points at the start, but with these values of one of PyMC's own unconstrained coordinates."""
    points = np.tile(model.basis @ model.start[: model.size], (len(values), 1))
    points[:, axis] = values
    return model.from_pymc(points)


def range_of(model: CompiledModel, variable: Variable, index: int) -> Array:
    """Return the two ends of the range of an element that has its own coordinate."""
    ends = along(model, variable.coordinates[index], np.array([-_FAR, _FAR]))
    return np.sort(variable.values.rows(ends)[:, index])


def ties_of(model: CompiledModel, variable: Variable, index: int) -> PriorTies:
    """Return whether an element's own prior is given other parameters, and whether a Potential has a say in it."""
    x = model.basis @ model.start[: model.size] + _NUDGE
    is_element = np.arange(model.size) == variable.coordinates[index]
    uneven_moves = ~is_element * np.cos(np.arange(model.size))  # equal ones could cancel
    here, others_moved, element_moved = model.from_pymc(np.array([x, x + uneven_moves, x + is_element]))
    term = model.prior.terms[model.parameters.index(variable)]
    potentials = model.prior.terms[len(model.parameters) :]
    is_same = partial(np.allclose, rtol=1e-7, atol=1e-10)
    return PriorTies(
        not is_same(term.rows(here)[index], term.rows(others_moved)[index]),
        not all(is_same(potential.rows(here), potential.rows(element_moved)) for potential in potentials),
    )


def prior_density(
    model: CompiledModel, variable: Variable, index: int, grid: Array, prior_draws: PriorDraws
) -> Array | None:
    """Return an element's marginal prior density on a grid, or None if it cannot be had.

    It is exact for an element with a coordinate and a prior term of its own. Otherwise it is estimated from draws,
    which need a proper prior.
    """
    term = model.prior.terms[model.parameters.index(variable)]
    is_elementwise = term.length == len(variable.labels)
    if is_elementwise and term.length == len(variable.coordinates) and any(ties_of(model, variable, index)):
        return _normal_margin(model, variable, index, grid)
    if is_elementwise and variable.transform is Transform.IDENTITY:
        return np.exp(term.rows(along(model, variable.coordinates[index], grid))[:, index])
    if is_elementwise and variable.transform is Transform.ELEMENTWISE:
        points = along(model, variable.coordinates[index], np.linspace(-30, 30, 1201))
        values = variable.values.rows(points)[:, index]
        log_density = term.rows(points)[:, index]
        return np.exp(np.interp(grid, np.sort(values), log_density[np.argsort(values)]))
    draws = prior_draws()
    return None if draws is None else kernel_density(variable.values.rows(draws)[:, index], grid)


def draw_from_prior(model: CompiledModel, seed: int) -> Array | None:
    """Return draws of the parameters from their prior, or None if it has no regular mode to sample around."""
    # Imported here to keep ArviZ out of runs that need no draws.
    from workbench.posterior.samplers.independence_metropolis import independence_metropolis
    from workbench.posterior.samplers.modes import regular_mode

    if not model.is_differentiable:
        return None
    prior = model.prior + model.log_jacobian
    mode = regular_mode(prior, model.start[: model.size], model.bounded)
    draws = independence_metropolis(prior, mode, random_stream(seed, "prior")) if mode else None
    return draws.points if draws else None


def _normal_margin(model: CompiledModel, variable: Variable, index: int, grid: Array) -> Array | None:
    """Return the element's marginal density if the unbounded parameters are jointly normal, with a constant Hessian."""
    if variable.transform is not Transform.IDENTITY:
        return None
    start, is_free = model.start[: model.size], ~model.bounded
    here, there = model.prior.evaluate(start, 2), model.prior.evaluate(start + _NUDGE, 2)
    if not np.allclose(here.hessian[is_free], there.hessian[is_free], atol=0):
        return None
    curvature = Curvature(-here.hessian[is_free][:, is_free])
    if curvature.is_flat.any():
        return None
    slopes = variable.values.jacobian(start)[index, is_free]
    mean = variable.values.rows(start)[index] + slopes @ curvature.step(here.gradient[is_free])
    sd = np.linalg.norm(slopes @ curvature.covariance_factor)
    return np.asarray(np.exp(-(((grid - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi)))


def kernel_density(values: Array, axis: Array) -> Array:
    """Return a kernel estimate on an even axis, reflected at the ends so that a bound does not pull it down."""
    width = axis[1] - axis[0]
    counts, _ = np.histogram(values, np.append(axis - width / 2, axis[-1] + width / 2))
    interquartile_range = np.subtract(*np.quantile(values, [0.75, 0.25]))
    spread = min(values.std(), interquartile_range / 1.34 or np.inf)
    bandwidth = max(1.1 * spread * len(values) ** -0.2 / width, 0.5)  # the normal reference rule, in steps of the axis
    return np.asarray(gaussian_filter1d(counts / (len(values) * width), min(bandwidth, len(axis)), mode="reflect"))
