"""Write tables that are safe to open in a spreadsheet."""

import io
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from clusterjury.data.cells import NUMBER_BLANKS, is_among
from clusterjury.data.columns.parsing import decimal_mark, evident_mark
from clusterjury.data.forks import needs_polars
from clusterjury.data.source import Source, unique_names
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike, replacing, scratch_in, table_suffix

_FORMULA = r"^\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]\s*\S|^[\t\r]"
_NUMBER = r"^\s*[+-][$€£]?[0-9.,' ]+(?:[eE][+-]?[0-9]+)?\s?[%$€£]?\s*$"
_WHOLE = r"^(?:0|-?[1-9][0-9]{0,14})$"
"""A sheet keeps 15 digits."""
_PLAIN = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]{2})?$"
_GROUPED = r"^-?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]+)?$"
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_575, 16_384, 32_767

Sheet = list[list[Any]]
"""Rows of cells."""


def beside_input(source: Source, added: pl.DataFrame) -> pl.DataFrame:
    """The input's columns, then the added ones, renamed where the input has their names."""
    ids = [] if source.row_names is None else [source.row_names]
    return side_by_side([*ids, *([] if source.kind == "matrix" else source.frame), *added])


def value_names(source: Source, ids: pl.DataFrame | None) -> set[str]:
    return set(source.names).difference(() if ids is None else ids.columns)


def side_by_side(columns: list[pl.Series]) -> pl.DataFrame:
    """A frame in which a repeated name gets a suffix."""
    return pl.DataFrame(dict(zip(unique_names(c.name for c in columns), columns, strict=True)))


def write_frame(
    frame: pl.DataFrame,
    path: PathLike,
    values: Collection[str] = (),
    sheets: Iterable[tuple[str, Sheet]] = (),
) -> None:
    """Write CSV, TSV, Parquet, JSON lines or xlsx, by the extension.

    `values` names the columns that are no ids, so that a workbook may take their 1.10 for a number.
    Only a workbook gets the further `sheets`, each with its title.
    """
    suffix = table_suffix(path)
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            scratch.write_bytes(_workbook(frame, set(values), dict(sheets)))
        else:
            _append(frame, scratch, suffix, is_first=True)


def write_frames(frames: Iterable[pl.DataFrame], path: PathLike) -> None:
    """The same for a table that arrives a part at a time. Columns go as in the first part."""
    if (suffix := table_suffix(path)) == ".xlsx":
        raise InputError("A sheet cannot hold so many rows. Write .csv or .parquet instead.")
    with replacing(path) as scratch:
        if suffix != ".parquet":
            names: list[str] = []
            for frame in frames:
                _append(frame[names] if names else frame, scratch, suffix, is_first=not names)
                names = names or frame.columns
            return
        # Through a file for each part, since the columns' types are known only at the end.
        with scratch_in(scratch.parent) as folder:
            folder.mkdir(0o700)
            pieces: list[Path] = []
            for frame in frames:
                pieces.append(folder / str(len(pieces)))
                _append(frame, pieces[-1], suffix, is_first=True)
            _join_parquet(pieces, scratch)


@needs_polars
def _append(frame: pl.DataFrame, path: Path, suffix: str, *, is_first: bool) -> None:
    with path.open("ab") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        elif suffix == ".jsonl":
            columns = {c.name: c if c.dtype.is_nested() else _flat(c) for c in frame}
            pl.DataFrame(columns).write_ndjson(file)
        else:
            separator = "\t" if suffix == ".tsv" else ","
            _inert(frame).write_csv(file, include_header=is_first, separator=separator)


@needs_polars
def _join_parquet(pieces: list[Path], path: Path) -> None:
    scans = [pl.scan_parquet(piece, glob=False) for piece in pieces]
    pl.concat(scans, how="diagonal_relaxed").sink_parquet(path)


@needs_polars
def csv_text(frame: pl.DataFrame, *, header: bool = True) -> str:
    return _inert(frame).write_csv(include_header=header)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """For CSV: an apostrophe before each name or text that a spreadsheet would run as a formula."""
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    columns = [_defused(column) for column in map(_flat, frame)]
    return pl.DataFrame(dict(zip(unique_names(names), columns, strict=True)))


def _defused(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    risky = column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)
    return ("'" + column).zip_with(risky.fill_null(False), column)


