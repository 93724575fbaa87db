"""The loops of alternating projections, on any number of axes.

`chances` stacks the axes' [id, cluster] tables, and `bounds` says where each axis starts. Seen from
one axis, a table is [own cluster, level x cell of the other axes], the cells padded to whole lanes.
"""

import math

import numpy as np

from clusterjury.criteria.multinomial import x_log_x
from clusterjury.models.grid.kernels import (
    add_product,
    clear,
    cluster_shares,
    to_chances,
    zeros,
)
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, Lanes, fma, load, splat, store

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
