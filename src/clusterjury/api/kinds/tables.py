"""Tables of numbers, categories and gaps."""

from dataclasses import replace
from typing import Any

from clusterjury.api.job import Job
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Schema
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.data.tabulating import encode
from clusterjury.models.mixture.code_length import table_accountant
from clusterjury.report.wording import set_aside_notes
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Selection
from clusterjury.selection.rare import with_rare_clusters
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table
from clusterjury.selection.targets import select_for_target

LARGE_ROWS = 50_000
"""From here on the search's sample is too small a share of the rows to show a rare cluster."""


@stored("table_reader")
class TableReader:
    schema: Schema

    def encode(self, data: Any) -> Table:
        return encode(self.schema, data)


def _select(job: Job, request: Request) -> Selection:
    if job.target is not None:
        return select_for_target(job.rows, job.target.take(job.first_copies), request)
    if job.rows.n_rows >= LARGE_ROWS and job.rows.schema.numeric:
        return with_rare_clusters(select_table, job.rows, request)
    return select_table(job.rows, request)


def prepare(source: Source, roles: Roles, kind: str = "table") -> Job:
    loaded = load_table(source, roles)
    loaded = replace(loaded, notes=(*loaded.notes, *set_aside_notes(loaded.table.schema.set_aside)))
    return Job(
        kind,
        loaded.table,
        TableReader(loaded.table.schema),
        _select,
        table_accountant,
        source,
        **loaded.sides,
    )
