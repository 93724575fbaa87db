import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterjury.criteria.labels import by_size, joined, weighted_members, without_gaps


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-1, 127), max_size=30))
def test_closing_gaps_keeps_the_order(values):
    labels = np.array(values, np.int8)
    assert without_gaps(labels).tolist() == [sorted(set(values)).index(x) for x in values]


def test_joining_ranking_and_summing():
    labels = np.array([0, 1, 1, 2, 3, 3, 3])
    assert joined(labels, 2, 0).tolist() == [1, 0, 0, 1, 2, 2, 2]
    assert by_size(labels, 3).tolist() == [2, 1, 1, 2, 0, 0, 0]
    sums = weighted_members(labels, np.full(7, 2.0), 5) @ np.arange(7)
    assert sums.tolist() == [0, 6, 6, 30, 0]
