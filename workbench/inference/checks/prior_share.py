"""How much of what is known about a latent value comes from its fixed prior, and how much from its rows."""

from contextlib import suppress

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.likelihood.term import NoDerivativeError
from workbench.optimize.newton import newton
from workbench.optimize.objectives import Sum

_LEAST_SHARE = 1 / 20


def with_vague_priors(model: CompiledModel, names: list[str]) -> list[str]:
    """Those of these latents whose prior has under a twentieth of the information about a typical value.

    Where that cannot be measured, all of them: they could not be integrated out either.
    """
    if not names:
        return []
    shares = None
    if model.is_differentiable:
        with suppress(NoDerivativeError):
            shares = _prior_shares(model, names)
    if shares is None:
        return names
    return [name for name in names if not np.median(shares[name]) >= _LEAST_SHARE]


def _prior_shares(model: CompiledModel, names: list[str]) -> dict[str, Array] | None:
    """Each value's prior precision times its posterior variance, with the parameters at their posterior mode."""
    marginal = Marginal(model)
    posterior = Sum(marginal, model.prior + model.log_jacobian)
    parameters = newton(posterior, model.start[: model.size], model.bounded, patient=False).point.x
    if (mode := marginal.mode(parameters)) is None:
        return None
    variances = mode.factor.inverse[marginal.structure.pattern.diagonal]
    found = {}
    for variable in model.latents:
        if variable.name in names:
            precisions = marginal.information_at(mode.x, _prior_alone(model, variable))
            axes = np.array(variable.coordinates) - model.size
            found[variable.name] = (precisions[marginal.structure.pattern.diagonal] * variances)[axes]
    return found


def _prior_alone(model: CompiledModel, variable: Variable) -> Density:
    """The joint density, with a weight of zero on all but this latent's own distribution."""
    transformed = [v for v in model.latents if v.transform is not Transform.IDENTITY]
    owners = [*(None for _ in model.likelihood.terms), *model.latents, *transformed]
    joint = model.likelihood + model.latent_density
    weights = [np.full(term.length, float(owner is variable)) for term, owner in zip(joint.terms, owners, strict=True)]
    return joint.with_weights(np.concatenate(weights))
