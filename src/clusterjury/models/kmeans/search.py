"""Search for the best centres: seed, descend, then grow and shrink while that pays.

Growing and shrinking is Fritzke's breathing k-means, here with Ward's merges for breathing out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np

from clusterjury.models.hierarchies import join_centres
from clusterjury.models.kmeans import kernels
from clusterjury.models.kmeans.cloud import Cloud, Sampler
from clusterjury.models.kmeans.kernels import COUNT, MASS
from clusterjury.runtime.arrays import Floats, squared_lengths
from clusterjury.runtime.tasks import checkpoint, parallel_map

# Descend from given centres to a local optimum.


@dataclass(frozen=True)
class Optimum:
    """Centres in the cloud's frame, and the rows nearest to each. No cluster is empty."""

    centres: Floats
    masses: Floats
    labels: Floats
    distances: Floats
    inertia: float
    n_steps: int


def descend(cloud: Cloud, start: Floats, tolerance: float, max_steps: int) -> Optimum:
    """Lloyd's steps, until one gains less than `tolerance` of the inertia.

    Centres that end with no rows are dropped.
    """
    means, centres, frame = start.copy(), cloud.narrow(start), cloud.frame
    labels, distances, counted = np.zeros((3, len(cloud.weights)), np.float32)
    counted[:] = -1
    blocks = cloud.blocks(len(start))
    block_sums = np.zeros((len(blocks), len(start), cloud.n_columns + 2))

    def sweeper(rows: slice, sums: Floats) -> Callable[[], tuple[float, int]]:
        assign = cloud.assigner(rows, centres, labels, distances)
        source = cloud.points[rows], frame.origin, frame.scale, cloud.exact_weights[rows]
        transfer = partial(kernels.transfer, *source, labels[rows], counted[rows], sums)
        return lambda: (assign(), transfer())

    sweeps = list(map(sweeper, blocks, block_sums))
    checkpoint()
    history, sums = np.array([np.inf, 0.0]), block_sums[0]
    for step in range(max_steps + 1):
        if len(blocks) == 1:
            inertia, moved = sweeps[0]()
        else:
            inertia, moved = map(sum, zip(*parallel_map(call, sweeps), strict=True))
            sums = block_sums.sum(axis=0)
        if step == max_steps - 1:
            history[:], moved = (np.inf, 0), 1  # The last step goes to the means and no further.
        if step == max_steps or not kernels.advance(
            sums, means, centres, inertia, int(moved), tolerance, history
        ):
            break
    masses = sums[:, MASS]
    filled = (sums[:, COUNT] > 0) & (masses > 0)
    if not filled.all():
        labels = (np.cumsum(filled, dtype=np.float32) - 1)[labels.astype(np.intp)]
        means, masses = means[filled], masses[filled]
    return Optimum(means, masses, labels, distances, inertia, step)


FRUITFUL = 0.01
FRUITFUL_ON_A_SAMPLE = 0.05
"""The least gain that makes a round fruitful, as a share of one cluster's inertia."""
MAX_ROUNDS = 50
CLEAR = 2.5
"""If a merge below k costs this many times the last one above it, the k clusters stand out."""


def sample_size(k: int) -> int:
    """Clouds of more than three times this many rows are searched on samples."""
    return max(4096, 64 * k)


