"""Which rows of a table a set of formulas can use."""

from collections.abc import Iterable

import numpy as np

from workbench.arrays import Array
from workbench.formula.syntax import Node
from workbench.formula.variables import FACTOR_FUNCTIONS
from workbench.tables import Table
from workbench.words import counted, listing


def columns_used(table: Table, variables: Iterable[Node], groups: Iterable[Node] = ()) -> list[str]:
    """Each is checked: it is in the table, and any doubt about it is settled by its use as labels."""

    def require(node: Node, as_labels: bool) -> None:
        if node.kind == "column":
            table.require(node.text, as_labels)
        for arg in node.args:
            require(arg, node.kind == "call" and node.text in FACTOR_FUNCTIONS)

    variables, groups = list(variables), list(groups)
    for node in variables:
        require(node, False)
    for node in groups:  # a mix of numbers and text is a fine group label, but AA beside Aa needs asking about
        require(node, " has both " not in table.doubts.get(node.text, ""))
    return list(dict.fromkeys(name for node in (*variables, *groups) for name in node.columns))


def complete_rows(table: Table, columns: list[str]) -> tuple[Array, str | None]:
    """Whether each row has all these columns and, if some do not, a sentence on them."""
    complete, gaps = np.ones(len(table.frame), bool), {}
    for name in columns:
        if (missing := table.frame[name].isna().to_numpy()).any():
            complete, gaps[name] = complete & ~missing, int(missing.sum())
    if not gaps:
        return complete, None
    lacking = np.flatnonzero(~complete)
    rows = listing((table.row(int(position)).removeprefix("row ") for position in lacking[:6]), 7) + ", …" * (
        len(lacking) > 6
    )
    return (
        complete,
        f"{counted(len(lacking), 'row')} ({rows}) with no value in "
        f"{listing((f'{n} ({c:,})' for n, c in gaps.items()), last='or')}",
    )
