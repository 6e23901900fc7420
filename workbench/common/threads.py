"""Blocks of rows, shared among the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from workbench.common.turns import after_fork


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), initializer=lambda: np.seterr(all="ignore"))


after_fork(_pool.cache_clear)  # a child inherits the pool without its threads


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Results in the order of the items, so that their sum does not depend on the number of cores."""
    return map(work, items) if len(items) < 2 else _pool().map(work, items)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # its BLAS is another library than NumPy's, and must be loaded to be found

    return ThreadpoolController()


@contextmanager
def numerics() -> Iterator[None]:
    """One BLAS thread, for repeatable sums; and no warnings, since searches step outside the range on purpose."""
    with _libraries().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield
