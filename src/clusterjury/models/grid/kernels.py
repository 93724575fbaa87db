"""Arithmetic on tables of [id, cluster], which are float32 and padded to whole lanes."""

import math

import numpy as np

from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, add_to, fma, load, splat, store

IDS_AT_ONCE = 64
AMPLIFIED_SPREAD = 2.0


@kernel
def zeros(n_rows: int, width: int) -> Floats:
    """`aligned_zeros` for kernels."""
    spare = np.zeros(n_rows * width + WIDTH, np.float32)
    start = -np.int64(spare.ctypes.data // 4) % WIDTH
    return spare[start : start + n_rows * width].reshape(n_rows, width)


@kernel
def add_product(left: Floats, right: Floats, out: Floats, is_transposed: bool) -> None:
    """`out += left @ right`, or with `left.T`. Spare rows and columns of `left` are ignored.

    Each sum runs in one order, so a row's result does not depend on its batch.
    """
    flat, last = left.reshape(left.size), len(out) - 1
    down, across = (1, left.shape[1]) if is_transposed else (left.shape[1], 1)
    step = np.uint64(across)
    for start in range(0, len(right), IDS_AT_ONCE):
        for row in range(0, len(out), 8):
            # Eight sums at once hide the latency of each. Rows past the last repeat it.
            at = np.uint64(row * down + start * across)
            o1, o2 = np.uint64(min(1, last - row) * down), np.uint64(min(2, last - row) * down)
            o3, o4 = np.uint64(min(3, last - row) * down), np.uint64(min(4, last - row) * down)
            o5, o6 = np.uint64(min(5, last - row) * down), np.uint64(min(6, last - row) * down)
            o7 = np.uint64(min(7, last - row) * down)
            for lane in range(0, out.shape[1], WIDTH):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
                i = at
                for inner in range(start, min(start + IDS_AT_ONCE, len(right))):
                    x = load(right, (inner, lane))
                    s0, s1 = fma(splat(flat[i]), x, s0), fma(splat(flat[i + o1]), x, s1)
                    s2, s3 = fma(splat(flat[i + o2]), x, s2), fma(splat(flat[i + o3]), x, s3)
                    s4, s5 = fma(splat(flat[i + o4]), x, s4), fma(splat(flat[i + o5]), x, s5)
                    s6, s7 = fma(splat(flat[i + o6]), x, s6), fma(splat(flat[i + o7]), x, s7)
                    i += step
                sums = (s0, s1, s2, s3, s4, s5, s6, s7)
                for place in range(8):
                    if row + place <= last:
                        add_to(out, (row + place, lane), sums[place])


@kernel
def clear(table: Floats) -> None:
    for place in range(0, table.size, WIDTH):
        store(table, place, splat(0))


@kernel
def cluster_shares(chances: Floats) -> Floats:
    """The mean of the rows."""
    shares, some = np.zeros(chances.shape[1]), np.zeros(WIDTH, np.float32)
    for lane in range(0, chances.shape[1], WIDTH):
        for start in range(0, len(chances), 1024):
            total = splat(0)
            for row in range(start, min(start + 1024, len(chances))):
                total += load(chances, (row, lane))
            store(some, 0, total)
            for place in range(WIDTH):
                shares[lane + place] += some[place] / len(chances)
    return shares


@kernel
def to_chances(scores: Floats, shares: Floats, k: int, amplified: bool) -> float:
    """Weigh log likelihoods by the k clusters' shares, in place. Returns the summed entropy.

    `amplified` stretches the faint preferences of a random start, which would otherwise fade to
    nothing. Scores past the first k must be zero.
    """
    width = scores.shape[1]
    priors, stretch = zeros(2, width), 1.0
    for cluster in range(width):
        priors[0, cluster] = math.log(shares[cluster] + 1e-9) if cluster < k else -1e30
        priors[1, cluster] = cluster < k
    if amplified:
        squares = 0.0
        for row in range(len(scores)):
            total, square = splat(0), splat(0)
            for lane in range(0, width, WIDTH):
                total += load(scores, (row, lane))
            mean = splat(lanes.total(total) / k)
            for lane in range(0, width, WIDTH):
                gap = (load(scores, (row, lane)) - mean) * load(priors, (1, lane))
                store(scores, (row, lane), gap)
                square = fma(gap, gap, square)
            squares += lanes.total(square)
        stretch = AMPLIFIED_SPREAD / (math.sqrt(squares / len(scores) / k) + 1e-20)
    for row in range(len(scores)):
        for lane in range(0, width, WIDTH):
            odds = fma(load(scores, (row, lane)), splat(stretch), load(priors, (0, lane)))
            store(scores, (row, lane), odds)
    return soften(scores)


@kernel
def soften(scores: Floats) -> float:
    """Turn each row of log odds into chances, in place. Returns the sum of the rows' entropies."""
    entropy, wholes = 0.0, 1.0
    width = scores.shape[1]
    for row in range(len(scores)):
        top = load(scores, (row, 0))
        for lane in range(WIDTH, width, WIDTH):
            top = lanes.maximum(top, load(scores, (row, lane)))
        top = splat(lanes.largest(top))
        odds, moment = splat(0), splat(0)
        for lane in range(0, width, WIDTH):
            gaps = load(scores, (row, lane)) - top
            # Flushing small odds keeps products of several chances clear of denormals.
            these = lanes.where_less(gaps, splat(-20), splat(0), lanes.exp(gaps))
            odds, moment = odds + these, lanes.fma(these, gaps, moment)
            store(scores, (row, lane), these)
        whole = lanes.total(odds)
        entropy, wholes = entropy - lanes.total(moment) / whole, wholes * whole
        if wholes > 1e300:
            entropy, wholes = entropy + math.log(wholes), 1.0
        for lane in range(0, width, WIDTH):
            store(scores, (row, lane), load(scores, (row, lane)) * splat(1 / whole))
    return entropy + math.log(wholes)


@kernel
def tilt(logs: Floats, levels: Floats, means: Floats) -> None:
    """Replace each row of log weights by the nearest distribution that has the given mean.

    That is the row times exp(slope * level). Newton's steps find the slope, inside a bracket.
    """
    chances = np.empty(len(levels))
    for row in range(len(logs)):
        slope, low, high = 0.0, -np.inf, np.inf
        for _ in range(60):
            top = -np.inf
            for level in range(len(levels)):
                chances[level] = logs[row, level] + slope * levels[level]
                top = max(top, chances[level])
            whole, excess, square = 0.0, 0.0, 0.0
            for level in range(len(levels)):
                chances[level] = math.exp(chances[level] - top)
                gap = levels[level] - means[row]
                whole += chances[level]
                excess += chances[level] * gap
                square += chances[level] * gap * gap
            excess /= whole
            if abs(excess) < 1e-6:
                break
            low, high = (low, slope) if excess > 0 else (slope, high)
            reach = 2 + abs(slope)
            step = excess / max(square / whole - excess * excess, 1e-12)
            slope -= min(max(step, -reach), reach)
            if not low < slope < high:
                slope = (low + high) / 2
        for level in range(len(levels)):
            logs[row, level] = chances[level] / whole
