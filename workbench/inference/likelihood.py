"""The function of the parameters that is maximised."""

from workbench.density.model import CompiledModel
from workbench.density.term import Objective
from workbench.latent.laplace import Marginal


def likelihood_of(model: CompiledModel) -> Objective:
    return Marginal(model) if model.latents else model.likelihood
