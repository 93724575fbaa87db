"""The inner loops of k-means.

Rows lie across the lanes, in tiles of [column, row]. Distances come from differences, not from
dot products, which in single precision lose tight clusters that lie far from the origin.
Sums are kept in double precision, from the original rows.
"""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import (
    WIDTH,
    Lanes,
    fma,
    less_bits,
    load,
    minimum,
    splat,
    store,
    total,
    where_less,
)

TILE = 2 * WIDTH
GROUP = 4
"""Centres measured at once. With two lanes of rows, eight sums hide the latency of each."""
MASS, COUNT = -2, -1
"""The columns of `sums` that follow the weighted coordinates."""


@kernel
def pack(points: Floats, origin: Floats, scale: float, tiles: Floats) -> int:
    """Fill tiles with shifted, scaled rows. Returns how many values are not of a safe size."""
    n_rows, n_columns = points.shape
    unsafe = 0
    for tile in range(len(tiles)):
        first = tile * TILE
        for column in range(n_columns):
            shift = origin[column]
            for place in range(min(TILE, n_rows - first)):
                value = np.float32((points[np.uint64(first + place), column] - shift) * scale)
                tiles[tile, column, place] = value
                unsafe += not abs(value) < np.float32(2.0**50)
    return unsafe


@kernel
def remoteness(points: Floats, centre: Floats, scale: float) -> Floats:
    """Each row's squared distance from the centre, after scaling."""
    n_rows, n_columns = points.shape
    squares, parts = np.zeros(n_rows), np.zeros(min(n_columns, TILE))
    for row in range(n_rows):
        # Sums in several parts can run side by side.
        for first in range(0, n_columns, TILE):
            for place in range(min(TILE, n_columns - first)):
                column = np.uint64(first + place)
                parts[place] += ((points[row, column] - centre[column]) * scale) ** 2
        so_far = 0.0
        for place in range(len(parts)):
            so_far, parts[place] = so_far + parts[place], 0
        squares[row] = so_far
    return squares


@helper
def _add_square(row: Lanes, centre: Lanes, so_far: Lanes) -> Lanes:
    gap = row - centre
    return fma(gap, gap, so_far)


