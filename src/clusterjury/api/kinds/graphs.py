"""Graphs: edge lists, square matrices and NetworkX graphs."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from clusterjury.api.job import Job
from clusterjury.data.graph import Graph
from clusterjury.data.ids import ABSENT, IdIndex
from clusterjury.data.objects import is_networkx
from clusterjury.data.relations import Relation, from_networkx, read_relation
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.stored import stored
from clusterjury.selection.graphs import graph_accountant, select_graph
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request


def read_graph(data: Any, roles: Roles) -> Relation:
    """In a list of edges, `columns` may name the two ends and `weights` the weight."""
    if is_networkx(data):
        return from_networkx(data)
    source, weight = open_source(data), roles.weights
    weight = roles.frequencies if weight is None else weight
    if len(roles.columns) in (2, 3) and source.n_rows != len(roles.columns):
        first, second, *rest = roles.columns
        return read_relation(source, roles, "graph", first, second, rest or weight)
    return read_relation(source, roles, "graph", None, None, weight)


@stored("graph_reader")
class GraphReader:
    """Reads new edges as one row for each node in them, with its edges to the fitted nodes."""

    index: IdIndex
    directed: bool
    roles: Roles

    def encode(self, data: Any) -> Graph:
        relation = read_graph(data, self.roles)
        graph, nodes = relation.graph(self.directed), self.index.find(relation.ids[0])
        known = np.flatnonzero(nodes != ABSENT)
        shape = len(nodes), len(self.index)
        to_fitted = sparse.csr_array((np.ones(len(known)), (known, nodes[known])), shape)
        sides = [side @ to_fitted for side in graph.sides]
        return Graph(sides[0], sides[1] if self.directed else None, nodes, graph.weights)


def checked_graph(
    relation: Relation, directed: bool | None = None
) -> tuple[Graph, tuple[str, ...]]:
    """The graph, and notes on how it was read."""
    graph, notes = relation.graph(directed), relation.notes
    if not graph.outgoing.nnz:
        raise InputError("The graph has no edge between two different nodes; check the data.")
    if graph.directed and directed is None and relation.directed is None and not relation.is_matrix:
        notes += ("Edges were read as directed, since some but not all are listed both ways.",)
    return graph, notes


def _select(job: Job, request: Request) -> Selection:
    return select_graph(job.rows, request)


def prepare(source: Any, roles: Roles, kind: str = "graph") -> Job:
    unsuited = [
        name for name in ("text", "describe", "covariates", "target") if getattr(roles, name)
    ]
    if roles.has_weight_arrays:
        unsuited.append("An array of weights")
    if unsuited:
        raise InputError(f"{unsuited[0]} does not apply to a graph; leave it out.")
    relation = read_graph(source, roles)
    graph, notes = checked_graph(relation)
    reader = GraphReader(IdIndex.of(relation.ids[0], 0), graph.directed, roles)
    ids = pl.DataFrame({"node": relation.ids[0].tolist()})
    return Job(kind, graph, reader, _select, graph_accountant, ids=ids, notes=notes)
