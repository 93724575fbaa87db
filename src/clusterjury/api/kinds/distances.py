"""A square matrix of distances between items."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.job import Job
from clusterjury.data.encoding import read_numbers, without_rounding
from clusterjury.data.ids import IdIndex, Ids, code_ids
from clusterjury.data.limits import MAX_MAGNITUDE
from clusterjury.data.roles import Roles, row_weights
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.models.mixture.code_length import table_accountant
from clusterjury.models.shapes.space import Landmarks
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table

ROUNDING = 1e-4
"""As a share of the largest distance."""


def _read(source: Source, n_items: int) -> tuple[Floats, pl.DataFrame | None, Ids | None]:
    """The distances; the rows' names, from a first column or an index; and the columns' labels."""
    if source.kind == "matrix":
        raise InputError("A sparse matrix leaves distances out; give the full, dense matrix.")
    named = len(source.names) == n_items + 1 and source.array is None
    if source.kind != "table" or len(source.names) != n_items + named:
        raise InputError(
            f"Distances need one column for each of the {n_items:,} items, and there are "
            f"{len(source.names):,}; give the full, dense matrix."
        )
    if source.array is not None:
        distances = np.asarray(source.array, np.float64)
    else:
        distances = np.column_stack([read_numbers(source, name) for name in source.names[named:]])
    distances = without_rounding(distances)
    if not (distances.min() >= 0 and distances.max() <= MAX_MAGNITUDE):
        raise InputError(
            f"A distance is missing, infinite or negative; give 0 to {MAX_MAGNITUDE:g}."
        )
    names = source.column(source.names[0]) if named else source.row_names
    labels = _distinct(pl.Series(source.names[named:])) if source.has_labels else None
    return distances, None if names is None else names.to_frame(), labels


def _distinct(names: pl.Series) -> Ids | None:
    codes, ids = code_ids(names)
    return ids[codes] if len(ids) == len(names) else None


def _in_order(distances: Floats, labels: Ids | None, items: IdIndex | None) -> Floats:
    """With the columns in the order of the items, if their labels name them all."""
    if labels is None or items is None:
        return distances
    places = items.find(labels)
    is_moved = places.min() >= 0 and (np.diff(places) < 0).any()
    return distances[:, np.argsort(places)] if is_moved else distances


@stored("distance_reader")
class DistanceReader:
    """A new row holds its distance to each of the fitted items, by label or else in their order."""

    landmarks: Landmarks
    items: IdIndex | None = None

    def encode(self, data: Any) -> Table:
        distances, _, labels = _read(open_source(data), self.landmarks.n_items)
        distances = _in_order(distances, labels, self.items)
        return Table.of_numbers(self.landmarks.place(distances))


def prepare(source: Source, roles: Roles, kind: str = "distances") -> Job:
    options = ("columns", "ignore", "text", "describe", "covariates", "target", "types")
    if unsuited := [name for name in options if getattr(roles, name)]:
        raise InputError(f"{unsuited[0]} does not apply to distances; leave it out.")
    distances, ids, labels = _read(source, source.n_rows)
    items = None
    if labels is not None:
        rows = source.index if ids is None else ids.to_series()
        own = np.arange(len(labels)) if rows is None else _distinct(rows)
        is_shared = own is not None and set(own.tolist()) == set(labels.tolist())
        items = IdIndex.of(own if own is not None and is_shared else labels, 0)
        distances = _in_order(distances, labels, items)
    slack = ROUNDING * distances.max()
    if distances.diagonal().max() > slack:
        raise InputError(
            "An item's distance to itself must be 0; turn similarities into distances."
        )
    if any(
        np.abs(distances[row] - distances[:, row]).max() > slack for row in range(len(distances))
    ):
        raise InputError("The distances are not symmetric; average the matrix with its transpose.")
    landmarks = Landmarks.of(distances)
    weights, frequencies = row_weights(source, roles)
    table = Table.of_numbers(landmarks.place(distances))
    table = replace(table, weights=weights, frequencies=frequencies)

    def select(job: Job, request: Request) -> Selection:
        if request.metric not in (None, "precomputed") or request.column_weights:
            raise InputError("metric and column_weights do not apply to distances; leave them out.")
        items = job.first_copies
        pairwise = distances if len(items) == len(distances) else distances[np.ix_(items, items)]
        selection = select_table(job.rows, replace(request, scale="shared", metric=None), pairwise)
        return replace(
            selection, notes=(*selection.notes, "x0, x1, ... are axes fitted to the distances.")
        )

    reader = DistanceReader(landmarks, items)
    return Job(kind, table, reader, select, table_accountant, ids=ids)
