"""How good Laplace's approximation is."""

from dataclasses import replace

import numpy as np

from workbench.arrays import Array
from workbench.fitting.fitted import Fitted
from workbench.inference.chord import chord
from workbench.inference.criteria import BY_LAPLACE, BY_QUADRATURE, most_exact
from workbench.inference.estimates import State
from workbench.inference.maximum import Maximum
from workbench.latent.check import Integral, integral
from workbench.latent.laplace import Marginal
from workbench.results.records import LaplaceCheck

_SETTLED = 0.01  # standard errors
_LONGEST_STEP = 10.0  # standard errors


def laplace_check(fit: Fitted, maximum: Maximum, seed: int) -> LaplaceCheck:
    """Newton's steps on the better integral, with Laplace's Hessian, lead to that integral's own maximum."""
    model = replace(fit.model, likelihood=maximum.remaining)
    marginal, is_feasible = Marginal(model), fit.model.criterion == BY_LAPLACE and most_exact(model) == BY_QUADRATURE
    quadrature = BY_QUADRATURE.objective(model) if is_feasible else None
    unknown = np.nan if fit.model.unnormalised_likelihood else 0.0  # the constant of the log-likelihood
    sound: list[Integral] = []

    def gradient_at(x: Array) -> Array | None:
        point = quadrature.evaluate(x, 1) if quadrature else None
        found = (
            Integral(BY_QUADRATURE.name, point.value, point.gradient, point.finite)
            if point
            else integral(marginal, x, seed)
        )
        if found is None or not found.is_sound:
            return None
        sound.append(found)
        return found.gradient

    x, settled = chord(gradient_at, maximum.x, maximum.root, tolerance=_SETTLED**2, steps=25, longest=_LONGEST_STEP)
    if settled:
        regular = [e for e in fit.mle.estimates if e.state is State.REGULAR and e.se]
        corrected = {e.label: e.variable.values.rows(x)[e.index] for e in regular}
        shift = max((abs(corrected[e.label] - e.value) / e.se for e in regular), default=0.0)
        return LaplaceCheck(
            method=sound[-1].method, loglik=sound[-1].value + unknown, largest_shift=shift, estimates=corrected
        )
    if sound:
        return LaplaceCheck(
            method=sound[0].method,
            loglik=sound[0].value + unknown,
            message="The better integral's own maximum was not found.",
        )
    return LaplaceCheck(
        message="So many latent variables are tied together that importance sampling could not check it."
    )
