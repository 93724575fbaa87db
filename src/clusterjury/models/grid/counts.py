"""Co-clustering of a table of counts: a hard grid, and the chance that it gives each pair."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax, xlogy

from clusterjury.criteria.bounds import Guarantee, betting_bound, density_radii, density_slack
from clusterjury.criteria.labels import joined
from clusterjury.criteria.partitions import entropy, table_information
from clusterjury.criteria.plateau import most_lasting
from clusterjury.models.bottleneck.coclustering import cocluster, improve_both
from clusterjury.models.bottleneck.moves import membership
from clusterjury.models.cells import cell_totals
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import spread_map

# Choose a hard grid for a table of counts, by information kept against the cost of the labels.

WIDEST = 24
"""The most clusters of a side whose number is left open."""

Labels = Sequence[Ints]


def _gain(counts: Matrix, labels: Labels) -> float:
    """Nats that the grid saves on the counts."""
    cells = cell_totals(counts, *labels)
    n, (height, width) = cells.sum(), cells.shape
    shared = table_information(cells)
    return n * shared - (height - 1) * (width - 1) / 2 * math.log1p(2 * math.pi * n / cells.size)


def _cost(side: Ints) -> float:
    """Nats for the labels of one side."""
    return len(side) * entropy(np.bincount(side)) + int(side.max()) / 2 * math.log(len(side))


def _saving(counts: Matrix, labels: Labels) -> float:
    return _gain(counts, labels) - sum(map(_cost, labels))


def _cheapest_merge(cells: Floats, sizes: Ints) -> tuple[float, int, int]:
    """The two rows of cells that lose the least information for each nat of labels saved."""

    def length(table: Floats) -> Floats:
        return xlogy(table.sum(axis=1), table.sum(axis=1)) - xlogy(table, table).sum(axis=1)

    first, second = np.triu_indices(len(cells), 1)
    lost = length(cells[first] + cells[second]) - length(cells)[first] - length(cells)[second]
    prices = lost / length(np.column_stack([sizes[first], sizes[second]]))
    pair = prices.argmin()
    return float(prices[pair]), int(first[pair]), int(second[pair])


def _merging_path(counts: Matrix, start: Labels, fewest: Sequence[int], seed: int) -> list[Labels]:
    """From `start` down to the fewest clusters allowed, one merge at a time."""
    rng, path = generator(seed, "merging"), [start]
    while True:
        labels, cells = list(path[-1]), cell_totals(counts, *path[-1])
        merges = [
            (*_cheapest_merge(table, np.bincount(labels[side])), side)
            for side, table in enumerate((cells, cells.T))
            if len(table) > fewest[side]
        ]
        if not merges:
            return path
        _, kept, gone, side = min(merges)
        labels[side] = joined(labels[side], kept, gone)
        path.append(improve_both(counts, labels[0], labels[1], rng, rounds=2))


def _descend(counts: Matrix, allowed: Sequence[range], seed: int) -> Labels:
    """Merge to the shortest code, then the rows to their most lasting level, then the columns."""

    def shortest(path: list[Labels]) -> Labels:
        return max(path, key=partial(_saving, counts))

    rows, columns = allowed
    start = cocluster(counts, rows[-1], columns[-1], generator(seed, "widest"))
    labels = shortest(_merging_path(counts, start, (rows[0], columns[0]), seed))
    path = _merging_path(counts, labels, (rows[0], columns[-1]), seed)
    options = [(int(step[0].max()) + 1, _gain(counts, step), _cost(step[0])) for step in path]
    labels = path[most_lasting(options, rows[-1])]
    return shortest(_merging_path(counts, labels, (rows[-1], columns[0]), seed))


def choose_grid(counts: Matrix, allowed: Sequence[range | None], repeats: int, seed: int) -> Labels:
    """Labels for all rows and columns. Empty ones join the first cluster."""
    used = [np.flatnonzero(counts.sum(axis=axis)) for axis in (1, 0)]
    core = counts[used[0]][:, used[1]]
    if (core.data % 1).any():  # Weights have no unit, so a typical one is taken as one count.
        core = core / np.median(core.data)
    limits = []
    for ks, size in zip(allowed, core.shape, strict=True):
        ks = ks or range(1, WIDEST + 1)
        limits.append(range(min(ks[0], size), min(ks[-1], size) + 1))
    chosen = _descend(core, limits, seed)
    k, k_columns = [int(side.max()) + 1 for side in chosen]
    rivals = spread_map(
        lambda start: cocluster(core, k, k_columns, generator(seed, start)), range(repeats)
    )
    best = max([chosen, *rivals], key=partial(_saving, core))
    labels = [np.zeros(size, np.int32) for size in counts.shape]
    for side in (0, 1):
        labels[side][used[side]] = best[side]
    return labels


def place_counts(counts: Matrix, labels: Labels, seed: int) -> list[tuple[Ints, Floats]]:
    """For each side, the labels once more counts have had their say, and each label's chance."""
    labels = improve_both(counts, labels[0], labels[1], generator(seed, "placing"), rounds=3)
    cells, placed = cell_totals(counts, *labels) + 0.5, []
    for side, (matrix, table) in enumerate(((counts, cells), (counts.T, cells.T))):
        pooled = matrix @ membership(labels[1 - side])
        odds = pooled @ np.log(table / table.sum(axis=1, keepdims=True)).T
        chances = softmax(odds + np.log(np.bincount(labels[side])), axis=1)
        placed.append((labels[side], chances[np.arange(len(chances)), labels[side]]))
    return placed


