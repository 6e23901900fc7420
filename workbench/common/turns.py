"""Calls from several threads take turns.

PyTensor's and JAX's configuration, the warnings filters, a logger's level, BLAS's threads and Matplotlib's settings
belong to the whole process. Both we and those libraries change them and put them back, which is sound only if the
changes nest.
"""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps

_turn = threading.RLock()
_open_turns: list[ExitStack] = []  # the outermost first


def in_turn[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For what users call. The threads that work for such a call are within its turn, and must not wait for one."""

    @wraps(function)
    def waiting(*args: P.args, **kwargs: P.kwargs) -> R:
        with _turn, ExitStack() as undoings:
            _open_turns.append(undoings)
            undoings.callback(_open_turns.remove, undoings)
            return function(*args, **kwargs)

    return waiting


def after_turn(undo: Callable[[], None]) -> None:
    """Run this when the user's call returns. The command and its workers own their processes, and undo nothing."""
    if _open_turns:
        _open_turns[0].callback(undo)


def after_fork(reset: Callable[[], None]) -> None:
    """Run this in each forked child, which has its parent's locks and pools and none of its other threads."""
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=reset)


def _free_the_turn() -> None:
    global _turn, _open_turns
    _turn, _open_turns = threading.RLock(), []


after_fork(_free_the_turn)
