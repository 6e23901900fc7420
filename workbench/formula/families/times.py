"""Read an outcome that is written Surv(...): its times, and how each of them ended."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.formula.families.intervals import Intervals
from workbench.formula.families.response import Response, is_yes_or_no, read_event
from workbench.formula.language.syntax import Node, unwrapped
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Variables
from workbench.likelihood.partial.follow_up import FollowUp

_ARGUMENTS = ("time", "time2", "event")
_TYPES = {"right": "right", "counting": "right", "left": "left", "interval2": "interval"}
_FORMS = (
    "Write Surv(time, event), with late entry Surv(start, stop, event), or for times between visits "
    'Surv(left, right, type = "interval2").'
)
_UP_TO_TILDE = re.compile(r"""(?:`[^`]*`|"[^"]*"|'[^']*'|[^~])*~""")
_NOTHING_COMPETES = "competing=FALSE"
_ROUNDING = np.sqrt(np.finfo(float).eps)  # as in R's survival::aeqSurv
_MOST_EVENT_CODES = 4  # a supposed event with more values than this may be the time


class SurvArguments(NamedTuple):
    """The arguments of Surv(...), by their meaning."""

    times: list[Node]  # the stop, after any start; or an interval's two ends
    event: Node | None  # None if every time ends in the event
    nothing_competes: bool
    competing: Node | None = None  # the competing event
    censoring: str = "right"  # or left, or interval


def surv_arguments(node: Node) -> SurvArguments:
    """Return the arguments of a call of Surv, matched by name and then by position, as R does."""
    args = [arg for arg in node.args if str(arg) != _NOTHING_COMPETES]
    named = {arg.text: arg.args[0] for arg in args if arg.kind == "keyword"}
    competing = named.pop("competing", None)
    type_name = named.pop("type", Node("text", "right"))
    censoring = _TYPES.get(type_name.text) if type_name.kind == "text" else None
    unnamed = [arg for arg in args if arg.kind != "keyword"]
    given = named | dict(zip((name for name in _ARGUMENTS if name not in named), unnamed, strict=False))
    is_each_used = len(given) == len(named) + len(unnamed) and set(given) <= set(_ARGUMENTS)
    if "time" not in given or not is_each_used or not censoring or (censoring != "right" and len(given) != 2):
        raise InputError(f"{node} cannot be read. {_FORMS}")
    parts = [given[name] for name in _ARGUMENTS if name in given]
    nothing_competes = _NOTHING_COMPETES in map(str, node.args)
    if censoring != "right":
        if competing is not None:
            raise InputError(
                f"{node} has {censoring} censoring, which cannot be combined with competing events. Leave competing "
                "out, for the event's cause-specific ratios."
            )
        times, event = (parts, None) if censoring == "interval" else (parts[:1], parts[1])
        return SurvArguments(times, event, nothing_competes, censoring=censoring)
    if competing is not None and (len(parts) == 1 or not competing.columns):
        raise InputError(
            f"{node} must say which rows had the event and which a competing one, as in "
            "Surv(time, status == 1, competing = status == 2). If nothing competes, write competing = FALSE."
        )
    if len(parts) == 1:
        return SurvArguments(parts, None, nothing_competes)
    return SurvArguments(parts[:-1], parts[-1], nothing_competes, competing)


def interval_ends(outcome: Node) -> list[Node]:
    """Return the two ends, if the outcome is an interval, and otherwise nothing. An end with no value is open."""
    arguments = surv_arguments(outcome) if outcome.is_call("Surv") else None
    return arguments.times if arguments and arguments.censoring == "interval" else []


def columns_of_open_ends(outcome: Node) -> tuple[list[str], list[str]]:
    """Return the columns in which an empty cell opens an interval's left end, and those in which it opens the right.

    A column that both ends use, or that only makes the choice of an ifelse, is simply missing where it is empty,
    unless it is one end itself and the other has a choice that does without it.
    """
    if not (ends := interval_ends(outcome)):
        return [], []
    left, right = ends
    return _columns_that_open(left, right), _columns_that_open(right, left)


def _columns_that_open(end: Node, other_end: Node) -> list[str]:
    # In Surv(ifelse(exact, right, left), right), only some rows borrow the end, and the rest may leave it open.
    choices = map(_columns_of_value, other_end.args[1:] if other_end.is_call("ifelse") else ())
    if end.kind == "column" and any(columns and end.text not in columns for columns in choices):
        return [end.text]
    return [name for name in _columns_of_value(end) if name not in _columns_of_value(other_end)]


def _columns_of_value(node: Node) -> list[str]:
    if node.kind == "column":
        return [node.text]
    parts = node.args[1:] if node.is_call("ifelse") else node.args
    return list(dict.fromkeys(name for part in parts for name in _columns_of_value(part)))


def with_causes_swapped(formula: Formula) -> Formula:
    """Return the formula whose event is this one's competing event, and whose competing event is this one's event."""
    times, event, _, competing, _ = surv_arguments(formula.outcome)
    assert event and competing
    outcome = Node("call", "Surv", (*times, competing, Node("keyword", "competing", (event,))))
    return replace(formula, outcome=outcome, text=_UP_TO_TILDE.sub(lambda _: f"{outcome} ~", formula.text, count=1))


def read_times(node: Node, variables: Variables, family: str, takes_logs: bool) -> Response:
    """Return the outcome Surv(...). `takes_logs` says whether the family uses each time's log, or only their order."""
    arguments = surv_arguments(node)
    label = arguments.times[-1].label
    if arguments.censoring != "right":
        if not takes_logs:
            raise InputError(
                f"{node} has {arguments.censoring} censoring, and Cox's model needs the order of the events. Add a "
                "parametric family, as --family weibull, which gives hazard ratios too."
            )
        intervals = _read_intervals(arguments, variables, family)
        return Response("time" if len(arguments.times) == 2 else label, intervals.middles, intervals=intervals)
    start, stop = _checked_times(arguments, variables, family, takes_logs)
    if arguments.event is None:
        follow_up = FollowUp(stop, np.ones(len(stop), bool), start, weights=variables.weights)
        return Response(label, stop, follow_up=follow_up)
    fix = f"Surv({', '.join(map(str, arguments.times))}, {{}}) ~ ..."
    if variables.learning:
        _ask_if_it_marks_censoring(arguments.event, variables, fix)
    events = read_event(arguments.event, variables, fix)
    follow_up = FollowUp(stop, events.values == 1, start, weights=variables.weights)
    if arguments.competing is None:
        competing = _column_with_other_fates(arguments, variables, follow_up.is_event)
        return Response(label, stop, event=events.event, follow_up=follow_up, competing=competing)
    others = read_event(arguments.competing, variables, fix.replace("{}", f"{arguments.event}, competing = {{}}"))
    if not others.values.any():
        return Response(label, stop, event=events.event, follow_up=follow_up)
    follow_up = replace(follow_up, is_competing=others.values == 1)
    _check_causes(arguments, follow_up, variables)
    return Response(label, stop, event=events.event, follow_up=follow_up, competing_event=others.event)


def notes_on_times(node: Node, response: Response) -> list[str]:
    """Return what the user should be told of how an outcome was read, if it is written Surv(...)."""
    competing = surv_arguments(node).competing if node.is_call("Surv") else None
    if competing is not None and response.competing_event is None:
        return [f"No row that is used has the competing event, {competing}, so nothing is taken to compete."]
    return []


def _read_intervals(arguments: SurvArguments, variables: Variables, family: str) -> Intervals:
    """Return the intervals of an outcome with interval or left censoring."""
    if arguments.event is not None:
        _, times = _checked_times(arguments, variables, family, takes_logs=True)
        fix = f'Surv({arguments.times[0]}, {{}}, type = "left") ~ ...'
        if variables.learning:
            _ask_if_it_marks_censoring(arguments.event, variables, fix)
        return Intervals(times * read_event(arguments.event, variables, fix).values, times)
    first, second = arguments.times
    with np.errstate(all="ignore"):
        left, right = (variables.vector(variables.evaluate(node), node) for node in arguments.times)
    left = np.where(np.isnan(left) | np.isneginf(left), 0.0, left)
    right = np.where(np.isnan(right), np.inf, right)
    _check_not_negative(first, left, variables)
    _refuse(np.isinf(left), variables, lambda i: f"{first} is infinite", "It is the last time seen without the event.")
    left = np.where(np.isclose(left, right, rtol=_ROUNDING, atol=0), right, left)
    _refuse(
        (right < left) | (right <= 0),
        variables,
        lambda i: f"{second}, {right[i]:g}, is not after {first}, {left[i]:g},",
        f"An interval must end after time 0, and no sooner than it starts. If no event was seen, leave {second} empty.",
    )
    return Intervals(left, right)


def _check_causes(arguments: SurvArguments, follow_up: FollowUp, variables: Variables) -> None:
    """Refuse a row that ends in both ways."""
    assert follow_up.is_competing is not None
    _refuse(
        follow_up.is_event & follow_up.is_competing,
        variables,
        lambda i: f"Both {arguments.event} and {arguments.competing} hold",
        "A row ends in whichever came first, so a competing event is one that came without the event. If the event "
        f"came first in those rows, write competing = ({arguments.competing}) & !({arguments.event}).",
    )


def _checked_times(
    arguments: SurvArguments, variables: Variables, family: str, takes_logs: bool
) -> tuple[Array | None, Array]:
    """Return the starts, if there are any, and the stops."""
    nodes = arguments.times
    times = np.array([variables.vector(variables[node], node) for node in nodes])
    for node, values in zip(nodes, times, strict=True):
        _check_not_negative(node, values, variables)
    _check_not_swapped(arguments, times, variables)
    times = _with_rounding_tied(times, takes_logs)
    if len(nodes) == 2:
        start, stop = times
        _refuse(
            stop <= start,
            variables,
            lambda i: f"{nodes[1]}, {stop[i]:g}, is not after {nodes[0]}, {start[i]:g},",
            "Mend it. An event at the very start needs a stop a little later.",
        )
        return start, stop
    (stop,) = times
    if takes_logs:
        _refuse(
            stop == 0,
            variables,
            lambda i: f"{nodes[0]} is 0",
            f"The {family} family needs times above 0. Give it a small one, such as half a day, or use --family cox.",
        )
    return None, stop


def _check_not_negative(node: Node, times: Array, variables: Variables) -> None:
    _refuse(times < 0, variables, lambda i: f"{node} is negative, {times[i]:g},", "Mend that time.")


def _check_not_swapped(arguments: SurvArguments, times: Array, variables: Variables) -> None:
    """Refuse times that look like the codes of an event, beside an event that looks like times."""
    if arguments.event is None or len(arguments.times) > 1:
        return
    if np.isin(times, (0, 1, 2)).all() and len(variables.labels(arguments.event).levels) > _MOST_EVENT_CODES:
        raise InputError(
            f"The time comes first, and then the event. Write Surv({arguments.event}, {arguments.times[0]})."
        )


def _with_rounding_tied(times: Array, takes_logs: bool) -> Array:
    """Return the times, with each run of neighbours that differ only by rounding set to its first.

    Cox's model measures a gap against the mean time, as R does. A parametric one takes the log of each time, so there
    a gap is measured against the time itself.
    """
    distinct = np.unique(times)
    size = distinct[1:] if takes_logs else distinct.mean()
    is_first = np.append(True, np.diff(distinct) > _ROUNDING * size)
    if is_first.all():
        return times
    firsts = distinct[is_first]
    return np.asarray(firsts[np.searchsorted(firsts, times, "right") - 1])


def _is_named_for_censoring(name: str) -> bool:
    """Return whether a column's name suggests censoring. `cens` counts only as a word, given census and license."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return "cens" in words or bool(re.search("cnsr|censor", name, re.IGNORECASE))


def _ask_if_it_marks_censoring(event: Node, variables: Variables, fix: str) -> None:
    """Refuse a bare column that is named for censoring, and ask which of its values is the event.

    CDISC's CNSR is 0 for an event, and `cens` is 1 for one in well-known tables, so the name settles nothing.
    """
    event = unwrapped(event)
    if event.kind != "column" or not _is_named_for_censoring(event.text):
        return
    factor = variables.labels(event)
    if not is_yes_or_no(factor) or factor.levels[0].isdigit():
        no, yes = "0", "1"
    elif factor.levels[0].casefold() in ("true", "false"):
        no, yes = '"false"', '"true"'
    else:
        no, yes = '"no"', '"yes"'
    raise InputError(
        f"{event} is named for censoring, and taking its wrong side as the event would reverse every result. If it "
        f"marks the rows that were censored, write {fix.replace('{}', f'{event} == {no}')} If it marks the events, "
        f"write {fix.replace('{}', f'{event} == {yes}')}"
    )


def _column_with_other_fates(arguments: SurvArguments, variables: Variables, is_event: Array) -> str | None:
    """Return a column of the event that has several values in the other rows. Only one can be plain censoring."""
    if arguments.nothing_competes or arguments.event is None:
        return None
    of_times = {name for node in arguments.times for name in node.columns}
    for name in arguments.event.columns:
        column = variables.frame[name]
        if name not in of_times and column.nunique() > 2 and column[~is_event].nunique() > 1:
            return name
    return None


def _refuse(is_wrong: Array, variables: Variables, fault: Callable[[int], str], advice: str) -> None:
    """Raise an error if any row is wrong. `fault` says what is wrong with the first, given its position."""
    if not is_wrong.any():
        return
    position = int(np.argmax(is_wrong))
    more = is_wrong.sum() - 1
    others = f" and {more:,} more" if more else ""
    raise InputError(f"{fault(position)} in {variables.where(position)}{others}. {advice}")
