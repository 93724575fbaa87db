"""What the estimators that fit one mixture to a table share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from clusterjury.api.job import assign
from clusterjury.api.kinds.tables import prepare
from clusterjury.data.dataset import by_blocks
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.estimators.common import cluster_count, row_weights, seed_from, warn_if_fewer
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import Fit
from clusterjury.models.mixture.encoding import Encoding
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import running
from clusterjury.selection.outcome import Level

SORTED_ROWS = 5000


def checked_table(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """scikit-learn's checks of shape and names. Frames keep their types, and gaps are allowed."""
    if nw.dependencies.is_into_dataframe(X):
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    return validate_data(estimator, X, reset=reset, dtype=None, ensure_all_finite=False)


class TransformOption:
    """A parameter named `transform`. With such an attribute, scikit-learn sees a transformer."""

    _transform: Any = None

    @property
    def transform(self) -> Any:
        raise AttributeError("transform is a parameter and no method; get_params() has it.")

    @transform.setter
    def transform(self, value: Any) -> None:
        self._transform = value

    def get_params(self: Any, deep: bool = True) -> dict[str, Any]:
        names = self._get_param_names()
        return {name: getattr(self, f"_{name}" if name == "transform" else name) for name in names}


def table_tags(tags: Any) -> Any:
    tags.input_tags.allow_nan = tags.input_tags.string = True
    return tags


def _in_own_order(design: Design) -> Design:
    """Few rows have many optima, so the order of the rows must not steer the starts."""
    if design.n_rows > SORTED_ROWS:
        return design
    numbers = np.nan_to_num(design.numbers) if design.has_gaps else design.numbers
    key = np.sqrt(design.slots - design.layout.starts[:-1]).sum(axis=1)
    key += np.einsum("ij,ij->i", numbers, numbers, dtype=float)
    return design.take(np.argsort(key.round(9), kind="stable"))


def _by_size(model: MixtureModel, design: Design) -> tuple[MixtureModel, Ints]:
    """The model with its components in order of the weight that they win, and its labels."""
    model = model.reordered(np.argsort(-model.shares, kind="stable"))
    labels = model.labels(design)
    sizes = np.bincount(labels, design.weights, len(model.shares))
    if (np.diff(sizes) > 0).any():
        model = model.reordered(np.argsort(-sizes, kind="stable"))
        labels = model.labels(design)  # Which of two equal chances wins depends on their order.
    return model, labels


class TableEstimator(TransformOption, ClusterMixin, BaseEstimator, ABC):
    """Reads any table, fits its distinct rows, and numbers the clusters by falling size."""

    n_clusters: int | None
    types: Any
    missing: Any
    outliers: str | None
    random_state: Any
    n_jobs: int | None

    @abstractmethod
    def _encoding(self, table: Table) -> Encoding: ...

    @abstractmethod
    def _search(self, design: Design, k: int | None, seed: int) -> Fit: ...

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a frame or an array. A `sample_weight` of 2 equals a repeated row."""
        source = open_source(checked_table(self, X, reset=True))
        k = cluster_count(self.n_clusters, source.n_rows)
        frequencies = row_weights(sample_weight, source.n_rows)
        outliers = self.outliers or ("keep" if k else "assign")
        options = {"types": self.types, "missing": self.missing, "outliers": outliers}
        roles = Roles.of(**options, transform=self._transform, frequencies=frequencies)
        with running(self.n_jobs):
            job = prepare(source, roles)
            table, rows, self._reader, self.notes_ = job.data, job.rows, job.reader, job.notes
            design, seed = design_of(rows, self._encoding(rows)), seed_from(self.random_state)
            fit = self._search(_in_own_order(design), k and min(k, design.n_rows), seed)
            self.schema_, self.n_clusters_ = table.schema, fit.k
            self.model_, labels = _by_size(MixtureModel.of(design.layout, fit), design)
            self.labels_ = labels.astype(np.int64)[job.input_place]
            if len(others := np.flatnonzero(job.input_place < 0)):
                self.labels_[others] = self._labels(table.take(others))
        warn_if_fewer(self.n_clusters_, k)
        return self

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return self._reader.encode(checked_table(self, X, reset=False))

    @property
    def _level(self) -> Level:
        return Level("mixture", self.model_, np.arange(self.n_clusters_))

    def _labels(self, table: Table) -> Ints:
        with running(self.n_jobs):
            return assign([self._level], table)[0][0].astype(np.int64)

    def predict(self, X: Any) -> Ints:
        """Each row's likeliest cluster, or -1 where it holds no usable value."""
        return self._labels(self._table(X))

    def predict_proba(self, X: Any) -> Floats:
        """[row, cluster] chances."""
        table = self._table(X)
        with running(self.n_jobs):
            return by_blocks(self._level.proba, table)

    def __sklearn_tags__(self) -> Any:
        return table_tags(super().__sklearn_tags__())
