"""Information-theoretic co-clustering as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, check_non_negative

from clusterjury.data.counts import Counts
from clusterjury.ensemble.deliberation import default_column_clusters
from clusterjury.estimators.common import seed_from
from clusterjury.estimators.counts import CountsClusterer, joint
from clusterjury.models.bottleneck.moves import (
    Matrix,
    Rows,
    Standing,
    information,
    membership,
    pooled,
)
from clusterjury.models.bottleneck.multiway import multiway
from clusterjury.models.bottleneck.twosided import cocluster
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.checks import one_of, whole_number
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import running, spread_map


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
    n_init : int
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
        n_init: int = 4,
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
        together = Counts.of_matrix(sparse.hstack(parts, "csr")).reweighted(counts.weights)
        rows, place = self._distinct(together)
        self._scale = float(rows.weights.mean())
        ends = np.cumsum([part.shape[1] for part in parts])
        wholes = [
            self._joint(Counts.of_matrix(rows.matrix[:, end - part.shape[1] : end]), rows.weights)
            for part, end in zip(parts, ends, strict=True)
        ]
        used = [np.unique(whole.indices) for whole in wholes]
        if not all(map(len, used)):
            raise InputError("One of the matrices holds no counts; leave it out.")
        tables = [whole[:, columns] for whole, columns in zip(wholes, used, strict=True)]

        def start(index: int) -> Sequence[Ints]:
            if is_multiway:
                pairs = {(0, side): table for side, table in enumerate(tables, 1)}
                return multiway(pairs, ks, derive(seed, index))
            return cocluster(tables[0], ks[0], ks[1], generator(seed, index))

        def blocks(found: Sequence[Ints], side: int) -> Any:
            return pooled(tables[side] @ membership(found[side + 1]), found[0], ks[0])

        with running(self.n_jobs):
            ks = self._ks(self._k(rows, place, seed), [len(columns) for columns in used])
            fits = spread_map(start, range(whole_number("n_init", self.n_init)), "restarts")
            best = max(
                fits, key=lambda f: sum(information(blocks(f, s)) for s in range(len(tables)))
            )
            spread = [np.full(part.shape[1], -1) for part in parts]
            for labels, columns, found in zip(spread, used, best[1:], strict=True):
                labels[columns] = found
            self.column_labels_, *self.side_labels_ = spread
            self._sums, self.n_clusters_ = blocks(best, 0), ks[0]
            self.labels_ = self.row_labels_ = self._spread(best[0], place, counts)
        self.table_ = self._sums.T / self._sums.sum(dtype=float)
        self.information_ = information(self._sums)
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

    def _joint(self, counts: Counts, weights: Any) -> Matrix:
        return joint(
            counts.reweighted(weights), uniform_prior=self.uniform_prior, scale=self._scale
        )

    def _nearest(self, counts: Counts) -> Ints:
        rows = Rows.of(
            self._joint(counts, np.ones(counts.n_rows)) @ membership(self.column_labels_)
        )
        return Standing.of(self._sums).gains(rows, exact=True).argmax(axis=1)


def _side(table: Any, n_rows: int) -> Matrix:
    table = check_array(table, accept_sparse="csr", dtype=np.float32, input_name="sides")
    check_non_negative(table, "CoClustering")
    if table.shape[0] != n_rows:
        raise InputError(f"A side table has {table.shape[0]:,} rows; give it the {n_rows:,} of X.")
    return sparse.csr_array(table)
