"""Cut a large Parquet or CSV file into pieces that can be read on their own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import polars as pl

from clusterjury.data.forks import needs_polars
from clusterjury.data.formats.content import as_utf8
from clusterjury.data.formats.delimited import read_delimited
from clusterjury.data.formats.options import Options
from clusterjury.data.formats.paths import read_path
from clusterjury.data.formats.records import flat
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import row_blocks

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


def pieces_of(path: Path, options: Options) -> list[Piece]:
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


def _head(path: Path, options: Options) -> tuple[bytes, bytes, int] | None:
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


def _text_pieces(path: Path, options: Options) -> list[Piece]:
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
def _parse(data: bytes, path: Path, options: Options) -> Source:
    return read_delimited(as_utf8(data, options.encoding), path.suffix.lower(), options.header)


def _read_span(
    path: Path, options: Options, span: slice, before: tuple[bytes, int], after: bytes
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
