"""Models that PyMC accepts, and that have no likelihood or no MLE."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pymc.distributions.simulator import SimulatorRV
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.faults import first_line
from workbench.common.words import listing
from workbench.graph.affine import op_name
from workbench.graph.backends.general_term import GraphTerm
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.latent_rules import Reason
from workbench.likelihood.density import Density
from workbench.size_limits import MAX_GENERAL_LATENTS


@contextmanager
def blaming(name: str, model: Any) -> Iterator[None]:
    """PyMC accepts some mistakes when a model is declared. If it can compute the density, the fault is ours."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        try:
            model.compile_logp()(model.initial_point(random_seed=0))
        except Exception as own:
            raise InputError(
                f"The log density of “{name}” cannot be computed: {first_line(own)}. Check its shapes and indices; "
                "PyMC's model.debug() shows more."
            ) from error
        raise


def check_no_minibatch(model: Any, name: str) -> None:
    graphs = [*model.rvs_to_values.values(), *model.basic_RVs, *model.potentials]
    if any(op_name(variable) == "MinibatchOp" for variable in ancestors(graphs)):
        raise InputError(
            f"“{name}” draws a random batch of rows with pm.Minibatch, and a likelihood needs them all. Give it the "
            "whole arrays: large tables are fitted in blocks anyway."
        )


def repeatable(variable: Tensor, logp: Tensor) -> Tensor:
    """The variable's log density, if that is the same whenever it is called."""
    if any(not isinstance(v.owner.op, SimulatorRV) for v in rvs_in_graph(logp)):
        raise InputError(
            f"{variable.name} depends on a random draw that is no variable of the model, so its density changes "
            "from call to call. Give that distribution a name in place of .dist(), or draw the numbers beforehand."
        )
    return logp


def check_outcome(name: str, dtype: str, values: Array) -> None:
    """PyMC would turn a count of 2.5 into 2 without a word."""
    if not values.size:
        raise InputError(f"The observed variable {name} has no values. Check the table, and any filter on its rows.")
    if values.dtype.kind == "f":
        bad = ~np.isfinite(values) if dtype.startswith("float") else ~np.isfinite(values) | (values != np.round(values))
        if bad.any():
            needed = "finite numbers" if dtype.startswith("float") else "whole numbers"
            position = int(np.flatnonzero(bad)[0])
            raise InputError(
                f"The observed variable {name} takes {needed}, but its value number {position + 1} is "
                f"{values.flat[position]:g}. Mend that value, leave its row out, or choose another distribution."
            )


_PEAKED = ("laplace", "asymmetriclaplace", "triangular")


def obstacle_to_mle(parts: Parts, has_gradient: bool, joint: Density, size: int) -> tuple[str, str] | None:
    """The status and the reason. `joint` is of the outcomes and the latents; `size` counts the parameters."""
    if discrete := [rv.name for rv in (*parts.parameters, *parts.latents) if not rv.dtype.startswith("float")]:
        return "unsupported", (
            f"{listing(discrete)} {'is' if len(discrete) == 1 else 'are'} discrete, so the likelihood has no "
            "gradient or Hessian there. Use the posterior, or sum the discrete values out, as pm.Mixture does."
        )
    if not has_gradient:
        return "unsupported", (
            "An operation in this graph has no derivative, so no maximum can be certified. Use the posterior, "
            "or write the likelihood with PyTensor's own operations."
        )
    if local := [name for name, reason in parts.reasons.items() if reason is Reason.LOCAL_SCALE]:
        return "unsupported", (
            f"Each effect has a scale of its own in {listing(local)}, as in a shrinkage prior. Their joint "
            "distribution is far from normal, so they cannot be integrated out, and there is no MLE. Use the "
            "posterior."
        )
    if peaked := [rv.name for rv in parts.latents if family_of(rv) in _PEAKED]:
        return "unsupported", (
            f"The distribution of {listing(peaked)} has a sharp peak, where Laplace's approximation fails, so it "
            "cannot be integrated out. Use the posterior."
        )
    general = [term for term in joint.terms if isinstance(term, GraphTerm) and (term.coordinates >= size).any()]
    latents = listing(rv.name for rv in parts.latents)
    if any((term.coordinates >= size).sum() > MAX_GENERAL_LATENTS for term in general):
        return "unsupported", (
            f"{latents} has over {MAX_GENERAL_LATENTS:,} values, "
            f"the limit unless each row depends on them through a "
            "sum such as u[group]. Write the effects in that form, or use the posterior."
        )
    return None
