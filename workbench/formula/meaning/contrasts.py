"""A column's effect as linear combinations of the coefficients.

There is one for each level of a factor, or for one unit of a number. Under an interaction there is one for each
subgroup too. The weights are the change in a row of the design when the column changes and its modifiers do not.
"""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.design.matrix import DesignMatrix, Part
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.syntax import Node
from workbench.formula.language.usage import Usage, plain_name
from workbench.formula.language.variables import Factor, Variables

_MOST_CONTRASTS = 24  # of one column. More would not be read, so none is given

type _Values = dict[Node, Array]  # each variable's columns in one row; a factor has an indicator for every level


@dataclass(frozen=True, eq=False)
class Combination:
    """weights·β, which compares a variable's level with its reference. Both are None for one unit of a number."""

    weights: Array
    variable: str
    level: str | None
    reference: str | None
    within: dict[str, str]  # the value of each modifier
    outcome: str | None = None  # the outcome's level, where each has coefficients of its own


class _Changes(NamedTuple):
    """What a variable's columns gain, by level, from its reference."""

    reference: str | None
    by_level: dict[str | None, Array]


class _Subgroup(NamedTuple):
    """One value of a modifier."""

    name: str
    label: str
    values: _Values


def combinations_of(
    usage: Usage, design: DesignMatrix, variables: Variables, reference_row: int | None
) -> list[Combination]:
    """Return the combinations that give a column's effect. A curve has none, and nor has a column with too many.

    The reference is the first level, or else the one in `reference_row`.
    """
    if usage.is_curve:
        return []
    (node,) = usage.variables
    changes = _changes(variables[node], reference_row if len(node.columns) == 1 else None)
    modifiers_by_columns: dict[tuple[str, ...], list[Node]] = {}
    for modifier in usage.modifiers:
        modifiers_by_columns.setdefault(tuple(modifier.columns), []).append(modifier)
    subgroups = [_subgroups(nodes, variables) for nodes in modifiers_by_columns.values()]
    if not 0 < len(changes.by_level) * prod(map(len, subgroups)) <= _MOST_CONTRASTS:
        return []

    combinations = []
    for (level, change), chosen in product(changes.by_level.items(), product(*subgroups)):
        values = {node: change}
        for subgroup in chosen:
            values |= subgroup.values
        weights = _weights(node, values, design)
        if weights.any():  # otherwise the model fixes it at zero
            within = {subgroup.name: subgroup.label for subgroup in chosen}
            combinations.append(Combination(weights, plain_name(node), level, changes.reference, within))
    return combinations


def _changes(value: Factor | Array, reference_row: int | None) -> _Changes:
    if isinstance(value, Factor):
        return _changes_of_level(value, reference_row)
    low, high = value.min(), value.max()
    has_two_values = low < high and ((value == low) | (value == high)).all()
    if not has_two_values:
        return _Changes(None, {None: np.ones(1)})
    is_high_the_reference = reference_row is not None and value[reference_row] == high
    reference, other = (high, low) if is_high_the_reference else (low, high)
    return _Changes(f"{reference:g}", {f"{other:g}": np.array([other - reference])})


def _changes_of_level(factor: Factor, reference_row: int | None) -> _Changes:
    if len(factor.levels) > _MOST_CONTRASTS + 1:
        return _Changes(None, {})
    reference = 0 if reference_row is None else factor.codes[reference_row]
    indicators = np.eye(len(factor.levels))
    return _Changes(
        factor.levels[reference],
        {level: indicators[i] - indicators[reference] for i, level in enumerate(factor.levels) if i != reference},
    )


def _subgroups(nodes: list[Node], variables: Variables) -> list[_Subgroup]:
    """Return the subgroups of modifiers that are made from the same columns: each level, or a number's quartiles."""
    values = {node: variables[node] for node in nodes}
    first = nodes[0]
    factor = values[first]
    if isinstance(factor, Factor) and len(nodes) == 1:
        name = plain_name(first)
        codes, rows = np.unique(factor.codes, return_index=True)
        labels = [factor.levels[code] for code in codes]
    else:
        source = Node("column", first.columns[0]) if len(first.columns) == 1 else first
        name = plain_name(source)
        numbers = _one_number_a_row(source, variables)
        rows = _rows_at_quartiles(numbers, variables.weights)
        labels = [f"{number:.6g}" for number in numbers[rows]]
    return [
        _Subgroup(name, label, {node: _in_row(value, row) for node, value in values.items()})
        for label, row in zip(labels, rows, strict=True)
    ]


def _one_number_a_row(node: Node, variables: Variables) -> Array:
    value = variables.evaluate(node)
    if isinstance(value, Factor):
        return value.codes
    return np.reshape(value, (len(variables.frame), -1))[:, 0]


def _rows_at_quartiles(numbers: Array, weights: Array | None) -> Array:
    """Return the rows nearest to the lower and the upper quartile or, if those agree, the lowest and the highest."""
    quartiles = weighted_quantiles(numbers * 1.0, weights, np.array([0.25, 0.75]))
    lower, upper = (np.argmin(np.abs(numbers - quartile)) for quartile in quartiles)
    if numbers[lower] == numbers[upper]:
        return np.array([numbers.argmin(), numbers.argmax()])
    return np.array([lower, upper])


def _in_row(value: Factor | Array, row: int) -> Array:
    if isinstance(value, Factor):
        return np.asarray(np.arange(len(value.levels)) == value.codes[row])
    return np.array(value[row], ndmin=1)


def _weights(node: Node, values: _Values, design: DesignMatrix) -> Array:
    """Return the change in each column of the design, where `values` has the node's change and its modifiers."""

    def change_in(parts: list[Part]) -> float:
        if all(part.variable != node for part in parts):
            return 0.0
        return float(prod(values[part.variable][part.position] for part in parts))

    return np.array([change_in(parts) for piece in design.pieces for parts in piece.parts], float)
