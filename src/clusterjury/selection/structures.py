"""Let a tree of dependencies between columns compete with the clusters, and sit inside them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import logsumexp, xlogy

from clusterjury.criteria.labels import by_size
from clusterjury.data.table import Table
from clusterjury.evidence.columns import classes_of
from clusterjury.evidence.held_out import Part
from clusterjury.evidence.resampling import Units
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint

# A forest of dependencies between columns of classes (Chow and Liu).


@dataclass(frozen=True, eq=False)
class ChowLiuForest:
    parents: Ints
    """[column]: the column that it depends on, or -1."""
    log_chances: tuple[Floats, ...]
    """For each column, [class of its parent, its own class]. A root has one row."""

    @classmethod
    def fit(cls, classes: Ints, widths: Ints, weights: Floats, *, linked: bool = True) -> Self:
        """`classes` is [row, column]. Without `linked`, the columns are independent."""
        parents = _best_parents(classes, widths, weights) if linked else np.full(len(widths), -1)
        tables = []
        for column, (parent, width) in enumerate(zip(parents, widths, strict=True)):
            own = classes[:, column]
            overall = (np.bincount(own, weights, width) + 0.5) / (weights.sum() + width / 2)
            chances = overall[None]
            if parent >= 0:
                cells = np.bincount(
                    classes[:, parent] * width + own, weights, widths[parent] * width
                )
                chances = cells.reshape(-1, width) + overall * width / 2
            tables.append(np.log(chances / chances.sum(axis=1, keepdims=True)))
        return cls(parents, tuple(tables))

    def log_chance(self, classes: Ints) -> Floats:
        """Of each row, in nats."""
        total = np.zeros(len(classes))
        for column, (parent, table) in enumerate(zip(self.parents, self.log_chances, strict=True)):
            total += table[classes[:, parent] if parent >= 0 else 0, classes[:, column]]
        return total


def _best_parents(classes: Ints, widths: Ints, weights: Floats) -> Ints:
    """The spanning forest of the links whose information outweighs their parameters."""
    n_rows, n_columns = classes.shape
    starts, total = np.cumsum(widths) - widths, weights.sum()
    cells = (classes + starts).ravel(), np.arange(n_rows + 1) * n_columns
    marks = csr_array((np.repeat(np.sqrt(weights), n_columns), *cells), (n_rows, widths.sum()))
    together = (marks.T @ marks).toarray()
    alone = together.diagonal()
    terms = xlogy(together, together * total / np.maximum(np.outer(alone, alone), 1e-300))
    information = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    free = np.add.reduceat(alone > 0, starts, dtype=int) - 1
    gains = information - np.outer(free, free) * np.log(max(total, 2)) / 2
    links = minimum_spanning_tree(-np.triu(np.where(gains > 1e-9, gains, 0), 1))
    parents = np.full(n_columns, -2)
    for root in range(n_columns):
        if parents[root] == -2:
            reached, before = breadth_first_order(links, root, directed=False)
            parents[reached] = np.maximum(before[reached], -1)
    return parents


MAX_COLUMNS = 200
_MOST_CLASSES = 16
_MOST_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Structures:
    """Held-out bits a row under four accounts of a table, whose numbers are read as quartiles."""

    independent: float
    tree: float
    clusters: float
    """With independent columns within each cluster."""
    trees_in_clusters: float
    links: tuple[tuple[str, ...], ...]
    """The pairs of columns that the single tree joins."""

    @property
    def best(self) -> str:
        """The name of the shortest figure. A simpler account wins a near tie."""
        names = ("independent", "tree", "clusters", "trees_in_clusters")
        least = min(getattr(self, name) for name in names)
        slack = 0.01 + 0.02 * (self.independent - least)
        return next(name for name in names if getattr(self, name) <= least + slack)

    @property
    def sentence(self) -> str:
        return {
            "independent": "Neither the clusters nor links between columns help to predict a row.",
            "tree": "A tree of links between columns predicts as well without the clusters.",
            "clusters": "The clusters account for the links between columns.",
            "trees_in_clusters": "The clusters help, and columns stay linked within them.",
        }[self.best]


def compare_structures(table: Table, labels: Ints, seed: int) -> Structures:
    """Each half of the rows is coded by the models of the other."""
    halves = Units.of(table).halves(generator(seed, "structures"), _MOST_ROWS)
    first, second = (Part.of(half, labels) for half in halves)
    sides = table.take(np.concatenate([first.rows, second.rows]))
    columns = classes_of(sides, np.concatenate([first.weights, second.weights]), 4)
    classes = np.column_stack([by_size(column, _MOST_CLASSES) for column in columns.values()])
    widths = classes.max(axis=0) + 1
    one, other = np.split(classes, [len(first.rows)])

    def nats(train: Ints, part: Part, test: Ints, groups: Ints, linked: bool) -> Floats:
        joint = []
        for group in range(groups.max() + 1):
            checkpoint()
            weights = part.weights[groups == group]
            forest = ChowLiuForest.fit(train[groups == group], widths, weights, linked=linked)
            joint.append(forest.log_chance(test) + math.log(weights.sum() / part.weights.sum()))
        return -logsumexp(joint, axis=0)

    weights, bits = np.concatenate([second.weights, first.weights]), []
    for clustered, linked in ((0, False), (0, True), (1, False), (1, True)):
        folds = ((one, first, other), (other, second, one))
        coded = [nats(*fold, fold[1].labels * clustered, linked) for fold in folds]
        bits.append(float(np.average(np.concatenate(coded), weights=weights)) / math.log(2))
    names = list(columns)
    parents = ChowLiuForest.fit(np.vstack([other, one]), widths, weights).parents
    links = tuple((names[parent], names[own]) for own, parent in enumerate(parents) if parent >= 0)
    return Structures(bits[0], bits[1], bits[2], bits[3], links)
