"""The left side of a formula, checked against its family before any graph is built."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.errors import InputError
from workbench.formula.families import COUNT, FAMILIES, Support
from workbench.formula.syntax import Node
from workbench.formula.terms import Formula
from workbench.formula.variables import Factor, Variables, as_factor
from workbench.words import listing

_PAIRS = ({"no": 0, "yes": 1}, {"false": 0, "true": 1}, {"0": 0, "1": 1})


@dataclass(frozen=True, eq=False)
class Response:
    label: str
    values: Array
    trials: Array | None = None
    event: str | None = None  # in words, where the values are 0 and 1 or count events


def read_response(node: Node, variables: Variables) -> Response:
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
            _check(
                str(part), counts, "binomial", Support(COUNT.words, COUNT.holds, "give counts, not shares"), variables
            )
        return Response(node.args[0].label, events, events + others, node.args[0].label)
    value = variables[node]
    if not isinstance(value, Factor):
        if value.ndim != 1:
            raise InputError(f"The outcome {node} has several columns, where it needs one.")
        return Response(node.label, value, event=f"{node.label} = 1" if np.isin(value, (0, 1)).all() else None)
    for pair in _PAIRS:
        if all(level.casefold() in pair for level in value.levels):
            codes = np.array([pair[level.casefold()] for level in value.levels], float)
            yes = value.levels[codes.argmax()] if codes.any() else list(pair)[1]
            is_test = node.kind != "column" and yes == "True"
            event = (
                str(node.args[0] if node.text == "I" or node.kind == "brackets" else node)
                if is_test
                else f"{node.label} = {yes}"
            )
            return Response(node.label, codes[value.codes], event=event)
    raise _which_event(node, value, quote='"')


def _which_event(node: Node, factor: Factor, quote: str) -> InputError:
    fix = f"I({node} == {quote}{factor.levels[-1]}{quote}) ~ ..."
    if len(factor.levels) == 2:
        other = " or, to treat them as amounts, --family gaussian" * (not quote)
        return InputError(
            f"The outcome {node} is {listing(factor.levels, last='or')}, and either could be the event. Say which: "
            f"{fix}{other}"
        )
    return InputError(
        f"The outcome {node} has the labels {listing(factor.levels)}, where it needs numbers or yes/no. "
        f"For one of them against the rest: {fix}"
    )


def default_family(formula: Formula, response: Response) -> str:
    if response.trials is not None:
        return "binomial"
    if formula.offsets:
        raise InputError(
            f"“{formula.text}” has an offset, whose meaning depends on the family, so name one. For counts or deaths "
            "over an exposure such as person-time, add --family poisson (or negativebinomial)."
        )
    return "bernoulli" if response.event or _has_two_values(response.values) else "gaussian"


def _has_two_values(values: Array) -> bool:
    return bool(values.min() < values.max() and np.isin(values, (values.min(), values.max())).all())


def checked_family(name: str, node: Node, response: Response, variables: Variables) -> str:
    """The family as it is fitted: binomial with one column is bernoulli."""
    if response.trials is not None:
        if name not in ("binomial", "bernoulli"):
            raise InputError(
                f"{node} counts events and non-events, which --family {name} does not take. Use --family binomial."
            )
        return "binomial"
    name = "bernoulli" if name == "binomial" else name
    if name == "bernoulli" and not response.event and _has_two_values(response.values):
        raise _which_event(node, as_factor(response.values), quote="")
    _check(str(node), response.values, name, FAMILIES[name].support, variables)
    return name


def _check(label: str, values: Array, family: str, support: Support, variables: Variables) -> None:
    if not (valid := support.holds(values)).all():
        position = int(np.argmin(valid))
        raise InputError(
            f"The {family} family takes {support.words}, but {label} is {values[position]:.15g} in "
            f"{variables.where(position)}. Mend that value, or {support.advice}."
        )
