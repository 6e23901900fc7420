"""How much of what is known about a latent value comes from its fixed prior, and how much from its rows.

The prior's share is its precision times the value's posterior variance: 1 if the rows say nothing, and near 0 if the
prior does. The reading of a model uses it to tell a distribution that is part of the model from a vague prior.
"""

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.likelihood.term import NoDerivativeError
from workbench.optimize.newton import newton
from workbench.optimize.objectives import Sum

_LEAST_SHARE = 1 / 20  # below which a prior is vague


def with_vague_priors(model: CompiledModel, names: list[str]) -> list[str]:
    """Return those of the named latents whose prior has under a twentieth of the information about a typical value.

    Where that cannot be measured it is all of them, since they could not be integrated out either.
    """
    if not names or not model.is_differentiable:
        return names
    try:
        shares = _prior_shares(model, names)
    except NoDerivativeError:
        return names
    if shares is None:
        return names
    return [name for name in names if not np.median(shares[name]) >= _LEAST_SHARE]


def _prior_shares(model: CompiledModel, names: list[str]) -> dict[str, Array] | None:
    """Return the share for each value of each named latent, with the parameters at their posterior mode."""
    marginal = Marginal(model)
    posterior = Sum(marginal, model.prior + model.log_jacobian)
    parameters = newton(posterior, model.start[: model.size], model.bounded, patient=False).point.x
    mode = marginal.mode(parameters)
    if mode is None:
        return None
    diagonal = marginal.structure.pattern.diagonal
    variances = mode.factor.inverse[diagonal]
    shares = {}
    for variable in model.latents:
        if variable.name in names:
            precisions = marginal.information_at(mode.x, _prior_alone(model, variable))[diagonal]
            positions = np.array(variable.coordinates) - model.size
            shares[variable.name] = (precisions * variances)[positions]
    return shares


def _prior_alone(model: CompiledModel, variable: Variable) -> Density:
    """Return the joint density, with a weight of zero on all but this latent's distribution and its Jacobian."""
    joint = model.likelihood + model.latent_density
    with_jacobians = [latent for latent in model.latents if latent.transform is not Transform.IDENTITY]
    owners = [*(None for _ in model.likelihood.terms), *model.latents, *with_jacobians]
    weights = [np.full(term.length, float(owner is variable)) for term, owner in zip(joint.terms, owners, strict=True)]
    return joint.with_weights(np.concatenate(weights))
