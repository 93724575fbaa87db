"""Files that store their own cells: Parquet, Arrow, JSON, workbooks, ARFF, SPSS and others."""

import importlib
import io
import json
import re
import zipfile
from typing import TYPE_CHECKING, Any

import polars as pl

from clusterjury.data.annotated import from_anndata
from clusterjury.data.cells import listed, quoted, tidy
from clusterjury.data.formats.content import FileOptions
from clusterjury.data.formats.layout import HEAD_ROWS, finish, locate
from clusterjury.data.formats.matrices import matrix_or_table
from clusterjury.data.limits import check_size
from clusterjury.data.objects import open_object, series_of
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

if TYPE_CHECKING:
    import fastexcel


# Parquet, Arrow and JSON.


def read_parquet(data: bytes) -> Source:
    lazy = pl.scan_parquet(io.BytesIO(data))
    check_size(lazy.select(pl.len()).collect().item(), len(lazy.collect_schema()))
    return flat(lazy.collect())


def read_arrow(data: bytes) -> Source:
    return flat(pl.read_ipc(io.BytesIO(data)))


def read_json_lines(data: bytes) -> Source:
    try:
        return flat(pl.read_ndjson(io.BytesIO(data), infer_schema_length=None))
    except pl.exceptions.PolarsError:  # It refuses NaN and bare strings, and names no line.
        return _from_lines(data)


def read_json(data: bytes) -> Source:
    try:
        value = json.loads(data)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return read_json_lines(data)
        raise
    if (
        isinstance(value, dict)
        and len(value) == 1
        and isinstance(rows := next(iter(value.values())), list)
    ):
        value = rows if rows and isinstance(rows[0], dict | list) else value
    return open_object(value)


def _from_lines(data: bytes) -> Source:
    rows = []
    for number, line in enumerate(data.splitlines(), 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(f"line {number:,} is not JSON ({error.msg}). Mend it.") from error
    return open_object(rows)


def flat(frame: pl.DataFrame) -> Source:
    """With each field of a nested record as a column, named outer.inner."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return open_object(frame)


# Excel and OpenDocument workbooks.


def read_workbook(data: bytes, options: FileOptions) -> Source:
    """The chosen sheet, or else the first that holds a table."""
    _check_extent(data)
    import fastexcel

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


def _load(book: "fastexcel.ExcelReader", name: str) -> "fastexcel.ExcelSheet":
    return book.load_sheet(name, header_row=None, dtypes="string")


def _first_table(book: "fastexcel.ExcelReader") -> "fastexcel.ExcelSheet":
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


# Weka's ARFF, dense and sparse.

_NAME = r"""(?im)^(\s*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)"""
_NUMERIC = ("NUMERIC", "REAL", "INTEGER")


def read_arff(text: str) -> Source:
    import arff

    header, *rest = re.split(r"(?im)^[ \t]*@data[ \t]*\r?$", text, maxsplit=1)
    if not rest:
        raise InputError("it has no @data line. Export it again.")
    # The library knows neither dates nor ranges.
    header = re.sub(_NAME + r"date\b.*", r"\1string", header)
    header = re.sub(_NAME + r"(numeric|real|integer)\s*[\[(].*", r"\1\2", header)
    attributes = arff.loads(f"{header}@data\n")["attributes"]
    names, text = [name for name, _ in attributes], f"{header}@data{rest[0]}"
    is_sparse = re.match(r"(?:\s*%.*\n)*\s*\{", rest[0])
    if is_sparse and all(kind in _NUMERIC or kind == ["0", "1"] for _, kind in attributes):
        from scipy import sparse

        values, rows, columns = arff.loads(text, encode_nominal=True, return_type=arff.COO)["data"]
        if None not in values:
            shape = (len(re.findall(r"(?m)^[ \t]*\{", rest[0])), len(names))
            return matrix_or_table(sparse.coo_array((values, (rows, columns)), shape, float), names)
    check_size(text.count("\n"), len(names))
    cells = list(zip(*arff.loads(text)["data"], strict=True)) or [()] * len(names)
    kinds = [
        pl.Float64 if kind in _NUMERIC else pl.String if kind == "STRING" else pl.Categorical
        for _, kind in attributes
    ]
    series = [
        pl.Series(part, dtype=kind, strict=False) for part, kind in zip(cells, kinds, strict=True)
    ]
    return Source.of_columns(series, names)


# SPSS, Stata, SAS and AnnData files, whose readers are optional.

STATISTICS_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
}


def _require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this format needs {module}. Install it with: pip install 'clusterjury[{extra}]'"
        ) from error


def read_anndata(data: bytes) -> Source:
    return from_anndata(_require("anndata", "anndata").read_h5ad(io.BytesIO(data)))


def read_statistics(data: bytes, suffix: str) -> Source:
    """Values that the file marks as missing are missing, and value labels name the answers."""
    read = getattr(_require("pyreadstat", "spss"), STATISTICS_READERS[suffix])
    columns, meta = read(io.BytesIO(data), output_format="dict")
    series = [
        _labelled(
            series_of(list(values)),
            meta.variable_value_labels.get(name, {}),
            meta.variable_measure.get(name),
        )
        for name, values in columns.items()
    ]
    return Source.of_columns(series, columns)


def _labelled(values: pl.Series, labels: dict[Any, str], measure: str | None) -> pl.Series:
    """Each answer keeps its code beside its label, so that `missing` can name the code."""
    present = values.drop_nulls().unique().sort().to_list()
    if not present or not all(value in labels for value in present):
        return values.cast(pl.Int64) if _are_whole(values) else values
    form = "{label} [{code}]" if measure == "nominal" else "{code} {label}"
    answers = [form.format(code=tidy(str(value)), label=labels[value]) for value in present]
    return values.replace_strict(present, answers, return_dtype=pl.String).cast(pl.Categorical)


def _are_whole(values: pl.Series) -> bool:
    """These programs keep ids as doubles, which would be written back as 17.0."""
    return values.dtype.is_float() and bool(((values % 1 == 0) & (values.abs() < 2**53)).all())
