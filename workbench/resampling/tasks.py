"""Run a job's replicates in batches, or the same work on each part of a table, on this machine or on a cluster.

A replicate's random stream depends on its number alone, and a batch's size on the job alone. So the numbers are the
same on one core, on several, and on a cluster.
"""

import gc
import hashlib
import multiprocessing
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Protocol

import cloudpickle
import dask
import numpy as np
from dask.callbacks import Callback

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.threads import cores, repeatable_numerics
from workbench.common.turns import after_fork

_WORTH_PROCESSES = 8.0  # seconds of work, below which starting processes costs more than they save
_PATIENCE = 20  # seconds for which a cluster may have no worker; the other waits are in proportion to it
_LEAST_THREADS = 4  # that a cluster is taken to have, since workers may yet join it
_POLLING = 0.1  # seconds between looks at a cluster's tasks

_LOCAL = "local"  # the token of a job that stays in this process, and so is never pickled

_loaded: dict[str, Any] = {}  # in a worker, the job that it last unpickled, by its token
_one_at_a_time = threading.Lock()  # a PyTensor function keeps its own storage, so threads cannot share it


def _start_afresh() -> None:
    """Reset a forked child, which lacks any thread that held the lock and has that thread's job half done."""
    global _one_at_a_time
    _one_at_a_time = threading.Lock()
    _loaded.clear()


after_fork(_start_afresh)


class Job(Protocol):
    """Work that is repeated for numbered replicates. It is pickled to reach other processes."""

    @property
    def batch_size(self) -> int:
        """Return how many replicates make one task."""

    @property
    def is_all_numpy(self) -> bool:
        """Return whether it calls no PyTensor function, so that threads can share it and mostly run side by side."""

    def __call__(self, replicates: range) -> Array:
        """Return a row of results for each replicate."""


def _run_batch(job: Job | bytes, token: str, start: int, stop: int) -> Array:
    """Run the replicates from `start` up to `stop`. This is the task that Dask calls."""
    if isinstance(job, bytes):
        job = _unpickled(job, token)
    may_share = job.is_all_numpy and token == _LOCAL
    with nullcontext() if may_share else _one_at_a_time, repeatable_numerics():
        return job(range(start, stop))


def _work_on(work: Callable[[Any], Any] | bytes, token: str, item: Any) -> Any:
    if isinstance(work, bytes):
        work = _unpickled(work, token)
    with repeatable_numerics():
        return work(item)


def _work_on_pickled(work: bytes, token: str, item: bytes) -> Any:
    return _work_on(work, token, cloudpickle.loads(item))


def _unpickled(payload: bytes, token: str) -> Any:
    """Return the job, which a worker unpickles only once, so that it keeps whatever it has compiled."""
    with _one_at_a_time:
        if token not in _loaded:
            _loaded.clear()
            _loaded[token] = cloudpickle.loads(payload)
        return _loaded[token]


def _tasks(job: Job, batches: list[range], in_process: bool) -> list[Any]:
    """Return a Dask task for each batch. They share one copy of the job, pickled unless it stays in this process."""
    payload: Job | bytes = job
    token = _LOCAL
    if not in_process:
        pickled = cloudpickle.dumps(job)
        payload = pickled
        token = hashlib.sha256(pickled).hexdigest()
    shared = dask.delayed(payload, name=f"job-{token}", traverse=False)
    return [dask.delayed(_run_batch)(shared, token, batch.start, batch.stop) for batch in batches]


