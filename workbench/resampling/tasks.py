"""Run a job's replicates in batches, on this machine or on a cluster.

A replicate's random stream depends on its number alone, and a batch's size on the job alone. So the numbers are the
same on one core, on several, and on a cluster.
"""

import hashlib
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

import cloudpickle
import dask
import numpy as np
from dask.callbacks import Callback

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.threads import cores, numerics
from workbench.common.turns import after_fork

_WORTH_PROCESSES = 8.0  # seconds of work, below which starting them costs more than they save
_PATIENCE = 20  # seconds to wait for a scheduler, or for a worker to join it

_LOCAL = "local"

_loaded: dict[str, "Job"] = {}
_one_at_a_time = threading.Lock()  # a PyTensor function keeps its own storage, so threads cannot share it


def _start_afresh() -> None:
    """A thread that held the lock at a fork is missing in the child, and has left its job half way."""
    global _one_at_a_time
    _one_at_a_time = threading.Lock()
    _loaded.clear()


after_fork(_start_afresh)


class Job(Protocol):
    @property
    def batch_size(self) -> int: ...

    @property
    def is_all_numpy(self) -> bool:
        """Then threads can share it, and mostly run side by side."""

    def __call__(self, replicates: range) -> Array:
        """A row of results for each replicate."""


def _run_batch(job: Job | bytes, token: str, start: int, stop: int) -> Array:
    if isinstance(job, bytes):
        with _one_at_a_time:
            if token not in _loaded:  # once a worker: the job keeps what it has compiled
                _loaded.clear()
                _loaded[token] = cloudpickle.loads(job)
            job = _loaded[token]
    with nullcontext() if job.is_all_numpy and token == _LOCAL else _one_at_a_time, numerics():
        return job(range(start, stop))


class Workers:
    """Nothing is started, and no port is opened, until a job is long enough to need it."""

    def __init__(self, jobs: int | None, client: Any) -> None:
        self.jobs, self.client = jobs, client
        self.pool: Any = None

    def run(self, job: Job, count: int, advance: Callable[[int], None]) -> Array:
        batches = [(start, min(start + job.batch_size, count)) for start in range(0, count, job.batch_size)]
        # A worker of the user's own multiprocessing.Pool is a daemon, which may start no process.
        is_alone = (self.jobs or cores()) == 1 or multiprocessing.current_process().daemon
        done, in_process = [], self.client is None and is_alone
        if self.client is None and self.jobs is None:
            # To be timed, but not the batch that pays for whatever is compiled.
            for batch in batches[: 1 if job.is_all_numpy else 2]:
                began = time.perf_counter()
                done.append(_run_batch(job, _LOCAL, *batch))
                advance(len(done[-1]))
            batches = batches[len(done) :]
            in_process |= (time.perf_counter() - began) * len(batches) < _WORTH_PROCESSES
        payload = job if in_process else cloudpickle.dumps(job)
        token = hashlib.sha256(payload).hexdigest() if isinstance(payload, bytes) else _LOCAL
        shared = dask.delayed(payload, name=f"job-{token}", traverse=False)
        tasks = [dask.delayed(_run_batch)(shared, token, *batch) for batch in batches]
        if self.client is not None:
            return np.concatenate(self._on_cluster(tasks, advance))
        threads = (self.jobs or cores()) if job.is_all_numpy else 1
        # Dask's own threads would outlive an interrupted call, and be missing in a forked child.
        with (
            ThreadPoolExecutor(threads) if in_process else nullcontext(self._pool()) as executor,
            Callback(posttask=lambda key, result, *_: advance(len(result) if isinstance(result, np.ndarray) else 0)),
        ):
            return np.concatenate([*done, *dask.compute(*tasks, scheduler=executor)])

    def _pool(self) -> Any:
        # Unlike the standard library's, these processes do not run the user's script again.
        from loky import ProcessPoolExecutor

        self.pool = self.pool or ProcessPoolExecutor(
            self.jobs or cores(), initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
        )
        return self.pool

    def _on_cluster(self, tasks: list[Any], advance: Callable[[int], None]) -> list[Array]:
        futures = self.client.compute(tasks)
        results: dict[int, Array] = {}
        staffed = time.monotonic()
        try:
            while len(results) < len(futures):
                time.sleep(0.1)
                # Fetched at once, a result outlives the worker that made it.
                for i in [i for i, future in enumerate(futures) if i not in results and future.done()]:
                    results[i] = futures[i].result(timeout=3 * _PATIENCE)
                    advance(len(results[i]))
                if self.client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _PATIENCE:
                    raise TimeoutError(f"it has had no worker for {_PATIENCE} seconds")
        except Exception as error:
            raise InputError(
                f"The cluster could not do the refits: {str(error)[:300] or type(error).__name__}. "
                f"Its workers need the "
                "same version of the workbench as this machine. Or leave out --scheduler."
            ) from None
        return [results[i] for i in range(len(futures))]


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    client = None
    if scheduler is not None:
        from distributed import Client

        try:
            client = Client(scheduler, timeout=_PATIENCE / 4, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, or leave out "
                "--scheduler to use this machine."
            ) from None
    found = Workers(jobs, client)
    try:
        yield found
    finally:
        if found.pool is not None:
            found.pool.shutdown(kill_workers=True)
        if client is not None:
            client.close()
