"""k-means as a scikit-learn estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from clusterjury.estimators.common import (
    cluster_count,
    in_fitted_order,
    row_weights,
    seed_from,
    warn_if_fewer,
)
from clusterjury.models.kmeans import fit_kmeans, nearest_centres
from clusterjury.models.kmeans.cloud import Frame
from clusterjury.models.kmeans.fit import choose_k
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.errors import InputError, whole_number
from clusterjury.runtime.seeds import derive
from clusterjury.runtime.tasks import parallel_map, row_blocks, running


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means that adds centres and merges them away again to escape bad optima.

    Parameters
    ----------
    n_clusters : int or None
        None chooses by the silhouette, and takes 1 if an even spread would score as well.
        That suits round clusters; `AutoCluster` knows other shapes.
    init : "k-means++" or array of shape (n_clusters, n_features)
    n_init : int
        Independent searches, of which the best is kept. One is usually enough.
    patience : int
        Fruitless rounds in a row that end a search. Zero leaves plain Lloyd's steps.
    max_iter : int
        The most steps over all rows.
    tol : float
        Steps end once one gains less than this share of the inertia.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads; None uses every core. The answer does not depend on it.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters_, n_features), heaviest cluster first
    labels_ : array of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    n_clusters_ : int
        Below `n_clusters` only where there are fewer distinct rows.
    n_iter_ : int
    """

    cluster_centers_: Floats
    n_clusters_: int
    _frame: Frame

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Any = "k-means++",
        n_init: int = 1,
        patience: int = 3,
        max_iter: int = 300,
        tol: float = 4e-6,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.patience = patience
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. A weight of 2 counts as a repeated row."""
        points = self._points(X, reset=True)
        weights, seed = row_weights(sample_weight, len(points)), seed_from(self.random_state)
        k = cluster_count(self.n_clusters, len(points))
        start = self._start(k)
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise InputError(f"tol is {self.tol!r}; give a number, zero or more.")
        options: dict[str, Any] = {
            "patience": whole_number("patience", self.patience, least=0),
            "max_steps": whole_number("max_iter", self.max_iter),
            "tolerance": float(self.tol),
            "start": start,
        }
        seeds = [derive(seed, restart) for restart in range(whole_number("n_init", self.n_init))]
        with running(self.n_jobs):
            count = k or (choose_k(points, weights, seed) if start is None else len(start))
            fits = parallel_map(lambda s: fit_kmeans(points, count, weights, s, **options), seeds)
        best = min(fits, key=lambda fit: fit.inertia)
        self.cluster_centers_, self.labels_, self.inertia_ = best.centres, best.labels, best.inertia
        self.n_clusters_ = self._n_features_out = len(best.centres)
        warn_if_fewer(self.n_clusters_, k)
        self.n_iter_, self._frame = best.n_steps, best.frame
        return self

    def predict(self, X: Any) -> Ints:
        """The nearest centre of each row."""
        points = self._points(X)
        with running(self.n_jobs):
            return nearest_centres(points, self.cluster_centers_, self._frame)

    def transform(self, X: Any) -> Floats:
        """The distance from each row to each centre."""
        from scipy.spatial.distance import cdist

        points = self._points(X, finite=True)
        distances = np.empty((len(points), self.n_clusters_), points.dtype)

        def measure(rows: slice) -> None:
            distances[rows] = cdist(points[rows], self.cluster_centers_)

        with running(self.n_jobs):
            parallel_map(measure, row_blocks(len(points), 4096))
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        labels = self.predict(X)
        gaps = self.cluster_centers_[labels] - self._points(X)
        squares = squared_lengths(gaps)
        weights = row_weights(sample_weight, len(squares))
        return -float(squares.sum() if weights is None else squares @ weights)

    def _points(self, X: Any, *, reset: bool = False, finite: bool = False) -> Floats:
        """The kernels notice NaN and infinity themselves, which saves a pass over the rows."""
        if not reset:
            check_is_fitted(self)
        X, types = in_fitted_order(self, X, reset=reset), [np.float64, np.float32]
        is_ready = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in types
        if is_ready and not finite:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=types, ensure_all_finite=finite)

    def _start(self, k: int | None) -> Floats | None:
        if isinstance(self.init, str):
            if self.init != "k-means++":
                raise InputError(f"init is {self.init!r}; give 'k-means++' or an array of centres.")
            return None
        start = check_array(self.init, dtype=np.float64, order="C", input_name="init")
        expected = (k or len(start), self.n_features_in_)
        if start.shape != expected:
            raise InputError(f"init has shape {start.shape}; give centres of shape {expected}.")
        return start

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
