"""A verdict on labels from elsewhere, beside what our own search finds in the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import cluster_jaccard, likeness, overlaps
from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import rows_of
from clusterjury.evidence.record import Evidence, NullReference
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.evidence.stability import fresh_stability
from clusterjury.models.kmeans.fit import KMeansRefit
from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.em import Form, labels_of, run
from clusterjury.models.shapes.space import common_features, features_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator, in_proportion, scattered
from clusterjury.selection.outcome import Selection, Verdict

# Stand-ins for a method that cannot be run again, and for data with nothing to find.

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
    pool = in_proportion(table.weights, size, rng)
    slots, numbers = (rng.permuted(part[pool], axis=0) for part in (design.slots, design.numbers))
    null = replace(design, slots=slots, numbers=numbers, weights=np.ones(size))
    form = Form.free(null.layout, "diagonal")

    def refit(weights: Floats, seed: int) -> Ints:
        sample = null.reweighted(weights)
        start = moves.fresh_start(sample, form, k, generator(seed))
        return labels_of(null, run(sample, form, start, max_steps=30))

    return refit


_RELATED = 0.2
"""An adjusted Rand index from which labels follow a level, at least in part."""
_WHOLE = 0.95
"""The share of rows that must lie with the bulk of their group, for labels to cut no group."""


class Surrogate(NamedTuple):
    name: str
    refit: Refit
    labels: Ints


def kmeans_surrogates(data: Dataset, k: int, seed: int) -> Iterator[Surrogate]:
    if not isinstance(data, Table):
        return
    for standard in (True, False):
        refit = KMeansRefit(points_of(data, standard=standard), k)
        name = "k-means on standardized columns" if standard else "k-means"
        yield Surrogate(name, refit, refit(data.weights, seed))


def verdict_on(
    labels: Ints,
    weights: Floats,
    saving: float,
    evidence: Evidence,
    search: Selection,
    found: dict[int, Ints],
) -> tuple[Verdict, str]:
    """`found` holds the search's labels by k, and `saving` is in bits over one population."""
    if search.verdict == "too_little_data":
        return search.verdict, search.reason
    if labels.max() < 1:
        return "none", "The labels do not divide the rows into two clusters or more."
    if search.verdict == "none":
        return "none", f"The labels cut up one population. {search.reason}"
    if evidence.vetoed:
        return "none", "The clusters recur no better than cuts through one population do."
    related = max(likeness(labels, other, weights) for other in found.values()) >= _RELATED
    if not related and saving <= 0:
        return "none", f"The data holds {search.k} clusters, but these labels do not follow them."
    if search.verdict == "separated" and _cuts_nothing(labels, found[search.k], weights):
        joined = labels.max() + 1 < search.k
        advice = f" Some hold more than one group: the data has {search.k}." if joined else ""
        return "separated", f"The labels follow gaps in the data.{advice}"
    if search.verdict == "separated":
        return "overlapping", (
            f"The data holds {search.k} separated groups, and the labels cut through some of them."
        )
    return "overlapping", "The labels follow groups that shade into each other."


def _cuts_nothing(labels: Ints, groups: Ints, weights: Floats) -> bool:
    table = overlaps(groups, np.maximum(labels, 0), weights * (labels >= 0))
    bulk = np.zeros(len(table.first_sizes))
    np.maximum.at(bulk, table.first, table.shared)
    return bool(bulk.sum() >= _WHOLE * table.shared.sum())


def closest(
    surrogates: Sequence[Surrogate], labels: Ints, weights: Floats
) -> tuple[Surrogate, float]:
    scored = ((each, likeness(labels, each.labels, weights)) for each in surrogates)
    return max(scored, key=lambda pair: pair[1])
