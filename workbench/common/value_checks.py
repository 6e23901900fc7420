"""Checks of the values that a user gives to options.

A check takes the value and the option's name. It returns the value in its standard form, or raises an `InputError`.
A check with bounds or choices is an object, so that a form can read them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from workbench.common.errors import InputError

type Check = Callable[[object, str], object]


def python_scalar(value: Any) -> Any:
    """Return a NumPy scalar, or an array of no dimensions, as Python's own. Any other value is returned as it is."""
    if getattr(value, "ndim", None) != 0 or not hasattr(value, "item"):
        return value
    if isinstance(value.item(), float):
        return float(str(value))  # a 32-bit 0.9 is 0.9, and not 0.899999976
    return value.item()


def truth_of(given: object, name: str) -> bool:
    """Return True or False, which may be given as 1 or 0."""
    value = python_scalar(given)
    if not isinstance(value, int) or value not in (0, 1):
        raise InputError(f"{name} must be True or False. It is {value!r}.")
    return bool(value)


@dataclass(frozen=True)
class WholeNumber:
    """A whole number within bounds, both of which are allowed."""

    least: int
    most: int

    def __call__(self, value: object, name: str) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not self.least <= int(value) <= self.most:
            raise InputError(f"{name} must be a whole number from {self.least:,} to {self.most:,}. It is {value}.")
        return int(value)


@dataclass(frozen=True)
class Probability:
    """A number strictly between 0 and 1."""

    noun: str  # what a refusal calls it

    def __call__(self, value: object, name: str) -> float:
        if not isinstance(value, Real) or not 0 < float(value) < 1:
            raise InputError(f"The {self.noun} must lie between 0 and 1, as 0.95 does. It is {value}.")
        return float(value)


@dataclass(frozen=True)
class OneOf:
    """One of a few words."""

    choices: tuple[str, ...]
    noun: str  # what a refusal calls it

    def __call__(self, value: object, name: str) -> object:
        if value not in self.choices:
            raise InputError(f"There is no {self.noun} called {value}. Choose {' or '.join(self.choices)}.")
        return value


@dataclass(frozen=True)
class Texts:
    """One text, several, or a dictionary, as `texts_of` reads them."""

    example: str

    def __call__(self, value: object, name: str) -> tuple[str, ...]:
        return tuple(texts_of(value, name, self.example))


def texts_of(given: object, name: str, example: str) -> list[str]:
    """Return a list of texts from none, one or several, or from a dictionary, whose items are written key=value."""
    if given is None:
        return []
    if isinstance(given, str):
        return [given]
    if isinstance(given, Mapping):
        return [str(key) if value is None else f"{key}={_as_typed(value)}" for key, value in given.items()]
    if not isinstance(given, list | tuple) or not all(isinstance(text, str) for text in given):
        raise InputError(f"{name} must be a text such as {example}, a list of them, or a dictionary.")
    return list(given)


def _as_typed(value: object) -> str:
    """Return a value as it would be typed in a command, where several are quoted and joined by commas."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    return ",".join('"{}"'.format(str(item).replace('"', '""')) for item in value)


def names_of(given: object, name: str) -> tuple[str, ...]:
    """Return a tuple of names from none, one or several."""
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(map(str, given))


def texts_by_name(given: object, name: str) -> dict[str, str]:
    """Return a dictionary of texts, which is empty for None or an empty list."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dictionary that gives a text for each name.")
    return {str(key): str(value) for key, value in given.items()}


def one_column(given: object, name: str) -> str:
    """Return the name of a column. Whether the table has it is checked when the table is at hand."""
    if not isinstance(given, str):
        raise InputError(f"With formulas, {name} takes the name of one column of the table.")
    return given


def column_names(given: object, name: str) -> tuple[str, ...]:
    """Return the names of none, one or several columns."""
    if given is None:
        return ()
    names = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, str) for each in names):
        raise InputError(f"{name} takes the name of a column of the table, or a list of such names.")
    return tuple(map(str, names))


def one_list_of_terms(given: object, name: str) -> str:
    """Return the text of the right side of a formula. It is read when the table is at hand."""
    if not isinstance(given, str) or not given.strip():
        raise InputError(f'{name} takes terms as a text, such as "age + sex".')
    return given


def one_condition(given: object, name: str) -> str:
    """Return the text of a condition on a table's rows. It is read when the table is at hand."""
    if not isinstance(given, str):
        raise InputError(f'{name} takes a condition as a text, such as "age >= 18".')
    return given
