"""Lay a sample of rows out on a plane, and the levels side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from clusterjury.criteria.labels import weighted_members, without_gaps
from clusterjury.data.table import MISSING, Table
from clusterjury.report.text import plain
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator

MOST_FEATURES = 1000
_MOST_LEVELS, _MOST_FACED, _MOST_NUMBERED, _AXES = 12, 100, 40, 40
_FARTHEST = 3.0
"""Standard deviations: a few remote rows must not take up the whole map."""
_SMEARED = (0.12, 0.3)
"""A plane fails if this many more of the rows have a nearest neighbour from another cluster.
The second holds in haste."""


@dataclass(frozen=True, eq=False)
class Map:
    points: Floats
    """[row, 2]."""
    caption: str
    axes: tuple[str, str] = ("", "")
    has_units: bool = False
    links: Ints | None = None
    """[link, 2]: pairs of rows to join by a line."""


def _centres(features: Floats, labels: Ints) -> Floats:
    return weighted_members(labels, 1 / np.bincount(labels)[labels]) @ features


def table_features(table: Table) -> tuple[Floats, list[str]]:
    """Centred columns of about equal spread, and what a high value of each means."""
    table = table.as_numbers()
    coded = list(zip(table.schema.coded, table.codes.T, strict=True))
    ordered = [(column, codes) for column, codes in coded if column.type == "ordered"]
    ranks = [np.where(codes == MISSING, np.nan, codes) for _, codes in ordered]
    numbers = np.column_stack([table.numbers, *ranks])
    gaps = np.isnan(numbers)
    seen = np.maximum((~gaps).sum(axis=0), 1)
    # An amount whose mean is under a twentieth of its peak has a long tail, which is pulled in.
    means, filled = np.nansum(numbers, axis=0) / seen, np.nan_to_num(numbers)
    is_long = (filled.min(axis=0) >= 0) & (20 * means > 0) & (20 * means < filled.max(axis=0))
    numbers[:, is_long] = np.log1p(10 * numbers[:, is_long] / means[is_long])
    numbers = np.where(gaps, 0, numbers - np.nansum(numbers, axis=0) / seen)
    spread = np.sqrt((numbers**2).sum(axis=0) / seen)
    parts = [_FARTHEST * np.tanh(numbers / np.where(spread > 0, spread, 1) / _FARTHEST)]
    names = [plain(column.name, 40) for column in table.schema.numeric]
    names += [plain(f"{column.name}: {column.levels[-1]}", 40) for column, _ in ordered]
    for column, codes in (each for each in coded if each[0].type != "ordered"):
        known = codes != MISSING
        common = np.argsort(-np.bincount(codes[known], minlength=1), kind="stable")[:_MOST_LEVELS]
        marks = codes[:, None] == common
        parts.append((marks - marks.sum(axis=0) / max(known.sum(), 1)) * known[:, None] * 2**0.5)
        names += [plain(f"{column.name}: {column.levels[level]}", 40) for level in common]
    return np.hstack(parts)[:, :MOST_FEATURES], names[:MOST_FEATURES]


def centrality(features: Floats, labels: Ints) -> Floats:
    """Higher for rows that lie nearer the middle of their cluster."""
    return -np.square(features - _centres(features, labels)[labels]).sum(axis=1)


def unit_rows(matrix: Any) -> Any:
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ matrix


def _principal_components(matrix: Any) -> Floats:
    """The leading ones of a dense or sparse matrix, by subspace iteration."""
    basis = generator(0, "report").normal(size=(matrix.shape[0], _AXES))
    for _ in range(5):
        basis = matrix @ (matrix.T @ (basis - basis.mean(axis=0)))
        basis, variances, _ = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)
    return basis * np.sqrt(variances)


def _between(centres: Floats, labels: Ints) -> Floats:
    """The scatter of the directions between clusters, in which near pairs count as far ones do."""
    sizes = np.bincount(labels)
    squares = np.square(centres[:, None] - centres).sum(axis=2)
    pulls = np.sqrt(np.minimum.outer(sizes, sizes)) / np.where(squares > 1e-9, squares, np.inf)
    # Centres that all but coincide, as those of nested rings do, point nowhere.
    pulls *= np.minimum(squares, 1)
    scatter = centres.T @ (np.diag(pulls.sum(axis=1)) - pulls) @ centres
    return scatter / np.sqrt(np.minimum.outer(sizes, sizes)).sum() * 2


def neighbour_agreement(points: Floats, labels: Ints) -> float:
    """Of some 500 rows, the share whose nearest neighbour is in their cluster."""
    some = np.arange(0, len(labels), 1 + len(labels) // 500)
    distances = np.square(points).sum(axis=1) - 2 * points[some] @ points.T
    distances[np.arange(len(some)), some] = np.inf
    return float(np.mean(labels[distances.argmin(axis=1)] == labels[some]))


def own_units(table: Table, noun: str) -> Map:
    """Of one or two numbers."""
    points = np.column_stack([table.numbers, generator(0, "report").random(table.n_rows)])[:, :2]
    first, second = [*(plain(name, 40) for name in table.schema.names), ""][:2]
    caption = f"Each mark is a {noun}." + " Their heights are random." * (not second)
    return Map(points, caption, (first, second), True)


def projection(
    features: Floats, names: list[str], labels: Ints | None, noun: str, *, hasty: bool = False
) -> Map:
    """Principal axes, turned to face the clusters; or t-SNE, where a plane smears them.

    Either can show gaps in noise, so `labels` are given only where clusters have been found.
    """
    if features.shape[1] > 3 * _AXES:
        features, names = _principal_components(features), []
    rng, scatter = generator(0, "report"), features.T @ features
    labels = None if labels is None else without_gaps(labels)
    if labels is not None and 0 < labels.max() < _MOST_FACED:
        scatter *= 0.3 / max(np.trace(scatter), 1e-300)
        scatter += _between(_centres(features, labels), labels)
    axes = np.linalg.eigh(scatter)[1][:, ::-1][:, :2]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    axes = np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))
    shown = "most of the variation" if labels is None else "the differences between clusters"
    layout = Map(features @ axes, f"Each mark is a {noun}, seen from the side that shows {shown}.")
    if names:
        first, second = (f"{names[x.argmax()]} \u2192" if x.max() > 0 else "" for x in axes.T)
        blend = " Each axis blends columns and is named after its main one."
        layout = Map(layout.points, layout.caption + blend, (first, second))
    if len(np.unique(layout.points.round(6), axis=0)) < 0.7 * len(features):
        jitter = rng.normal(0, 0.06 * max(layout.points.std(), 1e-9), layout.points.shape)
        caption = f"{layout.caption} Equal {noun}s are shaken apart."
        layout = replace(layout, points=layout.points + jitter, caption=caption)
    if labels is None or features.shape[1] <= 2 or len(labels) < 30:
        return layout
    whole, flat = (neighbour_agreement(x, labels) for x in (features, layout.points))
    return layout if whole - flat < _SMEARED[hasty] else _neighbour_map(features, labels, noun)


def sparse_map(matrix: Any, labels: Ints | None, noun: str) -> Map:
    """For documents by words, or nodes by neighbours: the leading axes of their TF-IDF."""
    matrix = sparse.csr_array(matrix, dtype=float).log1p()
    columns, holders = np.unique(matrix.indices, return_inverse=True, return_counts=True)[1:]
    weights = matrix.data * np.log1p(matrix.shape[0] / holders[columns])
    matrix = sparse.csr_array((weights, columns, matrix.indptr), (matrix.shape[0], len(holders)))
    axes = _principal_components(unit_rows(matrix))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-12
    return projection(axes, [], labels, noun)


def _neighbour_map(features: Floats, labels: Ints, noun: str) -> Map:
    from sklearn.manifold import TSNE

    rng = generator(0, "report")
    features = features + rng.normal(0, 0.02 * features.std(), features.shape)  # Parts equal rows.
    # The shortest schedule, which is enough from a start on the principal axes.
    quick = {"max_iter": 250, "early_exaggeration": 1.0, "angle": 1.0}
    # A cluster smaller than the neighbourhood would shrink to a point.
    perplexity = float(np.clip(np.median(np.bincount(labels)) / 2, 5, 15))
    with threadpool_limits(1):  # Its sums depend on the number of threads.
        points = TSNE(perplexity=perplexity, random_state=0, **quick).fit_transform(features)
    caption = f"Each mark is a {noun}, placed beside those most like it."
    return Map(points.astype(float), f"{caption} The width of a gap on this map means little.")


def label_places(points: Floats, labels: Ints) -> dict[int, Floats]:
    """On a member, since the middle of a ring lies outside it. Where it is crowded, on none."""
    places: dict[int, Floats] = {}
    scaled = points / (np.ptp(points, axis=0) + 1e-300)
    crowded = np.zeros(len(points), bool)
    for cluster in np.unique(labels)[:_MOST_NUMBERED].tolist():
        own = np.flatnonzero(labels == cluster)
        remoteness = np.square(scaled[own] - np.median(scaled[own], axis=0)).sum(axis=1)
        row = own[np.argmin(remoteness + 0.02 * crowded[own])]
        if not crowded[row] or labels.max() < 10:
            places[cluster] = points[row]
            crowded |= np.square(scaled - scaled[row]).sum(axis=1) < 0.07**2
    return places


class Flow(NamedTuple):
    """Rows that stay together from level to level. x counts the levels, and y is about 0 to 1."""

    ks: Sequence[int]
    shown: int
    """The level whose clusters give the colours."""
    bands: Floats
    """[band, point, 2]: cubic curves along the top, and then back along the foot."""
    clusters: list[int]
    """Of each band."""
    bars: list[tuple[int, int, float, float]]
    """Level, cluster, top and height."""


def flow_of(labelings: Sequence[Ints], ks: Sequence[int], shown: int, weights: Floats) -> Flow:
    paths, place = np.unique(np.column_stack(labelings), axis=0, return_inverse=True)
    sizes = np.bincount(place.ravel(), weights)
    largest = np.argsort(-sizes, kind="stable")[:150]
    paths, sizes = paths[largest], sizes[largest] / sizes[largest].sum()
    ranks = _untangled(paths, sizes)
    tops, bars = np.empty(paths.shape), []
    for level, own in enumerate(ranks.T):
        order = np.lexsort((*ranks.T[::-1], own))
        gap = 0.16 / max(own.max(), 4)
        tops[order, level] = np.cumsum(sizes[order]) - sizes[order]
        tops[:, level] += (own - own.max() / 2) * gap
        for rank in range(own.max() + 1):
            inside = own == rank
            cluster = int(paths[inside, level][0])
            bars.append((level, cluster, tops[inside, level].min(), sizes[inside].sum()))
    steps = np.arange(3 * len(ks) - 2)
    curves = tops[:, (steps + 1) // 3]
    down = np.hstack([curves, curves[:, ::-1] + sizes[:, None]])
    across = np.broadcast_to(np.r_[steps, steps[::-1]] / 3, down.shape)
    return Flow(ks, shown, np.dstack([across, down]), paths[:, shown].tolist(), bars)


def _untangled(paths: Ints, sizes: Floats) -> Ints:
    """[path, level]: its cluster's place, which is beside where the cluster's rows came from."""
    ranks, before = np.empty(paths.shape, int), np.zeros(len(paths), int)
    for level, labels in enumerate(paths.T):
        labels = without_gaps(labels)
        middles = np.bincount(labels, sizes * before) / np.bincount(labels, sizes)
        before = ranks[:, level] = np.argsort(np.argsort(middles.round(9), kind="stable"))[labels]
    return ranks
