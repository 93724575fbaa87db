import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clusterjury.selection.outcome import choose


@given(seed=st.integers(0, 2**16), k=st.integers(1, 6), more=st.integers(0, 5))
def test_the_choice_is_the_likeliest_sum_of_components(seed, k, more):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.r_[np.arange(k), rng.integers(k, size=more)])
    chances = rng.integers(1, 4, (50, len(groups))) / 8
    pooled = chances @ np.eye(k)[groups]
    labels, confidence, tied = choose(chances, groups)
    assert labels.tolist() == pooled.argmax(axis=1).tolist()
    assert np.allclose(confidence, pooled.max(axis=1) / pooled.sum(axis=1))
    assert tied.tolist() == ((pooled == pooled.max(axis=1)[:, None]).sum(axis=1) > 1).tolist()
