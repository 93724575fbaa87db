"""The one way to compile a kernel: on first use, without the GIL, and cached on disk.

Numba's own cache watches only a kernel's file, fails on a damaged entry or a full disk, and lets
two processes give one name to different code. So Numba caches in a scratch folder, for one call
of `compile`. What it leaves there is kept as one zip, which has checksums and is replaced whole.
"""

import re
import sys
import threading
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from shutil import rmtree
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted, register_jitable

from clusterjury.runtime.files import replacing, scratch_in
from clusterjury.runtime.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"\n(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*|.*))")
_SCRATCH = ".kernel"
_ABANDONED_SECONDS = 24 * 3600
_lock = threading.RLock()


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:12]


@cache
def _file_of(root: str, module: str) -> str | None:
    stem = Path(root, *module.split("."))
    return next(
        (str(x) for x in (stem.with_suffix(".py"), stem / "__init__.py") if x.exists()), None
    )


@cache
def _read(file: str, root: str, package: str) -> tuple[bytes, list[str]]:
    """A file's digest, and the files of the package that it imports at its top level."""
    content, modules = Path(file).read_bytes(), []
    for plain, source, names in _IMPORT.findall("\n" + content.decode()):
        module = plain or source
        if f"{module}.".startswith(package):
            modules.append(module)
            if (_file_of(root, module) or "").endswith("__init__.py"):
                modules += [f"{module}.{name}" for name in re.findall(r"\w+", names)]
    return sha256(content).digest(), [x for name in modules if (x := _file_of(root, name))]


@cache
def _sources_key(file: str, module: str) -> str:
    """Of all the source that a kernel could take a function or a constant from."""
    root = str(Path(file).parents[module.count(".") + file.endswith("__init__.py")])
    package, reached = module[: module.find(".") + 1], [file]
    for each in reached:
        reached += [x for x in dict.fromkeys(_read(each, root, package)[1]) if x not in reached]
    return _digest(*(_read(each, root, package)[0] for each in reached))


@cache
def _announce_compiling() -> None:
    notice("compiling for this machine; later runs reuse the result.")


def _unpacked(entry: Path, folder: Path) -> bool:
    try:
        with zipfile.ZipFile(entry) as archive:
            archive.extractall(folder)
    except Exception:  # A damaged zip can raise many things.
        rmtree(folder, ignore_errors=True)
        return False
    return True


def _keep(folder: Path, entry: Path) -> None:
    """Store what Numba wrote, and drop what the module's earlier sources or killed runs left."""
    module, key = entry.name.split(".")[:2]
    for other in entry.parent.glob(f"{module}.*.nb[ci]"):
        if other.name.split(".")[1] != key:
            other.unlink(missing_ok=True)
    for other in entry.parent.glob(f".*{_SCRATCH}"):
        if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
            rmtree(other, ignore_errors=True)
    with (
        replacing(entry) as scratch,
        zipfile.ZipFile(scratch, "w", strict_timestamps=False) as archive,
    ):
        for file in folder.glob("*/*"):
            archive.write(file, file.relative_to(folder))


def _place_for(function: Any) -> Path:
    """Where Numba would cache: the first writable of its CACHE_DIR, __pycache__ and the user's."""
    return Path(numba.njit(cache=True)(function).stats.cache_path)


def cache_entry(dispatcher: Any, signature: Any) -> Path:
    """The file that holds a kernel's code for these argument types, once it is compiled."""
    function = dispatcher.py_func
    key = _sources_key(function.__code__.co_filename, function.__module__)
    variant = _digest(function.__name__, str(signature), sys.version_info[:2], numba.__version__)
    # The suffix is the one that those who clear Numba's caches look for.
    return _place_for(function) / f"{Path(function.__code__.co_filename).stem}.{key}.{variant}.nbc"


def _compile_cached(dispatcher: Any, signature: Any) -> None:
    function, entry = dispatcher.py_func, cache_entry(dispatcher, signature)
    with scratch_in(entry.parent, _SCRATCH) as folder:
        if not _unpacked(entry, folder):
            _announce_compiling()
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            if _place_for(function).is_relative_to(folder):
                dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = usual
        type(dispatcher).compile(dispatcher, signature)
        if dispatcher.stats.cache_misses[signature]:
            _keep(folder, entry)


def _compile(dispatcher: Any, signature: Any) -> Any:
    with _lock:
        if signature not in dispatcher.signatures:
            # Whatever goes wrong with the cache costs a compilation, and not the run.
            with suppress(Exception):
                _compile_cached(dispatcher, signature)
        with suppress(OSError):  # Numba saves last, so even then the code is there afterwards.
            type(dispatcher).compile(dispatcher, signature)
        return type(dispatcher).compile(dispatcher, signature)


def kernel(function: Function) -> Function:
    """Compile `function`. Division by zero gives infinity or NaN, as in NumPy."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if is_jitted(dispatcher):
        with suppress(OSError):  # There may be no source to read.
            # The sources are read now, as an upgrade may replace them under a running program.
            _sources_key(function.__code__.co_filename, function.__module__)
            dispatcher.compile = partial(_compile, dispatcher)
    return cast(Function, dispatcher)


def formula(function: Function) -> Function:
    """Arithmetic that Python runs on arrays as it stands, and that kernels call on numbers."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def helper(function: Function) -> Function:
    """A small function that only kernels call, compiled into each of its callers."""
    options = {"forceinline": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
