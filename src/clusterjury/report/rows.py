"""What a report takes from the rows themselves. None of it goes into a model file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.counts import Counts
from clusterjury.data.graph import Graph
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.report import maps
from clusterjury.report.networks import hubs
from clusterjury.report.sampling import best_of_each, sample_rows
from clusterjury.report.text import plain
from clusterjury.report.wording import Summary, counted
from clusterjury.runtime.arrays import Ints

_MAP_ROWS, _MAP_LINKS = 2000, 1500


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

    @property
    def file_name(self) -> str | None:
        """Without its folders, which are nobody else's business."""
        return self.source.path.name if self.source and self.source.path else None

    def sample(self, labels: Ints) -> Ints:
        return sample_rows(np.where(self.data.weights > 0, labels, -1), _MAP_ROWS)

    def map(self, labels: Ints, columns: Sequence[str], *, by_clusters: bool) -> maps.Map | None:
        """Of `sample(labels)`. A table with many columns is drawn by the first of `columns`."""
        rows = self.sample(labels)
        data, labels = self.data, labels[rows].astype(np.intp)
        if len(rows) < 3:
            return None
        if isinstance(data, Table):
            data = self.shown or data
            columns = (columns or [c.name for c in data.schema.columns])[: maps.MOST_COLUMNS]
            return maps.table_map(data.take(rows).select(columns), labels, by_clusters=by_clusters)
        if isinstance(data, Counts):
            noun = "document" if data.vocabulary.prose else "row"
            return maps.sparse_map(data.matrix[rows], labels, noun, by_clusters=by_clusters)
        if isinstance(data, Graph):
            links = sum(side[rows] for side in data.sides)
            layout = maps.sparse_map(links, labels, "node", by_clusters=by_clusters)
            ends = np.column_stack(data.outgoing[rows][:, rows].nonzero())
            ends = ends if data.directed else ends[ends[:, 0] < ends[:, 1]]
            return replace(layout, links=ends[:: 1 + len(ends) // _MAP_LINKS])
        return None

    def central(self, labels: Ints, k: int, layout: maps.Map | None) -> list[Ints]:
        """For each cluster its best connected nodes, or the mapped rows nearest its middle."""
        if isinstance(self.data, Graph):
            return hubs(self.data, labels, k)
        if layout is None or layout.centrality is None:
            return [np.empty(0, np.intp)] * k
        sample = self.sample(labels)
        return [sample[best] for best in best_of_each(layout.centrality, layout.labels, k, 2)]

    def label(self, row: int) -> str:
        if self.ids is None:
            return f"row {row + 1}"
        return " ".join(_cell(cell) for cell in self.ids.row(row))

    def example(self, row: int, columns: Sequence[str]) -> Summary:
        """A row's name, and some of its cells or the start of its text."""
        example: Summary = {"label": self.label(row), "cells": [], "text": ""}
        prose = self.counts and self.counts.vocabulary.prose
        if self.source is not None and prose:
            texts = (self.source.cells(field)[row] for field in prose.fields)
            words = " | ".join(str(text)[:2000] for text in texts if text).split()
            example["text"] = plain(" ".join(words), 130)
        elif self.source is not None and isinstance(self.data, Table):
            present = [name for name in columns if name in self.source.names]
            example["cells"] = [(name, _cell(self.source.cells(name)[row])) for name in present]
        elif isinstance(self.data, Graph):
            links = sum(side[[row]].nnz for side in self.data.sides)
            example["text"] = counted(links, "link")
        return example


def _cell(cell: object) -> str:
    if cell is None or cell != cell or cell == "":
        return "-"
    text = str(cell)
    return (
        f"{cell:.6g}"
        if isinstance(cell, float | np.floating) and len(text) > 11
        else plain(text, 40)
    )
