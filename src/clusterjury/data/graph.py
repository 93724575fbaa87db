"""A graph, as a dataset whose rows are nodes and whose columns are the nodes they link to."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.data.encoding import without_rounding
from clusterjury.runtime.arrays import Bools, Floats, Ints, Matrix
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.jit import kernel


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
        cls,
        ends: Sequence[Ints],
        weights: Floats,
        n_nodes: int,
        directed: bool | None,
        is_matrix: bool = False,
    ) -> Self:
        """Repeated edges add up. A list that mirrors every edge gives each of them once.

        Unless `directed` says, the edges of a list have a direction if only some go both ways,
        and those of a matrix if it is neither symmetric nor triangular.
        """
        weights = without_rounding(weights)
        if (weights < 0).any():
            raise InputError(
                "An edge's weight is negative. Give weights of zero or more, "
                'or use cocluster with kind="ratings" for signed values.'
            )
        sources, targets = ends
        kept = (sources != targets) & (weights > 0)
        if not kept.all():
            sources, targets, weights = sources[kept], targets[kept], weights[kept]
        forward = _compressed(sources, targets, weights.astype(float), n_nodes)
        asymmetry = _asymmetry(*unpacked(forward))
        if asymmetry == np.inf:
            asymmetry = abs(forward - forward.T).max()
        # Up to rounding, such as a kernel matrix has.
        is_mirrored = asymmetry <= 1e-6 * forward.data.max(initial=0)
        if directed is None and not is_mirrored:
            is_half = (sources < targets).all() or (sources > targets).all()
            directed = not is_half if is_matrix else forward.multiply(forward.T).nnz > 0
        if asymmetry and not directed:
            forward = (forward + forward.T) / (2 if is_mirrored else 1)
        backward = forward.T.tocsr() if directed else None
        return cls(forward, backward, np.arange(n_nodes), np.ones(n_nodes))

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
        everyone = np.arange(self.n_rows)
        if np.array_equal(everyone[rows], everyone):
            return self
        incoming = None if self.incoming is None else self.incoming[rows]
        return type(self)(self.outgoing[rows], incoming, self.nodes[rows], self.weights[rows])

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def distinct(self) -> tuple[Self, Ints]:
        """Nodes are never merged: twins still differ as the ends of other nodes' edges."""
        return self, np.arange(self.n_rows)

    def among_rows(self) -> Matrix:
        """[row, row]: the edges whose ends are both rows."""
        if np.array_equal(self.nodes, np.arange(self.n_nodes)):
            return self.outgoing
        return self.outgoing[:, self.nodes].sorted_indices()


def with_values(links: Matrix, values: Floats) -> Matrix:
    """The same edges with other weights."""
    links = copy(links)
    links.data = values
    return links


def unpacked(links: Matrix) -> tuple[Ints, Ints, Floats]:
    """Where each row starts, and each edge's far end and weight, as kernels take them."""
    return (
        links.indptr.astype(np.int32, copy=False).view(np.uint32),
        links.indices.astype(np.int32, copy=False).view(np.uint32),
        links.data.astype(float, copy=False),
    )


def _compressed(sources: Ints, targets: Ints, weights: Floats, n_nodes: int) -> Matrix:
    if (sources[1:] < sources[:-1]).any():
        return sparse.csr_array((weights, (sources, targets)), (n_nodes, n_nodes))
    starts = np.searchsorted(sources, np.arange(n_nodes + 1, dtype=sources.dtype))
    links = sparse.csr_array((weights, targets.copy(), starts.astype(np.int32)), (n_nodes, n_nodes))
    links.sum_duplicates()
    return links


@kernel
def _asymmetry(starts: Ints, neighbours: Ints, weights: Floats) -> float:
    """The largest gap between the two weights of a pair, or infinity if an edge goes one way."""
    places, gap = starts.copy(), 0.0
    for node in range(len(starts) - 1):
        for edge in range(starts[node], starts[node + 1]):
            other = neighbours[edge]
            back = places[other]
            if back == starts[other + 1] or neighbours[back] != node:
                return np.inf
            places[other], gap = back + 1, max(gap, abs(weights[edge] - weights[back]))
    return gap
