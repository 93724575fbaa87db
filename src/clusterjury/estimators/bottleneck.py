"""The information bottleneck as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from clusterjury.criteria.partitions import table_information
from clusterjury.data.counts import Counts
from clusterjury.estimators.common import seed_from
from clusterjury.estimators.counts import CountsClusterer, joint, penalty_of, starts_of, told_apart
from clusterjury.models.bottleneck import sequential as methods
from clusterjury.models.bottleneck.moves import Standing
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.bottleneck.sequential import Starts
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.errors import one_of, whole_number
from clusterjury.runtime.tasks import running, unthreaded

METHODS = ("sequential", "agglomerative", "iterative", "multivariate")


class InformationBottleneck(CountsClusterer):
    """Cluster the rows X of a count matrix so as to raise I(T; Y) - I(T; X) / beta.

    Parameters
    ----------
    n_clusters : int or None
        None takes the number of topics that `clusterjury.cluster` would.
    method : {"sequential", "agglomerative", "iterative", "multivariate"}
        Annealed single moves; greedy merges, for up to 5,000 rows; soft memberships; or
        `n_factors` clusterings that together keep the most information.
    beta : float
        Lower values favour compression: fewer, less equal or softer clusters.
    uniform_prior : bool
        Whether each row counts the same, whatever its sum.
    n_init : int or None
        Starts, of which the best is kept. None takes up to 10, and fewer on large inputs or once
        they agree.
    n_factors : int
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads; None uses every core. The answer does not depend on it.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        For the multivariate method, those of the first factor.
    n_clusters_ : int
    cluster_centers_ : array of shape (n_clusters_, n_features)
        Each cluster's distribution over the columns. For the multivariate method there is one
        for each combination of factors that occurs.
    information_ : float
        I(T; Y) in nats.
    factor_labels_ : array of shape (n_samples, n_factors), for the multivariate method
    merge_losses_ : array, for the agglomerative method
        The nats lost by each merge, from the distinct rows down to one cluster.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "sequential",
        beta: float = np.inf,
        uniform_prior: bool = True,
        n_init: int | None = None,
        n_factors: int = 2,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.beta = beta
        self.uniform_prior = uniform_prior
        self.n_init = n_init
        self.n_factors = n_factors
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. A weight of 2 counts as a repeated row."""
        method, penalty = one_of("method", self.method, METHODS), penalty_of(self.beta)
        counts, seed = self._training_counts(X, sample_weight), seed_from(self.random_state)
        rows, place = self._distinct(counts)
        self._scale = float(rows.weights.mean())
        table = self._joint(rows)
        usual = Starts(2, min(max(3_000_000 // len(table.values), 2), 10))
        starts = starts_of("n_init", self.n_init, usual)
        labels: Ints
        with running(self.n_jobs), unthreaded(rows.is_small):
            k = self._k(rows, place, seed)
            if method == "multivariate":
                n_factors = whole_number("n_factors", self.n_factors)
                factors = methods.parallel(table.matrix, k, n_factors, penalty, seed, starts)
                self._meanings, labels = np.unique(factors, axis=0, return_inverse=True)
                self.factor_labels_ = np.where(place[:, None] >= 0, factors[place], -1)
            elif method == "agglomerative":
                labels, losses = methods.agglomerative(table.penalized(penalty), k)
                self.merge_losses_ = losses / table.masses.sum()
            else:
                hard = table if method == "iterative" else table.penalized(penalty)
                labels = methods.sequential(hard, k, seed, starts).labels
            if method != "multivariate":
                labels = told_apart(labels, table.pooled(labels, k))
            self._sums = table.pooled(labels, int(labels.max()) + 1)
            if method == "iterative":
                labels = self._soften(table.matrix, labels)
            if method != "multivariate":
                self._meanings = np.arange(self._sums.shape[1])[:, None]
            self.labels_ = self._spread(self._meanings[labels, 0], place, counts)
        self.n_clusters_ = int(self._meanings[:, 0].max()) + 1
        self.cluster_centers_ = self._by_feature((self._sums / self._sums.sum(0, dtype=float)).T, 0)
        self.information_ = table_information(self._sums.astype(float))
        return self

    @available_if(lambda self: self.method == "iterative")
    def memberships(self, X: Any) -> Floats:
        """The iterative method's p(t | row)."""
        return methods.soft_memberships(self._joint(self._counts(X)).matrix, self._sums, self.beta)

    def _soften(self, matrix: Matrix, labels: Ints) -> Ints:
        """Clusters that melt into others, and so win no row, are dropped."""
        sums = methods.iterative(matrix, labels, self.beta)
        winners = methods.soft_memberships(matrix, sums, self.beta).argmax(axis=1)
        kept, labels = np.unique(winners, return_inverse=True)
        self._sums = sums[:, kept]
        return labels

    def _joint(self, counts: Counts) -> SparseRows:
        return joint(counts.matrix, counts.weights / self._scale, uniform_prior=self.uniform_prior)

    def _nearest(self, counts: Counts) -> Ints:
        rows = self._joint(counts.reweighted(np.ones(counts.n_rows)))
        if self.method == "iterative":
            return methods.soft_memberships(rows.matrix, self._sums, self.beta).argmax(axis=1)
        gains = Standing.of(self._sums).gains(rows.penalized(1 / self.beta), exact=True)
        return self._meanings[gains.argmax(axis=1), 0].astype(np.int64)
