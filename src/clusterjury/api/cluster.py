"""`cluster`: the one call."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from clusterjury.api.fitting import fit
from clusterjury.api.parts import cluster_parts
from clusterjury.api.reading import read, recorded
from clusterjury.api.result import Result
from clusterjury.data.parts import open_parts
from clusterjury.data.roles import Columns, Outliers, Roles
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Effort, Request, Scale


def cluster(
    data: Any,
    k: int | Iterable[int] | None = None,
    seed: int = 0,
    *,
    columns: Columns = None,
    ignore: Columns = None,
    id: Columns = None,
    text: Columns = None,
    describe: Columns = None,
    covariates: Columns = None,
    target: Columns = None,
    types: Any = None,
    missing: Any = None,
    transform: Any = None,
    outliers: Outliers = "assign",
    weights: Any = None,
    frequencies: Any = None,
    column_weights: Mapping[str, float] | None = None,
    scale: Scale = "auto",
    kind: str | None = None,
    method: str | None = None,
    metric: str | None = None,
    embed: Any = None,
    layer: str | None = None,
    obsm: str | None = None,
    obsp: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    max_k: int | None = None,
    min_size: float | None = None,
    effort: Effort = "normal",
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Result:
    """Say whether `data` has clusters, how many, and which rows belong where.

    Args:
        data: A path, a pandas or polars frame, a NumPy array, a SciPy sparse matrix,
            a list of documents, an AnnData, a NetworkX graph or a Dask frame.
        k: A number, a range or list to choose from, a pair `(low, high)`, or None to choose freely.
        seed: The same data and seed give the same result.
        columns, ignore: The columns to cluster on, or to leave out.
        id: Columns to carry to the output.
        text: Columns to read as prose.
        describe: Columns to profile by cluster but not cluster on.
        covariates: Columns that may explain membership.
        target: A column that the clusters should predict.
        types: A type for all columns, or by column a type or the levels from low to high.
        missing: Codes that mean no answer, for all columns or by column.
        transform: For all columns or by column: "log", "rank", "winsorize", "row_centre",
            "row_share", "top2" or "none". Profiles stay in the data's own units.
        outliers: A handful of wild rows shape no cluster. "assign" gives them one all the same,
            "apart" labels them -1, and "keep" treats them as any other row.
        weights: Sampling weights, as a column or an array. Their scale changes nothing.
        frequencies: How often each row was seen; 2 equals a repeated row.
        column_weights: How much each named column counts; the others count 1.
        scale: "columns" if each unit is arbitrary, "shared" for one unit, or "auto".
        kind: "table", "text", "counts", "graph" or "distances", where the data does not show it.
        method: Force one method, and with `metric` its distance. The metric "haversine" reads
            two columns as latitude and longitude.
        embed: A vector for each row: an array or its file, a column of vectors, a function from
            a list of texts to an array, or the name or folder of a sentence-embedding model.
        layer, obsm, obsp: Of an AnnData: the layer to read in place of X, or "raw"; coordinates
            or a graph to cluster, while the genes name the clusters.
        sheet, header: The sheet of a workbook; whether a file's first row names its columns.
        encoding: How a file's text is stored, where it is not detected.
        max_k: The most clusters to consider.
        min_size: The fewest rows in a cluster, or below 1 the smallest share.
        effort: "low", "normal" or "high".
        n_jobs: Threads; all cores by default. It never changes the result.
        client: A Dask client or scheduler address to spread the work over, or "local".
        progress: Show a bar on long work; by default only in a terminal.

    Raises:
        ValueError: The data or an option cannot be used.
    """
    request = Request.of(
        k,
        max_k=max_k,
        min_size=min_size,
        method=method,
        metric=metric,
        scale=scale,
        column_weights=column_weights,
        effort=effort,
        seed=seed,
    )
    roles = Roles.of(
        data,
        columns=columns,
        ignore=ignore,
        id=id,
        text=text,
        describe=describe,
        covariates=covariates,
        target=target,
        types=types,
        missing=missing,
        transform=transform,
        outliers=outliers,
        haversine=metric == "haversine",
        weights=weights,
        frequencies=frequencies,
    )
    options: dict[str, Any] = {"sheet": sheet, "header": header, "encoding": encoding}
    options |= {"kind": kind, "embed": embed, "layer": layer, "obsm": obsm, "obsp": obsp}
    reading = {name: value for name, value in options.items() if value is not None}
    with running(n_jobs, progress=progress, client=client):
        is_plain = kind in (None, "table") and embed is None and not roles.has_weight_arrays
        if parts := open_parts(
            data, is_plain=is_plain, sheet=sheet, header=header, encoding=encoding
        ):
            workers = {"n_jobs": n_jobs, "client": client}
            return Result(*cluster_parts(parts, request, roles, reading, **workers))
        job = read(data, roles, **reading, may_count=not request.is_for_tables)
        return Result(replace(fit(job, request, roles), reading=recorded(reading, job)), job)
