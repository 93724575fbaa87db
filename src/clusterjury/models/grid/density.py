"""The chance of each pair in a table of counts, from a hard grid of row and column clusters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.criteria.betting import betting_bound
from clusterjury.criteria.grid_bounds import density_radii, density_slack
from clusterjury.criteria.guarantee import Guarantee
from clusterjury.criteria.partitions import entropy, table_information
from clusterjury.models.cells import cell_totals
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.stored import stored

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
