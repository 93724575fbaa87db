"""Matrix Market, 10x, svmlight, CLUTO and NumPy files."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clusterjury.data.cells import listed
from clusterjury.data.formats.content import read_bytes, read_text
from clusterjury.data.objects import open_object
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError


def matrix_or_table(matrix: Any, names: Sequence[str] = (), rows: Sequence[str] = ()) -> Source:
    """Negative values cannot be counts, so a matrix that has them is a table."""
    if isinstance(matrix, np.ndarray):
        return open_object(matrix)
    source = Source.of_matrix(matrix, names, rows)
    if source.matrix.data.min(initial=0) < 0:
        return replace(source, content=source.frame, kind="table")
    return source


def _market(data: bytes) -> Any:
    from scipy.io import mminfo, mmread

    # SciPy's parser crashes the process on a line that it cannot find the end of.
    if b"\0" in data:
        raise InputError("it holds a zero byte, so it is damaged. Export it again.")
    data = data if data.endswith(b"\n") else data + b"\n"
    if mminfo(io.BytesIO(data))[2] > len(data):
        raise InputError("it holds fewer entries than its header states. Export it again.")
    return mmread(io.BytesIO(data))


def read_market(data: bytes) -> Source:
    return matrix_or_table(_market(data))


def find_10x(folder: Path) -> list[Path] | None:
    """The matrix, barcodes and genes of a Cell Ranger folder."""
    found = [
        [file for name in names for file in sorted(folder.glob(f"*{name}*"))]
        for names in (["matrix.mtx"], ["barcodes.tsv"], ["features.tsv", "genes.tsv"])
    ]
    return [files[0] for files in found] if all(found) and len(found[0]) == 1 else None


def read_10x(matrix: Path, barcodes: Path, features: Path) -> Source:
    """Cells as rows and genes as columns. The file holds them the other way round."""
    genes = [line.split("\t")[:2][-1] for line in read_text(features).splitlines()]
    return Source.of_matrix(_market(read_bytes(matrix)[0]).T, genes, read_text(barcodes).split())


def read_svmlight(data: bytes) -> Source:
    from sklearn.datasets import load_svmlight_file

    matrix, _ = load_svmlight_file(io.BytesIO(data), multilabel=True)
    return replace(matrix_or_table(matrix), notes=("The label that starts each line is not used.",))


def read_cluto(data: bytes, path: Path | None) -> Source:
    """A line of sizes, then a line for each row: every value, or pairs of column and value."""
    from scipy import sparse

    first, *lines = data.splitlines()
    n_rows, n_columns, *entries = map(int, first.split())
    rows = [np.array(line.split(), np.float64) for line in lines]
    cells = np.concatenate([[], *rows])
    expected = 2 * entries[0] if entries else n_rows * n_columns
    if len(rows) < n_rows or len(cells) != expected or sum(map(len, rows[:n_rows])) != expected:
        raise InputError("its rows do not match the sizes in its first line. Export it again.")
    if not entries:
        return open_object(cells.reshape(n_rows, n_columns))
    sizes = np.array([len(row) for row in rows[:n_rows]], np.int64)
    columns = cells[::2]
    if (sizes % 2).any() or not (
        (columns >= 1) & (columns <= n_columns) & (columns % 1 == 0)
    ).all():
        raise InputError("its rows are not pairs of a column and a value. Export it again.")
    parts = (cells[1::2].copy(), columns.astype(np.int64) - 1, np.r_[0, np.cumsum(sizes // 2)])
    beside = [Path(f"{path}.{side}label") for side in "cr"]
    labels = [read_text(file).splitlines() if path and file.is_file() else [] for file in beside]
    return matrix_or_table(sparse.csr_array(parts, (n_rows, n_columns)), *labels)


def read_numpy(data: bytes, name: str | int | None) -> Source:
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return open_object(loaded)
    if {"format", "shape", "data"} <= set(loaded.files):
        from scipy import sparse

        matrix = sparse.load_npz(io.BytesIO(data))
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix_or_table(matrix)
    if name is None:
        tables = [key for key in loaded.files if loaded[key].ndim == 2] or loaded.files
        name = tables[0] if len(tables) == 1 else None
    if name not in loaded.files:
        raise InputError(f"it holds the arrays {listed(loaded.files)}. Name one with sheet.")
    return open_object(loaded[name])
