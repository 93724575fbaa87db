"""The information bottleneck in its one-sided forms."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from clusterjury.criteria.labels import cut
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.models.bottleneck.moves import Partition, cold_start, membership, merge_by_loss
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint, spread_map

# Independent starts, which end early where they keep finding one answer.

_NEAR = 0.7


class Starts(NamedTuple):
    least: int
    most: int
    same: float = 0.98
    """The adjusted Rand index at which two starts count as one answer."""


class Outcomes(NamedTuple):
    labelings: list[Ints]
    findings: list[Any]
    """Whatever else each start returned."""
    agreement: float
    """The mean adjusted Rand index of two starts."""
    is_settled: bool
    """Whether most of them found the same answer."""


def restart(start: Callable[[int], tuple[Ints, Any]], starts: Starts, label: str) -> Outcomes:
    """The least number; then as many again if those came near each other; then all the rest."""
    fits: list[tuple[Ints, Any]] = []
    alike = np.ones((0, 0))
    for count in (starts.least, 2 * starts.least, starts.most):
        if fits and count < starts.most and not _has_majority(alike > _NEAR):
            continue
        fits += spread_map(start, range(len(fits), min(count, starts.most)), label)
        alike = _likenesses([labels for labels, _ in fits], alike)
        if is_settled := _has_majority(alike >= starts.same):
            break
    pairs = len(fits) * (len(fits) - 1)
    agreement = float(alike.sum() - len(fits)) / pairs if pairs else 1.0
    return Outcomes([fit[0] for fit in fits], [fit[1] for fit in fits], agreement, is_settled)


def _likenesses(labelings: Sequence[Ints], known: Floats) -> Floats:
    alike = np.eye(len(labelings))
    alike[: len(known), : len(known)] = known
    for first, second in combinations(range(len(labelings)), 2):
        if second >= len(known):
            pair = adjusted_rand(labelings[first], labelings[second])
            alike[first, second] = alike[second, first] = pair
    return alike


def _has_majority(agrees: Floats) -> bool:
    return bool(2 * agrees.sum(axis=1).max() > len(agrees))


MAX_AGGLOMERATED_ROWS = 5_000
MAX_AGGLOMERATED_CELLS = 150_000_000
_MOST_STEPS = 200


def sequential(rows: SparseRows, k: int, seed: int, starts: Starts) -> Partition:
    """The best of some starts, finished by exact moves."""

    def start(index: int) -> tuple[Ints, float]:
        partition = cold_start(rows, k, generator(seed, "start", index), index)
        return partition.labels, partition.worth()

    labelings, worths, *_ = restart(start, starts, "restarts")
    labels = labelings[np.argmax(worths)]
    # Rows that still move once the number is this small change the fourth decimal at most.
    tolerance = 0.005 if rows.n_rows > 2000 else 0
    return Partition(rows, labels, k).settle(generator(seed, "exact"), 30, tolerance, exact=True)


def agglomerative(rows: SparseRows, k: int) -> tuple[Ints, Floats]:
    """The labels at k, and the loss of every merge down to one cluster."""
    n_rows, n_columns = rows.n_rows, rows.n_columns
    if n_rows > MAX_AGGLOMERATED_ROWS or n_rows * n_columns > MAX_AGGLOMERATED_CELLS:
        raise InputError(
            f"The agglomerative method takes {MAX_AGGLOMERATED_ROWS:,} rows and "
            f"{MAX_AGGLOMERATED_CELLS:,} cells, not {n_rows:,} x {n_columns:,}; use the sequential."
        )
    pairs, losses = merge_by_loss(Partition(rows, np.arange(n_rows), n_rows))
    return cut(pairs[: n_rows - k], n_rows), losses


def soft_memberships(matrix: Matrix, sums: Floats, beta: float) -> Floats:
    """p(t | row), in proportion to p(t) exp(-beta KL), for [column, cluster] sums."""
    totals = np.maximum(sums.sum(axis=0), 1e-300)
    fit = matrix @ np.log(sums / totals + 1e-30) / np.maximum(matrix.sum(axis=1), 1e-30)[:, None]
    return softmax(np.log(totals) + min(beta, 1e9) * fit, axis=1)


def iterative(matrix: Matrix, labels: Ints, beta: float) -> Floats:
    """Tishby, Pereira and Bialek's fixed point, from a hard labeling: [column, cluster] sums."""
    k, masses = int(labels.max()) + 1, matrix.sum(axis=1)
    # No row could ever join a cluster that gives one of its words no chance at all.
    chances = 0.95 * membership(labels).toarray() + 0.05 / k
    for _ in range(_MOST_STEPS):
        checkpoint()
        chances, before = soft_memberships(matrix, matrix.T @ chances, beta), chances
        if np.average(np.abs(chances - before).sum(axis=1), weights=masses) < 1e-5:
            break
    return matrix.T @ chances


def parallel(
    matrix: Matrix, k: int, n_factors: int, penalty: float, seed: int, starts: Starts
) -> Ints:
    """[row, factor]: Friedman et al.'s multivariate bottleneck, which raises I(T1, T2, ...; Y).

    Each factor is fitted to what the others leave unsaid, I(T; Y | the others). That is the
    usual objective over one table for each combination of the others.
    """
    factors = [sequential(SparseRows.of(matrix, penalty=penalty), k, seed, starts).labels]
    for index in range(1, n_factors):
        others = combined(factors)
        found = sequential(_given(matrix, others, penalty), k, seed + index, starts).labels
        factors.append(_aligned(matrix, found, others, k))
    rng = generator(seed, "factors")
    for index in [*range(n_factors)] * 2 * (n_factors > 1):
        rows = _given(matrix, combined(factors[:index] + factors[index + 1 :]), penalty)
        factors[index] = Partition(rows, factors[index], k).settle(rng, exact=True).labels
    return np.column_stack(factors)


def combined(factors: list[Ints]) -> Ints:
    """One label for each combination that occurs."""
    return np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1]


def _given(matrix: Matrix, others: Ints, penalty: float) -> SparseRows:
    tables = (sparse.csr_array(matrix * (others == each)[:, None]) for each in np.unique(others))
    return SparseRows.of(*tables, penalty=penalty)


def _aligned(matrix: Matrix, labels: Ints, others: Ints, k: int) -> Ints:
    """Renamed, as the objective allows, so that a label means the same beside all others."""
    from scipy.optimize import linear_sum_assignment

    labels, meanings = labels.copy(), np.zeros((matrix.shape[1], k))
    for group in np.argsort(-np.bincount(others), kind="stable"):
        own = np.flatnonzero(others == group)
        sums = SparseRows.of(matrix[own]).pooled(labels[own], k).astype(float)
        expected = np.outer(sums.sum(axis=1), sums.sum(axis=0)) / max(sums.sum(), 1e-30)
        surplus = np.sqrt(sums) - np.sqrt(expected)
        names = linear_sum_assignment(-surplus.T @ meanings)[1]
        labels[own] = names[labels[own]]
        meanings[:, names] += surplus
    return labels
