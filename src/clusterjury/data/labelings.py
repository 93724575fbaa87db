"""Read several labelings of the same rows, in whatever form another tool left them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import blanks_among, fold, quoted, spellings, tidy
from clusterjury.data.forks import needs_polars
from clusterjury.data.objects import series_of
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source, unique_names
from clusterjury.data.sources import open_source
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError


@needs_polars
def read_labelings(
    given: Any, ids: tuple[str | int, ...] = (), n_rows: int | None = None
) -> tuple[dict[str, Ints], pl.DataFrame | None]:
    """Each labeling by name, from 0 without gaps and with -1 for no label; and the id columns.

    `n_rows`, where it is known, settles which way round an array is.
    """
    found: pl.DataFrame | None = None
    pairs: list[tuple[object, Any]] = []
    if isinstance(given, np.ndarray) and given.ndim == 2:
        by_row = given.shape[1] == n_rows or (len(given) != n_rows and len(given) <= given.shape[1])
        given = list(given if by_row else given.T)
    elif _is_table(given):
        given = [given]
    if not isinstance(given, Iterable):
        raise InputError("labelings must be a list, a dict, a table or a file of labelings.")
    for name, each in given.items() if isinstance(given, Mapping) else enumerate(given):
        if not _is_table(each):
            pairs.append((name, _values(each)))
            continue
        source = open_source(each)
        own, columns = _columns(source, ids)
        if own is not None and found is not None and own.rows() != found.rows():
            raise InputError(f"The ids of {source.path or name} differ; put the rows in one order.")
        found = own if found is None else found
        label = source.path or name
        pairs += [(label if len(columns) == 1 else c, source.column(c)) for c in columns]
    if not pairs:
        raise InputError("There are no labelings; give at least one.")
    names = unique_names(name for name, _ in pairs)
    labelings = {name: _coded(name, column) for name, (_, column) in zip(names, pairs, strict=True)}
    expected = n_rows or len(pairs[0][1])
    for name, labels in labelings.items():
        if len(labels) != expected:
            raise InputError(
                f"Labeling {quoted(name)} has {len(labels):,} labels; give one for each of the "
                f"{expected:,} rows."
            )
    return labelings, found


def _is_table(given: Any) -> bool:
    is_frame = hasattr(given, "columns") and len(getattr(given, "shape", ())) == 2
    return is_frame or isinstance(given, str | os.PathLike | Source)


def _columns(source: Source, ids: tuple[str | int, ...]) -> tuple[pl.DataFrame | None, list[str]]:
    """The ids and the names of the labelings. Our own labels.csv holds one labeling."""
    if source.names[-2:] == ("cluster", "confidence"):
        own, columns = list(source.names[:-2]), ["cluster"]
    else:
        present = tuple(name for name in ids if name in source.names or isinstance(name, int))
        own = list(Roles(id=present).find("id", source.names))
        columns = [name for name in source.names if name not in own]
    return (pl.DataFrame([source.column(name) for name in own]) if own else None), columns


def _values(labeling: Any) -> pl.Series:
    for attribute in ("labels_", "labels"):
        if isinstance(getattr(labeling, attribute, None), np.ndarray):
            labeling = getattr(labeling, attribute)
    if isinstance(labeling, pl.Series):
        return labeling
    if not isinstance(labeling, Iterable) or getattr(labeling, "ndim", 1) != 1:
        raise InputError("Each labeling needs one label for each row; give a list of labelings.")
    if isinstance(labeling, np.ndarray) and labeling.dtype.kind in "iu":
        return pl.Series(labeling.astype(np.int64))
    return series_of(list(labeling))


def _coded(name: str, column: pl.Series) -> Ints:
    if column.dtype.is_nested():
        raise InputError(f"Labeling {quoted(name)} holds lists; give one label for each row.")
    codes, names = code_labels(column)
    if not names:
        raise InputError(f"Labeling {quoted(name)} has no labels; leave it out.")
    return codes


def code_labels(cells: pl.Series, *, ascending: bool = False) -> tuple[Ints, tuple[str, ...]]:
    """Each cell's place among the labels, or -1 for a blank or "-1"; and the labels.

    They are in order of first appearance, or else ascending, by value if all are numbers.
    """
    texts, place = spellings(cells)
    tidied = [tidy(text) for text in texts]
    noise = blanks_among({fold(text) for text in tidied}) | {"-1"}
    names = list(dict.fromkeys(text for text in tidied if fold(text) not in noise))
    if ascending:
        numeric = not pl.Series(names, dtype=pl.String).cast(pl.Float64, strict=False).has_nulls()
        names.sort(key=float if numeric else str)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(text, -1) for text in tidied])[place], tuple(names)
