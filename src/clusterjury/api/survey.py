"""`survey`: a latent class analysis with the figures that a paper reports."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.job import Job
from clusterjury.api.kinds import prepare
from clusterjury.api.latent_classes import Analysis
from clusterjury.data.dataset import by_blocks
from clusterjury.data.export import side_by_side
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.survey.classes import Variances
from clusterjury.records.survey import SurveyRecord
from clusterjury.report import html
from clusterjury.report.survey import survey_page, survey_tables, survey_text
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike, check_not_input
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Effort, Request


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Printing it shows every table."""

    record: SurveyRecord
    labels: Ints
    """Each row's most probable class, in input order; -1 for a row with no usable value."""
    posterior: Floats
    """[row, class] chances."""
    ids: pl.DataFrame | None = None
    input_path: Path | None = None

    @property
    def k(self) -> int:
        return self.record.k

    @property
    def notes(self) -> tuple[str, ...]:
        return self.record.notes

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """fits, shares, profiles, classification, covariates, outcomes and tests."""
        return survey_tables(self.record)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.record)

    def to_frame(self) -> pl.DataFrame:
        """For each row any ids, its class, and its chance of being in each class."""
        chances = (pl.Series(f"chance_{at}", each) for at, each in enumerate(self.posterior.T))
        return side_by_side(
            [*(() if self.ids is None else self.ids), pl.Series("class", self.labels), *chances]
        )

    def report(self, path: PathLike) -> None:
        """Write the tables as one HTML page."""
        check_not_input(path, [self.input_path])
        html.write_page(survey_page(self.record), path)

    def _repr_html_(self) -> str:
        return html.framed(survey_page(self.record))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ids": None, "input_path": None}

    def __str__(self) -> str:
        return survey_text(self.record)

    def __repr__(self) -> str:
        return "\n".join([str(self), "", *self.notes])


def survey(
    data: Any,
    k: int | Iterable[int] | None = None,
    seed: int = 0,
    *,
    outcomes: Any = None,
    bootstrap: int = 99,
    variances: Variances = "free",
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
        max_k: Fit every k up to this.
        roles: `columns`, `ignore`, `id`, `covariates`, `types`, `missing`, `weights` and
            `frequencies`. These and the other options mean what they do in `cluster`.

    Raises:
        ValueError: The data or an option cannot be used.
    """
    request = Request.of(k, max_k=max_k, effort=effort, seed=seed)
    if outcomes is not None:
        roles["describe"] = outcomes
    with running(n_jobs, progress=progress, client=client):
        source = open_source(data, sheet=sheet, header=header, encoding=encoding)
        job = prepare(source, Roles.of(data, **roles), "table")
        return survey_of(job, request, bootstrap=bootstrap, variances=variances)


def survey_of(
    job: Job | None, request: Request, labels: Ints | None = None, **options: Any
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
        posterior = by_blocks(MixtureModel.of(design.layout, fit).proba, job.data)
    record = replace(record, notes=(*record.notes, *job.notes))
    return Survey(
        record,
        np.where(job.data.usable, posterior.argmax(axis=1), -1),
        posterior,
        job.ids,
        job.path,
    )
