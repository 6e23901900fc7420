"""Put numbers in place of the labels of groups and strata, wherever a record holds one.

The numbers go from the lowest effect to the highest. So they follow from figures that are passed on in any case, and
say nothing of the labels. A seeded shuffle could be undone by anyone who can guess the labels.

`sharing.concealment` decides which labels are numbered.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from workbench.common.errors import suggestion
from workbench.results.records.base import Record, updated
from workbench.results.records.model_results import ModelResult
from workbench.results.records.private import Key

MOST_NAMED = 10  # strata, or labels in a column of a study's table

_UNKNOWN = "#?"  # for a stratum of a model that has no estimates
_NUMBER = re.compile(r"(?:\[|\[T\.|level=')#(\d+)")  # in a name, or in a record's repr
# In these fields, an item's position would tell its label's place in the alphabet. Nothing else depends on their order.
_REORDERED_FIELDS = ("coefficients", "contrasts", "curves", "live_priors", "equations", "args")


class _Figures(NamedTuple):
    """A name that may hold a label, and the figures by which that label would be ranked."""

    name: str
    values: tuple[float | None, ...]


def _as_typed(name: str) -> str:
    """Return a pattern for a name in any spelling that --derive accepts, since its text is saved as it was typed.

    There a space may be any white space, and an accent may be a character of its own.
    """
    spellings = dict.fromkeys([name, unicodedata.normalize("NFD", name)])
    patterns = [r"\s+".join(map(re.escape, re.split(" +", spelling))) for spelling in spellings]
    return f"(?:{'|'.join(patterns)})"


class Labels:
    """The labels of one grouping, as in 1|ward[north], or of one set of strata, as in shape_strata(ward)[T.north]."""

    def __init__(self, name: str, are_strata: bool, models: Iterable[ModelResult]) -> None:
        self.name = name
        self.are_strata = are_strata
        self._models = list(models)
        if are_strata:
            self._before_label = re.compile(rf"{_as_typed(name)}\[(?:T\.)?")
        else:
            in_pymc = name.replace("/", "∕").replace("::", ":").rstrip(":_")  # as the builder must spell it
            self._before_label = re.compile(rf"\|{_as_typed(in_pymc)}[:_]*(?:_z)?'*\[")

    @cached_property
    def numbers(self) -> dict[str, str]:
        """Each label's number, as "#3". A stratum that is a reference comes first."""
        figures: dict[str, list[float]] = {}
        for name, values in self._named_figures():
            opening = self._before_label.search(name)
            if opening and name.endswith("]"):
                label = name[opening.end() : -1]
                figures.setdefault(label, []).extend(value or 0.0 for value in values)
        ranked = dict.fromkeys([*self._references(), *sorted(figures, key=figures.__getitem__)])
        return {label: f"#{number}" for number, label in enumerate(ranked, 1)}

    def _references(self) -> list[str]:
        """Return the reference stratum of each model that has one."""
        if not self.are_strata:
            return []
        references = [model.regression.references.get(self.name) for model in self._models if model.regression]
        return [label for label in references if label is not None]

    def _named_figures(self) -> Iterator[_Figures]:
        for model in self._models:
            for effects in (model.groups or {}).values():
                for name, effect in effects.items():
                    yield _Figures(name, (effect.mode, effect.unpooled))
            for name, estimate in model.mle.parameters.items():
                yield _Figures(name, (estimate.estimate,))
            if model.posterior:
                for name, summary in (model.posterior.parameters | model.posterior.derived).items():
                    yield _Figures(name, (summary.mean,))
            if model.regression:
                for name in model.regression.parameters:
                    yield _Figures(name, ())

    def number_of(self, label: str) -> str:
        """Return a label's number, or "#?" if it has none."""
        return self.numbers.get(label, _UNKNOWN)

    def numbered(self, text: str) -> str:
        """Return a text with a number in place of the label in each name that it holds."""
        pieces = []
        position = 0
        while opening := self._before_label.search(text, position):
            label = self._label_at(text, opening.end())
            pieces += [text[position : opening.end()], self.number_of(label)]
            position = opening.end() + len(label)
        return "".join([*pieces, text[position:]])

    def _label_at(self, text: str, start: int) -> str:
        """Return the label that starts there. A label may hold a bracket itself, so the longest known one is taken."""
        rest = text[start:]
        candidates = [rest[: bracket.start()] for bracket in re.finditer(r"\]", rest)]
        known = [label for label in candidates if label in self.numbers]
        if known:
            return known[-1]
        return candidates[0] if candidates else rest


