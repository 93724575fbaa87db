"""Fill an empty kernel cache from several processes, since Numba compiles on one thread.

A list names the kernels and the types of their arguments, the slowest first. It only saves time:
whatever is missing from it, or fails here, is compiled on first use.
"""

import gc
import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from numba import types

from clusterjury.runtime.files import scratch_in
from clusterjury.runtime.jit import cache_entry
from clusterjury.runtime.tasks import checkpoint, thread_count

MOST_PROCESSES = 4
PATIENCE_SECONDS = 120


def _type_of(spelled: str | dict[str, list]) -> Any:
    """From "int64", "float32 2 C" with an optional "readonly", or a named tuple of those."""
    if isinstance(spelled, dict):
        ((name, members),) = spelled.items()
        return types.BaseTuple.from_types(list(map(_type_of, members)), resolve_name(name))
    name, *array = spelled.split()
    scalar = getattr(types, name)
    return types.Array(scalar, int(array[0]), array[1], len(array) > 2) if array else scalar


def job_of(line: str) -> tuple[Any, tuple]:
    """The kernel and the signature on one line of a list."""
    name, *arguments = json.loads(line)
    return resolve_name(name), tuple(map(_type_of, arguments))


def work(listing: Path, claims: Path) -> None:
    """Compile the kernels that no other process has claimed. Without `claims` there are none."""
    for number, line in enumerate(listing.read_text().splitlines()):
        checkpoint()
        with suppress(Exception):
            (claims / str(number)).mkdir()
            kernel, signature = job_of(line)
            kernel.compile(signature)


def serve(listing: str, claims: str) -> None:
    work(Path(listing), Path(claims))
    os._exit(0)  # Freeing what the compiler made would take a second.


def _start(listing: Path, claims: Path) -> subprocess.Popen:
    code = f"import gc, sys; gc.disable(); import {__name__} as p; p.serve(*sys.argv[1:])"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code, listing, claims],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


@cache
def _unfilled_cache(listing: Path) -> list[Path]:
    """Its folder, if the first kernel is not in it. The list is emptied once that is seen to."""
    with suppress(Exception):  # As where no folder is writable.
        entry = cache_entry(*job_of(listing.read_text().splitlines()[0]))
        return [] if entry.exists() else [entry.parent]
    return []


def precompile(listing: Path) -> None:
    """Unless the cache is filled, or the run has one thread."""
    count, unfilled = min(thread_count(), MOST_PROCESSES) - 1, _unfilled_cache(listing)
    if not (count and unfilled) or getattr(sys, "frozen", False):
        return
    with suppress(OSError, IndexError, subprocess.TimeoutExpired), ExitStack() as stack:
        claims = stack.enter_context(scratch_in(unfilled.pop(), ".kernel"))
        claims.mkdir()
        others = []
        for _ in range(count):
            others.append(stack.enter_context(_start(listing, claims)))
            stack.callback(others[-1].terminate)
        if gc.isenabled():  # It would walk the compiler's millions of objects again and again.
            gc.disable()
            stack.callback(gc.enable)
        work(listing, claims)
        for other in others:
            other.wait(PATIENCE_SECONDS)
