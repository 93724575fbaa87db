"""A verdict on labels from elsewhere, beside what our own search finds in the same rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.partitions import likeness, overlaps
from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.resampling import Refit
from clusterjury.models.kmeans.refit import KMeansRefit
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.selection.outcome import Selection, Verdict
from clusterjury.selection.surrogates import points_of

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
