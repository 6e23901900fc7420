"""Surv(...): the times and the event of a formula's outcome."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.families.response import Response, is_yes_or_no, read_event
from workbench.formula.language.syntax import Node, unwrapped
from workbench.formula.language.variables import Variables
from workbench.likelihood.partial.follow_up import FollowUp

_POSITIONS = ("time", "time2", "event")
_DEFAULT_TYPES = ('type="right"', 'type="counting"')
_NOTHING_COMPETES = "competing=FALSE"
_ROUNDING = np.sqrt(np.finfo(float).eps)  # as in R's survival::aeqSurv


class SurvArguments(NamedTuple):
    times: list[Node]  # the stop, after any start
    event: Node | None
    nothing_competes: bool


def surv_arguments(node: Node) -> SurvArguments:
    """Matched by name and position, as R does."""
    args = [arg for arg in node.args if str(arg) not in (*_DEFAULT_TYPES, _NOTHING_COMPETES)]
    named = {arg.text: arg.args[0] for arg in args if arg.kind == "keyword"}
    unnamed = [arg for arg in args if arg.kind != "keyword"]
    given = named | dict(zip((name for name in _POSITIONS if name not in named), unnamed, strict=False))
    if "competing" in named:
        raise InputError(
            "Competing events are not modelled. Leave competing out, for the cause-specific hazard ratios and no "
            "risks. If nothing competes with the event, write competing = FALSE."
        )
    if "time" not in given or len(given) != len(args) or not set(given) <= set(_POSITIONS):
        raise InputError(
            f"{node} cannot be read. Write Surv(time, event), or with late entry Surv(start, stop, event). Left and "
            "interval censoring are not offered."
        )
    parts = [given[name] for name in _POSITIONS if name in given]
    nothing_competes = _NOTHING_COMPETES in map(str, node.args)
    if len(parts) == 1:
        return SurvArguments(parts, None, nothing_competes)
    return SurvArguments(parts[:-1], parts[-1], nothing_competes)


def read_times(node: Node, variables: Variables, family: str) -> Response:
    arguments = surv_arguments(node)
    start, stop = _checked_times(arguments, variables, family)
    label = arguments.times[-1].label
    if arguments.event is None:
        return Response(label, stop, follow_up=FollowUp(stop, np.ones(len(stop), bool), start, None, variables.weights))
    fix = f"Surv({', '.join(map(str, arguments.times))}, {{}}) ~ ..."
    if variables.learning:
        _ask_if_it_marks_censoring(arguments.event, variables, fix)
    events = read_event(arguments.event, variables, fix)
    follow_up = FollowUp(stop, events.values == 1, start, None, variables.weights)
    competing = _column_with_other_fates(arguments, variables, follow_up.is_event)
    return Response(label, stop, event=events.event, follow_up=follow_up, competing=competing)


def _checked_times(arguments: SurvArguments, variables: Variables, family: str) -> tuple[Array | None, Array]:
    """The starts, if there are any, and the stops."""
    nodes, event, is_cox = arguments.times, arguments.event, FAMILIES[family].kind is Kind.COX
    times = np.array([variables.vector(variables[part], part) for part in nodes])
    for part, values in zip(nodes, times, strict=True):
        _refuse(values < 0, variables, lambda i: f"{part} is negative, {values[i]:g},", "Mend that time.")  # noqa: B023
    if event and len(nodes) == 1 and np.isin(times, (0, 1, 2)).all() and len(variables.labels(event).levels) > 4:
        raise InputError(f"The time comes first, and then the event. Write Surv({event}, {nodes[0]}).")
    times = _tied(times, is_cox)
    if len(nodes) == 2:
        start, stop = times
        _refuse(
            stop <= start,
            variables,
            lambda i: f"{nodes[1]}, {stop[i]:g}, is not after {nodes[0]}, {start[i]:g},",
            "Mend it. An event at the very start needs a stop a little later.",
        )
        return start, stop
    if not is_cox:
        advice = (
            f"The {family} family needs times above 0. Give it a small one, such as half a day, or use --family cox."
        )
        _refuse(times[0] == 0, variables, lambda i: f"{nodes[0]} is 0", advice)
    return None, times[0]


def _tied(times: Array, is_cox: bool) -> Array:
    """The times, with each run of neighbours that differ only by rounding set to its first.

    Cox's model measures a gap against the mean time, as R does. A parametric one takes the log of each time, so there
    a gap is measured against the time itself.
    """
    distinct = np.unique(times)
    size = distinct.mean() if is_cox else distinct[1:]
    is_first = np.append(True, np.diff(distinct) > _ROUNDING * size)
    if is_first.all():
        return times
    firsts = distinct[is_first]
    return np.asarray(firsts[np.searchsorted(firsts, times, "right") - 1])


def _is_named_for_censoring(name: str) -> bool:
    """`cens` counts only as a word, because of census and license."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return "cens" in words or bool(re.search("cnsr|censor", name, re.IGNORECASE))


def _ask_if_it_marks_censoring(event: Node, variables: Variables, fix: str) -> None:
    """CDISC's CNSR is 0 for an event, and `cens` is 1 for one in well-known tables, so the name settles nothing."""
    event = unwrapped(event)
    if event.kind != "column" or not _is_named_for_censoring(event.text):
        return
    factor, low, high = variables.labels(event), "0", "1"
    if is_yes_or_no(factor) and not factor.levels[0].isdigit():
        is_truth = factor.levels[0].casefold() in ("true", "false")
        low, high = ('"false"', '"true"') if is_truth else ('"no"', '"yes"')
    raise InputError(
        f"{event} is named for censoring, and taking its wrong side as the event would reverse every result. If it "
        f"marks the rows that were censored, write {fix.replace('{}', f'{event} == {low}')} If it marks the events, "
        f"write {fix.replace('{}', f'{event} == {high}')}"
    )


def _column_with_other_fates(arguments: SurvArguments, variables: Variables, is_event: Array) -> str | None:
    """A column of the event whose other rows have several values, of which only one can be plain censoring."""
    if arguments.nothing_competes or arguments.event is None:
        return None
    of_times = {name for node in arguments.times for name in node.columns}
    for name in arguments.event.columns:
        column = variables.frame[name]
        if name not in of_times and column.nunique() > 2 and column[~is_event].nunique() > 1:
            return name
    return None


def _refuse(is_wrong: Array, variables: Variables, fault: Callable[[int], str], advice: str) -> None:
    if is_wrong.any():
        position, more = int(np.argmax(is_wrong)), is_wrong.sum() - 1
        others = f" and {more:,} more" if more else ""
        raise InputError(f"{fault(position)} in {variables.where(position)}{others}. {advice}")
