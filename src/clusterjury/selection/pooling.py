"""From the chances of components to each row's cluster, in one pass."""

from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Bools, Floats, Ints, for_kernel
from clusterjury.runtime.jit import kernel


class Choices(NamedTuple):
    labels: Ints
    confidence: Floats
    tied: Bools
    """Where another cluster is as likely, so that the one with the lower number won."""


def choose(chances: Floats, groups: Ints) -> Choices:
    """`groups` holds the cluster of each column of the [row, component] `chances`."""
    if chances.shape[1:] != groups.shape or groups.min() < 0:
        raise ValueError("the groups do not match the components")
    found = Choices(*(np.empty(len(chances), kind) for kind in (np.int64, np.float32, bool)))
    _choose(for_kernel(chances), groups.astype(np.int64), np.zeros(groups.max() + 1), *found)
    return found


@kernel
def _choose(
    chances: Floats, groups: Ints, pooled: Floats, labels: Ints, confidence: Floats, tied: Bools
) -> None:
    for row in range(len(chances)):
        for component in range(len(groups)):
            pooled[groups[component]] += chances[row, component]
        best, most, second, total = 0, -1.0, -1.0, 0.0
        for cluster in range(len(pooled)):
            chance, pooled[cluster] = pooled[cluster], 0.0
            best = cluster if chance > most else best
            second = max(second, min(chance, most))
            most, total = max(most, chance), total + chance
        labels[row], confidence[row], tied[row] = best, most / total, second == most