@helper
def _measure(tiles: Floats, tile: int, group: Floats, first: int) -> tuple[Lanes, ...]:
    """Squared distances from each half of a tile to the four centres from `first` on."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
    for column in range(tiles.shape[1]):
        a, b = load(tiles, (tile, column, 0)), load(tiles, (tile, column, WIDTH))
        c0, c1 = splat(group[first, column]), splat(group[first + 1, column])
        c2, c3 = splat(group[first + 2, column]), splat(group[first + 3, column])
        a0, b0 = _add_square(a, c0, a0), _add_square(b, c0, b0)
        a1, b1 = _add_square(a, c1, a1), _add_square(b, c1, b1)
        a2, b2 = _add_square(a, c2, a2), _add_square(b, c2, b2)
        a3, b3 = _add_square(a, c3, a3), _add_square(b, c3, b3)
    return a0, a1, a2, a3, b0, b1, b2, b3


@helper
def _nearer(
    best: Lanes, label: Lanes, first: int, d0: Lanes, d1: Lanes, d2: Lanes, d3: Lanes
) -> tuple[Lanes, Lanes]:
    low, high = minimum(d0, d1), minimum(d2, d3)
    in_low, in_high = where_less(d1, d0, splat(1), splat(0)), where_less(d3, d2, splat(3), splat(2))
    least, winner = minimum(low, high), where_less(high, low, in_high, in_low) + splat(first)
    return minimum(least, best), where_less(least, best, winner, label)


@kernel
def assign(
    tiles: Floats, weights: Floats, centres: Floats, labels: Floats, distances: Floats
) -> float:
    """Write each row's nearest centre and squared distance, and return the inertia.

    `centres` is float32, filled up to whole groups with infinity.
    """
    inertia = 0.0
    for tile in range(len(tiles)):
        best_a = best_b = splat(np.inf)
        label_a = label_b = splat(0)
        for first in range(0, len(centres), GROUP):
            a0, a1, a2, a3, b0, b1, b2, b3 = _measure(tiles, tile, centres, first)
            best_a, label_a = _nearer(best_a, label_a, first, a0, a1, a2, a3)
            best_b, label_b = _nearer(best_b, label_b, first, b0, b1, b2, b3)
        a, b = tile * TILE, tile * TILE + WIDTH
        store(labels, a, label_a)
        store(labels, b, label_b)
        store(distances, a, best_a)
        store(distances, b, best_b)
        inertia += total(fma(best_a, load(weights, a), best_b * load(weights, b)))
    return inertia


@kernel
def transfer(
    points: Floats,
    origin: Floats,
    scale: float,
    weights: Floats,
    labels: Floats,
    counted: Floats,
    sums: Floats,
) -> int:
    """Move each row whose label is not the one it is `counted` under. Returns how many moved.

    A row that is not yet counted stands under -1.
    """
    n_rows, n_columns = points.shape
    moved = 0
    for first in range(0, n_rows, WIDTH):
        now, before = load(labels, first), load(counted, first)
        changed = less_bits(now, before) | less_bits(before, now)
        if changed == 0:
            continue
        for row in range(first, min(first + WIDTH, n_rows)):
            if changed >> (row - first) & 1:
                new, old, weight = np.int64(labels[row]), np.int64(counted[row]), weights[row]
                for column in range(n_columns):
                    sums[new, column] += (points[row, column] - origin[column]) * scale * weight
                sums[new, MASS] += weight
                sums[new, COUNT] += 1
                moved += 1
                if old >= 0:
                    for column in range(n_columns):
                        sums[old, column] -= (points[row, column] - origin[column]) * scale * weight
                    sums[old, MASS] -= weight
                    sums[old, COUNT] -= 1
        store(counted, first, now)
    return moved


@kernel
def advance(
    sums: Floats,
    means: Floats,
    centres: Floats,
    inertia: float,
    moved: int,
    tolerance: float,
    history: Floats,
) -> bool:
    """Move the centres to their means and, by Nesterov's momentum, beyond. False once settled.

    `history` holds the last partition's cost and the number of steps since momentum was reset.
    """
    k, n_columns = means.shape
    cost = inertia
    for cluster in range(k):
        mass = sums[cluster, MASS]
        if sums[cluster, COUNT] > 0 and mass > 0:
            for column in range(n_columns):
                gap = sums[cluster, column] / mass - centres[cluster, column]
                cost -= mass * gap * gap
    if moved == 0 or history[0] - cost <= tolerance * cost:
        if history[1] <= 1:
            return False
        history[1] = 0
    momentum = history[1] / (history[1] + 3)
    history[0] = cost
    history[1] += 1
    for cluster in range(k):
        mass = sums[cluster, MASS]
        if sums[cluster, COUNT] > 0 and mass > 0:
            for column in range(n_columns):
                mean = sums[cluster, column] / mass
                centres[cluster, column] = mean + momentum * (mean - means[cluster, column])
                means[cluster, column] = mean
    return True


@helper
def _offer(
    offers: Floats, place: int, weights: Floats, closest: Floats, row: int, a: Lanes, b: Lanes
) -> float:
    a, b = minimum(a, load(closest, row)), minimum(b, load(closest, row + WIDTH))
    store(offers, (place, row), a)
    store(offers, (place, row + WIDTH), b)
    return total(fma(a, load(weights, row), b * load(weights, row + WIDTH)))


@kernel
def spread(
    tiles: Floats,
    weights: Floats,
    closest: Floats,
    draws: Floats,
    chosen: Ints,
    group: Floats,
    offers: Floats,
    running: Floats,
) -> int:
    """Greedy k-means++: choose rows far from all centres, each the best of four `draws`.

    Updates `closest`, and returns how many were chosen: fewer if every row lies on a centre.
    The last three arrays are scratch: [GROUP, column], [GROUP, row] and [GROUP, tile + 1].
    """
    n_tiles = len(tiles)
    best, row0, row1, row2 = 0, 0, 0, 0
    for tile in range(n_tiles):
        a, b = tile * TILE, tile * TILE + WIDTH
        cost = fma(load(closest, a), load(weights, a), load(closest, b) * load(weights, b))
        running[0, tile + 1] = running[0, tile] + total(cost)
    for step in range(len(chosen)):
        if not running[best, n_tiles] > 0:
            return step
        row = 0
        for place in range(GROUP):
            target = draws[step, place] * running[best, n_tiles]
            tile = 0
            while tile < n_tiles - 1 and running[best, tile + 1] <= target:
                tile += 1
            target -= running[best, tile]
            row0, row1, row2 = row1, row2, row
            for candidate in range(tile * TILE, (tile + 1) * TILE):
                share = closest[candidate] * weights[candidate]
                if share > 0 and target >= 0:
                    row = candidate
                    target -= share
            for column in range(tiles.shape[1]):
                group[place, column] = tiles[tile, column, row % TILE]
        for tile in range(n_tiles):
            a0, a1, a2, a3, b0, b1, b2, b3 = _measure(tiles, tile, group, 0)
            for place, (one, other) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                left = _offer(offers, place, weights, closest, tile * TILE, one, other)
                running[place, tile + 1] = running[place, tile] + left
        best = 0
        for place in range(GROUP):
            # The margin lets the first of equals win, whatever the rounding.
            if running[place, n_tiles] < running[best, n_tiles] * (1 - 1e-6):
                best = place
        chosen[step] = (row0, row1, row2, row)[best]
        for first in range(0, n_tiles * TILE, WIDTH):
            store(closest, first, load(offers, (best, first)))
    return len(chosen)
