"""What the user asks of a grid."""

import math
from dataclasses import dataclass
from numbers import Real

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.scale import MEASURES, Loss
from clusterjury.runtime.checks import fraction, one_of
from clusterjury.runtime.errors import InputError

READABLE_CLUSTERS = 16
READABLE_CELLS = 512
AMPLE_RATINGS = 250_000
AMPLE_IDS = 30_000
"""Past this many ratings or ids, starts and layers vary less, so fewer of them are fitted."""


@dataclass(frozen=True)
class Options:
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