class Workers:
    """Runs jobs. Nothing is started, and no port is opened, until a job is long enough to need it.

    Parameters
    ----------
    jobs
        The number of local workers. With None, every core is used, and processes only where they save time.
    client
        The Dask client of a cluster that is to do the work instead, or None.
    """

    def __init__(self, jobs: int | None, client: Any) -> None:
        self.jobs = jobs
        self.client = client
        self._processes: Any = None

    def run(self, job: Job, count: int, advance: Callable[[int], None]) -> Array:
        """Return the results of so many replicates, in order. `advance` is told the size of each finished batch.

        Raises
        ------
        InputError
            If a cluster cannot do the work.
        """
        batches = [range(start, min(start + job.batch_size, count)) for start in range(0, count, job.batch_size)]
        if self.client is not None:
            return np.concatenate(self._on_cluster(_tasks(job, batches, in_process=False), advance))
        # A worker of the user's own multiprocessing.Pool is a daemon, which may start no process.
        in_process = self._local_workers == 1 or multiprocessing.current_process().daemon
        done: list[Array] = []
        if self.jobs is None:
            done, seconds_each = _timed_first_batches(job, batches, advance)
            batches = batches[len(done) :]
            in_process |= seconds_each * len(batches) < _WORTH_PROCESSES
        return np.concatenate([*done, *self._on_this_machine(job, batches, in_process, advance)])

    def each[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield `work` of each item, in order. It must be safe in threads. Few results are in memory at a time.

        Raises
        ------
        InputError
            If the work does, or a cluster cannot do it.
        """
        if self.client is None:
            with _quick_collections(), ThreadPoolExecutor(self._local_workers) as threads:
                submit = partial(threads.submit, partial(_work_on, work, _LOCAL))
                yield from _in_order(submit, lambda future: future.result(), items, self._local_workers)
            return
        pickled = cloudpickle.dumps(work)
        token = hashlib.sha256(pickled).hexdigest()
        # As bytes, an item is safe from Dask, which takes tuples apart.
        submit_item = partial(self.client.submit, _work_on_pickled, pickled, token, pure=False)
        threads_of_cluster = max(sum(self.client.nthreads().values()), _LEAST_THREADS)
        with _cluster_errors("read the table"):
            yield from _in_order(submit_item, self._result, map(cloudpickle.dumps, items), threads_of_cluster)

    def close(self) -> None:
        """End any local processes, and leave the cluster."""
        if self._processes is not None:
            self._processes.shutdown(kill_workers=True)
        if self.client is not None:
            self.client.close()
        self.client = self._processes = None

    @property
    def _local_workers(self) -> int:
        return self.jobs or cores()

    def _on_this_machine(
        self, job: Job, batches: list[range], in_process: bool, advance: Callable[[int], None]
    ) -> list[Array]:
        def after_task(key: object, result: object, *_: object) -> None:
            advance(len(result) if isinstance(result, np.ndarray) else 0)

        tasks = _tasks(job, batches, in_process)
        threads = self._local_workers if job.is_all_numpy else 1
        # Dask's own threads would outlive an interrupted call, and be missing in a forked child.
        with (
            ThreadPoolExecutor(threads) if in_process else nullcontext(self._process_pool()) as executor,
            Callback(posttask=after_task),
        ):
            return list(dask.compute(*tasks, scheduler=executor))

    def _process_pool(self) -> Any:
        """Return the local processes, which are started once. They leave an interrupt to this one."""
        # Unlike the standard library's, these processes do not run the user's script again.
        from loky import ProcessPoolExecutor

        if self._processes is None:
            self._processes = ProcessPoolExecutor(
                self._local_workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
            )
        return self._processes

    def _on_cluster(self, tasks: list[Any], advance: Callable[[int], None]) -> list[Array]:
        results = []
        with _cluster_errors("do the refits"):
            for future in self.client.compute(tasks):
                results.append(self._result(future))
                advance(len(results[-1]))
        return results

    def _result(self, future: Any) -> Any:
        """Return a task's result, and give up if the cluster is left without a worker.

        The scheduler gives the tasks of a worker that is lost to another.
        """
        last_had_worker = time.monotonic()
        while time.monotonic() - last_had_worker <= _PATIENCE:
            if future.done():
                with suppress(TimeoutError):  # the result was lost with its worker, and is being made again
                    return future.result(timeout=3 * _PATIENCE)
            time.sleep(_POLLING)
            if self.client.nthreads():
                last_had_worker = time.monotonic()
        raise TimeoutError(f"it has had no worker for {_PATIENCE} seconds")


@contextmanager
def _cluster_errors(work: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The cluster could not {work}: {str(error)[:300] or type(error).__name__}. Its workers need the same "
            "version of the workbench as this machine. Or leave out --scheduler."
        ) from None


def _in_order[T, R](
    submit: Callable[[T], Any], result: Callable[[Any], R], items: Iterable[T], workers: int
) -> Iterator[R]:
    """Yield each item's result, with enough tasks under way to keep so many workers busy."""
    under_way: deque[Any] = deque()
    try:
        for item in items:
            under_way.append(submit(item))
            if len(under_way) >= 2 * workers:
                yield result(under_way.popleft())
        while under_way:
            yield result(under_way.popleft())
    finally:
        for future in under_way:
            future.cancel()


def _timed_first_batches(job: Job, batches: list[range], advance: Callable[[int], None]) -> tuple[list[Array], float]:
    """Run the first batch or two here, and return their results with the seconds that the last one took.

    A job that uses PyTensor is timed on its second batch, since its first pays for compiling.
    """
    results = []
    seconds = 0.0
    for batch in batches[: 1 if job.is_all_numpy else 2]:
        began = time.perf_counter()
        results.append(_run_batch(job, _LOCAL, batch.start, batch.stop))
        advance(len(results[-1]))
        seconds = time.perf_counter() - began
    return results, seconds


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Provide the workers of one run, and end them afterwards.

    Parameters
    ----------
    jobs
        The number of local workers, or None to choose it.
    scheduler
        The address of a Dask scheduler, or None to use this machine.

    Raises
    ------
    InputError
        If no scheduler answers at that address.
    """
    team = Workers(jobs, None if scheduler is None else _client_of(scheduler))
    try:
        yield team
    finally:
        team.close()


def _client_of(scheduler: str) -> Any:
    from distributed import Client

    try:
        return Client(scheduler, timeout=_PATIENCE / 4, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, or leave out "
            "--scheduler to use this machine."
        ) from None


@contextmanager
def _quick_collections() -> Iterator[None]:
    """Keep the objects that exist now, which are mostly the libraries' own, out of the garbage collector's way."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
