"""Set how PyTensor runs the graphs that are left to it: quietly, and as a rule without a compiler.

On a small model, compiling a function takes longer than the whole fit. So graphs are interpreted in Python, and only
those that repay it are compiled with Numba.
"""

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

# PyTensor's own FAST_COMPILE mode would skip the rewrites that keep log(sigmoid(x)) finite.
INTERPRETER = Mode("py", RewriteDatabaseQuery(include=["canonicalize", "stabilize"]))


@contextmanager
def quietly() -> Iterator[None]:
    """Silence PyMC's notices and all warnings. The verdicts of a fit say what matters of them."""
    logger = logging.getLogger("pymc")
    previous_threshold = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_threshold)


@contextmanager
def interpreting() -> Iterator[None]:
    """Make PyTensor and PyMC work quietly, and interpret whatever they would compile."""
    with quietly(), pytensor.config.change_flags(mode=INTERPRETER, cxx=""):
        yield


class LazyFunction:
    """A graph that becomes a function when it is first called, in whichever process that happens.

    A call takes a value for each input, and returns a list with a value for each output.
    """

    def __init__(self, inputs: list[Tensor], outputs: list[Tensor], use_numba: bool = False) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.use_numba = use_numba
        self.function: Any = None
        self._has_run = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the graph alone, and not the function."""
        return LazyFunction, (self.inputs, self.outputs, self.use_numba)

    def _settings(self) -> AbstractContextManager[None]:
        return quietly() if self.use_numba else interpreting()

    def prepare(self) -> None:
        """Make the function now. That reseeds its random streams, so call this before seeding them."""
        if self.function is None:
            with self._settings():
                mode = "NUMBA" if self.use_numba else INTERPRETER
                self.function = pm.compile(self.inputs, self.outputs, mode=mode, on_unused_input="ignore")

    def __call__(self, *values: Any) -> Any:
        if self._has_run:
            return self.function(*values)
        self.prepare()
        with self._settings():  # An inner graph, such as a loop's, is compiled during the first call.
            results = self.function(*values)
        self._has_run = True
        return results
