"""Data too large to hold at once: a Dask frame, a folder of parts, or one large file."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from clusterjury.data.forks import needs_polars
from clusterjury.data.formats.matrices import find_10x
from clusterjury.data.formats.options import Options
from clusterjury.data.formats.paths import files_in, joined
from clusterjury.data.formats.pieces import estimated_cells, pieces_of
from clusterjury.data.objects import open_object
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import row_blocks, spread_delayed, spread_map, worker_count

Outcome = TypeVar("Outcome")

IN_MEMORY_CELLS = 50_000_000
"""Files with fewer are read whole. It is fixed, so that the answer is the same on any machine."""
SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 10_000_000
FEWEST_SAMPLE_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Parts:
    """Parts in row order. Each is read anew whenever it is needed, where its task runs."""

    titles: list[str]
    readers: list[Any]
    """Functions that return a `Source`, or Dask's delayed partitions."""
    path: Path | None = None
    """None for a Dask frame."""

    def map(
        self, task: Callable[[Source], Outcome], label: str, chosen: slice = slice(None)
    ) -> list[Outcome]:
        """The outcome for each chosen part that has rows."""
        return self._map(lambda _, source: task(source), label, chosen)

    def stream(self, task: Callable[[Source], Outcome], label: str, each: int) -> Iterator[Outcome]:
        """`map`, holding no more than `each` outcomes for each worker."""
        for chosen in row_blocks(len(self.readers), each * worker_count()):
            yield from self.map(task, label, chosen)

    def _map(
        self, task: Callable[[int, Source], Outcome], label: str, chosen: slice
    ) -> list[Outcome]:
        items = list(zip(range(len(self.titles)), self.titles, self.readers, strict=True))[chosen]
        work = partial(_work_on, task)
        found = spread_delayed(work, items) if self.path is None else spread_map(work, items, label)
        return [outcome for outcomes in found for outcome in outcomes]

    def sample(self, seed: int) -> tuple[Source, int]:
        """A uniform sample in input order, and the number of rows in all.

        Every row draws a key and the lowest keys win. Parts go in growing waves, each told the key
        to beat, so that one pass is enough and each wave sends back about one sample's worth.
        """
        held: list[_Drawn] = []
        limit, first = 1.0, 0
        while first < len(self.readers):
            wave = slice(first, 2 * first + 4)
            draw = partial(_draw, seed, limit, SAMPLE_ROWS)
            held += self._map(draw, "Sampling the parts", wave)
            keys = np.concatenate([np.empty(0), *(part.keys for part in held)])
            if held and len(keys) >= held[0].size:
                limit = float(np.partition(keys, held[0].size - 1)[held[0].size - 1])
                held = [part.under(limit) for part in held]
            first = wave.stop
        if not held:
            raise InputError(f"{self.path or 'The data'} has no rows; there is nothing to cluster.")
        sample = joined([part.rows for part in held], [self.titles[part.index] for part in held])
        return replace(sample, path=self.path), sum(part.n_rows for part in held)


@dataclass(frozen=True, eq=False)
class _Drawn:
    index: int
    n_rows: int
    size: int
    """Of a sample of rows as wide as these."""
    rows: Source
    keys: Floats

    def under(self, limit: float) -> "_Drawn":
        kept = np.flatnonzero(self.keys <= limit)
        return replace(self, rows=_take(self.rows, kept), keys=self.keys[kept])


def _draw(seed: int, limit: float, most: int, index: int, source: Source) -> _Drawn:
    width = source.matrix.nnz / source.n_rows if source.kind == "matrix" else len(source.names)
    size = min(most, max(FEWEST_SAMPLE_ROWS, int(SAMPLE_CELLS / max(width, 1))))
    keys = generator(seed, "sample part", index).random(source.n_rows)
    if source.n_rows > most:
        limit = min(limit, np.partition(keys, most - 1)[most - 1])
    return _Drawn(index, source.n_rows, size, source, keys).under(limit)


@needs_polars
def _take(source: Source, rows: Ints) -> Source:
    content = source.content[rows]
    if isinstance(content, pl.DataFrame):
        # Taken strings still point into the part's own text, and would keep all of it alive.
        content = content.with_columns(pl.col(pl.String) + "")
    names = None if source.row_names is None else source.row_names[rows]
    return replace(source, content=content, row_names=names)


def _work_on(task: Callable[[int, Source], Outcome], item: tuple[int, str, Any]) -> list[Outcome]:
    index, title, part = item
    try:
        source = part() if callable(part) else open_object(part)
        return [task(index, source)] if source.n_rows else []
    except InputError as error:
        raise InputError(f"In {title}: {error}") from error


def for_each_part(task: Callable[[Any], Outcome], data: Any) -> list[Outcome]:
    """`[task(data)]`, or one outcome for each part where the data is too large for that."""
    parts = open_parts(data)
    return parts.map(task, "Labelling") if parts else [task(data)]


def open_parts(data: Any, **reading: Any) -> Parts | None:
    """None where the data is best read whole. `reading` may hold the options of `open_source`."""
    options = Options(*map(reading.get, ("sheet", "header", "encoding")))
    if isinstance(data, Parts):
        return data
    dask = sys.modules.get("dask.dataframe")
    if dask and isinstance(data, dask.DataFrame | dask.Series):
        partitions = data.to_delayed()
        return Parts([f"partition {index}" for index in range(len(partitions))], partitions)
    if not isinstance(data, str | os.PathLike) or options.sheet is not None:
        return None
    path = Path(data).expanduser()
    try:
        if path.is_dir() and not find_10x(path):
            kind, files = files_in(path)
            files = [] if kind == "text" else files
        else:
            files = [path] if path.is_file() else []
        if sum(map(estimated_cells, files)) <= IN_MEMORY_CELLS:
            return None
        pieces = [piece for file in files for piece in pieces_of(file.resolve(), options)]
    except (InputError, OSError, ValueError):  # Reading it whole names the cause.
        return None
    titles, readers = map(list, zip(*pieces, strict=True))
    return Parts(titles, readers, path) if len(pieces) > 1 else None
