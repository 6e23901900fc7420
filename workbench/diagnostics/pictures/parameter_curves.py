"""For each parameter, on one axis: its profile likelihood, the quadratic approximation, the prior and the posterior."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.diagnostics.pictures.marginal_priors import (
    UNBOUNDED,
    PriorDraws,
    draw_from_prior,
    kernel_density,
    prior_density,
    range_of,
)
from workbench.diagnostics.pictures.place_curves import envelope_over_places, place_curves
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.held_summarisers import KinkSummariser
from workbench.inference.mle.estimates import PointEstimate, State, coordinate_of, on_declared_scale
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import HigherPointError
from workbench.likelihood.model import Transform, Variable
from workbench.options import Options
from workbench.posterior.draws import Draws
from workbench.results.records.base import Interval, extended
from workbench.results.records.report_data import Curve, ParameterCurves, Series

MOST_CURVES = 24
_REACH = 3.2  # of a profile, in standard errors
_FULL_DROP = 9  # in deviance; a profile that falls so far sets the axis without the quadratic's help
_QUADRATIC_Z = np.linspace(-4, 4, 81)
_QUADRATIC_MIDDLE = slice(15, -15)  # within 2.5 standard errors
_LOG_AXIS_RATIO = 40  # of the axis's ends, past which a positive parameter is drawn on a log scale
_POINTS = 121
_TRACE_LENGTH = 200


class _Deviances(NamedTuple):
    """Twice the drop of a log-likelihood from its maximum, at some values of a parameter."""

    values: Array
    deviances: Array


_NO_POINTS = _Deviances(np.empty(0), np.empty(0))


class _Axis(NamedTuple):
    """Points that are evenly spaced as they are drawn."""

    positions: Array
    is_logarithmic: bool

    @classmethod
    def over(cls, values: Array, is_logarithmic: bool) -> "_Axis":
        low, high = values.min(), values.max()
        if is_logarithmic:
            low, high = np.log(low), np.log(high)
        return cls(np.linspace(low, high, _POINTS), is_logarithmic)

    @property
    def values(self) -> Array:
        return np.exp(self.positions) if self.is_logarithmic else self.positions

    def position_of(self, values: Array) -> Array:
        return np.log(values) if self.is_logarithmic else values


def parameter_curves(fit: Fit, options: Options) -> tuple[ParameterCurves, ...]:
    """Return the curves of up to `MOST_CURVES` parameters. In a hand-written model, long arrays give way."""
    elements = [(variable, index) for variable in fit.model.parameters for index in range(len(variable.labels))]
    if len(elements) > MOST_CURVES and not fit.regression:
        elements.sort(key=lambda element: len(element[0].labels))
    estimates = {estimate.label: estimate for estimate in fit.mle.estimates}
    prior_draws = cache(partial(draw_from_prior, fit.model, options.seed))
    return tuple(
        _curves(fit, variable, index, estimates.get(variable.labels[index]), prior_draws, options)
        for variable, index in elements[:MOST_CURVES]
    )


def _curves(
    fit: Fit, variable: Variable, index: int, estimate: PointEstimate | None, prior_draws: PriorDraws, options: Options
) -> ParameterCurves:
    label, draws = variable.labels[index], fit.draws
    sampled = variable.values.rows(draws.points)[:, index] if draws else np.empty(0)
    over_places, places = fit.mle.over_places, fit.mle.record.places or {}
    if over_places and label in places:
        curves = place_curves(over_places, list(places).index(label), places[label].threshold, sampled)
        return extended(curves, traces=_traces(sampled, draws)) if draws else curves
    profile, quadratic = _likelihoods(fit, estimate, options)
    span = _values_to_span(profile, quadratic, sampled)
    if len(span) < 2 or span.min() == span.max():
        return ParameterCurves(label=label, logarithmic=False)

    is_unbounded = variable.transform is Transform.ELEMENTWISE and range_of(fit.model, variable, index)[-1] > UNBOUNDED
    is_wide = span.min() > 0 and span.max() > _LOG_AXIS_RATIO * span.min()
    is_at_zero = estimate is not None and estimate.value == 0
    axis = _Axis.over(span, bool(is_unbounded and is_wide and not is_at_zero))
    grid = axis.values
    if draws:
        curves = ParameterCurves(
            label=label,
            logarithmic=axis.is_logarithmic,
            posterior=Curve.through(grid, kernel_density(axis.position_of(sampled), axis.positions)),
            traces=_traces(sampled, draws),
        )
    else:
        curves = ParameterCurves(label=label, logarithmic=axis.is_logarithmic)
    prior = prior_density(fit.model, variable, index, grid, prior_draws)
    if prior is not None:
        curves = extended(curves, prior=Curve.through(grid, prior * grid if axis.is_logarithmic else prior))
    return extended(
        curves, profile=_relative_likelihood(profile, axis), quadratic=_relative_likelihood(quadratic, axis)
    )


def _traces(sampled: Array, draws: Draws) -> tuple[Series, ...]:
    chains = sampled.reshape(len(draws.chains), -1)
    return tuple(map(tuple, chains[:, :: max(1, chains.shape[1] // _TRACE_LENGTH)].tolist()))


def _likelihoods(fit: Fit, estimate: PointEstimate | None, options: Options) -> tuple[_Deviances, _Deviances]:
    """Return points of the profile and of its quadratic approximation. Either may have none."""
    maximum = fit.mle.maximum
    profile = quadratic = _NO_POINTS
    has_one_likelihood = len(fit.tables) == 1 and not fit.model.weighting
    if maximum and estimate and estimate.state is not State.UNIDENTIFIED and has_one_likelihood:
        is_nuisance = estimate.label in fit.graph.declaration.nuisance
        if options.profile and not np.isnan(estimate.value) and not is_nuisance:
            profile = _any_profile(fit, maximum, estimate, options.level)
        if estimate.state is State.REGULAR and not np.isnan(estimate.se):
            quadratic = _quadratic(estimate, maximum)
    return profile, quadratic


def _any_profile(fit: Fit, maximum: Maximum, estimate: PointEstimate, confidence_level: float) -> _Deviances:
    """Return points of the profile, in which any knot or place of a jump moves too."""
    summariser, reported = fit.mle.summariser, fit.mle.record.parameters[estimate.label].profile
    if isinstance(summariser, KinkSummariser):
        return _profile(summariser.with_knots_free(estimate), summariser.free_maximum, reported, confidence_level)
    own = _profile(estimate, maximum, None if fit.mle.over_places else reported, confidence_level)
    if fit.mle.over_places:
        return _Deviances(*envelope_over_places(fit.mle.over_places, estimate, *own, _REACH))
    return own


def _values_to_span(profile: _Deviances, quadratic: _Deviances, sampled: Array) -> Array:
    parts = [profile.values]
    if profile.deviances.max(initial=0) < _FULL_DROP:
        parts.append(quadratic.values[_QUADRATIC_MIDDLE])
    if sampled.size:
        parts.append(np.quantile(sampled, [0.002, 0.998]))
    values = np.concatenate(parts)
    return values[np.isfinite(values)]


def _relative_likelihood(points: _Deviances, axis: _Axis) -> Curve | None:
    """Interpolate the likelihood. The signed root of the deviance is nearly straight, so a few points trace it."""
    positions, first = np.unique(axis.position_of(points.values), return_index=True)
    if len(positions) <= 2 or not np.isfinite(positions).all():
        return None
    deviances = points.deviances[first]
    signed_roots = np.sqrt(deviances) * np.sign(positions - positions[deviances.argmin()])
    on_axis = PchipInterpolator(positions, signed_roots, extrapolate=False)(axis.positions)
    return Curve.through(axis.values, np.exp(-(on_axis**2) / 2))


def _profile(
    estimate: PointEstimate, maximum: Maximum, reported: Interval | None, confidence_level: float
) -> _Deviances:
    """Return points of the profile. Where each is costly, they are the reported ends and any that come quickly."""
    profile, model = Profile(estimate, maximum), maximum.model
    is_costly = model.likelihood.length * model.size > LARGE or not model.objective_terms
    if is_costly and estimate.state is State.REGULAR:
        z = critical_z(confidence_level)
        further = profile.quick_interval(_REACH) if z < _REACH else (np.nan, np.nan)
        values = np.array([*further, *(reported or (None, None)), estimate.value], float)
        deviances = np.array([_REACH, _REACH, z, z, 0]) ** 2
        is_known = np.isfinite(values)
        return _Deviances(values[is_known], deviances[is_known])
    try:
        return _Deviances(*profile.curve(_REACH, 3 if is_costly else 7))
    except HigherPointError:
        return _NO_POINTS


def _quadratic(estimate: PointEstimate, maximum: Maximum) -> _Deviances:
    """Return the approximation that is quadratic on the unconstrained scale, where the Wald interval is built."""
    z, coordinate = _QUADRATIC_Z, coordinate_of(estimate)
    if coordinate is None:
        return _Deviances(estimate.value + z * estimate.se, z**2)
    unconstrained = maximum.x[coordinate] + z * np.linalg.norm(maximum.covariance_factor[coordinate])
    return _Deviances(on_declared_scale(estimate, maximum, unconstrained), z**2)
