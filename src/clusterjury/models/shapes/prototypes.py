"""Predict from prototypes: means of small groups of rows, each standing for its cluster."""

import numpy as np

from clusterjury.data.dataset import by_blocks
from clusterjury.data.table import Table
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.kmeans.centres import chances_from
from clusterjury.models.shapes.space import Space
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, fma, load, minimum, padded, smallest, splat
from clusterjury.runtime.seeds import derive
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks

ROWS_PER_PROTOTYPE = (24, 4)
"""Tried in turn, until the prototypes reproduce the labels."""
MISSES = 0.003
FEW_MISSES = 0.02
"""Up to this share of the rows, patches take fewer prototypes than finer means do."""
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
        def measure(block: Table) -> Floats:
            points = self.space.coordinates(block)
            return squared_distances(points, self.centres, self.owners, self.metric)

        return by_blocks(measure, data)

    def proba(self, data: Table) -> Floats:
        return chances_from(self._distances(data), self.variance)

    def strangeness(self, data: Table) -> Floats:
        return np.sqrt(self._distances(data).min(axis=1))


def _towards_others(rows: Floats, others: Floats, share: float) -> Floats:
    """Each row, moved this share of the way to the nearest of the others that differs from it."""
    moved, origin = rows.copy(), others[0]
    offsets = others - origin
    lengths = squared_lengths(offsets)
    for block in row_blocks(len(rows), 32):
        own = rows[block] - origin
        sizes = squared_lengths(own)[:, None]
        squares = -2 * own @ offsets.T + lengths
        squares[squares <= 1e-10 * lengths.mean() - sizes * (1 - 1e-12)] = np.inf
        moved[block] += share * (offsets[squares.argmin(axis=1)] - own)
    return moved


def _means(points: Floats, members: Ints, count: int, seed: int) -> Floats:
    """Up to `count` means of the members, none of which is a row itself."""
    own = points[members]
    fit = fit_kmeans(own, count, seed=seed, patience=0, tolerance=1e-2, max_steps=2)
    centres, steps = fit.centres.copy(), own - fit.centres[fit.labels]
    strays = squared_lengths(steps)
    lone = np.bincount(fit.labels, strays, len(centres)) < 1e-12 * strays.max() + 1e-24
    if lone.any():
        # A quarter of the way to the next row, a prototype still wins its own.
        centres[lone] = _towards_others(centres[lone], points, 1 / 4)
    return centres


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
        if not len(erring) or FEW_MISSES * len(points) > np.sum(found != labels):
            break
    for _ in range(PATCHES):
        wrong = np.flatnonzero(found != labels)
        if not 0 < len(wrong) <= MOST_PER_CLUSTER:
            break
        centres = np.vstack([centres, _towards_others(points[wrong], points, 1 / 4)])
        owners = np.append(owners, labels[wrong])
        squares = squared_distances(points, centres, owners, metric)
        found = squares.argmin(axis=1)
    variance = np.mean(squares.min(axis=1)) / np.sqrt(points.shape[1]) * SOFTNESS
    variance = max(float(variance), 1e-30)
    for _ in range(MOST_SOFTENINGS if doubt else 0):
        if 1 - chances_from(squares, variance).max(axis=1).mean() >= doubt:
            break
        variance *= 1.5
    return Prototypes(space, centres, owners, variance, metric)
