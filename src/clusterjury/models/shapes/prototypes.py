"""Predict from prototypes: means of small groups of rows, each standing for its cluster."""

import numpy as np

from clusterjury.criteria.labels import means_of
from clusterjury.data.dataset import by_blocks
from clusterjury.data.table import Table
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.kmeans.fit import chances_from
from clusterjury.models.shapes.space import Space
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, fma, load, minimum, smallest, splat
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks

ROWS_PER_PROTOTYPE = (20, 5)
"""Tried in turn, until the prototypes reproduce the labels."""
FEW_MISSES = 0.02
"""Up to this share of the rows, patches take fewer prototypes than finer means do."""
MOST_PATCHES = 400
PATCHES = 2
"""Rounds in which each row that is still missed gets a prototype beside it."""
SOFTNESS = 2.0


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
    if metric != "euclidean":
        from scipy.spatial.distance import cdist

        groups = (centres[owners == cluster] for cluster in range(owners.max() + 1))
        columns = [cdist(np.nan_to_num(points), group, metric).min(axis=1) for group in groups]
        return np.nan_to_num(np.column_stack(columns)) ** 2
    # Each cluster fills whole lanes, if need be with its last prototype again.
    counts = np.bincount(owners)
    starts = np.r_[0, np.cumsum(-(-counts // WIDTH) * WIDTH)]
    homes = np.repeat(np.arange(len(counts)), np.diff(starts))
    ranks = np.minimum(np.arange(starts[-1]) - starts[homes], counts[homes] - 1)
    lanes = np.argsort(owners, kind="stable")[(np.cumsum(counts) - counts)[homes] + ranks]
    table = np.array(centres[lanes].T, np.float32, order="C")
    out = np.empty((len(points), len(counts)))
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

    def _distances(self, data: Table, space: Space) -> Floats:
        def measure(block: Table) -> Floats:
            points = space.coordinates(block)
            return squared_distances(points, self.centres, self.owners, self.metric)

        return by_blocks(measure, data)

    def proba(self, data: Table) -> Floats:
        return chances_from(self._distances(data, self.space), self.variance)

    def strangeness(self, data: Table) -> Floats:
        return np.sqrt(self._distances(data, self.space.unbounded()).min(axis=1))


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


def _means(points: Floats, labels: Ints, count: int, seed: int) -> tuple[Floats, Ints]:
    """The mean of each cluster's part of `count` k-means cells, and its cluster. None is a row."""
    cells = fit_kmeans(points, count, seed=seed, patience=0, tolerance=1e-2, max_steps=2).labels
    parts, members = np.unique(labels * count + cells, return_inverse=True)
    centres = means_of(points, members)[0]
    strays = squared_lengths(points - centres[members])
    lone = np.bincount(members, strays) < 1e-12 * strays.max() + 1e-24
    if lone.any():
        # A quarter of the way to the next row, a prototype still wins its own.
        centres[lone] = _towards_others(centres[lone], points, 1 / 4)
    return centres, parts // count


def fit_prototypes(
    space: Space,
    points: Floats,
    labels: Ints,
    seed: int,
    metric: str = "euclidean",
) -> Prototypes:
    """As few as reproduce the labels of the points."""
    for rows_each in ROWS_PER_PROTOTYPE:
        centres, owners = _means(points, labels, -(-len(points) // rows_each), seed)
        squares = squared_distances(points, centres, owners, metric)
        found = squares.argmin(axis=1)
        if np.sum(found != labels) < FEW_MISSES * len(points):
            break
    for _ in range(PATCHES):
        wrong = np.flatnonzero(found != labels)
        if not 0 < len(wrong) <= MOST_PATCHES:
            break
        centres = np.vstack([centres, _towards_others(points[wrong], points, 1 / 4)])
        owners = np.append(owners, labels[wrong])
        squares = squared_distances(points, centres, owners, metric)
        found = squares.argmin(axis=1)
    variance = np.mean(squares.min(axis=1)) / np.sqrt(points.shape[1]) * SOFTNESS
    return Prototypes(space, centres, owners, max(float(variance), 1e-30), metric)
