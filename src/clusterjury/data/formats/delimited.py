"""CSV and its relatives. Cells stay strings, as they were written."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from clusterjury.data.cells import fold, tidy
from clusterjury.data.formats.layout import (
    HEAD_ROWS,
    Row,
    SheetLayout,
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

# How a text file parts its cells.

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 100
_JUDGED_LINES = 14
"""So few that the header counts for much, and more than most titles take."""
_QUOTED = re.compile(r'"(?<![^,;\t|\n]")(?:[^"]++|"")*+(?:"(?![^,;\t|\r\n])|\Z)')
"""A whole cell in quotes, whose text says nothing of the dialect."""
_NUMBER = r"(?:[-+]?\.?\d[\d.eE+-]*|NaN?|nan|\?)"
_SPACED = re.compile(rf"(?:\S+ +)??{_NUMBER}(?: +{_NUMBER})+(?: +[^\s,;|]+)?")


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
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


def with_dialect(data: bytes) -> tuple[bytes, Dialect]:
    """The text, and how to read it. Files that are not CSV come first, since CleverCSV would
    take them for it.
    """
    if stated := re.match(rb'"?sep=([^\w\r\n"])"?\s*?(\r\n?|\n)', data):
        return b"\n" + data[stated.end() :], Dialect(stated[1].decode())
    lines = _first_lines(data)
    if all(re.fullmatch(r"\w+(::[\w.]+)+", line) for line in lines):  # As in MovieLens.
        return data.replace(b"::", b"\t"), Dialect("\t")
    if " " in lines[0].strip() and _SPACED.fullmatch(lines[-1].strip()) and "," not in lines[0]:
        return data, Dialect(" ")
    is_list = len(lines) > 2 and lines[0].isidentifier()
    if (
        is_list
        and any("," in line for line in lines)
        and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
    ):
        return data, Dialect(";")  # One column, with decimal commas.
    if "\t" in lines[0] and _has_bare_quotes(data):
        return data, Dialect("\t", "")
    return data, _csv_dialect(lines)


def _first_lines(data: bytes) -> list[str]:
    text = _QUOTED.sub('"x"', data[:_SAMPLE_BYTES].decode(errors="ignore").replace("\0", ""))
    lines = [line for line in text.splitlines() if line.strip() and line[0] not in "#%"]
    is_cut = len(data) > _SAMPLE_BYTES and len(lines) > 2
    return lines[: len(lines) - is_cut][:_SAMPLE_LINES] or [""]


def _has_bare_quotes(data: bytes) -> bool:
    """Whether each line is a row of tabs, and a cell opens with a quote but does not end in one."""
    opens = b'"' in data and re.search(rb'(?m)(?:^|\t)"(?:[^\t\n]*[^"\t\r\n])?(?:\t|\r?$)', data)
    return bool(opens) and len({line.count(b"\t") for line in data.splitlines() if line}) == 1


def _csv_dialect(lines: list[str]) -> Dialect:
    sample = "\n".join(lines[:_JUDGED_LINES]) + "\n"
    usual = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in lines) > len(lines)]
    if len(usual) < 2 and not re.search(r"""(?m)\\"|(?:^|[,;\t|] ?)'.*'(?:$|[,;\t|])""", sample):
        return Dialect(*usual)  # There is nothing to choose, and the import is slow.
    import clevercsv

    found = clevercsv.Detector().detect(sample, delimiters=usual or [","])
    if not (found and found.delimiter):
        return Dialect()
    # A sample without quotes says nothing of the rest.
    quote = "'" if found.quotechar == "'" else '"'
    return Dialect(found.delimiter, quote, "\\" if found.escapechar == "\\" else None)


# Files that list the items of one basket on each line.


def look_like_baskets(rows: list[Row]) -> bool:
    """Lines of many lengths, without gaps or repeats, whose words turn up in any position."""
    baskets = [[cell for cell in row if cell] for row in rows]
    lengths = Counter(map(len, baskets))
    if len(lengths) < 3 or max(lengths.values()) > 0.7 * len(rows):
        return False
    if any(row[: len(basket)] != basket for row, basket in zip(rows, baskets, strict=True)):
        return False
    items = [item for basket in baskets for item in basket]
    repeats = len(items) - sum(len(set(basket)) for basket in baskets)
    if 10 * sum(map(is_figure, items)) > len(items) or 50 * repeats > len(items):
        return False
    places = Counter(item for item, _ in {(item, at) for b in baskets for at, item in enumerate(b)})
    return 2 * sum(places[item] > 1 for item in items) > len(items)


def read_baskets(rows: Iterable[Row]) -> Source:
    from scipy import sparse

    columns: dict[str, tuple[int, str]] = {}
    items, ends = [], [0]
    for row in rows:
        named = {fold(cell): cell for cell in row if cell.strip()}
        items += [columns.setdefault(key, (len(columns), tidy(named[key])))[0] for key in named]
        ends.append(len(items))
    matrix = sparse.csr_array((np.ones(len(items)), items, ends), (len(ends) - 1, len(columns)))
    note = "The lines differ in length, so each is read as a basket of items."
    names = [name for _, name in columns.values()]
    return Source.of_matrix(matrix, names, notes=(note,), names_are_cells=True)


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
    data: bytes | Path,
    head: bytes,
    dialect: Dialect,
    skipped: int,
    layout: SheetLayout,
    rows: list[Row],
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
