"""`clusterjury audit`."""

from typing import Annotated, Any

from typer import Option

from clusterjury.cli import options, output, parsing

Labels = Annotated[
    list[str],
    Option(metavar="COLUMN_OR_FILE", help="The labels to judge. Repeat it to rank several."),
]


@options.taking(
    *options.ROLES, "outliers", "text", "scale", "kind", *options.READING, *options.RUNNING
)
def audit(
    data: options.Data,
    labels: Labels,
    out: options.Out = None,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Say how far labels from any tool can be trusted, and rank several on one scale.

    A file of labels has one line for each row, or a column named cluster. A label of -1 or none
    marks noise. With --out, write result.json and report.html.
    """
    output.check_outputs(output.in_folder(out, output.SUMMARY, output.REPORT), [data, *labels])
    from clusterjury.api import audit as api

    result = api.audit(data, {name: name for name in labels}, **parsing.keywords(given))
    writers: dict[str, output.Writer] = {
        output.SUMMARY: output.json_writer(result),
        output.REPORT: result.report,
    }
    output.deliver(result, out, writers, as_json=json)
