"""This module loads JAX, and compiles functions with it in a fraction of a second.

JAX is imported on first use, so that only a run that needs it pays for that. Its settings belong to the whole process,
which may be a user's own session. So ours are in force only from its first use in a user's call to the end of that
call, when the user's are put back.
"""

import multiprocessing
import sys
import threading
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

from workbench.common.turns import after_fork, after_turn

_PYTENSORS_LINK = "pytensor.link.jax.dispatch"  # the module that translates its graphs to JAX

_users_settings: dict[str, Any] = {}  # not empty exactly while ours are in force
_settings_lock = threading.Lock()


def _is_forked_worker() -> bool:
    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method() == "fork"


# A pool's worker may be the first to import this, and the fork was then too early for the hook below.
_has_inherited_jax = "jax" in sys.modules and _is_forked_worker()


def _note_fork() -> None:
    global _has_inherited_jax
    _has_inherited_jax = "jax" in sys.modules


after_fork(_note_fork)


def is_usable() -> bool:
    """Return whether JAX can run on the CPU in this process.

    It cannot in a child that was forked after JAX was loaded, which has JAX's thread pools without their threads, and
    would wait on them for ever.
    """
    return not _has_inherited_jax and _cpu_device() is not None


@cache
def _cpu_device() -> Any:
    """Return JAX's CPU device, or None if JAX was started without it or a platform of the user's cannot start."""
    try:
        return load_jax().devices("cpu")[0]
    except RuntimeError:
        return None


def load_jax() -> Any:
    """Return the `jax` module, with our settings in force."""
    import jax

    with _settings_lock:
        if not _users_settings:
            _change_settings(jax)
            after_turn(_restore_settings)
            if _PYTENSORS_LINK not in sys.modules:
                after_turn(_postpone_pytensors_setting)
    return jax


def _change_settings(jax: Any) -> None:
    """Remember the user's settings, and put ours in their place."""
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
    link = sys.modules.get(_PYTENSORS_LINK)
    if link is None:
        return
    # With its main function hidden, the next import of that function goes through the module's `__getattr__`.
    jax_funcify = vars(link).pop("jax_funcify")

    def on_import(name: str) -> Any:
        if name != "jax_funcify":
            raise AttributeError(f"module {_PYTENSORS_LINK!r} has no attribute {name!r}")
        if not _users_settings:
            vars(link)[name] = jax_funcify
            uses_64_bits = sys.modules["pytensor"].config.floatX == "float64"
            sys.modules["jax"].config.update("jax_enable_x64", uses_64_bits)
        return jax_funcify

    vars(link)["__getattr__"] = on_import


def compiled(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Return a function compiled for arguments with the shapes and types of `examples`.

    It runs on one thread of the CPU, so that its sums do not depend on the number of cores.
    """
    jax = load_jax()
    with jax.default_device(_cpu_device()):
        executable = jax.jit(function).lower(*examples).compile({"xla_cpu_multi_thread_eigen": False})

    def call(*arguments: Any) -> Any:
        load_jax()  # a later call of the user's, such as `predict`, begins with the user's settings
        return executable(*arguments)

    return call


def footprint(function: Callable[..., Any], *examples: Any) -> int:
    """Return about how many numbers one call handles, on arguments like `examples`.

    Each operation counts for its largest array. This measures time and memory in the same way on every machine.
    """
    total = 1
    for operation in load_jax().make_jaxpr(function)(*examples).eqns:
        total += max(prod(variable.aval.shape) for variable in (*operation.invars, *operation.outvars))
    return total
