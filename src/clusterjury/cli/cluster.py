"""`clusterjury cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING

from clusterjury.cli import options, output, parsing

if TYPE_CHECKING:
    from clusterjury.api.result import Result


def cluster(
    data: options.Data,
    out: options.Out = None,
    k: options.K = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    id: options.Id = None,
    text: options.Text = None,
    describe: options.Describe = None,
    covariates: options.Covariates = None,
    target: options.Target = None,
    types: options.Types = None,
    missing: options.Missing = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    column_weights: options.ColumnWeights = None,
    scale: options.Scale = "auto",
    kind: options.Kind = None,
    method: options.Method = None,
    metric: options.Metric = None,
    embed: options.Embed = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    max_k: options.MaxK = None,
    min_size: options.MinSize = None,
    effort: options.Effort = "normal",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    progress: options.Progress = None,
    export: options.Export = None,
    json: options.Json = False,
) -> None:
    """Say whether the data has clusters, how many, and which rows belong where.

    With --out, write labels.csv, result.json, report.html and model.cj. An option that takes
    columns can be repeated, or list them with commas.
    """
    given = parsing.keywords(locals(), "scheduler")
    check_result_outputs(out, export, [data])
    from clusterjury.api import cluster as api
    from clusterjury.runtime.tasks import running

    with running(jobs, progress=progress, client=scheduler):
        result = api.cluster(**given)
        deliver_result(result, out, export, as_json=json)


def check_result_outputs(
    out: str | None, export: str | None, inputs: list[str | Path | None]
) -> None:
    files = output.in_folder(out, output.LABELS, output.SUMMARY, output.REPORT, output.MODEL)
    output.check_outputs(files + output.table_file(export), inputs)


def deliver_result(result: "Result", out: str | None, export: str | None, *, as_json: bool) -> None:
    writers: dict[str, output.Writer] = {
        output.LABELS: result.write_labels,
        output.SUMMARY: output.json_writer(result),
        output.REPORT: result.report,
        output.MODEL: result.save,
    }
    extra = dict.fromkeys(output.table_file(export), result.export)
    output.deliver(result, out, writers, as_json=as_json, extra=extra)
