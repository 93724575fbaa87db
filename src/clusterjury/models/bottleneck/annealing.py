"""Cold starts. Rows move by chance at first, and more and more by gain as the clusters form."""

import numpy as np

from clusterjury.models.bottleneck.moves import Partition, random_labels
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Ints

_PROBES = 512
_MOST_MELTED = 16


def spaced(n_rows: int, most: int) -> Ints:
    """At most `most` rows, evenly spaced."""
    return np.arange(0, n_rows, -(-n_rows // most))


def melting_point(partition: Partition) -> float:
    """About the temperature above which the clusters dissolve, by the mean-field Potts model."""
    rows, k = spaced(partition.rows.n_rows, _PROBES), partition.k
    gains, masses = partition.gains(rows).T.copy(), partition.rows.masses[rows]
    lead = (gains.max(axis=0) * k - gains.sum(axis=0)) / max(k - 1, 1)
    return float(lead @ masses / max(masses.sum(), 1e-30) / (2 * max(1.0, np.log(k))))


def _falling(first: float, ratio: float, steps: int) -> list[float]:
    """From `first` to `ratio` times that, by a constant factor."""
    return [first * ratio ** (step / max(steps - 1, 1)) for step in range(steps)]


def anneal(rows: Rows, k: int, rng: np.random.Generator, sweeps: int = 12) -> Partition:
    """Cool a random labeling: quickly until clusters begin to form, then over `sweeps` sweeps."""
    trial = Partition(rows, random_labels(rows.n_rows, k, rng), k).settle(rng, 2)
    temperature = melting_point(trial)
    del trial  # Its table can be large.
    partition = Partition(rows, random_labels(rows.n_rows, k, rng), k)
    for _ in range(_MOST_MELTED):
        temperature *= 0.88
        if partition.sweep(rng, temperature) < 0.9 * (1 - 1 / k):
            break
    return partition.cool(rng, _falling(temperature, 0.4, sweeps)).settle(rng, 2)


def reheat(
    partition: Partition, rng: np.random.Generator, sweeps: int, top: float = 0.4
) -> Partition:
    """Loosen the doubtful rows, at `top` of the melting point, and let them settle again."""
    temperatures = _falling(top * melting_point(partition), 0.15 / top, sweeps)
    return partition.cool(rng, temperatures).settle(rng, 2)
