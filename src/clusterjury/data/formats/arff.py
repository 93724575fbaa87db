"""Weka's ARFF, dense and sparse."""

import re

import arff
import polars as pl

from clusterjury.data.formats.matrices import matrix_or_table
from clusterjury.data.limits import check_size
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

_NAME = r"""(?im)^(\s*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)"""
_NUMERIC = ("NUMERIC", "REAL", "INTEGER")


def read_arff(text: str) -> Source:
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
