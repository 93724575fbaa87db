"""Where each statistic of a component lies in its column of an [entry, component] array."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterjury.models.mixture.encoding import Encoding, Levels
from clusterjury.runtime.arrays import Bools, Floats, Ints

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
