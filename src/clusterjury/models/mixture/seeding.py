"""Starting partitions: rows go to the nearest of several spread-out seed rows."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, load, splat, total, where_less


@kernel
def divide(
    slots: Ints, numbers: Floats, weights: Floats, homes: Ints, draws: Floats, labels: Ints
) -> None:
    """Cut each home into parts by k-means++ seeding; `draws` is uniform, [part, home].

    Part p of home h gets the label h * parts + p.
    """
    n_parts, n_homes = draws.shape
    n, in_lanes = len(weights), numbers.shape[1] // WIDTH * WIDTH
    nearest, mass, seeds = np.empty(n), np.empty(n_homes), np.empty(n_homes, np.int64)
    for row in range(n):
        nearest[row] = 1.0
    for part in range(n_parts):
        for home in range(n_homes):
            mass[home], seeds[home] = 0.0, 0
        for row in range(n):
            mass[homes[row]] += weights[row] * nearest[row]
        for home in range(n_homes):
            mass[home] *= draws[part, home]
        for row in range(n):
            if mass[homes[row]] >= 0:
                seeds[homes[row]] = row
                mass[homes[row]] -= weights[row] * nearest[row]
        for row in range(n):
            seed = seeds[homes[row]]
            mismatches = 0
            for c in range(slots.shape[1]):
                mismatches += slots[row, c] != slots[seed, c]
            # Standardized numbers differ by 2 in mean square, and so does a gap from anything.
            distance, squares = 4.0 * mismatches, splat(0)
            for i in range(0, in_lanes, WIDTH):
                apart = load(numbers, (row, i)) - load(numbers, (seed, i))
                squares += where_less(apart * apart, splat(np.inf), apart * apart, splat(2))
            if in_lanes:
                distance += total(squares)
            for i in range(in_lanes, numbers.shape[1]):
                gap = numbers[row, i] - numbers[seed, i]
                distance += gap * gap if gap == gap else 2.0
            if part == 0 or distance < nearest[row]:
                nearest[row], labels[row] = distance, homes[row] * n_parts + part
