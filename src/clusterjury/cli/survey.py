"""`clusterjury survey`."""

from typing import Annotated, Any, Literal

from typer import Option

from clusterjury.cli import options, parsing
from clusterjury.cli.cluster import check_result_outputs, deliver_result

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
Ordinal = Annotated[
    bool, Option("--ordinal", help="Give a class one slope over an item's ordered answers.")
]
TABLES = ["fits", "shares", "profiles", "classification", "covariates", "outcomes", "tests"]
TABLES += ["residuals"]


@options.taking(
    "k", *options.ROLES, "outliers", "covariates", "max_k", *options.READING, *options.RUNNING
)
def survey(
    data: options.Data,
    out: options.Out = None,
    outcomes: Outcomes = None,
    bootstrap: Bootstrap = 99,
    variances: Variances = "free",
    ordinal: Ordinal = False,
    export: options.Export = None,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Fit latent classes, and give the figures that a paper reports.

    With --out, write labels.csv, result.json, report.html, model.cj and each table as CSV.
    """
    check_result_outputs(out, export, [data], *(f"{name}.csv" for name in TABLES))
    from clusterjury.api import survey as api

    model: Any = {"bootstrap": bootstrap, "variances": variances, "ordinal": ordinal}
    result = api.survey(data, outcomes=outcomes, **model, **parsing.keywords(given))
    deliver_result(result, out, export, as_json=json)
