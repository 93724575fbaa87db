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
from clusterjury.data.graph import Matrix
from clusterjury.models.blocks.weights import (
    dispersion_on_edges,
    dispersion_on_pairs,
    mean_weights,
    products,
    scaled_degrees,
    with_values,
)
from clusterjury.runtime.arrays import Floats, Ints

MOST_CLUSTERS = 2000

Family = Literal["uniform", "communities", "blocks"]
"""One rate inside clusters and one between; a rate inside each; a rate for every pair."""


@dataclass(frozen=True, eq=False)
class Network:
    links: Matrix
    directed: bool
    power: float
    """Weights were raised to this. At 0 only the presence of an edge counts."""
    unit: float
    given_edges: bool = False
    """Whether only the weights of the edges count, and not which pairs have an edge."""

    @classmethod
    def of(cls, links: Matrix, directed: bool, power: float, given_edges: bool = False) -> Self:
        largest = links.max() ** power
        links = with_values(links, links.data**power / largest)
        measure = dispersion_on_edges if given_edges else dispersion_on_pairs
        dispersion = measure(links)
        if directed:  # Edges that are answered are one piece of evidence, not two.
            answered = 1 + links.sign().multiply(links.T.sign()).nnz / links.nnz
            dispersion = max(
                dispersion, dispersion * answered if given_edges else measure(links + links.T)
            )
        return cls(links / dispersion, directed, power, float(largest * dispersion), given_edges)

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
    def degrees(self) -> Floats:
        """[2, node]: outgoing and incoming, scaled so that a product is an expected weight."""
        return mean_weights(self.links) if self.given_edges else scaled_degrees(self.links)

    @cached_property
    def due(self) -> Matrix:
        """The weight that the degrees alone would put on each edge."""
        return with_values(self.links, products(self.links, self.degrees))

    def cells(self, labels: Ints) -> tuple[Floats, Floats]:
        """[cluster, cluster]: the weight that is there, and that the degrees alone would put."""
        k, links = int(labels.max()) + 1, self.links
        cells = (
            np.repeat(labels.astype(np.int64) * k, np.diff(links.indptr)) + labels[links.indices]
        )
        seen = np.bincount(cells, links.data, k * k).reshape(k, k)
        if self.given_edges:
            return seen, np.bincount(cells, self.due.data, k * k).reshape(k, k)
        return seen, pair_sums(labels, self.degrees, k)

    def fit(self, labels: Ints, method: str) -> "Blocks":
        """Score labels from 0 without gaps, under the family of rates that suits them best."""
        seen, expected = self.cells(labels)
        gains = {family: self._gain(seen, expected, family) for family in get_args(Family)}
        family = max(gains, key=lambda name: gains[name])
        rates = pooled_rates(seen, expected, family)
        return Blocks(labels, method, rates, gains[family], label_cost(labels))

    def _gain(self, seen: Floats, expected: Floats, family: Family) -> float:
        """Nats saved over one cluster, each rate having an exponential prior of mean one."""

        def evidence(there: Floats, due: Floats) -> float:
            return float(np.sum(gammaln(there + 1) - (there + 1) * np.log1p(due)))

        def pools(table: Floats) -> Floats:
            inside = np.diag(table) / twice
            if family == "blocks":
                apart = ~np.eye(len(table), dtype=bool)
                return np.append(inside, table[apart if self.directed else np.triu(apart)])
            between = max(0.0, table.sum() / twice - inside.sum())
            return np.append(inside.sum() if family == "uniform" else inside, between)

        twice = 1 if self.directed else 2
        whole = seen.sum() / twice
        return evidence(pools(seen), pools(expected)) - evidence(whole, whole)

    def modularity(self, labels: Ints) -> float:
        seen, expected = self.cells(labels)
        return float((seen.trace() - expected.trace()) / seen.sum())

    @cached_property
    def plain_length(self) -> float:
        """Nats for the weights, given the degrees and no clusters."""
        weights = self.links.data
        length = np.sum(weights * (1 - np.log(self.due.data)) + gammaln(weights + 1))
        return float(length) / (1 if self.directed else 2)


@dataclass(frozen=True, eq=False)
class Blocks:
    labels: Ints
    method: str
    rates: Floats
    """[cluster, cluster]: weight as a multiple of what the degrees alone would give."""
    gain: float
    """Nats saved on the edges."""
    cost: float
    """Nats spent on the labels."""
    beliefs: Floats | None = None
    """Each node's chance of its label, where the search worked that out."""

    @property
    def k(self) -> int:
        return len(self.rates)

    @property
    def saving(self) -> float:
        return self.gain - self.cost


def pair_sums(labels: Ints, values: Floats, k: int) -> Floats:
    """[cluster, cluster]: values[0] times values[1], summed over ordered pairs of two nodes."""
    sums = np.outer(*(np.bincount(labels, part, k) for part in values))
    return np.maximum(sums - np.diag(np.bincount(labels, values.prod(axis=0), k)), 0)


def pooled_rates(seen: Floats, expected: Floats, family: Family) -> Floats:
    if family == "blocks":
        return (seen + 1) / (expected + 1)
    between = (seen.sum() - seen.trace() + 1) / (expected.sum() - expected.trace() + 1)
    rates = np.full(seen.shape, between)
    there, due = (x.trace() if family == "uniform" else x.diagonal() for x in (seen, expected))
    np.fill_diagonal(rates, (there + 1) / (due + 1))
    return rates


def label_cost(labels: Ints) -> float:
    """Nats for the number of clusters, their sizes and their members, but not their order."""
    sizes, n = np.bincount(labels), len(labels)
    k = len(sizes)
    choices = gammaln(n) - gammaln(k) - gammaln(n - k + 1)
    members = gammaln(n + 1) - gammaln(sizes + 1).sum() - gammaln(k + 1)
    return float(choices + members) + math.log(k)


def compacted(labels: Ints, most: int = MOST_CLUSTERS) -> Ints:
    return by_size(labels, most)
