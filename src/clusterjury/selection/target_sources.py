"""Components that might predict a target, and their merges. Only training rows are seen here."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterjury.criteria.labels import joined, without_gaps
from clusterjury.criteria.marginal import dirichlet_costs
from clusterjury.criteria.partitions import contingency
from clusterjury.data.table import Table
from clusterjury.evidence.discrete import classes_of
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.search import best_at_each_k, sweep
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.selection.within import best_within

MOST_COMPONENTS = 12
_MOST_LEVELS = 64
_SEARCH_ROWS = 3000

Origin = Literal["levels", "mixture", "classes"]
"""A column's own levels; a mixture that never sees the target; one component for each class."""


def class_cost(counts: Floats) -> Floats:
    """Nats for the classes of each group, from counts [..., class], under Jeffreys's prior."""
    return dirichlet_costs(counts, 0.5)


def saving(groups: Ints, classes: Ints, weights: Floats) -> float:
    """Nats saved on the target's classes by knowing the groups. Idle groups make it negative."""
    counts = contingency(groups, classes, weights)
    return float(class_cost(counts.sum(axis=0)) - class_cost(counts).sum())


@dataclass(frozen=True)
class Recipe:
    columns: tuple[str, ...]
    origin: Origin

    def fit(self, table: Table, classes: Ints, fewest: int, seed: int) -> MixtureModel:
        """A mixture on the columns, with `fewest` components or more if the recipe has a choice."""
        table = table.select(self.columns)
        design = plain_design(table)
        if self.origin == "mixture":
            sample = design.sample(_SEARCH_ROWS, generator(seed, "sample"))
            most = max(fewest, MOST_COMPONENTS)
            found = best_at_each_k(sweep(sample, min_k=fewest, max_k=most, seed=seed))
            _, fit = min(found.values(), key=lambda s: (s.fit.k < fewest, s.cost))
        else:
            labels = table.codes[:, 0] if self.origin == "levels" else classes
            fit = best_within(design, without_gaps(labels))
        return MixtureModel.of(design.layout, fit)


def recipes(table: Table, classes: Ints) -> list[Recipe]:
    """On the 1, 2, 4 and 8 columns that tell most alone, on all that tell anything, and on all."""
    savings = {
        name: saving(column, classes, table.weights)
        for name, column in classes_of(table, table.weights, 4).items()
    }
    ranked = sorted(savings, key=lambda name: (-savings[name], name))
    telling = max(1, sum(savings[name] > 0 for name in ranked))
    sizes = {*(size for size in (1, 2, 4, 8) if size < telling), telling, len(ranked)}
    origins: tuple[Origin, ...] = ("mixture", "classes")
    few_classes = len(np.unique(classes)) <= _MOST_LEVELS
    found = [
        Recipe(tuple(ranked[:size]), origin)
        for size in sorted(sizes, reverse=True)
        for origin in origins[: 1 + few_classes]
    ]
    (best,) = table.select(ranked[:1]).schema.columns
    if best.is_coded and len(best.levels) <= _MOST_LEVELS:
        found.append(Recipe((best.name,), "levels"))
    return found


def merges(chances: Floats, classes: Ints, weights: Floats) -> dict[int, Ints]:
    """For each k, the cluster of each component, joining first those whose classes are alike."""
    size = chances.shape[1]
    counts = np.zeros((size, int(classes.max()) + 1))
    np.add.at(counts, (chances.argmax(axis=1), classes), weights)
    groups = np.arange(size)
    found = {size: groups}
    for k in range(size, 1, -1):
        first, second = np.triu_indices(k, 1)
        own = class_cost(counts)
        rises = class_cost(counts[first] + counts[second]) - own[first] - own[second]
        idle = counts.sum(axis=1) == 0
        cheapest = np.where(idle[first] | idle[second], -np.inf, rises).argmin()
        kept, gone = first[cheapest], second[cheapest]
        counts[kept] += counts[gone]
        counts = np.delete(counts, gone, axis=0)
        found[k - 1] = groups = joined(groups, kept, gone)
    return found
