"""Write a log density that holds long sums as one vector of rows with the same total.

PyMC gives a field's log density as one number. That of an ICAR is

    −1/(2σ²) · Σ (φᵢ − φⱼ)²  +  (the soft constraint on Σ φᵢ, and constants),

with the first sum over the pairs of neighbours, and an autoregression's is its start's plus a sum over its steps. Only
the total matters to the integral. So each summand, times the factors outside its sum, becomes a row, and what is left
comes first. Every row is then a function of a few linear predictors, and the density goes row by row.
"""

from math import prod
from typing import NamedTuple

import pytensor.tensor as pt

from workbench.graph.inspector import SHORT_AXIS, Inspector
from workbench.graph.nodes import CHECKS, PASSES_THROUGH, op_name, outputs_on, value_ancestors
from workbench.graph.pytensor_modes import Tensor


class _Split(NamedTuple):
    """An array as a remainder of the same shape, plus some sums."""

    remainder: Tensor
    summands: list[Tensor]  # each has the array's axes, and then one to sum along


def as_rows(graph: Tensor, value: Tensor, inspector: Inspector) -> Tensor | None:
    """Return a vector with the same total as the log density of `value`, or None if it has no long sum to write out.

    It is None too if some rows would not depend on `value`, since they would belong to no set of latent variables.
    """
    remainder, summands = _split(graph, inspector)
    pieces = [remainder, *summands]
    if not summands or not all(value in value_ancestors([piece]) for piece in pieces):
        return None
    return pt.concatenate([piece.reshape((prod(inspector.shape(piece)),)) for piece in pieces])


def _split(variable: Tensor, inspector: Inspector) -> _Split:
    """Take out the long sums in which a variable is linear."""
    whole = _Split(variable, [])
    if not variable.owner or not inspector.is_nonlinear_or_observed(variable):
        return whole
    name, node, shape = op_name(variable), variable.owner, inspector.shape(variable)
    if name == "Sum":
        return _split_sum(variable, inspector)

    inputs = list(node.inputs)
    summands = []
    for position in _linear_inputs(name, len(inputs)):
        if inspector.shape(inputs[position]) != shape:  # Broadcasting would count its sums more than once.
            continue
        inputs[position], inner = _split(inputs[position], inspector)
        summands += [_carried_through(variable, position, summand) for summand in inner]
        if inner and name == "Mul":  # A product is linear in only one factor at a time.
            break
    return _Split(outputs_on(node, inputs)[0], summands) if summands else whole


def _linear_inputs(name: str, count: int) -> range:
    """Return the positions of the inputs in which an operation is linear, if the others are held."""
    if name in ("Add", "Sub", "Neg", "Mul"):
        return range(count)
    return range(1 if name in {"TrueDiv", *CHECKS, *PASSES_THROUGH} else 0)


def _carried_through(variable: Tensor, position: int, summand: Tensor) -> Tensor:
    """Return what a summand of one input contributes to the variable."""
    name = op_name(variable)
    others = [v for i, v in enumerate(variable.owner.inputs) if i != position]
    if name == "Mul":
        return pt.mul(summand, *(factor[..., None] for factor in others))
    if name == "TrueDiv":
        return summand / others[0][..., None]
    is_negated = name == "Neg" or (name == "Sub" and position == 1)
    return -summand if is_negated else summand


def _split_sum(variable: Tensor, inspector: Inspector) -> _Split:
    """Take a sum out if it is long, and runs along the last axes."""
    (source,) = variable.owner.inputs
    shape, axes = inspector.shape(variable), variable.owner.op.axis
    summed_shape = inspector.shape(source)[len(shape) :]
    is_along_last_axes = axes is None or sorted(axes) == list(range(len(shape), source.ndim))
    if not is_along_last_axes or prod(summed_shape) <= SHORT_AXIS:
        return _Split(variable, [])
    return _Split(pt.zeros(shape, variable.dtype), [source.reshape((*shape, prod(summed_shape)))])