@dataclass(frozen=True)
class CentreSearch:
    k: int
    patience: int
    tolerance: float
    max_steps: int
    rng: np.random.Generator

    def run(self, cloud: Cloud, start: Floats | None) -> Optimum:
        """The best optimum found, from up to k first centres in the cloud's frame."""
        if cloud.n_rows <= 3 * sample_size(self.k):
            centres = self._begin(cloud, start, self.patience, FRUITFUL)
        elif start is not None and len(start) == self.k and self.patience == 0:
            centres = start
        else:
            centres = self._search_samples(cloud, start)
        best = descend(cloud, centres, self.tolerance, self.max_steps)
        while len(best.centres) < self.k:
            added = cloud.far_rows(best.distances, self.k - len(best.centres), self.rng)
            centres = np.vstack([best.centres, added])
            refilled = descend(cloud, centres, self.tolerance, self.max_steps)
            if not refilled.inertia < best.inertia:
                break
            best = refilled
        return best

    def _search_samples(self, cloud: Cloud, start: Floats | None) -> Floats:
        """Search a plain sample and one that shows what it missed; descend on larger ones."""
        size, sampler = sample_size(self.k), Sampler(cloud, self.rng)
        sample = sampler.draw(size)
        centres = self._begin(sample, start, min(self.patience, 1), FRUITFUL_ON_A_SAMPLE)
        if self.patience and self.k > 1:
            sampler = Sampler(cloud, self.rng, centres)
            sample = sampler.draw(size)
            centres = self._improve(sample, centres, self.patience, FRUITFUL_ON_A_SAMPLE)
        else:
            centres = descend(sample, centres, self.tolerance / 4, 30).centres
        while (size := 6 * size) < cloud.n_rows / 3:
            centres = descend(sampler.draw(size), centres, self.tolerance, 100).centres
        return centres

    def _seed(self, cloud: Cloud, centres: Floats | None, count: int) -> Floats:
        if centres is None:
            return cloud.far_rows(None, count, self.rng)
        if len(centres) < count:
            added = cloud.far_rows(cloud.nearest(centres)[1], count - len(centres), self.rng)
            centres = np.vstack([centres, added])
        return centres

    def _begin(self, cloud: Cloud, start: Floats | None, patience: int, fruitful: float) -> Floats:
        """Seed too many centres and merge down to k. Only an unclear outcome is improved on."""
        if patience == 0 or self.k == 1:
            return self._seed(cloud, start, self.k)
        if start is None:
            centres = self._seed(cloud, None, self.k + min(self.k, 3 + self.k // 4))
            start, contrast = self._shrink(descend(cloud, centres, fruitful / self.k, 2))
            if contrast > CLEAR:
                return start
        return self._improve(cloud, start, patience, fruitful)

    def _improve(self, cloud: Cloud, centres: Floats, patience: int, fruitful: float) -> Floats:
        least_gain = fruitful / self.k
        best = descend(cloud, self._seed(cloud, centres, self.k), least_gain / 4, 30)
        failures = 0
        for _ in range(MAX_ROUNDS):
            if failures == patience or best.inertia == 0:
                break
            grown = descend(cloud, self._grow(cloud, best, failures), least_gain, 4)
            centres, contrast = self._shrink(grown)
            trial = descend(cloud, centres, least_gain / 4, 30)
            failures = 0 if trial.inertia < best.inertia * (1 - least_gain) else failures + 1
            if trial.inertia < best.inertia * (1 - 1e-6):
                best = trial
                if contrast > CLEAR:
                    break
        return best.centres

    def _grow(self, cloud: Cloud, best: Optimum, failures: int) -> Floats:
        """Add centres on far rows, which finds small groups, and halve the costliest clusters.

        Halving is what works with many columns, where a centre put on a row wins that row alone.
        """
        count = 1 + self.k // 12 + failures
        far = cloud.far_rows(best.distances, count, self.rng)
        if len(far) == 0:
            return best.centres
        shares = best.distances * cloud.weights
        costs = np.bincount(best.labels.astype(np.intp), shares, len(best.centres))
        costliest = np.argsort(-costs, kind="stable")[:count]
        halved = best.centres[costliest]
        towards = far[self.rng.integers(len(far), size=len(halved))] - halved
        reach = np.sqrt(costs[costliest] / best.masses[costliest])
        length = np.sqrt(squared_lengths(towards)) + 1e-100
        return np.vstack([best.centres, far, halved + towards * (0.05 * reach / length)[:, None]])

    def _shrink(self, grown: Optimum) -> tuple[Floats, float]:
        """k centres, and the cost of a further merge over that of the last."""
        means, masses = grown.centres.T.copy(), grown.masses.copy()
        _, contrast = join_centres(means, masses, self.k)
        return np.ascontiguousarray(means.T[masses > 0]), contrast
