"""The commands that start from a saved model or run."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from clusterjury.cli import options, output
from clusterjury.report.text import aligned, to_json
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import TABLE_SUFFIXES

_LabelsOut = Annotated[
    str | None,
    Option(
        "--out",
        "-o",
        metavar="PATH",
        help="A folder for labels.csv, or a file such as new.csv. Standard output by default.",
    ),
]
_Json = Annotated[bool, Option("--json", help="Print the labels as JSON in place of CSV.")]


@options.taking("id", *options.READING, "n_jobs", "client")
def predict(
    model: options.Model,
    data: options.Data,
    out: _LabelsOut = None,
    export: options.Export = None,
    embed: options.Vectors = None,
    json: _Json = False,
    **given: Any,
) -> None:
    """Assign new rows to the clusters of a saved model.

    A notice says when the rows do not resemble those that the model was fitted on.
    """
    is_file = out is not None and out.lower().endswith(TABLE_SUFFIXES)
    labels = output.table_file(out) if is_file else output.in_folder(out, output.LABELS)
    exported = output.table_file(export)
    output.check_outputs(labels + exported, [data, output.model_path(model)])
    from clusterjury.api.prediction import labelled
    from clusterjury.api.result import load
    from clusterjury.data.export import beside_input, csv_text, value_names
    from clusterjury.data.parts import open_parts
    from clusterjury.data.sources import open_source
    from clusterjury.report.text import to_json
    from clusterjury.runtime.tasks import running

    fitted = load(output.model_path(model))._saved
    id, reading = given["id"], {name: given[name] for name in options.READING}
    with running(given["n_jobs"], progress=None, client=given["client"]):
        if embed is None and (parts := open_parts(data, **reading)):
            return _predict_parts(fitted, parts, id, labels, exported, as_json=json)
        source = open_source(data, **reading)
        found = labelled(fitted, source, id, embed)
    writers = {path: output.table_writer(found.with_ids) for path in labels}
    for path in exported:
        whole = beside_input(source, found.frame)
        writers[path] = output.table_writer(whole, value_names(source, found.ids))
    output.write_all(writers)
    output.tell(*found.notes, *found.alarms)
    if json:
        output.emit(to_json(found.with_ids.to_dict(as_series=False)) + "\n")
    elif not writers:
        output.emit_csv(csv_text(found.with_ids))
    output.tell(*(f"Wrote {source.n_rows:,} rows to {path}" for path in writers))


def _predict_parts(
    model: Any,
    parts: Any,
    id: list[str] | None,
    labels: list[Path],
    exported: list[Path],
    *,
    as_json: bool,
) -> None:
    from clusterjury.api.prediction import label_frames
    from clusterjury.data.export import csv_text, write_frames

    if as_json:
        raise InputError("The data is too large for --json; use --out labels.jsonl.")
    frames = partial(label_frames, model, parts, id, tell=output.tell)
    writers = {path: partial(write_frames, frames()) for path in labels}
    writers |= {path: partial(write_frames, frames(with_input=True)) for path in exported}
    output.write_all(writers)
    output.tell(*(f"Wrote {path}" for path in writers))
    if not writers:
        for index, frame in enumerate(frames()):
            output.emit_csv(csv_text(frame, header=index == 0))


_PageOut = Annotated[
    str | None,
    Option(
        "--out",
        "-o",
        metavar="PATH",
        help="A file such as report.html, or a folder for it. The current folder by default.",
    ),
]


def report(
    model: options.Model,
    data: options.FittedData = None,
    out: _PageOut = None,
    k: options.Level = None,
    embed: options.Vectors = None,
    no_rows: options.NoRows = False,
    json: options.Json = False,
) -> None:
    """Write the report of a saved model.

    A model holds no rows, so the map and the examples need the data that it was fitted on.
    """
    is_file = out is not None and out.lower().endswith((".html", ".htm"))
    path = Path(out or ".").expanduser() / ("" if is_file else output.REPORT)
    output.check_outputs([path], [data, output.model_path(model)])
    result = reopened(model, data, k, embed)
    result.report(path, rows=not no_rows)
    output.show(result, as_json=json)
    output.tell(f"Wrote {path}")


def reopened(model: str, data: str | None, k: int | None, embed: str | None = None) -> Any:
    """A saved result at the level asked for, with its rows if they are given."""
    from clusterjury.api.result import load

    result = load(output.model_path(model))
    if data is not None and hasattr(result, "with_data"):
        result = result.with_data(
            data, **({"embed": embed} if embed and hasattr(result, "at") else {})
        )
    elif data is not None:
        output.tell("This kind of model takes nothing from the data, which was not read.")
    if k is not None and not hasattr(result, "at"):
        raise InputError("This kind of model has one level only; leave out -k.")
    return result if k is None else result.at(k)


_Alternative = Annotated[
    int | None, Option(metavar="N", min=1, help="Use this alternative grouping, counting from 1.")
]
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
    alternative: _Alternative = None,
    rename: _Rename = None,
    split: _Split = None,
    merge: _Merge = None,
    export: options.Export = None,
    embed: options.Vectors = None,
    no_rows: options.NoRows = False,
    json: options.Json = False,
) -> None:
    """Rename, split and merge the clusters of a saved model, and write a new one.

    Each option can be repeated. Numbers mean the clusters as they were before any merge. Under the
    verdict "none", --rename and --merge apply to the segments, which the new model then leads with.
    """
    result = reopened(model, data, k, embed)
    if split or merge or alternative or not hasattr(result, "rename"):
        _check_clustering(result)
    if alternative:
        if k is not None or alternative > (offered := len(result.alternatives)):
            why = "leave out -k" if k is not None else f"this model has {offered}"
            raise InputError(f"Cannot show alternative {alternative}: {why}.")
        result = result.alternatives[alternative - 1]
    if (rename or merge) and k is None:
        result = getattr(result, "segments", result)
    names = output.RUN + output.csv_names(getattr(result, "tables", ()))
    files = output.Outputs(out, names, [output.model_path(model), data], export)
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
    files.deliver(_merged(result, merge or []), as_json=json, rows=not no_rows)


def _merged(result: Any, merges: list[str]) -> Any:
    from clusterjury.api.editing import find_cluster

    names, now = result.names, list(range(result.k))
    for text in merges:
        group = {now[find_cluster(_cluster(x), names)] for x in options.split(text)}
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
    embed: options.Vectors = None,
    no_rows: options.NoRows = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Fit new data with a saved model's options. Clusters keep their numbers and names."""
    files = output.Outputs(out, output.RUN, [output.model_path(model), data], export)
    from clusterjury.runtime.tasks import running

    with running(given["n_jobs"], progress=None):
        _check_clustering(result := reopened(model, None, None))
        result = result.refit(data, k if k == "auto" else options.ks(k), embed=embed)
        files.deliver(result, as_json=json, rows=not no_rows)


