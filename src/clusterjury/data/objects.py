"""Open data that is already in memory: frames, arrays, matrices and lists."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.annotated import from_anndata, is_anndata
from clusterjury.data.cells import quoted
from clusterjury.data.forks import needs_polars
from clusterjury.data.limits import check_width
from clusterjury.data.source import Source, unique_names
from clusterjury.runtime.errors import InputError


@needs_polars
def open_object(data: Any) -> Source:
    # A library that was never imported cannot have made the data.
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(data):
        return Source.of_matrix(data)
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_pandas(data)
    if pandas and isinstance(data, pandas.Series | pandas.Index):
        return _text_if_strings(_from_pandas(data.to_frame()))
    if isinstance(data, pl.Series):
        return _text_if_strings(Source.of_columns([data], [data.name] if data.name else None))
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        check_width(data.width)
        if unique_names(data.columns) == tuple(data.columns):
            return Source(data.clone())
        return Source.of_columns(data.get_columns(), data.columns)
    if is_anndata(data):
        return from_anndata(data)
    if hasattr(data, "__arrow_c_stream__"):
        return open_object(pl.DataFrame(data))
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if hasattr(data, "__array__"):
        return _from_array(np.asanyarray(data))
    if isinstance(data, Iterable) and not isinstance(data, bytes | set | frozenset):
        return _from_rows(list(data))
    raise InputError(
        f"Cannot read data of type {type(data).__name__}. Give a path, a pandas or polars frame, "
        "a NumPy array, a sparse matrix or a list of strings."
    )


def is_networkx(data: Any) -> bool:
    return hasattr(data, "is_multigraph") and hasattr(data, "edges")


def index_of(data: Any) -> Any:
    """The pandas index that labels the rows, or None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        return data.index
    return getattr(data, "obs_names", None)


def _counts_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def aligned(values: Any, rows: Any, subject: str) -> Any:
    """A pandas Series or frame in the order of the index `rows`. Anything else as it is.

    An index of 0, 1, 2 and on may be no more than positions, and matches any other as such.
    """
    own = index_of(values) if hasattr(values, "iloc") else None
    if own is None or rows is None or own.equals(rows):
        return values
    places = own.get_indexer(rows) if own.is_unique else np.array([-1])
    has_all, is_plain = (places >= 0).all(), _counts_rows(own) and len(own) == len(rows)
    if has_all and not is_plain:
        return values.iloc[places]
    if not has_all and (is_plain or _counts_rows(rows)):
        return values
    raise InputError(
        f"{subject} and the data differ in their index, so rows could be matched by label or by "
        "position. Give both the same index, or pass .to_numpy() to go by position."
    )


def documents(texts: pl.Series, row_names: pl.Series | None = None) -> Source:
    return Source(texts.alias("text").to_frame(), "text", row_names=row_names)


def series_of(values: Sequence[Any]) -> pl.Series:
    """A column of Python objects: numbers or dates if all of them are, and otherwise text."""
    if set(map(type, values)) - {type(None)} == {str}:
        with suppress(UnicodeError):  # From a lone surrogate.
            return pl.Series(values, dtype=pl.String)
    cells = [None if _is_null(value) else value for value in values]
    kinds = {type(cell) for cell in cells} - {type(None)}
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in kinds):
        lists = [[] if x is None else [x] if isinstance(x, str | dict) else x for x in cells]
        if all(np.iterable(x) and all(isinstance(y, str | Integral) for y in x) for x in lists):
            texts = [
                sorted(map(_text, x)) if isinstance(x, set) else [*map(_text, x)] for x in lists
            ]
            return pl.Series(texts, dtype=pl.List(pl.String))
        with suppress(TypeError, ValueError):
            vectors = [np.asarray(x, np.float32) for x in lists]
            if all(x.ndim == 1 for x in vectors):
                return pl.Series(vectors, dtype=pl.List(pl.Float32))
        return pl.Series([[]] * len(cells), dtype=pl.List(pl.Null))
    if kinds and all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return pl.Series([None if cell is None else bool(cell) for cell in cells])
    if kinds in ({int}, {date}) and (series := pl.Series(cells, strict=False)).count() == len(
        cells
    ):
        return series
    if kinds - {int} and all(issubclass(kind, Real) for kind in kinds):
        return pl.Series([None if cell is None else float(cell) for cell in cells])
    return pl.Series([None if cell is None else _text(cell) for cell in cells], dtype=pl.String)


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    text = str(cell)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _text_if_strings(source: Source) -> Source:
    column = source.frame.to_series()
    return documents(column, source.row_names) if column.dtype == pl.String else source


