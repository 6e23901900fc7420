"""A column's effect as a combination of coefficients: for each level, and under an interaction for each subgroup."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.design.matrix import DesignMatrix
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.syntax import Node
from workbench.formula.language.usage import Usage, plain_name
from workbench.formula.language.variables import Factor, Variables

MOST_CONTRASTS = 24  # of one column

type Values = dict[Node, Array]  # each variable's columns in one row; a factor has an indicator for every level


@dataclass(frozen=True, eq=False)
class Combination:
    weights: Array
    variable: str
    level: str | None
    reference: str | None
    within: dict[str, str]
    outcome: str | None = None


def combinations_of(
    usage: Usage, design: DesignMatrix, variables: Variables, reference_row: int | None
) -> list[Combination]:
    """None for a curve, or where there would be too many. The reference is the first level, or that row's."""
    if usage.is_curve:
        return []
    (node,) = usage.variables
    reference, changes = _changes(variables[node], reference_row if len(node.columns) == 1 else None)
    by_columns: dict[tuple[str, ...], list[Node]] = {}
    for modifier in usage.modifiers:
        by_columns.setdefault(tuple(modifier.columns), []).append(modifier)
    subgroups = [_subgroups(nodes, variables) for nodes in by_columns.values()]
    if not 0 < len(changes) * prod(map(len, subgroups)) <= MOST_CONTRASTS:
        return []
    found = []
    for (level, change), subgroup in product(changes.items(), product(*subgroups)):
        values = {node: change} | {other: value for _, _, own in subgroup for other, value in own.items()}
        within = {name: label for name, label, _ in subgroup}
        found.append(Combination(_weights(node, values, design), plain_name(node), level, reference, within))
    return [combination for combination in found if combination.weights.any()]  # the model fixes the others at zero


def _changes(value: Factor | Array, reference_row: int | None) -> tuple[str | None, dict[str | None, Array]]:
    """The reference, and by level what the variable's columns gain."""
    if isinstance(value, Factor):
        if len(value.levels) > MOST_CONTRASTS + 1:
            return None, {}
        first, indicators = 0 if reference_row is None else value.codes[reference_row], np.eye(len(value.levels))
        changes = zip(value.levels, indicators - indicators[first], strict=True)
        return value.levels[first], {level: change for level, change in changes if change.any()}
    low, high = value.min(), value.max()
    if not (low < high and ((value == low) | (value == high)).all()):
        return None, {None: np.ones(1)}
    reference, other = (high, low) if reference_row is not None and value[reference_row] == high else (low, high)
    return f"{reference:g}", {f"{other:g}": np.array([other - reference])}


def _subgroups(nodes: list[Node], variables: Variables) -> list[tuple[str, str, Values]]:
    """Of the variables that are made from the same columns: each level or, of a number, the quartiles."""
    values, first = {node: variables[node] for node in nodes}, nodes[0]
    if isinstance(factor := values[first], Factor) and len(nodes) == 1:
        name, labels, rows = plain_name(first), factor.levels, np.unique(factor.codes, return_index=True)[1]
    else:
        source = Node("column", first.columns[0]) if len(first.columns) == 1 else first
        numbers = variables.evaluate(source)
        numbers = (
            numbers.codes if isinstance(numbers, Factor) else np.reshape(numbers, (len(variables.frame), -1))[:, 0]
        )
        quartiles = weighted_quantiles(numbers * 1.0, variables.weights, np.array([0.25, 0.75]))
        rows = np.array([np.argmin(np.abs(numbers - quartile)) for quartile in quartiles])
        if numbers[rows[0]] == numbers[rows[1]]:
            rows = np.array([numbers.argmin(), numbers.argmax()])
        name, labels = plain_name(source), [f"{number:.6g}" for number in numbers[rows]]
    return [
        (name, label, {node: _in_row(value, row) for node, value in values.items()})
        for label, row in zip(labels, rows, strict=True)
    ]


def _in_row(value: Factor | Array, row: int) -> Array:
    if isinstance(value, Factor):
        return np.array([level == value.codes[row] for level in range(len(value.levels))])
    return np.array(value[row], ndmin=1)


def _weights(node: Node, values: Values, design: DesignMatrix) -> Array:
    columns = (dict(parts) for piece in design.pieces for parts in piece.parts)
    return np.array([prod(values[n][i] for n, i in parts.items()) if node in parts else 0 for parts in columns], float)
