"""`clusterjury survey`."""

from typing import Annotated, Literal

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


def survey(
    data: options.Data,
    out: options.Out = None,
    k: options.K = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    id: options.Id = None,
    covariates: options.Covariates = None,
    outcomes: Outcomes = None,
    types: options.Types = None,
    missing: options.Missing = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    bootstrap: Bootstrap = 99,
    variances: Variances = "free",
    sheet: options.Sheet = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    max_k: options.MaxK = None,
    effort: options.Effort = "normal",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    progress: options.Progress = None,
    json: options.Json = False,
) -> None:
    """Fit latent classes, and give the figures that a paper reports.

    With --out, write labels.csv, result.json, report.html and each table as CSV.
    """
    given = parsing.keywords(locals())
    files = (output.LABELS, output.SUMMARY, output.REPORT, *(f"{name}.csv" for name in TABLES))
    output.check_outputs(output.in_folder(out, *files), [data])
    from clusterjury.api import survey as api

    result = api.survey(**given)
    tables = (output.table_writer(result.tables[name]) for name in TABLES)
    writers = (output.table_writer(result.to_frame()), output.json_writer(result), result.report)
    output.deliver(result, out, dict(zip(files, (*writers, *tables), strict=True)), as_json=json)
