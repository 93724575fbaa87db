"""Data with labels from elsewhere, as the evidence reads it and as a user's clusterer does."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from clusterjury.api.job import Job
from clusterjury.api.reading import read
from clusterjury.criteria.labels import without_gaps_keeping_noise
from clusterjury.data.counts import Counts
from clusterjury.data.labelings import Labeling, by_node, in_order_of, labelings_to_judge
from clusterjury.data.objects import index_of, is_networkx
from clusterjury.data.relations import is_edge_list
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.evidence.resampling import Refit
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.selection.judging import points_of


@dataclass(frozen=True, eq=False)
class Subject:
    job: Job
    labelings: dict[str, Labeling]
    data: Any
    """The usable rows. Copies are merged, unless some labeling tells them apart."""
    first: Ints
    """For each of those, the first row of the input that it stands for."""
    place: Ints
    """For each row of the input, its position in `data`, or -1."""
    given: Any
    """The input as the user passed it."""
    source: Source | None
    roles: Roles

    @classmethod
    def of(cls, given: Any, labels: Any, roles: Roles, kind: str | None, **reading: Any) -> Self:
        """`labels` may be None."""
        source = None if is_networkx(given) else open_source(given, **reading)
        if kind is None and source is not None and is_edge_list(source, roles):
            is_by_row = isinstance(labels, str) and labels in source.names
            is_by_row |= np.shape(labels) == (source.n_rows,)
            kind = "table" if is_by_row else "graph"
        # An edge list has more rows than nodes, so its labels are counted once it is read.
        early = labels is not None and source is not None and kind != "graph"
        labels = in_order_of(labels, index_of(given)) if early else labels
        labelings = labelings_to_judge(labels, source, source.n_rows) if early and source else {}
        held = tuple(each.column for each in labelings.values() if each.column)
        if source and set(held) & set(roles.find("columns", source.names)):
            raise InputError("columns includes the labels, which would judge themselves; drop it.")
        roles = replace(roles, ignore=roles.ignore + held)
        job = read(source or given, roles, kind)
        if labels is not None and not early:
            labelings = labelings_to_judge(by_node(labels, job.ids), None, job.data.n_rows)
        return cls(job, labelings, *_split_copies(job, labelings), given, source, roles)

    def labels(self, name: str) -> tuple[Ints, tuple[str, ...]]:
        """For the rows of `data`, from 0 without gaps and -1 for noise; and the clusters' names."""
        labeling = self.labelings[name]
        codes = labeling.codes[self.first]
        names = tuple(labeling.names[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]))
        return without_gaps_keeping_noise(codes), names

    @cached_property
    def merged_place(self) -> Ints:
        """For each row of `data`, its position in the job's rows."""
        return self.job.input_place[self.first]

    def widen(self, refit: Refit) -> Refit:
        """From a refit over the job's rows to one over `data`."""
        place, n_rows = self.merged_place, self.job.rows.n_rows
        return lambda weights, seed: refit(np.bincount(place, weights, n_rows), seed)[place]

    @cached_property
    def points(self) -> Any:
        """Numbers in the user's units, or the sparse matrix of counts."""
        if isinstance(self.data, Table):
            own = None if self.roles.recodes else self.job.shown
            table = own.take(self.first).reweighted(self.data.weights) if own else self.data
            return points_of(table, standard=False)
        if not isinstance(self.data, Counts):
            raise InputError(f"A clusterer cannot be refitted on a {self.job.kind}; leave it out.")
        matrix = self.data.matrix
        # Many of scikit-learn's clusterers take 32-bit indices only.
        indices = (part.astype(np.int32) for part in (matrix.indices, matrix.indptr))
        return type(matrix)((matrix.data, *indices), matrix.shape) if matrix.nnz < 2**31 else matrix

    def refit_of(self, clusterer: Any, guide: Ints | None = None) -> Refit:
        from clusterjury.evidence.clusterers import ClustererRefit, is_pairwise

        if is_pairwise(clusterer):
            return ClustererRefit(clusterer, self._square(), None)
        # An estimator reads numbers. What does its own preparation reads the user's own object.
        prepares = hasattr(clusterer, "steps") or type(clusterer).__module__.startswith(
            "clusterjury.estimators."
        )
        own = prepares or not hasattr(clusterer, "fit")
        rows = self._as_given() if own else None
        return ClustererRefit(clusterer, self.points if rows is None else rows, self.points, guide)

    def _square(self) -> Floats:
        source = self.source
        if source is None or source.array is None or source.n_rows != len(source.names):
            raise InputError("The clusterer reads a precomputed matrix; give data as that array.")
        return source.array[np.ix_(self.first, self.first)]

    def _as_given(self) -> Any:
        from sklearn.utils import _safe_indexing

        source = self.source
        if source is None or isinstance(self.given, str | os.PathLike | Source | dict):
            return None
        rows = self.given.tocsr() if source.kind == "matrix" else self.given
        if len(getattr(rows, "shape", ())) == 2 and source.kind == "table":
            used = {*self.roles.clustered(source.names), *self.roles.find("text", source.names)}
            columns = [index for index, name in enumerate(source.names) if name in used]
            rows = _safe_indexing(rows, columns, axis=1)
        return _safe_indexing(rows, self.first)


def _split_copies(job: Job, labelings: dict[str, Labeling]) -> tuple[Any, Ints, Ints]:
    place = job.place
    if job.rows.n_rows < len(job.kept):
        for labeling in labelings.values():
            pairs = place * (len(labeling.names) + 1) + labeling.codes[job.kept] + 1
            place = np.unique(pairs, return_inverse=True)[1]
    if place.max() + 1 == job.rows.n_rows:
        return job.rows, job.first_copies, job.input_place
    first = job.kept[np.unique(place, return_index=True)[1]]
    weights = np.bincount(place, job.data.weights[job.kept])
    frequencies = np.bincount(place, job.data.frequencies[job.kept])
    spread = np.full(job.data.n_rows, -1)
    spread[job.kept] = place
    return replace(job.data.take(first), weights=weights, frequencies=frequencies), first, spread
