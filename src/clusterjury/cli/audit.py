"""`clusterjury audit`."""

from typing import Annotated

from typer import Option

from clusterjury.cli import options, output, parsing

Labels = Annotated[
    list[str],
    Option(metavar="COLUMN_OR_FILE", help="The labels to judge. Repeat it to rank several."),
]


def audit(
    data: options.Data,
    labels: Labels,
    out: options.Out = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    id: options.Id = None,
    text: options.Text = None,
    types: options.Types = None,
    missing: options.Missing = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    scale: options.Scale = "auto",
    kind: options.Kind = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    effort: options.Effort = "normal",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    progress: options.Progress = None,
    json: options.Json = False,
) -> None:
    """Say how far labels from any tool can be trusted, and rank several on one scale.

    A file of labels has one line for each row, or a column named cluster. A label of -1 or none
    marks noise. With --out, write result.json and report.html.
    """
    given = parsing.keywords(locals(), "labels")
    output.check_outputs(output.in_folder(out, output.SUMMARY, output.REPORT), [data, *labels])
    from clusterjury.api import audit as api

    result = api.audit(labels={name: name for name in labels}, **given)
    writers: dict[str, output.Writer] = {
        output.SUMMARY: output.json_writer(result),
        output.REPORT: result.report,
    }
    output.deliver(result, out, writers, as_json=json)
