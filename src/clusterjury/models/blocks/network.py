"""A graph made ready for the block model, and the nats that a partition of its nodes saves.

The weight between two nodes is Poisson, with mean the product of their degrees and of a rate for
their clusters. Weights are divided by their dispersion first, so their unit does not matter.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, get_args

import numpy as np
from scipy.special import gammaln

from clusterjury.criteria.labels import by_size
from clusterjury.data.graph import unpacked, with_values
from clusterjury.models.cells import cell_totals
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.jit import helper, kernel

# What the weights of a graph would be without clusters, and how widely they scatter around it.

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


MOST_CLUSTERS = 2000

Family = Literal["uniform", "communities", "blocks"]
"""One rate inside clusters and one between; a rate inside each; a rate for every pair."""
FAMILIES: tuple[Family, ...] = get_args(Family)


@kernel
def pair_sums(labels: Ints, values: Floats, k: int) -> Floats:
    """[cluster, cluster]: values[0] times values[1], summed over ordered pairs of two nodes."""
    margins, sums = np.zeros((3, k)), np.zeros((k, k))
    for node in range(len(labels)):
        margins[0, labels[node]] += values[0, node]
        margins[1, labels[node]] += values[1, node]
        margins[2, labels[node]] += values[0, node] * values[1, node]
    for one in range(k):
        for other in range(k):
            sums[one, other] = margins[0, one] * margins[1, other]
        sums[one, one] = max(sums[one, one] - margins[2, one], 0.0)
    return sums


@helper
def _evidence(there: float, due: float, mean: float) -> float:
    """Of a count, under a rate whose prior is exponential with the given mean."""
    factorial = math.lgamma(there + 1) + there * math.log(mean) if there else 0.0
    return factorial - (there + 1) * math.log(1 + due * mean)


@kernel
def _weigh(seen: Floats, expected: Floats, directed: bool) -> tuple[float, ...]:
    """The pooled rates inside and between clusters, then the nats that each family saves.

    A rate is expected to be one, but a cluster's own to be halfway to the most that its degrees
    allow. Otherwise small clusters, whose rates are high, would be priced out.
    """
    share, total = 1.0 if directed else 0.5, 0.0
    for cell in seen.flat:
        total += share * cell
    inside = due_inside = between = due_between = each_inside = each_between = 0.0
    for one in range(len(seen)):
        there, due = share * seen[one, one], share * expected[one, one]
        inside, due_inside = inside + there, due_inside + due
        each_inside += _evidence(there, due, (1 + math.sqrt(total / (due + 1e-12))) / 2)
        for other in range(len(seen) if directed else one):
            if other != one:
                there, due = seen[one, other], expected[one, other]
                between, due_between = between + there, due_between + due
                each_between += _evidence(there, due, 1.0)
    plain, apart = _evidence(total, total, 1.0), _evidence(between, due_between, 1.0)
    return (
        (inside + share) / (due_inside + share),
        (between + share) / (due_between + share),
        _evidence(inside, due_inside, 1.0) + apart - plain,
        each_inside + apart - plain,
        each_inside + each_between - plain,
    )


@dataclass(frozen=True, eq=False)
class Blocks:
    labels: Ints
    k: int
    method: str
    family: Family
    inside: float
    between: float
    """The pooled rates: weight as a multiple of what the degrees alone would give."""
    gain: float
    """Nats saved on the edges."""
    cost: float
    """Nats spent on the labels."""
    beliefs: Floats | None = None
    """Each node's chance of its label, where the search worked that out."""

    @property
    def saving(self) -> float:
        return self.gain - self.cost


