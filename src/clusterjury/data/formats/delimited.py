"""CSV and its relatives. Cells stay strings, as they were written."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from clusterjury.data.formats.baskets import look_like_baskets, read_baskets
from clusterjury.data.formats.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    finish,
    is_figure,
    is_remark,
    locate,
)
from clusterjury.data.identifiers import is_prose
from clusterjury.data.limits import MAX_CELL_BYTES, check_width
from clusterjury.data.objects import documents
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

_SEPARATORS = ",;\t|"
_LARGE = 1 << 24
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quote: str = '"'
    escape: str | None = None

    def rows(self, data: bytes) -> Iterator[tuple[int, Row]]:
        """Each row that is not a blank line, with the number of its last line."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        ended = []

        def feed() -> Iterator[str]:
            yield from (line.strip() + "\n" for line in lines) if self.separator == " " else lines
            ended.append(True)

        reader = csv.reader(
            feed(),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
        )
        previous = 0
        try:
            for row in reader:
                if ended:
                    raise InputError(f"a quote in line {previous + 1:,} is never closed. Close it.")
                previous = reader.line_num
                if row:
                    yield previous, row
        except csv.Error as error:
            raise InputError(
                f"line {previous + 1:,} has a cell of over {MAX_CELL_BYTES >> 20} MB. "
                "Shorten it, or close its quote."
            ) from error


def read_delimited(data: bytes, suffix: str, header: bool | None) -> Source:
    """Read UTF-8 text as a table, as baskets of items, or as one document a line."""
    data, dialect = _detect(data)
    if suffix not in (".csv", ".tsv") and (source := _as_documents(data, dialect)):
        return source
    head, cells = [], 0
    for line, row in islice(dialect.rows(data), HEAD_ROWS):
        head.append((line, [cell.strip() for cell in row]))
        check_width(len(row))
        if (cells := cells + len(row)) > 50_000 and len(head) > 10:
            break
    rows = [row for _, row in head]
    if not any(map(any, rows)):
        raise InputError("it is empty. Export the data again.")
    if not header and look_like_baskets(rows):
        return read_baskets(row for _, row in dialect.rows(data))
    layout = locate(rows, header)
    skipped = head[layout.start - 1][0] if layout.start else 0
    body = _read_regular(data, dialect, skipped, layout, rows[layout.start :])
    if body is not None:
        return finish(body, layout)
    body, notes = _read_irregular(data, dialect, skipped, layout.width)
    return finish(body, layout, notes)


def _detect(data: bytes) -> tuple[bytes, _Dialect]:
    if stated := re.match(rb'"?sep=([^\w\r\n"])"?\s*?(\r\n?|\n)', data):
        return b"\n" + data[stated.end() :], _Dialect(stated[1].decode())
    sample = data[: 1 << 14].decode(errors="ignore")
    lines = sample.splitlines()[: -1 if len(data) > 1 << 14 else None] or [sample]
    rows = [line for line in lines if line.strip() and not line.startswith(("#", "%"))] or [""]
    if all(re.fullmatch(r"\w+(::[\w.]+)+", row) for row in rows):
        return data.replace(b"::", b"\t"), _Dialect("\t")
    is_list = len(rows) > 2 and rows[0].isidentifier()
    if is_list and all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows[1:]):
        return data, _Dialect(";")  # One column, with decimal commas.
    present = [mark for mark in _SEPARATORS if any(mark in row for row in rows)]
    if not present:
        words = rows[-1].split()
        spaced = len(words) > 1 and 2 * sum(map(is_figure, words)) > len(words)
        return data, _Dialect(" " if spaced and len(rows[0].split()) > 1 else ",")
    # One that splits the header and every row alike beats those that only turn up inside cells.
    present = [mark for mark in present if _splits_evenly(rows, mark)] or present
    if present == ["\t"] and _has_bare_quotes(data):
        return data, _Dialect("\t", "")
    if len(present) == 1 and not re.search(rf"\\\"|(?m:^|[{_SEPARATORS}] ?)'.*'", sample):
        return data, _Dialect(present[0])
    import clevercsv  # It takes as long to import as polars, so only where there is a choice.

    found = clevercsv.Detector().detect("\n".join(rows[:HEAD_ROWS]) + "\n", delimiters=present)
    if found is None or not found.delimiter:
        return data, _Dialect(max(_SEPARATORS, key=rows[0].count))
    # A sample without quotes says nothing of the rest.
    quote = "'" if found.quotechar == "'" else '"'
    return data, _Dialect(found.delimiter, quote, "\\" if found.escapechar == "\\" else None)


def _splits_evenly(lines: list[str], separator: str) -> bool:
    widths = [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    # The last row may be cut short, or be a note.
    return widths[0] > 1 and all(width == widths[0] for width in widths[:-1])


def _has_bare_quotes(data: bytes) -> bool:
    """Whether each line is a row of tabs, and a cell opens with a quote but does not end in one."""
    opens = b'"' in data and re.search(rb'(?m)(?:^|\t)"(?:[^\t\n]*[^"\t\r\n])?(?:\t|\r?$)', data)
    return bool(opens) and len({line.count(b"\t") for line in data.splitlines() if line}) == 1


def _as_documents(data: bytes, dialect: _Dialect) -> Source | None:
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
    data: bytes, dialect: _Dialect, skipped: int, layout: Layout, sample: list[Row]
) -> pl.DataFrame | None:
    """The quick way, or None unless every line plainly is a row of the right width."""
    separator, width = dialect.separator, layout.width
    start = 0
    for _ in range(skipped):
        start = data.find(b"\n", start) + 1
    lone_return = re.search(rb"\r(?!\n)", data[: 1 << 20])
    if dialect != _Dialect(separator) or lone_return or width == 1 or not sample:
        return None
    if any(len(row) != width for row in sample) or f'{separator} "'.encode() in data[: 1 << 20]:
        return None
    # Long fractions take four times the memory as text, and are never ids.
    schema = {
        f"x{at}": pl.Float64 if len(data) > _LARGE and _are_long_fractions(cells) else pl.String
        for at, cells in enumerate(zip(*sample, strict=True))
    }
    try:
        body = pl.read_csv(
            data, has_header=False, separator=separator, skip_lines=skipped, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
    # Polars pads a short line with nulls, so the separators are counted.
    if body.to_series(-1).has_nulls():
        texts = [column for column in body if column.dtype == pl.String]
        inside = sum(int(text.str.count_matches(separator, literal=True).sum()) for text in texts)
        if data.count(separator.encode(), start) - inside != body.height * (width - 1):
            return None
    longest = body.select(pl.col(pl.String).str.len_bytes().max())
    too_long = longest.width and max(size or 0 for size in longest.row(0)) > MAX_CELL_BYTES
    return None if too_long else body


def _are_long_fractions(cells: tuple[str, ...]) -> bool:
    numbers = pl.Series([cell for cell in cells if cell], dtype=pl.String)
    long = sum(len(cell) > 12 and "." in cell for cell in cells)
    return 2 * long > len(cells) and not numbers.cast(pl.Float64, strict=False).has_nulls()


def _read_irregular(
    data: bytes, dialect: _Dialect, skipped: int, width: int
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
