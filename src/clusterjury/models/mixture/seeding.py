"""Starting partitions: rows go to the nearest of several spread-out seed rows."""

import math

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, load, splat, total, where_less


@helper
def _distance(slots: Ints, numbers: Floats, row: int, seed: int) -> float:
    """Standardized numbers differ by 2 in mean square, and so does a gap from anything."""
    mismatches, in_lanes = 0, numbers.shape[1] // WIDTH * WIDTH
    for c in range(slots.shape[1]):
        mismatches += slots[row, c] != slots[seed, c]
    distance, squares = 4.0 * mismatches, splat(0)
    for i in range(0, in_lanes, WIDTH):
        apart = load(numbers, (row, i)) - load(numbers, (seed, i))
        squares += where_less(apart * apart, splat(np.inf), apart * apart, splat(2))
    if in_lanes:
        distance += total(squares)
    for i in range(in_lanes, numbers.shape[1]):
        gap = numbers[row, i] - numbers[seed, i]
        distance += gap * gap if gap == gap else 2.0
    return distance


@kernel
def divide(
    slots: Ints, numbers: Floats, weights: Floats, homes: Ints, draws: Floats, labels: Ints
) -> None:
    """Cut each home into parts by k-means++ seeding; `draws` is uniform, [part, home].

    With many columns every row is far from every seed, so a row's chance rests on its distance
    beyond what nearly all rows have. Part p of home h gets the label h * parts + p.
    """
    n_parts, n_homes = draws.shape
    n = len(weights)
    nearest, seeds = np.zeros(n), np.zeros(n_homes, np.int64)
    moments, common, mass = np.zeros((3, n_homes)), np.zeros(n_homes), np.zeros(n_homes)
    nearest.fill(1.0)
    for part in range(n_parts):
        mass.fill(0.0)
        for row in range(n):
            mass[homes[row]] += weights[row] * max(nearest[row] - common[homes[row]], 0.0)
        for home in range(n_homes):
            mass[home] *= draws[part, home]
        for row in range(n):
            if mass[homes[row]] >= 0:
                seeds[homes[row]] = row
                mass[homes[row]] -= weights[row] * max(nearest[row] - common[homes[row]], 0.0)
        moments.fill(0.0)
        for row in range(n):
            home = homes[row]
            distance = _distance(slots, numbers, row, seeds[home])
            if part == 0 or distance < nearest[row]:
                nearest[row], labels[row] = distance, home * n_parts + part
            weight = weights[row] * (nearest[row] > 0)
            moments[0, home] += weight
            moments[1, home] += weight * nearest[row]
            moments[2, home] += weight * nearest[row] * nearest[row]
        for home in range(n_homes):
            size = max(moments[0, home], 1e-300)
            mean = moments[1, home] / size
            deviation = math.sqrt(max(moments[2, home] / size - mean * mean, 0.0))
            common[home] = max(0.99 * mean - deviation, 0.0)
