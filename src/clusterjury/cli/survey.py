"""`clusterjury survey`."""

from typing import Annotated, Any, Literal

from typer import Option

from clusterjury.cli import options, output, parsing

Outcomes = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Compare these between the classes; they shape nothing."),
]
Bootstrap = Annotated[
    int, Option(metavar="N", help="Draws for the likelihood-ratio test; 0 leaves it out.")
]
Variances = Annotated[
    Literal["free", "equal"], Option(help="Of a number column, across the classes.")
]
TABLES = ("fits", "shares", "profiles", "classification", "covariates", "outcomes", "tests")


@options.taking("k", *options.ROLES, "covariates", "max_k", *options.READING, *options.RUNNING)
def survey(
    data: options.Data,
    out: options.Out = None,
    outcomes: Outcomes = None,
    bootstrap: Bootstrap = 99,
    variances: Variances = "free",
    json: options.Json = False,
    **given: Any,
) -> None:
    """Fit latent classes, and give the figures that a paper reports.

    With --out, write labels.csv, result.json, report.html and each table as CSV.
    """
    files = (output.LABELS, output.SUMMARY, output.REPORT, *(f"{name}.csv" for name in TABLES))
    output.check_outputs(output.in_folder(out, *files), [data])
    from clusterjury.api import survey as api

    result = api.survey(
        data, outcomes=outcomes, bootstrap=bootstrap, variances=variances, **parsing.keywords(given)
    )
    tables = (output.table_writer(result.tables[name]) for name in TABLES)
    writers = (output.table_writer(result.to_frame()), output.json_writer(result), result.report)
    output.deliver(result, out, dict(zip(files, (*writers, *tables), strict=True)), as_json=json)
