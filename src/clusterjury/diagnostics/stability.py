"""The stability of any clusterer on any table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterjury.diagnostics.trial import Trial, trial
from clusterjury.evidence import stability
from clusterjury.evidence.stability import DISTANCES, Curve, Distance, Scores, Stability
from clusterjury.runtime.errors import InputError, fraction, one_of, whole_number
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map
from clusterjury.selection.judging import matched_gaussian


def instability(
    data: Any,
    clusterer: Any,
    *,
    size: int | None = None,
    distance: str | Distance = "mismatch",
    rounds: int = 20,
    **options: Any,
) -> Scores:
    """The distance between the clusterings of two disjoint samples of `size` rows (half, at most).

    `distance` is a name in `DISTANCES`, or a function of two labelings and the rows' weights.
    """
    with trial(data, clusterer, rounds=rounds, **options) as t:
        size = _checked_size(t, t.units.total // 2 if size is None else size)
        return stability.instability(t.refit, t.units, size, _distance(distance), rounds, t.seed)


def instability_curve(
    data: Any,
    clusterer: Any,
    *,
    sizes: Sequence[int] | None = None,
    distance: str | Distance = "mismatch",
    rounds: int = 20,
    **options: Any,
) -> Curve:
    """`instability` at several sizes: by default half the rows, and up to four halvings of that."""
    with trial(data, clusterer, rounds=rounds, **options) as t:
        if sizes is None:
            half = t.units.total // 2
            sizes = [half >> step for step in (4, 3, 2, 1) if half >> step >= 30] + [half]
        sizes = [_checked_size(t, size) for size in sizes]
        measure = _distance(distance)
        return stability.instability_curve(t.refit, t.units, sizes, measure, rounds, t.seed)


def ben_hur(
    data: Any, clusterer: Any, *, share: float = 0.8, rounds: int = 100, **options: Any
) -> Scores:
    """Fowlkes-Mallows similarities of overlapping subsamples. Most pass 0.9 when it is stable."""
    fraction("share", share)
    with trial(data, clusterer, rounds=rounds, **options) as t:
        return stability.ben_hur(t.refit, t.units, share, rounds, t.seed)


def lange(data: Any, clusterer: Any, *, rounds: int = 20, **options: Any) -> Scores:
    """Mismatch between halves, from 0 (stable) to about 1 (no better than random labels)."""
    with trial(data, clusterer, rounds=rounds, **options) as t:
        return stability.lange(t.refit, t.units, rounds, t.seed)


def prediction_strength(data: Any, clusterer: Any, *, rounds: int = 50, **options: Any) -> Scores:
    """The share of the weakest cluster's pairs that the other half keeps. Above 0.8 is stable."""
    with trial(data, clusterer, rounds=rounds, **options) as t:
        return stability.prediction_strength(t.refit, t.units, rounds, t.seed)


def bootstrap(
    data: Any, clusterer: Any, labels: Any = None, *, rounds: int = 100, **options: Any
) -> Stability:
    """Per-cluster Jaccard, per-row stability and rivals, over bootstrap refits.

    The clusters are those of `labels` in sorted order, or else the clusterer's own on all rows.
    """
    with trial(data, clusterer, labels, rounds=rounds, **options) as t:
        found = stability.recurrence(t.refit, t.labels, t.units, t.units.bootstrap, rounds, t.seed)
        return found.for_rows(t.subject.place)


def perturbation(
    data: Any,
    clusterer: Any,
    labels: Any = None,
    *,
    noise: float = 0.1,
    rounds: int = 20,
    **options: Any,
) -> Stability:
    """As `bootstrap`, with all rows kept and noise of `noise` standard deviations added."""
    if not 0 <= noise < np.inf:
        raise InputError(f"noise is {noise!r}; give a share of each column's spread, such as 0.1.")
    with trial(data, clusterer, labels, rounds=rounds, **options) as t:
        found = stability.perturbation(
            t.method, t.numbers(), t.labels, t.units.weights, noise, rounds, t.seed
        )
        return found.for_rows(t.subject.place)


@dataclass(frozen=True, eq=False)
class NullStability:
    jaccard: float
    """The mean overlap of the data's clusters with their refits on half-samples."""
    nulls: Scores
    """The same figure for each simulated single population."""

    @property
    def p_value(self) -> float:
        """Against one Gaussian with the data's covariance, for this clusterer alone."""
        below = np.sum(self.nulls.values < self.jaccard)
        return float(1 - below / (1 + len(self.nulls.values)))


def null_stability(
    data: Any, clusterer: Any, *, nulls: int = 19, rounds: int = 5, **options: Any
) -> NullStability:
    """Stability beside that of the same clusterer on Gaussians with the data's covariance."""
    whole_number("nulls", nulls)
    with trial(data, clusterer, rounds=rounds, **options) as t:
        points, size = t.numbers(), t.subject.data.n_rows

        def on_null(turn: int) -> float:
            drawn = matched_gaussian(points, t.units.weights, size, generator(t.seed, "null", turn))
            return stability.fresh_stability(t.method(drawn), t.units, rounds, derive(t.seed, turn))

        figures = np.array(spread_map(on_null, range(nulls), "simulating"))
        own = stability.fresh_stability(t.refit, t.units, rounds, t.seed)
        return NullStability(own, Scores(figures[~np.isnan(figures)]))


def _distance(distance: str | Distance) -> Distance:
    return distance if callable(distance) else DISTANCES[one_of("distance", distance, DISTANCES)]


def _checked_size(t: Trial, size: int) -> int:
    if whole_number("size", size) > t.units.total // 2:
        raise InputError(
            f"Two disjoint samples of {size} need more rows; give a size of at most "
            f"{t.units.total // 2}."
        )
    return int(size)
