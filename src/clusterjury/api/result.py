"""What `cluster` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from clusterjury.api.fitting import evidence_for, select, views_with_bounds
from clusterjury.api.job import Job
from clusterjury.api.labelling import assign, by_blocks
from clusterjury.api.prediction import Labelled, labels_frame
from clusterjury.criteria.guarantee import Guarantee
from clusterjury.data.export import beside_input, check_not_input, write_frame
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.stability import Stability
from clusterjury.evidence.targets import ColumnBound
from clusterjury.records import archive
from clusterjury.records.clustering import Clustering
from clusterjury.report import html, terminal
from clusterjury.report.summary import summarize
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike
from clusterjury.runtime.tasks import running
from clusterjury.selection.outcome import Candidate, Verdict
from clusterjury.selection.request import Request

if TYPE_CHECKING:
    from clusterjury.api.survey import Survey


def _frozen(array: Floats, dtype: type) -> Floats:
    copy = array.astype(dtype)
    copy.flags.writeable = False
    return copy


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An immutable clustering. After a reload it no longer has the rows."""

    record: Clustering
    job: Job | None = None

    @property
    def k(self) -> int:
        return self.record.k

    @cached_property
    def labels(self) -> Ints:
        """In input order; -1 only for a row that holds no usable value."""
        return _frozen(self.record.view.labels, np.int64)

    @cached_property
    def confidence(self) -> Floats:
        """Each row's estimated chance of being in the right cluster."""
        return _frozen(self.record.view.confidence, np.float64)

    @cached_property
    def outlyingness(self) -> Floats:
        """For each row, the share of the rows that are less unusual. NaN where the label is -1."""
        strangeness = self.record.strangeness
        known = np.sort(strangeness[~np.isnan(strangeness)])
        shares = np.searchsorted(known, strangeness) / max(len(known), 1)
        return _frozen(np.where(np.isnan(strangeness), np.nan, shares), np.float64)

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def reason(self) -> str:
        """Why this verdict and this k."""
        return self.record.reason

    @property
    def code_length(self) -> float:
        """Bits for the data and the labels, under a model fitted within each cluster."""
        return self.record.view.code_length

    @cached_property
    def evidence(self) -> Evidence:
        """How far these clusters can be trusted. Other levels than the headline work it out now."""
        view = self.record.view
        if view.evidence is not None:
            return view.evidence
        if self.job is None:
            return Evidence(Stability.unmeasured(self.k, len(view.labels)))
        with running():
            return evidence_for(self.job, view, self.record.request)

    @cached_property
    def stability(self) -> Floats:
        """Each cluster's mean Jaccard overlap with its refits; NaN if there is one cluster."""
        return _frozen(self.evidence.stability.jaccard, np.float64)

    @cached_property
    def row_stability(self) -> Floats:
        """The share of refits in which each row stays with its cluster."""
        return _frozen(self.evidence.stability.rows, np.float64)

    @property
    def guarantee(self) -> Guarantee | None:
        """With `target`: the bound on the error of predicting it from the cluster, in full."""
        return self.record.view.guarantee

    @property
    def bound(self) -> float | None:
        """With `target`: a 95% bound on the error rate, or on a number's mean absolute error."""
        return None if self.guarantee is None else self.guarantee.bound

    @property
    def column_bounds(self) -> tuple[ColumnBound, ...]:
        """With `target`: the columns, ranked by the bound on predicting it from each alone."""
        return self.record.column_bounds

    @property
    def relevance(self) -> dict[str, float]:
        """Bits a row that knowing the cluster saves on each column; 0 where it does not matter."""
        return dict(self.record.view.savings)

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """Every method and k tried, with its scores."""
        return self.record.candidates

    @property
    def notes(self) -> tuple[str, ...]:
        return self.record.notes

    @property
    def levels(self) -> tuple[int, ...]:
        """The numbers of clusters that `at` has ready, from coarse to fine."""
        return tuple(view.level.k for view in self.record.views)

    def at(self, k: int) -> "Result":
        """The view with k clusters. One that is not among `levels` is fitted afresh."""
        (k,) = Request.of([k]).ks or ()
        views = self.record.views
        if k not in self.levels:
            if self.job is None:
                raise InputError(
                    f"This saved result has the levels {self.levels}; cluster the data with k={k}."
                )
            with running():
                selection = select(self.job, replace(self.record.request, ks=(k,), max_k=None))
                k = selection.k
                new = [level for level in selection.levels if level.k == k not in self.levels]
                views += views_with_bounds(self.job, selection, new)
                views = tuple(sorted(views, key=lambda view: view.level.k))
        return Result(replace(self.record, views=views, k=k), self.job)

    def survey(self, *, bootstrap: int = 99, compare: bool = True) -> "Survey":
        """Latent class statistics for k classes, with the `describe` columns as outcomes.

        `compare=False` fits no other k, which leaves out the bootstrap test too.
        """
        from clusterjury.api.survey import survey_of

        request, labels = self.record.request, self.record.view.labels
        return survey_of(self.job, request, labels, bootstrap=bootstrap, compare=compare)

    def predict(self, new: Any) -> Ints:
        """The cluster of each new row, or -1 where it holds no usable value."""
        with running():
            ((labels, _),) = assign([self.record.view.level], self.record.reader.encode(new))
        return labels.astype(np.int64)

    def predict_proba(self, new: Any) -> Floats:
        """[row, cluster] chances."""
        with running():
            return by_blocks(self.record.view.level.proba, self.record.reader.encode(new))

    def save(self, path: PathLike) -> None:
        """Write the model, without ids or rows. `clusterjury.load` opens it."""
        self._spare_input(path)
        shown = self.record.view
        views = (replace(v, evidence=self.evidence) if v is shown else v for v in self.record.views)
        archive.write(path, replace(self.record, views=tuple(views)))

    def to_frame(self) -> pl.DataFrame:
        """The ids if any, `cluster` and `confidence`, with one row for each row of the input."""
        frame = labels_frame(self.labels, self.confidence)
        return Labelled(frame, self.job and self.job.ids).with_ids

    def write_labels(self, path: PathLike) -> None:
        """Write `to_frame()` in the format that the extension names."""
        self._spare_input(path)
        write_frame(self.to_frame(), path)

    def export(self, path: PathLike) -> None:
        """Write the input with its labels, as csv, tsv, parquet, jsonl or xlsx."""
        if self.job is None or self.job.source is None:
            raise InputError("This result no longer has its rows; give the data again.")
        self._spare_input(path)
        write_frame(beside_input(self.job.source, labels_frame(self.labels, self.confidence)), path)

    def report(self, path: PathLike) -> None:
        """Write one HTML file that needs no network."""
        self._spare_input(path)
        html.write_page(html.text_page(self), path)

    def to_dict(self) -> dict[str, Any]:
        """What result.json holds: plain values, with None for what was not measured."""
        return summarize(self.record, self.evidence)

    def __str__(self) -> str:
        return terminal.render(self.to_dict())

    def __repr__(self) -> str:
        rows = len(self.record.view.labels)
        return f"Result(k={self.k}, verdict={self.verdict!r}, rows={rows})"

    def _spare_input(self, path: PathLike) -> None:
        if self.job and self.job.source:
            check_not_input([path], [self.job.source.path])
