"""How good Laplace's approximation is, judged by maximising a more exact integral.

The steps are Newton's, with the better integral's gradient and Laplace's Hessian at its own maximum (the chord method).
The check reports the log-likelihood where they settle, and how far the estimates have moved.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.fit import Fit
from workbench.inference.mle.estimates import State
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.integration import BY_QUADRATURE, quadrature_for
from workbench.likelihood.marginal.importance_sampling import by_importance
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.quadrature import ENOUGH
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import ROUGH_PRECISION, Point
from workbench.optimize.quasi_newton import chord_method
from workbench.results.records.check_results import LaplaceCheck

_SETTLED = 0.01  # standard errors
_LONGEST_STEP = 10.0  # standard errors
_MOST_STEPS = 25

type _Integral = Callable[[Array], Point | None]


class _Ascent(NamedTuple):
    logliks: list[float]  # at each point on the way where the integral was precise enough
    maximum: Array | None  # None if it was not reached


def laplace_check(fit: Fit, maximum: Maximum, seed: int) -> LaplaceCheck:
    """Return the fit by the most exact integral that is feasible, beside the fit by Laplace's method."""
    unknown_constant = np.nan if fit.model.unnormalised_likelihood else 0.0
    model = replace(fit.model, likelihood=maximum.remaining_model.likelihood).summed_model
    for method, integral in _better_integrals(model, maximum.x, seed):
        logliks, x = _ascend(integral, maximum)
        if x is not None:
            regular = [estimate for estimate in fit.mle.estimates if estimate.state is State.REGULAR and estimate.se]
            corrected = {estimate.label: estimate.variable.values.rows(x)[estimate.index] for estimate in regular}
            shifts = (abs(corrected[estimate.label] - estimate.value) / estimate.se for estimate in regular)
            return LaplaceCheck(
                method=method,
                loglik=logliks[-1] + unknown_constant,
                largest_shift=max(shifts, default=0.0),
                estimates=corrected,
            )
        if logliks:
            message = "The better integral's own maximum was not found."
            return LaplaceCheck(method=method, loglik=logliks[0] + unknown_constant, message=message)
    return LaplaceCheck(
        message="So many latent variables are tied together that importance sampling could not check it."
    )


def _better_integrals(model: CompiledModel, x: Array, seed: int) -> Iterator[tuple[str, _Integral]]:
    """Yield the name and the function of each method that applies, with the most exact first."""
    marginal = Marginal(model)
    mode = marginal.mode(x)
    if mode and marginal.is_gaussian(mode):
        yield "the exact gaussian integral", partial(marginal.evaluate, order=1)
    quadrature = quadrature_for(model)
    if quadrature.is_feasible:
        quadrature.tolerance = ENOUGH
        yield BY_QUADRATURE.name, partial(quadrature.evaluate, order=1)
    yield "importance sampling", partial(by_importance, marginal, seed=seed)


def _ascend(integral: _Integral, start: Maximum) -> _Ascent:
    logliks: list[float] = []

    def gradient_at(x: Array) -> Array | None:
        point = integral(x)
        if point is None or not point.finite or point.precision >= ROUGH_PRECISION:
            return None
        logliks.append(point.value)
        return point.gradient

    ascent = chord_method(
        gradient_at, start.x, start.covariance_factor, tolerance=_SETTLED**2, steps=_MOST_STEPS, longest=_LONGEST_STEP
    )
    return _Ascent(logliks, ascent.point.x if ascent.converged else None)
