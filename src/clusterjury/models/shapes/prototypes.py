"""Predict from prototypes: means of small groups of rows, each standing for its cluster."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.kmeans.centres import chances_from
from clusterjury.models.shapes.space import Space
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, fma, load, minimum, padded, smallest, splat
from clusterjury.runtime.seeds import derive
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks

ROWS_PER_PROTOTYPE = (24, 8, 3)
"""Tried in turn, until the prototypes reproduce the labels."""
MISSES = 0.003
MOST_PER_CLUSTER = 400
PATCHES = 2
"""Rounds in which each row that is still missed gets a prototype beside it."""
SOFTNESS = 2.0
MOST_SOFTENINGS = 12


@kernel
def _closest(points: Floats, table: Floats, starts: Ints, out: Floats) -> None:
    for row in range(len(points)):
        for cluster in range(len(starts) - 1):
            least = splat(np.inf)
            for lane in range(starts[cluster], starts[cluster + 1], WIDTH):
                square = splat(0)
                for axis in range(points.shape[1]):
                    if points[row, axis] == points[row, axis]:
                        step = splat(points[row, axis]) - load(table, (axis, lane))
                        square = fma(step, step, square)
                least = minimum(least, square)
            out[row, cluster] = smallest(least)


def squared_distances(
    points: Floats, centres: Floats, owners: Ints, metric: str = "euclidean"
) -> Floats:
    """[point, cluster]: to the cluster's nearest prototype. A gap adds nothing."""
    groups = [centres[owners == cluster] for cluster in range(owners.max() + 1)]
    if metric != "euclidean":
        from scipy.spatial.distance import cdist

        columns = [cdist(np.nan_to_num(points), group, metric).min(axis=1) for group in groups]
        return np.nan_to_num(np.column_stack(columns)) ** 2
    groups = [np.resize(group, (padded(len(group)), group.shape[1])) for group in groups]
    table = np.array(np.vstack(groups).T, np.float32, order="C")
    starts = np.cumsum([0, *map(len, groups)], dtype=np.int64)
    out = np.empty((len(points), len(groups)))
    _closest(np.array(points, np.float32, order="C"), table, starts, out)
    return np.minimum(out, 1e300)


@stored("shapes.prototypes")
class Prototypes:
    space: Space
    centres: Floats
    """[prototype, axis]"""
    owners: Ints
    """The cluster of each prototype."""
    variance: float
    """A cluster's chance falls with the distance to it as a Gaussian of this variance does."""
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        clusters = np.unique(self.owners)
        if self.centres.shape != (*self.owners.shape, self.space.n_axes) or not self.variance > 0:
            raise ValueError("the prototypes do not match their coordinates")
        if not len(clusters) or not np.array_equal(clusters, np.arange(len(clusters))):
            raise ValueError("a cluster has no prototype")

    def _distances(self, data: Table) -> Floats:
        distances = np.empty((data.n_rows, self.owners.max() + 1))

        def measure(rows: slice) -> None:
            points = self.space.coordinates(data.take(rows))
            distances[rows] = squared_distances(points, self.centres, self.owners, self.metric)

        parallel_map(measure, row_blocks(data.n_rows, 16_384))
        return distances

    def proba(self, data: Table) -> Floats:
        return chances_from(self._distances(data), self.variance)

    def strangeness(self, data: Table) -> Floats:
        return np.sqrt(self._distances(data).min(axis=1))


def _means(points: Floats, members: Ints, count: int, seed: int) -> Floats:
    """Up to `count` means of the members, none of which is a row itself."""
    fit = fit_kmeans(points[members], count, seed=seed, patience=0, tolerance=1e-2, max_steps=4)
    centres, labels = fit.centres.copy(), fit.labels
    strays = np.abs(points[members] - centres[labels]).max(axis=1)
    for lone in np.flatnonzero(
        np.bincount(labels, strays, len(centres)) < 1e-6 * strays.max() + 1e-12
    ):
        # A quarter of the way to the next rows, a prototype still wins its own.
        gaps = np.linalg.norm(points - centres[lone], axis=1)
        gaps[gaps <= 1e-5 * gaps.mean()] = np.inf
        pull = points[np.argsort(gaps)[:3]].mean(axis=0) - centres[lone]
        if gaps.min() < np.inf:
            centres[lone] += pull * min(1, gaps.min() / (np.linalg.norm(pull) + 1e-300)) / 4
    return centres


def _pair_mean(points: Floats, members: Ints, row: int) -> Floats:
    """Halfway from a row to the nearest other in its cluster, or nothing if there is none."""
    steps = points.take(members, 0) - points[row]
    squares = np.einsum("ij,ij->i", steps, steps)
    if not squares.any():
        return points[:0]
    return (points[[row]] + points[members[np.where(squares > 0, squares, np.inf).argmin()]]) / 2


def fit_prototypes(
    space: Space,
    points: Floats,
    labels: Ints,
    seed: int,
    metric: str = "euclidean",
    doubt: float = 0,
) -> Prototypes:
    """As few as reproduce the labels of the points, refining only the clusters that err.

    Their chances are softened until they expect to misplace the share `doubt` of the points.
    """
    members = [np.flatnonzero(labels == cluster) for cluster in range(labels.max() + 1)]
    groups, erring = [points[:0]] * len(members), np.arange(len(members))
    for rows_each in ROWS_PER_PROTOTYPE:
        for cluster in erring.tolist():
            count = min(-(-len(members[cluster]) // rows_each), MOST_PER_CLUSTER)
            groups[cluster] = _means(points, members[cluster], count, derive(seed, cluster))
        centres = np.vstack(groups)
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        squares = squared_distances(points, centres, owners, metric)
        found = squares.argmin(axis=1)
        missed = np.bincount(labels, found != labels) > MISSES * np.bincount(labels)
        erring = np.union1d(np.flatnonzero(missed), found[missed[labels]])
        if not len(erring):
            break
    for _ in range(PATCHES):
        wrong = np.flatnonzero(found != labels)
        if not 0 < len(wrong) <= MOST_PER_CLUSTER:
            break
        patches = [_pair_mean(points, members[labels[row]], row) for row in wrong.tolist()]
        centres = np.vstack([centres, *patches])
        owners = np.append(owners, np.repeat(labels[wrong], [len(patch) for patch in patches]))
        squares = squared_distances(points, centres, owners, metric)
        found = squares.argmin(axis=1)
    variance = np.mean(squares.min(axis=1)) / np.sqrt(points.shape[1]) * SOFTNESS
    variance = max(float(variance), 1e-30)
    for _ in range(MOST_SOFTENINGS if doubt else 0):
        if 1 - chances_from(squares, variance).max(axis=1).mean() >= doubt:
            break
        variance *= 1.5
    return Prototypes(space, centres, owners, variance, metric)