# The chance of each pair in a table of counts, from a hard grid of row and column clusters.

MOST_HELD_OUT = 200_000


@stored("density")
class Density:
    """p(x, y) = p(cell) p(x | its cluster) p(y | its cluster). An unknown id comes last."""

    labels: tuple[Ints, ...]
    margins: tuple[Floats, ...]
    lifts: Floats
    """Each cell's chance over the product of its clusters' chances."""
    total: float
    guarantee: Guarantee | None = None
    published_bound: float | None = None
    """On the log loss of the same grid with the heavier smoothing of Seldin and Tishby."""

    def __post_init__(self) -> None:
        for labels, margin, k in zip(self.labels, self.margins, self.lifts.shape, strict=True):
            if labels.shape != margin.shape or labels.max() >= k:
                raise ValueError("the parts of a density do not match")

    @classmethod
    def of(cls, counts: Matrix, labels: Sequence[Ints], radii: Sequence[float] = ()) -> Self:
        """Each table gets half a count in every entry, or its radius spread evenly."""
        tables = [cell_totals(counts, *labels), counts.sum(axis=1), counts.sum(axis=0)]
        n = float(counts.sum())
        radii = radii or [table.size / 2 / n for table in tables]
        cells, *margins = (
            (table / n + radius / table.size) / (1 + radius)
            for table, radius in zip(tables, radii, strict=True)
        )
        lifts = cells / np.outer(*map(np.bincount, labels, margins))
        return cls(
            tuple(np.append(side, side.max() + 1) for side in labels),
            tuple(np.append(margin, margin.min()) for margin in margins),
            np.pad(lifts, (0, 1), constant_values=1),
            n,
        )

    def proba(self, places: Sequence[Ints]) -> Floats:
        """The chance that the next observation is each pair."""
        rows, columns = places
        lifts = self.lifts[self.labels[0][rows], self.labels[1][columns]]
        return self.margins[0][rows] * self.margins[1][columns] * lifts

    def predict(self, places: Sequence[Ints]) -> Floats:
        """The expected count of each pair in a table as large as the fitted one."""
        return self.total * self.proba(places)

    def certified(self, fitted: Matrix, held: Sequence[Ints], delta: float) -> Self:
        """`held` has the rows and columns of observations left out of `fitted`, in random order."""
        trivial = math.log(math.prod(fitted.shape))
        bound, observed, baseline, published = math.inf, None, None, None
        if len(held[0]):
            logs = [np.log(part) for part in (*self.margins, self.lifts)]
            least, most = max(0, -sum(map(np.max, logs))), -sum(map(np.min, logs)) + 1e-9
            losses = -np.log(self.proba(held))
            bound = least + (most - least) * betting_bound((losses - least) / (most - least), delta)
            observed = float(losses.mean())
            baseline = -float(np.mean(logs[0][held[0]] + logs[1][held[1]]))
            published = published_bound(fitted, [side[:-1] for side in self.labels], delta)[0]
        guarantee = Guarantee(
            "log loss in nats of predict_proba() on a new observation",
            float(bound),
            delta,
            observed,
            baseline,
            trivial,
            float(len(held[0])),
            method="a betting bound on held-out observations, which the grid was never fitted to",
            assumptions="Each unit of a count is an independent draw from one distribution over "
            "the table's rows and columns. Repeats of a word in one document are not.",
        )
        return replace(
            self, total=self.total + len(held[0]), guarantee=guarantee, published_bound=published
        )


def published_bound(counts: Matrix, labels: Sequence[Ints], delta: float) -> tuple[float, Density]:
    """Seldin and Tishby's bound on the expected log loss, and the density that it speaks of."""
    cells = cell_totals(counts, *labels)
    informations = [entropy(np.bincount(side)) for side in labels]
    radii = density_radii(float(counts.sum()), counts.shape, cells.shape, informations, delta)
    shared = table_information(cells)
    seen = entropy(counts.sum(axis=1)) + entropy(counts.sum(axis=0)) - shared
    return seen + density_slack(radii, counts.shape, cells.size), Density.of(counts, labels, radii)


def hold_out(counts: Matrix, rng: np.random.Generator) -> tuple[Matrix, tuple[Ints, Ints]]:
    """The counts less some of their units, and those units' rows and columns in random order.

    Values that are not whole numbers are no observations, so none are held out.
    """
    cells, n = counts.tocoo(), float(counts.sum())
    size = min(int(n // 10), round(30 * math.sqrt(n)), MOST_HELD_OUT)
    drawn = np.zeros(0, int)
    if n < 2**53 and (cells.data % 1 == 0).all():
        drawn = np.searchsorted(
            cells.data.cumsum(), rng.choice(int(n), size, replace=False), "right"
        )
    left = cells.data - np.bincount(drawn, minlength=cells.nnz)
    rest = sparse.csr_array((left, cells.coords), counts.shape)
    rest.eliminate_zeros()
    return rest, (cells.row[drawn], cells.col[drawn])
