"""The loops over ratings and ids. Arrays of clusters are float32, padded to whole lanes."""

import math

import numpy as np

from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, load, splat, store

LAYER_CLUSTERS = 2 * WIDTH


@kernel
def tally(own: Ints, other: Ints, levels: Ints, memberships: Floats, sums: Floats) -> None:
    """Add the clusters of each rating's other id to `sums[own id, level]`."""
    for lane in range(0, memberships.shape[1], WIDTH):
        for line in range(len(own)):
            chances = load(memberships, (other[line], lane))
            lanes.add_to(sums, (own[line], levels[line], lane), chances)


@kernel
def soften(scores: Floats) -> float:
    """Turn each row of log odds into chances, in place. Returns the sum of the rows' entropies."""
    entropy = 0.0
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
        entropy += math.log(whole) - lanes.total(moment) / whole
        for lane in range(0, width, WIDTH):
            store(scores, (row, lane), load(scores, (row, lane)) * splat(1 / whole))
    return entropy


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
            low_sum, high_sum = lanes.fma(first, value, low_sum), lanes.fma(second, value, high_sum)
            line += 1
        lanes.add_to(sums, (row, 0), low)
        lanes.add_to(sums, (row, WIDTH), high)
        lanes.add_to(sums, (row, 2 * WIDTH), low_sum)
        lanes.add_to(sums, (row, 3 * WIDTH), high_sum)


@kernel
def score_layer(
    sums: Floats,
    means: Floats,
    company: Floats,
    settings: Floats,
    scores: Floats,
    offsets: Floats,
) -> None:
    """For each id and cluster, the log odds of joining it and the offset that the id would take.

    `means` and `company` are [other cluster, own cluster]: each cell's mean, and the log share of
    the own cluster's ratings that fall there. `settings` holds beta, the weight of company, the
    number of ratings at which that weight halves, and the ridge on offsets.
    """
    beta, weight, halving, ridge = settings[0], settings[1], settings[2], settings[3]
    for row in range(len(sums)):
        count = lanes.total(load(sums, (row, 0)) + load(sums, (row, WIDTH)))
        value = lanes.total(load(sums, (row, 2 * WIDTH)) + load(sums, (row, 3 * WIDTH)))
        for lane in range(0, LAYER_CLUSTERS, WIDTH):
            expected, squares, products, kinship = splat(0), splat(0), splat(0), splat(0)
            for cluster in range(LAYER_CLUSTERS):
                mean, seen = load(means, (cluster, lane)), splat(sums[row, cluster])
                expected = lanes.fma(seen, mean, expected)
                squares = lanes.fma(seen * mean, mean, squares)
                products = lanes.fma(splat(sums[row, LAYER_CLUSTERS + cluster]), mean, products)
                kinship = lanes.fma(seen, load(company, (cluster, lane)), kinship)
            left = splat(value) - expected
            offset = left * splat(1 / (count + ridge))
            saved = products + products - squares + left * offset
            pull = splat(weight * halving / (count + halving))
            store(scores, (row, lane), lanes.fma(saved, splat(beta), kinship * pull))
            store(offsets, (row, lane), offset)


@kernel
def add_products(first: Ints, second: Ints, left: Floats, right: Floats, out: Floats) -> None:
    """Add the dot product of `left[first]` and `right[second]` to each entry of `out`."""
    for line in range(len(out)):
        low = load(left, (first[line], 0)) * load(right, (second[line], 0))
        high = load(left, (first[line], WIDTH))
        out[line] += lanes.total(lanes.fma(high, load(right, (second[line], WIDTH)), low))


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
