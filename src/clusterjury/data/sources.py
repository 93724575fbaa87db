"""Open whatever the user passes as data."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import quoted
from clusterjury.data.forks import needs_polars
from clusterjury.data.formats import matrices, structured
from clusterjury.data.formats.content import FileOptions, as_utf8, read_bytes, read_text, suffix_of
from clusterjury.data.formats.delimited import (
    HEAD_BYTES,
    LARGE_BYTES,
    read_delimited,
    read_in_place,
)
from clusterjury.data.objects import documents, open_object
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError

# Choose the reader for a file or a folder.

_PARTS = (".parquet", ".csv", ".tsv", ".jsonl", ".npz", ".mtx")
_PROSE = (".txt", ".text", ".md", ".rst", ".eml", "")
_SVMLIGHT = re.compile(
    rb"(?:#.*\n)*[-+\d.,]+(?: qid:\d+)?(?:[ \t]+\d+:[-+\d.eE]+)+\s*?(?:#.*)?\r?\n"
)
_UNREADABLE = {
    b"MATLAB": "a MATLAB file",
    b"%PDF": "a PDF",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"SQLite format": "a database",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
    b"version https://git-lfs": "a Git LFS pointer",
}
_NOT_TABLES = (*_UNREADABLE, b"%", b"@", b"{", b"[")


@needs_polars
def read_path(path: Path | None, options: FileOptions) -> Source:
    """Read a file, a folder or, for None, standard input."""
    name = "standard input" if path is None else repr(str(path))
    try:
        if path is not None and path.is_dir():
            return _read_folder(path, options)
        if (
            path
            and path.name.startswith("matrix.mtx")
            and (files := matrices.find_10x(path.parent))
        ):
            return matrices.read_10x(*files)
        return _read_large(path, options) or _read_file(*read_bytes(path), path, options)
    except InputError as error:
        if str(error).startswith("Cannot read"):
            raise
        raise InputError(f"Cannot read {name}: {str(error)[0].lower()}{str(error)[1:]}") from error
    except MemoryError as error:
        raise InputError(f"Cannot read {name}: it does not fit in memory. Split it.") from error
    except (Exception, pl.exceptions.PanicException) as error:  # Each library has its own errors.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        cause = repr(str(error).strip().partition("\n")[0][:200])
        raise InputError(
            f"Cannot read {name}: it is damaged or in another format ({cause}). Export it again."
        ) from error


def _read_large(path: Path | None, options: FileOptions) -> Source | None:
    """A file whose head is UTF-8 is parsed where it lies. Polars refuses it if the rest is not."""
    if not (path and path.suffix.lower() in (".csv", ".tsv") and path.is_file()):
        return None
    if path.stat().st_size <= LARGE_BYTES or options != FileOptions(header=options.header):
        return None
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES) + file.readline(HEAD_BYTES)
    try:
        text = as_utf8(head)
    except InputError:
        return None
    is_table = (
        head.endswith(text) and text.endswith(b"\n") and not text.lstrip().startswith(_NOT_TABLES)
    )
    return read_in_place(path, text, options.header) if is_table else None


def _read_file(data: bytes, suffix: str, path: Path | None, options: FileOptions) -> Source:
    if not data:
        raise InputError("it is empty. Export the data again.")
    if data.startswith(b"\xd0\xcf\x11\xe0") or (suffix == ".xlsx" and data.startswith(b"PK")):
        return structured.read_workbook(data, options)
    if data.startswith(b"\x93NUMPY") or suffix in (".npy", ".npz"):
        return matrices.read_numpy(data, options.sheet)
    if options.sheet is not None:
        raise InputError("it is not a workbook, so it has no sheets. Leave out sheet.")
    if suffix == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return structured.read_parquet(data)
    if data.startswith(b"ARROW1\0"):
        return structured.read_arrow(data)
    if suffix in structured.STATISTICS_READERS:
        return structured.read_statistics(data, suffix)
    if suffix == ".h5ad":
        return structured.read_anndata(data)
    for magic, kind in _UNREADABLE.items():
        if data.startswith(magic):
            raise InputError(f"it is {kind}. Save the table as CSV or Parquet.")
    return _read_text(as_utf8(data, options.encoding), suffix, path, options)


def _read_text(data: bytes, suffix: str, path: Path | None, options: FileOptions) -> Source:
    head = data[: 1 << 16].lstrip()
    if head.startswith(b"%%MatrixMarket"):
        return matrices.read_market(data)
    if suffix == ".arff" or re.match(rb"(?i)(?:%.*\n\s*)*@relation\s", head):
        return structured.read_arff(data.decode())
    if suffix in (".jsonl", ".ndjson") and not head.startswith(b"["):
        return structured.read_json_lines(data)
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'\{\s*"|\[\s*[{\[]', head):
        return structured.read_json(data)
    if suffix == ".mat":
        return matrices.read_cluto(data, path)
    if suffix in (".svm", ".svmlight", ".libsvm") or _SVMLIGHT.match(head):
        return matrices.read_svmlight(data)
    return read_delimited(data, suffix, options.header)


def _read_folder(folder: Path, options: FileOptions) -> Source:
    """Cell Ranger output, the parts of one table, or a document in each file."""
    if found := matrices.find_10x(folder):
        return matrices.read_10x(*found)
    commonest, files = files_in(folder)
    source = (
        _read_documents(folder, files, options)
        if commonest == "text"
        else joined([read_path(file, options) for file in files], [file.name for file in files])
    )
    return replace(source, notes=(f"Read {len(files):,} files from the folder.", *source.notes))


def files_in(folder: Path) -> tuple[str, list[Path]]:
    """The commonest kind of file, as a suffix or "text", and those files in order."""
    kinds = {}
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        suffix = suffix_of(file.name)
        if file.is_file() and not hidden and suffix in _PARTS + _PROSE:
            kinds[file] = suffix if suffix in _PARTS else "text"
    if not kinds:
        raise InputError("the folder holds no text files or tables. Name a file.")
    commonest = Counter(kinds.values()).most_common(1)[0][0]
    return commonest, [file for file, kind in kinds.items() if kind == commonest]


def _read_documents(folder: Path, files: list[Path], options: FileOptions) -> Source:
    texts = []
    for file in files:
        try:
            texts.append(read_text(file, options.encoding))
        except InputError as error:
            raise InputError(f"Cannot read {str(file)!r}: {error}") from error
    names = [
        file.relative_to(folder).as_posix().encode(errors="replace").decode() for file in files
    ]
    return documents(pl.Series(texts), pl.Series("file", names))


@needs_polars
def joined(parts: list[Source], titles: list[str]) -> Source:
    """The rows of all parts, in order."""
    first = parts[0]
    for title, part in zip(titles, parts, strict=True):
        reordered = first.kind == "matrix" and part.names != first.names
        if part.kind != first.kind or reordered or set(part.names) != set(first.names):
            raise InputError(
                f"{quoted(title)} and {quoted(titles[0])} have different columns. "
                "Name one file, or keep only the parts of one table in the folder."
            )
    if first.kind == "matrix":
        from scipy import sparse

        content = sparse.vstack([part.matrix for part in parts], "csr")
    elif all(isinstance(part.content, np.ndarray) for part in parts):
        content = np.concatenate([part.content for part in parts])
    else:
        content = pl.concat([part.frame for part in parts], how="diagonal_relaxed")
    names = [part.row_names for part in parts if part.row_names is not None]
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    row_names = pl.concat(names) if len(names) == len(parts) else None
    return replace(first, content=content, row_names=row_names, path=None, notes=notes)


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
        source = replace(read_path(path, FileOptions(sheet, header, encoding)), path=path)
    else:
        source = open_object(data)
    if 0 in source.content.shape:
        lacking = "rows" if source.n_rows == 0 else "columns"
        raise InputError(
            f"{source.path or 'The data'} has no {lacking}; there is nothing to cluster."
        )
    return source
