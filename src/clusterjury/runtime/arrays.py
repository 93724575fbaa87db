"""Names for the arrays that pass between layers, and the forms in which kernels take them.

The names tell the reader the element type without having it checked, since NumPy's stubs misstate
it for everyday calls such as a weighted `bincount`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]
Matrix = Any
"""A SciPy sparse array in compressed rows."""


def for_kernel(array: Floats, dtype: type = np.float64) -> Floats:
    """Copied only if need be. Numba compiles anew for each layout, and for read-only arrays."""
    return np.require(array, dtype, ["C", "A", "W"])


def read_only(array: Floats) -> Floats:
    """For arrays too large to copy: writable or not, they then share one compilation."""
    array = array.view()
    array.flags.writeable = False
    return array


def squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
