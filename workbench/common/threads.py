"""This module shares work among the cores in such a way that no result depends on how many there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from workbench.common.turns import after_fork

_this_thread = threading.local()


def cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):  # macOS and Windows lack it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), initializer=_join_pool)


def _join_pool() -> None:
    np.seterr(all="ignore")  # which is set for each thread
    _this_thread.is_in_pool = True


after_fork(_thread_pool.cache_clear)  # a child inherits the pool without its threads


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Return `work` of each item, done in threads. The results keep the items' order, so their sum is repeatable."""
    # The threads of the pool cannot wait for it, or none would be left to do the work.
    if len(items) < 2 or getattr(_this_thread, "is_in_pool", False):
        return map(work, items)
    return _thread_pool().map(work, items)


@cache
def _blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # its BLAS is another library than NumPy's, and must be loaded to be found

    return ThreadpoolController()


@contextmanager
def repeatable_numerics() -> Iterator[None]:
    """Run numerical work with one BLAS thread, so that sums are repeatable, and without floating-point warnings.

    Those warnings would be noise, since searches step outside a function's domain on purpose.
    """
    with _blas_controller().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield
