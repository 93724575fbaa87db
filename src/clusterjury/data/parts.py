"""Data too large to take at once: a Dask frame, a folder of parts, or one large file or array."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from clusterjury.data.forks import needs_polars
from clusterjury.data.formats.content import FileOptions, as_utf8
from clusterjury.data.formats.delimited import read_delimited
from clusterjury.data.formats.matrices import find_10x
from clusterjury.data.formats.structured import flat
from clusterjury.data.objects import open_object
from clusterjury.data.source import Source
from clusterjury.data.sources import files_in, joined, read_path
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import row_blocks, spread_delayed, spread_map, worker_count

# Cut a large Parquet or CSV file into pieces that can be read on their own.

PIECE_CELLS = 10_000_000
BYTES_PER_CELL = 8
HEAD_BYTES = 1 << 17

Piece = tuple[str, Callable[[], Source]]
"""A title for messages, and the function that reads it."""


@needs_polars
def _parquet_shape(path: Path) -> tuple[int, int] | None:
    """None for another format, and for a damaged file, which its reader will report."""
    if path.suffix.lower() != ".parquet":
        return None
    try:
        lazy = pl.scan_parquet(path, glob=False)
        return lazy.select(pl.len()).collect().item(), len(lazy.collect_schema())
    except (OSError, pl.exceptions.PolarsError):
        return None


def estimated_cells(path: Path) -> int:
    if shape := _parquet_shape(path):
        return shape[0] * shape[1]
    packed = path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip", ".npz")
    return path.stat().st_size * (4 if packed else 1) // BYTES_PER_CELL


def pieces_of(path: Path, options: FileOptions) -> list[Piece]:
    """The whole file, unless it is large and of a kind that can be cut."""
    pieces: list[Piece] = []
    if estimated_cells(path) > 2 * PIECE_CELLS:
        if shape := _parquet_shape(path):
            pieces = [
                (f"{path.name} after row {rows.start:,}", partial(_read_rows, path, rows))
                for rows in row_blocks(shape[0], 1 + PIECE_CELLS // shape[1])
            ]
        elif path.suffix.lower() in (".csv", ".tsv"):
            pieces = _text_pieces(path, options)
    return pieces or [(path.name, partial(read_path, path, options))]


@needs_polars
def _read_rows(path: Path, rows: slice) -> Source:
    try:
        return flat(pl.scan_parquet(path, glob=False)[rows].collect())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError("It is damaged or gone. Export it again.") from error


def _record_ends(path: Path, sizes: list[int]) -> Iterator[int]:
    """After each step of about `size` bytes, the next line end that is outside quotes."""
    with path.open("rb") as file:
        for size in sizes:
            quotes = file.read(size).count(b'"')
            for _ in range(HEAD_BYTES):  # Past so many lines, an open quote was a stray one.
                line = file.readline()
                quotes += line.count(b'"')
                if quotes % 2 == 0 or not line:
                    break
            if not file.peek(1):
                return
            yield file.tell()


def _head(path: Path, options: FileOptions) -> tuple[bytes, bytes, int] | None:
    """The first records, the last of them, which is a plain row, and how many rows they hold."""
    for first, last in pairwise(_record_ends(path, [HEAD_BYTES] + [1] * 20)):
        with path.open("rb") as file:
            head = file.read(last)
        try:
            once, twice = (_parse(head + more, path, options) for more in (b"", head[first:]))
        except InputError:
            return None
        if b"\0" in head or once.kind != "table":  # UTF-16 cannot be cut at a newline byte.
            return None
        if twice.n_rows == once.n_rows + 1:
            return head, head[first:], once.n_rows
    return None


def _text_pieces(path: Path, options: FileOptions) -> list[Piece]:
    """Each is read between copies of the file's first records, so all get one layout."""
    if (found := _head(path, options)) is None:
        return []
    head, filler, n_rows = found
    size, step = path.stat().st_size, PIECE_CELLS * BYTES_PER_CELL
    bounds = [0, *_record_ends(path, [len(head) + step] + [step] * (size // step)), size]
    return [
        (
            f"{path.name} after byte {first:,}",
            partial(
                _read_span,
                path,
                options,
                slice(first, last),
                (head, n_rows) if first else (b"", 0),
                filler if last < size else b"",
            ),
        )
        for first, last in pairwise(bounds)
    ]


@needs_polars
def _parse(data: bytes, path: Path, options: FileOptions) -> Source:
    return read_delimited(as_utf8(data, options.encoding), path.suffix.lower(), options.header)


def _read_span(
    path: Path, options: FileOptions, span: slice, before: tuple[bytes, int], after: bytes
) -> Source:
    """`after` is one record, which keeps the last rows from passing for a footer."""
    try:
        with path.open("rb") as file:
            file.seek(span.start)
            data = b"".join([before[0], file.read(span.stop - span.start), after])
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from error
    source = _parse(data, path, options)
    return replace(source, content=source.frame[before[1] : source.n_rows - bool(after)])


Outcome = TypeVar("Outcome")

IN_MEMORY_CELLS = 50_000_000
"""Files with fewer are read whole. It is fixed, so that the answer is the same on any machine."""
WIDE_ARRAY = 100
"""An array with this many columns, such as embeddings, is also taken in parts if it has more."""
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
    """None for a Dask frame or an array."""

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
        is_delayed = not all(isinstance(each, partial) for each in self.readers)
        found = spread_delayed(work, items) if is_delayed else spread_map(work, items, label)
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
    """None where the data is best read whole. `reading` may hold the options of `open_source`.

    An array is not cut if `is_plain` is false: if something of its rows is given beside it.
    """
    options = FileOptions(*map(reading.get, ("sheet", "header", "encoding")))
    if isinstance(data, Parts):
        return data
    dask = sys.modules.get("dask.dataframe")
    if dask and isinstance(data, dask.DataFrame | dask.Series):
        partitions = data.to_delayed()
        return Parts([f"partition {index}" for index in range(len(partitions))], partitions)
    is_plain = reading.get("is_plain", True)
    is_wide = isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] >= WIDE_ARRAY
    if is_wide and data.dtype.kind == "f" and data.size > IN_MEMORY_CELLS and is_plain:
        blocks = row_blocks(len(data), 1 + PIECE_CELLS // 4 // data.shape[1])
        titles = [f"the array after row {rows.start:,}" for rows in blocks]
        return Parts(titles, [partial(open_object, data[rows]) for rows in blocks])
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
