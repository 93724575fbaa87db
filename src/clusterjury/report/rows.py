"""What a report takes from the rows themselves. None of it goes into a model file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from clusterjury.data.counts import Counts
from clusterjury.data.graph import Graph
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.data.table import MISSING, Table
from clusterjury.models.mixture.encoding import column_of
from clusterjury.report import maps
from clusterjury.report.naming import with_unit
from clusterjury.report.sampling import best_of_each, sample_rows
from clusterjury.report.text import plain
from clusterjury.report.wording import Summary, counted
from clusterjury.runtime.arrays import Floats, Ints

MAP_ROWS, MANY_ROWS = 2000, 200_000
"""Past the second, a report is sparing with levels and with t-SNE, to stay a fifth of the run."""
_MAP_LINKS, _EXCERPT = 1500, 200


@dataclass(frozen=True, eq=False)
class Rows:
    data: Any
    """The `Dataset`, with one row for each row of the input."""
    source: Source | None = None
    ids: pl.DataFrame | None = None
    counts: Counts | None = None
    """The words, where the rows are documents."""
    shown: Table | None = None
    """The user's own columns, where the rows are a table."""
    sides: tuple[Table, ...] = ()
    """The columns that only describe the clusters."""

    def sample(self, labels: Ints, size: int = MAP_ROWS) -> Ints:
        return sample_rows(np.where(self.data.weights > 0, labels, -1), size)

    def _table(self, rows: Ints, columns: Sequence[str]) -> Table:
        table = self.shown or self.data
        return table.take(rows).select((columns or table.schema.names)[: maps.MOST_FEATURES])

    def map(self, rows: Ints, labels: Ints | None, columns: Sequence[str], noun: str) -> maps.Map:
        """Of some rows, and of a table's `columns` if any are named. `labels` are those rows'."""
        if isinstance(self.data, Graph):
            return _graph_map(self.data, rows, labels)
        if isinstance(self.data, Counts):
            return maps.sparse_map(self.data.matrix[rows], labels, noun)
        table = self._table(rows, columns).as_numbers()
        types = [column.type for column in table.schema.columns]
        if len(types) <= 2 and set(types) <= {"number", "count"}:
            return maps.own_units(table, noun)
        features, names = maps.table_features(table)
        hasty = self.data.n_rows > MANY_ROWS
        return maps.projection(features, names if self.shown else [], labels, noun, hasty=hasty)

    def central(self, labels: Ints, k: int) -> list[Ints]:
        """For each cluster its best connected nodes, or sampled rows that are near its middle."""
        if isinstance(self.data, Graph):
            return best_of_each(_links(self.data), labels, k)
        rows = self.sample(labels)
        if not isinstance(self.data, Table) or not len(rows):
            return [np.empty(0, np.intp)] * k
        table, own = self._table(rows, ()), labels[rows].astype(np.intp)
        scores = maps.centrality(maps.table_features(table)[0], own)
        scores -= np.isnan(table.numbers).sum(axis=1) + (table.codes == MISSING).sum(axis=1)
        return [rows[best] for best in best_of_each(scores, own, k)]

    def label(self, row: int) -> str:
        if self.ids is None:
            return f"row {row + 1}"
        cells = (f"{x:.15g}" if isinstance(x, float) else x for x in self.ids.row(row))
        return plain(" ".join("-" if cell is None else str(cell) for cell in cells), 60)

    @property
    def columns(self) -> dict[str, Table]:
        """By name, the table that holds each of the user's columns."""
        tables = filter(None, (self.shown, *self.sides))
        return {name: table for table in tables for name in table.schema.names}

    def column(self, name: str, rows: Ints) -> Summary:
        """The `values` of some rows: numbers, days since 1970, or positions in `levels`."""
        table = self.columns[name]
        column, cells = table.schema[name], column_of(table, name)[rows]
        found = {"name": plain(name, 60), "type": column.type, "unit": plain(column.unit)}
        found["written"] = with_unit("{}", found["unit"])
        if column.is_coded and (len(column.values) <= 7 or column.withheld):
            used = np.unique(cells[cells != MISSING])
            places = np.where(cells == MISSING, None, np.searchsorted(used, cells))  # type: ignore[call-overload]
            levels = [plain(column.levels[code], 100) for code in used.tolist()]
            return found | {"levels": levels, "values": places.tolist()}
        if column.is_coded:
            cells = np.append(column.scores, np.nan).take(cells, mode="clip")
        digits = 12 if column.type == "date" else 7
        return found | {"values": [rounded(value, digits) for value in cells.tolist()]}

    def text(self, row: int) -> str:
        """A document in full, with its line breaks."""
        prose = self.counts and self.counts.vocabulary.prose
        if self.source is None or not prose:
            return ""
        texts = (self.source.cells(field)[row] for field in prose.fields)
        lines = (line for text in texts if text for line in str(text)[:100_000].splitlines())
        return "\n".join(plain(line.strip()) for line in lines if line.strip())

    def examples(self, rows: Iterable[int], names: Sequence[str]) -> list[Summary]:
        """Each row's name, and some of its cells or the start of its text."""
        rows, known = np.fromiter(rows, np.intp), self.columns
        columns = [self.column(name, rows) for name in names if name in known]
        found = []
        for at, row in enumerate(rows.tolist()):
            text = shortened(self.text(row).replace("\n", " "), _EXCERPT)
            if isinstance(self.data, Graph):
                text = counted(sum(side[[row]].nnz for side in self.data.sides), "link")
            cells = [(column["name"], _cell(column, at)) for column in columns]
            found.append({"row": row, "label": self.label(row), "cells": cells, "text": text})
        return found

    def unlike(self, rows: Iterable[int]) -> list[int]:
        """Without the documents that mostly repeat the words of an earlier one."""
        kept: dict[int, set[str]] = {}
        for row in rows:
            own = set(self.text(row).lower().split())
            if all(len(own & x) <= 0.6 * min(len(own), len(x)) for x in kept.values()):
                kept[row] = own
        return list(kept)


