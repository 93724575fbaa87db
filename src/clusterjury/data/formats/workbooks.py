"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile

import fastexcel
import polars as pl

from clusterjury.data.cells import listed, quoted
from clusterjury.data.formats.layout import HEAD_ROWS, finish, locate
from clusterjury.data.formats.options import Options
from clusterjury.data.limits import check_size
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError


def read_workbook(data: bytes, options: Options) -> Source:
    """The chosen sheet, or else the first that holds a table."""
    _check_extent(data)
    book = fastexcel.read_excel(data)
    names = book.sheet_names
    sheet = _first_table(book) if options.sheet is None else _load(book, pick(names, options.sheet))
    name = sheet.name
    numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
    grid = pl.DataFrame([_in_full(*pair) for pair in zip(sheet.to_polars(), numbers, strict=True)])
    rows = [[(cell or "").strip() for cell in row] for row in grid.head(HEAD_ROWS).rows()]
    if not any(map(any, rows)):
        raise InputError(f"the sheet {quoted(name)} is empty. Choose from {listed(names)}.")
    layout = locate(rows, options.header)
    others = [other for other in names if other != name and options.sheet is None]
    notes = (
        (f"Read the sheet {quoted(name)}; sheet can choose {listed(others)}.",) if others else ()
    )
    body = grid[layout.start :].filter(~pl.all_horizontal(pl.all().is_null()))
    return finish(body, layout, notes)


def _load(book: fastexcel.ExcelReader, name: str) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, dtypes="string")


def _first_table(book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
    """Passing over hidden sheets and covers. If all are small, the largest."""
    passed = []
    for sheet in (_load(book, name) for name in book.sheet_names):
        if sheet.visible == "visible" and sheet.width > 1 and sheet.height > 10:
            return sheet
        passed.append(sheet)
    return max(passed, key=lambda sheet: (sheet.visible == "visible", sheet.width * sheet.height))


def pick(names: list[str], sheet: str | int) -> str:
    """By name, or by number from 1."""
    wanted = str(sheet).strip().casefold()
    for name in names:
        if name.strip().casefold() == wanted:
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"it has no sheet {quoted(sheet)}. Choose from {listed(names)}.")


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library rounds numbers to nine decimals when it writes them as text."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts).alias(texts.name)


def _check_extent(data: bytes) -> None:
    """The library allocates the whole rectangle out to the farthest cell."""
    if not data.startswith(b"PK"):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    for name in archive.namelist():
        with archive.open(name) as member:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
        if corner:
            width = sum((letter - 64) * 26**at for at, letter in enumerate(corner[1][::-1]))
            check_size(int(corner[2]), width)
