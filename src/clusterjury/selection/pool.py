"""The pool of candidates: every proposer that applies, on every view, over a wide range of k."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive
from clusterjury.runtime.tasks import checkpoint, parallel_map
from clusterjury.selection.mixtures import Gaussians, LatentClasses
from clusterjury.selection.proposers import SPECTRAL_K, Proposers
from clusterjury.selection.request import Request
from clusterjury.selection.views import FEW_AXES, WIDE, View, metric_of

FAMILIES = {
    "centres": ("kmeans",),
    "mixtures": ("tied mixture", "full mixture", "latent classes"),
    "graph": ("modularity", "spectral"),
    "density": ("spanning_tree", "density", "merged mixture"),
    "resampling": ("kmeans on a half",),
    "engines": ("bottleneck", "blocks"),
}
EVERY_K, MOST_K = 10, 150
"""Each k is tried up to the first. From there it grows by a fifth, up to the second."""
ROWS_PER_CLUSTER = 8
MIXTURE_K = 32


class Series(NamedTuple):
    """One method on one view, at any k."""

    method: str
    view: int
    labels: Callable[[int], Ints]
    most: int
    cost: Callable[[int], float] | None = None
    """Nats, if it fits a model."""
    ks: tuple[int, ...] = ()
    """Those to try, if it has its own."""


class Proposal(NamedTuple):
    series: int
    k: int
    labels: Ints
    """Of the sample's points."""


class Engine(Protocol):
    """What proposes and scores on counts or edges themselves, where views show only their axes."""

    @property
    def views(self) -> list[View]: ...

    def series(self) -> list[Series]: ...

    def afresh(self, k: int, turn: int) -> Ints:
        """One fit at one k."""

    def scores(self, proposals: list[Proposal], rand: Floats) -> dict[str, Floats]: ...

    def summary(self) -> dict[str, float]:
        """Scores of the data as a whole."""


def grid_of_ks(most: int) -> list[int]:
    """From 2, until `most` is reached or passed."""
    ks = list(range(2, EVERY_K + 1))
    while ks[-1] < most:
        ks.append(round(ks[-1] * 1.2))
    return ks


@dataclass(frozen=True, eq=False)
class Pool:
    views: list[View]
    request: Request
    engine: Engine | None = None
    limit: int = MOST_K

    @cached_property
    def most(self) -> int:
        return int(np.clip(len(self.views[0].sample.rows) // ROWS_PER_CLUSTER, 4, self.limit))

    @cached_property
    def proposers(self) -> list[Proposers]:
        seeds = (derive(self.request.seed, view.name) for view in self.views)
        return [
            Proposers(view, self.most, seed) for view, seed in zip(self.views, seeds, strict=True)
        ]

    @cached_property
    def full_mixture(self) -> Gaussians:
        return Gaussians(self.proposers[0], "full")

    @cached_property
    def classes(self) -> LatentClasses | None:
        """Unless the columns are many numbers, or the user measures distance in another way."""
        view, sample = self.views[0], self.views[0].sample
        is_narrow = len(sample.names) <= 2 * WIDE or sample.is_level.mean() > 0.2
        is_free = view.pairwise is None and metric_of(self.request) == "euclidean"
        is_free = is_free and self.engine is None
        return LatentClasses(self.proposers[0], self.request) if is_narrow and is_free else None

    def _series_on(self, place: int) -> Iterator[Series]:
        own, most = self.proposers[place], self.most
        is_low, is_last = own.view.space.n_axes <= FEW_AXES, place == len(self.views) - 1
        yield Series("kmeans", place, own.kmeans, most)
        yield Series("modularity", place, own.modularity, most)
        if is_low or is_last:
            yield Series("spectral", place, own.spectral, SPECTRAL_K)
        if is_low or place == 0:
            yield Series("spanning_tree", place, own.spanning_tree, most if is_low else 20)
        if is_low and own.view.name != "discriminant":
            yield Series("density", place, own.density, 20)
        if is_last:
            tied = Gaussians(own, "tied")
            yield Series("tied mixture", place, tied.labels, MIXTURE_K, tied.cost)
        if place == 0 or (is_low and own.view.name != "discriminant"):
            full = Gaussians(own, "full") if place else self.full_mixture
            yield Series("full mixture", place, full.labels, 16, full.cost)
            if not self.request.column_weights:  # Overlaps are blind to them.
                yield Series("merged mixture", place, full.merged, EVERY_K)
        if place == 0:
            yield Series("kmeans on a half", place, own.from_half, most)
        if place == 0 and (classes := self.classes):
            limit = MIXTURE_K if classes.design.layout.n_coded else 16
            yield Series("latent classes", place, classes.labels, limit, classes.cost)
        if place == 0 and self.engine:
            yield from self.engine.series()

    def single(self, method: str, k: int) -> Ints:
        """One method's labels on the first view, whether or not it would be tried there."""
        own = Proposers(self.views[0], max(k, min(self.most, 2 * k + 10)), self.request.seed)
        if method == "latent classes":
            return LatentClasses(own, self.request).cold(k)
        if method == "merged mixture":
            full = Gaussians(own, "full")
            full.fit(min(2 * k + 2, len(own.view.points)))
            return full.merged(k)
        if method.endswith("mixture"):
            return Gaussians(own, "tied" if method == "tied mixture" else "full").labels(k)
        return getattr(own, method.removesuffix(" on a half"))(k)

    @cached_property
    def series(self) -> list[Series]:
        return [each for place in range(len(self.views)) for each in self._series_on(place)]

    @property
    def common_ks(self) -> range:
        """Those that every series tries."""
        return range(2, min(EVERY_K, self.most) + 1)

    def _ks_of(self, index: int) -> list[int]:
        """Past `EVERY_K` the series take turns, and each adds the k of its tree's widest step."""
        series, ks = self.series[index], grid_of_ks(self.most)
        if series.ks:
            return list(series.ks)
        own, most = self.proposers[series.view], min(series.most, self.most)
        ks = ks[: EVERY_K - 1] + ks[EVERY_K - 1 + index % 2 :: 2]
        if series.method in ("modularity", "spectral"):
            ks += own.graph_tree.widest_step(EVERY_K + 1, most)
        elif series.method == "density":
            ks, most = [*range(2, min(own.regions.k + 2, EVERY_K)), own.regions.k], self.most
        else:
            ks += own.ward_tree.widest_step(EVERY_K + 1, most)
        return sorted({k for k in ks if 1 < k <= most})

    def propose(self, ks: Iterable[int] | None = None) -> list[Proposal]:
        """Each series at the given ks that it suits, or else at its own."""
        wanted = None if ks is None else sorted(ks)

        if len(self.views[0].sample.rows) < 4 or wanted == []:
            return []

        def on_view(place: int) -> list[Proposal]:
            found: dict[tuple[int, int], Proposal] = {}
            for index in (i for i, each in enumerate(self.series) if each.view == place):
                series = self.series[index]
                limit = series.most if series.method not in ("kmeans", "modularity") else np.inf
                for k in self._ks_of(index) if wanted is None else wanted:
                    checkpoint()
                    if k <= limit or wanted is None:
                        labels = series.labels(k)
                        count = int(labels.max()) + 1
                        found.setdefault((index, count), Proposal(index, count, labels))
            return [each for _, each in sorted(found.items()) if each.k > 1]

        return [each for part in parallel_map(on_view, range(len(self.views))) for each in part]
