"""What is said of a predictor that enters as a curve: where its knots are, and what would make it a straight line.

A curve B(x)·β is straight if β is a multiple of the coefficients c with which its own columns give x = a + B(x)·c.
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.language.syntax import SPLINE_FUNCTIONS, Node
from workbench.formula.language.usage import Usage
from workbench.formula.language.variables import Factor, Variables

_NEGLIGIBLE = 1e-7  # on the scale on which x and each column have a standard deviation of 1


class Straightness(NamedTuple):
    """The restrictions under which a curve is a straight line in a variable."""

    variable: Node
    weights: Array  # a row for each restriction, which says that these weights of the curve's coefficients give zero


def knots_of(usage: Usage, variables: Variables) -> dict[str, tuple[float, ...]]:
    """Return the knots of each spline in a column, the outer ones too, by the spline's label."""
    splines = [node for variable in usage.variables for node in variable.walk() if node.is_call(*SPLINE_FUNCTIONS)]
    return {node.label: tuple(map(float, variables.memory[str(node)])) for node in splines}


def straightness(usage: Usage, variables: Variables) -> Straightness | None:
    """Return what makes a curve straight, or None if it cannot be so or is part of an interaction.

    The weights follow the columns of the usage's terms. A basis such as rcs(log(x)) is made straight in log(x).
    """
    if not usage.is_curve or any(len(term) > 1 or term[0].columns != [usage.column] for term in usage.terms):
        return None
    (first,), *others = usage.terms
    variable = Node("column", usage.column)
    if not others and first.is_call("poly", *SPLINE_FUNCTIONS) and first.args[0].kind != "keyword":
        variable = first.args[0]
    values = [variables.evaluate(node) for node in (variable, *(term[0] for term in usage.terms))]
    if any(isinstance(value, Factor) or value.dtype == bool for value in values):
        return None
    columns = np.column_stack(values)
    spreads = columns.std(axis=0)
    if columns.shape[1] < 3 or not spreads.all():
        return None
    x, basis = np.split((columns - columns.mean(axis=0)) / spreads, [1], axis=1)
    line, _, rank, _ = np.linalg.lstsq(basis, x[:, 0])
    if rank < basis.shape[1] or np.abs(basis @ line - x[:, 0]).max() > _NEGLIGIBLE:
        return None
    pivot = int(np.argmax(np.abs(line)))
    line = np.where(np.abs(line) < _NEGLIGIBLE, 0.0, line) / spreads[1:]
    weights = np.eye(len(line))
    weights[:, pivot] -= line / line[pivot]
    return Straightness(variable, np.delete(weights, pivot, axis=0))
