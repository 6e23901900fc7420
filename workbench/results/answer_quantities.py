"""Choose the quantities that the answer of a hand-written model shows.

A model is seldom about its many baselines, one for each study or site, though they are often declared first. So where
there is no room for everything, those are left to the full table, and single numbers come before long arrays.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from workbench.common.words import listing
from workbench.results.records.model_results import ModelResult

MOST_QUANTITIES = 8  # in an answer; a model with more than this has many
_MOST_ARRAYS_NAMED = 3


class Selection(NamedTuple):
    """The labels that an answer shows, in order, and those that it leaves to the full table."""

    shown: list[str]
    left: list[str]


def main_labels(model: ModelResult, derived: bool) -> list[str]:
    """Return the labels of the parameters, or of the derived quantities, that have no place of their own."""
    labels = list(model.mle.derived if derived else model.mle.parameters)
    if model.posterior:
        labels.extend(model.posterior.derived if derived else model.posterior.parameters)
    elsewhere = {*model.asides, *model.asked}
    return [label for label in dict.fromkeys(labels) if label not in elsewhere]


def array_lengths(model: ModelResult) -> Counter[str]:
    """Return the length of the array that each label belongs to, which is 0 for a single number."""
    lengths = Counter(model.array_of.values())
    return Counter({label: lengths[array] for label, array in model.array_of.items()})


def select_for_answer(model: ModelResult, derived: list[str], parameters: list[str], room: int) -> Selection:
    """Return at most `room` of these labels, which are too many to show.

    Derived quantities are what the model's author asked for, so they come first, though they leave room for parameters.
    """
    labels = [*derived, *parameters]
    kept = _without_arrays_by_group(model, labels, room)
    lengths = array_lengths(model)
    derived = sorted((label for label in derived if label in kept), key=lengths.__getitem__)
    parameters = sorted((label for label in parameters if label in kept), key=lengths.__getitem__)
    room_for_derived = max(room - len(parameters), room // 2)
    shown = [*derived[:room_for_derived], *parameters][:room]
    return Selection(shown, [label for label in labels if label not in shown])


def _without_arrays_by_group(model: ModelResult, labels: list[str], room: int) -> set[str]:
    """Return the labels less the arrays with a value for each group, longest first, until the rest have room."""
    lengths = Counter(model.array_of.values())
    kept = set(labels)
    for array in sorted(model.by_group, key=lambda array: -lengths[array]):
        others = {label for label in kept if model.array_of.get(label) != array}
        if len(kept) <= room or not others:
            break
        kept = others
    return kept


def arrays_holding(model: ModelResult, labels: Iterable[str]) -> str:
    """Return a list in words of the arrays that these labels belong to. It is empty unless each belongs to one."""
    names = [model.array_of.get(label, "") for label in labels]
    return listing(dict.fromkeys(names), _MOST_ARRAYS_NAMED) if names and all(names) else ""
