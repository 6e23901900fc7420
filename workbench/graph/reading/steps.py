"""Free variables that a model compares or rounds, and in which its density may therefore jump."""

from typing import Any

from pymc.distributions.custom import CustomDistRV
from pytensor.graph.traversal import ancestors

from workbench.graph.affine import op_name, value_ancestors

_STEPS = {"LT", "LE", "GT", "GE", "Sign", "Floor", "Ceil", "Trunc", "IntDiv", "Mod", "SearchsortedOp", "Argmax"}
_STEPS |= {"RoundHalfToEven", "RoundHalfAwayFromZero"}


def compared_variables(model: Any) -> set[str]:
    """A check that a value is in its range does not count. What a logp of the user's own does is not seen here."""
    graphs = [*model.potentials, *(v for rv in model.basic_RVs for v in rv.owner.inputs)]
    checks = [c for v in ancestors(graphs) if op_name(v) == "CheckParameterValue" for c in v.owner.inputs[1:]]
    steps = [
        v
        for v in set(ancestors([*graphs, *model.observed_RVs], blockers=checks)) - set(checks)
        if v.owner and (op_name(v) in _STEPS or _truncates(v) or _is_opaque(v))
    ]
    above = value_ancestors([v for step in steps for v in step.owner.inputs], blockers=model.free_RVs)
    return {rv.name for rv in model.free_RVs if rv in above}


def _truncates(variable: Any) -> bool:
    return op_name(variable) == "Cast" and "int" in variable.dtype and "float" in variable.owner.inputs[0].dtype


def _is_opaque(variable: Any) -> bool:
    op = variable.owner.op
    if op_name(variable) == "Scan":
        return any(op_name(v) in _STEPS for v in ancestors(op.inner_outputs))
    return isinstance(op, CustomDistRV)