class Numbering:
    """The numbers of all the private labels of a run."""

    def __init__(self, label_sets: Collection[Labels]) -> None:
        self._label_sets = label_sets
        self.strata = {labels.name: labels for labels in label_sets if labels.are_strata}

    @property
    def key(self) -> Key:
        """The label behind each number, by the name of its grouping or strata."""
        return {
            labels.name: {number: label for label, number in labels.numbers.items()}
            for labels in self._label_sets
            if labels.numbers
        }

    def applied[R: Record](self, record: R) -> R:
        """Return a record with numbers for labels throughout, in all the records, names and sentences that it holds."""
        return self._numbered_record(record) if self._label_sets else record

    def _numbered_record[R: Record](self, record: R) -> R:
        fields = {name: self._numbered_value(getattr(record, name)) for name in record.model_fields_set}
        # A contrast, or a part of a coefficient, holds its labels bare, beside the name of their variable.
        if strata := self.strata.get(fields.get("variable", "")):
            for name in ("level", "reference"):
                if fields.get(name) is not None:
                    fields[name] = strata.number_of(fields[name])
        for name in fields.keys() & _REORDERED_FIELDS:
            fields[name] = tuple(in_order_of_numbers(fields[name]))
        if "references" in fields:
            fields["references"] = {
                variable: self.strata[variable].number_of(level) if variable in self.strata else level
                for variable, level in fields["references"].items()
            }
        return updated(record, **fields)

    def _numbered_value(self, value: Any) -> Any:
        if isinstance(value, Record):
            return self._numbered_record(value)
        if isinstance(value, str) and "[" in value:
            for labels in self._label_sets:
                value = labels.numbered(value)
            return value
        if isinstance(value, dict):
            entries = {self._numbered_value(key): self._numbered_value(item) for key, item in value.items()}
            return {key: entries[key] for key in in_order_of_numbers(entries)}
        # A series of numbers holds no label, and may be long.
        if isinstance(value, tuple) and value and not isinstance(value[0], float):
            return tuple(map(self._numbered_value, value))
        return value


def is_numbered_name(name: str) -> bool:
    """Return whether a parameter's name holds a number in place of a label."""
    return _NUMBER.search(name) is not None


def hint_for_unknown(name: str, known: Iterable[str]) -> str:
    """Return a sentence, after a space, for a parameter's name that no model has. It may be empty.

    The nearest spelling of a numbered name would be another stratum's, so none is suggested.
    """
    if is_numbered_name(name):
        return " The number after # stands for a label. Write the label, which the run's private.json gives."
    return suggestion(name, known)


def with_labels(name: str, key: Key) -> str:
    """Return a parameter's name as it was before its strata were numbered, as far as the key tells."""
    for strata, labels in key.items():
        if match := re.search(rf"{re.escape(strata)}\[(?:T\.)?(#\d+)\]", name):
            name = name[: match.start(1)] + labels.get(match[1], match[1]) + name[match.end(1) :]
    return name


def in_order_of_numbers(items: Iterable[Any]) -> list[Any]:
    """Return the items with those that hold a number sorted among their own places, each variable's together."""
    ordered = list(items)
    variables: dict[str, int] = {}  # numbered as they first occur
    rank_by_position: dict[int, tuple[int, int]] = {}
    for position, item in enumerate(ordered):
        is_name = isinstance(item, str)
        if number := _NUMBER.search(item if is_name else repr(item)):
            variable = item[: number.start()] if is_name else ""
            rank_by_position[position] = (variables.setdefault(variable, len(variables)), int(number[1]))
    by_rank = [ordered[position] for position in sorted(rank_by_position, key=rank_by_position.__getitem__)]
    for position, item in zip(rank_by_position, by_rank, strict=True):
        ordered[position] = item
    return ordered
