"""Tests of clusters against single columns and pairs of them, each read as a few classes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from clusterjury.criteria.partitions import contingency, mutual_information
from clusterjury.data.roles import quantiles
from clusterjury.data.table import MISSING, Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator, in_proportion
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import checkpoint, row_blocks, spread_map

# Read any column as a few classes, so that one kind of table of counts can compare them all.


def binned(values: Floats, sample: Floats, bins: int) -> Ints:
    """Bins of equal weight in `sample`, numbered from 1. A missing value is class 0."""
    edges = quantiles(values, sample, np.arange(1, bins) / bins)
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def classes_of(table: Table, sample: Floats, bins: int) -> dict[str, Ints]:
    """Each column's classes, in the table's order. A missing value is class 0."""
    classes = {
        column.name: np.where(codes == MISSING, 0, codes.astype(np.int64) + 1)
        for column, codes in zip(table.schema.coded, table.codes.T, strict=True)
    }
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        classes[column.name] = binned(values, sample, bins)
    return {column.name: classes[column.name] for column in table.schema.columns}


# Tests that a column, which had no say in the clusters, is distributed alike in all of them.

DRAWS, BINS = 1999, 10
_MOST_LEVELS, _BINNED_ROWS = 30, 20_000


def differences(tables: Sequence[Table], labels: Ints, seed: int) -> dict[str, float]:
    """Each column's p-value, corrected for their number by Holm's method."""
    found = {}
    for table in tables:
        rng, repeats = generator(seed, "differences"), np.rint(table.frequencies) * (labels >= 0)
        if table.has_sampling_weights:
            # Keeping each row in proportion to its weight leaves a simple random sample.
            each = table.weights / table.frequencies.clip(1e-300)
            repeats = rng.binomial(repeats.astype(np.int64), each / each.max()).astype(float)
        some = repeats * (rng.random(len(repeats)) * np.count_nonzero(repeats) < _BINNED_ROWS)
        classes = classes_of(table, some, BINS)
        for column in table.schema.columns:
            counts = contingency(labels.clip(0), classes[column.name], repeats)[:, 1:]
            found[column.name] = _p_value(counts, column.type != "category", rng)
    names = sorted((name for name, p in found.items() if not np.isnan(p)), key=found.__getitem__)
    raised = [found[name] * (len(names) - rank) for rank, name in enumerate(names)]
    return dict(zip(names, np.maximum.accumulate(raised).clip(max=1).tolist(), strict=True))


def _p_value(counts: Floats, is_ordered: bool, rng: np.random.Generator) -> float:
    """Kruskal and Wallis's test, or Pearson's; by permutation where Cochran's rule fails."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return np.nan
    if not is_ordered:  # Rare answers are pooled, since they would add only noise.
        counts = counts[:, np.argsort(-counts.sum(axis=0), kind="stable")]
        named = np.clip(np.sum(counts.sum(axis=0) >= 5 * len(counts)), 1, _MOST_LEVELS)
        counts = np.add.reduceat(counts, np.arange(min(named + 1, counts.shape[1])), axis=1)
    sizes, totals, n = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    expected, ranks = np.outer(sizes, totals) / n, totals.cumsum() - totals / 2 - n / 2

    def statistic(tables: Floats) -> Floats:
        if is_ordered:
            return (n - 1) * ((tables @ ranks) ** 2 / sizes).sum(axis=-1) / (totals @ ranks**2)
        return ((tables - expected) ** 2 / expected).sum(axis=(-2, -1))

    if (expected.min() >= 1 and np.mean(expected < 5) <= 0.2) or n >= 2**31:
        freedom = (len(sizes) - 1) * (1 if is_ordered else len(totals) - 1)
        return float(chdtrc(freedom, statistic(counts)))
    from scipy.stats import random_table

    drawn = random_table(sizes, totals).rvs(DRAWS, random_state=rng)
    return float(1 + np.sum(statistic(drawn) >= statistic(counts) * (1 - 1e-9))) / (DRAWS + 1)


# Do clusters found on some columns tell anything of the others (Krupka and Tishby)?

_SHUFFLES = 10


