"""The loops that fit one layer of the ensemble, and that predict from it.

`settings` holds beta, the weight of company, the number of ratings at which that weight halves, and
the ridges on offsets and on cell means.
"""

import numpy as np

from clusterjury.models.grid.kernels import (
    add_product,
    clear,
    cluster_shares,
    soften,
    to_chances,
    zeros,
)
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, fma, load, splat, store

LAYER_CLUSTERS = 2 * WIDTH
BLOCK = 64


@helper
def _row_total(table: Floats, row: int, first: int) -> float:
    return lanes.total(load(table, (row, first)) + load(table, (row, first + WIDTH)))


@helper
def _dot(left: Floats, row: int, right: Floats, other: int) -> float:
    low = load(left, (row, 0)) * load(right, (other, 0))
    return lanes.total(fma(load(left, (row, WIDTH)), load(right, (other, WIDTH)), low))


@kernel
def moments(
    own: Ints, other: Ints, values: Floats, offsets: Floats, memberships: Floats, sums: Floats
) -> None:
    """Add to `sums[own id]` the other id's clusters, then those times the value less its offset."""
    line = 0
    while line < len(own):
        row = own[line]
        low, high, low_sum, high_sum = splat(0), splat(0), splat(0), splat(0)
        while line < len(own) and own[line] == row:
            partner = other[line]
            value = splat(values[line] - offsets[partner])
            first, second = load(memberships, (partner, 0)), load(memberships, (partner, WIDTH))
            low, high = low + first, high + second
            low_sum, high_sum = fma(first, value, low_sum), fma(second, value, high_sum)
            line += 1
        lanes.add_to(sums, (row, 0), low)
        lanes.add_to(sums, (row, WIDTH), high)
        lanes.add_to(sums, (row, 2 * WIDTH), low_sum)
        lanes.add_to(sums, (row, 3 * WIDTH), high_sum)


@kernel
def score_layer(
    sums: Floats, means: Floats, counts: Floats, settings: Floats, scores: Floats, shifts: Floats
) -> None:
    """For each id and cluster, the log odds of joining it and the offset that the id would take.

    `means` and `counts` are [own cluster, other cluster].
    """
    beta, weight, halving, ridge = settings[0], settings[1], settings[2], settings[3]
    n = LAYER_CLUSTERS
    saving, linear = zeros(2 * n, n), zeros(n, 2 * n)
    for own in range(n):
        share = 1 / (_row_total(counts, own, 0) + n)
        for other in range(n):
            mean = means[own, other]
            saving[other, own], saving[n + other, own] = -beta * mean * mean, 2 * beta * mean
            linear[other, own], linear[other, n + own] = mean, (counts[own, other] + 1) * share
    for other in range(n):
        for lane in range(n, 2 * n, WIDTH):
            store(linear, (other, lane), lanes.log(load(linear, (other, lane))))
    expected = zeros(BLOCK, 2 * n)
    for start in range(0, len(sums), BLOCK):
        block, saved = sums[start : start + BLOCK], scores[start : start + BLOCK]
        clear(saved)
        clear(expected)
        add_product(block, saving, saved, False)
        add_product(block, linear, expected[: len(block)], False)
        for row in range(len(block)):
            count, value = _row_total(block, row, 0), splat(_row_total(block, row, n))
            pull, shrunk = splat(weight * halving / (count + halving)), splat(1 / (count + ridge))
            for lane in range(0, n, WIDTH):
                left = value - load(expected, (row, lane))
                kinship = pull * load(expected, (row, n + lane))
                lanes.add_to(saved, (row, lane), fma(left * shrunk, left * splat(beta), kinship))
                store(shifts, (start + row, lane), left * shrunk)


@kernel
def assign(
    sums: Floats,
    means: Floats,
    counts: Floats,
    shares: Floats,
    settings: Floats,
    amplified: bool,
    chances: Floats,
    offsets: Floats,
    shifts: Floats,
) -> None:
    """Write each id's chances and offset. `shifts` is scratch of the chances' shape."""
    score_layer(sums, means, counts, settings, chances, shifts)
    to_chances(chances, shares, LAYER_CLUSTERS, amplified)
    for row in range(len(sums)):
        offsets[row] = _dot(chances, row, shifts, row)


