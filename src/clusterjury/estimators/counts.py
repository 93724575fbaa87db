"""What the estimators for count matrices share."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from clusterjury.data.counts import Counts, Vocabulary
from clusterjury.data.documents import counts_in_units, unit_of
from clusterjury.estimators.common import cluster_count, row_weights
from clusterjury.models.bottleneck.emphasis import with_masses
from clusterjury.models.bottleneck.moves import Matrix
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Request
from clusterjury.selection.topics import topic_count


class CountsClusterer(ClusterMixin, BaseEstimator):
    """A row with no counts gets the label -1."""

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
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype="numeric")
        check_non_negative(X, type(self).__name__)
        return sparse.csr_array(X, dtype=np.float32 if X.dtype.itemsize < 4 else None)

    def _counts(self, X: Any) -> Counts:
        check_is_fitted(self)
        return counts_in_units(self._matrix(X, reset=False), self._vocabulary)

    def _training_counts(self, X: Any, sample_weight: Any) -> Counts:
        matrix = self._matrix(X, reset=True)
        weights = row_weights(sample_weight, matrix.shape[0])
        self._vocabulary = Vocabulary(matrix.shape[1], unit=unit_of(matrix, weights))
        counts = counts_in_units(matrix, self._vocabulary)
        return counts if weights is None else counts.reweighted(weights)

    def _distinct(self, counts: Counts) -> tuple[Counts, Ints]:
        """The rows to fit, and each row's place among them; -1 if it has no counts or weight."""
        kept = np.flatnonzero(counts.usable & (counts.weights > 0))
        if not len(kept):
            raise InputError("Every count is zero; there is nothing to cluster.")
        rows, found = (counts if len(kept) == counts.n_rows else counts.take(kept)).distinct()
        place = np.full(counts.n_rows, -1)
        place[kept] = found
        return rows, place

    def _k(self, rows: Counts, place: Ints, seed: int) -> int:
        k = cluster_count(self.n_clusters, len(place))
        return min(k, rows.n_rows) if k else topic_count(rows, Request(seed=seed))

    def _spread(self, labels: Ints, place: Ints, counts: Counts) -> Ints:
        """The labels of all rows. Those without weight are predicted."""
        spread = np.where(place >= 0, labels[place], -1).astype(np.int64)
        if len(weightless := np.flatnonzero((place < 0) & counts.usable)):
            spread[weightless] = self._nearest(counts.take(weightless))
        return spread

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


def joint(counts: Counts, *, uniform_prior: bool, scale: float = 1.0) -> Matrix:
    """The rows with their weights, each first scaled to one under a uniform prior."""
    masses: Floats = counts.weights if uniform_prior else counts.weights * counts.lengths
    return with_masses(counts.matrix, masses / scale)


def penalty_of(beta: Any) -> float:
    if isinstance(beta, bool) or not isinstance(beta, Real) or not float(beta) > 0:
        raise InputError(f"beta is {beta!r}; give a number above zero, or infinity.")
    return 1 / float(beta)
