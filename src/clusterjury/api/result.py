"""What `cluster` returns, and `load` opens."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from clusterjury.api import editing, handover
from clusterjury.api.editing import Cluster, find_cluster
from clusterjury.api.fitting import with_level
from clusterjury.api.model import Model
from clusterjury.api.outputs import WithLabels, WithModel, WithPage
from clusterjury.api.pages import result_report
from clusterjury.api.parts import refit_parts
from clusterjury.api.prediction import Labelled, labels_frame
from clusterjury.api.showing import names_of
from clusterjury.data.annotated import is_anndata, write_obs
from clusterjury.data.export import write_frames
from clusterjury.data.parts import open_parts
from clusterjury.records import archive
from clusterjury.records.clustering import Clustering
from clusterjury.records.survey import SavedSurvey
from clusterjury.report import terminal
from clusterjury.report.summary import OF_A_LEVEL, summarize
from clusterjury.report.text import plain, plain_data
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike
from clusterjury.runtime.progress import notice
from clusterjury.selection.request import Request

if TYPE_CHECKING:
    from clusterjury.api.survey import Survey
    from clusterjury.report.charts import Chart


class Result(Model, WithLabels, WithPage, WithModel):
    """An immutable clustering. After a reload it no longer has the rows.

    Where it finds one population, its tables, rules and gains are those of `segments`.
    """

    @property
    def profiles(self) -> list[dict[str, Any]]:
        """For each cluster its name, size, stability and traits, with their effect sizes."""
        return summarize(self._shown, self.evidence, self.names)["clusters"]

    def at(self, k: int) -> Self:
        """The view with k clusters. One that is not among `levels` is fitted afresh."""
        (k,) = Request.of([k]).ks or ()
        if any(view.level.k == k for view in self.record.views):
            record = replace(self.record, k=k)
        elif self.job is None:
            raise InputError(
                f"This saved result has the levels {self.levels}; cluster the data with k={k}."
            )
        else:
            with self._running():
                record = with_level(self.record, self.job, k)
        if self.all_rows and not record.view.totals:
            record = self.all_rows.refined(record, renumber=True)
        return replace(self, record=record)

    @cached_property
    def _segments(self) -> Self | None:
        if (k := self.record.k_of_segments) and (found := self.at(k)).k > 1:
            return found
        return None

    @cached_property
    def alternatives(self) -> tuple[Self, ...]:
        """Well-supported results that group the rows in another way than the search's own."""
        alone = replace(self, record=replace(self._complete, alternatives=()))
        return tuple(map(alone._showing, self._complete.alternatives))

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

    def by_k(self) -> pl.DataFrame:
        """The figures by which to choose among `levels`, with null for what is not known."""
        with self._running():
            return handover.by_k_frame(self._complete, self.job)

    def gains(self) -> pl.DataFrame:
        """With `target`: each cluster's rate or mean, lift and cumulative gain on held-out rows."""
        return handover.gains_frame(self.segments._profiled, self.segments.names)

    def merge(self, *clusters: Cluster | Iterable[Cluster]) -> Self:
        """Join clusters, given by number or name. The union takes the lowest of their numbers."""
        lists = (x if isinstance(x, Iterable) and not isinstance(x, str) else [x] for x in clusters)
        numbers = [find_cluster(cluster, self.names) for each in lists for cluster in each]
        with self._running():
            return self._showing(editing.merged(self.record.view, numbers, self.job))

    def split(self, cluster: Cluster, k: int = 2, data: Any = None) -> Self:
        """Cut one cluster into k. The largest part keeps its number and the others come last."""
        number, whole = find_cluster(cluster, self.names), self.with_data(data)
        job, request = whole._needed_job("split a cluster"), self.record.request
        with self._running():
            return whole._showing(editing.split(self.record.view, number, k, job, request))

    def refit(
        self, data: Any, k: int | Iterable[int] | str | None = None, *, embed: Any = None
    ) -> "Result":
        """Fit new data with the same options. Clusters keep their numbers and given names.

        k stays as it is, unless it is given or "auto". `notes` say which clusters changed.
        """
        with self._running():
            record = self._shown if self._segments else self.record
            if embed is None and (parts := open_parts(data, **record.reading)):
                return Result(*refit_parts(record, parts, k))
            return Result(*editing.refitted(record, data, k, self._embed(embed)))

    def annotate(self, adata: Any, key: str = "clusterjury") -> Any:
        """Put the labels in `adata.obs[key]` and the confidence beside them, and return `adata`.

        Cells are matched by name, so a subset or another order will do.
        """
        if not is_anndata(adata):
            raise InputError("annotate takes an AnnData; for a table use export or to_frame.")
        ids = self.job.ids if self.job and not self.record.roles.id else None
        names = None if ids is None else list(map(str, ids.to_series().to_list()))
        write_obs(adata, key, self._frame(), names)
        adata.uns[key] = {"verdict": self.verdict, "k": self.k, "names": list(self.segments.names)}
        return adata

    def to_frame(self) -> pl.DataFrame:
        """For each row of the input any ids, `cluster`, `confidence`, and any name or segment."""
        if self.all_rows:
            return self._stream(partial(pl.concat, how="vertical_relaxed"))
        return Labelled(self._frame(), self.job.ids if self.job else None).with_ids

    def write_labels(self, path: PathLike) -> None:
        """Write `to_frame()` in the format that the extension names."""
        if not self.all_rows:
            return super().write_labels(path)
        self._spare_input(path)
        self._stream(partial(write_frames, path=path))

    def export(self, path: PathLike, data: Any = None) -> None:
        """Write the input with its labels, as csv, tsv, parquet, jsonl or xlsx.

        A workbook also gets sheets for the profiles, the choice of k, the rules and any target.
        """
        whole = self.with_data(data)
        whole._spare_input(path)
        if whole.all_rows:
            whole._stream(partial(write_frames, path=path), with_input=True)
        elif whole._needed_job("export it").source is None:
            whole.write_labels(path)
        else:
            whole._export(path, whole._frame(), handover.sheets_of(whole))

    def report(self, path: PathLike, data: Any = None, *, rows: bool = True) -> None:
        """Write one HTML file that needs no network. After a reload, `data` adds the map.

        `rows=False` keeps all rows out of it, and with them the map and the examples.
        """
        WithPage.report(self.with_data(data), path, rows=rows)

    def chart(self, name: str = "map", ax: Any = None, coordinates: Any = None) -> "Chart":
        """One chart of the report as a Matplotlib figure: "map", "evidence" or "levels".

        It is drawn on `ax` if given. `coordinates`, two for each row, replace the map's own.
        """
        if name == "map" and coordinates is None:
            self._needed_job("draw the map")
        with self._running():
            whole = self if name == "map" else replace(self, record=self._complete)
            return result_report(whole, alone=True).chart(name, ax, coordinates)

    def to_dict(self) -> dict[str, Any]:
        """What result.json holds: plain values, with None for what was not measured."""
        return self._summary(quoting_ids=False)

    def __str__(self) -> str:
        return terminal.render(self._summary())

    def __repr__(self) -> str:
        view = self.record.view
        rows = view.totals.rows.sum() + view.totals.unassigned if view.totals else len(view.labels)
        return f"Result(k={self.k}, verdict={self.verdict!r}, rows={rows})"

    def _summary(self, *, quoting_ids: bool = True) -> dict[str, Any]:
        names = self.names if quoting_ids else names_of(self._profiled, None)
        summary = summarize(self._shown, self.evidence, names)
        if self._covariates:
            summary["survey"] = plain_data(self._covariates.to_dict())
        if self._segments:
            own = self._segments._summary(quoting_ids=quoting_ids)
            summary["segments"] = {name: own[name] for name in OF_A_LEVEL}
        return summary

    def _frame(self) -> pl.DataFrame:
        segments = self._segments.labels if self._segments else None
        return labels_frame(self.labels, self.confidence, self.record.view.names, segments)

    def _stream(self, take: Callable[[Any], Any], *, with_input: bool = False) -> Any:
        """Hand `take` the labels of data in parts, one part at a time."""
        assert self.all_rows is not None
        record, own = self.record, self._segments
        record = record.with_segments(own.record.view) if own else record
        with self.all_rows.on_workers():
            return take(self.all_rows.frames(record, with_input=with_input))

    def _page(self, *, rows: bool = True) -> str:
        with self._running():
            return result_report(self, with_rows=rows).page()

    @property
    def _saved(self) -> Clustering:
        return self._complete

    @cached_property
    def _covariates(self) -> "Survey | None":
        if self.job and self.job.covariates and self.job.kind == "table" and self.k > 1:
            try:
                return self.survey(compare=False)
            except InputError as error:
                notice(plain(f"The covariates were not analysed. {error}"))
        return None


def load(path: PathLike) -> Any:
    """The result that `save` wrote to `path`. Nothing in the file is run."""
    record = archive.read(path)
    model: Any = Result(record) if isinstance(record, Clustering) else record
    if isinstance(record, SavedSurvey):
        from clusterjury.api.survey import Survey

        model = Survey(record.figures, Model(record.classes))
    if not isinstance(model, WithModel):
        raise InputError(f"{path} holds no result; save the model again.")
    with archive.distrusting(name=path):  # Showing it reads all but the predictors.
        model.to_dict()  # type: ignore[attr-defined]
        str(model)
    return model
