"""Data of any kind, read and ready to be clustered; and levels applied to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clusterjury.criteria.labels import ranks_by_size, without_gaps
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import BLOCK, Reader
from clusterjury.data.loading import Sides
from clusterjury.data.roles import find_columns
from clusterjury.data.schema import Column
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.records.clustering import LevelView
from clusterjury.records.margins import Margins
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import parallel_map, row_blocks
from clusterjury.selection.outcome import Choices, Level, Selection, choose
from clusterjury.selection.request import Request

Accountant = Callable[[Ints], tuple[float, dict[str, float]]]
"""From labels to their code length in bits, and the bits a row saved on each column."""


@dataclass(frozen=True, eq=False)
class Job(Sides):
    kind: str
    data: Any
    """A `Dataset` with one row for each row of the input."""
    reader: Reader
    select: Callable[["Job", Request], Selection]
    """The search, which works on `rows`."""
    accountant: Callable[[Any], Accountant]
    """Called once with `rows`."""
    source: Source | None = None
    path: Path | None = None
    """The input, which no output may replace."""
    counts: Counts | None = None
    """The words of documents whose `data` is their embedding."""
    shown: Table | None = None
    """A table in the user's own columns and units, where `data` is as it is clustered."""
    far: Bools | None = None
    """Which rows are outliers."""
    margins: Margins | None = None
    """Of embeddings, which are not kept whole."""
    embed: Callable[[list[str]], Any] | None = None
    """The user's function from texts to vectors."""
    is_restored: bool = False
    """Whether the rows were given back to a saved model, whose levels cannot be refitted."""

    @cached_property
    def searches(self) -> dict[Request, Selection]:
        return {}

    @cached_property
    def counted(self) -> Ints:
        """The positions of the rows that have a value and a weight."""
        return np.flatnonzero(self.data.usable & (self.data.weights > 0))

    @cached_property
    def kept(self) -> Ints:
        """Those that shape the clusters, as outliers do not."""
        kept = self.counted if self.far is None else self.counted[~self.far[self.counted]]
        if not len(kept):
            raise InputError("No row holds a usable value; check the columns and missing codes.")
        return kept

    def searchable(self, request: Request) -> Request:
        """In terms of the columns of `data`. Places are coordinates there."""
        if self.shown is None:
            return request
        weights: dict[str, float] = {}
        sets = {c.name: c.source for c in self.shown.schema.columns if c.source}
        known = [*self.shown.schema.names, *sets.values(), *self.shown.schema.set_aside]
        made = {name: [column.name for column in own] for name, own in self._made.items()}
        for key, weight in request.column_weights.items():
            for name in find_columns(known, key, "column_weights"):
                parts = made.get(name) or [x for x in sets if sets[x] == name] or [name]
                weights |= dict.fromkeys(parts, weight)
        metric = None if request.metric == "haversine" else request.metric
        return replace(request, column_weights=weights, metric=metric)

    def by_own_columns(self, savings: dict[str, float]) -> dict[str, float]:
        """Bits saved, from the columns of `data` to the user's, largest first."""
        if not self._made:
            return savings
        gone = {column.name for own in self._made.values() for column in own}
        found = {name: bits for name, bits in savings.items() if name not in gone}
        found |= {x: sum(savings.get(c.name, 0.0) for c in own) for x, own in self._made.items()}
        return dict(sorted(found.items(), key=lambda each: -each[1]))

    @cached_property
    def _made(self) -> dict[str, tuple[Column, ...]]:
        """For each recoded column, what stands for it in `data`."""
        return {
            name: step.columns[at : at + 1] if step.kind.startswith("row_") else step.columns
            for step in getattr(self.reader, "steps", ())
            for at, name in enumerate(step.sources)
        }

    @cached_property
    def _merged(self) -> tuple[Any, Ints]:
        rows = self.data if len(self.kept) == self.data.n_rows else self.data.take(self.kept)
        if self.target is None or not isinstance(rows, Table):
            rows, place = rows.distinct()
            # Three arrays of the numbers 0, 1, 2 and on would take a tenth of a table's memory.
            return rows, self.kept if np.array_equal(place, self.kept) else place
        # Equal rows may differ in their target.
        target = self.target.take(self.kept)
        codes, numbers = (
            np.hstack([rows.codes, target.codes]),
            np.hstack([rows.numbers, target.numbers]),
        )
        both, place = replace(rows, codes=codes, numbers=numbers).distinct()
        first = np.unique(place, return_index=True)[1]
        return replace(rows.take(first), weights=both.weights, frequencies=both.frequencies), place

    @property
    def rows(self) -> Any:
        """The kept rows, with equal ones merged: what searches and evidence work on."""
        return self._merged[0]

    @property
    def place(self) -> Ints:
        """For each kept row, its position in `rows`."""
        return self._merged[1]

    @cached_property
    def first_copies(self) -> Ints:
        """For each of `rows`, the first row of the input that it stands for."""
        if self.place is self.kept:
            return self.kept
        first = np.full(self.rows.n_rows, self.data.n_rows)
        np.minimum.at(first, self.place, self.kept)
        return first

    def of_rows(self, labels: Ints) -> Ints:
        """From the labels of the input to those of `rows`."""
        return labels[self.first_copies].astype(np.intp)

    @cached_property
    def input_place(self) -> Ints:
        """For each row of the input, its position in `rows`, or -1."""
        if len(self.kept) == self.data.n_rows:
            return self.place
        place = np.full(self.data.n_rows, -1)
        place[self.kept] = self.place
        return place


