"""A table in the form that the kernels read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.mixture.encoding import Encoding, Events, Levels, column_of
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import row_blocks

SIZE, ENTROPY, FIRST_LEVEL = range(3)
FARTHEST = 1e9  # Standard deviations. Squares of these still fit in float32.


@dataclass(frozen=True, eq=False)
class Layout:
    """The entries that describe a component, in order.

    Its size; the entropy of its rows' memberships; for each coded column its levels and then a
    slot for gaps; and for the Gaussian columns their observed weights, sums, and sums of squares
    (or, if full, the lower triangle of products).
    """

    encoding: Encoding
    starts: Ints
    """Where each coded column begins, and then where the Gaussian entries do."""
    values: Floats
    """The number that each level of a Poisson column stands for."""

    @cached_property
    def d(self) -> int:
        return len(self.encoding.measures)

    @cached_property
    def n_coded(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def arities(self) -> Ints:
        return np.diff(self.starts) - 1

    @cached_property
    def levels(self) -> Ints:
        """The entries of all levels, without the slots for gaps."""
        return np.setdiff1d(np.arange(FIRST_LEVEL, self.starts[-1]), self.starts[1:] - 1)

    @cached_property
    def ordered(self) -> Bools:
        """The coded columns in which a shift differs from a free change."""
        marks = [isinstance(each, Levels) and each.ordered for each in self.encoding.coded]
        return np.array(marks, bool) & (self.arities > 2)

    @cached_property
    def powers(self) -> Floats:
        return np.array(
            [self.encoding.powers.get(name, 1.0) for name in self.encoding.names], float
        )

    @cached_property
    def steps(self) -> Floats:
        return np.array([measure.step for measure in self.encoding.measures])

    @cached_property
    def floors(self) -> Floats:
        """The variances at which one recorded value would hold all of a component's mass."""
        return self.steps**2 / (2 * np.pi)

    @cached_property
    def triangle(self) -> Ints:
        """[i, j]: the offset of a product among the second moments."""
        i, j = np.indices((self.d, self.d))
        return np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)

    def entries(self, full: bool) -> int:
        return int(self.starts[-1]) + 2 * self.d + (self.d * (self.d + 1) // 2 if full else self.d)

    def gaussian(self, array: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the three Gaussian parts of an [entry, ...] array."""
        seen, d = self.starts[-1], self.d
        return array[seen : seen + d], array[seen + d : seen + 2 * d], array[seen + 2 * d :]

    def by_column(self, per_level: Floats) -> Floats:
        """Sum an array over `levels` within each coded column."""
        if not self.n_coded:
            return per_level
        return np.add.reduceat(per_level, np.cumsum(self.arities) - self.arities)


@dataclass(frozen=True, eq=False)
class Design:
    layout: Layout
    slots: Ints
    """[row, coded column]: the entry of the row's level, as int32."""
    numbers: Floats
    """[row, Gaussian column]: standardized, as float32."""
    weights: Floats

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @cached_property
    def size(self) -> float:
        return float(self.weights.sum())

    def take(self, rows: Ints | slice) -> "Design":
        return Design(self.layout, self.slots[rows], self.numbers[rows], self.weights[rows])

    def reweighted(self, weights: Floats) -> "Design":
        """Under new weights, without the rows that have none."""
        return replace(self, weights=np.asarray(weights, float)).take(np.flatnonzero(weights))

    def thinned(self, share: float, rng: np.random.Generator) -> "Design":
        """As if each observation had been kept with this chance."""
        whole = np.floor(self.weights)
        kept = rng.binomial(whole.astype(np.int64), share)
        return self.reweighted(kept + (self.weights - whole) * (rng.random(self.n_rows) < share))

    def sample(self, n_rows: int, rng: np.random.Generator) -> "Design":
        """Thinned to about `n_rows` distinct rows, or more where most rows are repeated."""
        return self if self.n_rows <= n_rows else self.thinned(n_rows / self.n_rows, rng)


def _count_levels(table: Table, name: str) -> tuple[Floats, Ints]:
    column = next(column for column in table.schema.numeric if column.name == name)
    values = column.counts(column_of(table, name))
    seen = np.unique(values[~np.isnan(values)])
    return seen, np.searchsorted(seen, values)


def design_of(table: Table, encoding: Encoding) -> Design:
    """Encode a table. Only the levels of Poisson columns depend on the rows at hand."""
    counts = {
        feature.name: _count_levels(table, feature.name)
        for feature in encoding.coded
        if isinstance(feature, Events)
    }
    values = [
        np.append(counts[each.name][0] if isinstance(each, Events) else np.zeros(each.arity), 0.0)
        for each in encoding.coded
    ]
    starts = np.cumsum([FIRST_LEVEL, *map(len, values)], dtype=np.int64)
    slots = np.empty((table.n_rows, len(encoding.coded)), np.int32)
    numbers = np.empty((table.n_rows, len(encoding.measures)), np.float32)

    for rows in row_blocks(table.n_rows, 16_384):
        block = table.take(rows)
        for index, feature in enumerate(encoding.coded):
            codes = (
                feature.read(block)
                if isinstance(feature, Levels)
                else counts[feature.name][1][rows]
            )
            slots[rows, index] = codes + starts[index]
        for index, measure in enumerate(encoding.measures):
            standard = (
                measure.warp(column_of(block, measure.name)) - measure.centre
            ) / measure.scale
            numbers[rows, index] = standard.clip(-FARTHEST, FARTHEST, out=standard)
    layout = Layout(encoding, starts, np.concatenate([np.zeros(FIRST_LEVEL), *values]))
    return Design(layout, slots, numbers, np.array(table.weights, float))


def log_jacobian(table: Table, encoding: Encoding) -> Floats:
    """What turns each row's log density into one over the user's own units."""
    slopes = (measure.log_slope(column_of(table, measure.name)) for measure in encoding.measures)
    return sum(slopes, np.zeros(table.n_rows))
