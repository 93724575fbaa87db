"""What there is to say about the clusters of a graph."""

import numpy as np

from clusterjury.data.graph import Graph
from clusterjury.data.schema import Column, Schema
from clusterjury.data.table import Table
from clusterjury.report.sampling import best_of_each
from clusterjury.runtime.arrays import Floats, Ints


def _links(graph: Graph) -> Floats:
    return np.sum([np.diff(side.indptr) for side in graph.sides], axis=0, dtype=float)


def hubs(graph: Graph, labels: Ints, k: int) -> list[Ints]:
    """The nodes of each cluster that have the most links."""
    return best_of_each(_links(graph), labels, k)


def link_figures(graph: Graph, labels: Ints) -> Table:
    """For each node, its links and the share of them that stay within its cluster."""
    links, inside = _links(graph), np.zeros(graph.n_rows)
    for side in graph.sides:
        starts = np.repeat(np.arange(graph.n_rows), np.diff(side.indptr))
        inside += np.bincount(starts, labels[starts] == labels[side.indices], graph.n_rows)
    schema = Schema((Column("links", "number"), Column("links kept inside", "number", unit="%")))
    numbers = np.column_stack([links, 100 * inside / np.maximum(links, 1)])
    return Table(
        schema, np.empty((len(links), 0), np.uint16), numbers, graph.weights, graph.weights
    )
