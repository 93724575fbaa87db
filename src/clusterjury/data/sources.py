"""Open whatever the user passes as data."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterjury.data.formats.options import Options
from clusterjury.data.formats.paths import read_path
from clusterjury.data.objects import open_object
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

__all__ = ["Source", "open_source"]


def open_source(
    data: Any,
    *,
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> Source:
    """Open a path, "-" for standard input, a frame, an array, a sparse matrix or a list.

    `sheet` picks a workbook's sheet by name, or by number from 1. `header` says whether the first
    row of a file names the columns, and `encoding` how its text is stored. Both are detected
    unless given.
    """
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        path = None if data == "-" else Path(data).expanduser()
        source = replace(read_path(path, Options(sheet, header, encoding)), path=path)
    else:
        source = open_object(data)
    if 0 in source.content.shape:
        lacking = "rows" if source.n_rows == 0 else "columns"
        raise InputError(
            f"{source.path or 'The data'} has no {lacking}; there is nothing to cluster."
        )
    return source
