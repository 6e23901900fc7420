"""Find the free variables that a model compares or rounds, and in which its density may therefore jump.

A change point, as in `switch(t < tau, early, late)`, is the usual example. The gradient says nothing of such a jump, so
this bears on the choice of a sampler.
"""

from typing import Any

from pymc.distributions.custom import CustomDistRV
from pytensor.graph.traversal import ancestors

from workbench.graph.nodes import op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.free_variables import density_inputs

_COMPARISONS = {"LT", "LE", "GT", "GE", "Sign", "SearchsortedOp", "Argmax"}
_ROUNDINGS = {"Floor", "Ceil", "Trunc", "IntDiv", "Mod", "RoundHalfToEven", "RoundHalfAwayFromZero"}
_STEPS = _COMPARISONS | _ROUNDINGS


def compared_variables(model: Any) -> set[str]:
    """Return the names of the free variables that enter a comparison, a rounding, or something that may hide one.

    A check that a value is in its range does not count.
    """
    graphs = density_inputs(model)
    range_checks = [
        condition
        for variable in ancestors(graphs)
        if op_name(variable) == "CheckParameterValue"
        for condition in variable.owner.inputs[1:]
    ]
    variables = set(ancestors([*graphs, *model.observed_RVs], blockers=range_checks)) - set(range_checks)
    step_inputs = [v for variable in variables if _may_jump(variable) for v in variable.owner.inputs]
    entering = value_ancestors(step_inputs, blockers=model.free_RVs)
    return {rv.name for rv in model.free_RVs if rv in entering}


def _may_jump(variable: Tensor) -> bool:
    """Return whether the operation that makes a variable may be discontinuous in its inputs."""
    if variable.owner is None:
        return False
    name, op = op_name(variable), variable.owner.op
    if name == "Cast":
        return "int" in variable.dtype and "float" in variable.owner.inputs[0].dtype
    if name == "Scan":
        return any(op_name(inner) in _STEPS for inner in ancestors(op.inner_outputs))
    # What a logp of the user's own does cannot be seen here.
    return name in _STEPS or isinstance(op, CustomDistRV)
