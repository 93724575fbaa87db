"""Pick, centre, scale and clip columns in one pass over the rows."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints, read_only
from clusterjury.runtime.jit import kernel

FUSED_CELLS = 100_000
"""Smaller arrays stay in the cache between NumPy's passes, and are not worth compiling for."""


@kernel
def _rescale(values: Floats, centres: Floats, factors: Floats, limit: float, out: Floats) -> None:
    for row in range(len(out)):
        for column in range(len(centres)):
            value = (values[row, column] - centres[column]) * factors[column]
            value = limit if value > limit else value
            out[row, column] = -limit if value < -limit else value


def rescaled(
    values: Floats, columns: Ints, centres: Floats, factors: Floats, limit: float, dtype: type
) -> Floats:
    """`(values[:, columns] - centres) * factors`, held within `limit` of zero. NaN stays NaN."""
    if not np.array_equal(columns, np.arange(values.shape[1])):
        values = values.take(columns, axis=1)
    if values.size < FUSED_CELLS:
        with np.errstate(over="ignore"):
            return ((values - centres) * factors).clip(-limit, limit).astype(dtype, "C", copy=False)
    values = read_only(np.ascontiguousarray(values, float))
    out: Floats = np.empty(values.shape, dtype)
    _rescale(values, np.array(centres, float), np.array(factors, float), float(limit), out)
    return out
