"""This module makes calls from several of a user's threads take turns.

PyTensor's and JAX's configuration, the warnings filters, a logger's level, BLAS's threads and Matplotlib's settings
belong to the whole process. Both we and those libraries change them and put them back, which is sound only if the
changes nest. So one lock is held for the whole of each public call, which is that call's "turn".
"""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps

_lock = threading.RLock()
_open_turns: list[ExitStack] = []  # the clean-ups of each public call in progress, the outermost first


def in_turn[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that users call, so that it waits until no other thread is in such a call.

    The threads that work for a call are within its turn. They must not call a decorated function, or they would wait
    for ever.
    """

    @wraps(function)
    def call_in_turn(*args: P.args, **kwargs: P.kwargs) -> R:
        with _lock, ExitStack() as cleanups:
            _open_turns.append(cleanups)
            cleanups.callback(_open_turns.remove, cleanups)
            return function(*args, **kwargs)

    return call_in_turn


def after_turn(undo: Callable[[], None]) -> None:
    """Have `undo` run when the user's outermost call returns.

    Outside any turn it is never run: the command and its workers own their processes, and need undo nothing.
    """
    if _open_turns:
        _open_turns[0].callback(undo)


def after_fork(reset: Callable[[], None]) -> None:
    """Have `reset` run in each forked child, which has its parent's locks and pools but none of its other threads."""
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=reset)


def _forget_parents_turns() -> None:
    global _lock, _open_turns
    _lock = threading.RLock()
    _open_turns = []


after_fork(_forget_parents_turns)
