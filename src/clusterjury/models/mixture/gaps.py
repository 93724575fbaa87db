"""Gaps among correlated numbers, which the E-step integrates out one component to a lane."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper
from clusterjury.runtime.lanes import WIDTH, Lanes, add_to, fma, load, log, maximum, splat, store

LOG_2PI = float(np.log(2 * np.pi))


@helper
def find_gaps(numbers: Floats, row: int, gaps: Ints) -> int:
    """List the columns that the row lacks, and count them."""
    n_gaps = 0
    for i in range(numbers.shape[1]):
        if numbers[row, i] != numbers[row, i]:
            gaps[n_gaps] = i
            n_gaps += 1
    return n_gaps


@helper
def fill_gaps(
    table: Floats,
    factor: int,
    lane: int,
    gaps: Ints,
    n_gaps: int,
    d: int,
    z: Floats,
    at: int,
    work: Floats,
) -> Lanes:
    """Put each gap's conditional mean in `z` and their conditional covariance in `work`.

    Returns what integrating the gaps out adds to the log density of the filled row.
    """
    side = n_gaps + 1
    for cell in range(side * side):
        store(work, cell * WIDTH, splat(0))
    # Form the gaps' block of the precision matrix, bordered by the gradient at the filled row.
    for i in range(d):
        line = factor + i * (i + 1) // 2
        whitened = splat(0)
        for j in range(i + 1):
            whitened = fma(load(table, (line + j, lane)), load(z, at + j * WIDTH), whitened)
        for a in range(n_gaps):
            if gaps[a] <= i:
                entry = load(table, (line + gaps[a], lane))
                add_to(work, (a * side + n_gaps) * WIDTH, entry * whitened)
                for b in range(n_gaps):
                    if gaps[b] <= i:
                        other = load(table, (line + gaps[b], lane))
                        add_to(work, (a * side + b) * WIDTH, entry * other)
    # Gauss-Jordan elimination inverts the block in place and solves for the border.
    correction = splat(0)
    for a in range(n_gaps):
        pivot = maximum(load(work, (a * side + a) * WIDTH), splat(1e-12))
        correction = fma(splat(0.5), splat(LOG_2PI) - log(pivot), correction)
        store(work, (a * side + a) * WIDTH, splat(1))
        for c in range(side):
            store(work, (a * side + c) * WIDTH, load(work, (a * side + c) * WIDTH) / pivot)
        for b in range(n_gaps):
            if b != a:
                ratio = splat(0) - load(work, (b * side + a) * WIDTH)
                store(work, (b * side + a) * WIDTH, splat(0))
                for c in range(side):
                    add_to(work, (b * side + c) * WIDTH, ratio * load(work, (a * side + c) * WIDTH))
    for a in range(n_gaps):
        store(z, at + gaps[a] * WIDTH, splat(0) - load(work, (a * side + n_gaps) * WIDTH))
    return correction
