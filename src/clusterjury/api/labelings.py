"""Read labels that were made elsewhere: values of any type, a column's name, or a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import listed, quoted, tidy
from clusterjury.data.forks import needs_polars
from clusterjury.data.labelings import code_labels
from clusterjury.data.roles import suggest
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError

MAX_CLUSTERS = 1000
_USUAL_NAMES = ("cluster", "label", "labels")


@dataclass(frozen=True, eq=False)
class Labeling:
    codes: Ints
    """For each row of the input, its place in `names`, or -1 for noise."""
    names: tuple[str, ...]
    """Sorted, by value if all are numbers."""
    column: str | None = None
    """The column of the data that held them."""


@needs_polars
def read_labelings(given: Any, source: Source | None, n_rows: int) -> dict[str, Labeling]:
    """One labeling, a dict of named ones, or a frame with one in each column."""
    if hasattr(given, "columns"):
        frame = open_source(given).frame
        given = {column.name: column for column in frame}
    if not isinstance(given, Mapping):
        name = os.fspath(given) if isinstance(given, str | os.PathLike) else "labels"
        given = {name: given}
    if not given:
        raise InputError("labels is empty; give one labeling or more.")
    if len({str(name) for name in given}) < len(given):
        raise InputError("Two labelings have the same name; rename one.")
    return {str(name): read_labeling(each, source, n_rows) for name, each in given.items()}


def read_labeling(given: Any, source: Source | None, n_rows: int) -> Labeling:
    column = None
    if isinstance(given, str) and source is not None and given.strip() in source.names:
        column = given.strip()
        cells = source.column(column)
    elif isinstance(given, str | os.PathLike):
        cells = _from_file(Path(given).expanduser(), source, n_rows)
    else:
        cells = _from_values(getattr(given, "labels", given))
    if len(cells) != n_rows:
        raise InputError(
            f"There are {len(cells):,} labels for {n_rows:,} rows; give each row one, "
            "and -1 where it is noise."
        )
    return Labeling(*_encode(cells), column)


def _from_values(values: Any) -> pl.Series:
    if values is None or np.isscalar(values) or isinstance(values, Mapping):
        raise InputError("labels must hold one label for each row, or name a column or a file.")
    frame = open_source(values).frame
    if frame.width > 1 or frame.dtypes[0].is_nested():
        raise InputError("labels must hold one value for each row; give several in a dict.")
    return frame.to_series()


def _from_file(path: Path, source: Source | None, n_rows: int) -> pl.Series:
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on an overlong name)
        hint = suggest(str(path), source.names) if source else "Check the path."
        raise InputError(f"labels names {quoted(path)}, which is no column and no file. {hint}")
    file = open_source(path)
    # One column of labels does not show whether its first line is a name, but its length does.
    if abs(file.n_rows - n_rows) == 1 and len(file.names) == 1:
        file = open_source(path, header=file.n_rows > n_rows)
    keys = [name for name in file.names if source and source.named and name in source.names]
    others = [name for name in file.names if name not in keys] or list(file.names)
    usual = [name for wanted in _USUAL_NAMES for name in file.names if name.casefold() == wanted]
    if not usual and len(others) > 1:
        raise InputError(
            f"{path} has the columns {listed(file.names)}; name the one with the labels 'cluster'."
        )
    chosen = (usual or others)[0]
    for key in keys:
        if source and key != chosen and (order := _order(file, source, key)) is not None:
            return file.column(chosen).gather(order)
    return file.column(chosen)


def _order(file: Source, source: Source, key: str) -> list[int] | None:
    """Where the file has each row of the data, if `key` names the rows in both."""
    theirs, ours = (
        [tidy(text) for text in side.column(key).cast(pl.String).fill_null("")]
        for side in (file, source)
    )
    positions = {name: position for position, name in enumerate(theirs)}
    if len(positions) < len(theirs) or not positions.keys() >= set(ours):
        return None
    return [positions[name] for name in ours]


def _encode(cells: pl.Series) -> tuple[Ints, tuple[str, ...]]:
    if (n_values := cells.n_unique()) > MAX_CLUSTERS + 1:
        raise InputError(
            f"The labels take {n_values:,} values and the limit is {MAX_CLUSTERS:,}; "
            "check that they are clusters, and not ids or scores."
        )
    return code_labels(cells, ascending=True)
