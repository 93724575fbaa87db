"""Hidden files and folders that last only as long as a block, even if a signal ends the process."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_in_use: dict[Path, int] = {}
"""With the process that made each, since a forked child inherits this."""


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def remove_scratch() -> None:
    """For a process that is about to end without unwinding."""
    for path, process in _in_use.copy().items():
        if process == os.getpid():
            _remove(path)


def _terminate(number: int, frame: object) -> None:
    remove_scratch()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container survives its own signal.


@contextmanager
def scratch_in(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused name for a file or a folder. A program's own signal handlers stay."""
    path = folder / f".{os.urandom(6).hex()}{suffix}"
    can_handle = threading.current_thread() is threading.main_thread()
    unhandled = [x for x in TERMINATING if can_handle and signal.getsignal(x) == signal.SIG_DFL]
    try:
        _in_use[path] = os.getpid()
        for number in unhandled:
            signal.signal(number, _terminate)
        yield path
    finally:
        _remove(path)
        _in_use.pop(path, None)
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
