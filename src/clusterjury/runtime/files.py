"""Write files so that a failure leaves the earlier ones whole."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clusterjury.runtime.errors import InputError

PathLike = str | os.PathLike[str]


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
