"""Read the left side of a formula as numbers, events or levels, and check it before any graph is built."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.formula.families.intervals import Intervals
from workbench.formula.families.supports import BINARY, COUNT
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Factor, Variables, as_factor
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.results.records.descriptions import Event

_NO_AND_YES = (("no", "yes"), ("false", "true"), ("0", "1"))  # labels of which it is plain which is the event
_FEW_CODES = 4  # an outcome of no more numbers than this is taken for codes, one of which may be the event
_EVENT_COUNT = replace(COUNT, advice="give counts, not shares")
_AS_WHOLE_OUTCOME = "I({}) ~ ..."


class OutcomeCoding(NamedTuple):
    """What an outcome's values mean, as it was learnt from one table. The fields are those of `Response`."""

    event: Event | None
    levels: tuple[str, ...]
    competing: str | None
    competing_event: Event | None


@dataclass(frozen=True, eq=False)
class Response:
    """A formula's outcome in some rows."""

    label: str
    values: Array
    trials: Array | None = None  # where the values count events out of a total
    event: Event | None = None  # where the values are 0 and 1, count events, or are times
    levels: tuple[str, ...] = ()  # where the values are the codes of levels
    follow_up: FollowUp | None = None  # where the values are times to an event
    competing: str | None = None  # the event's column, where its other values may be competing events
    competing_event: Event | None = None  # where the formula names one
    intervals: Intervals | None = None  # in place of a follow-up, under left or interval censoring
    standard_errors: Array | None = None  # where the values are estimates whose errors are known

    @classmethod
    def of_levels(cls, node: Node, factor: Factor) -> "Response":
        """Return the response whose values are this factor's codes."""
        return cls(listing(node.columns) or node.label, factor.codes * 1.0, levels=tuple(factor.levels))

    @property
    def coding(self) -> OutcomeCoding:
        """What the values mean, without the values."""
        return OutcomeCoding(self.event, self.levels, self.competing, self.competing_event)

    def coded_as(self, coding: OutcomeCoding) -> "Response":
        """Return this with another table's meaning. Counts that happen to be all 0 or 1 here are still counts."""
        return replace(self, **coding._asdict())

    @property
    def has_event(self) -> Array | None:
        """Whether each row has any event, or None if the outcome is of no events."""
        if self.intervals:
            return self.intervals.has_event
        if self.follow_up:
            return self.follow_up.is_event
        return self.values > 0 if self.event else None

    @property
    def latest_time(self) -> float:
        """The latest time at which anyone was seen, or 0 if the outcome is no time."""
        if intervals := self.intervals:
            return float(np.where(intervals.has_event, intervals.right, intervals.left).max())
        return float(self.follow_up.stop.max()) if self.follow_up else 0.0

    @property
    def event_text(self) -> str | None:
        """The event, as a formula would name it."""
        if self.event is None:
            return "the event" if self.follow_up or self.intervals else None
        if self.event.value is None:
            return self.event.variable
        return f"{self.event.variable} = {self.event.value}"


def read_response(node: Node, variables: Variables, fix: str = _AS_WHOLE_OUTCOME) -> Response:
    """Return an outcome of numbers, of yes and no, or of cbind(events, non_events). Other labels are refused.

    `fix` is for that refusal: its braces show where a comparison that names the event would go.
    """
    if node.is_call("cbind"):
        return _events_out_of_trials(node, variables)
    value = variables[node]
    if isinstance(value, Factor):
        return _yes_or_no(node, value, fix)
    if value.ndim != 1:
        raise InputError(f"The outcome {node} has several columns, where it needs one.")
    is_binary = np.isin(value, (0, 1)).all()
    return Response(node.label, value, event=Event(variable=node.label, value="1") if is_binary else None)


def read_event(node: Node, variables: Variables, fix: str = _AS_WHOLE_OUTCOME) -> Response:
    """Return an outcome that must be yes or no in each row. `fix` is as for `read_response`."""
    response = read_response(node, variables, fix)
    if not response.event and len(np.unique(response.values)) <= _FEW_CODES:
        raise _which_event(node, as_factor(response.values), fix, are_labels=False)
    BINARY.check(response.values, str(node), "bernoulli", variables.where)
    return response


def _events_out_of_trials(node: Node, variables: Variables) -> Response:
    if len(node.args) != 2:
        raise InputError(f"{node} must have two parts: cbind(events, non_events).")
    events, non_events = (variables.vector(variables[part], part) for part in node.args)
    for part, counts in zip(node.args, (events, non_events), strict=True):
        if (counts < 0).any():
            position = int(np.argmax(counts < 0))
            raise InputError(
                f"{part} is negative, {counts[position]:g}, in {variables.where(position)}. cbind takes the events "
                "and then the non-events, as in cbind(deaths, total - deaths)."
            )
        _EVENT_COUNT.check(counts, str(part), "binomial", variables.where)
    label = node.args[0].label
    return Response(label, events, trials=events + non_events, event=Event(variable=label))


def _yes_or_no(node: Node, factor: Factor, fix: str) -> Response:
    yes = _word_for_yes(factor)
    if yes is None:
        raise _which_event(node, factor, fix, are_labels=True)
    is_yes = np.array([level.casefold() == yes for level in factor.levels], float)
    as_spelt = factor.levels[is_yes.argmax()] if is_yes.any() else yes
    if node.kind != "column" and as_spelt == "True":
        comparison = node.args[0] if node.text == "I" or node.kind == "brackets" else node
        event = Event(variable=str(comparison))
    else:
        event = Event(variable=node.label, value=as_spelt)
    return Response(node.label, is_yes[factor.codes], event=event)


def _word_for_yes(factor: Factor) -> str | None:
    for no, yes in _NO_AND_YES:
        if all(level.casefold() in (no, yes) for level in factor.levels):
            return yes
    return None


def is_yes_or_no(factor: Factor) -> bool:
    """Return whether the levels are among no and yes, false and true, or 0 and 1."""
    return _word_for_yes(factor) is not None


def _which_event(node: Node, factor: Factor, fix: str, are_labels: bool) -> InputError:
    """Return the error that asks which of the factor's levels is the event."""
    last = f'"{factor.levels[-1]}"' if are_labels else factor.levels[-1]
    advice = fix.replace("{}", f"{node} == {last}")
    values = listing(factor.levels, last="or")
    is_whole_outcome = fix == _AS_WHOLE_OUTCOME
    if len(factor.levels) == 2:
        if is_whole_outcome and not are_labels:
            advice += " or, to treat them as amounts, --family gaussian"
        return InputError(f"The outcome {node} is {values}, and either could be the event. Say which: {advice}")
    if is_whole_outcome:
        advice += " For all of them, use --family categorical."
    return InputError(
        f"The outcome {node} is {values}, which this family does not take. For one of them against the rest: {advice}"
    )


def has_an_order(node: Node, variables: Variables) -> bool:
    """Return whether an outcome's levels have an order: one that the formula lists, or one that its columns hold."""
    if node.kind == "call" and node.text != "relevel" and len(node.args) > 1:
        return True
    columns = (variables.frame[name] for name in node.columns)
    return all(pd.api.types.is_numeric_dtype(column) or _was_put_in_order(column) for column in columns)


def _was_put_in_order(column: pd.Series) -> bool:
    """Return whether its codes or its maker ordered it. pandas gives any labels the alphabet's order, unasked."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return bool(column.cat.ordered or not column.cat.categories.is_monotonic_increasing)
