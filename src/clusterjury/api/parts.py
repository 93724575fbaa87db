"""Cluster data larger than memory: choose on a sample, then refine and count on all rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.editing import refitted, same_rows
from clusterjury.api.fitting import fit
from clusterjury.api.job import Job, assign, views_of
from clusterjury.api.prediction import for_predicting, label_frames
from clusterjury.api.reading import read, recorded
from clusterjury.data.cells import quoted
from clusterjury.data.dataset import BLOCK, Reader, by_blocks
from clusterjury.data.encoding import read_numbers
from clusterjury.data.parts import Parts
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.models import refining
from clusterjury.records.clustering import Clustering, Totals
from clusterjury.report.wording import OUTLIERS, UNUSABLE, unusable_notes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import row_blocks, running
from clusterjury.selection.outcome import Level
from clusterjury.selection.rare import with_rare_clusters
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table

SETTLED = 0.001
"""Refining ends once a round moves less than this share of the sample to another cluster."""


@dataclass(frozen=True)
class Weigher:
    """Encodes parts, with weights on one scale for all of them."""

    reader: Reader
    roles: Roles
    unit: float = 1.0

    @classmethod
    def of(cls, record: Clustering, job: Job) -> "Weigher":
        """On the scale of the sample's weights."""
        assert job.source is not None
        plain = cls(record.reader, record.roles)
        if record.roles.weights is None:
            return plain
        return replace(plain, unit=job.data.weights.sum() / plain.weights(job.source).sum())

    def weights(self, source: Source) -> Floats:
        weights = np.full(source.n_rows, self.unit)
        for option in ("weights", "frequencies"):
            if getattr(self.roles, option) is not None:
                given = read_numbers(source, self.roles.find(option, source.names)[0])
                if not (given >= 0).all():
                    raise InputError(f"{option} has a gap or is negative; give numbers from 0 up.")
                weights *= given
        return weights

    def encode(self, source: Source) -> Any:
        data = self.reader.encode(source)
        fence = getattr(self.reader, "fence", None)
        counts = data.usable & ~fence.outside(data) if fence else data.usable
        return data.reweighted(self.weights(source) * counts)


@dataclass(frozen=True, eq=False)
class AllRows:
    """Whatever has a value for each row is worked out when asked for, from the parts again."""

    parts: Parts
    job: Job
    """Of the sample."""
    n_jobs: int | None = None
    client: Any = None

    def on_workers(self) -> Any:
        is_open = getattr(self.client, "status", "running") == "running"
        return running(self.n_jobs, client=self.client if is_open else None)

    def _map(self, task: Callable[[Source], Any], label: str) -> list[Any]:
        with self.on_workers():
            return self.parts.map(task, label)

    def assigned(self, record: Clustering) -> tuple[Ints, Floats]:
        reader, level = record.reader, record.view.level.without_refit()
        found = self._map(lambda part: assign([level], reader.encode(part))[0], "Labelling")
        labels, confidence = zip(*found, strict=True)
        return np.concatenate(labels), np.concatenate(confidence)

    def strangeness(self, record: Clustering) -> Floats:
        assert record.yardstick is not None
        reader, score = record.reader, record.yardstick.strangeness

        def of_part(source: Source) -> Floats:
            data = reader.encode(source)
            return np.where(data.usable, by_blocks(score, data), np.nan)

        return np.concatenate(self._map(of_part, "Labelling"), dtype=np.float32)

    def frames(self, record: Clustering, *, with_input: bool) -> Iterator[pl.DataFrame]:
        assert self.job.source is not None
        ids = list(record.roles.find("id", self.job.source.names))
        return label_frames(for_predicting(record), self.parts, ids, with_input=with_input)

    def refined(self, record: Clustering, *, renumber: bool) -> Clustering:
        """With the headline refined and counted. `renumber` orders its clusters by falling size."""
        view, job, weigher = record.view, self.job, Weigher.of(record, self.job)
        if view.guarantee is not None:  # A bound holds for the model that it was worked out for.
            return self.counted(record)
        level, labels = view.level.without_refit(), view.labels
        can_refine = level.k > 1 and refining.can_refine(level.predictor)
        with self.on_workers():
            for _ in range(record.request.budget(3) if can_refine else 0):
                found = self._map(partial(part_statistics, weigher, level.predictor), "Refining")
                model = refining.updated(level.predictor, _sum(found), job.rows.take(slice(0, 1)))
                level, before = replace(level, predictor=model), labels
                ((labels, _),) = assign([level], job.data)
                if np.mean(labels != before) < SETTLED:
                    break
            level = replace(level, refit=view.level.refit)
            record = self.counted(record.showing(replace(view, level=level)))
            old = record.view.totals
            assert old is not None
            order = np.argsort(-old.weights, kind="stable") if renumber else np.arange(level.k)
            level = replace(level, groups=np.argsort(order)[level.groups])
            (new,) = views_of(job, [level], renumber=False)
        totals = Totals(old.rows[order], old.weights[order], old.confidence[order], old.unassigned)
        # The evidence is about the search on the sample, and stands unless the numbers changed.
        evidence = view.evidence if (np.diff(order) > 0).all() else None
        return record.showing(replace(new, totals=totals, evidence=evidence, names=view.names))

    def counted(self, record: Clustering) -> Clustering:
        """With the headline's totals, and notes on what the sample lacked."""
        count = partial(_tally, Weigher.of(record, self.job), record.view.level.without_refit())
        tallies, unseen = zip(*self._map(count, "Counting"), strict=True)
        rows, weights, confidence = np.sum(tallies, axis=0)
        totals = Totals(rows[1:].astype(np.int64), weights[1:], confidence[1:], int(rows[0]))
        notes = [note for note in record.notes if not note.startswith(UNUSABLE)]
        for note in unusable_notes(totals.unassigned):
            is_apart = record.roles.outliers == "apart"
            notes.append(note.replace(UNUSABLE, f"{UNUSABLE}, and outliers,") if is_apart else note)
        notes += [
            f"Column {quoted(x)} has values too rare to be in the sample, read as missing ({n:,})."
            for x, n in sum(unseen, Counter()).items()
        ]
        record = replace(record, notes=tuple(dict.fromkeys(notes)))
        return record.showing(replace(record.view, totals=totals))


