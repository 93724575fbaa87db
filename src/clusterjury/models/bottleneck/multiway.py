"""Multi-way distributional clustering (Bekkerman, El-Yaniv and McCallum).

Several variables, such as documents, words and authors, are clustered at once so as to raise the
sum of I(cluster; cluster) over the pairs that have a table. The first variable's clusters are
merged step by step while those of the others are split.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from clusterjury.models.bottleneck.annealing import anneal
from clusterjury.models.bottleneck.merging import merged_by_loss
from clusterjury.models.bottleneck.moves import Partition, filled, membership
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Ints, Matrix
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map

_TRIES = 4
"""At each split."""
_HALVINGS = 3
"""The first variable starts this many halvings above its k. Singletons would cost n squared."""


def multiway(tables: Mapping[tuple[int, int], Matrix], ks: Sequence[int], seed: int) -> list[Ints]:
    """The labels of each variable. `tables[u, v]` counts the values of u against those of v."""
    links: list[dict[int, Matrix]] = [{} for _ in ks]
    for (first, second), table in tables.items():
        links[first][second] = sparse.csr_array(table / table.sum())
        links[second][first] = sparse.csr_array(links[first][second].T)
    sizes = [next(iter(linked.values())).shape[0] for linked in links]
    labels = [np.zeros(size, int) for size in sizes]
    rng, start = generator(seed, "start"), min(sizes[0], ks[0] << _HALVINGS)
    labels[0] = anneal(Rows.of(*links[0].values()), start, rng, 8).labels

    def rows_of(variable: int) -> Rows:
        views = (table @ membership(labels[other]) for other, table in links[variable].items())
        return Rows.of(*views)

    for left in reversed(range(_HALVINGS)):
        for variable in range(1, len(ks)):
            wanted = min(ks[variable], max(2, -(-ks[variable] >> max(0, left - 1))))
            while (k := int(labels[variable].max()) + 1) < wanted:
                split = partial(_split, rows_of(variable), labels[variable], min(2 * k, wanted))
                rngs = [generator(seed, variable, k, attempt) for attempt in range(_TRIES)]
                labels[variable] = max(parallel_map(split, rngs), key=Partition.worth).labels
        rows, k = rows_of(0), min(start, ks[0] << left)
        merged = merged_by_loss(Partition(rows, labels[0], int(labels[0].max()) + 1), k)
        labels[0] = Partition(rows, merged, k).settle(rng, 2, exact=True).labels
    for variable in [*range(1, len(ks)), 0] * 4:
        partition = Partition(rows_of(variable), labels[variable], ks[variable])
        labels[variable] = partition.settle(rng, 2, exact=True).labels
    return labels


def _split(rows: Rows, labels: Ints, k: int, rng: np.random.Generator) -> Partition:
    """Cut the largest clusters into random halves until there are k, then correct."""
    return Partition(rows, filled(labels, k, rng), k).settle(rng, 3, exact=True)
