"""The evidence that a result carries, and the veto."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from clusterjury.evidence import wording
from clusterjury.evidence.held_out import HeldOut
from clusterjury.evidence.stability import RECURS, Grade, Stability
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.stored import stored


@stored("null_reference")
class NullReference:
    """What `Stability.mean` comes to where there is nothing to find."""

    jaccard: float
    description: str


@stored("evidence")
class Evidence:
    """How far one clustering can be trusted. What could not be measured is NaN or None."""

    stability: Stability
    null: NullReference | None = None
    held_out: HeldOut | None = None
    surrogate: str | None = None
    """The method that was refitted in place of the one that made the labels."""
    names: tuple[str, ...] = ()
    """What the sentences call the clusters, if not by their numbers."""
    second_look: float | None = None
    """For clusters that fail on halves: `Stability.mean` with nine rows in ten kept."""
    on_halves: bool = False
    """Each rerun had half of the rows, and not a smaller sample."""
    surrogate_is_poor: bool = False
    """It cannot recover the labels even from all rows, so its reruns say little about them."""

    def grade(self, cluster: int) -> Grade | None:
        """Stable, shaky or unstable, with the counts. None where reruns cannot tell."""
        return None if self.surrogate_is_poor else self.stability.grade(cluster)

    @property
    def grades(self) -> tuple[Grade | None, ...]:
        return tuple(map(self.grade, range(len(self.stability.jaccard))))

    @property
    def wavers(self) -> bool:
        """Whether some cluster is graded less than stable, which rules out "separated"."""
        return any(each and each.grade != "stable" for each in self.grades)

    @property
    def sentences(self) -> tuple[str, ...]:
        """The findings in plain words, the most important first."""
        return wording.sentences(self)

    @property
    def fails_on_halves(self) -> bool:
        """No cluster recurs, and together they do no better than cuts through one population.

        Matching the null is not enough by itself: one long cloud is always cut in the same place,
        and so are two groups that lie along it. A surrogate's failure may be its own fault.
        """
        if self.null is None or self.surrogate is not None or not self.stability.resamples:
            return False
        unstable = np.all(self.stability.jaccard < RECURS)
        return bool(unstable and self.stability.mean <= self.null.jaccard)

    @property
    def vetoed(self) -> bool:
        """They fail again with most rows kept. Halving alone can break up thin, real shapes."""
        return self.second_look is not None and self.second_look < RECURS

    def for_rows(self, place: Ints) -> Self:
        """Spread the figures of distinct rows over the input's. A place of -1 has no figure."""
        return replace(self, stability=self.stability.for_rows(place))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, without the figures for single rows."""
        stability, held = self.stability, self.held_out
        names = ("jaccard", "recurs", "dissolves", "mean", "wins")
        figures = {name: _listed(getattr(stability, name)) for name in names}
        rivals = [
            {"wins": rival.wins, "moved": rival.moved, "disputed": list(rival.disputed)}
            for rival in stability.rivals
        ]
        return {
            "sentences": list(self.sentences),
            "grades": [each and each._asdict() for each in self.grades],
            "vetoed": self.vetoed,
            "second_look": self.second_look,
            "surrogate": self.surrogate,
            "stability": {"resamples": stability.resamples, **figures, "rivals": rivals},
            "null": self.null and asdict(self.null),
            "held_out": held and {**asdict(held), "gain": held.gain},
        }


def _listed(values: Any) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()
