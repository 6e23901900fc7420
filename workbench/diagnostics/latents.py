"""How good Laplace's approximation is."""

from dataclasses import replace

import numpy as np

from workbench.fitting.fitted import Fitted
from workbench.inference.estimates import State
from workbench.inference.maximum import Maximum
from workbench.latent.laplace import Marginal
from workbench.latent.quadrature import integral
from workbench.results.records import LaplaceCheck

_SETTLED = 0.01  # standard errors


def laplace_check(fit: Fitted, maximum: Maximum, seed: int) -> LaplaceCheck:
    """Newton's steps on the better integral, with Laplace's Hessian, lead to that integral's own maximum."""
    marginal, x = Marginal(replace(fit.model, likelihood=maximum.remaining)), maximum.x
    unknown = np.nan if fit.model.unnormalised_likelihood else 0.0  # the constant of the log-likelihood
    first = found = integral(marginal, x, seed)
    for _ in range(25):
        if found is None or not found.is_sound:
            break
        step = found.gradient @ maximum.root
        x = x + maximum.root @ step / max(1.0, float(np.linalg.norm(step)) / 10)
        if np.linalg.norm(step) < _SETTLED:
            regular = [e for e in fit.mle.estimates if e.state is State.REGULAR and e.se]
            corrected = {e.label: e.variable.values.rows(x)[e.index] for e in regular}
            shift = max((abs(corrected[e.label] - e.value) / e.se for e in regular), default=0.0)
            return LaplaceCheck(
                method=found.method, loglik=found.value + unknown, largest_shift=shift, estimates=corrected
            )
        found = integral(marginal, x, seed)
    if first and first.is_sound:
        return LaplaceCheck(
            method=first.method,
            loglik=first.value + unknown,
            message="The better integral's own maximum was not found.",
        )
    return LaplaceCheck(
        message="So many latent variables are tied together that importance sampling could not check it."
    )
