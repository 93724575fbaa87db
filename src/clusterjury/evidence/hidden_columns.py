"""Do clusters found on some columns tell anything of the others (Krupka and Tishby)?"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterjury.criteria.partitions import mutual_information
from clusterjury.data.table import Table
from clusterjury.evidence.discrete import classes_of
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.seeds import derive, generator, in_proportion
from clusterjury.runtime.tasks import spread_map

_SHUFFLES = 10


@dataclass(frozen=True)
class HiddenColumns:
    """Bits that the cluster tells of a column, less what shuffled clusters seem to tell."""

    by_column: dict[str, float]
    """While the column was hidden from the clustering. A number is read as its quartile."""
    observed: float
    """The mean over the columns that were clustered on."""

    @property
    def hidden(self) -> float:
        """The mean over hidden columns. Near zero, the clusters say nothing of anything else."""
        return float(np.mean(list(self.by_column.values())))


def across_columns(
    table: Table, cluster: Callable[[Table, int], Ints], folds: int, seed: int
) -> HiddenColumns:
    """Hide each column once, along with the others of its fold."""
    classes = classes_of(table, table.weights, 4)
    names = generator(seed, "folds").permutation(sorted(classes)).tolist()
    folds = min(folds, len(names))
    # Shuffling whole rows, weights and all, would make common rows look informative.
    size = min(round(table.weights.sum()), 20 * table.n_rows + 1000)
    rows = in_proportion(table.weights, size, generator(seed, "observations"))

    def play(fold: int) -> dict[str, float]:
        hidden = names[fold::folds]
        labels = cluster(table.select(set(names) - set(hidden)), derive(seed, fold))[rows]
        shuffled = [generator(seed, fold, turn).permutation(labels) for turn in range(_SHUFFLES)]
        told = {}
        for name, column in classes.items():
            chance = np.mean([mutual_information(each, column[rows]) for each in shuffled])
            told[name] = float(mutual_information(labels, column[rows]) - chance) / math.log(2)
        return told

    played = spread_map(play, range(folds), "hiding columns")
    fold_of = {name: position % folds for position, name in enumerate(names)}
    seen = [
        told[name] for fold, told in enumerate(played) for name in names if fold_of[name] != fold
    ]
    return HiddenColumns(
        {name: played[fold_of[name]][name] for name in classes}, float(np.mean(seen))
    )
