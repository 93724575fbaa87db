"""A graph, as a dataset whose rows are nodes and whose columns are the nodes they link to."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError

Matrix = Any
"""A SciPy CSR array of float64."""


@dataclass(frozen=True, eq=False)
class Graph:
    outgoing: Matrix
    """[row, node]: positive weights, without loops."""
    incoming: Matrix | None
    """The same for edges that point at the row, or None if edges have no direction."""
    nodes: Ints
    """Which node each row is, or -1 for a row that is not among the columns."""
    weights: Floats

    @classmethod
    def of_edges(
        cls, sources: Ints, targets: Ints, weights: Floats, n_nodes: int, directed: bool | None
    ) -> Self:
        """Repeated edges add up. A list that mirrors every edge gives each of them once.

        Unless `directed` says, edges have a direction if only some are listed both ways.
        """
        if (weights < 0).any():
            raise InputError(
                "An edge's weight is negative. Give weights of zero or more, "
                'or use cocluster with kind="ratings" for signed values.'
            )
        kept = (sources != targets) & (weights > 0)
        ends = sources[kept].astype(np.int32), targets[kept].astype(np.int32)
        forward = sparse.csr_array((weights[kept].astype(float), ends), (n_nodes, n_nodes))
        backward = forward.T.tocsr()
        is_mirrored = is_symmetric(forward, backward)
        if directed is None:
            directed = not is_mirrored and forward.multiply(backward).nnz > 0
        if not directed:
            forward = (forward + backward) / (2 if is_mirrored else 1)
        return cls(forward, backward if directed else None, np.arange(n_nodes), np.ones(n_nodes))

    @property
    def n_rows(self) -> int:
        return len(self.nodes)

    @property
    def n_nodes(self) -> int:
        return self.outgoing.shape[1]

    @property
    def directed(self) -> bool:
        return self.incoming is not None

    @property
    def sides(self) -> list[Matrix]:
        return [self.outgoing] if self.incoming is None else [self.outgoing, self.incoming]

    @property
    def usable(self) -> Bools:
        return np.any([np.diff(side.indptr) > 0 for side in self.sides], axis=0)

    def take(self, rows: Ints | slice) -> Self:
        incoming = None if self.incoming is None else self.incoming[rows]
        return type(self)(self.outgoing[rows], incoming, self.nodes[rows], self.weights[rows])

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def distinct(self) -> tuple[Self, Ints]:
        """Nodes are never merged: twins still differ as the ends of other nodes' edges."""
        return self, np.arange(self.n_rows)

    def among_rows(self) -> Matrix:
        """[row, row]: the edges whose ends are both rows."""
        return self.outgoing[:, self.nodes].sorted_indices()


def is_symmetric(matrix: Matrix, transposed: Matrix) -> bool:
    """Up to rounding, such as a kernel matrix has."""
    return not matrix.nnz or abs(matrix - transposed).max() <= 1e-6 * matrix.max()
