"""Turn a labeling of counts into a level that predicts and can be refitted."""

from dataclasses import replace
from functools import partial

import numpy as np

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.counts import Counts
from clusterjury.ensemble.jury import LEANING, best_of, decide, hear, leaning
from clusterjury.models.bottleneck.annealing import melting_point, spaced
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.restarts import Starts
from clusterjury.models.bottleneck.topics import Topics
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.selection.outcome import Level

_SMALL_CELLS, _REFIT_ROWS = 300_000, 16_000


def fit_topics(
    counts: Counts,
    corpus: Corpus,
    labels: Ints,
    opinions: list[Ints],
    sample: Ints | None = None,
    *,
    min_size: float = 0.0,
    seed: int = 0,
) -> tuple[Topics, Ints] | None:
    """The predictor and its labels for every row, or None if some topic stays below `min_size`.

    `labels` and the independent `opinions` are those of the rows in `sample`, if it is given.
    """
    k, rows = int(labels.max()) + 1, corpus.rows
    start = np.full(counts.n_rows, -1)
    start[slice(None) if sample is None else sample] = labels
    partition, rng = Partition(rows, start, k), generator(seed, "level", k)
    melting = melting_point(partition)
    # A negative penalty evens out the sizes.
    for penalty in melting * np.array([LEANING, 0, -1, -4, -16]):
        partition.rows = rows.penalized(penalty)
        topics = Topics.of(corpus.emphasis, partition.settle(rng, 4))
        found = topics.labels(counts)
        sizes = np.bincount(found, counts.weights, k)
        if sizes.min() > 0 and sizes.min() >= min_size:
            break
        if penalty == 0 and not min_size:  # Some rows cannot be told apart.
            topics = topics.keeping(np.flatnonzero(sizes))
            found = topics.labels(counts)
            break
    else:
        return None
    if len(opinions) > 2:
        opinions = sorted(opinions, key=lambda opinion: -adjusted_rand(opinion, labels))
    if opinions:
        voters = counts if sample is None else counts.take(sample)
        topics = topics.calibrated(voters, opinions[: max(2, len(opinions) // 2)])
    return topics, found


def topic_level(method: str, counts: Counts, topics: Topics) -> Level:
    refit = partial(_refit, replace(counts, pairs=None), topics.k)
    return Level(method, topics, np.arange(topics.k), refit)


def _refit(counts: Counts, k: int, weights: Floats, seed: int) -> Ints:
    """A small jury that does not deliberate, and is sooner content."""
    kept = np.flatnonzero(weights)
    kept = kept[spaced(len(kept), max(_REFIT_ROWS, 80 * k))]
    chosen = counts.reweighted(weights).take(kept)
    corpus, k = Corpus.of(chosen), min(k, len(kept))
    size = 1 if k > 48 else 4 if chosen.matrix.nnz < _SMALL_CELLS else 2
    corpus, (opinions, _, agreed, is_settled) = hear(corpus, k, seed, Starts(2, size, same=0.9))
    rows = leaning(corpus.rows, opinions[0], k)
    if not is_settled:
        opinions.append(decide(rows, opinions, k, seed, 4).labels)
    best = Partition(rows, opinions[0], k) if agreed == 1 else best_of(rows, opinions, k)
    return Topics.of(corpus.emphasis, best).labels(counts)
