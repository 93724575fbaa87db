"""Values on pairs of ids, and what reading them takes in any layout."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from clusterjury.data.cells import NUMBER_BLANKS, is_among
from clusterjury.data.columns.numerals import parse_numbers
from clusterjury.data.encoding import read_numbers
from clusterjury.data.graph import Graph
from clusterjury.data.ids import Ids
from clusterjury.data.ratings import Ratings
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

Kind = Literal["ratings", "counts", "graph"]


@dataclass(frozen=True, eq=False)
class Relation:
    kind: Kind
    entries: Ratings
    ids: tuple[Ids, ...]
    names: tuple[str, ...]
    """Of the columns that hold each axis's ids."""
    value: str = "value"
    directed: bool | None = None
    """Where the input itself says."""
    notes: tuple[str, ...] = ()
    is_matrix: bool = False

    def graph(self, directed: bool | None = None) -> Graph:
        edges, directed = self.entries, self.directed if directed is None else directed
        return Graph.of_edges(edges.codes, edges.values, len(self.ids[0]), directed, self.is_matrix)


def holds_numbers(source: Source, name: str) -> bool:
    cells = source.column(name)
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)
    texts = cells.head(1000).drop_nulls()
    texts = texts.filter(~is_among(texts, NUMBER_BLANKS))
    return not np.isnan(parse_numbers(texts.str.replace_all(",", "."))).all() or not len(texts)


def read_values(source: Source, name: str, roles: Roles) -> Floats:
    missing = roles.by_column("missing", source.names).get(name, ()) + roles.every_missing
    try:
        return read_numbers(source, name, missing)
    except InputError as error:
        cause = str(error).partition(" Correct it")[0].replace("holds numbers", "must hold numbers")
        raise InputError(f"{cause} Make it a number, or list it in missing.") from error


def are_counts(values: Floats) -> bool:
    return bool(values.size and values.min() >= 0 and (values % 1 == 0).all())


def kind_note(kind: Kind, is_doubtful: bool) -> list[str]:
    is_needed = is_doubtful and kind != "graph"
    return [f"The values were read as {kind}; set kind if they are not."] if is_needed else []
