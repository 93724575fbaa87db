"""Examine labelings of one data set, sharing the work that they have in common."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from clusterjury.api.fitting import select
from clusterjury.api.job import Job, assign
from clusterjury.api.reading import read
from clusterjury.criteria.labels import without_gaps_keeping_noise
from clusterjury.criteria.partitions import likeness
from clusterjury.data.counts import Counts
from clusterjury.data.labelings import Labeling, by_node, in_order_of, labelings_to_judge
from clusterjury.data.objects import index_of, is_networkx
from clusterjury.data.relations import is_edge_list
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.evidence.certificates import UNCOVERED_WEIGHTS, DensityCertificate
from clusterjury.evidence.record import NOT_SEPARATED
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.records.audit import POOR_RECOVERY, Finding
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection import judging, structures
from clusterjury.selection.assessment import gather
from clusterjury.selection.judging import Surrogate, points_of
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.within import Examination, mixture_within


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


ROUNDS = 10
_CLOSE_ENOUGH = 0.95
_TRIAL_ROWS = 10_000
_MOST_CLUSTERS = 50
"""Past this many, no search is made at the labels' own k and no trees are fitted within them."""


class Auditor:
    def __init__(self, subject: Subject, request: Request) -> None:
        self.subject, self.request, self.data = subject, request, subject.data
        self.account = subject.job.accountant(self.data)
        self.notes: dict[str, None] = {}
        self._searches: dict[int, list[Surrogate]] = {}

    @cached_property
    def search(self) -> Selection:
        """Only a search of its own can say whether the data holds any clusters."""
        return select(self.subject.job, self.request).with_all_levels()

    @cached_property
    def found(self) -> dict[int, Ints]:
        return self._labels_of(self.search)

    @cached_property
    def _single(self) -> float:
        return self.account(np.zeros(self.data.n_rows, np.intp))[0]

    def _agreement(self, groups: Ints) -> float | None:
        if not (self.search.offer and self.search.offer.agreement):
            return None
        return self.search.offer.agreement(groups, self.subject.merged_place, self.data.weights)

    def _labels_of(self, selection: Selection) -> dict[int, Ints]:
        applied = zip(selection.levels, assign(selection.levels, self.data), strict=True)
        return {level.k: labels.astype(np.intp) for level, (labels, _) in applied}

    def examine(self, name: str, clusterer: Any) -> Finding:
        labels, names = self.subject.labels(name)
        weights, seed, k = self.data.weights, self.request.seed, len(names)
        refit, surrogate, recovery = self._method(labels, clusterer)
        evidence = gather(self.data, labels, refit, self.request.budget(ROUNDS), seed, surrogate)
        plain_numbers = names == tuple(map(str, range(k)))
        is_poor = surrogate is not None and (recovery or 0) < POOR_RECOVERY
        evidence = replace(
            evidence, names=() if plain_numbers else names, surrogate_is_poor=is_poor
        )
        groups = np.where(labels < 0, k, labels)
        bits = self.account(groups)[0]
        saving = float((self._single - bits) / weights.sum())
        verdict, reason = judging.verdict_on(
            labels, weights, saving, evidence, self.search, self.found
        )
        if verdict == "separated" and evidence.wavers:
            verdict, reason = "overlapping", f"{reason} {NOT_SEPARATED}"
        enough = verdict != "too_little_data" and k > 1
        return Finding(
            name=name,
            clusters=names,
            sizes=np.bincount(groups, weights, k)[:k],
            noise=float(np.average(labels < 0, weights=weights)),
            verdict=verdict,
            reason=reason,
            code_length=bits,
            saving=saving,
            agreement=self._agreement(groups),
            recovery=recovery,
            evidence=evidence.for_rows(self.subject.place),
            structures=self._structures(groups) if enough else None,
            certificate=self._certificate(clusterer) if enough and clusterer is not None else None,
        )

    def _method(
        self, labels: Ints, clusterer: Any
    ) -> tuple[Refit | None, str | None, float | None]:
        """What to refit, its name if it is a surrogate, and how well it recovers the labels."""
        k, weights, seed = int(labels.max()) + 1, self.data.weights, self.request.seed
        refit = None if clusterer is None else self.subject.refit_of(clusterer, labels)
        if k < 2:
            return None, None, None
        if refit is not None:
            units = Units.of(self.data)
            (sample,) = units.disjoint(generator(seed, "trial"), min(units.total, _TRIAL_ROWS))
            return refit, None, likeness(labels, refit(sample, seed), weights)
        tried = [*judging.kmeans_surrogates(self.data, k, seed), *self._at(k, self.search)]
        # A stray label or two raises k, and a surrogate held to that k would cut a real cluster.
        tried += self._at(self.search.k, self.search) if self.search.k < k else []
        if not tried or judging.closest(tried, labels, weights)[1] < _CLOSE_ENOUGH:
            tried += self._searched_at(k)
        if not tried:
            return None, None, None
        best, recovery = judging.closest(tried, labels, weights)
        return best.refit, best.name, recovery

    def _at(self, k: int, selection: Selection) -> list[Surrogate]:
        found = self.found if selection is self.search else self._labels_of(selection)
        return [
            Surrogate(
                f"the {level.method} method at k = {k}", self.subject.widen(level.refit), found[k]
            )
            for level in selection.levels
            if level.k == k and level.refit is not None
        ]

    def _searched_at(self, k: int) -> list[Surrogate]:
        if k in self.found or k > _MOST_CLUSTERS:
            return []
        if k not in self._searches:
            try:
                selection = select(self.subject.job, replace(self.request, ks=(k,)))
            except InputError:  # The rows may not bear that many clusters.
                return []
            self._searches[k] = self._at(k, selection)
        return self._searches[k]

    def _structures(self, groups: Ints) -> structures.Structures | None:
        """Only where most columns are categories, since quartiles hide the shape of numbers."""
        if not isinstance(self.data, Table) or groups.max() > _MOST_CLUSTERS:
            return None
        schema = self.data.schema
        if not max(2, len(schema.numeric)) < len(schema.coded) <= structures.MAX_COLUMNS // 2:
            return None
        return structures.compare_structures(self.data, groups, self.request.seed)

    def _certificate(self, clusterer: Any) -> DensityCertificate | None:
        if not isinstance(self.data, Table):
            return None
        if self.data.has_sampling_weights:
            self.notes[UNCOVERED_WEIGHTS] = None
            return None
        # The labels have seen the test rows, so here they may not guide the fit.
        refit = self.subject.refit_of(clusterer)
        return Examination.of(self.data, mixture_within(refit), self.request.seed).density(0.05)
