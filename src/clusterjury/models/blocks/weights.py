"""What the weights of a graph would be without clusters, and how widely they scatter around it."""

import math

import numpy as np

from clusterjury.data.graph import unpacked, with_values
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.jit import kernel

HEAVY_TAIL = 1.6
"""The first moment times the third, over the second squared. An exponential has 1.5."""
HEAVY_KURTOSIS = 6.0


@kernel
def _totals(starts: Ints, neighbours: Ints, weights: Floats) -> Floats:
    sums = np.zeros((2, len(starts) - 1))
    for node in range(len(starts) - 1):
        leaving = 0.0
        for edge in range(starts[node], starts[node + 1]):
            leaving += weights[edge]
            sums[1, neighbours[edge]] += weights[edge]
        sums[0, node] = leaving
    return sums


def totals(links: Matrix) -> Floats:
    """[2, node]: the weight that leaves each node, and that reaches it."""
    return _totals(*unpacked(links))


def products(links: Matrix, degrees: Floats) -> Floats:
    """For each edge, its source's outgoing degree times its target's incoming one."""
    return np.repeat(degrees[0], np.diff(links.indptr)) * degrees[1, links.indices]


def tempering_power(weights: Floats) -> float:
    """The largest of 1, 1/2, 1/4... that leaves the weights' tail about as light as an exponential.

    With a heavier tail a few edges would drown the rest, and pass for clusters of their own.
    """
    weights, power = weights / weights.max(), 1.0
    while (weights**2 @ weights) * weights.sum() > HEAVY_TAIL * (weights @ weights) ** 2:
        weights, power = np.sqrt(weights), power / 2
    return power


def scaled_degrees(links: Matrix) -> Floats:
    degrees = totals(links)
    total = degrees[0].sum()
    return degrees / math.sqrt(total - degrees[0] @ degrees[1] / total)


def dispersion_on_pairs(links: Matrix, degrees: Floats) -> float:
    """Variance over mean of all pairs' weights, around what the degrees give (Pearson)."""
    outgoing, incoming = degrees
    squares = float(links.data @ links.data)
    expected = (outgoing @ outgoing) * (incoming @ incoming) - np.sum((outgoing * incoming) ** 2)
    residual = squares - 2 * outgoing @ (links @ incoming) + expected
    total, n_pairs = float(links.data.sum()), links.shape[0] * (links.shape[0] - 1)
    dispersion = max(float(residual), 1e-5 * squares) / total
    if n_pairs / 4 < links.nnz < n_pairs:
        # In a dense graph a missing edge must not be taken for more of a surprise than it is.
        return max(dispersion, total / n_pairs / -math.log1p(-links.nnz / n_pairs))
    return dispersion


def mean_weights(links: Matrix) -> Floats:
    """Like `scaled_degrees`, for the weight of a pair that is known to have an edge."""
    means = totals(links) / np.maximum(totals(with_values(links, np.ones(links.nnz))), 1)
    return means * math.sqrt(links.data.sum() / products(links, means).sum())


def dispersion_on_edges(links: Matrix, means: Floats) -> float:
    gaps = links.data - products(links, means)
    freedom = max(0.1, 1 - 2 * links.shape[0] / links.nnz)
    return (
        max(float(gaps @ gaps) / freedom, 1e-5 * float(links.data @ links.data)) / links.data.sum()
    )


def can_stand_alone(links: Matrix, power: float) -> bool:
    """Whether the weights are many, and evenly enough spread, to be judged without the gaps."""
    links = with_values(links, links.data**power)
    squares = (links.data - products(links, mean_weights(links))) ** 2
    is_even = np.mean(squares**2) < HEAVY_KURTOSIS * np.mean(squares) ** 2
    return bool(is_even and links.nnz > 6 * links.shape[0])