def _cluster(text: str) -> int | str:
    return int(text) if text.strip().isdecimal() and len(text) < 10 else text.strip()


def _check_clustering(result: Any) -> None:
    if not hasattr(result, "refit"):
        raise InputError(
            "Only a model from 'clusterjury cluster' can be changed so; fit this afresh."
        )


_File = Annotated[
    str | None,
    Option("--out", "-o", metavar="FILE", help="Write the table: csv, tsv, parquet, jsonl, xlsx."),
]
_PlainJson = Annotated[bool, Option("--json", help="Print JSON in place of the plain lines.")]
_Labels = Annotated[str, Argument(help="A run's folder, its labels.csv, or any file of labels.")]


def _result(model: str, data: Any, k: int | None, method: str, embed: str | None = None) -> Any:
    if not hasattr(result := reopened(model, data, k, embed), method):
        raise InputError("This command does not apply to that kind of model; run cluster first.")
    return result


def rules(
    model: options.Model,
    data: options.Data,
    max_columns: Annotated[int, Option(metavar="N", help="The most columns to ask about.")] = 6,
    format: Annotated[Literal["text", "sql", "excel"], Option(help="What to print.")] = "text",
    names: Annotated[bool, Option("--names", help="Give names in place of numbers.")] = False,
    clean: Annotated[bool, Option("--clean", help="Numbers and dates are stored as such.")] = False,
    k: options.Level = None,
    json: _PlainJson = False,
) -> None:
    """Give short rules that assign a new row, as text, SQL or a spreadsheet formula.

    DATA is what the model was fitted on.
    """
    found = _result(model, data, k, "rules").rules(max_columns)
    if format == "text" or json:
        return output.show(found, as_json=json)
    write = found.to_sql if format == "sql" else found.to_excel
    output.emit_csv(write(names=names, clean=clean) + "\n")


