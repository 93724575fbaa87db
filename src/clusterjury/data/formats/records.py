"""Parquet, Arrow and JSON."""

import io
import json

import polars as pl

from clusterjury.data.limits import check_size
from clusterjury.data.objects import open_object
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError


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
