"""Cluster data larger than memory: choose on a sample, then refine and count on all rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.fitting import fit
from clusterjury.api.in_parts.all_rows import counted, over_all_rows
from clusterjury.api.in_parts.streaming import label_frames
from clusterjury.api.job import Job
from clusterjury.api.kinds import prepare
from clusterjury.api.labelling import assign
from clusterjury.api.prediction import for_predicting
from clusterjury.api.refitting import refitted, same_rows
from clusterjury.api.result import Result
from clusterjury.data.dataset import by_blocks
from clusterjury.data.export import write_frames
from clusterjury.data.parts import Parts
from clusterjury.data.roles import Roles
from clusterjury.records.clustering import Clustering, View
from clusterjury.report.wording import OUTLIERS
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike
from clusterjury.runtime.tasks import running
from clusterjury.selection.rare import with_rare_clusters
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table


def cluster_parts(
    parts: Parts, request: Request, roles: Roles, reading: dict[str, Any], **workers: Any
) -> Result:
    """A plain `Result` if the sample holds every row."""
    if reading.get("kind") in ("graph", "distances"):
        raise InputError("Graphs and distances cannot be read in parts; pass them in memory.")
    sample, n_rows = parts.sample(request.seed)
    is_whole = sample.n_rows == n_rows
    if not is_whole and roles.has_weight_arrays:
        raise InputError("Data in parts takes weights and frequencies only as columns; name them.")
    job = prepare(sample, roles, **reading)
    if job.kind == "graph" and not is_whole:
        raise InputError(
            'A graph cannot be read in parts; pass it in memory, or give kind="table".'
        )
    if is_whole:
        return Result(replace(fit(job, request, roles), reading=reading), job)
    if request.min_size >= 1:
        request = replace(request, min_size=max(request.min_size * sample.n_rows / n_rows, 1.0))
    job = _seeking_rare_clusters(job)
    record = _of_sample(replace(fit(job, request, roles), reading=reading), n_rows)
    return PartsResult(
        over_all_rows(record, job, parts, renumber=True), job, parts=parts, **workers
    )


def refit_parts(record: Clustering, parts: Parts, k: Any) -> Result:
    sample, n_rows = parts.sample(record.request.seed)
    record, job = refitted(record, sample, k, _seeking_rare_clusters)
    if sample.n_rows == n_rows:
        return Result(record, job)
    record = over_all_rows(_of_sample(record, n_rows), job, parts, renumber=False)
    return PartsResult(record, job, parts=parts)


def with_parts(record: Clustering, parts: Parts) -> Result:
    """The same seed draws the same sample again."""
    job = _seeking_rare_clusters(same_rows(record, parts.sample(record.request.seed)[0]))
    return PartsResult(
        record if record.view.totals else counted(record, job, parts), job, parts=parts
    )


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


@dataclass(frozen=True, eq=False, repr=False)
class PartsResult(Result):
    """Whatever has a value for each row is worked out when asked for, from the parts again."""

    parts: Parts = field(kw_only=True)
    n_jobs: int | None = None
    client: Any = None

    def _on_workers(self) -> Any:
        is_open = getattr(self.client, "status", "running") == "running"
        return running(self.n_jobs, client=self.client if is_open else None)

    def _for_each_row(self, task: Callable[[Any], Any]) -> list[Any]:
        reader = self.record.reader
        with self._on_workers():
            return self.parts.map(lambda source: task(reader.encode(source)), "Labelling")

    @cached_property
    def _assigned(self) -> tuple[Ints, Floats]:
        level = for_predicting(self.record).view.level
        labels, confidence = zip(*self._for_each_row(lambda d: assign([level], d)[0]), strict=True)
        return np.concatenate(labels), np.concatenate(confidence)

    def _strangeness(self) -> Floats:
        assert self.record.yardstick is not None
        score = self.record.yardstick.strangeness
        parts = self._for_each_row(lambda d: np.where(d.usable, by_blocks(score, d), np.nan))
        return np.concatenate(parts, dtype=np.float32)

    def _frames(self, *, with_input: bool = False) -> Iterator[pl.DataFrame]:
        assert self.job is not None and self.job.source is not None
        ids = list(self.record.roles.find("id", self.job.source.names))
        model = Result(for_predicting(self.record))
        return label_frames(model, self.parts, ids, with_input=with_input)

    def at(self, k: int) -> "PartsResult":
        record = super().at(k).record
        if record.view.totals is None:
            assert self.job is not None
            with self._on_workers():
                record = over_all_rows(record, self.job, self.parts, renumber=True)
        return replace(self, record=record)

    def to_frame(self) -> pl.DataFrame:
        with self._on_workers():
            return pl.concat(self._frames(), how="vertical_relaxed")

    def write_labels(self, path: PathLike) -> None:
        self._spare_input(path)
        with self._on_workers():
            write_frames(self._frames(), path)

    def _showing(self, view: View) -> "PartsResult":
        assert self.job is not None
        record = self.record.showing(view)
        with self._on_workers():
            return replace(
                self, record=record if view.totals else counted(record, self.job, self.parts)
            )

    def _export(self, path: PathLike) -> None:
        with self._on_workers():
            write_frames(self._frames(with_input=True), path)
