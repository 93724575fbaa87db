"""The statistics of a hard partition, which need no E-step."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel


@kernel
def sum_parts(
    slots: Ints, numbers: Floats, weights: Floats, labels: Ints, full: bool, sums: Floats
) -> None:
    """Add each row to its part's line of [part, entry] sums.

    Under full covariances a gap counts as a standard normal.
    """
    d = numbers.shape[1]
    seen = sums.shape[1] - 2 * d - (d * (d + 1) // 2 if full else d)
    values = np.zeros(d)
    for row, weight in enumerate(weights):
        line = sums[labels[row]]
        line[0] += weight
        for c in range(slots.shape[1]):
            line[slots[row, c]] += weight
        if d == 0:
            continue
        sizes, first, second = line[seen:], line[seen + d :], line[seen + 2 * d :]
        for i in range(d):
            is_gap = numbers[row, i] != numbers[row, i]
            values[i] = 0.0 if is_gap else numbers[row, i]
            sizes[i] += 0.0 if is_gap and not full else weight
            first[i] += weight * values[i]
        for i in range(0 if full else d):
            second[i] += weight * values[i] * values[i]
        for i in range(d if full else 0):
            start, scaled = np.uint64(i * (i + 1) // 2), weight * values[i]
            for j in range(np.uint64(i + 1)):
                second[start + j] += scaled * values[j]
            if numbers[row, i] != numbers[row, i]:
                second[i * (i + 3) // 2] += weight
