"""Refuse the models that PyMC accepts and that cannot be fitted, each with its reason and what to do instead.

A model with no likelihood raises `InputError`. One that has a posterior, and no MLE that can be computed, is fitted by
Bayes alone: `obstacle_to_mle` says why.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pymc.distributions.simulator import SimulatorRV
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.common.errors import InputError, first_line
from workbench.common.words import listing
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.nodes import is_continuous, op_name
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.latent_rules import Reason
from workbench.likelihood.density import Density
from workbench.size_limits import MAX_GENERAL_LATENTS

_SHARPLY_PEAKED = ("laplace", "asymmetriclaplace", "triangular")


@contextmanager
def blaming(name: str, model: Any) -> Iterator[None]:
    """Turn an error in reading a model into an `InputError`, if PyMC cannot compute the model's density either.

    PyMC accepts some mistakes when a model is declared. If it can compute the density, the fault is this package's, and
    the error is raised as it is.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        try:
            model.compile_logp()(model.initial_point(random_seed=0))
        except Exception as pymc_error:
            raise InputError(
                f"The log density of “{name}” cannot be computed: {first_line(pymc_error)}. Check its shapes and "
                "indices; PyMC's model.debug() shows more."
            ) from error
        raise


def check_no_minibatch(model: Any, name: str) -> None:
    """Raise `InputError` if the model uses `pm.Minibatch`."""
    graphs = [*model.rvs_to_values.values(), *model.basic_RVs, *model.potentials]
    if any(op_name(variable) == "MinibatchOp" for variable in ancestors(graphs)):
        raise InputError(
            f"“{name}” draws a random batch of rows with pm.Minibatch, and a likelihood needs them all. Give it the "
            "whole arrays: large tables are fitted in blocks anyway."
        )


def check_whole_numbers_stay_whole(model: Any) -> None:
    """Raise `InputError` if a free variable is discrete, and PyMC holds it as a real number, as some truncated ones."""
    for rv in model.free_RVs:
        base = getattr(rv.owner.op, "base_rv_op", None)
        if is_continuous(rv) and str(getattr(base, "dtype", "")).startswith("int"):
            raise InputError(
                f"{rv.name} is a truncated discrete variable that PyMC treats as continuous, so that even pm.sample "
                "would give it fractions. Write it as a pm.Categorical with the same probabilities."
            )


def repeatable(variable: Tensor, logp: Tensor) -> Tensor:
    """Return a variable's log density as it is. Raise `InputError` if an unnamed random draw enters it.

    A `pm.Simulator` is let through, since its density is random by design.
    """
    if any(not isinstance(rv.owner.op, SimulatorRV) for rv in rvs_in_graph(logp)):
        raise InputError(
            f"{variable.name} depends on a random draw that is no variable of the model, so its density changes "
            "from call to call. Give that distribution a name in place of .dist(), or draw the numbers beforehand."
        )
    return logp


def check_outcome(name: str, dtype: str, values: Array) -> None:
    """Raise `InputError` unless there are values, and a variable of this `dtype` can hold them all.

    PyMC would turn a count of 2.5 into 2 without a word.
    """
    if not values.size:
        raise InputError(f"The observed variable {name} has no values. Check the table, and any filter on its rows.")
    if values.dtype.kind != "f":
        return
    if dtype.startswith("float"):
        needed = "finite numbers"
        is_bad = ~np.isfinite(values)
    else:
        needed = "whole numbers"
        is_bad = ~np.isfinite(values) | (values != np.round(values))
    if is_bad.any():
        position = int(np.flatnonzero(is_bad)[0])
        raise InputError(
            f"The observed variable {name} takes {needed}, but its value number {position + 1} is "
            f"{values.flat[position]:g}. Mend that value, leave its row out, or choose another distribution."
        )


def obstacle_to_mle(parts: Parts, has_gradient: bool, joint: Density, size: int) -> tuple[str, str] | None:
    """Return the status and the reason for a model whose MLE cannot be computed, or None if nothing is in the way.

    Parameters
    ----------
    has_gradient
        Whether every term of the likelihood can be differentiated.
    joint
        The joint density of the outcomes and the latent variables.
    size
        The number of parameters. The latent variables follow them in x.
    """
    reason = _why_not_differentiable(has_gradient) or _why_not_integrable(parts, joint, size)
    return None if reason is None else ("unsupported", reason)


def _why_not_differentiable(has_gradient: bool) -> str | None:
    if not has_gradient:
        return (
            "An operation in this graph has no derivative, so no maximum can be confirmed. Use the posterior, "
            "or write the likelihood with PyTensor's own operations."
        )
    return None


def _why_not_integrable(parts: Parts, joint: Density, size: int) -> str | None:
    if local_scales := [rv.name for rv in parts.latents_by(Reason.LOCAL_SCALE)]:
        return (
            f"Each effect has a scale of its own in {listing(local_scales)}, as in a shrinkage prior. Their joint "
            "distribution is far from normal, so they cannot be integrated out, and there is no MLE. Use the "
            "posterior."
        )
    if peaked := [rv.name for rv in parts.latents if family_of(rv) in _SHARPLY_PEAKED]:
        return (
            f"The distribution of {listing(peaked)} has a sharp peak, where Laplace's approximation fails, so it "
            "cannot be integrated out. Use the posterior."
        )
    general_terms = [term for term in joint.terms if isinstance(term, GraphTerm)]
    if any((term.solver_coordinates >= size).any() for term in general_terms):
        return (
            "There are random effects inside a differential equation, so there is no MLE. Integrating them out needs "
            "second and third derivatives of the solution, and PyMC's solver gives only the first. Use the posterior."
        )
    if any((term.coordinates >= size).sum() > MAX_GENERAL_LATENTS for term in general_terms):
        return (
            f"{listing(rv.name for rv in parts.latents)} has over {MAX_GENERAL_LATENTS:,} values, the limit unless "
            "each row depends on them through a sum such as u[group]. Write the effects in that form, or use the "
            "posterior."
        )
    return None
