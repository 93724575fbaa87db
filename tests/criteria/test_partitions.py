from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from clusterjury.criteria import partitions

labelled_rows = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 3)), min_size=8, max_size=30
).map(lambda rows: np.array(rows).T)


@given(labelled_rows)
def test_weighted_scores_equal_scikit_learns_on_repeated_rows(rows):
    first, second, weights = rows
    repeated = np.repeat(first, weights), np.repeat(second, weights)
    for ours, theirs in [
        (partitions.adjusted_rand, metrics.adjusted_rand_score),
        (partitions.fowlkes_mallows, metrics.fowlkes_mallows_score),
        (partitions.mutual_information, metrics.mutual_info_score),
        (partitions.normalized_information, metrics.normalized_mutual_info_score),
    ]:
        assert ours(first, second, weights) == pytest.approx(theirs(*repeated), abs=1e-9)


@given(labelled_rows)
def test_mismatch_is_the_least_over_all_renamings(rows):
    first, second, weights = rows
    least = min(weights @ (np.array(names)[first] != second) for names in permutations(range(4)))
    assert partitions.mismatch(first, second, weights) == pytest.approx(least / weights.sum())


def test_scores_of_a_small_case():
    first, second = np.array([0, 0, 0, 1, 1, 3]), np.array([0, 0, 1, 1, 1, 1])
    expected = [2 / 3, 1 / 2, np.nan, 1 / 4]
    assert partitions.cluster_jaccard(first, second) == pytest.approx(expected, nan_ok=True)
    assert partitions.best_matching(first, second).tolist() == [0, 1, -1, -1]
    assert partitions.pair_jaccard(first, second) == pytest.approx(2 / 9)
    halves, one = np.array([0, 0, 1, 1]), np.zeros(4, int)
    assert partitions.variation_of_information(halves, one) == pytest.approx(np.log(2))


def test_one_cluster_labelings_are_equal():
    one, odd = np.zeros(10_000, int), np.r_[1, np.zeros(9_999, int)]
    assert partitions.adjusted_rand(one, one) == partitions.normalized_information(one, one) == 1
    assert partitions.normalized_information(one, odd) == pytest.approx(0)


def test_many_labels_need_no_square_table():
    rows = np.arange(60_000)
    assert partitions.mismatch(rows, rows // 2) == 0.5
    assert partitions.adjusted_rand(rows // 2, rows[::-1] // 2) == 1
