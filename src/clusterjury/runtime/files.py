"""Write files so that a failure leaves the earlier ones whole."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from clusterjury.runtime.errors import InputError

PathLike = str | os.PathLike[str]

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx")


def table_suffix(path: PathLike) -> str:
    """The extension of a table to be written."""
    if (suffix := Path(path).suffix.lower()) not in TABLE_SUFFIXES:
        raise InputError(
            f"Cannot tell the format of {str(path)!r}; end its name in {', '.join(TABLE_SUFFIXES)}."
        )
    return suffix


def check_not_input(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input under any name, or a file of an input folder."""
    target = Path(output).expanduser().resolve()
    given = [Path(path).expanduser() for path in inputs if path is not None and path != "-"]
    for source in given if target.exists() else ():
        if source.exists() and any(map(source.samefile, (target, *target.parents))):
            raise InputError(
                f"Writing {str(output)!r} would overwrite the input. Choose another place."
            )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.{target.name}")
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except Exception as error:
        # Rust libraries wrap a failed write in errors of their own.
        wrapped = not isinstance(error, InputError) and re.search(r"os error (\d+)", str(error))
        if not (wrapped or isinstance(error, OSError)):
            raise
        reason = os.strerror(int(wrapped[1])) if wrapped else getattr(error, "strerror", 0) or error
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from error
