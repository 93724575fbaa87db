"""CSV and its relatives. Cells stay strings, as they were written."""

import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from clusterjury.data.formats.baskets import look_like_baskets, read_baskets
from clusterjury.data.formats.dialects import Dialect, with_dialect
from clusterjury.data.formats.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    finish,
    is_remark,
    locate,
)
from clusterjury.data.identifiers import is_prose
from clusterjury.data.limits import MAX_CELL_BYTES, check_width
from clusterjury.data.objects import documents
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

HEAD_BYTES, LARGE_BYTES = 1 << 20, 1 << 22

_HEAD_CELLS = 20_000
_FRACTION = re.compile(r"[-+.\deE]*")
_BATCH_CELLS = 1 << 20


def read_delimited(data: bytes, suffix: str, header: bool | None) -> Source:
    """Read UTF-8 text as a table, as baskets of items, or as one document a line."""
    data, dialect = with_dialect(data)
    if suffix not in (".csv", ".tsv") and (source := _as_documents(data, dialect)):
        return source
    lines, rows = _first_rows(data, dialect)
    if not header and look_like_baskets(rows):
        return read_baskets(row for _, row in dialect.rows(data))
    layout = locate(rows, header)
    skipped = lines[layout.start - 1] if layout.start else 0
    body = _read_regular(data, data[:HEAD_BYTES], dialect, skipped, layout, rows[layout.start :])
    if body is not None:
        return finish(body, layout)
    body, notes = _read_irregular(data, dialect, skipped, layout.width)
    return finish(body, layout, notes)


def read_in_place(path: Path, head: bytes, header: bool | None) -> Source | None:
    """A large file of UTF-8, without a copy of it in memory. None unless it is a regular table."""
    text, dialect = with_dialect(head)
    try:
        lines, rows = _first_rows(text, dialect)
    except InputError:  # Such as a quote that closes beyond the head.
        return None
    if text is not head or look_like_baskets(rows):
        return None
    layout = locate(rows, header)
    skipped = lines[layout.start - 1] if layout.start else 0
    body = _read_regular(path, head, dialect, skipped, layout, rows[layout.start :])
    return None if body is None else finish(body, layout)


def _first_rows(data: bytes, dialect: Dialect) -> tuple[list[int], list[Row]]:
    """Stripped, with the number of each one's last line."""
    lines, rows, cells = [], [], 0
    for line, row in islice(dialect.rows(data), HEAD_ROWS):
        check_width(len(row))
        lines.append(line)
        rows.append([cell.strip() for cell in row])
        if (cells := cells + len(row)) > _HEAD_CELLS and len(rows) > 10:
            break
    if not any(map(any, rows)):
        raise InputError("it is empty. Export the data again.")
    return lines, rows


def _as_documents(data: bytes, dialect: Dialect) -> Source | None:
    lines = list(filter(str.strip, data[: 1 << 18].decode(errors="ignore").splitlines()))
    if dialect.separator in " \t" or not is_prose(pl.Series(lines, dtype=pl.String)):
        return None
    with suppress(InputError):
        widths = [len(row) for _, row in islice(dialect.rows(data), HEAD_ROWS)]
        if widths[0] > 1 and widths.count(widths[0]) > 0.9 * len(widths):
            return None
    texts = [line.decode() for line in data.rstrip().splitlines()]
    return documents(pl.Series(texts))


def _read_regular(
    data: bytes | Path, head: bytes, dialect: Dialect, skipped: int, layout: Layout, rows: list[Row]
) -> pl.DataFrame | None:
    """The quick way, or None unless every line plainly is a row of the right width."""
    separator, width = dialect.separator, layout.width
    if dialect != Dialect(separator) or width == 1 or {len(row) for row in rows} != {width}:
        return None
    if re.search(rb"\r(?!\n)", head[:-1]) or f'{separator} "'.encode() in head:
        return None
    # Long fractions take four times the memory as text, and are never ids.
    is_large = isinstance(data, Path) or len(data) > LARGE_BYTES
    numeric = [is_large and _are_long_fractions(cells) for cells in zip(*rows, strict=True)]
    body = _parsed(data, separator, skipped, numeric)
    if body is None and any(numeric):
        body = _parsed(data, separator, skipped, [False] * width)
    if body is None:
        return None
    texts = body.select(pl.col(pl.String))
    # Polars pads a short line with nulls, so the separators are counted.
    if body.to_series(-1).has_nulls():
        inside = texts.select(pl.all().str.count_matches(separator, literal=True).sum())
        between = _count(data, separator.encode(), skipped) - sum(column[0] for column in inside)
        if between != body.height * (width - 1):
            return None
    longest = texts.select(pl.all().str.len_bytes().max())
    return None if any((column[0] or 0) > MAX_CELL_BYTES for column in longest) else body


def _parsed(
    data: bytes | Path, separator: str, skipped: int, numeric: list[bool]
) -> pl.DataFrame | None:
    schema = {f"x{at}": pl.Float64 if each else pl.String for at, each in enumerate(numeric)}
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema=schema,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None


def _count(data: bytes | Path, mark: bytes, skipped: int) -> int:
    with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as file:
        for _ in range(skipped):
            file.readline()
        return sum(block.count(mark) for block in iter(lambda: file.read(1 << 18), b""))


def _are_long_fractions(cells: tuple[str, ...]) -> bool:
    if 2 * sum(len(cell) > 12 and "." in cell for cell in cells) <= len(cells):
        return False
    return all(map(_FRACTION.fullmatch, cells))


def _read_irregular(
    data: bytes, dialect: Dialect, skipped: int, width: int
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Row by row, so that a line of the wrong width can be named."""
    schema = {f"x{at}": pl.String for at in range(width)}
    frames, batch = [], list[Row]()
    remark: tuple[int, Row] | None = None
    for line, row in dialect.rows(data):
        if line <= skipped or (len(row) != width and not "".join(row).strip()):
            continue
        if len(row) < width and is_remark(row, 2 * width):
            remark = remark or (line, row)
            if len(row) == 1:  # Harmless if no row of data follows.
                continue
        if remark or len(row) < width or "".join(row[width:]).strip():
            line, row = remark or (line, row)
            raise InputError(
                f"line {line:,} has {len(row):,} fields where the table has {width:,}. "
                "Mend it, and put quotes around any cell that holds the separator."
            )
        batch.append(row[:width])
        if len(batch) * width > _BATCH_CELLS:
            frames.append(pl.DataFrame(batch, schema, orient="row"))
            batch = []
    body = pl.concat([*frames, pl.DataFrame(batch, schema, orient="row")])
    notes = (
        (f"The notes below the table were skipped, from line {remark[0]:,} on.",) if remark else ()
    )
    return body.select(pl.all().replace("", None)), notes
