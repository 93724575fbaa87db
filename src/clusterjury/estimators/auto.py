"""`AutoCluster`: `cluster` as a scikit-learn estimator."""

import os
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from clusterjury.api.cluster import cluster
from clusterjury.api.drift import NewRows
from clusterjury.api.kinds.embedded import function_of
from clusterjury.api.reading import as_fitted
from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.words import WordCoder
from clusterjury.data.annotated import is_anndata
from clusterjury.data.table import Table
from clusterjury.estimators.common import seed_from
from clusterjury.estimators.tabular import TransformOption, checked_table, table_tags
from clusterjury.models.mixture.code_length import table_accountant
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running


class AutoCluster(TransformOption, ClusterMixin, BaseEstimator):
    """What `clusterjury.cluster` does; `n_clusters` is its `k` and `random_state` its `seed`.

    Attributes:
        result_: The whole `Result`.
        labels_, n_clusters_, confidence_, verdict_: Its main parts.
    """

    def __init__(
        self,
        n_clusters: Any = None,
        *,
        columns: Any = None,
        ignore: Any = None,
        text: Any = None,
        types: Any = None,
        missing: Any = None,
        transform: Any = None,
        outliers: str = "assign",
        weights: str | None = None,
        frequencies: str | None = None,
        column_weights: Any = None,
        scale: str = "auto",
        kind: str | None = None,
        method: str | None = None,
        metric: str | None = None,
        embed: Any = None,
        layer: str | None = None,
        obsm: str | None = None,
        obsp: str | None = None,
        max_k: int | None = None,
        min_size: float | None = None,
        effort: str = "normal",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.columns = columns
        self.ignore = ignore
        self.text = text
        self.types = types
        self.missing = missing
        self.transform = transform
        self.outliers = outliers
        self.weights = weights
        self.frequencies = frequencies
        self.column_weights = column_weights
        self.scale = scale
        self.kind = kind
        self.method = method
        self.metric = metric
        self.embed = embed
        self.layer = layer
        self.obsm = obsm
        self.obsp = obsp
        self.max_k = max_k
        self.min_size = min_size
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _checked(self, X: Any, *, reset: bool) -> Any:
        if sparse.issparse(X):
            return validate_data(self, X, reset=reset, accept_sparse="csr")
        documents = len(getattr(X, "shape", ())) < 2 and _holds_text(X)
        if isinstance(X, str | os.PathLike) or documents or self.kind == "graph":
            return X
        if is_anndata(X) or self.embed is not None:
            return X
        return checked_table(self, X, reset=reset)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to anything that `cluster` takes. `y` is ignored."""
        options = self.get_params(deep=False)
        k, seed = options.pop("n_clusters"), seed_from(options.pop("random_state"))
        self.result_ = result = cluster(self._checked(X, reset=True), k, seed, **options)
        self.labels_, self.confidence_ = result.labels.copy(), result.confidence.copy()
        self.n_clusters_, self.verdict_ = result.k, result.verdict
        self._sparse = sparse.issparse(X)
        return self

    def predict(self, X: Any) -> Ints:
        check_is_fitted(self)
        with running(self.n_jobs):
            return self.result_.predict(
                self._checked(X, reset=False), embed=function_of(self.embed)
            )

    # scikit-learn's checks take an estimator with chances for sparse rows to be a classifier.
    @available_if(lambda self: not getattr(self, "_sparse", False))
    def predict_proba(self, X: Any) -> Floats:
        """[row, cluster] chances. After a fit to a sparse matrix use `result_.predict_proba`."""
        check_is_fitted(self)
        with running(self.n_jobs):
            return self.result_.predict_proba(
                self._checked(X, reset=False), embed=function_of(self.embed)
            )

    def score(self, X: Any, y: Any = None) -> float:
        """Bits a row that the clusters save on `X`, after paying for the labels and the model.

        Higher is better, and one cluster scores 0. `y` is ignored.
        """
        check_is_fitted(self)
        record = self.result_.record
        if record.kind == "graph":
            raise InputError("A graph has no rows to hold out; compare result_.code_length.")
        with running(self.n_jobs):
            opened = as_fitted(record, function_of(self.embed))(self._checked(X, reset=False))
            new = NewRows.of(record, opened)
            if not len(rows := np.flatnonzero(new.labels >= 0)):
                raise InputError("No row of X holds a usable value; check its columns.")
            data, labels = new.data.take(rows), without_gaps(new.labels[rows].astype(np.intp))
            both = 0 * labels, labels
            if isinstance(data, Table):
                alone, apart = (bits for bits, _ in map(table_accountant(data), both))
            else:
                alone, apart = map(WordCoder(data.matrix, data.weights).bits, both)
        return float((alone - apart) / data.weights.sum())

    def __sklearn_tags__(self) -> Any:
        tags = table_tags(super().__sklearn_tags__())
        tags.input_tags.sparse = True
        return tags


def _holds_text(cells: Any) -> bool:
    return hasattr(cells, "__iter__") and any(isinstance(cell, str) for cell in cells)
