"""AnnData: its matrices and `obs` as sources, and labels written back."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import listed, quoted
from clusterjury.data.source import Source, unique_names
from clusterjury.runtime.errors import InputError

_SLOTS = {"layer": "layers", "obsm": "obsm", "obsp": "obsp"}


def is_anndata(data: Any) -> bool:
    return hasattr(data, "obs_names") and hasattr(data, "var_names")


def from_anndata(data: Any, layer: str | None = None) -> Source:
    """Its cells by genes. Where there is no X, none of them has a count."""
    from scipy import sparse

    if layer == "raw" and layer not in data.layers and data.raw is not None:
        matrix, genes = data.raw.X, data.raw.var_names
    else:
        matrix, genes = data.X if layer is None else slot(data, "layer", layer), data.var_names
    if matrix is None or not len(genes):
        matrix, genes = sparse.csr_array((len(data.obs_names), 1)), ()
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    if sparse.issparse(matrix):
        return Source.of_matrix(matrix, genes, data.obs_names, annotated=data)
    rows = pl.Series("id", list(data.obs_names), pl.String)
    matrix = np.asarray(matrix, np.result_type(matrix.dtype, np.float32))
    return Source(matrix, "table", True, unique_names(genes), rows, annotated=data)


def slot(data: Any, option: str, key: str) -> Any:
    entries = getattr(data, _SLOTS[option])
    if not isinstance(key, str) or key not in entries:
        known = (
            f"choose from {listed(list(filter(None, entries)))}" if any(entries) else "it has none"
        )
        raise InputError(f"{option} names {quoted(key)}, which the AnnData lacks; {known}.")
    return entries[key]


def chosen_matrix(
    source: Source, layer: str | None = None, obsm: str | None = None, obsp: str | None = None
) -> Source:
    """What the options say to cluster. Coordinates go beside the genes, as `embed`."""
    if (data := source.annotated) is None:
        return source
    if obsp is not None:
        from scipy import sparse

        links = sparse.csr_array(slot(data, "obsp", obsp))
        links = links.sign() if obsp.endswith("distances") else links  # Far is not strong.
        found = Source.of_matrix(links, data.obs_names, data.obs_names, annotated=data)
    else:
        found = source if layer is None or obsm is not None else from_anndata(data, layer)
    embed = None if obsm is None else slot(data, "obsm", obsm)
    return replace(found, path=source.path, embed=embed)


def write_obs(data: Any, key: str, frame: pl.DataFrame, ids: list[str] | None) -> None:
    """From a frame of labels, whose rows are matched by name where the names are `data`'s."""
    import pandas as pd

    rows = np.arange(frame.height)
    if ids is not None and ids != list(data.obs_names):
        is_named = len(set(ids)) == len(ids) and data.obs_names.isin(ids).any()
        rows = pd.Index(ids).get_indexer(data.obs_names) if is_named else rows[:0]
    if len(rows) != len(data.obs_names):
        raise InputError(
            "These are not the cells that were clustered; label new ones with predict."
        )
    columns = {}
    for name, cells in frame.to_dict().items():
        values = pd.Series(cells.to_numpy()).reindex(rows)
        if cells.dtype.is_integer():  # scanpy wants a category of strings.
            levels = list(map(str, range(int(cells.to_numpy().max()) + 1)))
            values = pd.Categorical.from_codes(values.fillna(-1).astype(int), levels)
        elif not cells.dtype.is_float():
            values = pd.Categorical(values)
        columns[key if name == "cluster" else f"{key}_{name}"] = getattr(values, "values", values)
    stale = [x for x in (f"{key}_name", f"{key}_segment") if x in data.obs]
    data.obs = data.obs.drop(columns=stale).assign(**columns)
    data.uns.pop(f"{key}_colors", None)  # scanpy's, for an earlier number of clusters.
