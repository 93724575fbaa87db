"""The deliberating ensemble as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np

from clusterjury.data.counts import Counts
from clusterjury.ensemble.deliberation import default_column_clusters, group_columns
from clusterjury.ensemble.topics import Procedure, convene
from clusterjury.estimators.common import seed_from
from clusterjury.estimators.counts import CountsClusterer, starts_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import whole_number
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import running, unthreaded
from clusterjury.selection.topics import fit_topics


class Deliberation(CountsClusterer):
    """Independent co-clusterings of a count matrix that are improved against each other, then vote.

    Parameters
    ----------
    n_clusters : int or None
        None takes the number of topics that `clusterjury.cluster` would.
    n_members : int or None
        None takes up to 8, and fewer once they agree.
    n_rounds : int
        Of deliberation. There is none where most members already agree.
    n_column_clusters : int or None
        In each member. None takes a few times `n_clusters`.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads; None uses every core. The answer does not depend on it.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    column_labels_ : array of shape (n_features,)
        The columns' clusters, given those of the rows, with -1 for one too rare to be used.
    members_before_, members_after_ : arrays of shape (members, n_samples)
    agreement_before_, agreement_after_ : float
        The mean adjusted Rand index of two members. Deliberation makes members agree even on
        noise, so only the first is evidence of clusters.
    n_clusters_ : int
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_members: int | None = None,
        n_rounds: int = 2,
        n_column_clusters: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_members = n_members
        self.n_rounds = n_rounds
        self.n_column_clusters = n_column_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. A weight of 2 counts as a repeated row."""
        counts, seed = self._training_counts(X, sample_weight), seed_from(self.random_state)
        rows, place = self._distinct(counts)
        size = starts_of("n_members", self.n_members, Procedure().jurors, least=2)
        rounds, width = whole_number("n_rounds", self.n_rounds), self.n_column_clusters
        width = None if width is None else whole_number("n_column_clusters", width)
        with running(self.n_jobs), unthreaded(rows.is_small):
            k = self._k(rows, place, seed)
            jury = convene(rows, k, seed, Procedure(size, rounds=rounds, k_columns=width))
            self._topics, labels = fit_topics(
                rows, jury.corpus, jury.labels, jury.before, seed=seed
            )
            self.labels_, self.n_clusters_ = self._spread(labels, place, counts), self._topics.k
        used, columns = jury.corpus.emphasis.columns, np.full(rows.vocabulary.size, -1)
        width = width or default_column_clusters(k, len(used))
        columns[used] = group_columns(jury.corpus.damped, labels, width, generator(seed, "columns"))
        self.column_labels_ = self._by_feature(columns, -1)
        self.members_before_, self.members_after_ = (
            np.where(place >= 0, np.array(members)[:, place], -1)
            for members in (jury.before, jury.after)
        )
        self.agreement_before_, self.agreement_after_ = jury.agreement_before, jury.agreement_after
        return self

    def memberships(self, X: Any) -> Floats:
        """Each row's chance of belonging to each cluster."""
        counts = self._counts(X)
        with running(self.n_jobs):
            return self._topics.proba(counts)

    def _nearest(self, counts: Counts) -> Ints:
        return self._topics.labels(counts)
