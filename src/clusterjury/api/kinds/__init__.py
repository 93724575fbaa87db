"""One module for each kind of data, which reads it into a `Job`."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.job import Job
from clusterjury.data.forks import needs_polars
from clusterjury.data.loading import is_mostly_prose
from clusterjury.data.objects import is_networkx
from clusterjury.data.roles import Roles
from clusterjury.data.sources import Source, open_source
from clusterjury.runtime.errors import InputError

_MODULES = {
    "table": "tables",
    "text": "documents",
    "counts": "documents",
    "graph": "graphs",
    "distances": "distances",
}


def _detached(source: Source) -> Source:
    """With cells of its own. A result reads them long after the caller may have changed theirs."""
    if source.path is not None:
        return source
    if not isinstance(content := source.content, pl.DataFrame):
        return replace(source, content=content.copy())
    return replace(source, content=content[np.arange(source.n_rows)])  # It may wrap NumPy's memory.


@needs_polars
def prepare(
    data: Any,
    roles: Roles,
    kind: str | None = None,
    *,
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    embed: str | None = None,
) -> Job:
    """Read `data` as `kind`, or as the kind that it shows itself to be."""
    if kind == "ratings":
        raise InputError("Ratings are clustered on both sides at once; use cocluster.")
    if kind is not None and kind not in _MODULES:
        raise InputError(f"kind is {kind!r}; choose {', '.join(_MODULES)}.")
    if is_networkx(data):
        source, kind = data, "graph"
    else:
        source = _detached(open_source(data, sheet=sheet, header=header, encoding=encoding))
        if kind is None and source.kind == "table":
            kind = "text" if roles.text or is_mostly_prose(source, roles) else "table"
        kind = kind or ("counts" if source.kind == "matrix" else "text")
    if embed is not None and kind != "text":
        raise InputError("embed applies to documents; name the column that holds them in text.")
    extra = {"embed": embed} if embed else {}
    job: Job = import_module(f"{__name__}.{_MODULES[kind]}").prepare(source, roles, kind, **extra)
    return job if is_networkx(data) else replace(job, path=source.location)
