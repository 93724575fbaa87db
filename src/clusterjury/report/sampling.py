"""A few rows that stand for all of them."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints


def sample_rows(labels: Ints, size: int) -> Ints:
    """About `size` labelled rows, in input order. Small clusters get more than their share."""
    sizes = np.bincount(labels.astype(np.intp) + 1)
    n_labelled = len(labels) - sizes[0]
    if n_labelled <= size:
        return np.flatnonzero(labels >= 0)
    least = max(3, min(30, size // len(sizes)))
    chances = np.maximum(size / n_labelled, least / np.maximum(sizes, 1))
    chances = np.append(chances[1:], 0).astype(np.float32)
    return np.flatnonzero(
        np.random.default_rng(0).random(len(labels), np.float32) < chances[labels]
    )


def best_of_each(scores: Floats, labels: Ints, k: int, count: int = 3) -> list[Ints]:
    """For each cluster, the positions of its highest scores."""
    order = np.lexsort((-scores, labels))
    starts = np.searchsorted(labels[order], np.arange(k + 1))
    return [order[starts[i] : starts[i + 1]][:count] for i in range(k)]