@helper
def _tabulate(
    sums: Floats, chances: Floats, offsets: Floats, ridge: float, means: Floats, counts: Floats
) -> None:
    n = LAYER_CLUSTERS
    totals, shifted = zeros(n, 2 * n), zeros(BLOCK, 2 * n)
    for start in range(0, len(sums), BLOCK):
        size = min(BLOCK, len(sums) - start)
        for row in range(size):
            for lane in range(0, n, WIDTH):
                seen, value = load(sums, (start + row, lane)), load(sums, (start + row, n + lane))
                store(shifted, (row, lane), seen)
                store(shifted, (row, n + lane), fma(seen, splat(-offsets[start + row]), value))
        add_product(chances[start:], shifted[:size], totals, True)
    for own in range(n):
        for lane in range(0, n, WIDTH):
            seen = load(totals, (own, lane))
            store(counts, (own, lane), seen)
            store(means, (own, lane), load(totals, (own, n + lane)) / (seen + splat(ridge)))


@helper
def _resemble_the_rare(chances: Floats, offsets: Floats, n_rated: Floats) -> None:
    """An id with no ratings is most like the ids with few."""
    low, high, offset, total = splat(0), splat(0), 0.0, 0.0
    for row in range(len(chances)):
        weight = 1 / n_rated[row] if n_rated[row] > 0.5 else 0.0
        low = fma(load(chances, (row, 0)), splat(weight), low)
        high = fma(load(chances, (row, WIDTH)), splat(weight), high)
        offset, total = offset + weight * offsets[row], total + weight
    for row in range(len(chances)):
        if n_rated[row] <= 0.5:
            store(chances, (row, 0), low * splat(1 / total))
            store(chances, (row, WIDTH), high * splat(1 / total))
            offsets[row] = offset / total


@kernel
def fit_layer(
    codes: tuple[Ints, Ints],
    values: Floats,
    settings: Floats,
    sweeps: int,
    amplified_sweeps: int,
    chances: tuple[Floats, Floats],
    offsets: tuple[Floats, Floats],
) -> tuple[Floats, Floats]:
    """From log odds in `chances`. Returns the cells' means and counts."""
    n, most = LAYER_CLUSTERS, max(len(chances[0]), len(chances[1]))
    means, counts, all_sums, shifts = zeros(n, n), zeros(n, n), zeros(most, 2 * n), zeros(most, n)
    n_rated = np.zeros((2, most))
    for side in range(2):
        soften(chances[side])
    for step in range(2 * sweeps + 1):
        side = step % 2
        own, sums = chances[side], all_sums[: len(chances[side])]
        clear(sums)
        moments(codes[side], codes[1 - side], values, offsets[1 - side], chances[1 - side], sums)
        _tabulate(sums, own, offsets[side], settings[4], means, counts)
        for row in range(len(own) if step < 2 else 0):
            n_rated[side, row] = _row_total(sums, row, 0)
        if step < 2 * sweeps:
            shares, amplified = cluster_shares(own), step < 2 * amplified_sweeps
            assign(sums, means, counts, shares, settings, amplified, own, offsets[side], shifts)
    for side in range(2):
        _resemble_the_rare(chances[side], offsets[side], n_rated[side])
    return means, counts


@kernel
def decoded(parts: Ints) -> Floats:
    """Chances from their 255ths."""
    chances = zeros(len(parts), LAYER_CLUSTERS)
    for row in range(len(parts)):
        for cluster in range(LAYER_CLUSTERS):
            chances[row, cluster] = parts[row, cluster]
    for row in range(len(parts)):
        share = splat(1 / _row_total(chances, row, 0))
        for lane in range(0, LAYER_CLUSTERS, WIDTH):
            store(chances, (row, lane), load(chances, (row, lane)) * share)
    return chances


@kernel
def add_predictions(
    codes: tuple[Ints, Ints],
    parts: tuple[Ints, Ints],
    offsets: tuple[Floats, Floats],
    means: Floats,
    out: Floats,
) -> None:
    left, right = zeros(len(parts[0]), LAYER_CLUSTERS), decoded(parts[1])
    add_product(decoded(parts[0]), means, left, False)
    for line in range(len(out)):
        first, second = codes[0][line], codes[1][line]
        out[line] += _dot(left, first, right, second) + offsets[0][first] + offsets[1][second]
