"""What `cluster` returns."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from clusterjury.api import editing, handover
from clusterjury.api.drift import Drift, DriftWarning, NewRows
from clusterjury.api.editing import Cluster, find_cluster
from clusterjury.api.figures import Figures
from clusterjury.api.fitting import completed, with_level
from clusterjury.api.job import Job
from clusterjury.api.prediction import Labelled, for_predicting, labels_frame, predicted
from clusterjury.api.refitting import refitted, same_rows
from clusterjury.api.showing import names_of, offered_segments, rows_of
from clusterjury.data.dataset import by_blocks
from clusterjury.data.export import beside_input, value_names, write_frame
from clusterjury.data.parts import for_each_part, open_parts
from clusterjury.records import archive
from clusterjury.records.clustering import Clustering, View
from clusterjury.report import html, terminal
from clusterjury.report.clustering import ClusteringReport
from clusterjury.report.summary import summarize
from clusterjury.report.text import plain, plain_data
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike, check_not_input
from clusterjury.runtime.progress import notice
from clusterjury.selection.request import Request

if TYPE_CHECKING:
    from clusterjury.api.rules import Rules
    from clusterjury.api.survey import Survey
    from clusterjury.report.canvas import Chart


@dataclass(frozen=True, eq=False, repr=False)
class Result(Figures):
    """An immutable clustering. After a reload it no longer has the rows."""

    @property
    def profiles(self) -> list[dict[str, Any]]:
        """For each cluster its name, size, stability and traits, with their effect sizes."""
        return self._summary(self.names)["clusters"]

    def at(self, k: int) -> "Result":
        """The view with k clusters. One that is not among `levels` is fitted afresh."""
        (k,) = Request.of([k]).ks or ()
        if any(view.level.k == k for view in self.record.views):
            return Result(replace(self.record, k=k), self.job)
        if self.job is None:
            raise InputError(
                f"This saved result has the levels {self.levels}; cluster the data with k={k}."
            )
        with self._running():
            return Result(with_level(self.record, self.job, k), self.job)

    @cached_property
    def segments(self) -> "Result":
        """Under "none" the best plain segmentation, and otherwise this result."""
        if self.verdict != "none" or self.k > 1:
            return self
        small = [k for k in self.levels if 1 < k <= 7]
        k = self.record.segments_k or min(small, key=lambda k: abs(k - 4.1), default=1)
        return self.at(k) if k > 1 else self

    @cached_property
    def alternatives(self) -> tuple["Result", ...]:
        """Well-supported results that group the rows in another way than the search's own."""
        record = replace(self._complete, alternatives=())
        return tuple(Result(record.showing(view), self.job) for view in self._complete.alternatives)

    def survey(
        self, *, bootstrap: int = 99, compare: bool = True, ordinal: bool = False
    ) -> "Survey":
        """Latent class statistics for k classes, with the `describe` columns as outcomes.

        `compare=False` fits no other k, which leaves out the bootstrap test too.
        """
        from clusterjury.api.survey import survey_of

        record = self.record
        fitted = record.request, record.view.labels, record.roles, record.reading
        return survey_of(self.job, *fitted, bootstrap=bootstrap, compare=compare, ordinal=ordinal)

    def profile_table(self) -> pl.DataFrame:
        """A row for each cluster and each mean or share, with the total, index, median and base."""
        job, seed = self._needed_job("profile it"), self.record.request.seed
        with self._running():
            return handover.profile_frame(job, self.record.view, self.names, seed)

    def by_k(self) -> pl.DataFrame:
        """The figures by which to choose among `levels`, with null for what is not known."""
        with self._running():
            return handover.by_k_frame(self._complete, self.job)

    def gains(self) -> pl.DataFrame:
        """With `target`: each cluster's rate or mean, lift and cumulative gain on held-out rows."""
        return handover.gains_frame(self._profiled, self.names)

    def rules(self, max_columns: int = 6) -> "Rules":
        """Short rules on a few columns that assign a new row: as text, SQL or a formula."""
        from clusterjury.api.rules import Rules

        job, seed = self._needed_job("find rules"), self.record.request.seed
        with self._running():
            return Rules.of(job, self.record.view.labels, self.names, max_columns, seed)

    def predict(self, new: Any) -> Ints:
        """The cluster of each new row, or -1. Warns if the rows are unlike the fitted ones."""
        task = partial(predicted, for_predicting(self.record))
        with self._running():
            labels, drifts = zip(*for_each_part(task, new), strict=True)
        if not all(each.resembles for each in drifts):
            # A part of sorted data differs even where the whole does not.
            drift = self.drift(new) if len(drifts) > 1 else drifts[0]
            if not drift.resembles:
                warnings.warn(" ".join(drift.sentences), DriftWarning, stacklevel=2)
        return np.concatenate(labels, dtype=np.int64)

    def predict_proba(self, new: Any) -> Floats:
        """[row, cluster] chances."""
        reader, level = self.record.reader, for_predicting(self.record).view.level
        with self._running():
            found = for_each_part(lambda rows: by_blocks(level.proba, reader.encode(rows)), new)
        return np.vstack(found)

    def drift(self, new: Any) -> Drift:
        """How the new rows differ from the fitted ones."""
        with self._running():
            parts = open_parts(new)
            return NewRows.of(self.record, parts.sample(0)[0] if parts else new).drift()

    def merge(self, *clusters: Cluster | Iterable[Cluster]) -> "Result":
        """Join clusters, given by number or name. The union takes the lowest of their numbers."""
        lists = (x if isinstance(x, Iterable) and not isinstance(x, str) else [x] for x in clusters)
        numbers = [find_cluster(cluster, self.names) for each in lists for cluster in each]
        with self._running():
            return self._showing(editing.merged(self.record.view, numbers, self.job))

    def split(self, cluster: Cluster, k: int = 2, data: Any = None) -> "Result":
        """Cut one cluster into k. The largest part keeps its number and the others come last."""
        number, whole = find_cluster(cluster, self.names), self.with_data(data)
        job, request = whole._needed_job("split a cluster"), self.record.request
        with self._running():
            return whole._showing(editing.split(self.record.view, number, k, job, request))

    def rename(self, names: Mapping[Any, str] | Iterable[str]) -> "Result":
        """Name all clusters with a list, or some with a dict from their numbers or old names."""
        return self._showing(editing.renamed(self._shown.view, names, self.names))

    def refit(self, data: Any, k: int | Iterable[int] | str | None = None) -> "Result":
        """Fit new data with the same options. Clusters keep their numbers and given names.

        k stays as it is, unless it is given or "auto". `notes` say which clusters changed.
        """
        with self._running():
            if parts := open_parts(data, **self.record.reading):
                from clusterjury.api.in_parts.result import refit_parts

                return refit_parts(self.record, parts, k)
            return Result(*refitted(self.record, data, k))

    def with_data(self, data: Any) -> "Result":
        """A loaded result with its rows again. They must be those of the fit, in their order."""
        if data is None:
            return self
        with self._running():
            if self.record.is_sampled and (parts := open_parts(data, **self.record.reading)):
                from clusterjury.api.in_parts.result import with_parts

                return with_parts(self.record, parts)
            return Result(self.record, same_rows(self.record, data))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result holds what a saved one does: no rows, and no way to refit them."""
        record = self._complete
        views, others = (
            tuple(replace(view, level=view.level.without_refit()) for view in each)
            for each in (record.views, record.alternatives)
        )
        return Result, (replace(record, views=views, alternatives=others, offer=None),)

    def save(self, path: PathLike) -> None:
        """Write the model, without ids or rows. `clusterjury.load` opens it."""
        self._spare_input(path)
        archive.write(path, self._complete)

    def to_frame(self) -> pl.DataFrame:
        """The ids if any, `cluster` and `confidence`, with one row for each row of the input."""
        frame = labels_frame(self.labels, self.confidence, self.record.view.names)
        return Labelled(frame, self.job.ids if self.job else None).with_ids

    def write_labels(self, path: PathLike) -> None:
        """Write `to_frame()` in the format that the extension names."""
        self._spare_input(path)
        write_frame(self.to_frame(), path)

    def export(self, path: PathLike, data: Any = None) -> None:
        """Write the input with its labels, as csv, tsv, parquet, jsonl or xlsx.

        A workbook also gets sheets for the profiles, the choice of k, the rules and any target.
        """
        whole = self.with_data(data)
        whole._spare_input(path)
        whole._export(path)

    def _export(self, path: PathLike) -> None:
        job = self._needed_job("export it")
        if job.source is None:
            return write_frame(self.to_frame(), path)
        labels = labels_frame(self.labels, self.confidence, self.record.view.names)
        values = value_names(job.source, job.ids)
        write_frame(beside_input(job.source, labels), path, values, handover.sheets_of(self))

    def report(self, path: PathLike, data: Any = None) -> None:
        """Write one HTML file that needs no network. After a reload, `data` adds the map."""
        whole = self.with_data(data)
        whole._spare_input(path)
        with self._running():
            html.write_page(whole._report.page(), path)

    def chart(self, name: str = "map") -> "Chart":
        """One chart of the report as a Matplotlib figure: "map", "evidence" or "levels"."""
        if name == "map":
            self._needed_job("draw the map")
        with self._running():
            return self._report.named_chart(name)

    def to_dict(self) -> dict[str, Any]:
        """What result.json holds: plain values, with None for what was not measured."""
        return self._summary(names_of(self._profiled, None))

    def _summary(self, names: tuple[str, ...]) -> dict[str, Any]:
        summary = summarize(self._shown, self.evidence, names)
        if self._covariates:
            summary["survey"] = plain_data(self._covariates.to_dict())
        return summary

    def __str__(self) -> str:
        return terminal.render(self._summary(self.names))

    def __repr__(self) -> str:
        view = self.record.view
        rows = view.totals.rows.sum() + view.totals.unassigned if view.totals else len(view.labels)
        return f"Result(k={self.k}, verdict={self.verdict!r}, rows={rows})"

    def _repr_html_(self) -> str:
        with self._running():
            return html.framed(self._report.page())

    @cached_property
    def _shown(self) -> Clustering:
        """The record with all that is worked out on demand."""
        return self.record.showing(replace(self._profiled, evidence=self.evidence))

    @cached_property
    def _complete(self) -> Clustering:
        """The same, with every level and alternative."""
        with self._running():
            return completed(self._shown, self.job)

    @cached_property
    def _report(self) -> ClusteringReport:
        rows = rows_of(self.job) if self.job else None
        survey = self._covariates.record if self._covariates else None
        segments = offered_segments(self._complete, self.job)
        summary = self._summary(self.names)
        return ClusteringReport(self._complete, summary, rows, survey=survey, segments=segments)

    @cached_property
    def _covariates(self) -> "Survey | None":
        if self.job and self.job.covariates and self.job.kind == "table" and self.k > 1:
            try:
                return self.survey(compare=False)
            except InputError as error:
                notice(plain(f"The covariates were not analysed. {error}"))
        return None

    def _showing(self, view: View) -> "Result":
        return replace(self, record=self.record.showing(view))

    def _needed_job(self, purpose: str) -> Job:
        if self.job is None:
            raise InputError(f"A saved model holds no rows; give the data again to {purpose}.")
        return self.job

    def _spare_input(self, path: PathLike) -> None:
        check_not_input(path, [self.job.path if self.job else None])
