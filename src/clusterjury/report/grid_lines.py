"""A co-clustering in a few plain lines."""

from collections.abc import Iterator, Sequence

import numpy as np

from clusterjury.criteria.bounds import Guarantee
from clusterjury.data.cells import quoted
from clusterjury.records.axis import Axis
from clusterjury.report.wording import counted
from clusterjury.runtime.arrays import Floats

PRINTED_CLUSTERS = 16
NOT_THE_GRID = "The bound does not cover guesses read off the grid, which can err more."


def grid_lines(
    kind: str,
    axes: Sequence[Axis],
    means: Floats,
    meaning: str,
    guarantee: Guarantee,
    of_grid: Guarantee | None,
) -> Iterator[str]:
    for axis in axes[:1] if kind == "graph" else axes:
        sizes = [*map(str, axis.sizes[:PRINTED_CLUSTERS]), *["..."] * (axis.k > PRINTED_CLUSTERS)]
        name = "Nodes" if kind == "graph" else quoted(axis.name)
        yield f"{name}: {axis.sizes.sum():,} in {counted(axis.k, 'cluster')} ({', '.join(sizes)})"
    if means.ndim == 2 and max(means.shape) <= PRINTED_CLUSTERS:
        yield f"By cell, the {meaning}:"
        cells = [[_figure(mean) for mean in row] for row in means]
        width = max(len(cell) for row in cells for cell in row)
        for row in cells:
            yield "  " + " ".join(cell.rjust(width) for cell in row)
    yield from [str(of_grid), str(guarantee)] if of_grid else [f"{guarantee} {NOT_THE_GRID}"]
    yield f"Assumptions: {(of_grid or guarantee).assumptions}"


def _figure(mean: float) -> str:
    if np.isnan(mean):
        return "-"
    return f"{mean:.0f}" if 9.95 <= abs(mean) < 1e9 else f"{mean:#.2g}"
