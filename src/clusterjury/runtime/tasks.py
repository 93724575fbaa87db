"""Run independent tasks on threads or on a Dask cluster. Results come back in task order."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController

from clusterjury.runtime.errors import InputError
from clusterjury.runtime.progress import Display

if TYPE_CHECKING:
    from clusterjury.runtime.remote import Cluster

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_THREADS = 1024


@dataclass(frozen=True)
class _Run:
    display: Display
    cluster: "Cluster | None"
    workers: int
    threads: int
    """How many may share a map: the workers, or inside a task only its own."""
    cancelled: threading.Event = field(default_factory=threading.Event)


_current: ContextVar[_Run | None] = ContextVar("run", default=None)


@cache
def _pool() -> ThreadPoolExecutor:
    """Threads start on demand and are kept, as starting one takes longer than a small fit."""
    return ThreadPoolExecutor(MAX_THREADS, "clusterjury")


class _SerialBlas:
    """Holds BLAS to one thread while any run is active, as its sums vary with its threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._modules_seen = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                # Finding the libraries takes milliseconds, and only an import can add one.
                if self._modules_seen != len(sys.modules):
                    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

                    self._controller = ThreadpoolController()
                    self._modules_seen = len(sys.modules)
                self._limits = self._controller.limit(limits=1, user_api="blas")
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limits.restore_original_limits()


_serial_blas = _SerialBlas()


def _forget_threads() -> None:
    """A forked child has none of its parent's threads, nor any to release their locks."""
    global _serial_blas
    _pool.cache_clear()
    _serial_blas = _SerialBlas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def _count_workers(n_jobs: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs is None:
        return cores or 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}; give a number of workers, or -1 for all cores.")
    return int(n_jobs) if n_jobs > 0 else max(1, (cores or 1) + 1 + n_jobs)


@contextmanager
def running(
    n_jobs: int | None = None, *, progress: bool | None = False, client: Any = None
) -> Iterator[None]:
    """Give `parallel_map` its workers. Every public entry point opens one; inner ones join it.

    `progress=None` shows a bar when standard error is a terminal. `client` is a Dask client, a
    scheduler's address, or "local", which starts `n_jobs` worker processes.
    """
    workers = _count_workers(n_jobs)
    if _current.get() is not None:
        yield
        return
    with ExitStack() as stack:
        cluster = None
        if client is not None:
            from clusterjury.runtime.remote import connected

            cluster = stack.enter_context(connected(client, workers))
        display = Display(enabled=sys.stderr.isatty() if progress is None else progress)
        stack.callback(display.close)
        run = _Run(display, cluster, workers, threads=workers)
        stack.callback(run.cancelled.set)
        stack.callback(_current.reset, _current.set(run))
        with _serial_blas:
            yield


@contextmanager
def unthreaded(is_small: bool) -> Iterator[None]:
    """Keep small work on one thread. Between short kernels, more would only contend for the GIL."""
    run = _current.get()
    token = _current.set(replace(run, threads=1) if run and is_small else run)
    try:
        yield
    finally:
        _current.reset(token)


def worker_count() -> int:
    """How many tasks `spread_map` can run at once."""
    run = _current.get()
    if run is None:
        return 1
    return max(1, sum(run.cluster.client.nthreads().values())) if run.cluster else run.workers


def thread_count() -> int:
    """How many tasks `parallel_map` can run at once."""
    run = _current.get()
    return run.threads if run else 1


def checkpoint() -> None:
    """End this task if its run was interrupted. Long loops call it between kernel calls."""
    run = _current.get()
    if run is not None and run.cancelled.is_set():
        raise CancelledError


def parallel_map(
    task: Callable[[Item], Outcome], items: Iterable[Item], label: str | None = None
) -> list[Outcome]:
    """`[task(item) for item in items]` on the run's workers, and serially inside a worker."""
    items = list(items)
    run = _current.get()
    if run is None or len(items) == 1:
        checkpoint()
        return [task(item) for item in items]
    inner = replace(run, threads=1, display=Display(enabled=False))
    waiting, outcomes = deque(enumerate(items)), dict[int, Outcome]()
    errors: dict[int, Exception] = {}

    def work() -> None:
        token = _current.set(inner)
        try:
            while not errors and (entry := _next(waiting)):
                try:
                    checkpoint()
                    outcomes[entry[0]] = task(entry[1])
                except Exception as error:
                    errors[entry[0]] = error
                advance()
        finally:
            _current.reset(token)

    with run.display.stage(label, len(items)) as advance:
        # The caller works too, so quick tasks are done before a thread has woken.
        helpers = [_pool().submit(work) for _ in range(min(run.threads, len(items)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
    return [outcomes[index] for index in range(len(items))]


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def spread_map(
    task: Callable[[Item], Outcome], items: Iterable[Item], label: str | None = None
) -> list[Outcome]:
    """`parallel_map`, but on the run's cluster if it has one.

    There a task works on copies, so whatever it changes and does not return is lost.
    """
    items = list(items)
    run = _current.get()
    if run is None or run.cluster is None or not items:
        return parallel_map(task, items, label)
    checkpoint()
    outcomes = []
    with run.display.stage(label, len(items)) as advance:
        for outcome in run.cluster.map(partial(_perform_alone, task), items):
            outcomes.append(outcome)
            advance()
    return outcomes


def spread_delayed(task: Callable[[Any], Outcome], items: list[Any]) -> list[Outcome]:
    """`spread_map` over items that hold parts of a Dask collection."""
    from clusterjury.runtime.remote import map_partitions

    run = _current.get()
    cluster, n_threads = (run.cluster, run.workers) if run else (None, 1)
    return map_partitions(partial(_perform_alone, task), items, cluster, n_threads)


def _perform_alone(task: Callable[[Item], Outcome], item: Item) -> Outcome:
    with running(1):
        return task(item)


def row_blocks(n_rows: int, size: int) -> list[slice]:
    """Fixed blocks of rows. Sums taken block by block do not depend on the number of workers."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