Fitted = tuple[Clustering, Job, AllRows | None]
"""The last is None if the sample holds every row."""


def _sum(found: list[refining.Statistics]) -> refining.Statistics:
    return [reduce(add, arrays) for arrays in zip(*found, strict=True)]


def part_statistics(weigher: Weigher, model: Any, source: Source) -> refining.Statistics:
    data = weigher.encode(source)
    blocks = row_blocks(data.n_rows, 4 * BLOCK)
    return _sum([refining.statistics(model, data.take(rows)) for rows in blocks])


def _tally(weigher: Weigher, level: Level, source: Source) -> tuple[Floats, Counter[str]]:
    """[rows | weight | confidence, label + 1], and the unknown values in each column."""
    data = weigher.reader.encode(source)
    ((labels, confidence),) = assign([level], data)
    places = labels.astype(np.intp) + 1
    amounts = (None, weigher.weights(source), confidence)
    tally = np.array([np.bincount(places, amount, level.k + 1) for amount in amounts])
    return tally, Counter(getattr(data, "unseen", {}))


def cluster_parts(
    parts: Parts, request: Request, roles: Roles, reading: dict[str, Any], **workers: Any
) -> Fitted:
    if reading.get("kind") in ("graph", "distances"):
        raise InputError("Graphs and distances cannot be read in parts; pass them in memory.")
    sample, n_rows = parts.sample(request.seed)
    is_whole = sample.n_rows == n_rows
    if not is_whole and roles.has_weight_arrays:
        raise InputError("Data in parts takes weights and frequencies only as columns; name them.")
    if not is_whole and not isinstance(reading.get("embed", ""), str):
        raise InputError("Data in parts takes embed only as a column or a model; name one.")
    job = read(sample, roles, **reading)
    reading = recorded(reading, job)
    if job.kind == "graph" and not is_whole:
        raise InputError(
            'A graph cannot be read in parts; pass it in memory, or give kind="table".'
        )
    if is_whole:
        return replace(fit(job, request, roles), reading=reading), job, None
    if request.min_size >= 1:
        request = replace(request, min_size=max(request.min_size * sample.n_rows / n_rows, 1.0))
    job = _seeking_rare_clusters(job)
    record = _of_sample(replace(fit(job, request, roles), reading=reading), n_rows)
    rows = AllRows(parts, job, **workers)
    return rows.refined(record, renumber=True), job, rows


def refit_parts(record: Clustering, parts: Parts, k: Any) -> Fitted:
    sample, n_rows = parts.sample(record.request.seed)
    record, job = refitted(record, sample, k, None, _seeking_rare_clusters)
    if sample.n_rows == n_rows:
        return record, job, None
    rows = AllRows(parts, job)
    return rows.refined(_of_sample(record, n_rows), renumber=False), job, rows


def with_parts(record: Clustering, parts: Parts) -> Fitted:
    """The same seed draws the same sample again."""
    job = _seeking_rare_clusters(same_rows(record, parts.sample(record.request.seed)[0]))
    rows = AllRows(parts, job)
    return record if record.view.totals else rows.counted(record), job, rows


def _of_sample(record: Clustering, n_rows: int) -> Clustering:
    note = (
        f"The clusters were chosen on a random {len(record.view.labels):,} of the {n_rows:,} rows, "
        "which the code length, evidence and profiles describe."
    )
    notes = [re.sub(rf"^({OUTLIERS}: .*?) \(.*?\)", r"\1 in the sample", x) for x in record.notes]
    return replace(record, notes=(*notes, note), is_sampled=True)


def _seeking_rare_clusters(job: Job) -> Job:
    if job.kind != "table" or job.target is not None:
        return job
    return replace(
        job, select=lambda job, request: with_rare_clusters(select_table, job.rows, request)
    )
