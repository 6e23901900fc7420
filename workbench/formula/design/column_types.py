"""Read each column of a table as the formulas use it: as labels, as numbers, or as it stands.

A file does not say whether 007 is a number or a code, but a formula often does: factor(x) and (1 | x) take labels, and
log(x) takes numbers.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from workbench.common.errors import InputError
from workbench.data import Table, codes
from workbench.formula.language.syntax import FACTOR_FUNCTIONS, Node
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Memory, labels_argument, learnt_levels

# A plain column stands alone as a variable, an amount is in arithmetic, and a compared one is set beside a text.
type Role = Literal["plain", "amount", "as.numeric", "factor", "group", "compared"]

_AS_LABELS = ("factor", "group", "compared")


@dataclass(frozen=True)
class Use:
    """One mention of a column."""

    column: str
    role: Role
    levels: tuple[str, ...] = ()  # those that the formula lists


def uses_of(variables: Iterable[Node], groups: Iterable[Node] = ()) -> list[Use]:
    """Return every mention of a column in these variables, and in these labels of groups."""
    return [
        *(use for node in variables for use in _uses(node, "plain")),
        *(use for node in groups for use in _uses(node, "group")),
    ]


def uses_in_fit(formulas: Sequence[Formula], weight_column: str | None) -> list[Use]:
    """Return every mention of a column that a fit of these formulas needs, with the outcomes and the weights."""
    variables = [node for formula in formulas for node in (formula.outcome, *formula.predictors)]
    uses = uses_of(variables, [node for formula in formulas for node in formula.groups])
    uses += [Use(formula.standard_errors.text, "amount") for formula in formulas if formula.standard_errors]
    if weight_column is not None:
        uses.append(Use(weight_column, "amount"))
    return uses


def columns_used(uses: Iterable[Use]) -> list[str]:
    """Return the columns' names, each once."""
    return list(dict.fromkeys(use.column for use in uses))


def _uses(node: Node, role: Role, levels: tuple[str, ...] = ()) -> Iterator[Use]:
    """Yield the mentions within a node. The innermost function or operator around a column gives it its role."""
    if node.kind == "column":
        yield Use(node.text, role, levels)
        return
    listing_values = (arg for arg in node.args if arg is not labels_argument(node))
    texts = tuple(part.text for arg in listing_values for part in arg.walk() if part.kind == "text")
    if node.is_call(*FACTOR_FUNCTIONS):
        role, levels = "factor", texts
    elif node.is_call("Surv"):
        role = "plain"  # the event may be yes/no, and times that are labels are refused later
    elif node.is_call("relevel"):
        role = "group"  # as with groups, two spellings of one label are still asked about
    elif node.is_operator("==", "!=", "%in%") and texts:
        role, levels = "compared", ()
    elif node.is_call("as.numeric"):
        role = "as.numeric"
    elif node.kind not in ("brackets", "keyword"):
        role = "amount"
    for arg in node.args:
        yield from _uses(arg, role, levels)


def _roles_of(name: str, uses: list[Use]) -> set[Role]:
    return {use.role for use in uses if use.column == name}


def read_for(table: Table, uses: list[Use]) -> Table:
    """Return the table with each column read as it is used. One that is absent, or still in doubt, is refused."""
    for name in columns_used(uses):
        roles = _roles_of(name, uses)
        if "as.numeric" in roles:
            table = codes.as_numbers(table, name)
        table.require(name, as_labels=roles <= {"factor", "group"})
        if roles.isdisjoint(_AS_LABELS):
            continue
        if not roles.issubset(_AS_LABELS):
            _check_codes_differ_as_numbers(table, name)
        if "group" in roles:
            table = codes.as_groups(table, name)
        listed = [level for use in uses if use.column == name for level in use.levels]
        table = codes.as_labels(table, name, keeping=listed)
    return table


def _check_codes_differ_as_numbers(table: Table, name: str) -> None:
    if spellings := codes.same_numbers(table.column(name)):
        first, second = spellings
        raise InputError(
            f"{table.source}: {name} is used both as numbers and as labels, and has both {first} and "
            f"{second}. If they are one value, spell them alike. If not, use it only as labels."
        )


def check_outcome_columns(table: Table, outcome: Node) -> None:
    """Refuse an outcome, or a part of cbind() or Surv(), whose column holds numbers as text."""
    for node in outcome.args if outcome.is_call("cbind", "Surv") else [outcome]:
        if node.kind == "column":
            codes.check_outcome(table, node.text)


def remember_codes(table: Table, uses: list[Use], memory: Memory) -> None:
    """Add to the memory how the codes were written, which their levels do not say: the level 7 may have been 007."""
    for name in columns_used(uses):
        if not pd.api.types.is_numeric_dtype(table.frame[name]):
            memory[f"labels in {name}"] = codes.numerals(table, name)
        elif _roles_of(name, uses).issubset(_AS_LABELS):
            memory[f"numbers in {name}"] = codes.numerals(table, name)


def read_as_fitted(table: Table, uses: list[Use], memory: Memory) -> Table:
    """Return another table, read so that its codes mean what the first one's did, whatever else their column holds."""
    for name in columns_used(uses):
        labels, numbers = memory.get(f"labels in {name}"), memory.get(f"numbers in {name}")
        were_labels = labels is not None or learnt_levels(memory, Node("column", name)) is not None
        if were_labels or not _roles_of(name, uses).isdisjoint(_AS_LABELS):
            learnt_codes = [str(code) for code in labels or numbers or []]
            table = codes.as_fitted(table, name, learnt_codes, were_labels)
        if were_labels:
            uses = [Use(name, "group") if use == Use(name, "plain") else use for use in uses]
    return read_for(table, uses)
