"""A model as it is handed to the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pymc as pm
from pytensor.tensor.type import TensorType

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.graph.roles.assignment import check_roles


@dataclass(frozen=True, eq=False)
class Declaration:
    name: str
    model: Any  # a pm.Model
    roles: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of all parameters, in order, if not ArviZ's
    weights: Array | None = None  # frequencies of the rows, in place of the Potential that repeats them
    repeats: str | None = None  # that Potential's name
    is_concave: bool = False  # the likelihood, in the parameters' unconstrained values
    correlations: tuple[str, ...] = ()  # parameters that are correlations of latent effects
    normalised: tuple[str, ...] = ()  # Potentials with which the prior is known to sum to one
    data: Mapping[Any, Array] = field(default_factory=dict)  # each pm.Data as it was: pm.set_data may follow the fit
    guesses: Mapping[str, str] = field(default_factory=dict)  # roles taken over from the run's other models


def declarations_of(models: object, roles: Any, what: str) -> list[Declaration]:
    if not isinstance(models, Mapping) or not models:
        found = "empty" if isinstance(models, Mapping) else f"a {type(models).__name__}"
        raise InputError(f'{what} must be a dictionary such as {{"poisson": model}}, and not {found}.')
    for name, model in models.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Each model needs a name in text, and {name!r} is none.")
        if not isinstance(model, pm.Model):
            raise InputError(f"{name} must be a pm.Model, and not a {type(model).__name__}.")
    check_roles(roles, models.values())
    plain = {name: _on_plain_tensors(model) for name, model in models.items()}
    return [Declaration(name, model, roles, data=_data_of(model)) for name, model in plain.items()]


def _on_plain_tensors(model: Any) -> Any:
    if all(isinstance(variable.type, TensorType) for variable in model.named_vars.values()):
        return model
    from workbench.graph.dims import without_dims  # only such a model pays for importing PyTensor's named tensors

    return without_dims(model)


def _data_of(model: Any) -> dict[Any, Array]:
    """Data that were frozen are constants, and cannot change."""
    return {data: data.get_value(borrow=True) for data in model.data_vars if hasattr(data, "get_value")}
