import numpy as np
import pytest
from scipy import sparse

from clusterjury.criteria.words import WordCoder, cluster_cost
from tests.corpora import planted
from tests.naive import bottleneck as naive


def test_a_cluster_costs_what_predicting_its_words_in_turn_does():
    counts, topics = planted(40, n_words=30)
    coder = WordCoder(counts, np.ones(40))
    own = counts[topics == 0].sum(axis=0)
    words, sequence = np.flatnonzero(own).astype(np.int32), np.repeat(np.arange(30), own)
    least = min(naive.cluster_cost(sequence, coder.base, 3.0**power) for power in range(20))
    found = cluster_cost(words, own[words].astype(float), coder.base)
    assert found == pytest.approx(least + np.log(21))


def test_true_topics_shorten_the_code_and_random_ones_lengthen_it():
    counts, topics = planted()
    coder = WordCoder(counts, np.ones(len(topics)))
    shuffled = np.random.default_rng(0).permutation(topics)
    assert coder.bits(topics) < coder.bits(0 * topics) < coder.bits(shuffled)


def test_a_weight_of_two_is_a_repeated_row():
    counts, topics = planted(50)
    twice = WordCoder(sparse.vstack([counts, counts[:9]]), np.ones(59))
    weighted = WordCoder(counts, 1.0 + (np.arange(50) < 9))
    assert weighted.bits(topics) == pytest.approx(twice.bits(np.append(topics, topics[:9])))
