"""Number the clusters of one labeling afresh, and sum rows by it."""

from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.runtime.arrays import Floats, Ints


def without_gaps(labels: Ints) -> Ints:
    """Numbered from 0, in the same order. A label of -1 counts as a cluster, and comes first."""
    shifted = labels.astype(np.intp) + 1
    return (np.cumsum(np.bincount(shifted) > 0) - 1)[shifted]


def joined(labels: Ints, kept: int, absorbed: int) -> Ints:
    """With one cluster merged into another, and no gap left."""
    return without_gaps(np.where(labels == absorbed, kept, labels))


def by_size(labels: Ints, most: int) -> Ints:
    """Numbered by falling size, with the smallest clusters joined so as to leave `most`."""
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return np.minimum(ranks, most - 1).astype(np.int32)[labels]


def weighted_members(labels: Ints, weights: Floats, k: int | None = None) -> Any:
    """[cluster, row], sparse: multiplying by it gives each cluster's weighted sum of the rows."""
    shape = None if k is None else (k, len(labels))
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))), shape)
