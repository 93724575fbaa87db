"""SPSS, Stata, SAS and AnnData files, whose readers are optional."""

import importlib
import io
from typing import Any

import polars as pl

from clusterjury.data.annotated import from_anndata
from clusterjury.data.cells import tidy
from clusterjury.data.objects import series_of
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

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
