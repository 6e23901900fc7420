"""Calls from several threads take turns.

PyTensor's configuration, the warnings filters, a logger's level, BLAS's threads and Matplotlib's settings belong to the
whole process. Both we and those libraries change them and put them back, which is sound only if the changes nest.
"""

import os
import threading
from collections.abc import Callable
from functools import wraps

_turn = threading.RLock()


def in_turn[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For what users call. The threads that work for such a call are within its turn, and must not wait for one."""

    @wraps(function)
    def waiting(*args: P.args, **kwargs: P.kwargs) -> R:
        with _turn:
            return function(*args, **kwargs)

    return waiting


def after_fork(reset: Callable[[], None]) -> None:
    """Run this in each forked child, which has its parent's locks and pools and none of its other threads."""
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=reset)


def _free_the_turn() -> None:
    global _turn
    _turn = threading.RLock()


after_fork(_free_the_turn)
