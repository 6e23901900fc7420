"""How PyTensor runs the graphs that are left to it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

type Tensor = Any  # a PyTensor variable

# FAST_COMPILE would skip the rewrites that keep log(sigmoid(x)) finite.
INTERPRETER = Mode("py", RewriteDatabaseQuery(include=["canonicalize", "stabilize"]))


@contextmanager
def quietly() -> Iterator[None]:
    """Without PyMC's own notices: the verdicts say what matters of them."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def interpreting() -> Iterator[None]:
    """Within this, nothing is compiled: on a small model a compiler takes longer than the whole fit."""
    with quietly(), pytensor.config.change_flags(mode=INTERPRETER, cxx=""):
        yield


class LazyFunction:
    """A graph that becomes a function when first called, in whichever process that is."""

    def __init__(self, inputs: list[Tensor], outputs: list[Tensor], use_numba: bool = False) -> None:
        self.inputs, self.outputs, self.use_numba = inputs, outputs, use_numba
        self.function: Any = None
        self._has_run = False

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyFunction, (self.inputs, self.outputs, self.use_numba)

    def _settings(self) -> AbstractContextManager[None]:
        return quietly() if self.use_numba else interpreting()

    def prepare(self) -> None:
        """Compiling reseeds any random streams, so whoever seeds them does this first."""
        if self.function is None:
            with self._settings():
                mode = "NUMBA" if self.use_numba else INTERPRETER
                self.function = pm.compile(self.inputs, self.outputs, mode=mode, on_unused_input="ignore")

    def __call__(self, *values: Any) -> Any:
        if self._has_run:
            return self.function(*values)
        self.prepare()
        with self._settings():  # an inner graph is compiled during the first call
            found = self.function(*values)
        self._has_run = True
        return found
