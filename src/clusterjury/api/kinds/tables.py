"""Tables of numbers, categories and gaps."""

from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.api.job import Job
from clusterjury.data.loading import encode, load_table, with_empty_rows
from clusterjury.data.recoding import Recoding, recoded, recodings_for
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Schema
from clusterjury.data.screening import Fence, fence_of
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.models.mixture.code_length import table_accountant
from clusterjury.report.wording import outlier_note, set_aside_notes
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Selection
from clusterjury.selection.rare import with_rare_clusters
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table
from clusterjury.selection.targets import select_for_target

LARGE_ROWS = 15_000
"""From here on the search's sample is too small a share of the rows to show a rare cluster."""


@stored("table_reader")
class TableReader:
    schema: Schema
    """Of the user's own columns."""
    steps: tuple[Recoding, ...] = ()
    fence: Fence | None = None
    apart: bool = False
    """Whether the rows outside the fence get no cluster."""

    def encode(self, data: Any) -> Table:
        return self.read(data)[1]

    def read(self, data: Any) -> tuple[Table, Table]:
        """In the user's own columns and units, and as it is clustered."""
        shown = with_empty_rows(encode(self.schema, data))
        table = recoded(shown, self.steps)
        return shown, self.fence.blanked(table) if self.apart and self.fence else table


def _select(job: Job, request: Request) -> Selection:
    if job.target is not None:
        return select_for_target(job.rows, job.target.take(job.first_copies), request)
    if job.rows.n_rows >= LARGE_ROWS:
        return with_rare_clusters(select_table, job.rows, request)
    return select_table(job.rows, request)


def prepare(source: Source, roles: Roles, kind: str = "table") -> Job:
    loaded = load_table(source, roles)
    shown, apart = loaded.table, roles.outliers == "apart"
    steps, derived, notes = recodings_for(shown, roles, loaded.places)
    table = shown.select([name for name in shown.schema.names if name not in derived])
    if derived:
        set_aside = table.schema.set_aside | derived
        table = with_empty_rows(replace(table, schema=replace(table.schema, set_aside=set_aside)))
    schema, table = table.schema, recoded(table, steps)
    fence = None if roles.outliers == "keep" else fence_of(table, always=apart)
    far = fence.outside(table) if fence else None
    notes += set_aside_notes(schema.set_aside)
    if fence and far is not None and len(rows := np.flatnonzero(far & (table.weights > 0))):
        notes.append(outlier_note(rows.tolist(), apart=apart))
    table = fence.blanked(table) if fence and apart else table
    if turns := {x.sources[1]: 2 * np.pi / x.parameters[0] for x in steps if x.kind == "sphere"}:
        columns = (replace(c, period=turns.get(c.name, c.period)) for c in shown.schema.columns)
        shown = replace(shown, schema=replace(shown.schema, columns=tuple(columns)))
    sides = replace(loaded, notes=(*loaded.notes, *notes)).sides
    reader = TableReader(schema, tuple(steps), fence, apart)
    return Job(
        kind, table, reader, _select, table_accountant, source, shown=shown, far=far, **sides
    )
