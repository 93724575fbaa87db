"""`clusterjury edit` and `clusterjury refit`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from clusterjury.cli import options, output, parsing
from clusterjury.cli.cluster import check_result_outputs, deliver_result
from clusterjury.cli.report import reopened
from clusterjury.runtime.errors import InputError

if TYPE_CHECKING:
    from clusterjury.api.result import Result

_Rename = Annotated[list[str] | None, Option(metavar="CLUSTER=NAME", help="Such as 0=regulars.")]
_Split = Annotated[
    list[str] | None, Option(metavar="CLUSTER[=K]", help="Cut one in 2, or in K. Needs DATA.")
]
_Merge = Annotated[list[str] | None, Option(metavar="CLUSTERS", help="Join these, such as 1,3.")]
_K = Annotated[
    str | None,
    Option("-k", "--k", metavar="K", help="A number, a range or auto. The model's by default."),
]


def edit(
    model: options.Model,
    data: options.FittedData = None,
    out: options.Out = None,
    k: options.Level = None,
    rename: _Rename = None,
    split: _Split = None,
    merge: _Merge = None,
    export: options.Export = None,
    json: options.Json = False,
) -> None:
    """Rename, split and merge the clusters of a saved model, and write a new one.

    Each option can be repeated. Numbers mean the clusters as they were before any merge.
    """
    check_result_outputs(out, export, [output.model_path(model), data])
    result = reopened(model, data, k)
    if split or merge or not hasattr(result, "rename"):
        _check_clustering(result)
    tables = (f"{name}.csv" for name in getattr(result, "tables", ()))
    check_result_outputs(out, export, [output.model_path(model), data], *tables)
    if rename:
        if any("=" not in text for text in rename):
            raise InputError("--rename takes CLUSTER=NAME, such as 0=regulars.")
        pairs = (text.split("=", 1) for text in rename)
        result = result.rename({_cluster(cluster): name for cluster, name in pairs})
    for text in split or ():
        cluster, _, parts = text.partition("=")
        if not isinstance(count := _cluster(parts or "2"), int):
            raise InputError("--split takes CLUSTER or CLUSTER=K, such as 0=3.")
        result = result.split(_cluster(cluster), count)
    deliver_result(_merged(result, merge or []), out, export, as_json=json)


def _merged(result: "Result", merges: list[str]) -> "Result":
    from clusterjury.api.editing import find_cluster

    names, now = result.names, list(range(result.k))
    for text in merges:
        group = {now[find_cluster(_cluster(x), names)] for x in parsing.split(text)}
        result = result.merge(group)
        now = [min(group) if at in group else at for at in now]
        ranks = sorted(set(now))
        now = [ranks.index(at) for at in now]
    return result


@options.taking("n_jobs")
def refit(
    model: options.Model,
    data: options.Data,
    out: options.Out = None,
    k: _K = None,
    export: options.Export = None,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Fit new data with a saved model's options. Clusters keep their numbers and names."""
    check_result_outputs(out, export, [output.model_path(model), data])
    from clusterjury.runtime.tasks import running

    with running(given["n_jobs"], progress=None):
        _check_clustering(result := reopened(model, None, None))
        result = result.refit(data, k if k == "auto" else parsing.ks(k))
        deliver_result(result, out, export, as_json=json)


def _cluster(text: str) -> int | str:
    return int(text) if text.strip().isdecimal() and len(text) < 10 else text.strip()


def _check_clustering(result: Any) -> None:
    if not hasattr(result, "refit"):
        raise InputError(
            "Only a model from 'clusterjury cluster' can be changed so; fit this afresh."
        )
