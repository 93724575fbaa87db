"""Co-clustering of ratings as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from clusterjury.api.cocluster import fit_rated
from clusterjury.api.coclusters import CoClusters
from clusterjury.data.ids import Ids
from clusterjury.data.relations import MOST_AXES, Relation, read_ratings
from clusterjury.data.sources import open_source
from clusterjury.estimators.common import seed_from
from clusterjury.models.grid.model import RatingModel
from clusterjury.models.grid.options import GridOptions, Loss
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError, whole_number
from clusterjury.runtime.tasks import running


class RatingCoClustering(RegressorMixin, BaseEstimator):
    """Clusters users and items, predicts ratings, and bounds the error of its predictions.

    Parameters
    ----------
    n_clusters : int, tuple with an int or None for each column of ids, or None
        The size of the readable grid. None chooses it.
    loss : "absolute", "squared" or "zero_one"
        `predict` gives the median, the mean or the mode to match.
    beta : float or None
        The weight of the loss, in the ratings' units, against the clusters' information.
    ensemble : bool
        False predicts from the one grid alone.
    n_init : int or None
        Starts for the grid. None takes two, or one on large data.
    delta : float
        The chance that the bound may fail.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads; None uses every core. The answer does not depend on it.

    Attributes
    ----------
    bound_ : float
        On the mean absolute error, root mean squared error or error rate of `predict`.
    guarantee_ : Guarantee
        The bound's assumptions, and whether it is vacuous.
    grid_bound_ : float or None
        On guessing a rating by the mean of its cell. None under "zero_one".
    published_bound_ : float
        Seldin and Tishby's bound, on the predictor that `randomized_loss` scores.
    row_labels_, column_labels_ : arrays, one label for each of `row_ids_` and `column_ids_`
    n_clusters_ : tuple of int
    beta_ : float
    levels_ : array, the ratings that the columns of `predict_proba` stand for
    result_ : CoClusters, which can be saved
    """

    result_: CoClusters

    def __init__(
        self,
        n_clusters: int | tuple[int | None, ...] | None = None,
        *,
        loss: Loss = "absolute",
        beta: float | None = None,
        ensemble: bool = True,
        n_init: int | None = None,
        delta: float = 0.05,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.loss = loss
        self.beta = beta
        self.ensemble = ensemble
        self.n_init = n_init
        self.delta = delta
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """`X` has a line for each rating in `y`, and a column of ids for each axis."""
        source = open_source(X)
        n_axes = len(source.names)
        if not 2 <= n_axes <= MOST_AXES or source.kind == "matrix":
            raise InputError(f"X has {n_axes} column(s); give 2 to {MOST_AXES} columns of ids.")
        options = GridOptions(
            self._allowed(n_axes),
            self.loss,
            self.beta,
            bool(self.ensemble),
            None if self.n_init is None else whole_number("n_init", self.n_init),
            delta=self.delta,
            seed=seed_from(self.random_state),
        )
        ratings, ids = read_ratings([source.cells(name) for name in source.names], y)
        relation = Relation("ratings", ratings, ids, source.names, "rating")
        with running(self.n_jobs):
            self._adopt(fit_rated(relation, options))
        self.n_features_in_ = n_axes
        return self

    def _allowed(self, n_axes: int) -> tuple[range | None, ...]:
        ks = self.n_clusters
        counts = tuple(ks) if isinstance(ks, tuple | list) else (ks,) * n_axes
        if len(counts) != n_axes:
            raise InputError(f"n_clusters is {ks!r}; give one number for each of {n_axes} columns.")
        return tuple(
            None if k is None else range(whole_number("n_clusters", k), k + 1) for k in counts
        )

    def _adopt(self, result: CoClusters) -> None:
        assert isinstance(result.model, RatingModel)
        self.result_, self._model = result, result.model
        self.bound_, self.guarantee_ = result.bound, result.guarantee
        self.grid_bound_, self.published_bound_ = result.grid_bound, result.published_bound
        self.row_labels_, self.column_labels_ = result.labels, result.column_labels
        self.n_clusters_ = tuple(axis.k for axis in result.axes)
        self.beta_, self.levels_ = result.model.published.beta, result.levels

    @property
    def row_ids_(self) -> Ids | None:
        return self.result_.row_ids

    @property
    def column_ids_(self) -> Ids | None:
        return self.result_.column_ids

    def predict(self, X: Any) -> Floats:
        """A rating for each pair. An unknown id is taken for a typical one."""
        check_is_fitted(self)
        with running(self.n_jobs):
            return self.result_.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """[pair, level] chances."""
        check_is_fitted(self)
        with running(self.n_jobs):
            return self.result_.predict_proba(X)

    def place(self, X: Any, y: Any) -> Self:
        """Add the new ids of some further ratings, without a refit. Known ids do not change."""
        check_is_fitted(self)
        with running(self.n_jobs):
            self._adopt(self.result_.place(X, y))
        return self

    def randomized_loss(self, X: Any, y: Any) -> float:
        """The error of drawing a cluster for each id and predicting their cell's label."""
        check_is_fitted(self)
        places, values = self.result_.places(X), np.array(y, float)
        if values.shape != places[0].shape or not np.isfinite(values).all():
            raise InputError(f"There are {len(places[0]):,} pairs; give a number for each.")
        with running(self.n_jobs):
            return self._model.randomized_loss(places, values)
