"""Numbers in place of the labels of groups and strata, wherever a record holds one.

They go from the lowest effect to the highest. So they follow from figures that are passed on in any case, and say
nothing of the labels. A seeded shuffle could be undone by anyone who can guess the labels.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from workbench.results.records.base import Record, updated
from workbench.results.records.private import Key
from workbench.results.records.run_results import ModelResult

_UNKNOWN = "#?"  # for a stratum of a model that has no estimates
_NUMBER = re.compile(r"(?:\[|\[T\.|level=')#(\d+)")  # in a name, or in a record's repr
# In these, position would tell a label's place in the alphabet. Nothing else depends on their order.
_REORDERED = ("coefficients", "contrasts", "curves", "live_priors", "equations", "args")

MOST_NAMED = 10  # strata, or labels in a column of a study's table


class Labels:
    """Of one grouping, as in 1|ward[north], or of one variable of strata, as in shape_strata(ward)[T.north]."""

    def __init__(self, name: str, are_strata: bool, models: Iterable[ModelResult]) -> None:
        self.name, self.are_strata, self._models = name, are_strata, list(models)
        if are_strata:
            self._opening = re.compile(rf"{re.escape(name)}\[(?:T\.)?")
        else:
            in_pymc = name.replace("/", "∕").replace("::", ":").rstrip(":_")  # as the builder must spell it
            self._opening = re.compile(rf"\|{re.escape(in_pymc)}[:_]*(?:_z)?'*\[")

    @cached_property
    def numbers(self) -> dict[str, str]:
        """By label. A stratum that is the reference comes first."""
        figures: dict[str, list[float]] = {}
        for name, values in self._effects():
            if (opening := self._opening.search(name)) and name.endswith("]"):
                figures.setdefault(name[opening.end() : -1], []).extend(value or 0.0 for value in values)
        references = (model.regression.references.get(self.name) for model in self._models if model.regression)
        first = [label for label in references if label is not None and self.are_strata]
        ranked = dict.fromkeys([*first, *sorted(figures, key=figures.__getitem__)])
        return {label: f"#{number}" for number, label in enumerate(ranked, 1)}

    def _effects(self) -> Iterator[tuple[str, tuple[float | None, ...]]]:
        """Every name that may hold a label, with its figures."""
        for model in self._models:
            for effects in (model.groups or {}).values():
                yield from ((name, (effect.mode, effect.unpooled)) for name, effect in effects.items())
            yield from ((name, (estimate.estimate,)) for name, estimate in model.mle.parameters.items())
            if posterior := model.posterior:
                yield from ((name, (own.mean,)) for name, own in (posterior.parameters | posterior.derived).items())
            if model.regression:
                yield from ((name, ()) for name in model.regression.parameters)

    def number_of(self, label: str) -> str:
        return self.numbers.get(label, _UNKNOWN)

    def numbered(self, text: str) -> str:
        pieces, position = [], 0
        while opening := self._opening.search(text, position):
            label = self._label_at(text, opening.end())
            pieces += [text[position : opening.end()], self.number_of(label)]
            position = opening.end() + len(label)
        return "".join([*pieces, text[position:]])

    def _label_at(self, text: str, start: int) -> str:
        """The longest that is known, since a label may hold a bracket itself."""
        candidates = [text[start : start + bracket.start()] for bracket in re.finditer(r"\]", text[start:])]
        known = [label for label in candidates if label in self.numbers]
        if known:
            return known[-1]
        return candidates[0] if candidates else text[start:]


class Numbering:
    def __init__(self, labels: Collection[Labels]) -> None:
        self._labels = labels
        self.strata = {own.name: own for own in labels if own.are_strata}

    @property
    def key(self) -> Key:
        used = (own for own in self._labels if own.numbers)
        return {own.name: {number: label for label, number in own.numbers.items()} for own in used}

    def applied[R: Record](self, record: R) -> R:
        return self._record(record) if self._labels else record

    def _record[R: Record](self, record: R) -> R:
        fields = {name: self._value(getattr(record, name)) for name in record.model_fields_set}
        if strata := self.strata.get(fields.get("variable", "")):  # a contrast, or a part of a coefficient
            bare = (name for name in ("level", "reference") if fields.get(name) is not None)
            fields |= {name: strata.number_of(fields[name]) for name in bare}
        for name in fields.keys() & _REORDERED:
            fields[name] = tuple(_in_order_of_numbers(fields[name]))
        if "references" in fields:
            fields["references"] = {
                variable: self.strata[variable].number_of(level) if variable in self.strata else level
                for variable, level in fields["references"].items()
            }
        return updated(record, **fields)

    def _value(self, value: Any) -> Any:
        if isinstance(value, Record):
            return self._record(value)
        if isinstance(value, str) and "[" in value:
            for labels in self._labels:
                value = labels.numbered(value)
        elif isinstance(value, dict):
            entries = {self._value(key): self._value(item) for key, item in value.items()}
            return {key: entries[key] for key in _in_order_of_numbers(entries)}
        elif isinstance(value, tuple) and value and not isinstance(value[0], float):
            return tuple(map(self._value, value))
        return value


def _in_order_of_numbers(items: Iterable[Any]) -> list[Any]:
    """Those that hold a number change places among themselves, each variable's together. The others stay."""
    items, variables, ranks = list(items), dict[str, int](), dict[int, tuple[int, int]]()
    for position, item in enumerate(items):
        if number := _NUMBER.search(item if isinstance(item, str) else repr(item)):
            variable = item[: number.start()] if isinstance(item, str) else ""
            ranks[position] = variables.setdefault(variable, len(variables)), int(number[1])
    moved = (items[position] for position in sorted(ranks, key=ranks.__getitem__))
    return [next(moved) if position in ranks else item for position, item in enumerate(items)]
