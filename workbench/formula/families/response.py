"""The left side of a formula, checked against its family before any graph is built."""

from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.formula.families.catalogue import BINARY, COUNT, SHARE, Support
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Factor, Variables, as_factor
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.results.records.descriptions import Event

_PAIRS = ({"no": 0, "yes": 1}, {"false": 0, "true": 1}, {"0": 0, "1": 1})
_FEW_CODES = 4


@dataclass(frozen=True, eq=False)
class Response:
    label: str
    values: Array
    trials: Array | None = None
    event: Event | None = None  # where the values are 0 and 1 or count events, or are times
    levels: tuple[str, ...] = ()  # of which the values are the codes
    follow_up: FollowUp | None = None
    competing: str | None = None  # the event's column, where its other values may be competing events

    @property
    def event_text(self) -> str | None:
        """The event as a formula would name it."""
        if self.event is None:
            return "the event" if self.follow_up else None
        if self.event.value is None:
            return self.event.variable
        return f"{self.event.variable} = {self.event.value}"


def read_response(node: Node, variables: Variables, fix: str = "I({}) ~ ...") -> Response:
    """`fix` shows where a comparison that names the event would go."""
    if (node.kind, node.text) == ("call", "cbind"):
        if len(node.args) != 2:
            raise InputError(f"{node} must have two parts: cbind(events, non_events).")
        events, others = (variables.vector(variables[part], part) for part in node.args)
        for part, counts in zip(node.args, (events, others), strict=True):
            if (counts < 0).any():
                position = int(np.argmax(counts < 0))
                raise InputError(
                    f"{part} is negative, {counts[position]:g}, in {variables.where(position)}. "
                    f"cbind takes the events and "
                    "then the non-events, as in cbind(deaths, total - deaths)."
                )
            check_support(
                str(part), counts, "binomial", Support(COUNT.words, COUNT.holds, "give counts, not shares"), variables
            )
        return Response(node.args[0].label, events, events + others, Event(variable=node.args[0].label))
    value = variables[node]
    if not isinstance(value, Factor):
        if value.ndim != 1:
            raise InputError(f"The outcome {node} has several columns, where it needs one.")
        is_binary = np.isin(value, (0, 1)).all()
        return Response(node.label, value, event=Event(variable=node.label, value="1") if is_binary else None)
    for pair in _PAIRS:
        if all(level.casefold() in pair for level in value.levels):
            codes = np.array([pair[level.casefold()] for level in value.levels], float)
            yes = value.levels[codes.argmax()] if codes.any() else list(pair)[1]
            if node.kind != "column" and yes == "True":
                comparison = node.args[0] if node.text == "I" or node.kind == "brackets" else node
                event = Event(variable=str(comparison))
            else:
                event = Event(variable=node.label, value=yes)
            return Response(node.label, codes[value.codes], event=event)
    raise _which_event(node, value, '"', fix)


def read_event(node: Node, variables: Variables, fix: str = "I({}) ~ ...") -> Response:
    response = read_response(node, variables, fix)
    if not response.event and len(np.unique(response.values)) <= _FEW_CODES:
        raise _which_event(node, as_factor(response.values), "", fix)
    check_support(str(node), response.values, "bernoulli", BINARY, variables)
    return response


def _which_event(node: Node, factor: Factor, quote: str, fix: str) -> InputError:
    is_alone, fix = fix.startswith("I("), fix.replace("{}", f"{node} == {quote}{factor.levels[-1]}{quote}")
    if len(factor.levels) == 2:
        other = " or, to treat them as amounts, --family gaussian" * (is_alone and not quote)
        return InputError(
            f"The outcome {node} is {listing(factor.levels, last='or')}, and either could be the event. Say which: "
            f"{fix}{other}"
        )
    return InputError(
        f"The outcome {node} is {listing(factor.levels, last='or')}, which this family does not take. For one of "
        f"them against the rest: {fix}{' For all of them, use --family categorical.' * is_alone}"
    )


def is_yes_or_no(factor: Factor) -> bool:
    return any(all(level.casefold() in pair for level in factor.levels) for pair in _PAIRS)


def check_support(label: str, values: Array, family: str, support: Support, variables: Variables) -> None:
    if not (valid := support.holds(values)).all():
        position = int(np.argmin(valid))
        raise InputError(
            f"The {family} family takes {support.words}, but {label} is {values[position]:.15g} in "
            f"{variables.where(position)}. {_advice(values[position], support)}"
        )


def _advice(value: float, support: Support) -> str:
    if support is SHARE and value in (0, 1):
        return (
            "A share can truly be 0 or 1, and then needs another family. If the shares are counts out of a total, "
            "write cbind(events, non_events). Otherwise use --family gaussian --robust."
        )
    return f"If that is a slip, correct it. Otherwise {support.advice}."
