"""Stand-ins for a method that cannot be run again, and for data with nothing to find."""

from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import cluster_jaccard
from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import rows_of
from clusterjury.evidence.protocols import fresh_stability
from clusterjury.evidence.record import NullReference
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.models.kmeans.refit import KMeansRefit
from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.em import Form, labels_of, run
from clusterjury.models.shapes.space import common_features, features_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator, scattered

_COMMON_LEVELS = 32
_NULL_ROWS = 2000
_NULL_COLUMNS = 50
_NULL_CELLS = 1_000_000


def points_of(table: Table, *, standard: bool = True) -> Floats:
    """The table's features with gaps at the mean, and if `standard` its numbers standardized."""
    points, shares = (
        features_of(table, common_features(table, _COMMON_LEVELS)),
        table.weights / table.weights.sum(),
    )
    if (gaps := np.isnan(points)).any():
        means = shares @ np.where(gaps, 0, points) / np.maximum(shares @ ~gaps, 1e-300)
        points = np.where(gaps, means, points)
    if standard:
        points = points - shares @ points
        numbers = points[:, : len(table.schema.as_numbers.numeric)]
        spreads = np.sqrt(shares @ numbers**2)
        numbers /= np.where(spreads > 0, spreads, 1)
    return points


def matched_gaussian(
    points: Floats, weights: Floats, size: int, rng: np.random.Generator
) -> Floats:
    """Rows from one Gaussian with the mean and covariance of `points`."""
    mean = np.average(points, axis=0, weights=weights)
    root = np.linalg.qr((points - mean) * np.sqrt(weights / weights.sum())[:, None], mode="r")
    return mean + rng.standard_normal((size, len(root))) @ root


def null_reference(
    data: Dataset, labels: Ints, units: Units, draws: int, seed: int
) -> NullReference:
    """How stable as many clusters are in one population, by a quick method fit for its kind."""
    k, rng = int(labels.max()) + 1, generator(seed, "null")
    size = min(units.total, max(_NULL_ROWS, 20 * k))
    even = Units.whole(np.ones(size))
    if not isinstance(data, Table):
        some = without_gaps(rng.choice(labels, size))
        overlap = cluster_jaccard(some, rng.permutation(some), np.ones(size))[some].mean()
        return NullReference(float(overlap), "labels dealt at random")
    table = rows_of(data, units.disjoint(rng, size)[0])
    if table.schema.as_numbers.coded:
        refits = [_on_independent_columns(table, k, size, rng)]
        description = "a mixture fitted to the same columns, made independent"
    else:
        few = table.take(scattered(table.n_rows, _NULL_CELLS // len(table.schema.columns)))
        points = points_of(few)
        if points.shape[1] > _NULL_COLUMNS:
            # A random projection keeps the shape that matters to k-means, and costs less.
            points = points @ rng.standard_normal((points.shape[1], _NULL_COLUMNS))
        clouds = (matched_gaussian(points, few.weights, size, rng) for _ in range(draws))
        refits = [KMeansRefit(cloud, k, patience=1) for cloud in clouds]
        description = "k-means on one Gaussian with the same correlations"
    figures = [fresh_stability(refit, even, 1, derive(seed, i)) for i, refit in enumerate(refits)]
    return NullReference(float(np.mean(np.nan_to_num(figures))), description)


def _on_independent_columns(table: Table, k: int, size: int, rng: np.random.Generator) -> Refit:
    design = plain_design(table)
    pool = rng.choice(table.n_rows, size, p=table.weights / table.weights.sum())
    slots, numbers = (rng.permuted(part[pool], axis=0) for part in (design.slots, design.numbers))
    null = replace(design, slots=slots, numbers=numbers, weights=np.ones(size))
    form = Form.free(null.layout, "diagonal")

    def refit(weights: Floats, seed: int) -> Ints:
        sample = null.reweighted(weights)
        start = moves.fresh_start(sample, form, k, generator(seed))
        return labels_of(null, run(sample, form, start, max_steps=30))

    return refit