@dataclass(frozen=True)
class HiddenColumns:
    """Bits that the cluster tells of a column, less what shuffled clusters seem to tell."""

    by_column: dict[str, float]
    """While the column was hidden from the clustering. A number is read as its quartile."""
    observed: float
    """The mean over the columns that were clustered on."""

    @property
    def hidden(self) -> float:
        """The mean over hidden columns. Near zero, the clusters say nothing of anything else."""
        return float(np.mean(list(self.by_column.values())))


def across_columns(
    table: Table, cluster: Callable[[Table, int], Ints], folds: int, seed: int
) -> HiddenColumns:
    """Hide each column once, along with the others of its fold."""
    classes = classes_of(table, table.weights, 4)
    names = generator(seed, "folds").permutation(sorted(classes)).tolist()
    folds = min(folds, len(names))
    # Shuffling whole rows, weights and all, would make common rows look informative.
    size = min(round(table.weights.sum()), 20 * table.n_rows + 1000)
    rows = in_proportion(table.weights, size, generator(seed, "observations"))

    def play(fold: int) -> dict[str, float]:
        hidden = names[fold::folds]
        labels = cluster(table.select(set(names) - set(hidden)), derive(seed, fold))[rows]
        shuffled = [generator(seed, fold, turn).permutation(labels) for turn in range(_SHUFFLES)]
        told = {}
        for name, column in classes.items():
            chance = np.mean([mutual_information(each, column[rows]) for each in shuffled])
            told[name] = float(mutual_information(labels, column[rows]) - chance) / math.log(2)
        return told

    played = spread_map(play, range(folds), "hiding columns")
    fold_of = {name: position % folds for position, name in enumerate(names)}
    seen = [
        told[name] for fold, told in enumerate(played) for name in names if fold_of[name] != fold
    ]
    return HiddenColumns(
        {name: played[fold_of[name]][name] for name in classes}, float(np.mean(seen))
    )


# Bivariate residuals: how far each pair of items still goes together within latent classes.

LARGE = 4.0
"""About the 95% point of chi-squared on one degree of freedom, by which the field reads them."""
MOST_LEVELS, _BINS = 1000, 4


@stored("survey.residual", eq=True)
class Residual:
    first: str
    second: str
    value: float
    """Pearson's chi-squared against independence within the classes, over `freedom`."""
    freedom: int


def bivariate_residuals(table: Table, posterior: Floats) -> list[Residual] | None:
    """The largest first, or None if the levels are too many. Numbers are cut at their quartiles."""
    classes = classes_of(table, table.weights, _BINS)
    widths = np.array([max(own.max(), 1) for own in classes.values()])
    if widths.sum() > MOST_LEVELS:
        return None
    names, starts = list(classes), widths.cumsum() - widths
    items = np.repeat(np.arange(len(names)), widths)
    levels, k = np.arange(len(items)) - starts[items] + 1, posterior.shape[1]
    observed, margins = np.zeros((len(items), len(items))), np.zeros((len(items), k * len(names)))
    for rows in row_blocks(table.n_rows, 4096):
        checkpoint()
        codes = np.column_stack([own[rows] for own in classes.values()])
        given, weights = (codes[:, items] == levels).astype(float), table.weights[rows, None]
        observed += given.T @ (given * weights)
        answered = (posterior[rows] * weights)[:, :, None] * (codes > 0)[:, None]
        margins += given.T @ answered.reshape(len(codes), -1)
    expected = np.zeros_like(observed)
    # In each class, [level, item]: the rows that give the level and answer the item too.
    for margin in np.split(margins, k, axis=1):
        both = np.add.reduceat(margin, starts)[np.ix_(items, items)]
        expected += margin[:, items] * margin[:, items].T / both.clip(1e-300)
    misfit = (observed - expected) ** 2 / expected.clip(1e-9)
    statistics = np.add.reduceat(np.add.reduceat(misfit, starts), starts, axis=1)
    seen = np.add.reduceat(np.add.reduceat(observed, starts, axis=1) > 0, starts, dtype=int)
    freedom = (seen - 1).clip(0) * (seen.T - 1).clip(0)
    found = [
        Residual(names[i], names[j], float(statistics[i, j] / freedom[i, j]), int(freedom[i, j]))
        for i, j in zip(*np.triu(freedom, 1).nonzero(), strict=True)
    ]
    return sorted(found, key=lambda each: -each.value)
