"""One fitted clustering at work: it predicts, takes names, and gives profiles and rules."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from clusterjury.api import editing, handover
from clusterjury.api.drift import Drift, DriftWarning, NewRows
from clusterjury.api.figures import Figures
from clusterjury.api.fitting import completed
from clusterjury.api.job import Job
from clusterjury.api.outputs import Output
from clusterjury.api.parts import AllRows, with_parts
from clusterjury.api.prediction import for_predicting, predicted
from clusterjury.api.reading import as_fitted
from clusterjury.api.rules import Rules
from clusterjury.data.dataset import by_blocks
from clusterjury.data.export import beside_input, value_names, write_frame
from clusterjury.data.parts import for_each_part, open_parts
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Model(Figures, Output):
    """What `Result` and the classes of a `Survey` have in common."""

    all_rows: AllRows | None = None
    """Where the data was read in parts, and `job` holds a sample of it."""

    @property
    def segments(self) -> Self:
        """Under "none" the best plain segmentation, and otherwise this result."""
        return self._segments or self

    @property
    def _segments(self) -> Self | None:
        return None

    def profile_table(self) -> pl.DataFrame:
        """A row for each cluster and each mean or share, with the total, index, median and base."""
        job, own = self._needed_job("profile it"), self.segments
        with self._running():
            return handover.profile_frame(job, own.record.view, own.names, self.record.request.seed)

    def rules(self, max_columns: int = 6) -> Rules:
        """Short rules on a few columns that assign a new row: as text, SQL or a formula."""
        job, own, seed = self._needed_job("find rules"), self.segments, self.record.request.seed
        with self._running():
            return Rules.of(job, own.record.view.labels, own.names, max_columns, seed)

    def predict(self, new: Any, *, embed: Any = None) -> Ints:
        """The cluster of each new row, or -1. Warns if the rows are unlike the fitted ones.

        `embed` gives their vectors, or the function, where the model cannot make them.
        """
        task = partial(predicted, for_predicting(self.record))
        labels, drifts = zip(*self._for_new_rows(task, new, embed), strict=True)
        if not all(each.resembles for each in drifts):
            # A part of sorted data differs even where the whole does not.
            drift = self.drift(new, embed=embed) if len(drifts) > 1 else drifts[0]
            if not drift.resembles:
                warnings.warn(" ".join(drift.sentences), DriftWarning, stacklevel=2)
        return np.concatenate(labels, dtype=np.int64)

    def predict_proba(self, new: Any, *, embed: Any = None) -> Floats:
        """[row, cluster] chances."""
        encode, level = self.record.reader.encode, self.record.view.level.without_refit()
        return np.vstack(
            self._for_new_rows(lambda x: by_blocks(level.proba, encode(x)), new, embed)
        )

    def drift(self, new: Any, *, embed: Any = None) -> Drift:
        """How the new rows differ from the fitted ones."""
        with self._running():
            parts, opened = open_parts(new), as_fitted(self.record, self._embed(embed))
            return NewRows.of(self.record, opened(parts.sample(0)[0] if parts else new)).drift()

    def _embed(self, given: Any) -> Any:
        return self.job.embed if given is None and self.job else given

    def _for_new_rows(self, task: Callable[[Any], Any], new: Any, embed: Any) -> list[Any]:
        opened = as_fitted(self.record, self._embed(embed))
        with self._running():
            return for_each_part(lambda rows: task(opened(rows)), new)

    def rename(self, names: Mapping[Any, str] | Iterable[str]) -> Self:
        """Name all clusters with a list, or some with a dict from their numbers or old names."""
        return self._showing(editing.renamed(self._shown.view, names, self.names))

    def with_data(self, data: Any, *, embed: Any = None) -> Self:
        """A loaded result with its rows again. They must be those of the fit, in their order."""
        if data is None:
            return self
        with self._running():
            if self.record.is_sampled and (parts := open_parts(data, **self.record.reading)):
                return type(self)(*with_parts(self.record, parts))
            return type(self)(self.record, editing.same_rows(self.record, data, self._embed(embed)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result holds what a saved one does: no rows, and no way to refit them."""
        record = self._complete
        views, others = (
            tuple(replace(view, level=view.level.without_refit()) for view in each)
            for each in (record.views, record.alternatives)
        )
        return type(self), (replace(record, views=views, alternatives=others, offer=None),)

    @cached_property
    def _shown(self) -> Clustering:
        """The record with all that is worked out on demand."""
        record, job, view = self.record, self.job, replace(self._profiled, evidence=self.evidence)
        is_table = record.kind == "table" and not record.is_sampled
        if job and is_table and self.verdict == "none" and self.k > 1:
            with self._running():
                view = replace(view, examples=handover.examples(job, view, record.request.seed))
        record = record.showing(view)
        return record.with_segments(self._segments._shown.view) if self._segments else record

    @cached_property
    def _complete(self) -> Clustering:
        """The same, with every level and alternative."""
        with self._running():
            return completed(self._shown, self.job)

    @cached_property
    def _assigned(self) -> tuple[Ints, Floats]:
        return self.all_rows.assigned(self.record) if self.all_rows else super()._assigned

    def _strangeness(self) -> Floats:
        return self.all_rows.strangeness(self.record) if self.all_rows else super()._strangeness()

    def _showing(self, view: LevelView) -> Self:
        record = self.record.showing(view)
        if self.all_rows and not view.totals:
            record = self.all_rows.counted(record)
        return replace(self, record=record)

    def _export(self, path: PathLike, labels: pl.DataFrame, sheets: handover.Sheets) -> None:
        job = self._needed_job("export it")
        assert job.source is not None
        values = value_names(job.source, job.ids)
        write_frame(beside_input(job.source, labels), path, values, sheets)

    def _needed_job(self, purpose: str) -> Job:
        if self.job is None:
            raise InputError(f"A saved model holds no rows; give the data again to {purpose}.")
        return self.job

    @property
    def _input(self) -> Path | None:
        return self.job.path if self.job else None