def _flat(column: pl.Series) -> pl.Series:
    """As numbers, booleans, dates or text."""
    kind, column = column.dtype, column.alias("")  # Polars reads a name like ^...$ as a pattern.
    if kind.is_nested() or kind in (pl.Object, pl.Binary, pl.Duration):
        texts = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(texts, dtype=pl.String)
    return column.cast(pl.String) if kind in (pl.Categorical, pl.Enum, pl.Null) else column


@needs_polars
def _workbook(frame: pl.DataFrame, values: set[str], sheets: dict[str, Sheet]) -> bytes:
    import xlsxwriter

    columns = [_for_sheet(_flat(column)) for column in frame]
    texts = [column for column in columns if column.dtype == pl.String]
    too_long = any((text.str.len_chars() > _SHEET_CELL).any() for text in texts)
    if frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS or too_long:
        raise InputError(
            f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
            f"{_SHEET_CELL:,} characters a cell. Write .csv or .parquet instead."
        )
    heads = pl.concat([pl.Series(dtype=pl.String), *(text.head(100) for text in texts)])
    mark = evident_mark(heads.filter(heads.str.contains(r"\d[.,]\d")))
    content = io.BytesIO()
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True}
    with xlsxwriter.Workbook(
        content, options | {"in_memory": True, "nan_inf_to_errors": True}
    ) as book:
        sheet = book.add_worksheet("Rows" if sheets else None)
        style = cache(lambda digits: book.add_format({"num_format": f"{0:.{digits}f}"}))
        for at, (name, column) in enumerate(zip(frame.columns, columns, strict=True)):
            sheet.write_string(0, at, name)
            numerals = _numerals(column, mark, is_id=name not in values)
            for row, (cell, numeral) in enumerate(zip(column, numerals, strict=True), 1):
                if numeral is not None:
                    # Left to itself a sheet would drop last zeros, or show 1.23457E+11.
                    fraction = numeral.partition(".")[2]
                    is_fixed = fraction.endswith("0") if fraction else len(numeral) > 11
                    shown = style(len(fraction)) if is_fixed and "e" not in numeral else None
                    sheet.write_number(row, at, float(numeral), shown)
                elif cell is not None:
                    (sheet.write_string if isinstance(cell, str) else sheet.write)(row, at, cell)
        bold = book.add_format({"bold": True, "text_wrap": True, "valign": "top"})
        for title, rows in sheets.items():
            sheet, is_table = book.add_worksheet(title), len(rows[0]) > 1
            sheet.set_column(0, len(rows[0]) - 1, 20 if is_table else 120)
            sheet.freeze_panes(int(is_table), 0)
            for row, cells in enumerate(rows):
                for at, cell in enumerate(cells):
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    write(row, at, cell, None if row else bold)
    return content.getvalue()


def _for_sheet(column: pl.Series) -> pl.Series:
    """As text wherever a cell might not hold the value: its digits, or a date before 1900."""
    kind = column.dtype
    is_early = kind in (pl.Date, pl.Datetime) and (column.dt.year() < 1900).any()
    if kind.is_integer() or kind.is_decimal() or is_early:
        return column.cast(pl.String)
    return column.fill_nan(None) if kind.is_float() else column


def _numerals(column: pl.Series, mark: str | None, *, is_id: bool) -> pl.Series:
    """The cells that become numbers, as Python writes them; null for the others.

    A column's numbers stay text if it has words too, or if two of them would become one.
    """
    nothing = pl.repeat(None, len(column), dtype=pl.String, eager=True)
    if column.dtype != pl.String:
        return nothing
    if is_id:
        return column if column.str.contains(_WHOLE).all() else nothing
    texts = column.str.strip_chars().str.to_lowercase()
    if mark != "." and decimal_mark(texts.drop_nulls().unique(), "", lambda: mark) == ",":
        ungrouped = texts.str.replace_all(".", "", literal=True)
        texts = ungrouped.zip_with(texts.str.contains(_GROUPED).fill_null(False), texts)
        texts = texts.str.replace(",", ".", literal=True)
    is_number = texts.str.contains(_PLAIN).fill_null(False)
    distinct = texts.filter(is_number).str.replace(r"\.0+$", "").unique()
    words = texts.filter(~is_number).drop_nulls().unique()
    if distinct.cast(pl.Float64).is_duplicated().any() or not is_among(words, NUMBER_BLANKS).all():
        return nothing
    return texts.zip_with(is_number, nothing)
