"""JAX, which compiles a function in a fraction of a second. Only a run that needs it pays for its import."""

import sys
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

from workbench.turns import after_fork

_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = "jax" in sys.modules


after_fork(_note_fork)


def is_usable() -> bool:
    """A forked child has JAX's thread pools without their threads, and would wait on them for ever."""
    return not _is_forked


@cache
def load_jax() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # handing a small job to a thread costs more than the job
    return jax


def compiled(function: Callable[..., Any], *examples: Any) -> Any:
    """For arguments like these, on one thread, so that its sums do not depend on the number of cores."""
    jax = load_jax()
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(function).lower(*examples).compile({"xla_cpu_multi_thread_eigen": False})


def footprint(function: Callable[..., Any], *examples: Any) -> int:
    """How many numbers one call handles: a measure of its time and memory that is the same on every machine."""
    steps = load_jax().make_jaxpr(function)(*examples).eqns
    return sum(max(prod(v.aval.shape) for v in (*step.invars, *step.outvars)) for step in steps) + 1
