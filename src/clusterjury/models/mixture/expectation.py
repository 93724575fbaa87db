"""The E-step: one pass that scores rows and sums their statistics, one component to a lane."""

from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import (
    WIDTH,
    Lanes,
    add_to,
    exp,
    fma,
    largest,
    load,
    log,
    maximum,
    splat,
    store,
    total,
    where_less,
)

# Gaps among correlated numbers, which the E-step integrates out one component to a lane.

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


# The E-step: one pass that scores rows and sums their statistics, one component to a lane.
#
# Statistics and the parameter table are [entry, component] arrays with the entries of `Layout`.
# Rows go a tile at a time, and within it in fours, which share each load of the table and hide the
# latency of their sums. A short last four repeats the last row, with no weight.

TILE = 32  # Rows whose deviations stay in the first-level cache between the two halves of a pass.
FLUSH = 2048  # Rows summed in float32 before the sums move to float64.
IMPOSSIBLE = -1e30


class RowBlock(NamedTuple):
    """A block of a design."""

    slots: Ints
    numbers: Floats
    weights: Floats
    homes: Ints
    """If not empty, a row may only join the components whose entry in `parents` is its home."""
    parents: Floats
    """[lane]: -1 where the lane holds no component."""


@helper
def _scratch(size: int) -> Floats:
    spare = np.zeros(size + WIDTH, np.float32)
    return spare[-(np.int64(spare.ctypes.data) // 4) % WIDTH :]


@helper
def _deviation(value: float, mean: Lanes) -> Lanes:
    """Zero at a gap."""
    return where_less(splat(value), splat(np.inf), splat(value) - mean, splat(0))


@helper
def _four_rows(first: int, n: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, n - 1), min(first + 2, n - 1), min(first + 3, n - 1)


@helper
def _flush(sums: Floats, table: Floats, seen: int, d: int, full: bool, statistics: Floats) -> None:
    """Move the sums to `statistics`, turning moments about the means into moments about zero."""
    first, second = seen + d, seen + 2 * d
    n_components = statistics.shape[1]
    for entry in range(len(table)):
        for k in range(n_components):
            statistics[entry, k] += sums[entry, k]
    entry = second
    for i in range(d):
        for k in range(n_components):
            # The pass counted the weight of the gaps, negated.
            statistics[seen + i, k] += sums[0, k]
            size = np.float64(sums[0, k]) + sums[seen + i, k]
            statistics[first + i, k] += size * table[first + i, k]
        for j in range(0 if full else i, i + 1):
            for k in range(n_components):
                size = np.float64(sums[0, k]) + sums[seen + i, k]
                mean, other = np.float64(table[first + i, k]), np.float64(table[first + j, k])
                cross = mean * sums[first + j, k] + other * sums[first + i, k]
                statistics[entry, k] += cross + size * mean * other
            entry += 1
    sums.fill(0)


@kernel
def expect(
    block: RowBlock,
    table: Floats,
    full: bool,
    statistics: Floats,
    chances: Floats,
    densities: Floats,
) -> float:
    """Return the log-likelihood, and fill whichever outputs are not empty."""
    slots, numbers, weights, homes, parents = block
    statistics.fill(0.0)
    n, d = numbers.shape
    entries, width = table.shape
    seen = entries - 2 * d - (d * (d + 1) // 2 if full else d)
    first, second = seen + d, seen + 2 * d
    correlated = d if full else 0
    stride = correlated * WIDTH
    sums, work = _scratch(entries * width), _scratch((correlated + 1) ** 2 * WIDTH)
    scores, shares = _scratch(TILE * width), _scratch(TILE * width)
    z, weighted = _scratch(TILE * correlated * width), _scratch(TILE * WIDTH)
    tops, masses, logs = _scratch(TILE), _scratch(TILE), _scratch(TILE)
    gaps, cells = np.zeros(d, np.int64), numbers.reshape(n * d)
    likelihood = 0.0
    for start in range(0, n, TILE):
        rows = min(TILE, n - start)
        has_gaps = False
        for cell in range(np.uint64(start * d), np.uint64((start + rows) * d)):
            has_gaps |= cells[cell] != cells[cell]

        # Score each row under each component.
        for lane in range(0, width, WIDTH):
            tile = lane * TILE * correlated
            for r in range(rows):
                row, at = start + r, tile + r * stride
                score = load(table, lane)
                for c in range(slots.shape[1]):
                    score += load(table, slots[row, c] * width + lane)
                for i in range(correlated):
                    mean = load(table, (first + i, lane))
                    store(z, at + i * WIDTH, _deviation(numbers[row, i], mean))
                n_gaps = find_gaps(numbers, row, gaps) if has_gaps else 0
                if full and n_gaps:
                    score += fill_gaps(table, second, lane, gaps, n_gaps, d, z, at, work)
                for a in range(0 if full else n_gaps):
                    score -= load(table, (seen + gaps[a], lane))
                store(scores, r * width + lane, score)
            for r in range(0, rows if d else 0, 4):
                r0, r1, r2, r3 = _four_rows(start + r, n)
                q0 = q1 = q2 = q3 = splat(0)
                for i in range(d - correlated):
                    mean, entry = load(table, (first + i, lane)), load(table, (second + i, lane))
                    y0 = entry * _deviation(numbers[r0, i], mean)
                    y1 = entry * _deviation(numbers[r1, i], mean)
                    y2 = entry * _deviation(numbers[r2, i], mean)
                    y3 = entry * _deviation(numbers[r3, i], mean)
                    q0, q1 = fma(y0, y0, q0), fma(y1, y1, q1)
                    q2, q3 = fma(y2, y2, q2), fma(y3, y3, q3)
                cell = second * width + lane
                for i in range(correlated):
                    y0 = y1 = y2 = y3 = splat(0)
                    for j in range(i + 1):
                        entry, at = load(table, cell), tile + r * stride + j * WIDTH
                        y0 = fma(entry, load(z, at), y0)
                        y1 = fma(entry, load(z, at + stride), y1)
                        y2 = fma(entry, load(z, at + 2 * stride), y2)
                        y3 = fma(entry, load(z, at + 3 * stride), y3)
                        cell += width
                    q0, q1 = fma(y0, y0, q0), fma(y1, y1, q1)
                    q2, q3 = fma(y2, y2, q2), fma(y3, y3, q3)
                half = splat(-0.5)
                add_to(scores, r * width + lane, half * q0)
                add_to(scores, (r + 1) * width + lane, half * q1)
                add_to(scores, (r + 2) * width + lane, half * q2)
                add_to(scores, (r + 3) * width + lane, half * q3)

        # Turn the scores into chances.
        for r in range(rows):
            best = splat(IMPOSSIBLE)
            for lane in range(0, width, WIDTH):
                # A score that overflowed still beats the padding lanes and the forbidden ones.
                score = maximum(load(scores, r * width + lane), splat(IMPOSSIBLE / 2))
                parent = load(parents, lane)
                if len(homes):
                    away = parent - splat(homes[start + r])
                    score = where_less(away * away, splat(0.5), score, splat(IMPOSSIBLE))
                score = where_less(parent, splat(0), splat(IMPOSSIBLE), score)
                store(scores, r * width + lane, score)
                best = maximum(best, score)
            tops[r] = largest(best)
        for r in range(rows):
            mass = splat(0)
            for lane in range(0, width, WIDTH):
                share = exp(load(scores, r * width + lane) - splat(tops[r]))
                store(shares, r * width + lane, share)
                mass += share
            masses[r] = total(mass)
        for r in range(0, rows, WIDTH):
            store(logs, r, log(load(masses, r)))
        for r in range(rows):
            density = np.float64(tops[r]) + logs[r]
            likelihood += weights[start + r] * density
            if len(densities):
                densities[start + r] = density
                for k in range(chances.shape[1]):
                    chances[start + r, k] = shares[r * width + k] / masses[r]

        # Add the rows to each component's sums.
        for lane in range(0, width if len(statistics) else 0, WIDTH):
            tile = lane * TILE * correlated
            size = entropy = splat(0)
            for r in range(rows):
                row, at = start + r, tile + r * stride
                share = load(shares, r * width + lane) * splat(weights[row] / masses[r])
                store(weighted, r * WIDTH, share)
                size += share
                surprise = splat(tops[r]) - load(scores, r * width + lane) + splat(logs[r])
                entropy = fma(share, surprise, entropy)
                for c in range(slots.shape[1]):
                    add_to(sums, slots[row, c] * width + lane, share)
                n_gaps = find_gaps(numbers, row, gaps) if has_gaps else 0
                if full and n_gaps:
                    for a in range(n_gaps):
                        store(z, at + gaps[a] * WIDTH, splat(0))
                    spread = fill_gaps(table, second, lane, gaps, n_gaps, d, z, at, work)
                    entropy = fma(share, spread + splat(0.5 * n_gaps), entropy)
                for a in range(n_gaps):
                    if not full:
                        add_to(sums, (seen + gaps[a]) * width + lane, splat(0) - share)
                    line = second + gaps[a] * (gaps[a] + 1) // 2
                    for b in range(a + 1 if full else 0):
                        covariance = load(work, (a * (n_gaps + 1) + b) * WIDTH)
                        add_to(sums, (line + gaps[b]) * width + lane, share * covariance)
            add_to(sums, lane, size)
            add_to(sums, width + lane, entropy)
            for r in range(rows, TILE):
                store(weighted, r * WIDTH, splat(0))
            for r in range(0, rows if d else 0, 4):
                r0, r1, r2, r3 = _four_rows(start + r, n)
                w0, w1 = load(weighted, r * WIDTH), load(weighted, (r + 1) * WIDTH)
                w2, w3 = load(weighted, (r + 2) * WIDTH), load(weighted, (r + 3) * WIDTH)
                for i in range(d - correlated):
                    mean = load(table, (first + i, lane))
                    y0, y1 = _deviation(numbers[r0, i], mean), _deviation(numbers[r1, i], mean)
                    y2, y3 = _deviation(numbers[r2, i], mean), _deviation(numbers[r3, i], mean)
                    u0, u1, u2, u3 = w0 * y0, w1 * y1, w2 * y2, w3 * y3
                    add_to(sums, (first + i) * width + lane, (u0 + u1) + (u2 + u3))
                    cell = (second + i) * width + lane
                    moment = fma(u1, y1, fma(u0, y0, load(sums, cell)))
                    store(sums, cell, fma(u3, y3, fma(u2, y2, moment)))
                cell = second * width + lane
                for i in range(correlated):
                    at = tile + r * stride + i * WIDTH
                    u0, u1 = w0 * load(z, at), w1 * load(z, at + stride)
                    u2, u3 = w2 * load(z, at + 2 * stride), w3 * load(z, at + 3 * stride)
                    add_to(sums, (first + i) * width + lane, (u0 + u1) + (u2 + u3))
                    for j in range(i + 1):
                        at = tile + r * stride + j * WIDTH
                        moment = fma(u0, load(z, at), load(sums, cell))
                        moment = fma(u1, load(z, at + stride), moment)
                        moment = fma(u2, load(z, at + 2 * stride), moment)
                        store(sums, cell, fma(u3, load(z, at + 3 * stride), moment))
                        cell += width
        if len(statistics) and ((start + TILE) % FLUSH == 0 or start + TILE >= n):
            _flush(sums[: entries * width].reshape(table.shape), table, seen, d, full, statistics)
    return likelihood


# The statistics of a hard partition, which need no E-step.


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
