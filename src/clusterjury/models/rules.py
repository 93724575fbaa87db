"""A small decision tree, on a few columns, that assigns rows to given clusters."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from clusterjury.data.identifiers import FEWEST_ROWS
from clusterjury.data.schema import Column
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.seeds import generator

FOLDS = 5
_MOST_LEVELS, _MOST_DEPTH, _SCREENED_ROWS = 24, 24, 2000
_LEAF_COST = 0.002
"""A rule must place this share of the rows better."""

Cells = dict[Column, Floats]
"""Numbers, whole days, or else the codes of levels. NaN where missing."""


class Branch(NamedTuple):
    """A missing value fails every test, and so takes `no`."""

    column: Column
    operator: str
    """One of "<=", ">", "=" and "known"."""
    operand: float = 0.0
    yes: "Tree" = 0
    no: "Tree" = 0

    def holds(self, values: Floats) -> Bools:
        compare = {"<=": np.less_equal, ">": np.greater, "=": np.equal}.get(self.operator)
        return compare(values, self.operand) if compare else ~np.isnan(values)


Tree = Branch | int
Path = tuple[tuple[Branch, bool], ...]


def paths(tree: Tree, path: Path = ()) -> Iterator[tuple[int, Path]]:
    """Each leaf's cluster, and the outcomes of the tests that lead there."""
    if isinstance(tree, int):
        yield tree, path
    else:
        yield from paths(tree.yes, (*path, (tree, True)))
        yield from paths(tree.no, (*path, (tree, False)))


def apply(tree: Tree, cells: Cells, rows: Ints) -> Ints:
    if isinstance(tree, int):
        return np.full(len(rows), tree)
    labels, holds = np.empty(len(rows), np.int64), tree.holds(cells[tree.column][rows])
    labels[holds] = apply(tree.yes, cells, rows[holds])
    labels[~holds] = apply(tree.no, cells, rows[~holds])
    return labels


