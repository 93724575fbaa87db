"""Run tasks on a Dask cluster. Only this module knows Dask's scheduler."""

import hashlib
import io
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from clusterjury import __version__
from clusterjury.runtime.errors import InputError

try:
    import cloudpickle
    import dask
    import distributed
except ImportError as error:
    raise InputError("A cluster needs Dask: pip install 'clusterjury[dask]'.") from error

LOOPBACK = "127.0.0.1"
SHARED_BYTES = 1 << 16
"""Arrays from this size up travel once, however many tasks use them."""
KEPT_BYTES = 1 << 28
"""How much of them stays on the cluster for later calls."""
CONNECT_SECONDS = 10


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Numba would send a kernel's code, which the worker would compile again without its cache.
        if type(value).__name__ == "CPUDispatcher":
            return _find_kernel, (value.py_func.__module__, value.py_func.__name__)
        return super().reducer_override(value)


def _find_kernel(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _pack(value: Any, keep_inline: Callable[[Any], bool] | None = None) -> bytes:
    packed = io.BytesIO()
    _Packer(packed, protocol=5, buffer_callback=keep_inline).dump(value)
    return packed.getvalue()


def _unpack(packed: bytes, arrays: Sequence[Any]) -> Any:
    # Copies, since equal arrays were sent as one, and other tasks use them too.
    return cloudpickle.loads(packed, buffers=[array.copy() for array in arrays])


def _perform(task: bytes, task_arrays: list[Any], item: bytes, item_arrays: list[Any]) -> bytes:
    return _pack(_unpack(task, task_arrays)(_unpack(item, item_arrays)))


def _perform_on(task: bytes, item: Any) -> Any:
    return _unpack(task, [])(item)


def map_partitions(
    task: Callable[[Any], Any], items: Sequence[Any], cluster: "Cluster | None", n_threads: int
) -> list[Any]:
    """For items that hold Dask's delayed values, which are computed where the task runs."""
    packed = dask.delayed(_pack(task), traverse=False)
    calls = [dask.delayed(_perform_on)(packed, item) for item in items]
    if cluster:
        return list(dask.compute(*calls, scheduler=cluster.client))
    return list(dask.compute(*calls, num_workers=n_threads))


class Cluster:
    """A connection, and the arrays that have been sent over it."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._lock = threading.Lock()
        self._sent: dict[str, tuple[Any, int]] = {}
        self._pending: set[Any] = set()

    def map(self, task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """The outcomes in order. Dask reruns whatever a lost worker held."""
        quietly = {"distributed.admin.large-graph-warning-threshold": "1TB"}
        with self._lock, dask.config.set(quietly):
            seen: dict[tuple[int, int], tuple[Any, Any]] = {}
            packed = self._send(task, seen)
            futures = [
                self.client.submit(_perform, *packed, *self._send(item, seen), pure=False)
                for item in items
            ]
            self._pending.update(futures)
            while sum(size for _, size in self._sent.values()) > KEPT_BYTES:
                del self._sent[next(iter(self._sent))]
        try:
            for future in futures:
                yield cloudpickle.loads(future.result())
        finally:
            with self._lock:
                self._pending.difference_update(futures)
            for future in futures:
                future.release()

    def _send(self, value: Any, seen: dict[tuple[int, int], Any]) -> tuple[bytes, list[Any]]:
        arrays = []

        def keep_inline(buffer: Any) -> bool:
            array = np.frombuffer(buffer.raw(), np.uint8)
            if array.nbytes < SHARED_BYTES:
                return True
            place = (array.ctypes.data, array.nbytes)
            if place not in seen:  # Holding the array keeps its address from being reused.
                seen[place] = array, self._share(array)
            arrays.append(seen[place][1])
            return False

        return _pack(value, keep_inline), arrays

    def _share(self, array: Any) -> Any:
        """As a task, not by `scatter`, so that the scheduler can restore it after a loss."""
        key = f"array-{hashlib.sha256(array).hexdigest()}"
        known = self._sent.pop(key, None)
        self._sent[key] = known or (self.client.submit(np.asarray, array, pure=False), array.nbytes)
        return self._sent[key][0]

    def close(self) -> None:
        with self._lock:
            self._sent.clear()
            if self._pending:
                self.client.cancel(list(self._pending))


@contextmanager
def local_client(n_workers: int) -> Iterator[Any]:
    """Single-threaded worker processes that listen on loopback only, with no dashboard."""
    no_pages: dict[str, Any] = {
        f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")
    }
    with (
        dask.config.set({**no_pages, "distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def connected(client: Any, n_workers: int) -> Iterator[Cluster]:
    """Use a Dask client, a scheduler's address, or "local". What is opened here is closed here."""
    with ExitStack() as stack:
        if isinstance(client, str):
            opened = local_client(n_workers) if client == "local" else _connect(client)
            client = stack.enter_context(opened)
        if not isinstance(client, distributed.Client) or client.status != "running":
            raise InputError("client must be a running Dask Client, an address or 'local'.")
        _check_versions(client)
        cluster = Cluster(client)
        stack.callback(cluster.close)
        yield cluster


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give tcp://HOST:PORT, or 'local'."
        ) from error


def _check_versions(client: Any) -> None:
    def installed() -> str:
        return import_module("clusterjury").__version__

    for worker, version in client.run(installed, on_error="return").items():
        if isinstance(version, ImportError) or (
            isinstance(version, str) and version != __version__
        ):
            raise InputError(f"The worker at {worker} needs clusterjury {__version__}; install it.")
