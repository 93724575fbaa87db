"""Notices and the progress bar, both on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0


def notice(message: str) -> None:
    """Tell the user one line."""
    print(f"clusterjury: {message}", file=sys.stderr, flush=True)


class Display:
    """One bar for the current stage, drawn only once the work has proved long."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Progress | None = None

    @contextmanager
    def stage(self, label: str | None, total: int) -> Iterator[Callable[[], None]]:
        """Yield a function to call as each of `total` steps ends."""
        done = 0

        def advance() -> None:
            nonlocal done
            with self._lock:
                done += 1
                if self._enabled and label and time.monotonic() - self._started > QUIET_SECONDS:
                    self._draw(label, done, total)

        yield advance

    def _draw(self, label: str, done: int, total: int) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                MofNCompleteColumn(),
                console=Console(stderr=True),
                redirect_stdout=False,
            )
            self._bar.add_task(label)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=label, completed=done, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
