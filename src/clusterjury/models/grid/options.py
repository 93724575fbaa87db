"""What the user asks of a grid: the rating scale, the loss and the numbers of clusters."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError, fraction, one_of
from clusterjury.runtime.stored import stored

# The rating scale, and the losses that can be measured on it.

Loss = Literal["absolute", "squared", "zero_one"]

MEASURES: dict[Loss, str] = {
    "absolute": "mean absolute error",
    "squared": "root mean squared error",
    "zero_one": "error rate",
}
MOST_LEVELS = 21  # Enough for 0 to 10 in halves.
MOST_CLASSES = 100
MOST_BANDS = 16
FINE_LABELS = 256


def losses(loss: Loss, truth: Floats, guess: Floats | float) -> Floats:
    if loss == "zero_one":
        return (truth != guess).astype(float)
    return np.abs(truth - guess) if loss == "absolute" else (truth - guess) ** 2


def worst_loss(loss: Loss, width: float) -> float:
    """The loss of missing by `width`."""
    return float(losses(loss, np.array(width), 0.0))


def in_own_units(loss: Loss, mean: float) -> float:
    return float(np.sqrt(mean) if loss == "squared" else mean)


@stored("rating_scale")
class Scale:
    """The distinct ratings or, if they are many, bands that hold about equally many."""

    levels: Floats
    """Each level's value, or the mean of its band."""
    edges: Floats
    """Band i runs from edge i to edge i + 1."""
    shares: Floats
    is_banded: bool

    def __post_init__(self) -> None:
        n_levels = len(self.levels)
        shapes = (self.levels.shape, self.shares.shape, self.edges.shape)
        if not n_levels or shapes != ((n_levels,), (n_levels,), (n_levels + 1,)):
            raise ValueError("the parts of a rating scale do not match")

    @classmethod
    def of(cls, values: Floats, loss: Loss) -> Self:
        distinct, counts = np.unique(values, return_counts=True)
        if loss == "zero_one" and len(distinct) > MOST_CLASSES:
            raise InputError(
                f"The zero_one loss takes at most {MOST_CLASSES} different values and these are "
                f"{len(distinct):,}; use the absolute or squared loss."
            )
        is_banded = loss != "zero_one" and len(distinct) > MOST_LEVELS
        levels, starts = distinct, np.arange(len(distinct))
        if is_banded:
            n_bands = int(np.clip(len(values) ** (1 / 3), 4, MOST_BANDS))
            bands = (np.cumsum(counts) - counts / 2) * n_bands // len(values)
            starts = np.flatnonzero(np.diff(bands, prepend=-1))
            totals = np.add.reduceat(distinct * counts, starts)
            counts = np.add.reduceat(counts, starts)
            levels = totals / counts
        edges = np.append(distinct[starts], distinct[-1])
        return cls(levels, edges, counts / counts.sum(), is_banded)

    @property
    def mean(self) -> float:
        return float(self.shares @ self.levels)

    @property
    def spread(self) -> float:
        return float(np.sqrt(self.shares @ (self.levels - self.mean) ** 2)) or 1.0

    def locate(self, values: Floats) -> Ints:
        """The level of each value."""
        cuts = self.edges[1:-1] if self.is_banded else (self.levels[1:] + self.levels[:-1]) / 2
        places = np.zeros(len(values), np.uint8)
        for cut in cuts:
            places += values >= cut
        return places

    def labels(self, loss: Loss) -> Floats:
        """What a cell may predict. The published bound needs this set to be finite."""
        if loss == "squared" or self.is_banded:
            return np.linspace(self.edges[0], self.edges[-1], FINE_LABELS)
        return self.levels

    def loss_table(self, loss: Loss) -> Floats:
        """[level, label]."""
        return losses(loss, self.levels[:, None], self.labels(loss))

    def best_constant(self, loss: Loss) -> tuple[float, float]:
        """The one label with the least mean loss, and that loss."""
        means = self.shares @ self.loss_table(loss)
        return float(self.labels(loss)[means.argmin()]), float(means.min())

    def medians(self, chances: Floats) -> Floats:
        """Of each row of [pair, level] chances. Within a band, chance is spread evenly."""
        reached = chances.cumsum(axis=1)
        level = np.minimum((reached < 0.5).sum(axis=1), len(self.levels) - 1)
        if not self.is_banded:
            return self.levels[level]
        pairs = np.arange(len(chances))
        beyond = (reached[pairs, level] - 0.5) / chances[pairs, level]
        return self.edges[level + 1] - beyond * np.diff(self.edges)[level]


READABLE_CLUSTERS = 16
READABLE_CELLS = 512
AMPLE_RATINGS = 250_000
AMPLE_IDS = 30_000
"""Past this many ratings or ids, starts and layers vary less, so fewer of them are fitted."""


@dataclass(frozen=True)
class GridOptions:
    allowed: tuple[range | None, ...]
    """The numbers of clusters that each axis may have. None leaves the choice open."""
    loss: Loss = "absolute"
    beta: float | None = None
    ensemble: bool = True
    n_init: int | None = None
    effort: float = 1.0
    delta: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        one_of("loss", self.loss, MEASURES)
        if self.beta is not None and not (isinstance(self.beta, Real) and 0 < self.beta < math.inf):
            raise InputError(f"beta is {self.beta!r}; give a positive number, or None to choose.")
        fraction("delta", self.delta)

    @property
    def widest(self) -> int:
        """The most clusters of an axis whose number is left open."""
        return max(2, min(READABLE_CLUSTERS, round(READABLE_CELLS ** (1 / len(self.allowed)))))

    def repeats(self, usual: int, least: int, ratings: Ratings) -> int:
        plenty = max(1, len(ratings) / AMPLE_RATINGS, sum(ratings.sizes) / AMPLE_IDS)
        return max(1, round(self.effort * max(least, usual / plenty ** (2 / 3))))
