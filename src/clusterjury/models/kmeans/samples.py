"""Small weighted samples that stand for a large cloud."""

import numpy as np

from clusterjury.models.kmeans.cloud import Cloud
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel


@kernel
def _find_rows(shares: Floats, targets: Floats, rows: Ints) -> None:
    """Where the running sum of `shares` passes each of the ascending `targets`."""
    row, so_far = 0, np.float64(shares[0])
    for place in range(len(targets)):
        while so_far <= targets[place] and row < len(shares) - 1:
            row += 1
            so_far += shares[row]
        rows[place] = row


@kernel
def _rate_rows(weights: Floats, labels: Floats, distances: Floats, masses: Floats) -> None:
    """Turn distances into sensitivities: half for a share of the inertia, half for a cluster's."""
    inertia = 1e-300
    for row in range(len(weights)):
        masses[np.uint64(labels[row])] += weights[row]
        inertia += weights[row] * distances[row]
    total = masses.sum()
    for cluster in range(len(masses)):
        masses[cluster] = total / len(masses) / masses[cluster] if masses[cluster] > 0 else 0
    for row in range(len(weights)):
        rating = masses[np.uint64(labels[row])] + distances[row] * (total / inertia)
        distances[row] = min(rating, 1e30)


class Sampler:
    """Draws rows by weight. Given centres, it favours small clusters and rows far from any.

    That is the sensitivity sampling of Langberg and Schulman.
    """

    def __init__(self, cloud: Cloud, rng: np.random.Generator, centres: Floats | None = None):
        self._cloud, self._rng, self._bias = cloud, rng, None
        self._shares = cloud.weights[: cloud.n_rows]
        if centres is not None:
            labels, self._bias = (part[: cloud.n_rows] for part in cloud.nearest(centres))
            _rate_rows(self._shares, labels, self._bias, np.zeros(len(centres)))
            self._shares = np.multiply(self._shares, self._bias, out=labels)
        self._total = self._shares.sum(dtype=float)

    def draw(self, size: int) -> Cloud:
        """One row from each of `size` equal strata."""
        cloud, bias, rows = self._cloud, self._bias, np.empty(size, np.int64)
        targets = (np.arange(size) + self._rng.random(size)) * (self._total / size)
        _find_rows(self._shares, targets, rows)
        weights = 1.0 if bias is None else bias[rows].min() / bias[rows]
        return type(cloud)(cloud.points.take(rows, 0), weights, cloud.frame)
