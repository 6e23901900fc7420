"""JAX, which compiles a function in a fraction of a second. Only a run that needs it pays for its import.

Its settings belong to the process, so they are ours only from its first use in a user's call to the end of that call.
"""

import multiprocessing
import sys
import threading
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

from workbench.common.turns import after_fork, after_turn

_PYTENSORS_LINK = "pytensor.link.jax.dispatch"

_users_settings: dict[str, Any] = {}  # while ours stand in for them
_changing_settings = threading.Lock()


def _is_forked_worker() -> bool:
    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method() == "fork"


# A pool's worker may be the first to import this, and the fork was then too early for the hook below.
_is_forked = "jax" in sys.modules and _is_forked_worker()


def _note_fork() -> None:
    global _is_forked
    _is_forked = "jax" in sys.modules


after_fork(_note_fork)


def is_usable() -> bool:
    """A forked child has JAX's thread pools without their threads, and would wait on them for ever."""
    return not _is_forked and _processor() is not None


@cache
def _processor() -> Any:
    """JAX's CPU device. None if JAX was started without it, or if a platform that the user asks for cannot start."""
    try:
        return load_jax().devices("cpu")[0]
    except RuntimeError:
        return None


def load_jax() -> Any:
    """The module, with our settings in force."""
    import jax

    with _changing_settings:
        if not _users_settings:
            _change_settings(jax)
            after_turn(_restore_settings)
            if _PYTENSORS_LINK not in sys.modules:
                after_turn(_postpone_pytensors_setting)
    return jax


def _change_settings(jax: Any) -> None:
    ours: dict[str, Any] = {
        "jax_enable_x64": True,
        "jax_cpu_enable_async_dispatch": False,  # handing a small job to a thread costs more than the job
    }
    platforms = jax.config.jax_platforms
    if platforms and "cpu" not in platforms.split(","):
        ours["jax_platforms"] = f"{platforms},cpu"  # last, so that the user's choice stays the default
    _users_settings.update({name: jax.config.values[name] for name in ours})
    _users_settings["jax_enable_x64"] = jax.enable_x64.get_global()  # and not that of a `with` block around our call
    for name, value in ours.items():
        jax.config.update(name, value)


def _restore_settings() -> None:
    import jax

    for name, value in _users_settings.items():
        jax.config.update(name, value)
    _users_settings.clear()


def _postpone_pytensors_setting() -> None:
    """Have PyTensor set JAX's precision when the user's code first imports its link to JAX, as if we had never run.

    It does so only as that module is executed. If we were the first to import it, the setting is undone with ours, and
    the user's `pm.sample(nuts_sampler="numpyro")` would run in 32 bits without a word.
    """
    if (link := sys.modules.get(_PYTENSORS_LINK)) is None:
        return
    translate = vars(link).pop("jax_funcify")

    def on_import(name: str) -> Any:
        if name != "jax_funcify":
            raise AttributeError(f"module {_PYTENSORS_LINK!r} has no attribute {name!r}")
        if not _users_settings:
            vars(link)[name] = translate
            sys.modules["jax"].config.update("jax_enable_x64", sys.modules["pytensor"].config.floatX == "float64")
        return translate

    vars(link)["__getattr__"] = on_import


def compiled(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """For arguments like these, on one thread, so that its sums do not depend on the number of cores."""
    jax = load_jax()
    with jax.default_device(_processor()):
        executable = jax.jit(function).lower(*examples).compile({"xla_cpu_multi_thread_eigen": False})

    def call(*arguments: Any) -> Any:
        load_jax()  # a later call of the user's, such as `predict`, begins with the user's settings
        return executable(*arguments)

    return call


def footprint(function: Callable[..., Any], *examples: Any) -> int:
    """How many numbers one call handles: a measure of its time and memory that is the same on every machine."""
    steps = load_jax().make_jaxpr(function)(*examples).eqns
    return sum(max(prod(v.aval.shape) for v in (*step.invars, *step.outvars)) for step in steps) + 1
