"""Each column of a table, read as the formulas use it: as labels, as numbers, or as it stands."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from workbench.common.errors import InputError
from workbench.data import Table, codes
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.variables import Memory

type Role = Literal["plain", "amount", "as.numeric", "factor", "group", "compared"]

_AS_LABELS = ("factor", "group", "compared")


@dataclass(frozen=True)
class Use:
    column: str
    role: Role
    levels: tuple[str, ...] = ()  # those that the formula lists


def uses_of(variables: Iterable[Node], groups: Iterable[Node] = ()) -> list[Use]:
    return [
        *(use for node in variables for use in _uses(node, "plain")),
        *(use for node in groups for use in _uses(node, "group")),
    ]


def _uses(node: Node, role: Role, levels: tuple[str, ...] = ()) -> Iterator[Use]:
    if node.kind == "column":
        yield Use(node.text, role, levels)
        return
    texts = tuple(part.text for part in node.walk() if part.kind == "text")
    if node.kind == "call" and node.text in FACTOR_FUNCTIONS:
        role, levels = "factor", texts
    elif (node.kind, node.text) == ("call", "Surv"):
        role = "plain"  # the event may be yes/no, and times that are labels are refused later
    elif (node.kind, node.text) == ("call", "relevel"):
        role = "group"  # as with groups, two spellings of one label are still asked about
    elif node.is_operator("==", "!=", "%in%") and texts:
        role, levels = "compared", ()
    elif (node.kind, node.text) == ("call", "as.numeric"):
        role = "as.numeric"
    elif node.kind not in ("brackets", "keyword"):
        role = "amount"
    for arg in node.args:
        yield from _uses(arg, role, levels)


def read_for(table: Table, uses: list[Use]) -> Table:
    """Each column is checked: it is in the table, and any doubt about it is settled by its use."""
    for name in dict.fromkeys(use.column for use in uses):
        roles = {use.role for use in uses if use.column == name}
        if "as.numeric" in roles:
            table = codes.as_numbers(table, name)
        table.require(name, as_labels=roles <= {"factor", "group"})
        if roles.isdisjoint(_AS_LABELS):
            continue
        if not roles.issubset(_AS_LABELS) and (twins := codes.same_numbers(table.column(name))):
            raise InputError(
                f"{table.source}: {name} is used both as numbers and as labels, and has both {twins[0]} and "
                f"{twins[1]}. If they are one value, spell them alike. If not, use it only as labels."
            )
        if "group" in roles:
            table = codes.as_groups(table, name)
        listed = [level for use in uses if use.column == name for level in use.levels]
        table = codes.as_labels(table, name, keeping=listed)
    return table


def remember_codes(table: Table, uses: list[Use], memory: Memory) -> None:
    """How the fit's codes were written, which their levels' names do not say: the level 7 may have been 007."""
    for name in dict.fromkeys(use.column for use in uses):
        if not pd.api.types.is_numeric_dtype(table.frame[name]):
            memory[f"labels in {name}"] = codes.numerals(table, name)
        elif all(use.role in _AS_LABELS for use in uses if use.column == name):
            memory[f"numbers in {name}"] = codes.numerals(table, name)


def read_as_fitted(table: Table, uses: list[Use], memory: Memory) -> Table:
    """New rows, whose codes mean what the fit's did, whatever else their column holds."""
    for name in dict.fromkeys(use.column for use in uses):
        labels, numbers = memory.get(f"labels in {name}"), memory.get(f"numbers in {name}")
        were_labels = labels is not None or f"levels of {Node('column', name)}" in memory
        if were_labels or any(use.role in _AS_LABELS for use in uses if use.column == name):
            table = codes.as_fitted(table, name, list(map(str, labels or numbers or [])), were_labels)
        if were_labels:
            uses = [Use(name, "group") if use == Use(name, "plain") else use for use in uses]
    return read_for(table, uses)