_ABSENT = (-1, 0, False)


def assign(levels: Sequence[Level], data: Any) -> list[tuple[Ints, Floats]]:
    """Each level's labels and confidence. An unusable row gets -1 and 0."""
    return [(each.labels, each.confidence) for each in _choices(levels, data)]


def _choices(levels: Sequence[Level], data: Any) -> list[Choices]:
    found = [
        Choices(*(np.empty(data.n_rows, x) for x in (np.min_scalar_type(-level.k), "f4", bool)))
        for level in levels
    ]

    def fill(rows: slice) -> None:
        block = data if data.n_rows <= BLOCK else data.take(rows)
        unusable, predictor = np.flatnonzero(~block.usable), None
        for level, whole in zip(levels, found, strict=True):
            if level.predictor is not predictor:
                predictor, chances = level.predictor, level.predictor.proba(block)
            for out, part, absent in zip(
                whole, choose(chances, level.groups), _ABSENT, strict=True
            ):
                part[unusable] = absent
                out[rows] = part

    parallel_map(fill, row_blocks(data.n_rows, BLOCK))
    return found


def views_of(job: Job, levels: Sequence[Level], *, renumber: bool = True) -> tuple[LevelView, ...]:
    """Label the job's rows and price the labels. `renumber` orders clusters by falling size."""
    kept = job.counted if len(job.counted) < job.data.n_rows else slice(None)
    weights, account = job.data.weights[kept], job.accountant(job.rows)

    order = getattr(job.rows, "order", slice(None))

    def view(level: Level, labels: Ints, confidence: Floats, tied: Bools) -> LevelView:
        if renumber:
            ranks = ranks_by_size(labels[job.first_copies[order]], job.rows.weights[order])
            ranks = np.append(ranks, np.arange(len(ranks), level.k))
            level = replace(level, groups=ranks[level.groups])
            labels[:] = np.append(ranks, -1).astype(labels.dtype)[labels]
            if len(ties := np.flatnonzero(tied)):
                labels[ties] = level.labels(job.data.take(ties))
        sizes = np.bincount(labels[kept], weights, level.k)
        merged = without_gaps(job.of_rows(labels))
        bits, savings = account(merged)
        return LevelView(level, labels, confidence, sizes, bits, job.by_own_columns(savings))

    applied = zip(levels, _choices(levels, job.data), strict=True)
    return tuple(parallel_map(lambda each: view(each[0], *each[1]), applied))
