"""How good Laplace's approximation is."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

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
from workbench.optimize.quasi_newton import chord
from workbench.results.records.run_results import LaplaceCheck

_SETTLED = 0.01  # standard errors
_LONGEST_STEP = 10.0  # standard errors

type _Integral = Callable[[Array], Point | None]


def laplace_check(fit: Fit, maximum: Maximum, seed: int) -> LaplaceCheck:
    """Newton's steps on the better integral, with Laplace's Hessian, lead to that integral's own maximum."""
    unknown = np.nan if fit.model.unnormalised_likelihood else 0.0  # the constant of the log-likelihood
    for method, integral in _better_integrals(
        replace(fit.model, likelihood=maximum.remaining_likelihood), maximum.x, seed
    ):
        values, x = _climbed(integral, maximum)
        if x is not None:
            regular = [e for e in fit.mle.estimates if e.state is State.REGULAR and e.se]
            corrected = {e.label: e.variable.values.rows(x)[e.index] for e in regular}
            shift = max((abs(corrected[e.label] - e.value) / e.se for e in regular), default=0.0)
            return LaplaceCheck(method=method, loglik=values[-1] + unknown, largest_shift=shift, estimates=corrected)
        if values:
            message = "The better integral's own maximum was not found."
            return LaplaceCheck(method=method, loglik=values[0] + unknown, message=message)
    return LaplaceCheck(
        message="So many latent variables are tied together that importance sampling could not check it."
    )


def _better_integrals(model: CompiledModel, x: Array, seed: int) -> Iterator[tuple[str, _Integral]]:
    marginal = Marginal(model)
    if (mode := marginal.mode(x)) and marginal.is_gaussian(mode):
        yield "the exact gaussian integral", partial(marginal.evaluate, order=1)
    if (quadrature := quadrature_for(model)).is_feasible:
        quadrature.tolerance = ENOUGH
        yield BY_QUADRATURE.name, partial(quadrature.evaluate, order=1)
    yield "importance sampling", partial(by_importance, marginal, seed=seed)


def _climbed(integral: _Integral, maximum: Maximum) -> tuple[list[float], Array | None]:
    """Its sound values on the way, and its maximum if that was reached."""
    values: list[float] = []

    def gradient_at(x: Array) -> Array | None:
        if (point := integral(x)) is None or not point.finite or point.precision >= ROUGH_PRECISION:
            return None
        values.append(point.value)
        return point.gradient

    x, settled = chord(
        gradient_at, maximum.x, maximum.covariance_factor, tolerance=_SETTLED**2, steps=25, longest=_LONGEST_STEP
    )
    return values, x if settled else None
