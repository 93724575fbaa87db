"""Read labels that were made elsewhere: values of any type, a result, a column's name or a file."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import (
    are_countries,
    blanks_among,
    fold,
    listed,
    quoted,
    spellings,
    tidy,
)
from clusterjury.data.forks import needs_polars
from clusterjury.data.identifiers import are_private, withheld_name
from clusterjury.data.objects import aligned, open_object
from clusterjury.data.roles import Roles, suggest
from clusterjury.data.source import Source, unique_names
from clusterjury.data.sources import open_source
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError

MAX_CLUSTERS = 1000
"""In a labeling to judge."""
_USUAL_NAMES = ("cluster", "label", "labels")
_OWN_ENDING = re.compile(
    r"\n(?P<cluster>cluster[_\d]*)\nconfidence[_\d]*(?:\n(?:name|alternative)[_\d]*)*"
    r"(?:\n(?P<segment>segment[_\d]*))?$"
    r"|\n(?P<class>class[_\d]*)(?:\n(?:chance|confidence|name)[_\d]*)+$"
)


@dataclass(frozen=True, eq=False)
class Labeling:
    codes: Ints
    """For each row of the input, its place in `names`, or -1 for noise."""
    names: tuple[str, ...]
    """Sorted, by value if all are numbers."""
    column: str | None = None
    """The column that held them."""


@needs_polars
def labelings_to_judge(given: Any, source: Source | None, n_rows: int) -> dict[str, Labeling]:
    """One labeling, a dict of named ones, or a frame with one in each column."""
    if hasattr(given, "columns"):
        table = open_source(given)
        given = {name: table.column(name) for name in _ids_and_labelings(table)[1]}
    if not isinstance(given, Mapping):
        given = {os.fspath(given) if isinstance(given, str | os.PathLike) else "labels": given}
    if not given:
        raise InputError("labels is empty; give one labeling or more.")
    if len({str(name) for name in given}) < len(given):
        raise InputError("Two labelings have the same name; rename one.")

    def read(name: str, each: Any) -> Labeling:
        column = None
        if isinstance(each, str) and source is not None and each.strip() in source.names:
            cells = source.column(column := each.strip())
        elif isinstance(each, str | os.PathLike):
            cells = _from_file(Path(each).expanduser(), source, n_rows)
        else:
            cells = _values(each)
        return _labeling(name, cells, n_rows, column)

    return {str(name): read(str(name), each) for name, each in given.items()}


@needs_polars
def labelings_to_combine(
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
        own, columns = _ids_and_labelings(source, ids)
        if own is not None and found is not None and own.rows() != found.rows():
            raise InputError(f"The ids of {source.path or name} differ; put the rows in one order.")
        found = own if found is None else found
        label = source.path or name
        pairs += [(label if len(columns) == 1 else c, source.column(c)) for c in columns]
    if not pairs:
        raise InputError("There are no labelings; give at least one.")
    labelings = {}
    for name, (_, cells) in zip(unique_names(name for name, _ in pairs), pairs, strict=True):
        labelings[name], labels = _coded(_checked(name, cells, n_rows or len(pairs[0][1])))
        if not labels:
            raise InputError(f"Labeling {quoted(name)} has no labels; leave it out.")
    return labelings, found


def labeling_with_ids(
    name: str, given: Any, ids: tuple[str | int, ...]
) -> tuple[Labeling, pl.DataFrame | None]:
    """One labeling and the id columns of a table. Ours gives its segments, where it has some."""
    if not _is_table(given):
        cells = _values(given)
        return _labeling(name, cells, len(cells)), None
    own, columns = _ids_and_labelings(source := open_source(given), ids)
    column = _own_ending(source.names).get("segment") or _likeliest(name, source, columns)
    return _labeling(name, source.column(column), source.n_rows, column), own


def _labeling(name: str, cells: pl.Series, n_rows: int, column: str | None = None) -> Labeling:
    codes, names = _coded(_checked(name, cells, n_rows), ascending=True)
    if len(names) > MAX_CLUSTERS:
        raise InputError(
            f"Labeling {quoted(name)} takes {len(names):,} values and the limit is "
            f"{MAX_CLUSTERS:,}; check that they are clusters, and not ids or scores."
        )
    return Labeling(*_unnamed(codes, names), column)


def _likeliest(name: object, table: Source, columns: list[str]) -> str:
    """The one of some columns that holds the labels."""
    usual = [x for wanted in _USUAL_NAMES for x in columns if x.casefold() == wanted]
    if not usual and len(columns) != 1:
        raise InputError(
            f"{name} has the columns {listed(table.names)}; name the one with the labels 'cluster'."
        )
    return (usual or columns)[0]


def in_order_of(given: Any, rows: Any) -> Any:
    """With each pandas labeling in the order of the index `rows`, or else of the first one."""
    if isinstance(given, Mapping):
        return dict(zip(given, in_order_of(list(given.values()), rows), strict=True))
    if not isinstance(given, list | tuple):
        return aligned(given, rows, "The labels")
    if rows is None:
        rows = next((each.index for each in given if hasattr(each, "iloc")), None)
    return [aligned(each, rows, "The labels") for each in given]


def by_node(given: Any, nodes: pl.DataFrame | None) -> Any:
    """With each pandas labeling whose index names the nodes of a graph in their order."""
    if isinstance(given, Mapping):
        return {name: by_node(each, nodes) for name, each in given.items()}
    if nodes is None or not hasattr(given, "iloc") or not given.index.is_unique:
        return given
    places = given.index.astype(str).get_indexer(list(map(str, nodes.to_series().to_list())))
    return given.iloc[places] if (places >= 0).all() else given


def _unnamed(codes: Ints, names: tuple[str, ...]) -> tuple[Ints, tuple[str, ...]]:
    """Without the text of the labels that could point at a person. A short number cannot."""
    private = are_private(names, np.bincount(codes + 1, minlength=len(names) + 1)[1:])
    return codes, tuple(
        withheld_name(at + 1) if private[at] and not (name.isdecimal() and len(name) < 5) else name
        for at, name in enumerate(names)
    )


def _is_table(given: Any) -> bool:
    is_frame = hasattr(given, "columns") and len(getattr(given, "shape", ())) == 2
    return is_frame or isinstance(given, str | os.PathLike | Source)


def _own_ending(names: tuple[str, ...]) -> dict[str, str]:
    """The columns with labels by their role, in a table that ends as those that we write do."""
    found = _OWN_ENDING.search("\n" + "\n".join(names))
    return {role: name for role, name in found.groupdict().items() if name} if found else {}


def _ids_and_labelings(
    source: Source, ids: tuple[str | int, ...] = ()
) -> tuple[pl.DataFrame | None, list[str]]:
    """Our own labels.csv holds one labeling."""
    if labels := next(iter(_own_ending(source.names).values()), None):
        own, columns = list(source.names[: source.positions[labels]]), [labels]
    else:
        present = tuple(name for name in ids if name in source.names or isinstance(name, int))
        own = list(Roles(id=present).find("id", source.names))
        columns = [name for name in source.names if name not in own]
    return (pl.DataFrame([source.column(name) for name in own]) if own else None), columns


def _from_file(path: Path, source: Source | None, n_rows: int) -> pl.Series:
    """The one labeling of a file, in the order of the data where they share a key."""
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on an overlong name)
        hint = suggest(str(path), source.names) if source else "Check the path."
        raise InputError(f"labels names {quoted(path)}, which is no column and no file. {hint}")
    file = open_source(path)
    # One column of labels does not show whether its first line is a name, but its length does.
    if abs(file.n_rows - n_rows) == 1 and len(file.names) == 1:
        file = open_source(path, header=file.n_rows > n_rows)
    keys = [name for name in file.names if source and source.named and name in source.names]
    columns = _ids_and_labelings(file)[1]
    others = [x for x in columns if x not in keys or x.casefold() in _USUAL_NAMES]
    chosen = _likeliest(path, file, others or columns)
    for key in keys:
        if source and key != chosen and (order := _order(file, source, key)) is not None:
            return file.column(chosen).gather(order)
    return file.column(chosen)


def _order(file: Source, source: Source, key: str) -> list[int] | None:
    """Where the file has each row of the data, if `key` names the rows in both."""
    theirs, ours = (
        [tidy(text or "") for text in side.column(key).cast(pl.String).to_list()]
        for side in (file, source)
    )
    positions = {name: position for position, name in enumerate(theirs)}
    if len(positions) < len(theirs) or not positions.keys() >= set(ours):
        return None
    return [positions[name] for name in ours]


def _values(labeling: Any) -> pl.Series:
    for attribute in ("labels_", "labels"):
        if isinstance(getattr(labeling, attribute, None), np.ndarray):
            labeling = getattr(labeling, attribute)
    if isinstance(labeling, Iterable) and not isinstance(labeling, Mapping):
        source = open_object(labeling)
        if len(source.names) == 1:
            return source.column(source.names[0])
    raise InputError("Each labeling needs one label for each row; give several as a dict.")


def _checked(name: str, cells: pl.Series, n_rows: int) -> pl.Series:
    if cells.dtype.is_nested():
        raise InputError(f"Labeling {quoted(name)} holds lists; give one label for each row.")
    if len(cells) != n_rows:
        raise InputError(
            f"Labeling {quoted(name)} has {len(cells):,} labels for {n_rows:,} rows; give each "
            "row one, and -1 where it is noise."
        )
    return cells


def _coded(cells: pl.Series, *, ascending: bool = False) -> tuple[Ints, tuple[str, ...]]:
    """Each cell's place among the labels, or -1 for a blank or "-1"; and the labels.

    They are in order of first appearance, or else ascending, by value if all are numbers.
    """
    texts, place = spellings(cells.alias(""))
    tidied = [tidy(text) for text in texts.to_list()]
    answers = {fold(text) for text in tidied}
    noise = (blanks_among(answers) | {"-1"}) - ({"na"} if are_countries(answers) else set())
    names = list(dict.fromkeys(text for text in tidied if fold(text) not in noise))
    if ascending:
        numeric = not pl.Series(names, dtype=pl.String).cast(pl.Float64, strict=False).has_nulls()
        names.sort(key=float if numeric else str)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(text, -1) for text in tidied], int)[place], tuple(names)
