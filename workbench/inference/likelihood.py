"""The function of the parameters that is maximised."""

from workbench.density.model import CompiledModel
from workbench.density.term import Objective


def likelihood_of(model: CompiledModel) -> Objective:
    return model.likelihood
