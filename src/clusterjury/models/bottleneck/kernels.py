"""The move kernel that every bottleneck method shares.

With f(x) = x ln x, a labeling is worth the sum of f over its [column, cluster] table, plus a signed
sum of f over a few margins, such as the clusters' masses. Tables are padded to whole lanes.
"""

import numpy as np

from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, Lanes, fma, load, rough_log, splat, store

# f(t + x) - f(t) is x (1 + ln(t + c x)) for some c between 1/e and 1/2.
_MIDWAY = 0.385
_TINY = 1e-20
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float32)

Cells = tuple[Ints, Floats, np.uint64, np.uint64]
"""The columns and values of all rows, and where one row starts and stops among them."""


@helper
def _only(lane: int) -> Lanes:
    """One in that lane and zero in the others. A number that is no lane's gives all zeros."""
    gap = load(_LANE_NUMBERS, 0) - splat(lane)
    return lanes.maximum(splat(1.0) - gap * gap, splat(0.0))


@helper
def _next(draw: np.uint64) -> np.uint64:
    """Knuth's linear congruential generator. Use the high bits."""
    return draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@helper
def _growth(held: Lanes, added: Lanes) -> Lanes:
    """(f(held + added) - f(held)) / added, without the cancellation."""
    held = lanes.maximum(held, splat(_TINY))
    ratio = added / held
    series = fma(ratio, fma(ratio, splat(1 / 3), splat(-1 / 2)), splat(1.0))
    direct = lanes.log(splat(1.0) + ratio) / ratio
    return lanes.log(held + added) + lanes.where_less(ratio, splat(1 / 64), series, direct)


@helper
def _exact_gains(cells: Cells, table: Floats, own: int, scores: Floats) -> None:
    columns, values, start, stop = cells
    for lane in range(0, len(scores), WIDTH):
        mine, gain = _only(own - lane), splat(0.0)
        for entry in range(start, stop):
            value = splat(values[entry])
            held = load(table, (columns[entry], lane)) - mine * value
            gain = fma(value, _growth(held, value), gain)
        store(scores, lane, gain)


@helper
def _rough_gains(cells: Cells, table: Floats, own: int, scores: Floats) -> None:
    """The exact gains less the row's mass, to within a few hundredths of that mass."""
    columns, values, start, stop = cells
    width = len(scores)
    # Two sums at a time keep the arithmetic busy, and use both cache lines of a fetch.
    for lane in range(0, width - WIDTH, 2 * WIDTH):
        first = splat(_MIDWAY) - _only(own - lane)
        second = splat(_MIDWAY) - _only(own - lane - WIDTH)
        gain, next_gain = splat(0.0), splat(0.0)
        for entry in range(start, stop):
            value, cell = splat(values[entry]), np.int64(columns[entry]) * width + lane
            gain = fma(value, rough_log(fma(first, value, load(table, cell))), gain)
            midway = fma(second, value, load(table, cell + WIDTH))
            next_gain = fma(value, rough_log(midway), next_gain)
        store(scores, lane, gain)
        store(scores, lane + WIDTH, next_gain)
    if width % (2 * WIDTH):
        lane = width - WIDTH
        share, gain = splat(_MIDWAY) - _only(own - lane), splat(0.0)
        for entry in range(start, stop):
            value, cell = splat(values[entry]), np.int64(columns[entry]) * width + lane
            gain = fma(value, rough_log(fma(share, value, load(table, cell))), gain)
        store(scores, lane, gain)


@kernel
def tabulate(starts: Ints, columns: Ints, values: Floats, labels: Ints, table: Floats) -> None:
    """Add each row into its cluster's column of `table`. A label of -1 leaves the row out."""
    for row in range(len(labels)):
        label = labels[row]
        if label >= 0:
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                table[columns[entry], np.uint64(label)] += values[entry]


@kernel
def tally(margins: Floats, labels: Ints, k: int, totals: Floats) -> Ints:
    """Write the [margin, cluster] totals, and return how many rows each cluster has."""
    sums, members = np.zeros(totals.shape), np.zeros(k, np.int64)
    for row, label in enumerate(labels):
        if label >= 0:
            members[label] += 1
            for margin in range(len(totals)):
                sums[margin, label] += margins[row, margin]
    for margin in range(len(totals)):
        for cluster in range(k):
            totals[margin, cluster] = sums[margin, cluster]
    return members


