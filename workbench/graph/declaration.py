"""A model as it is handed over to be fitted.

What is true of a model goes on its `Declaration`, and what the user chose goes in `Options`. A fit needs nothing else.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
import pymc as pm
from pytensor.tensor.type import TensorType

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.graph.roles.assignment import check_roles


class StudyTable(NamedTuple):
    """The table from which a study built its hand-written models."""

    used: pd.DataFrame | None  # the columns that the models use, if any was traced
    row_name: Callable[[int], str]  # as the spreadsheet names the row at a position
    clusters: pd.Series | None  # the column that --cluster names, if the table has it


@dataclass(frozen=True, eq=False)
class Declaration:
    """A PyMC model, with its name and with what is known of it that its graph does not show.

    Attributes
    ----------
    name
        As the results give it.
    model
        A `pm.Model`.
    roles
        The roles that the user gave to its variables and Potentials, by name.
    labels
        The labels of each parameter's elements, if they are not to be ArviZ's. It then lists every parameter, in order.
    weights
        The rows' weights. They take the place of the Potential by which PyMC repeats the rows.
    repeats
        The name of that Potential.
    is_concave
        Whether the log-likelihood is known to be concave in the parameters' unconstrained values.
    correlations
        The parameters that are correlations of latent effects.
    normalised
        The Potentials with which the prior is known to integrate to one.
    data
        The value of each `pm.Data` when the model was declared, since `pm.set_data` may follow the fit.
    guesses
        Roles that are taken over from the run's other models.
    table
        The table from which a hand-written model was built, to which its rows may be traced.
    is_unimodal
        Whether the likelihood is known to have one maximum, which is less than `is_concave` says. The search still
        has several starts, but does not scan the priors' range.
    has_independent_events
        Whether the events that a row counts are known to be independent. Rows that vary more than the family allows
        then show only that predictors are left out, which is no reason for robust standard errors.
    nuisance
        The labels of parameters that are too many for a profile each, as the levels of a large factor are.
    basis
        That of another model's coordinates, if this one's are to be the same. By default it is chosen from the design.
    """

    name: str
    model: Any
    roles: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    weights: Array | None = None
    repeats: str | None = None
    is_concave: bool = False
    correlations: tuple[str, ...] = ()
    normalised: tuple[str, ...] = ()
    data: Mapping[Any, Array] = field(default_factory=dict)
    guesses: Mapping[str, str] = field(default_factory=dict)
    table: StudyTable | None = None
    is_unimodal: bool = False
    has_independent_events: bool = False
    nuisance: frozenset[str] = frozenset()
    basis: Array | None = None


def declarations_of(models: object, roles: Any, what: str) -> list[Declaration]:
    """Return a declaration for each of the user's hand-written models.

    Parameters
    ----------
    models
        What the user gave, which should be a dictionary of `pm.Model` by name.
    roles
        The roles that the user gave, which all the models share.
    what
        What a message calls `models`.

    Raises
    ------
    InputError
        If the models or the roles are not of that form.
    """
    if not isinstance(models, Mapping) or not models:
        given = "empty" if isinstance(models, Mapping) else f"a {type(models).__name__}"
        raise InputError(f'{what} must be a dictionary such as {{"poisson": model}}, and not {given}.')
    for name, model in models.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Each model needs a name in text, and {name!r} is none.")
        if not isinstance(model, pm.Model):
            raise InputError(f"{name} must be a pm.Model, and not a {type(model).__name__}.")
    check_roles(roles, models.values())
    plain_models = {name: _on_plain_tensors(model) for name, model in models.items()}
    return [Declaration(name, model, roles, data=_data_of(model)) for name, model in plain_models.items()]


def _on_plain_tensors(model: Any) -> Any:
    """Return the model with ordinary tensors in place of any that have named dimensions."""
    if all(isinstance(variable.type, TensorType) for variable in model.named_vars.values()):
        return model
    from workbench.graph.dims import without_dims  # only such a model pays for importing PyTensor's named tensors

    return without_dims(model)


def _data_of(model: Any) -> dict[Any, Array]:
    """Return the present value of each `pm.Data`. Data that were frozen are constants, and cannot change."""
    return {data: data.get_value(borrow=True) for data in model.data_vars if hasattr(data, "get_value")}
