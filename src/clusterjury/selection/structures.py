"""Let a tree of dependencies between columns compete with the clusters, and sit inside them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from clusterjury.criteria.labels import by_size
from clusterjury.data.table import Table
from clusterjury.evidence.discrete import classes_of
from clusterjury.evidence.held_out import Part
from clusterjury.evidence.resampling import Units
from clusterjury.models.dependencies import Forest
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint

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
            forest = Forest.fit(train[groups == group], widths, weights, linked=linked)
            joint.append(forest.log_chance(test) + math.log(weights.sum() / part.weights.sum()))
        return -logsumexp(joint, axis=0)

    weights, bits = np.concatenate([second.weights, first.weights]), []
    for clustered, linked in ((0, False), (0, True), (1, False), (1, True)):
        folds = ((one, first, other), (other, second, one))
        coded = [nats(*fold, fold[1].labels * clustered, linked) for fold in folds]
        bits.append(float(np.average(np.concatenate(coded), weights=weights)) / math.log(2))
    names = list(columns)
    parents = Forest.fit(np.vstack([other, one]), widths, weights).parents
    links = tuple((names[parent], names[own]) for own, parent in enumerate(parents) if parent >= 0)
    return Structures(bits[0], bits[1], bits[2], bits[3], links)
