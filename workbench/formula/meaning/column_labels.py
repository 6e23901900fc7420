"""Settle what each column is called in sentences, tables and figures: by --label, or by the file's own labels."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from workbench.common.errors import InputError, suggestion
from workbench.data import Table
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.syntax import Node, parse, unwrapped
from workbench.formula.language.terms import Formula
from workbench.formula.question import column_name
from workbench.results.records.descriptions import ROWS
from workbench.size_limits import MAX_LABEL_CHARACTERS

_EXAMPLE = '--label "died=death within six months"'
_WORD = re.compile(r"[^\W\d_]{3}")  # with which a value begins, if it is more than a code
# Texts that say that an event came. Any other might say that it did not, or might be one kind of it.
_AFFIRMATIONS = {"yes", "y", "true", "1", "event", "died", "dead", "death", "deceased"}
# Words for a column whose values are events. Those of another, such as a cause of death, are only kinds of one.
_WORDS_FOR_EVENTS = {"status", "state", "event", "outcome", "endpoint", "fate", "first"}
_SPEAKS_OF_KINDS = re.compile(r"\b(cause|reason|site)", re.IGNORECASE)


def column_labels(
    typed: Sequence[str], table: Table, formulas: Sequence[Formula], used: Collection[str]
) -> dict[str, str]:
    """Return the labels of the used columns, and of any parts of the formulas that were given one.

    Each typed text is NAME=LABEL. The name is a column, a part of a formula such as `status == 2`, or "rows". A label
    for a column that no model uses is dropped, since a run holds nothing of such a column.
    """
    parts = _parts_by_label(formulas)
    chosen: dict[str, str] = {}
    for text in typed:
        name, label = _name_and_label(text, table, parts)
        if chosen.setdefault(name, label) != label:
            raise InputError(f"--label gives {name} two labels. Keep one.")
    chosen = {name: label for name, label in chosen.items() if name in used or name not in table.frame}
    of_file = {name: label for name, label in table.labels.items() if name in used and name not in chosen}
    causes = _causes_by_value(formulas, of_file | chosen)
    return _distinct(of_file | causes | _with_events_named(chosen, formulas), used)


def _parts_by_label(formulas: Sequence[Formula]) -> dict[str, Node]:
    roots = (node for formula in formulas for node in (formula.outcome, *formula.predictors))
    return {node.label: node for root in roots for node in root.walk() if node.args}


def _name_and_label(text: str, table: Table, parts: Mapping[str, Node]) -> tuple[str, str]:
    """Return what a text names, and its label. Either may hold an equals sign, so the longest name is taken."""
    for end in reversed([i for i, character in enumerate(text[:MAX_LABEL_CHARACTERS]) if character == "="]):
        name = _known_name(text[:end], table, parts)
        label = " ".join(text[end + 1 :].split())
        if name is None:
            continue
        if re.match(r"=.*=", label):  # the column of a comparison that no formula has
            break
        if not 0 < len(label) <= MAX_LABEL_CHARACTERS:
            raise InputError(f"The label of {name} must have 1 to {MAX_LABEL_CHARACTERS} characters, as in {_EXAMPLE}.")
        return name, label
    name, equals, _ = text.rpartition("=")
    if not equals:
        raise InputError(f"--label {text[:200]} needs a column and its label, as in {_EXAMPLE}.")
    raise InputError(
        f"--label names {name.strip()[:200]}, which is no column of {table.source} and no part of a formula."
        f"{suggestion(name.strip(), table.frame.columns)} Write it as {_EXAMPLE}."
    )


def _known_name(typed: str, table: Table, parts: Mapping[str, Node]) -> str | None:
    name = column_name(typed, table.frame)
    if name in table.frame or name == ROWS:
        return name
    try:
        label = unwrapped(parse(typed), ("I",)).label
    except InputError:
        return None
    return label if label in parts else None


def _with_events_named(chosen: Mapping[str, str], formulas: Sequence[Formula]) -> dict[str, str]:
    """Return the labels with that of a column of codes moved to the event that is picked from it.

    With `status == 2` as the outcome, a user who calls status "death" means that event. Where the models pick
    different codes, the label stays with the column.
    """
    events = {event for formula in formulas if (event := _event_by_code(formula.outcome))}
    events_of_column = Counter(event.columns[0] for event in events)
    labels = dict(chosen)
    for event in events:
        (column,) = event.columns
        if column in labels and events_of_column[column] == 1 and event.label not in labels:
            labels[event.label] = labels.pop(column)
    return labels


def _event_by_code(outcome: Node) -> Node | None:
    """Return the comparison of a column with a number, or in Surv with a yes, that picks an outcome's event.

    The code 0 is left out: `died == 0` picks those who did not die, so the column's label would say the opposite.
    """
    candidates = [outcome]
    if outcome.is_call("Surv"):
        arguments = (arg for arg in outcome.args if not (arg.kind == "keyword" and arg.text == "competing"))
        candidates = [arg.args[0] if arg.kind == "keyword" else arg for arg in arguments]
    for node in map(unwrapped, candidates):
        if node.is_operator("==") and [arg.kind for arg in node.args] == ["column", "number"]:
            return node if float(node.args[1].text) else None
        if outcome.is_call("Surv") and _picked_text(node).casefold() in _AFFIRMATIONS:
            competing = surv_arguments(outcome).competing
            return None if competing and competing.columns == node.columns else node
    return None


def _picked_text(node: Node) -> str:
    """Return the text with which a column is compared, as in `fate == "relapse"`, or nothing if there is none."""
    is_comparison = node.is_operator("==") and [arg.kind for arg in node.args] == ["column", "text"]
    return node.args[1].text if is_comparison else ""


def _causes_by_value(formulas: Sequence[Formula], labels: Mapping[str, str]) -> dict[str, str]:
    """Return the values, such as "relapse" and "death", that name an event and the one that competes with it."""
    names = {}
    for formula in formulas:
        arguments = surv_arguments(formula.outcome) if formula.outcome.is_call("Surv") else None
        if arguments is None or arguments.event is None or arguments.competing is None:
            continue
        event, competing = unwrapped(arguments.event), unwrapped(arguments.competing)
        for cause in (event, competing):
            text = _picked_text(cause)
            if _WORD.match(text) and event.columns == competing.columns and _holds_events(cause.columns[0], labels):
                names[cause.label] = text
    return names


def _holds_events(column: str, labels: Mapping[str, str]) -> bool:
    """Return whether a column's values are events. As a cause of death, "cancer" is not the event of getting it."""
    is_named_so = set(re.split(r"[\W_]+", column.casefold())) <= _WORDS_FOR_EVENTS
    return is_named_so and not _SPEAKS_OF_KINDS.search(labels.get(column, ""))


def _distinct(labels: Mapping[str, str], used: Collection[str]) -> dict[str, str]:
    """Return the labels with the name added to any that two columns would share."""
    uses = Counter(labels.get(name, name).casefold() for name in {*used, *labels} - {ROWS})
    distinct = {}
    for name, label in labels.items():
        if label != name:
            distinct[name] = f"{label} ({name})" if uses[label.casefold()] > 1 else label
    return distinct