def _deliver(frame: Any, sheet: Any, paths: list[Any], as_json: bool) -> None:
    output.write_all({path: output.table_writer(frame) for path in paths})
    output.tell(*(f"Wrote {path}" for path in paths))
    if as_json or not paths:
        output.emit((to_json(frame.to_dicts()) if as_json else aligned(sheet(frame))) + "\n")


def profile(
    model: options.Model,
    data: options.Data,
    out: _File = None,
    k: options.Level = None,
    embed: options.Vectors = None,
    json: _PlainJson = False,
) -> None:
    """Give every column by cluster, with the total, index, median and base.

    DATA is what the model was fitted on.
    """
    output.check_outputs(paths := output.table_file(out), [data, output.model_path(model)])
    from clusterjury.api.handover import side_by_side

    frame = _result(model, data, k, "profile_table", embed).profile_table()
    _deliver(frame, lambda frame: side_by_side(frame, 16), paths, json)


def by_k(
    model: options.Model,
    data: options.FittedData = None,
    out: _File = None,
    embed: options.Vectors = None,
    json: _PlainJson = False,
) -> None:
    """Give the figures for each number of clusters. Some of them need DATA."""
    output.check_outputs(paths := output.table_file(out), [data, output.model_path(model)])
    from clusterjury.api.handover import as_sheet

    _deliver(_result(model, data, None, "by_k", embed).by_k(), as_sheet, paths, json)


def compare(
    a: _Labels,
    b: _Labels,
    id: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Pair the rows of other files by these.")
    ] = None,
    out: options.Out = None,
    json: _PlainJson = False,
) -> None:
    """Compare two solutions, or two waves: the cross-table, ARI, matched clusters and who moved.

    With --out, write table.csv, matches.csv and moved.csv.
    """
    sides = [output.model_path(given, output.LABELS) for given in (a, b)]
    files = output.Outputs(out, output.csv_names(("table", "matches", "moved")), sides)
    from clusterjury.api.compare import compare
    from clusterjury.api.result import load

    found = compare(*(load(side) if side.suffix == ".cj" else side for side in sides), id=id)
    files.deliver(found, as_json=json)


def annotate(
    model: options.Model,
    data: Annotated[str, Argument(metavar="DATA", help="The .h5ad file that was clustered.")],
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="The .h5ad file to write.")],
    key: Annotated[str, Option(metavar="NAME", help="The column of obs to fill.")] = "clusterjury",
    k: options.Level = None,
) -> None:
    """Write a copy of an .h5ad file, with the labels and their confidence in obs."""
    output.check_outputs([path := Path(out).expanduser()], [data, output.model_path(model)])
    from clusterjury.data.sources import open_source

    source = open_source(data)
    output.write_all(
        {path: _result(model, source, k, "annotate").annotate(source.annotated, key).write_h5ad}
    )
    output.tell(f"Wrote {path}")