def _from_vector(values: Any) -> pl.Series:
    kind = values.dtype.kind
    if kind == "c":
        raise InputError(
            "Complex data not supported; give the real and imaginary parts as columns."
        )
    if kind in "Mm":
        return pl.Series(values.astype(f"{kind}8[us]"))
    return pl.Series(_native(values)) if kind in "biuf" else series_of(values.tolist())


def _native(array: Any) -> Any:
    """In a type and byte order that polars takes."""
    if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        return array.astype(np.float64)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _from_pandas(frame: Any) -> Source:
    check_width(frame.shape[1])
    names = [
        " ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns
    ]
    kinds = set(frame.dtypes)
    if len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind in "iuf":
        source = Source(pl.from_numpy(_native(frame.to_numpy()), unique_names(names), orient="row"))
    else:
        source = Source.of_columns([_pandas_column(column) for _, column in frame.items()], names)
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        rows = series_of(frame.index.tolist()).alias(str(frame.index.name or "id"))
        source = replace(source, row_names=rows)
    elif frame.index.dtype.kind in "iu" and not _counts_rows(frame.index):
        source = replace(source, index=_pandas_column(frame.index.to_series()))
    return replace(source, named=names != list(range(len(names))))


def _pandas_column(column: Any) -> pl.Series:
    """Column by column, since polars' own conversion needs pyarrow."""
    dtype = column.dtype
    if dtype.name == "category":
        levels = series_of([_text(level) for level in dtype.categories])
        codes = column.array.codes
        places = pl.Series(codes).scatter(np.flatnonzero(codes < 0), None)
        kind = pl.Enum(levels.unique(maintain_order=True)) if dtype.ordered else pl.Categorical
        return levels.cast(kind).gather(places)
    if getattr(dtype, "tz", None):
        return _from_vector(column.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, np.dtype) or dtype.name.startswith("Sparse"):
        return _from_vector(column.to_numpy())
    if dtype.kind in "iuf":
        gaps = np.flatnonzero(column.isna().to_numpy())
        return pl.Series(column.to_numpy(f"{dtype.kind}8", na_value=0)).scatter(gaps, None)
    if getattr(dtype, "storage", None) == "pyarrow" and dtype.type is str:
        return pl.Series(column.array.__arrow_array__())
    return series_of(column.to_numpy(object, na_value=None).tolist())


def _from_array(array: Any) -> Source:
    if array.dtype.names:
        return _from_mapping({name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2):
        raise InputError(f"The array has {array.ndim} dimensions; reshape it to rows by columns.")
    is_numeric = array.dtype.kind in "biuf"
    if np.ma.isMaskedArray(array):
        filler: Any = np.nan if is_numeric else None
        array = np.where(np.ma.getmaskarray(array), filler, array.data)
    table = np.asarray(array[:, None] if array.ndim == 1 else array)
    check_width(table.shape[1])
    if is_numeric:
        return Source(table.view(np.uint8) if table.dtype == bool else _native(table), named=False)
    source = Source.of_columns([_from_vector(column) for column in table.T], None)
    return _text_if_strings(source) if array.ndim == 1 else source


def _from_mapping(data: Mapping[Any, Any]) -> Source:
    columns = []
    first = next((each for each in data.values() if index_of(each) is not None), None)
    keys = next((each.keys() for each in data.values() if isinstance(each, Mapping)), None)
    for name, values in data.items():
        values = aligned(values, index_of(first), f"Column {quoted(name)}")
        if isinstance(values, Mapping):
            values = (
                [values[key] for key in keys] if keys and values.keys() == keys else values.values()
            )
        elif isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        frame = open_object(values).frame
        columns.append(frame.to_series() if frame.width == 1 else series_of(frame.rows()))
    if len({len(column) for column in columns}) > 1:
        raise InputError("The columns differ in length; give each one a value for every row.")
    return Source.of_columns(columns, data.keys())


def _from_rows(rows: list[Any]) -> Source:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return Source.of_columns([series_of([row.get(n) for row in rows]) for n in names], names)
    is_row = [hasattr(row, "__len__") and not isinstance(row, str | bytes) for row in rows]
    if not any(is_row):
        return _text_if_strings(Source.of_columns([series_of(rows)], None))
    if not all(is_row) or len({len(row) for row in rows}) > 1:
        raise InputError(
            "The rows differ in length; give each one a value, or None, in every column."
        )
    return Source.of_columns([series_of(column) for column in zip(*rows, strict=True)], None)
