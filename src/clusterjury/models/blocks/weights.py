"""What the weights of a graph would be without clusters, and how widely they scatter around it."""

import math

import numpy as np
from scipy import sparse

from clusterjury.data.graph import Matrix
from clusterjury.runtime.arrays import Floats

HEAVY_TAIL = 1.6
"""The first moment times the third, over the second squared. An exponential has 1.5."""
HEAVY_KURTOSIS = 6.0


def with_values(links: Matrix, values: Floats) -> Matrix:
    return sparse.csr_array((values, links.indices, links.indptr), links.shape)


def products(links: Matrix, degrees: Floats) -> Floats:
    """For each edge, its source's outgoing degree times its target's incoming one."""
    return np.repeat(degrees[0], np.diff(links.indptr)) * degrees[1, links.indices]


def tempering_power(weights: Floats) -> float:
    """The largest of 1, 1/2, 1/4... that leaves the weights' tail about as light as an exponential.

    With a heavier tail a few edges would drown the rest, and pass for clusters of their own.
    """
    weights, power = weights / weights.max(), 1.0
    while np.sum(weights**3) * weights.sum() > HEAVY_TAIL * np.sum(weights**2) ** 2:
        weights, power = np.sqrt(weights), power / 2
    return power


def scaled_degrees(links: Matrix) -> Floats:
    degrees = np.stack([links.sum(axis=1), links.sum(axis=0)])
    total = degrees[0].sum()
    return degrees / math.sqrt(total - degrees[0] @ degrees[1] / total)


def dispersion_on_pairs(links: Matrix) -> float:
    """Variance over mean of all pairs' weights, around what the degrees give (Pearson)."""
    outgoing, incoming = scaled_degrees(links)
    squares = float(links.data @ links.data)
    expected = (outgoing @ outgoing) * (incoming @ incoming) - np.sum((outgoing * incoming) ** 2)
    residual = squares - 2 * outgoing @ (links @ incoming) + expected
    total, n_pairs = float(links.data.sum()), links.shape[0] * (links.shape[0] - 1)
    dispersion = max(float(residual), 1e-5 * squares) / total
    if n_pairs / 2 < links.nnz < n_pairs:
        # In a dense graph a missing edge must not be taken for more of a surprise than it is.
        return max(dispersion, total / n_pairs / -math.log1p(-links.nnz / n_pairs))
    return dispersion


def mean_weights(links: Matrix) -> Floats:
    """Like `scaled_degrees`, for the weight of a pair that is known to have an edge."""
    present = links.sign()
    means = np.stack([links.sum(axis=a) / np.maximum(present.sum(axis=a), 1) for a in (1, 0)])
    return means * math.sqrt(links.data.sum() / products(links, means).sum())


def dispersion_on_edges(links: Matrix) -> float:
    gaps = links.data - products(links, mean_weights(links))
    freedom = max(0.1, 1 - 2 * links.shape[0] / links.nnz)
    return (
        max(float(gaps @ gaps) / freedom, 1e-5 * float(links.data @ links.data)) / links.data.sum()
    )


def can_stand_alone(links: Matrix, power: float) -> bool:
    """Whether the weights are many, and evenly enough spread, to be judged without the gaps."""
    links = links.power(power)
    squares = (links.data - products(links, mean_weights(links))) ** 2
    is_even = np.mean(squares**2) < HEAVY_KURTOSIS * np.mean(squares) ** 2
    return bool(is_even and links.nnz > 6 * links.shape[0])
