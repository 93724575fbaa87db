"""A forest of dependencies between columns of classes (Chow and Liu)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import xlogy

from clusterjury.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Forest:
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
