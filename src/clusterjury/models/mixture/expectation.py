"""The E-step: one pass that scores rows and sums their statistics, one component to a lane.

Statistics and the parameter table are [entry, component] arrays with the entries of `Layout`.
"""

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

TILE = 32  # Rows whose deviations stay in the first-level cache between the two halves of a pass.
FLUSH = 2048  # Rows summed in float32 before the sums move to float64.
IMPOSSIBLE = -1e30
LOG_2PI = float(np.log(2 * np.pi))


@helper
def _scratch(size: int) -> Floats:
    spare = np.zeros(size + WIDTH, np.float32)
    return spare[-(np.int64(spare.ctypes.data) // 4) % WIDTH :]


@helper
def _fill_gaps(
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


@helper
def _centre(
    numbers: Floats, row: int, table: Floats, means: int, lane: int, z: Floats, at: int, gaps: Ints
) -> int:
    """Put the row's deviations from the means in `z`, zero at its gaps, and count the gaps."""
    n_gaps = 0
    for i in range(numbers.shape[1]):
        value = numbers[row, i]
        deviation = splat(value) - load(table, (means + i, lane))
        if value != value:
            gaps[n_gaps] = i
            n_gaps += 1
            deviation = splat(0)
        store(z, at + i * WIDTH, deviation)
    return n_gaps


@helper
def _flush(sums: Floats, table: Floats, seen: int, d: int, full: bool, statistics: Floats) -> None:
    """Move the sums to `statistics`, turning moments about the means into moments about zero."""
    entries, width = table.shape
    first, second = seen + d, seen + 2 * d
    for k in range(statistics.shape[1]):
        for entry in range(entries):
            statistics[entry, k] += sums[entry * width + k]
        entry = second
        for i in range(d):
            # The pass counted the weight of the gaps, negated.
            statistics[seen + i, k] += sums[k]
            size = np.float64(sums[k]) + sums[(seen + i) * width + k]
            mean, shift = np.float64(table[first + i, k]), sums[(first + i) * width + k]
            statistics[first + i, k] += size * mean
            for j in range(0 if full else i, i + 1):
                other = np.float64(table[first + j, k])
                cross = mean * sums[(first + j) * width + k] + other * shift
                statistics[entry, k] += cross + size * mean * other
                entry += 1
    for cell in range(entries * width):
        sums[cell] = 0


@kernel
def expect(
    slots: Ints,
    numbers: Floats,
    weights: Floats,
    table: Floats,
    full: bool,
    homes: Ints,
    parents: Floats,
    statistics: Floats,
    chances: Floats,
    densities: Floats,
) -> float:
    """Return the log-likelihood, and fill whichever outputs are not empty.

    With `homes`, a row may only join the components whose entry in `parents` is its home.
    """
    n, d = numbers.shape
    entries, width = table.shape
    seen = entries - 2 * d - (d * (d + 1) // 2 if full else d)
    first, second = seen + d, seen + 2 * d
    stride = d * WIDTH
    sums, work = _scratch(entries * width), _scratch((d + 1) * (d + 1) * WIDTH if full else 0)
    scores, shares = _scratch(TILE * width), _scratch(TILE * width)
    z, weighted = _scratch(TILE * d * width), _scratch(TILE * WIDTH)
    tops, masses, logs = _scratch(TILE), _scratch(TILE), _scratch(TILE)
    gaps, gaps_in_row = np.zeros(d, np.int64), np.zeros(TILE, np.int64)
    likelihood = 0.0
    for start in range(0, n, TILE):
        rows = min(TILE, n - start)
        for lane in range(0, width, WIDTH):
            tile = lane * TILE * d
            for r in range(rows):
                row, at = start + r, tile + r * stride
                score = load(table, lane)
                for c in range(slots.shape[1]):
                    score += load(table, slots[row, c] * width + lane)
                n_gaps = gaps_in_row[r] = _centre(numbers, row, table, first, lane, z, at, gaps)
                if not full:
                    for i in range(d):
                        whitened = load(z, at + i * WIDTH) * load(table, (second + i, lane))
                        score -= whitened * whitened * splat(0.5)
                    for a in range(n_gaps):
                        score -= load(table, (seen + gaps[a], lane))
                elif n_gaps:
                    score += _fill_gaps(table, second, lane, gaps, n_gaps, d, z, at, work)
                store(scores, r * width + lane, score)
            # Four rows at a time share each load of the factor and hide the latency of the sums.
            for r in range(0, rows if full else 0, 4):
                q0 = q1 = q2 = q3 = splat(0)
                cell = second * width + lane
                for i in range(d):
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

        for lane in range(0, width if len(statistics) else 0, WIDTH):
            tile = lane * TILE * d
            size = entropy = splat(0)
            for r in range(rows):
                row = start + r
                share = load(shares, r * width + lane) * splat(weights[row] / masses[r])
                store(weighted, r * WIDTH, share)
                size += share
                surprise = splat(tops[r]) - load(scores, r * width + lane) + splat(logs[r])
                entropy = fma(share, surprise, entropy)
                for c in range(slots.shape[1]):
                    add_to(sums, slots[row, c] * width + lane, share)
                if gaps_in_row[r]:
                    at = tile + r * stride
                    n_gaps = _centre(numbers, row, table, first, lane, z, at, gaps)
                    if full:
                        spread = _fill_gaps(table, second, lane, gaps, n_gaps, d, z, at, work)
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
                w0, w1 = load(weighted, r * WIDTH), load(weighted, (r + 1) * WIDTH)
                w2, w3 = load(weighted, (r + 2) * WIDTH), load(weighted, (r + 3) * WIDTH)
                cell = second * width + lane
                for i in range(d):
                    at = tile + r * stride + i * WIDTH
                    u0, u1 = w0 * load(z, at), w1 * load(z, at + stride)
                    u2, u3 = w2 * load(z, at + 2 * stride), w3 * load(z, at + 3 * stride)
                    add_to(sums, (first + i) * width + lane, (u0 + u1) + (u2 + u3))
                    for j in range(0 if full else i, i + 1):
                        at = tile + r * stride + j * WIDTH
                        moment = fma(u0, load(z, at), load(sums, cell))
                        moment = fma(u1, load(z, at + stride), moment)
                        moment = fma(u2, load(z, at + 2 * stride), moment)
                        store(sums, cell, fma(u3, load(z, at + 3 * stride), moment))
                        cell += width
        if len(statistics) and ((start + TILE) % FLUSH == 0 or start + TILE >= n):
            _flush(sums, table, seen, d, full, statistics)
    return likelihood