@dataclass(frozen=True, eq=False)
class Network:
    links: Matrix
    degrees: Floats
    """[2, node]: outgoing and incoming, scaled so that a product is an expected weight."""
    directed: bool
    power: float
    """Weights were raised to this. At 0 only the presence of an edge counts."""
    unit: float
    given_edges: bool = False
    """Whether only the weights of the edges count, and not which pairs have an edge."""

    @classmethod
    def of(cls, links: Matrix, directed: bool, power: float, given_edges: bool = False) -> Self:
        largest = links.data.max() ** power
        links = with_values(links, links.data**power / largest)
        degrees = (mean_weights if given_edges else scaled_degrees)(links)
        dispersion = (dispersion_on_edges if given_edges else dispersion_on_pairs)(links, degrees)
        # Edges that are answered are one piece of evidence, not two.
        if directed and given_edges:
            dispersion *= 1 + links.sign().multiply(links.T.sign()).nnz / links.nnz
        elif directed:
            both = links + links.T
            dispersion = max(dispersion, dispersion_on_pairs(both, scaled_degrees(both)))
        links.data /= dispersion
        unit = float(largest * dispersion)
        return cls(links, degrees / math.sqrt(dispersion), directed, power, unit, given_edges)

    @property
    def n_nodes(self) -> int:
        return self.links.shape[0]

    @cached_property
    def sides(self) -> list[Matrix]:
        return [self.links, self.links.T.tocsr()] if self.directed else [self.links]

    @cached_property
    def undirected(self) -> Matrix:
        return self.links + self.sides[1] if self.directed else self.links

    @cached_property
    def strengths(self) -> Floats:
        """The weight of each node's edges, in either direction."""
        return totals(self.undirected)[0]

    @cached_property
    def due(self) -> Matrix:
        """The weight that the degrees alone would put on each edge."""
        return with_values(self.links, products(self.links, self.degrees))

    def cells(self, labels: Ints) -> tuple[Floats, Floats]:
        """[cluster, cluster]: the weight that is there, and that the degrees alone would put."""
        seen = cell_totals(self.links, labels, labels)
        if self.given_edges:
            return seen, cell_totals(self.due, labels, labels)
        return seen, pair_sums(labels.astype(np.int32, copy=False), self.degrees, len(seen))

    def fit(self, labels: Ints, method: str) -> Blocks:
        """Score labels from 0 without gaps, under the family of rates that suits them best."""
        return self.score(labels, *self.cells(labels), method)

    def score(self, labels: Ints, seen: Floats, expected: Floats, method: str) -> Blocks:
        """`fit`, given the labels' cells."""
        inside, between, *gains = _weigh(seen, expected, bool(self.directed))
        labels = labels.astype(np.int32, copy=False)
        family, cost = FAMILIES[gains.index(max(gains))], _label_cost(labels, len(seen))
        # Of equally good partitions the first found should win, whatever the order of the sums.
        gain, cost = round(max(gains), 6), round(cost, 6)
        return Blocks(labels, len(seen), method, family, inside, between, gain, cost)

    def whole(self) -> Blocks:
        return Blocks(np.zeros(self.n_nodes, np.int32), 1, "one cluster", "uniform", 1, 1, 0, 0)

    def rates(self, blocks: Blocks) -> Floats:
        """[cluster, cluster]: weight as a multiple of what the degrees alone would give."""
        if blocks.family == "uniform":
            return np.where(np.eye(blocks.k, dtype=bool), blocks.inside, blocks.between)
        seen, expected = self.cells(blocks.labels)
        is_own = np.eye(blocks.k, dtype=bool) | (blocks.family == "blocks")
        return np.where(is_own, (seen + 1) / (expected + 1), blocks.between)

    def modularity(self, labels: Ints) -> float:
        seen, expected = self.cells(labels)
        return round(float((seen.trace() - expected.trace()) / seen.sum()), 9)

    @cached_property
    def plain_length(self) -> float:
        """Nats for the weights, given the degrees and no clusters."""
        weights, logs = self.links.data, np.log(np.maximum(self.degrees, 1e-300))
        # Most graphs have one weight, and its factorial is slow to repeat.
        factorials = gammaln(weights + 1 if np.ptp(weights) else weights[0] + 1).mean()
        length = weights.sum() + factorials * len(weights) - np.vdot(totals(self.links), logs)
        return float(length) / (1 if self.directed else 2)


@kernel
def _label_cost(labels: Ints, k: int) -> float:
    """Nats for the number of clusters, their sizes and their members, but not their order."""
    sizes, n = np.zeros(k), len(labels)
    for label in labels:
        sizes[label] += 1
    choices = math.lgamma(n) - math.lgamma(k) - math.lgamma(n - k + 1)
    members = math.lgamma(n + 1) - math.lgamma(k + 1)
    for size in sizes:
        members -= math.lgamma(size + 1)
    return choices + members + math.log(k)


def compacted(labels: Ints) -> Ints:
    return by_size(labels, MOST_CLUSTERS)


def best_of(found: list[Blocks]) -> Blocks:
    return max(found, key=lambda blocks: blocks.saving)
