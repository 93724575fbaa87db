"""Tests that a column, which had no say in the clusters, is distributed alike in all of them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from clusterjury.criteria.partitions import contingency
from clusterjury.data.table import Table
from clusterjury.evidence.discrete import classes_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator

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
