"""`survey`: a latent class analysis with the figures that a paper reports."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api import handover
from clusterjury.api.drift import margins_of
from clusterjury.api.fitting import anomaly_scores
from clusterjury.api.job import Job, views_of
from clusterjury.api.kinds import prepare
from clusterjury.api.latent_classes import Analysis
from clusterjury.api.model import Model
from clusterjury.api.outputs import WithLabels, WithModel, WithPage
from clusterjury.api.prediction import Labelled, classes_frame, labels_frame
from clusterjury.api.rules import Rules
from clusterjury.data.dataset import by_blocks
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.stability import Stability
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.survey.classes import Variances
from clusterjury.records.clustering import Clustering
from clusterjury.records.survey import SavedSurvey, SurveyRecord
from clusterjury.report.survey import survey_page, survey_tables, survey_text
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike
from clusterjury.runtime.tasks import running
from clusterjury.selection.outcome import Level
from clusterjury.selection.request import Effort, Request


@dataclass(frozen=True, eq=False, repr=False)
class Survey(WithLabels, WithPage, WithModel):
    """Printing it shows every table. It predicts, saves and exports as any result does."""

    record: SurveyRecord
    _classes: Model
    """The same classes as clusters. Its verdict means nothing, since none was sought."""
    posterior: Floats | None = None
    """[row, class] chances. A model file leaves them out, since they can give the answers away."""

    @property
    def k(self) -> int:
        return self.record.k

    @property
    def labels(self) -> Ints:
        """Each row's most probable class, in input order; -1 for a row with no usable value."""
        return self._classes.labels

    @property
    def names(self) -> tuple[str, ...]:
        return self._classes.names

    @property
    def ids(self) -> pl.DataFrame | None:
        return self._classes.job.ids if self._classes.job else None

    @property
    def notes(self) -> tuple[str, ...]:
        return self.record.notes

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """fits, shares, profiles, classification, covariates, outcomes, tests and residuals."""
        return survey_tables(self.record)

    def predict(self, new: Any) -> Ints:
        """The class of each new row, or -1, from its answers alone."""
        return self._classes.predict(new)

    def predict_proba(self, new: Any) -> Floats:
        return self._classes.predict_proba(new)

    def rules(self, max_columns: int = 6) -> Rules:
        return self._classes.rules(max_columns)

    def profile_table(self) -> pl.DataFrame:
        """Of the rows as they are assigned, without the corrections of `tables`."""
        return self._classes.profile_table()

    def rename(self, names: Mapping[Any, str] | Iterable[str]) -> "Survey":
        return replace(self, _classes=self._classes.rename(names))

    def with_data(self, data: Any) -> "Survey":
        """A loaded survey with its rows again. They must be those of the fit, in their order."""
        return self if data is None else _with_posterior(self.record, self._classes.with_data(data))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.record) | {"names": self.names}

    def to_frame(self) -> pl.DataFrame:
        """For each row any ids, its class, its chance of being in each, and any given name."""
        return Labelled(self._frame(), self.ids).with_ids

    def _frame(self) -> pl.DataFrame:
        view = self._classes.record.view
        frame = labels_frame(view.labels, view.confidence, view.names)
        return classes_frame(frame, self.posterior)

    @property
    def _saved(self) -> SavedSurvey:
        return SavedSurvey(self.record, self._classes._shown)

    @property
    def _input(self) -> Path | None:
        return self._classes._input

    def export(self, path: PathLike, data: Any = None) -> None:
        """Write the input with its classes. A workbook also gets the tables and the rules."""
        whole = self.with_data(data)
        whole._spare_input(path)
        whole._classes._export(path, whole._frame(), handover.sheets_of(whole, self.tables))

    def _page(self, *, rows: bool = True) -> str:
        return survey_page(self.record, self.names, self._classes.record)

    def __str__(self) -> str:
        return survey_text(self.record, self.names)

    def __repr__(self) -> str:
        return "\n".join([str(self), "", *self.notes])


def _with_posterior(record: SurveyRecord, classes: Model) -> Survey:
    with running():
        data = classes._needed_job("give the chances").data
        return Survey(record, classes, by_blocks(classes.record.view.level.predictor.proba, data))


def survey(
    data: Any,
    k: int | Iterable[int] | None = None,
    seed: int = 0,
    *,
    outcomes: Any = None,
    bootstrap: int = 99,
    variances: Variances = "free",
    ordinal: bool = False,
    max_k: int | None = None,
    effort: Effort = "normal",
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    **roles: Any,
) -> Survey:
    """Fit latent classes by maximum likelihood, for each k, and describe the chosen model.

    Args:
        k: The number of classes to describe, or a range; by default the one with the lowest BIC.
        outcomes: Columns to compare between the classes, without having shaped them.
        bootstrap: Draws for the likelihood-ratio test; 0 leaves it out.
        variances: Whether a number column has a "free" variance in each class, or an "equal" one.
        ordinal: Give a class one slope over an item's ordered answers, not a chance for each.
        max_k: Fit every k up to this.
        roles: `columns`, `ignore`, `id`, `covariates`, `types`, `missing`, `transform`, `outliers`,
            `weights` and `frequencies`. These and the other options are as in `cluster`.

    Raises:
        ValueError: The data or an option cannot be used.
    """
    request = Request.of(k, max_k=max_k, effort=effort, seed=seed)
    if outcomes is not None:
        roles["describe"] = outcomes
    options: dict[str, Any] = {"sheet": sheet, "header": header, "encoding": encoding}
    reading = {name: value for name, value in options.items() if value is not None}
    with running(n_jobs, progress=progress, client=client):
        source, given = open_source(data, **reading), Roles.of(data, **roles)
        model = {"bootstrap": bootstrap, "variances": variances, "ordinal": ordinal}
        return survey_of(prepare(source, given, "table"), request, None, given, reading, **model)


def survey_of(
    job: Job | None,
    request: Request,
    labels: Ints | None = None,
    roles: Roles | None = None,
    reading: dict[str, Any] | None = None,
    **options: Any,
) -> Survey:
    """The analysis of a loaded table. Given clusters, it has as many classes, numbered alike."""
    if job is None or not isinstance(job.data, Table):
        raise InputError("Survey statistics need the rows of a table; pass them to survey.")
    if labels is not None:
        request = Request.of(int(labels.max()) + 1, effort=request.effort, seed=request.seed)
    table, covariates, outcomes = (
        None if part is None else part.take(job.kept)
        for part in (job.data, job.covariates, job.describe)
    )
    assert table is not None
    analysis = Analysis(
        table,
        request,
        clusters=None if labels is None else labels[job.kept].astype(np.int64),
        **options,
    )
    with running():
        record, fit, design = analysis.run(covariates, outcomes)
        level = Level("latent classes", MixtureModel.of(design.layout, fit), np.arange(fit.k))
        (view,) = views_of(job, [level], renumber=False)
        scores = anomaly_scores(view, job)
    view = replace(view, evidence=Evidence(Stability.unmeasured(fit.k, len(view.labels))))
    classes = Clustering(
        job.kind,
        job.reader,
        (view,),
        fit.k,
        "overlapping",
        "",
        (),
        (),
        scores,
        request,
        roles or Roles(),
        reading=reading or {},
        margins=margins_of(job),
    )
    return _with_posterior(replace(record, notes=(*record.notes, *job.notes)), Model(classes, job))
