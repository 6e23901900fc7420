"""Models that PyMC accepts, and that have no likelihood to fit."""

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
from workbench.graph.affine import op_name
from workbench.graph.pytensor_modes import Tensor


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
