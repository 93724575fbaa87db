import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from clusterjury.models.bottleneck.coclustering import improve_both
from clusterjury.models.bottleneck.moves import Partition, random_labels
from clusterjury.models.bottleneck.rows import SparseRows
from tests.naive import bottleneck as naive


def random_counts(rng, n_rows, n_columns):
    counts = rng.poisson(rng.gamma(0.4, 2, (n_rows, n_columns))).astype(float)
    counts[:, 0] += 1
    return counts


@pytest.mark.parametrize(("n_tables", "penalty", "k"), [(1, 0, 3), (1, 0.3, 18), (2, 0.5, 4)])
def test_gains_are_the_changes_in_the_objective(n_tables, penalty, k):
    rng = np.random.default_rng(k)
    tables = [random_counts(rng, 40, 12) for _ in range(n_tables)]
    rows = SparseRows.of(*map(sparse.csr_array, tables), penalty=penalty)
    labels = random_labels(40, k, rng)
    partition, before = Partition(rows, labels, k), naive.worth(tables, labels, penalty)
    assert partition.worth() == pytest.approx(before / rows.masses.sum(), abs=1e-5)
    exact, rough = partition.gains(exact=True), partition.gains()
    for row in range(0, 40, 7):
        moved = [np.where(np.arange(40) == row, cluster, labels) for cluster in range(k)]
        changes = np.array([naive.worth(tables, to, penalty) - before for to in moved])
        for gains, slack in ((exact, 1e-4), (rough, 0.1)):
            found = gains[row] - gains[row, labels[row]]
            np.testing.assert_allclose(found, changes / rows.masses[row], atol=slack)


@given(st.integers(0, 1000), st.integers(2, 20))
def test_exact_sweeps_never_lose_and_keep_their_sums(seed, k):
    rng = np.random.default_rng(seed)
    rows = SparseRows.of(sparse.csr_array(random_counts(rng, 30, 9)))
    partition = Partition(rows, random_labels(30, k, rng), k)
    for _ in range(4):
        before = partition.worth()
        partition.sweep(rng, exact=True)
        assert partition.worth() >= before - 1e-6
    np.testing.assert_array_equal(partition.table, Partition(rows, partition.labels, k).table)
    assert len(np.unique(partition.labels)) == k


def test_two_sided_moves_end_where_no_single_move_helps():
    rng = np.random.default_rng(1)
    matrix = random_counts(rng, 20, 15)
    start = random_labels(20, 3, rng), random_labels(15, 4, rng)
    rows, columns = improve_both(sparse.csr_array(matrix), *start, rng)
    reached = naive.two_sided_worth(matrix, rows, columns)
    assert reached > naive.two_sided_worth(matrix, *start)
    for row in np.flatnonzero(np.bincount(rows)[rows] > 1):
        for cluster in range(3):
            moved = np.where(np.arange(20) == row, cluster, rows)
            assert naive.two_sided_worth(matrix, moved, columns) <= reached + 1e-2
