"""The largest inputs that are accepted. Past them comes a refusal, not a crawl."""

from clusterjury.runtime.errors import InputError

MAX_COLUMNS = 100_000
"""Of a table. A sparse matrix may have more."""
MAX_CELLS = 1_000_000_000
"""Of a workbook, a Parquet or ARFF file, or a sparse matrix that is read as a table."""
MAX_LEVELS = 10_000
"""Of a column that is declared to be a category."""
MAX_LEVEL_LENGTH = 10_000
"""Characters in the name of a category."""
MAX_COMPARED = 500
"""Among more columns than this, not every pair is tested for a relation."""
MAX_CELL_BYTES = 16 << 20
MAX_UNPACKED_BYTES = 4 << 30
"""Of a compressed file or standard input."""
MAX_PACKING_RATIO = 500
"""Tables shrink some 3 to 100 times. Checked once 256 MB have been unpacked."""
MAX_MATRIX_SIDE = 100_000_000
MAX_MAGNITUDE = 1e100
"""Sums of squares of larger numbers could overflow."""


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {n_columns:,} columns and the limit is {MAX_COLUMNS:,}. "
            "Keep fewer columns, or pass counts as a sparse matrix."
        )


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"The table spans {n_rows:,} rows by {n_columns:,} columns and the limit is "
            f"{MAX_CELLS:,} cells. Remove stray cells, or split it into parts."
        )


def check_unpacked(size: int, packed_size: int) -> None:
    if size > min(MAX_UNPACKED_BYTES, max(256 << 20, MAX_PACKING_RATIO * packed_size)):
        raise InputError(
            f"It unpacks to over {MAX_UNPACKED_BYTES >> 30} GB or {MAX_PACKING_RATIO} times its "
            "size. Unpack it to a file first."
        )
