"""A table in the form that the kernels read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterjury.data.dataset import BLOCK
from clusterjury.data.table import Table
from clusterjury.models.mixture.encoding import (
    Encoding,
    Events,
    Levels,
    column_of,
    places_in,
    plain_encoding,
)
from clusterjury.runtime.arrays import Bools, Floats, Ints, for_kernel
from clusterjury.runtime.rescaling import rescaled
from clusterjury.runtime.tasks import row_blocks

# Where each statistic of a component lies in its column of an [entry, component] array.

SIZE, ENTROPY, FIRST_LEVEL = range(3)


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
    def seen(self) -> int:
        """Where the Gaussian entries begin."""
        return int(self.starts[-1])

    @cached_property
    def arities(self) -> Ints:
        return np.diff(self.starts) - 1

    @cached_property
    def levels(self) -> Ints:
        """The entries of all levels, without the slots for gaps."""
        return np.delete(np.arange(FIRST_LEVEL, self.seen), self.starts[1:] - 1 - FIRST_LEVEL)

    @cached_property
    def ordered(self) -> Bools:
        """The coded columns in which a shift differs from a free change."""
        marks = [isinstance(each, Levels) and each.ordered for each in self.encoding.coded]
        return np.array(marks, bool) & (self.arities > 2)

    @cached_property
    def powers(self) -> Floats:
        given, names = self.encoding.powers, self.encoding.names
        return np.array([given.get(name, 1.0) for name in names]) if given else np.ones(len(names))

    @cached_property
    def steps(self) -> Floats:
        return np.array([measure.step for measure in self.encoding.measures])

    @cached_property
    def log_steps(self) -> Floats:
        return np.log(self.steps)

    @cached_property
    def floors(self) -> Floats:
        """The variances at which one recorded value would hold all of a component's mass."""
        return self.steps**2 / (2 * np.pi)

    @cached_property
    def triangle(self) -> Ints:
        """[i, j]: the offset of a product among the second moments."""
        i, j = np.indices((self.d, self.d))
        return np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)

    def squares(self, full: bool) -> Ints:
        """The offset of each column's own square among the second moments."""
        columns = np.arange(self.d)
        return columns * (columns + 3) // 2 if full else columns

    def entries(self, full: bool) -> int:
        return self.seen + 2 * self.d + (self.d * (self.d + 1) // 2 if full else self.d)

    def gaussian(self, array: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the three Gaussian parts of an [entry, ...] array."""
        seen, d = self.seen, self.d
        return array[seen : seen + d], array[seen + d : seen + 2 * d], array[seen + 2 * d :]

    def by_column(self, per_level: Floats) -> Floats:
        """Sum an array over `levels` within each coded column."""
        if not self.n_coded:
            return per_level
        return np.add.reduceat(per_level, np.cumsum(self.arities) - self.arities)


STREAMED_ROWS = 200_000
FARTHEST = 1e9  # Standard deviations. Squares of these still fit in float32.


@dataclass(eq=False)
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

    @cached_property
    def has_gaps(self) -> bool:
        """Among the numbers."""
        blocks = row_blocks(self.n_rows if self.layout.d else 0, BLOCK)
        return any(np.isnan(self.take(rows).numbers).any() for rows in blocks)

    def take(self, rows: Ints | slice) -> "Design":
        return Design(self.layout, self.slots[rows], self.numbers[rows], self.weights[rows])

    def reweighted(self, weights: Floats) -> "Design":
        """Under new weights, without the rows that have none."""
        rows = np.flatnonzero(weights)
        return replace(self.take(rows), weights=weights[rows].astype(float))

    def sample(self, n_rows: int, rng: np.random.Generator) -> "Design":
        """Thinned to about `n_rows` distinct rows, or more where most rows are repeated."""
        if self.n_rows <= n_rows:
            return self
        share, whole = n_rows / self.n_rows, np.floor(self.weights)
        kept = rng.binomial(whole.astype(np.int64), share)
        return self.reweighted(kept + (self.weights - whole) * (rng.random(self.n_rows) < share))


def _count_levels(table: Table, name: str) -> tuple[Floats, Ints]:
    column = next(column for column in table.schema.numeric if column.name == name)
    values = column.counts(column_of(table, name))
    seen = np.unique(values[~np.isnan(values)])
    return seen, np.searchsorted(seen, values)


class _Encoder:
    """Reads blocks of one table. Columns that need only arithmetic are read all at once."""

    def __init__(self, table: Table, encoding: Encoding) -> None:
        self.table, self.encoding = table, encoding
        coded, measures, places = encoding.coded, encoding.measures, places_in(table.schema)
        self.counts = {f.name: _count_levels(table, f.name) for f in coded if isinstance(f, Events)}
        values = [
            np.append(self.counts[f.name][0] if isinstance(f, Events) else np.zeros(f.arity), 0.0)
            for f in coded
        ]
        starts = np.cumsum([FIRST_LEVEL, *map(len, values)], dtype=np.int64)
        self.layout = Layout(encoding, starts, np.concatenate([np.zeros(FIRST_LEVEL), *values]))
        self.code_columns = [places[f.name][1] if places[f.name][0] else 0 for f in coded]
        self.derived = [(i, f) for i, f in enumerate(coded) if not places[f.name][0]]
        self.number_columns = [places[each.name][1] for each in measures]
        self.centres = np.array([each.centre for each in measures])
        self.scales = np.array([each.scale for each in measures])

    def slots(self, rows: Ints | slice) -> Ints:
        codes, layout = self.table.codes[rows], self.layout
        if len(self.derived) < layout.n_coded:
            slots = _columns(codes, self.code_columns).astype(np.int32, "C")
            np.minimum(slots, layout.arities.astype(np.int32), out=slots)  # MISSING becomes a gap.
        else:
            slots = np.empty((len(codes), layout.n_coded), np.int32)
        for index, feature in self.derived:
            slots[:, index] = (
                self.counts[feature.name][1][rows]
                if isinstance(feature, Events)
                else feature.bins(column_of(self.table, feature.name)[rows])
            )
        slots += layout.starts[:-1].astype(np.int32)
        return slots

    def numbers(self, rows: Ints | slice) -> Floats:
        raw, columns = self.table.numbers[rows], np.array(self.number_columns, np.intp)
        if bent := [(i, each) for i, each in enumerate(self.encoding.measures) if each.bend]:
            raw, columns = raw.take(columns, axis=1), np.arange(len(columns))
            for index, measure in bent:
                raw[:, index] = measure.warp(raw[:, index])
        return rescaled(raw, columns, self.centres, 1 / self.scales, FARTHEST, np.float32)

    def design(self, rows: Ints | slice, weights: Floats) -> Design:
        return Design(self.layout, self.slots(rows), self.numbers(rows), weights)


def _columns(array: Floats, wanted: list[int]) -> Floats:
    return array if wanted == list(range(array.shape[1])) else array.take(wanted, axis=1)


class _Streamed(Design):
    """A large table, encoded a block at a time as it is read, which saves a copy of it."""

    def __init__(self, encoder: _Encoder, weights: Floats) -> None:
        self.layout, self.weights, self._encoder = encoder.layout, weights, encoder

    def _whole(self, encode: Callable[[slice], Floats]) -> Floats:
        return np.concatenate([encode(rows) for rows in row_blocks(self.n_rows, STREAMED_ROWS)])

    @cached_property
    def slots(self) -> Ints:  # type: ignore[override]
        return self._whole(self._encoder.slots)

    @cached_property
    def numbers(self) -> Floats:  # type: ignore[override]
        return self._whole(self._encoder.numbers)

    def take(self, rows: Ints | slice) -> Design:
        return self._encoder.design(rows, self.weights[rows])


def design_of(table: Table, encoding: Encoding) -> Design:
    """Encode a table. Only the levels of Poisson columns depend on the rows at hand."""
    encoder, weights = _Encoder(table, encoding), for_kernel(table.weights)
    if table.n_rows > STREAMED_ROWS:
        return _Streamed(encoder, weights)
    return encoder.design(slice(None), weights)


def plain_design(table: Table) -> Design:
    """With levels as they are, and numbers standardized."""
    return design_of(table, plain_encoding(table))


def log_jacobian(table: Table, encoding: Encoding) -> Floats:
    """What turns each row's log density into one over the user's own units."""
    slopes = (measure.log_slope(column_of(table, measure.name)) for measure in encoding.measures)
    return sum(slopes, np.zeros(table.n_rows))
