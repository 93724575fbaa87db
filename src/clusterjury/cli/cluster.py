"""`clusterjury cluster`."""

from pathlib import Path
from typing import Any

from clusterjury.cli import options, output, parsing


@options.taking(
    "k",
    *options.ROLES,
    *("text", "describe", "covariates", "target", "column_weights", "scale", "kind"),
    *("method", "metric", "embed", "max_k", "min_size", "outliers"),
    *options.READING,
    *options.RUNNING,
)
def cluster(
    data: options.Data,
    out: options.Out = None,
    export: options.Export = None,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Say whether the data has clusters, how many, and which rows belong where.

    With --out, write labels.csv, result.json, report.html and model.cj. An option that takes
    columns can be repeated, or list them with commas.
    """
    check_result_outputs(out, export, [data])
    from clusterjury.api import cluster as api
    from clusterjury.runtime.tasks import running

    with running(given["n_jobs"], progress=given["progress"], client=given.pop("client")):
        result = api.cluster(data, **parsing.keywords(given))
        deliver_result(result, out, export, as_json=json)


def check_result_outputs(
    out: str | None, export: str | None, inputs: list[str | Path | None], *more: str
) -> None:
    files = output.in_folder(out, output.LABELS, output.SUMMARY, output.REPORT, output.MODEL, *more)
    output.check_outputs(files + output.table_file(export), inputs)


def deliver_result(result: Any, out: str | None, export: str | None, *, as_json: bool) -> None:
    writers: dict[str, output.Writer] = {
        output.LABELS: result.write_labels,
        output.SUMMARY: output.json_writer(result),
        output.REPORT: result.report,
        output.MODEL: result.save,
    }
    tables = getattr(result, "tables", {})
    writers |= {f"{name}.csv": output.table_writer(table) for name, table in tables.items()}
    extra = dict.fromkeys(output.table_file(export), result.export)
    output.deliver(result, out, writers, as_json=as_json, extra=extra)
