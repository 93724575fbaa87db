"""Information-theoretic co-clustering as a scikit-learn estimator."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, check_non_negative

from clusterjury.criteria.partitions import table_information
from clusterjury.data.counts import Counts
from clusterjury.ensemble.deliberation import default_column_clusters
from clusterjury.estimators.common import seed_from
from clusterjury.estimators.counts import CountsClusterer, joint, starts_of, told_apart
from clusterjury.models.bottleneck.coclustering import cocluster, multiway
from clusterjury.models.bottleneck.moves import Standing, membership
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.bottleneck.sequential import Starts, restart
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.errors import InputError, one_of, whole_number
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import running, unthreaded


class CoClustering(CountsClusterer):
    """Cluster the rows and columns of a count matrix so as to raise I(row cluster; column cluster).

    Parameters
    ----------
    n_clusters : int or None
        Of the rows. None takes the number of topics that `clusterjury.cluster` would.
    n_column_clusters : int, list of int or None
        A list gives one number for the columns of X and one for those of each side table. None
        takes a few times `n_clusters`.
    method : {"itcc", "mdc"}
        Alternate between the two sides; or merge row clusters while splitting the others, which
        is always done where there are side tables.
    uniform_prior : bool
        Whether each row counts the same, whatever its sum.
    n_init : int or None
        Starts, of which the best is kept. None takes up to 4, and 2 if those agree.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads; None uses every core. The answer does not depend on it.

    Attributes
    ----------
    labels_, row_labels_ : array of shape (n_samples,)
    column_labels_ : array of shape (n_features,), with -1 for an empty column
    side_labels_ : list of arrays, for the columns of each side table
    table_ : array of shape (n_clusters_, column clusters)
        The share of the matrix in each block.
    information_ : float
        Of that table, in nats.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        n_column_clusters: Any = None,
        *,
        method: str = "itcc",
        uniform_prior: bool = False,
        n_init: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_column_clusters = n_column_clusters
        self.method = method
        self.uniform_prior = uniform_prior
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, sides: Sequence[Any] = ()
    ) -> Self:
        """`sides` are more count matrices with the same rows, such as documents by authors."""
        is_multiway = one_of("method", self.method, ("itcc", "mdc")) == "mdc" or len(sides) > 0
        counts, seed = self._training_counts(X, sample_weight), seed_from(self.random_state)
        parts = [counts.matrix, *(_side(side, counts.n_rows) for side in sides)]
        together = Counts.of_matrix(sparse.hstack(parts, "csr")) if len(sides) else counts
        rows, place = self._distinct(together.reweighted(counts.weights))
        self._scale = float(rows.weights.mean())
        whole, ends = SparseRows.of(rows.matrix), np.cumsum([0, *(part.shape[1] for part in parts)])
        is_used = np.bincount(whole.columns, minlength=ends[-1]) > 0
        used = [np.flatnonzero(is_used[start:end]) for start, end in pairwise(ends)]
        if not all(map(len, used)):
            raise InputError("One of the matrices holds no counts; leave it out.")
        tables = [
            self._joint(whole.only(start + columns).matrix, rows.weights).matrix
            for start, columns in zip(ends, used, strict=False)
        ]

        def start(index: int) -> tuple[Ints, Sequence[Ints]]:
            if is_multiway:
                pairs = {(0, side): table for side, table in enumerate(tables, 1)}
                labels, *columns = multiway(pairs, ks, derive(seed, index))
            else:
                labels, *columns = cocluster(tables[0], ks[0], ks[1], generator(seed, index), index)
            return labels, columns

        def blocks(labels: Ints, columns: Sequence[Ints]) -> list[Floats]:
            return [_blocks(table, labels, own) for table, own in zip(tables, columns, strict=True)]

        with running(self.n_jobs), unthreaded(rows.is_small):
            ks = self._ks(self._k(rows, place, seed), [len(columns) for columns in used])
            fits = restart(start, starts_of("n_init", self.n_init, Starts(2, 4)), "restarts")
            labels, columns = max(
                zip(fits.labelings, fits.findings, strict=True),
                key=lambda fit: sum(map(table_information, blocks(*fit))),
            )
            labels = told_apart(labels, *blocks(labels, columns))
            spread = [np.full(part.shape[1], -1) for part in parts]
            for own, places, found in zip(spread, used, columns, strict=True):
                own[places] = found
            self._columns, *self.side_labels_ = spread
            self._sums = _blocks(tables[0], labels, columns[0])
            self.labels_ = self.row_labels_ = self._spread(labels, place, counts)
        self.column_labels_ = self._by_feature(self._columns, -1)
        self.n_clusters_ = self._sums.shape[1]
        self.table_ = self._sums.T / self._sums.sum(dtype=float)
        self.information_ = table_information(self._sums)
        return self

    def _ks(self, k: int, widths: list[int]) -> list[int]:
        wanted = self.n_column_clusters
        wanted = list(wanted) if isinstance(wanted, list | tuple) else [wanted] * len(widths)
        if len(wanted) != len(widths):
            raise InputError(f"n_column_clusters needs {len(widths)} numbers, one for each matrix.")
        return [k] + [
            default_column_clusters(k, max(min(width, k), width // 4))
            if each is None
            else min(width, whole_number("n_column_clusters", each))
            for each, width in zip(wanted, widths, strict=True)
        ]

    def _joint(self, matrix: Matrix, weights: Floats) -> SparseRows:
        return joint(matrix, weights / self._scale, uniform_prior=self.uniform_prior)

    def _nearest(self, counts: Counts) -> Ints:
        matrix = self._joint(counts.matrix, np.ones(counts.n_rows)).matrix
        rows = SparseRows.of(matrix @ membership(self._columns))
        return Standing.of(self._sums).gains(rows, exact=True).argmax(axis=1)


def _blocks(table: Matrix, labels: Ints, columns: Ints) -> Floats:
    """[column cluster, row cluster]"""
    sums = SparseRows.of(table).pooled(labels, int(labels.max()) + 1)
    return SparseRows.of(sums).pooled(columns, int(columns.max()) + 1).T.astype(float)


def _side(table: Any, n_rows: int) -> Matrix:
    table = check_array(table, accept_sparse="csr", dtype=np.float32, input_name="sides")
    check_non_negative(table, "CoClustering")
    if table.shape[0] != n_rows:
        raise InputError(f"A side table has {table.shape[0]:,} rows; give it the {n_rows:,} of X.")
    return sparse.csr_array(table)