def rounded(value: float, digits: int) -> float | None:
    """Short in JSON. Whole numbers stay whole."""
    if not math.isfinite(value):
        return None
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(f"{value:.{digits}g}")


def shortened(text: str, most: int) -> str:
    """Cut between words, in a script that has spaces."""
    if len(text) <= most:
        return text
    space = text.rfind(" ", most // 2, most)
    return text[: space if space > 0 else most] + " …"


def _cell(column: Summary, at: int) -> str:
    if (value := column["values"][at]) is None:
        return "-"
    if "levels" in column:
        return plain(column["levels"][value], 40)
    if column["type"] == "date" and -719_000 < value < 2_932_000:
        return (datetime(1970, 1, 1) + timedelta(days=value)).date().isoformat()
    return with_unit(str(value), column["unit"])


def _links(graph: Graph) -> Floats:
    return np.sum([np.diff(side.indptr) for side in graph.sides], axis=0, dtype=float)


def _graph_map(graph: Graph, rows: Ints, labels: Ints | None) -> maps.Map:
    """Nodes are alike if they share neighbours, or failing that, if their neighbours do."""
    reached = sparse.eye_array(graph.n_rows, format="csr")[rows]
    for _ in range(4):
        reached = maps.unit_rows(reached + sum(reached @ side for side in graph.sides))
        # A sample of a large graph shares few neighbours until the walks have gone some way.
        is_shared = reached.nnz > 8 * np.count_nonzero(np.bincount(reached.indices))
        if is_shared or reached.nnz * graph.outgoing.nnz / graph.n_rows > 4e6:
            break
    layout = maps.sparse_map(reached, labels, "node")
    ends = np.column_stack(graph.outgoing[rows][:, rows].nonzero())
    ends = ends if graph.directed else ends[ends[:, 0] < ends[:, 1]]
    drawn = ends[:: 1 + len(ends) // _MAP_LINKS]
    some = f" ({len(drawn):,} of the {len(ends):,} among these nodes)" * (len(drawn) < len(ends))
    return replace(layout, links=drawn, caption=f"{layout.caption} Grey lines are links{some}.")


def link_figures(graph: Graph, labels: Ints) -> Table:
    """For each node, its links and the share of them that stay within its cluster."""
    links, inside = _links(graph), np.zeros(graph.n_rows)
    for side in graph.sides:
        starts = np.repeat(np.arange(graph.n_rows), np.diff(side.indptr))
        inside += np.bincount(starts, labels[starts] == labels[side.indices], graph.n_rows)
    schema = Schema((Column("links", "number"), Column("links kept inside", "number", unit="%")))
    numbers = np.column_stack([links, 100 * inside / np.maximum(links, 1)])
    return Table(
        schema, np.empty((len(links), 0), np.uint16), numbers, graph.weights, graph.weights
    )
