import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.ensemble.topics import review, threads_of
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.bottleneck.sequential import Starts, restart
from tests.corpora import planted


def test_a_thread_joins_each_row_to_its_closest_by_rare_words():
    rng = np.random.default_rng(0)
    counts = rng.random((80, 300)) * (rng.random((80, 300)) < np.geomspace(0.5, 0.002, 300))
    roots = np.sqrt(counts / counts.sum(axis=1)[:, None])[:, (counts > 0).sum(axis=0) <= 20]
    ties = roots @ roots.T * (1 - np.eye(80))
    links = (ties == ties.max(axis=1)[:, None]) & (ties > 0.05)
    expected = connected_components(links, directed=False)[1]
    assert 5 < expected.max() < 60
    assert adjusted_rand(threads_of(SparseRows.of(counts)), expected) == 1


def test_a_misplaced_thread_moves_as_one_where_single_moves_leave_it():
    counts, topics = planted(300, 3, length=20, strength=0.4)
    order = np.argsort(topics, kind="stable")
    counts, topics, threads = counts[order], topics[order], np.arange(300) // 5
    quoted = sparse.csr_array(3.0 * (threads[:, None] == np.arange(360) // 6))
    rows, rng = SparseRows.of(sparse.hstack([counts, quoted])), np.random.default_rng(0)
    start = np.where(threads == 2, 1, topics)
    assert (Partition(rows, start, 3).settle(rng).labels[threads == 2] == 1).all()
    assert (review(rows, start, 3, rng).labels[threads == 2] == 0).all()


@pytest.mark.parametrize(
    ("answers", "n_run", "is_settled"),
    [("aaxxxxxx", 2, True), ("abaaxxxx", 4, True), ("abbaabab", 8, False), ("axaaaaaa", 8, True)],
)
def test_starts_end_once_most_of_them_agree(answers, n_run, is_settled):
    plain = np.arange(100) // 25
    known = {"a": plain, "b": np.roll(plain, 2), "x": np.arange(100) % 4}
    found = restart(lambda index: (known[answers[index]], index), Starts(2, 8), "starts")
    assert (found.findings, found.is_settled) == (list(range(n_run)), is_settled)
