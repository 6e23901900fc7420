"""What to compute, and how. The command line and the Python functions share these."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from workbench.common.errors import InputError
from workbench.size_limits import MAX_MODELS

DEFAULT_SEED = 2015
_RANGES = {"validate": (10, 100_000), "simulate": (10, 100_000), "jobs": (1, 256), "draws": (100, 100_000)}


@dataclass(frozen=True)
class Options:
    sample: bool = True
    profile: bool = True
    seed: int = DEFAULT_SEED
    level: float = 0.95
    optimizer: str | None = None
    sampler: str = "auto"
    validate: int | None = None
    simulate: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    integration: str | None = None
    draws: int | None = None
    target_accept: float | None = None
    derive: str | Sequence[str] | Mapping[str, str] | None = None
    robust: bool = False
    cluster: Any = None  # a column's or a pm.Data's name; for a hand-written model, also a label for each row
    name_groups: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, python_scalar(getattr(self, field.name)))
        if not isinstance(self.robust, bool):
            raise InputError(f"robust must be True or False. It is {self.robust!r}. For clusters, use cluster=.")
        for name in ("sample", "profile", "name_groups"):
            object.__setattr__(self, name, truth_of(getattr(self, name), name))
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise InputError(f"The level must lie between 0 and 1, as 0.95 does. It is {self.level}.")
        _check_whole("seed", self.seed, 0, 2**63 - 1)
        if self.target_accept is not None and not (isinstance(self.target_accept, Real) and 0 < self.target_accept < 1):
            raise InputError(
                f"The target acceptance rate must lie between 0 and 1, as 0.95 does. It is {self.target_accept}."
            )
        for name, (least, most) in _RANGES.items():
            if getattr(self, name) is not None:
                _check_whole(name, getattr(self, name), least, most)
        if self.jobs and self.scheduler:
            raise InputError(
                "--jobs sets the workers on this machine, and --scheduler uses a cluster's. Give one of them."
            )
        if self.sampler not in ("auto", "nuts"):
            raise InputError(f"There is no sampler called {self.sampler}. Choose auto or nuts.")
        if self.integration not in (None, "laplace"):
            raise InputError(f"There is no integration method called {self.integration}. Choose laplace.")


def python_scalar(value: Any) -> Any:
    """A NumPy scalar, or an array of no dimensions, as Python's own. Any other value is returned as it is."""
    if getattr(value, "ndim", None) != 0 or not hasattr(value, "item"):
        return value
    if isinstance(value.item(), float):
        return float(str(value))  # a 32-bit 0.9 is 0.9, and not 0.899999976
    return value.item()


def truth_of(given: object, name: str) -> bool:
    value = python_scalar(given)
    if not isinstance(value, int) or value not in (0, 1):
        raise InputError(f"{name} must be True or False. It is {value!r}.")
    return bool(value)


def texts_of(given: object, name: str, example: str) -> list[str]:
    """An option that may be one text, several, or a dictionary whose items are written key=value."""
    if isinstance(given, Mapping):
        return [str(key) if value is None else f"{key}={_written(value)}" for key, value in given.items()]
    texts = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"{name} must be a text such as {example}, a list of them, or a dictionary.")
    return list(texts)


def _written(value: object) -> str:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    return ",".join('"{}"'.format(str(item).replace('"', '""')) for item in value)


def _check_whole(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}. It is {value}.")


def check_model_count(count: int) -> None:
    if count > MAX_MODELS:
        raise InputError(f"There are {count:,} models, and the limit is {MAX_MODELS}. Split them into several runs.")
