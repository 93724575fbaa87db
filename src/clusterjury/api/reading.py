"""Read the input of `cluster`, with any vectors, or the chosen parts of an AnnData."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.api.job import Job
from clusterjury.api.kinds import detached, prepare
from clusterjury.api.kinds.embedded import (
    evident_column,
    prepare_embedded,
    unused_vectors,
    vector_notes,
)
from clusterjury.data.annotated import chosen_matrix
from clusterjury.data.cells import quoted
from clusterjury.data.counts import Counts, Vocabulary
from clusterjury.data.forks import needs_polars
from clusterjury.data.loading import describing_the_rest
from clusterjury.data.objects import aligned, index_of, is_networkx, open_object
from clusterjury.data.roles import Roles, row_weights
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.records.clustering import Clustering
from clusterjury.runtime.errors import InputError

SLOTS = ("layer", "obsm", "obsp")
SUPPLIED = "VECTORS"
"""In a record's `reading`, it stands for an `embed` that a model file cannot hold."""
_OF_OBS = ("id", "ignore", "describe", "covariates", "target", "weights", "frequencies")


@needs_polars
def read(
    data: Any,
    roles: Roles,
    kind: str | None = None,
    embed: Any = None,
    *,
    may_count: bool = False,
    **reading: Any,
) -> Job:
    slots = {name: reading.pop(name) for name in SLOTS if name in reading}
    if is_networkx(data) and embed is None and not slots:
        return prepare(data, roles, kind)
    source, embed = open_source(data, **reading), aligned(embed, index_of(data), "embed")
    if source.annotated is not None:
        if embed is not None or slots.keys() >= {"obsm", "obsp"}:
            raise InputError("Give an AnnData one of obsm and obsp at most, and no embed.")
        return _read_cells(source, roles, kind, may_count, **slots)
    if slots:
        raise InputError(f"{next(iter(slots))} applies to an AnnData or an .h5ad file.")
    if embed is not None:
        return prepare_embedded(detached(source), roles, kind, embed)
    if kind in (None, "text", "vectors") and (column := evident_column(source, roles)):
        job = prepare_embedded(detached(source), roles, kind, column)
        note = f"The rows are clustered on the vectors in {quoted(column)}; ignore leaves them out."
        return replace(job, notes=(note, *job.notes))
    job = prepare(source, roles, kind, may_count=may_count)
    unused = [] if job.kind == "table" else unused_vectors(source, roles)  # A table says so itself.
    return replace(job, notes=(*job.notes, *vector_notes(unused)))


def _read_cells(
    source: Source, roles: Roles, kind: str | None, may_count: bool, **slots: str
) -> Job:
    """The columns of `obs` describe the clusters: all of them, unless `describe` picks some."""
    cells, chosen = source.annotated.obs, chosen_matrix(source, **slots)
    obs = open_object(cells) if cells.shape[1] else Source(np.empty((source.n_rows, 0)))
    obs, (roles, of_obs) = replace(obs, row_names=source.row_names), _split(roles, source)
    for option, values in (("weights", "weight_values"), ("frequencies", "frequency_values")):
        if (name := getattr(of_obs, option)) is not None:
            given: Any = {values: row_weights(obs, Roles(frequencies=name))[1]}
            roles = replace(roles, **given)
    if "obsm" in slots:
        job = replace(
            prepare_embedded(chosen, roles, "vectors", chosen.embed, as_is=True), source=None
        )
    elif not chosen.named:
        raise InputError("The AnnData has no X; name a layer, or give obsm or obsp.")
    else:
        kind = "graph" if "obsp" in slots else kind
        job = prepare(replace(chosen, annotated=None), roles, kind, may_count=may_count)
    if slots.keys() - {"layer"}:
        job = replace(job, counts=_expression(chosen_matrix(source, slots.get("layer"))))
    rows = Table.of_numbers(np.empty((source.n_rows, 0))) if job.kind == "graph" else job.data
    sides = describing_the_rest(obs, of_obs, rows, list(job.notes)).sides
    of_genes = [x for x in ("describe", "covariates", "target") if getattr(roles, x)]
    return replace(job, **{x: own for x, own in sides.items() if x not in of_genes})


def _split(roles: Roles, genes: Source) -> tuple[Roles, Roles]:
    """Into those that name genes, and those that name anything else, which must be in `obs`."""

    def are_genes(given: Any) -> bool:
        keys = given if isinstance(given, tuple) else [given]
        names = (x.strip() for key in keys if isinstance(key, str) for x in key.split(","))
        return all(name in genes.positions for name in names)

    kept: dict[str, Any] = {}
    moved: dict[str, Any] = {}
    for option in _OF_OBS:
        if not are_genes(given := getattr(roles, option)):
            kept[option], moved[option] = getattr(Roles(), option), given
    for option in ("types", "missing"):
        given = getattr(roles, option)
        kept[option] = {name: x for name, x in given.items() if are_genes(name) or name.isdecimal()}
        moved[option] = {name: x for name, x in given.items() if name not in kept[option]}
    return replace(roles, **kept), Roles(**moved)


def _expression(genes: Source) -> Counts | None:
    """For marker genes. In a scaled matrix, a gene counts where it is above its mean."""
    if not genes.named:
        return None
    matrix = sparse.csr_array(genes.content, dtype=np.float32, copy=True)
    matrix.data = np.fmax(matrix.data, 0)
    return Counts.of_matrix(matrix, Vocabulary(len(genes.names), genes.names))


def recorded(reading: dict[str, Any], job: Job) -> dict[str, Any]:
    """The options of `read` as a record holds them."""
    if "embed" not in reading:
        return reading
    reader: Any = job.reader
    return reading | {"embed": reader.column or reader.embedding.model or SUPPLIED}


def as_fitted(record: Clustering, embed: Any = None) -> Callable[[Any], Any]:
    """What opens new rows for the record's reader: the same part of an AnnData, and any `embed`."""
    slots = {name: record.reading[name] for name in SLOTS if name in record.reading}
    if embed is not None and not hasattr(record.reader, "embedding"):
        raise InputError("This model was fitted without embed; leave it out.")
    return partial(_opened, slots, embed)


def _opened(slots: dict[str, Any], embed: Any, new: Any) -> Any:
    if embed is not None:
        return replace(open_source(new), embed=aligned(embed, index_of(new), "embed"))
    return chosen_matrix(open_source(new), **slots) if slots and not is_networkx(new) else new
