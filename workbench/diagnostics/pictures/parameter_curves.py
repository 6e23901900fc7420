"""For each parameter: its profile likelihood, the quadratic approximation, the prior and the posterior."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d

from workbench.common.arrays import Array, random_stream
from workbench.common.confidence import critical_z
from workbench.fitting.fit import Fit
from workbench.inference.mle.estimates import PointEstimate, State, coordinate_of, declared
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import HigherPointError
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.optimize.curvature import Curvature
from workbench.options import Options
from workbench.results.records.base import Interval
from workbench.results.records.report_data import Curve, ParameterCurves

MOST_CURVES = 24
_REACH = 3.2  # in standard errors
_POINTS = 121
_TRACE_LENGTH = 200

type PriorDraws = Callable[[], Array | None]  # sampled once, if a curve needs them


def parameter_curves(fit: Fit, options: Options) -> tuple[ParameterCurves, ...]:
    elements = [(variable, i) for variable in fit.model.parameters for i in range(len(variable.labels))]
    estimates = {estimate.label: estimate for estimate in fit.mle.estimates}
    prior_draws = cache(partial(_prior_draws, fit.model, options.seed))
    return tuple(
        _curves(fit, variable, i, estimates.get(variable.labels[i]), prior_draws, options)
        for variable, i in elements[:MOST_CURVES]
    )


def _curves(
    fit: Fit,
    variable: Variable,
    index: int,
    estimate: PointEstimate | None,
    prior_draws: PriorDraws,
    options: Options,
) -> ParameterCurves:
    maximum, draws = fit.mle.maximum, fit.posterior.draws if fit.posterior else None
    sampled = variable.values.rows(draws.points)[:, index] if draws else np.empty(0)
    profile = quadratic = (np.empty(0), np.empty(0))
    if maximum and estimate and estimate.state is not State.UNIDENTIFIED:
        profile = (
            _profile(estimate, maximum, fit.mle.record.parameters[estimate.label].profile, options.level)
            if options.profile and not np.isnan(estimate.value)
            else profile
        )
        quadratic = _quadratic(estimate, maximum) if estimate.state is State.REGULAR else quadratic
    span = np.concatenate(
        [
            profile[0],
            quadratic[0][15:-15] if profile[1].max(initial=0) < 9 else [],
            np.quantile(sampled, [0.002, 0.998]) if draws else [],
        ]
    )
    span = span[np.isfinite(span)]
    label = variable.labels[index]
    if len(span) < 2 or span.min() == span.max():
        return ParameterCurves(label=label, logarithmic=False)

    unbounded_above = variable.transform is Transform.ELEMENTWISE and range_of(fit.model, variable, index)[-1] > 1e9
    logarithmic = bool(
        unbounded_above and span.min() > 0 and span.max() > 40 * span.min() and (not estimate or estimate.value != 0)
    )
    scale: Any = np.log if logarithmic else np.asarray
    axis = np.linspace(scale(span.min()), scale(span.max()), _POINTS)
    grid = np.exp(axis) if logarithmic else axis
    fields: dict[str, Any] = {}
    for key, (values, deviance) in (("profile", profile), ("quadratic", quadratic)):
        values, first = np.unique(scale(values), return_index=True)
        if len(values) > 2 and np.isfinite(values).all():
            # The signed root of the deviance is nearly straight, so a few points trace it.
            roots = np.sqrt(deviance[first]) * np.sign(values - values[deviance[first].argmin()])
            fields[key] = Curve.through(
                grid, np.exp(-(PchipInterpolator(values, roots, extrapolate=False)(axis) ** 2) / 2)
            )
    if (prior := _prior(fit.model, variable, index, grid, prior_draws)) is not None:
        fields["prior"] = Curve.through(grid, prior * grid if logarithmic else prior)
    if draws:
        fields["posterior"] = Curve.through(grid, _density(scale(sampled), axis))
        chains = sampled.reshape(len(draws.chains), -1)
        fields["traces"] = tuple(chains[:, :: max(1, chains.shape[1] // _TRACE_LENGTH)])
    return ParameterCurves(label=label, logarithmic=logarithmic, **fields)


def _profile(estimate: PointEstimate, maximum: Maximum, reported: Interval | None, level: float) -> tuple[Array, Array]:
    """Where each point is costly, through the reported interval and such further points as come quickly."""
    profile, model = Profile(estimate, maximum), maximum.model
    is_costly = model.likelihood.length * model.size > LARGE or model.latents or not model.likelihood.row_terms
    if is_costly and estimate.state is State.REGULAR:
        z = critical_z(level)
        further = profile.quick_interval(_REACH) if z < _REACH else (np.nan, np.nan)
        ends, roots = (
            np.array([*further, *(reported or (None, None)), estimate.value], float),
            np.array([_REACH, _REACH, z, z, 0]),
        )
        return ends[np.isfinite(ends)], roots[np.isfinite(ends)] ** 2
    try:
        return profile.curve(_REACH, 3 if is_costly else 7)
    except HigherPointError:
        return np.empty(0), np.empty(0)


def _quadratic(estimate: PointEstimate, maximum: Maximum) -> tuple[Array, Array]:
    """Quadratic where the Wald interval is built: on the unconstrained scale."""
    z, axis = np.linspace(-4, 4, 81), coordinate_of(estimate)
    if axis is None:
        return estimate.value + z * estimate.se, z**2
    return declared(estimate, maximum, maximum.x[axis] + z * np.linalg.norm(maximum.covariance_factor[axis])), z**2


def along(model: CompiledModel, axis: int, values: Array) -> Array:
    points = np.tile(model.basis @ model.start[: model.size], (len(values), 1))
    points[:, axis] = values
    return model.from_pymc(points)


def range_of(model: CompiledModel, variable: Variable, index: int) -> Array:
    return np.sort(variable.values.rows(along(model, variable.coordinates[index], np.array([-1e10, 1e10])))[:, index])


def _prior(model: CompiledModel, variable: Variable, index: int, grid: Array, prior_draws: PriorDraws) -> Array | None:
    """Exact for a value with a coordinate and a prior term of its own; else from draws, if the prior is proper."""
    term = model.prior.terms[model.parameters.index(variable)]
    if term.length == len(variable.labels) == len(variable.coordinates) and any(ties_of(model, variable, index)):
        return _normal_margin(model, variable, index, grid)
    if variable.transform is Transform.IDENTITY and term.length == len(variable.labels):
        return np.exp(term.rows(along(model, variable.coordinates[index], grid))[:, index])
    if variable.transform is Transform.ELEMENTWISE and term.length == len(variable.labels):
        points = along(model, variable.coordinates[index], np.linspace(-30, 30, 1201))
        values, log_density = variable.values.rows(points)[:, index], term.rows(points)[:, index]
        return np.exp(np.interp(grid, np.sort(values), log_density[np.argsort(values)]))
    draws = prior_draws()
    return None if draws is None else _density(variable.values.rows(draws)[:, index], grid)


def _prior_draws(model: CompiledModel, seed: int) -> Array | None:
    # Imported here, as in fitted.py, to keep ArviZ out of runs that need no draws.
    from workbench.posterior.samplers.independence import independence_metropolis
    from workbench.posterior.samplers.modes import regular_mode

    prior = model.prior + model.log_jacobian
    mode = regular_mode(prior, model.start[: model.size], model.bounded) if model.is_differentiable else None
    draws = independence_metropolis(prior, mode, random_stream(seed, "prior")) if mode else None
    return draws.points if draws else None


def ties_of(model: CompiledModel, variable: Variable, index: int) -> tuple[bool, bool]:
    """Whether its own prior is given other parameters, and whether a Potential has a say in it."""
    x, axis = model.basis @ model.start[: model.size] + 0.3, variable.coordinates[index]
    moves = np.arange(model.size) == axis
    here, others_moved, own_moved = model.from_pymc(
        np.array([x, x + ~moves * np.cos(np.arange(model.size)), x + moves])
    )
    term, potentials = model.prior.terms[model.parameters.index(variable)], model.prior.terms[len(model.parameters) :]
    same = partial(np.allclose, rtol=1e-7, atol=1e-10)
    return (
        not same(term.rows(here)[index], term.rows(others_moved)[index]),
        not all(same(p.rows(here), p.rows(own_moved)) for p in potentials),
    )


def _normal_margin(model: CompiledModel, variable: Variable, index: int, grid: Array) -> Array | None:
    """Its marginal density, if the unbounded parameters are jointly normal."""
    start, free = model.start[: model.size], ~model.bounded
    here, there = (model.prior.evaluate(start + shift, 2) for shift in (0.0, 0.3))
    if variable.transform is not Transform.IDENTITY or not np.allclose(here.hessian[free], there.hessian[free], atol=0):
        return None
    curvature, slopes = Curvature(-here.hessian[free][:, free]), variable.values.jacobian(start)[index, free]
    mean = variable.values.rows(start)[index] + slopes @ curvature.step(here.gradient[free])
    sd = np.linalg.norm(slopes @ curvature.covariance_factor)
    return None if curvature.is_flat.any() else np.exp(-(((grid - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))


def _density(values: Array, axis: Array) -> Array:
    """A kernel estimate, reflected at the ends of the axis so that a bound does not pull it down."""
    width = axis[1] - axis[0]
    counts, _ = np.histogram(values, np.append(axis - width / 2, axis[-1] + width / 2))
    spread = min(values.std(), np.subtract(*np.quantile(values, [0.75, 0.25])) / 1.34 or np.inf)
    bandwidth = max(1.1 * spread * len(values) ** -0.2 / width, 0.5)
    return np.asarray(gaussian_filter1d(counts / (len(values) * width), min(bandwidth, len(axis)), mode="reflect"))
