"""Small made-up corpora with known topics."""

import numpy as np
from scipy import sparse


def planted(n_rows=240, k=4, n_words=200, length=40, strength=0.6, seed=0):
    """Counts in which each topic has a block of words of its own, and the topics."""
    rng = np.random.default_rng(seed)
    common = rng.permutation(1 / np.arange(1, n_words + 1))
    own = np.arange(n_words) % k == np.arange(k)[:, None]
    chances = (1 - strength) * common / common.sum() + strength * own / own.sum(axis=1)[:, None]
    topics = rng.integers(k, size=n_rows)
    lengths = 1 + rng.poisson(length * rng.lognormal(0, 0.4, n_rows))
    return sparse.csr_array(rng.multinomial(lengths, chances[topics])), topics


def as_texts(counts, words=None, separator=" ", seed=0):
    rng = np.random.default_rng(seed)
    words = np.array(words or [f"w{index}" for index in range(counts.shape[1])])
    return [separator.join(rng.permutation(np.repeat(words, row))) for row in counts.toarray()]


def noisy(labels, share, rng):
    """A copy with other names, in which `share` of the labels are drawn afresh."""
    k = labels.max() + 1
    drawn = np.where(rng.random(len(labels)) < share, rng.integers(k, size=len(labels)), labels)
    return rng.permutation(k)[drawn]
