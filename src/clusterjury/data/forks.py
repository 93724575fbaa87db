"""Polars loses its threads in a fork and then waits for them for ever. Say so instead."""

import os
import threading
from functools import cache

import polars as pl

from clusterjury.runtime.errors import InputError

PATIENCE = 5.0
"""Seconds to wait for a sum of two numbers."""
_FIRST_PROCESS = os.getpid()


@cache
def _answers(process: int) -> bool:
    query = pl.LazyFrame({"x": [1, 2]}).sum()
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return not thread.is_alive()


def check_polars_runs() -> None:
    if os.getpid() != _FIRST_PROCESS and not _answers(os.getpid()):
        raise InputError(
            "Files and text need polars, which cannot run in a process forked after its first "
            'use. Start workers with joblib or multiprocessing.get_context("spawn").'
        )
