"""The loops of alternating projections, and arithmetic on [id, cluster] tables."""

import math

import numpy as np

from clusterjury.criteria.multinomial import x_log_x
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, Lanes, add_to, fma, load, splat, store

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


# The loops of alternating projections, on any number of axes.
#
# `chances` stacks the axes' [id, cluster] tables, and `bounds` says where each axis starts. Seen
# from one axis, a table is [own cluster, level x cell of the other axes], the cells padded to whole
# lanes.

TOLERANCE = 3e-4
"""Sweeps stop once one lowers the objective by less than this share."""


@kernel
def tally(
    codes: Ints, levels: Ints, chances: Floats, bounds: Ints, shape: Ints, axis: int, sums: Floats
) -> None:
    """Add to `sums[id on the axis, level x cell]` the chances of each rating's cells."""
    own, n_cells = codes[axis], 1
    for other in range(len(shape)):
        n_cells *= 1 if other == axis else shape[other]
    width = -(-n_cells // WIDTH) * WIDTH
    if len(shape) == 2:
        partners, theirs = codes[1 - axis], chances[bounds[1 - axis] :]
        for lane in range(0, width, WIDTH):
            for line in range(len(own)):
                place = own[line], levels[line] * width + lane
                lanes.add_to(sums, place, load(theirs, (partners[line], lane)))
        return
    cells = zeros(1, width)[0]
    for line in range(len(own)):
        cells[0], filled = 1, 1
        for other in range(len(shape) - 1, -1, -1):
            if other != axis:
                for cluster in range(shape[other] - 1, -1, -1):
                    chance = chances[bounds[other] + codes[other, line], cluster]
                    for cell in range(np.uint64(filled)):
                        cells[np.uint64(cluster * filled) + cell] = chance * cells[cell]
                filled *= shape[other]
        for lane in range(0, width, WIDTH):
            lanes.add_to(sums, (own[line], levels[line] * width + lane), load(cells, lane))


@kernel
def price(table: Floats, prior: Floats, losses: Floats, costs: Floats) -> float:
    """Write the cost of one rating in each entry of the table, and return the cost of all.

    `losses` is [label, level]. With no labels, it is the log loss of each cell's histogram.
    """
    n_levels, total = len(prior), 0.0
    width, winners = table.shape[1] // n_levels, zeros(1, WIDTH)[0]
    for own in range(len(table)):
        for lane in range(0, width, WIDTH):
            whole, least, winner = splat(0), splat(np.inf), splat(0)
            for level in range(n_levels):
                whole += load(table, (own, level * width + lane)) + splat(prior[level])
            for label in range(len(losses)):
                loss = splat(0)
                for level in range(n_levels):
                    # A trace of the overall shares settles empty cells.
                    count = load(table, (own, level * width + lane)) + splat(1e-6 * prior[level])
                    loss = fma(count, splat(losses[label, level]), loss)
                winner = lanes.where_less(loss, least, splat(label), winner)
                least = lanes.minimum(loss, least)
            store(winners, 0, winner)
            for level in range(n_levels):
                at = level * width + lane
                count = load(table, (own, at))
                store(costs, (own, at), lanes.log(whole / (count + splat(prior[level]))))
                for place in range(WIDTH if len(losses) else 0):
                    costs[own, at + place] = losses[np.int64(winners[place]), level]
                total += lanes.total(count * load(costs, (own, at)))
    return total


@kernel
def reassign(sums: Floats, costs: Floats, shares: Floats, amplified: bool, out: Floats) -> float:
    """Write the best chances given the costs of cells, and return the sum of their entropies."""
    k, weights = len(costs), zeros(costs.shape[1], out.shape[1])
    for entry in range(costs.shape[1]):
        # Only the differences between clusters matter, and float32 keeps those better.
        for cluster in range(k):
            weights[entry, cluster] = costs[0, entry] - costs[cluster, entry]
    clear(out)
    add_product(sums, weights, out, False)
    return to_chances(out, shares, k, amplified)


@kernel
def project(
    codes: Ints,
    levels: Ints,
    chances: Floats,
    bounds: Ints,
    shape: Ints,
    prior: Floats,
    losses: Floats,
    sweeps: int,
    amplified: bool,
) -> tuple[Floats, float, float, bool]:
    """Returns the first axis's table, the information, the objective, and whether that settled."""
    n_cells, size = 1, 0
    for k in shape:
        n_cells *= k
    widths = np.zeros(len(shape), np.int64)
    for axis in range(len(shape)):
        widths[axis] = len(prior) * -(-n_cells // shape[axis] // WIDTH) * WIDTH
        size = max(size, widths[axis] * (bounds[axis + 1] - bounds[axis]))
    space, information, objective, step = zeros(1, size)[0], np.inf, np.inf, 0
    while True:
        axis = step % len(shape)
        own, k, width = chances[bounds[axis] : bounds[axis + 1]], shape[axis], widths[axis]
        sums = space[: len(own) * width].reshape(len(own), width)
        table, costs = zeros(k, width), zeros(k, width)
        clear(sums)
        tally(codes, levels, chances, bounds, shape, axis, sums)
        add_product(own, sums, table, True)
        cost = price(table, prior, losses, costs)
        if axis == 0:
            earlier, objective = objective, cost + information
            is_settled = not amplified and earlier - objective <= TOLERANCE * objective
            if step == sweeps * len(shape) or (step > len(shape) and is_settled):
                return table, information, objective, is_settled
            information = 0.0
        information -= reassign(sums, costs, cluster_shares(own), amplified, own)
        for share in cluster_shares(own):
            information -= len(own) * share * math.log(share + 1e-300)
        step += 1


@helper
def _log_gamma(x: Lanes) -> Lanes:
    """Up to a constant and a multiple of x, by Stirling's series at x + 1."""
    one = splat(1)
    return fma(x + splat(0.5), lanes.log(x + one), splat(1 / 12) / (x + one) - lanes.log(x))


@helper
def _code(table: Floats, one: int, other: int, share: float, prior: Floats) -> float:
    """Nats for the ratings of one cluster and a share of another's, up to a multiple of them."""
    width, total = table.shape[1] // len(prior), 0.0
    for lane in range(0, width, WIDTH):
        whole, nothing, nats = splat(0), splat(0), splat(0)
        for level in range(len(prior)):
            at, blank = level * width + lane, splat(prior[level])
            count = fma(load(table, (other, at)), splat(share), load(table, (one, at))) + blank
            whole, nothing = whole + count, nothing + blank
            nats += _log_gamma(blank) - _log_gamma(count)
        total += lanes.total(nats + _log_gamma(whole) - _log_gamma(nothing))
    return total


@kernel
def merge(table: Floats, chances: Floats, prior: Floats, fewest: int, most: int) -> int:
    """Join the clusters whose ratings differ least, down to `most` and on while the code shortens.

    `table` and `chances` are those of one axis, and are updated. Returns the clusters left.
    """
    k, n = len(table), len(chances)
    alone = np.zeros(k)
    while k > fewest:
        kept, gone, least = 0, 1, np.inf
        for one in range(k):
            alone[one] = _code(table, one, one, 0.0, prior)
            for other in range(one):
                lost = _code(table, one, other, 1.0, prior) - alone[one] - alone[other]
                if lost < least:
                    kept, gone, least = other, one, lost
        first, second, saved = 0.0, 0.0, math.log(n) / 2
        for row in range(n):
            a, b = chances[row, kept], chances[row, gone]
            first, second = first + a / n, second + b / n
            if a > 1e-4 and b > 1e-4:
                saved -= (a + b) * math.log(a + b) - x_log_x(a) - x_log_x(b)
        saved += n * (-x_log_x(first) - x_log_x(second) + x_log_x(first + second))
        if k <= most and least > saved:
            break
        k -= 1
        for entry in range(table.shape[1]):
            table[kept, entry] += table[gone, entry]
            table[gone, entry] = table[k, entry]
        for row in range(n):
            chances[row, kept] += chances[row, gone]
            chances[row, gone], chances[row, k] = chances[row, k], 0
    return k
