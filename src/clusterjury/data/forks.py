"""Polars loses its threads in a fork, and would wait for them for ever.

A forked process therefore hands its work on files, frames and text to a fresh one.
"""

import io
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cache, reduce, wraps
from typing import Any, ParamSpec, TypeVar

import polars as pl

from clusterjury import _FIRST_PROCESS
from clusterjury.runtime.errors import InputError

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_PATIENCE = 0.3
"""Seconds to wait for polars. Giving up too early costs time, and changes no answer."""


def needs_polars(function: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Mark a function that computes with polars. It may be run on copies, in another process."""

    @wraps(function)
    def anywhere(*arguments: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        helper = _helper(os.getpid())
        if helper is None:
            return function(*arguments, **options)
        return helper.call(anywhere, arguments, options)

    return anywhere


@cache
def _helper(process: int) -> "_Helper | None":
    # A worker may have been forked before it imported this package.
    method = multiprocessing.get_start_method(allow_none=True) or ""
    is_worker = multiprocessing.parent_process() and method.startswith("fork")
    if process == _FIRST_PROCESS and not is_worker:
        return None
    probe = threading.Thread(target=_probe, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return _Helper() if probe.is_alive() else None


def _probe() -> None:
    pl.read_csv(b"a,b\n1,2\n").to_numpy()


class _Helper:
    """It ends when its pipe closes. `multiprocessing` would not let a pool's worker start it."""

    def __init__(self) -> None:
        self._lock, (self._pipe, theirs) = threading.Lock(), multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as f; f.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )

    def call(self, *call: Any) -> Any:
        import cloudpickle

        message = _packed((os.getcwd(), *call))  # noqa: PTH109
        with self._lock:
            try:
                self._pipe.send_bytes(message)
                answer = self._pipe.recv_bytes()
            except BaseException:  # Its late answer would be taken for that of the next call.
                self._process.kill()
                _helper.cache_clear()
                raise
        outcome, error = cloudpickle.loads(answer)
        if error:
            raise error
        return outcome


def serve(descriptor: int) -> None:
    import signal
    from multiprocessing.connection import Connection

    import cloudpickle

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Connection(descriptor) as pipe, suppress(EOFError, ConnectionError):
        while message := pipe.recv_bytes():
            try:
                folder, function, arguments, options = cloudpickle.loads(message)
                os.chdir(folder)
                answer = _packed((function(*arguments, **options), None))
            except Exception as error:
                answer = _packed((None, error))
            pipe.send_bytes(answer)


def _packed(value: Any) -> bytes:
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            # Polars would join the chunks of a column on the lost threads.
            if isinstance(value, pl.DataFrame):
                return pl.DataFrame, (value.get_columns(),)
            if isinstance(value, pl.Series) and value.n_chunks() > 1:
                return reduce, (pl.Series.append, value.get_chunks())
            if isinstance(value, pl.LazyFrame):
                raise InputError("Polars cannot run a query after a fork; collect it before.")
            if isinstance(value, Generator):
                return list, (list(value),)
            return super().reducer_override(value)

    Packer(packed := io.BytesIO(), protocol=5).dump(value)
    return packed.getvalue()
