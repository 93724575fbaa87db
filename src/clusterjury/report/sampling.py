"""A few rows that stand for all of them."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator


def sample_rows(labels: Ints, size: int) -> Ints:
    """About `size` labelled rows, in input order. Small clusters get more than their share."""
    sizes = np.bincount(labels.astype(np.intp) + 1)
    n_labelled = len(labels) - sizes[0]
    if n_labelled <= size:
        return np.flatnonzero(labels >= 0)
    least = max(3, min(30, size // len(sizes)))
    chances = np.maximum(size / n_labelled, least / np.maximum(sizes, 1))
    chances = np.append(chances[1:], 0).astype(np.float32)
    return np.flatnonzero(generator(0, "report").random(len(labels), np.float32) < chances[labels])


def observations(table: Table, labels: Ints, size: int) -> tuple[Ints, Floats]:
    """About `size` labelled rows, repeated as often as they were seen, and each one's weight."""
    seen = np.ceil(table.frequencies) * ((labels >= 0) & (table.weights > 0))
    sizes = np.bincount(labels.clip(0), seen)
    least = size / len(sizes) / 10
    rates = np.maximum(size / sizes.sum(), least / sizes.clip(1)).clip(max=1)
    copies = seen * rates[labels] + generator(0, "report").random(len(labels))
    rows = np.repeat(np.arange(len(labels)), copies.astype(np.intp))
    return rows, table.weights[rows] / seen[rows] / rates[labels[rows]]


def best_of_each(scores: Floats, labels: Ints, k: int, count: int = 3) -> list[Ints]:
    """For each cluster, the positions of its highest scores."""
    order = np.lexsort((-scores, labels))
    starts = np.searchsorted(labels[order], np.arange(k + 1))
    return [order[starts[i] : starts[i + 1]][:count] for i in range(k)]
