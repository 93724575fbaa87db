"""Read files."""

import sys
from pathlib import Path

import polars as pl

from clusterjury.data.objects import documents, open_object
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError


def read_path(path: Path | None, sheet: str | int | None, header: bool | None) -> Source:
    if path is not None and not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if path is not None and path.is_dir():
        files = sorted(path.rglob("*.txt"))
        names = pl.Series("file", [str(file.relative_to(path)) for file in files])
        return documents(pl.Series([file.read_text(errors="replace") for file in files]), names)
    suffixes = path.suffixes if path else []
    if path and ".npz" in suffixes:
        from scipy import sparse

        return Source.of_matrix(sparse.load_npz(path))
    if path and ".parquet" in suffixes:
        return open_object(pl.read_parquet(path))
    if path and ".jsonl" in suffixes:
        return open_object(pl.read_ndjson(path))
    separator = "\t" if ".tsv" in suffixes else ","
    content = path or sys.stdin.buffer.read()
    return open_object(pl.read_csv(content, separator=separator, infer_schema=False))