@kernel
def shuffled(n_rows: int, seed: int) -> Ints:
    """All rows, in short runs of neighbours that let the processor read ahead."""
    run, draw = min(16, 1 + n_rows // 512), np.uint64(seed)
    firsts, order, place = np.arange(0, n_rows, run), np.empty(n_rows, np.int64), 0
    for left in range(len(firsts), 0, -1):
        draw = _next(draw)
        pick = (draw >> np.uint64(32)) * np.uint64(left) >> np.uint64(32)
        for row in range(firsts[pick], min(firsts[pick] + run, n_rows)):
            order[place] = row
            place += 1
        firsts[pick] = firsts[left - 1]
    return order


@kernel
def sweep(
    rows: tuple[Ints, Ints, Floats, Floats, Floats],
    state: tuple[Ints, Ints, Floats, Floats],
    order: Ints,
    noise: Floats,
    seed: int,
    temperature: float,
    exact: bool,
    gains: Floats,
) -> int:
    """Take each row of `order` out of its cluster and put it where it adds most; count the moves.

    The first margin is the row's mass, and gains are per unit of it. `noise` turns the best cluster
    into a draw at `temperature`; it holds a power of two of Gumbel draws, over twice the width.
    If `gains` has rows, each row's gains are written there and nothing moves.
    """
    starts, columns, values, margins, signs = rows
    labels, members, table, totals = state
    k, width = len(members), table.shape[1]
    scores, closed = np.empty(width, np.float32), np.zeros(width, np.float32)
    for cluster in range(k, width):
        closed[cluster] = -np.inf
    moves, draw = 0, np.uint64(seed)
    for place in range(len(order)):
        row = order[place]
        start, stop, old = np.uint64(starts[row]), np.uint64(starts[row + 1]), int(labels[row])
        if len(gains) == 0 and (start == stop or (old >= 0 and members[old] == 1)):
            continue
        draw = _next(draw)
        offset = np.int64(draw >> np.uint64(33)) & (len(noise) // 2 - 1)
        unit, top = splat(1 / max(margins[row, 0], _TINY)), splat(-np.inf)
        if exact:
            _exact_gains((columns, values, start, stop), table, old, scores)
        else:
            _rough_gains((columns, values, start, stop), table, old, scores)
        for lane in range(0, width, WIDTH):
            mine, gain = _only(old - lane), load(scores, lane)
            for margin in range(len(signs)):
                if margins[row, margin] > 0:
                    value = splat(margins[row, margin])
                    growth = _growth(load(totals, (margin, lane)) - mine * value, value)
                    gain = fma(value * splat(signs[margin]), growth, gain)
            gain = fma(gain, unit, load(closed, lane))
            gain = fma(splat(temperature), load(noise, offset + lane), gain)
            store(scores, lane, gain)
            top = lanes.maximum(top, gain)
        if len(gains):
            for cluster in range(k):
                gains[place, cluster] = scores[cluster]
            continue
        best = lanes.largest(top)
        # The margin keeps rounding from passing a row back and forth.
        if old >= 0 and not best > scores[old] + 1e-5:
            continue
        new = 0
        for lane in range(0, width, WIDTH):
            new = lane + lanes.first_not_less(load(scores, lane), splat(best))
            if new < lane + WIDTH:
                break
        new = min(new, k - 1)
        # Whole lanes are written, since a load stalls on a narrower store just before it.
        lane, last = new & -WIDTH, max(old, 0) & -WIDTH
        while True:
            change = _only(new - lane) - _only(old - lane)
            for entry in range(start, stop):
                cell = np.int64(columns[entry]) * width + lane
                store(table, cell, fma(change, splat(values[entry]), load(table, cell)))
            for margin in range(len(signs)):
                cell = margin * width + lane
                store(totals, cell, fma(change, splat(margins[row, margin]), load(totals, cell)))
            if lane == last:
                break
            lane = last
        if old >= 0:
            members[old] -= 1
        members[new] += 1
        labels[row] = new
        moves += 1
    return moves


@kernel
def merge_losses(table: Floats, totals: Floats, signs: Floats, first: int, last: int) -> Floats:
    """[cluster from first to last, any cluster]: the worth that joining the two would lose."""
    losses = np.zeros((last - first, table.shape[1]), np.float32)
    for line in range(len(table) + len(totals)):
        sums = table[line] if line < len(table) else totals[line - len(table)]
        sign = 1.0 if line < len(table) else signs[line - len(table)]
        for cluster in range(first, last):
            if sums[cluster] > 0:
                value = splat(sums[cluster])
                alone, weight = _growth(splat(0.0), value), splat(sign) * value
                for lane in range(0, len(sums), WIDTH):
                    lost = alone - _growth(load(sums, lane), value)
                    lanes.add_to(losses, (cluster - first, lane), weight * lost)
    return losses