def _between(low: float, high: float) -> float:
    """The roundest number near the middle of a gap."""
    if low % 1 == high % 1 == 0 and high - low < 4:
        return float((low + high) // 2)
    coarse, middle = -math.ceil(math.log10(high - low)), float(low + high) / 2
    rounded = (round(middle, digits) for digits in range(coarse, coarse + 3))
    return next((x for x in rounded if abs(x - middle) <= (high - low) / 3 and x < high), low)


class Learner:
    def __init__(self, cells: Cells, labels: Ints, weights: Floats, max_columns: int) -> None:
        self.cells, self.labels, self.max_columns = cells, labels, max_columns
        # By plain weight, a small cluster would get no rule at all.
        shares = np.bincount(labels, weights)[labels] / weights.sum()
        self.weights = weights / shares * np.maximum(shares**0.75, 0.01)
        self.features: list[tuple[Column, float | None]] = []
        matrix = []
        for column, values in cells.items():
            distinct, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
            if not column.is_coded or (column.type == "ordered" and not column.withheld):
                self.features.append((column, None))
                # Ranks, since the library would round the numbers to single precision.
                matrix.append(np.where(np.isnan(values), np.nan, ranks))
                continue
            counts[np.isnan(distinct) | np.isin(distinct, column.scores[list(column.withheld)])] = 0
            for at in np.argsort(-counts, kind="stable")[:_MOST_LEVELS]:
                self.features.append((column, float(distinct[at])))
                matrix.append((ranks == at) * (counts[at] >= FEWEST_ROWS))
        self.matrix = np.array(matrix, np.float32)
        self.owners = np.unique([x.name for x, _ in self.features], return_inverse=True)[1]

    def held_out(self, seed: int) -> Ints:
        """Each row's cluster by columns and rules that were chosen without it."""
        order = np.lexsort((generator(seed, "folds").random(len(self.labels)), self.labels))
        guesses = np.empty_like(self.labels)
        for fold in range(min(FOLDS, len(order))):
            held = order[fold::FOLDS]
            guesses[held] = apply(self.learn(np.setdiff1d(order, held)), self.cells, held)
        return guesses

    def learn(self, rows: Ints) -> Tree:
        """Drop the columns that the tree needs least, a third at a time, until few are left."""
        kept, most = np.arange(len(self.features)), self.max_columns
        some = generator(0, "screening").permutation(rows)[:_SCREENED_ROWS]
        if len(kept) > 10 * most + 40:
            kept = self._most_telling(some, 5 * most)
        while (count := len(np.unique(self.owners[kept]))) > most:
            tree = self._fit(some, kept, "gini")  # Quicker than entropy, and as good to rank by.
            worth = np.bincount(self.owners[kept], tree.feature_importances_)
            best = np.argsort(-worth, kind="stable")[: max(most, min(2 * count // 3, 3 * most))]
            kept = kept[np.isin(self.owners[kept], best[worth[best] > 0])]
        if not len(kept):
            return int(np.bincount(self.labels[rows], self.weights[rows]).argmax())
        cost = _LEAF_COST * min(1, 8 / (self.labels.max() + 1)) * self.weights[rows].sum()
        return self._pruned(self._fit(rows, kept).tree_, 0, rows, kept, cost)[0]

    def _most_telling(self, rows: Ints, count: int) -> Ints:
        """The features that each cluster differs on most, since trees on very many are slow."""
        cells = self.matrix[:, rows]
        known = (~np.isnan(cells)).sum(axis=1, keepdims=True).clip(1)
        cells = np.nan_to_num(cells - np.nansum(cells, axis=1, keepdims=True) / known)
        members = self.labels[rows, None] == np.unique(self.labels[rows])
        gaps = np.abs(cells @ members) / cells.std(axis=1, keepdims=True).clip(1e-9)
        ranks = np.argsort(-gaps, axis=0, kind="stable").argsort(axis=0).min(axis=1)
        return np.sort(np.argsort(ranks, kind="stable")[:count])

    def _fit(self, rows: Ints, kept: Ints, criterion: str = "entropy") -> Any:
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(
            criterion=criterion,
            max_depth=_MOST_DEPTH,
            max_leaf_nodes=16 + 4 * int(self.labels.max() + 1),
            min_samples_leaf=FEWEST_ROWS,
            random_state=0,
        )
        return tree.fit(self.matrix[kept][:, rows].T, self.labels[rows], self.weights[rows])

    def _pruned(
        self, fit: Any, node: int, rows: Ints, kept: Ints, cost: float
    ) -> tuple[Tree, float]:
        """The subtree with the least weight misplaced, plus `cost` a leaf; and that sum."""
        sizes = np.bincount(self.labels[rows], self.weights[rows])
        leaf = int(sizes.argmax()), sizes.sum() - sizes.max() + cost
        if fit.children_left[node] < 0 or leaf[1] <= 2 * cost:
            return leaf
        feature = kept[fit.feature[node]]
        (column, level), ranks = self.features[feature], self.matrix[feature, rows]
        values, children = self.cells[column][rows], [fit.children_left, fit.children_right]
        low, high = values[ranks <= fit.threshold[node]], values[ranks > fit.threshold[node]]
        if level is not None:
            split = Branch(column, "=", level)
        elif not len(high):
            split = Branch(column, "known")
        else:
            operator = ">" if fit.missing_go_to_left[node] else "<="
            split = Branch(column, operator, _between(low.max(), high.min()))
        holds, turn = split.holds(values), -1 if split.operator in ("=", ">") else 1
        (yes, yes_cost), (no, no_cost) = (
            self._pruned(fit, child[node], part, kept, cost)
            for child, part in zip(children[::turn], (rows[holds], rows[~holds]), strict=True)
        )
        whole = yes_cost + no_cost
        return (split._replace(yes=yes, no=no), whole) if whole < leaf[1] else leaf
