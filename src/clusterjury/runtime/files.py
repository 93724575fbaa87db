"""Write files so that a failure or a signal leaves the earlier ones whole, and no scratch."""

import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clusterjury.runtime.errors import InputError

# Hidden files and folders that last only as long as a block, even if a signal ends the process.

TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_in_use: dict[Path, int] = {}
"""With the process that made each, since a forked child inherits this."""


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def remove_scratch() -> None:
    """For a process that is about to end without unwinding."""
    for path, process in _in_use.copy().items():
        if process == os.getpid():
            _remove(path)


def _terminate(number: int, frame: object) -> None:
    remove_scratch()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container survives its own signal.


@contextmanager
def scratch_in(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused name for a file or a folder. A program's own signal handlers stay."""
    path = folder / f".{os.urandom(6).hex()}{suffix}"
    can_handle = threading.current_thread() is threading.main_thread()
    unhandled = [x for x in TERMINATING if can_handle and signal.getsignal(x) == signal.SIG_DFL]
    try:
        _in_use[path] = os.getpid()
        for number in unhandled:
            signal.signal(number, _terminate)
        yield path
    finally:
        _remove(path)
        _in_use.pop(path, None)
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


PathLike = str | os.PathLike[str]

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx")
_NEVER_PARTS = (".cj", ".html", ".json")


def table_suffix(path: PathLike) -> str:
    """The extension of a table to be written."""
    if (suffix := Path(path).suffix.lower()) not in TABLE_SUFFIXES:
        raise InputError(
            f"Cannot tell the format of {str(path)!r}; end its name in {', '.join(TABLE_SUFFIXES)}."
        )
    return suffix


def check_not_input(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input under any name, or that an input folder would take in."""
    target = Path(output).expanduser().resolve()
    given = [Path(path).expanduser() for path in inputs if path is not None and path != "-"]
    for source in filter(os.path.exists, given):
        if os.path.exists(target) and source.samefile(target):  # noqa: PTH110
            raise InputError(
                f"Writing {str(output)!r} would overwrite the input. Choose another place."
            )
        for folder in filter(source.samefile, filter(os.path.isdir, target.parents)):
            is_hidden = any(part[0] in "._" for part in target.relative_to(folder).parts)
            if not is_hidden and target.suffix.lower() not in _NEVER_PARTS:
                raise InputError(
                    f"{str(output)!r} is inside the input, whose next reading would take it for "
                    "data. Choose another place."
                )


def _keep_access(earlier: Path, new: Path) -> None:
    """Give `new` the owner, group, mode and access list of `earlier`, as far as is allowed."""
    status = earlier.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, *owner)
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copystat(earlier, new)
        if new.stat().st_gid != status.st_gid:
            new.chmod(status.st_mode & ~0o070)
    os.utime(new)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    try:
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "a device or a pipe"
            raise InputError(f"{path} is {kind}; give the name of a file to write.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_in(target.parent, Path(path).suffix) as scratch:
            if target.exists():  # It may be private, and then so is its next version throughout.
                scratch.touch(0o600)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                _keep_access(target, scratch)
            scratch.replace(target)
    except Exception as error:
        # Rust libraries wrap a failed write in errors of their own.
        wrapped = not isinstance(error, InputError) and re.search(r"os error (\d+)", str(error))
        if not (wrapped or isinstance(error, OSError)):
            raise
        reason = os.strerror(int(wrapped[1])) if wrapped else getattr(error, "strerror", 0) or error
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from error
