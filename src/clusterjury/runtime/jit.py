"""The one way to compile a kernel: on first use, without the GIL, and cached on disk.

Numba's cache watches only a kernel's own file. A kernel may therefore call kernels in its own
file and in `runtime/lanes.py`, whose text is part of the cache key, and no others.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from clusterjury.runtime.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_CODE = zlib.crc32(Path(__file__).with_name("lanes.py").read_bytes())


@cache
def _announce_compiling() -> None:
    notice("compiling for this machine; later runs reuse the result.")


class _SturdyCache(FunctionCache):
    """A cache whose damage or full disk costs a recompilation, not the run."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _SHARED_CODE)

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


def helper(function: Function) -> Function:
    """A small function that only kernels call, compiled into each of its callers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
