"""What each topic is about: its telling words, and which rows are typical of it."""

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from clusterjury.criteria.labels import weighted_members
from clusterjury.data.counts import Counts
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.stored import stored

_WORDS, _TYPICAL_ROWS = 12, 3


@stored("topic")
class Topic:
    words: tuple[str, ...]
    """The most telling first."""
    shares: tuple[float, ...]
    """Of the topic's rows, those that hold each word."""
    elsewhere: tuple[float, ...]
    """The same for all other rows."""
    typical_rows: tuple[int, ...]
    """Positions in the input, the most typical first."""


def describe_topics(counts: Counts, labels: Ints, k: int) -> tuple[Topic, ...]:
    """One for each of k labels. Rows labelled -1 are left out.

    A word tells by the Poisson deviance of its rate in the topic from its rate in all rows. Where
    there is one topic, the commonest words stand for it.
    """
    rows = np.flatnonzero((labels >= 0) & (counts.weights > 0) & counts.usable)
    labels, weights, present = labels[rows], counts.weights[rows], counts.matrix[rows].sign()
    damped = counts.matrix[rows].log1p()
    rates = sparse.csr_array(damped / damped.sum(axis=1)[:, None])
    members = weighted_members(labels, weights, k)
    sizes, usual, holders = members.sum(axis=1), weights @ rates / weights.sum(), weights @ present
    distinct_words = np.diff(present.indptr)

    def topic(label: int) -> Topic:
        own, member = np.flatnonzero(labels == label), members[[label]]
        if not len(own):
            return Topic((), (), (), ())
        here = (member @ rates).toarray()[0] / sizes[label]
        held = (member @ present).toarray()[0]
        rest = weights.sum() - sizes[label]
        scores = np.where(here > usual, kl_div(here, usual), 0) if len(own) < len(rows) else here
        words = np.flatnonzero((scores > 0) & counts.vocabulary.is_named)
        words = words[np.argsort(-scores[words], kind="stable")[:_WORDS]]
        # A row of two apt words is no good example, so short rows are held back.
        fullness = np.minimum(1, distinct_words[own] / np.median(distinct_words[own]))
        aptness = fullness * (rates[own] @ np.sqrt(scores))
        _, ranked = np.unique(-aptness, return_index=True)
        return Topic(
            tuple(counts.vocabulary.name(word) for word in words.tolist()),
            tuple((held[words] / sizes[label]).tolist()),
            tuple((np.maximum(holders - held, 0)[words] / max(rest, 1e-9)).tolist()),
            tuple(rows[own[ranked[:_TYPICAL_ROWS]]].tolist()),
        )

    return tuple(topic(label) for label in range(k))
