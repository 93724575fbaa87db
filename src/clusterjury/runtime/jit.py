"""The one way to compile a kernel: on first use, without the GIL, and cached on disk."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from inspect import isfunction
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted, register_jitable

from clusterjury.runtime.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])

_LANES = str(Path(__file__).with_name("lanes.py"))


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())


def _sources(function: Any) -> set[str]:
    """The files of a function and of the functions that it calls by name, at any depth."""
    reached = [function]
    for caller in reached:
        named = (caller.__globals__.get(name) for name in caller.__code__.co_names)
        plain = (each.py_func if is_jitted(each) else each for each in named)
        reached += [each for each in plain if isfunction(each) and each not in reached]
    return {each.__code__.co_filename for each in reached}


@cache
def _announce_compiling() -> None:
    notice("compiling for this machine; later runs reuse the result.")


class _CheckedFiles(IndexDataCacheFile):
    """Named by checksum. Numba numbers them, so two processes can give one name to other code."""

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(zlib.crc32(content := self._dump(data)))
        with self._open_for_write(self._data_path(name)) as file:
            file.write(content)
        self._save_index(self._load_index() | {key: name})

    def _load_data(self, name: str) -> Any:
        if name != self._data_name(zlib.crc32(Path(self._data_path(name)).read_bytes())):
            return None
        return super()._load_data(name)


class _SturdyCache(FunctionCache):
    """A cache whose damage or full disk costs a recompilation, not the run."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba itself watches only the kernel's own file.
        checksums = sorted(map(_checksum, _sources(self._py_func) | {_LANES}))
        return (*super()._index_key(sig, codegen), *checksums)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile `function`. Division by zero gives infinity or NaN, as in NumPy."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # Raised where no folder is writable.
        dispatcher._cache = _SturdyCache(function)
    return cast(Function, dispatcher)


def formula(function: Function) -> Function:
    """Arithmetic that Python runs on arrays as it stands, and that kernels call on numbers."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def helper(function: Function) -> Function:
    """A small function that only kernels call, compiled into each of its callers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
