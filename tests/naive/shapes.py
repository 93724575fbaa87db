"""Slow, obvious versions of the kernels behind clusters of any shape."""

import math

import numpy as np


def valley_strength(values, widths):
    values, best = np.asarray(values), 0.0
    for width in widths:
        for start in values:
            inside = np.sum((values > start) & (values < start + width))
            before = [
                np.sum((values > end - width) & (values <= end)) for end in values if end <= start
            ]
            after = [
                np.sum((values >= x) & (values < x + width)) for x in values if x >= start + width
            ]
            beside = min(max(before), max(after, default=0))
            if beside > inside:
                both = beside + inside
                ratio = sum(
                    count * math.log(2 * count / both) for count in (inside, beside) if count
                )
                best = max(best, ratio + math.log(both / len(values)))
    return best


def distances(points, others):
    return np.sqrt(np.nansum((points[:, None] - others) ** 2, axis=2))


def connected_parts(neighbours):
    """Each point's connected part of the neighbour graph."""
    labels = np.arange(len(neighbours.indices))
    for point, others in enumerate(neighbours.indices):
        labels[np.isin(labels, labels[others])] = labels[point]
    return labels
