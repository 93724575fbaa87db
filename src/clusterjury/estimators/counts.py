"""What the estimators for count matrices share."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.counts import Counts, Vocabulary
from clusterjury.data.documents import counts_in_units, counts_in_use
from clusterjury.estimators.common import cluster_count, in_fitted_order, row_weights, warn_if_fewer
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.bottleneck.sequential import Starts
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.errors import InputError, whole_number
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Request
from clusterjury.selection.topics import topic_count


class CountsClusterer(ClusterMixin, BaseEstimator):
    """Columns that are empty at the fit are set aside. A row with no other counts gets -1."""

    n_clusters: int | None
    n_jobs: int | None
    n_clusters_: int
    labels_: Ints
    _vocabulary: Vocabulary

    def predict(self, X: Any) -> Ints:
        """The cluster that each row would add most information to."""
        counts = self._counts(X)
        with running(self.n_jobs):
            return np.where(counts.usable, self._nearest(counts), -1)

    def _nearest(self, counts: Counts) -> Ints:
        raise NotImplementedError

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        X = in_fitted_order(self, X, reset=reset)
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype="numeric")
        check_non_negative(X, type(self).__name__)
        return sparse.csr_array(X, dtype=np.float32 if X.dtype.itemsize < 4 else None)

    def _counts(self, X: Any) -> Counts:
        check_is_fitted(self)
        matrix, kept = self._matrix(X, reset=False), self._vocabulary.kept
        return counts_in_units(matrix if kept is None else matrix[:, kept], self._vocabulary)

    def _training_counts(self, X: Any, sample_weight: Any) -> Counts:
        matrix = self._matrix(X, reset=True)
        weights = row_weights(sample_weight, matrix.shape[0])
        counts = counts_in_use(matrix, weights)
        self._vocabulary = counts.vocabulary
        return counts if weights is None else counts.reweighted(weights)

    def _distinct(self, counts: Counts) -> tuple[Counts, Ints]:
        """The rows to fit, and each row's place among them; -1 if it has no counts or weight."""
        kept = np.flatnonzero(counts.usable & (counts.weights > 0))
        rows, found = counts.take(kept).distinct()
        place = np.full(counts.n_rows, -1)
        place[kept] = found
        return rows, place

    def _k(self, rows: Counts, place: Ints, seed: int) -> int:
        k = cluster_count(self.n_clusters, len(place))
        return min(k, rows.n_rows) if k else topic_count(rows, Request(seed=seed))

    def _spread(self, labels: Ints, place: Ints, counts: Counts) -> Ints:
        """The labels of all rows. Those without weight are predicted."""
        warn_if_fewer(int(labels.max()) + 1, self.n_clusters)
        spread = np.where(place >= 0, labels[place], -1).astype(np.int64)
        if len(weightless := np.flatnonzero((place < 0) & counts.usable)):
            spread[weightless] = self._nearest(counts.take(weightless))
        return spread

    def _by_feature(self, values: Any, empty: float) -> Any:
        """From [..., column in use] to [..., column of X]."""
        if self._vocabulary.kept is None:
            return values
        spread = np.full((*values.shape[:-1], self._vocabulary.input_size), empty, values.dtype)
        spread[..., self._vocabulary.kept] = values
        return spread

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


def joint(matrix: Matrix, weights: Floats, *, uniform_prior: bool) -> SparseRows:
    """The rows with their weights, each first scaled to one under a uniform prior."""
    rows = SparseRows.of(matrix)
    return rows.weighed(weights if uniform_prior else weights * rows.masses)


def starts_of(name: str, count: Any, usual: Starts, least: int = 1) -> Starts:
    """A number that is given is taken exactly."""
    return usual if count is None else Starts(whole_number(name, count, least), int(count))


def told_apart(labels: Ints, *tables: Floats) -> Ints:
    """With clusters joined whose [column, cluster] sums are in proportion in every table.

    No row could tell such clusters apart, so `predict` would not repeat the fit.
    """
    from scipy.spatial.distance import cdist

    rng = np.random.default_rng(0)
    sketches = [rng.normal(size=(4, len(t))) @ t / np.maximum(t.sum(axis=0), 1e-30) for t in tables]
    points = np.concatenate(sketches).T
    return without_gaps((cdist(points, points, "chebyshev") < 1e-5).argmax(axis=1))[labels]


def penalty_of(beta: Any) -> float:
    if isinstance(beta, bool) or not isinstance(beta, Real) or not float(beta) > 0:
        raise InputError(f"beta is {beta!r}; give a number above zero, or infinity.")
    return 1 / float(beta)
