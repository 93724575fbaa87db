"""Lay a sample of rows out on a plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import weighted_members
from clusterjury.data.table import MISSING, Table
from clusterjury.report.text import plain
from clusterjury.runtime.arrays import Floats, Ints

MOST_COLUMNS = 100
_MOST_LEVELS, _MOST_FEATURES, _MOST_FACED = 12, 300, 100
_FARTHEST = 3.0
"""Standard deviations: a few remote rows must not take up the whole map."""


@dataclass(frozen=True, eq=False)
class Map:
    points: Floats
    """[row, 2]."""
    labels: Ints
    caption: str
    axes: tuple[str, str] = ("", "")
    has_units: bool = False
    centrality: Floats | None = None
    """Higher for rows that are more typical of their cluster."""
    links: Ints | None = None
    """[link, 2]: pairs of rows to join by a line."""


def _members(labels: Ints) -> Any:
    """[cluster, row]: multiplying by it takes each cluster's mean."""
    return weighted_members(labels, 1 / np.bincount(labels)[labels])


def _features(table: Table) -> tuple[Floats, list[str]]:
    """Centred columns of about equal spread, and what a high value of each means."""
    coded = list(zip(table.schema.coded, table.codes.T, strict=True))
    ordered = [(column, codes) for column, codes in coded if column.type == "ordered"]
    ranks = [np.where(codes == MISSING, np.nan, codes) for _, codes in ordered]
    numbers = np.column_stack([table.numbers, *ranks])
    gaps = np.isnan(numbers)
    seen = np.maximum((~gaps).sum(axis=0), 1)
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
    return np.hstack(parts)[:, :_MOST_FEATURES], names[:_MOST_FEATURES]


def _between(centres: Floats, labels: Ints) -> Floats:
    """The scatter of the directions between clusters, in which near pairs count as far ones do."""
    sizes = np.bincount(labels)
    squares = np.square(centres[:, None] - centres).sum(axis=2)
    pulls = np.sqrt(np.minimum.outer(sizes, sizes)) / np.where(squares > 1e-9, squares, np.inf)
    # Centres that all but coincide, as those of nested rings do, point nowhere.
    pulls *= np.minimum(squares, 1)
    scatter = centres.T @ (np.diag(pulls.sum(axis=1)) - pulls) @ centres
    return scatter / np.sqrt(np.minimum.outer(sizes, sizes)).sum() * 2


def _axis_title(loadings: Floats, names: list[str]) -> str:
    return f"{names[loadings.argmax()]} \N{RIGHTWARDS ARROW}" if loadings.max() > 0 else ""


def table_map(table: Table, labels: Ints, *, by_clusters: bool) -> Map:
    """The columns themselves if there are two, and otherwise a projection.

    Turning the plane to face the clusters would show gaps in any noise with enough columns, so
    `by_clusters` is only for data that has been found to hold some.
    """
    table = table.as_numbers()
    features, names = _features(table)
    centres = _members(labels) @ features
    centrality = -np.square(features - centres[labels]).sum(axis=1)
    centrality -= np.isnan(table.numbers).sum(axis=1) + (table.codes == MISSING).sum(axis=1)
    rng, columns = np.random.default_rng(0), table.schema.columns
    if len(columns) <= 2 and all(column.type in ("number", "count") for column in columns):
        points = np.column_stack([table.numbers, rng.random(len(labels))])[:, :2]
        titles = [plain(column.name, 40) for column in columns]
        caption = "Each mark is a row." + " Their heights are random." * (len(columns) == 1)
        return Map(points, labels, caption, (titles[0], [*titles, ""][1]), True, centrality)
    scatter = features.T @ features
    if by_clusters and 0 < labels.max() < _MOST_FACED:
        scatter = 0.3 * scatter / max(np.trace(scatter), 1e-300) + _between(centres, labels)
    axes = np.linalg.eigh(scatter)[1][:, ::-1][:, :2]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    axes = np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))
    points = features @ axes
    shown = "the differences between clusters" if by_clusters else "most of the variation"
    caption = f"Each mark is a row, on a plane turned to show {shown}."
    caption += " Each axis blends many columns and is named after its main one."
    if len(np.unique(points.round(6), axis=0)) < 0.7 * len(points):
        points = points + rng.normal(0, 0.06 * max(points.std(), 1e-9), points.shape)
        caption += " Equal rows are shaken apart."
    first, second = (_axis_title(loadings, names) for loadings in axes.T)
    return Map(points, labels, caption, (first, second), False, centrality)


def sparse_map(matrix: Any, labels: Ints, noun: str, *, by_clusters: bool) -> Map:
    """For documents by words, or nodes by neighbours: too many directions for one plane."""
    matrix = sparse.csr_array(matrix, dtype=float).log1p()
    holders = np.bincount(matrix.indices, minlength=matrix.shape[1])
    matrix.data *= np.log1p(len(labels) / holders[matrix.indices])
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    matrix = sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ matrix
    if not by_clusters or not labels.any():
        caption = f"Each mark is a {noun}, on the plane that shows most of the variation."
        return Map(_leading_plane(matrix), labels, caption)
    likeness = (matrix @ (_members(labels) @ matrix).T).toarray()
    # A row's likeness to itself would pull it to its own cluster even in noise.
    sizes, own = np.bincount(labels)[labels], (np.arange(len(labels)), labels)
    likeness[own] = (likeness[own] * sizes - (lengths > 0)) / np.maximum(sizes - 1, 1)
    likeness -= np.quantile(likeness, 0.25, axis=0)  # What every row has in common with it.
    pulls = (np.maximum(likeness, 0) / np.maximum(likeness.max(axis=1), 1e-12)[:, None]) ** 2
    pulls /= np.maximum(pulls.sum(axis=1, keepdims=True), 1e-12)
    k = pulls.shape[1]
    angles = np.empty(k)
    angles[_tour(_members(labels) @ pulls)] = np.pi - 2 * np.pi * np.arange(k) / k
    points = pulls @ np.column_stack([np.cos(angles), np.sin(angles)])
    points += np.random.default_rng(0).normal(0, min(0.07, 0.5 / k), points.shape)
    caption = (
        f"Clusters stand in a ring, alike ones side by side. Each mark is a {noun}, pulled towards "
        "the clusters that it resembles: those near the middle resemble several."
    )
    return Map(points, labels, caption)


def _leading_plane(matrix: Any) -> Floats:
    """Two principal components, by subspace iteration."""
    basis = np.random.default_rng(0).normal(size=(matrix.shape[0], 6))
    for _ in range(12):
        basis = matrix @ (matrix.T @ (basis - basis.mean(axis=0)))
        basis = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)[0]
    return np.pad(basis, ((0, 0), (0, 1)))[:, :2]


def _tour(ties: Floats) -> list[int]:
    """An order in which each cluster is followed by the most alike of those left."""
    ties, order = ties + ties.T, [0]
    for _ in range(len(ties) - 1):
        ties[:, order[-1]] = -np.inf
        order.append(int(ties[order[-1]].argmax()))
    return order
