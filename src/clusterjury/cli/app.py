"""The `clusterjury` process. It imports little until a signal can end it with one line."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Any, NoReturn


def run(arguments: Sequence[object]) -> int:
    """Run one command line and return its exit status."""
    from clusterjury.cli.commands import dispatch

    return dispatch([str(argument) for argument in arguments] or ["--help"])


def _leave(number: int) -> NoReturn:
    """A plain exit would wait for threads that are still compiling."""
    try:
        from clusterjury.runtime.files import remove_scratch

        remove_scratch()
        os.write(2, b"clusterjury: Interrupted.\n")
    finally:
        os._exit(128 + number)


def main() -> None:
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        if len(received) > 1:
            _leave(received[0])
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        """Python would print and drop an interrupt that lands in a callback or a finalizer."""
        _leave(received[0]) if received else sys.__unraisablehook__(event)

    numbers = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    numbers = [x for x in numbers if signal.getsignal(x) != signal.SIG_IGN]
    try:
        sys.unraisablehook = unraisable
        for number in numbers:
            signal.signal(number, interrupt)
        gc.set_threshold(100_000)  # Imports make many objects and no garbage.
        os.environ.pop("MPLBACKEND", None)  # A notebook may set one that this environment lacks.
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        status = run(sys.argv[1:])
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
    finally:
        if received:  # Whatever error an import or a library has made of the interrupt.
            _leave(received[0])
    if status == 128 + signal.SIGINT:  # Polars catches Ctrl-C by itself during a query.
        _leave(signal.SIGINT)
    gc.freeze()  # Collecting Numba's objects on the way out takes a tenth of a small run.
    sys.exit(status)
