"""Choose the rows that --subset keeps: those for which its condition is known to be true.

A condition has three values, as in R. A comparison with a missing value is unknown; "true or unknown" is true, and
"false and unknown" is false.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.data import Table
from workbench.formula.design.column_types import read_for, uses_of
from workbench.formula.families.response import is_yes_or_no, read_response
from workbench.formula.language.syntax import Node, parse
from workbench.formula.language.variables import Variables

_EXAMPLE = """--subset "age >= 18 & site != 'B'\""""
_ORDERINGS = ("<", "<=", ">", ">=")


class _Truth(NamedTuple):
    """Where a condition is true, and where it is false. In any other row it is unknown."""

    is_true: Array
    is_false: Array


class Selection(NamedTuple):
    """The rows that a condition keeps."""

    is_kept: Array
    is_unknown: Array  # the others that lack a value which would decide


def read_condition(text: str) -> Node:
    """Return the tree of a condition, or raise an InputError that shows how one is written."""
    try:
        return parse(text)
    except InputError as error:
        raise InputError(
            f"--subset {error} A condition compares with ==, and joins with & or |, as in {_EXAMPLE}"
        ) from None


def select(table: Table, condition: Node) -> Selection:
    """Return the rows of the table for which the condition is true.

    Raises
    ------
    InputError
        If it is no condition on the table's columns.
    """
    if not condition.columns:
        raise InputError(f"--subset {condition} names no column. Write a condition such as {_EXAMPLE}")
    for name in condition.columns:
        if name not in table.frame and _is_a_value(table, name, condition):
            raise InputError(f"In --subset, {name} is a value and no column, so it needs quotes, as in {_EXAMPLE}")
    # A column that is compared with a text is taken as labels, so the cells that put it in doubt can be excluded.
    uses = [replace(use, role="factor") if use.role == "compared" else use for use in uses_of(_comparisons(condition))]
    table = read_for(table, uses)
    is_true, is_false = _truth(table, condition)
    return Selection(is_true, ~is_true & ~is_false)


def nothing_selected(source: str, condition: Node) -> InputError:
    """Return the error that no row of a table meets a condition."""
    return InputError(f"No row of {source} meets --subset {condition}. Check its values and their units.")


def _is_a_value(table: Table, name: str, condition: Node) -> bool:
    """Return whether a supposed column is a label in another column of the condition."""
    columns = (table.frame[column] for column in condition.columns if column in table.frame)
    return any(column.isin([name]).any() for column in columns)


def _is_connective(node: Node) -> bool:
    return node.kind == "brackets" or node.is_operator("&", "|", "||") or node.is_operator("!", operands=1)


def _comparisons(node: Node) -> Iterator[Node]:
    """Yield the smallest conditions within a node. Of a test for missing values, only its subject is yielded."""
    if _is_connective(node):
        for arg in node.args:
            yield from _comparisons(arg)
    elif node.is_call("is.na"):
        yield from node.args
    else:
        yield node


def _truth(table: Table, node: Node) -> _Truth:
    if not _is_connective(node):
        return _truth_of_comparison(table, node)
    first, *others = (_truth(table, arg) for arg in node.args)
    if node.kind == "brackets":
        return first
    if not others:
        return _Truth(first.is_false, first.is_true)
    (second,) = others
    if node.text == "&":
        return _Truth(first.is_true & second.is_true, first.is_false | second.is_false)
    return _Truth(first.is_true | second.is_true, first.is_false & second.is_false)


def _truth_of_comparison(table: Table, node: Node) -> _Truth:
    is_known = table.frame[node.columns].notna().all(axis=1).to_numpy(copy=True)
    if node.is_call("is.na"):
        if len(node.args) != 1 or node.args[0].kind != "column":
            raise InputError(f"In --subset, {node} must name one column, as in !is.na(age).")
        return _Truth(~is_known, is_known)
    rows = np.flatnonzero(is_known)
    is_true = np.zeros(len(is_known), bool)
    if rows.size:
        variables = Variables(table.frame[node.columns].iloc[rows], {}, lambda i: table.row(rows[i]), learning=True)
        is_true[rows] = _as_truth(node, variables)
        is_known[rows] = ~_is_undefined(node, variables)
    if node.is_operator("%in%"):  # a missing value is in no list, as in R
        return _Truth(is_true, ~is_true)
    return _Truth(is_true & is_known, ~is_true & is_known)


def _as_truth(node: Node, variables: Variables) -> Array:
    """Return a comparison, or a column of yes and no, as true or false in each row."""
    with np.errstate(all="ignore"):
        if is_yes_or_no(variables.labels(node)):
            return np.asarray(read_response(node, variables).values == 1)
    raise InputError(f"In --subset, {node} is not true or false. Compare it with a value, as in {_EXAMPLE}")


def _is_undefined(node: Node, variables: Variables) -> Array:
    """Return where a side of an inequality is no number, as the log of a negative one is not."""
    is_undefined = np.zeros(len(variables.frame), bool)
    if node.is_operator(*_ORDERINGS):
        with np.errstate(all="ignore"):
            for side in node.args:
                is_undefined |= np.isnan(variables.vector(variables.evaluate(side), node))
    return is_undefined
