"""Take out of the condition of --subset any value that may identify a group or a person."""

import shlex
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from workbench.formula.language.syntax import Node, parse
from workbench.results.records.base import updated
from workbench.results.records.run_results import Results

_WITHHELD = Node("text", "(withheld)")
_MATCHING = ("==", "!=", "%in%")
_ORDERING = ("<", "<=", ">", ">=")


def without_identifying_values(results: Results, groups: Collection[str], named: Collection[str]) -> Results:
    """Return the results with such values withheld, in their data, their options and their command.

    `groups` are the columns that label groups or clusters, and `named` those whose values the run shows anyway. A
    value is withheld if it is compared with a group's label, or is picked from a column that may identify a person.
    """
    data = results.data
    if data is None or data.subset is None:
        return results
    condition = parse(data.subset.condition)
    shown = _concealed(condition, set(groups) - set(named), set(data.subset.identifying) - set(named))
    if shown == condition:
        return results
    text = str(shown)
    results = updated(results, data=updated(data, subset=updated(data.subset, condition=text)))
    if results.options:
        results = updated(results, options=results.options | {"subset": text})
    if results.provenance.command:
        typed = shlex.split(results.provenance.command)  # which has no --subset if a study's file gave it
        words = [text if before == "--subset" else word for before, word in pairwise(["", *typed])]
        results = updated(results, provenance=updated(results.provenance, command=shlex.join(words)))
    return results


def _concealed(node: Node, groups: set[str], identifying: set[str]) -> Node:
    picks_a_group = node.is_operator(*_MATCHING, *_ORDERING) and not groups.isdisjoint(node.columns)
    picks_a_person = node.is_operator(*_MATCHING) and not identifying.isdisjoint(node.columns)
    if picks_a_group or picks_a_person:
        return _without_values(node)
    return replace(node, args=tuple(_concealed(arg, groups, identifying) for arg in node.args))


def _without_values(node: Node) -> Node:
    if node.kind in ("number", "text"):
        return _WITHHELD
    return replace(node, args=tuple(map(_without_values, node.args)))
