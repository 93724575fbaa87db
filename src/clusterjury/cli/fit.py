"""The commands that start from data or labels."""

from functools import partial
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from clusterjury.cli import options, output


@options.taking(
    "k",
    *options.ROLES,
    *("text", "describe", "covariates", "target", "column_weights", "scale", "kind"),
    *("method", "metric", "embed", "layer", "obsm", "obsp", "max_k", "min_size", "outliers"),
    *options.READING,
    *options.RUNNING,
)
def cluster(
    data: options.Data,
    out: options.Out = None,
    export: options.Export = None,
    no_rows: options.NoRows = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Say whether the data has clusters, how many, and which rows belong where.

    With --out, write labels.csv, result.json, report.html and model.cj. An option that takes
    columns can be repeated, or list them with commas.
    """
    files = output.Outputs(out, output.RUN, [data], export)
    from clusterjury.api import cluster as api
    from clusterjury.runtime.tasks import running

    with running(given["n_jobs"], progress=given["progress"], client=given.pop("client")):
        result = api.cluster(data, **options.keywords(given))
        files.deliver(result, as_json=json, rows=not no_rows)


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
    no_rows: options.NoRows = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Say how far labels from any tool can be trusted, and rank several on one scale.

    A file of labels has one line for each row, or a column named cluster. A label of -1 or none
    marks noise. With --out, write result.json and report.html.
    """
    files = output.Outputs(out, (output.SUMMARY, output.REPORT), [data, *labels])
    from clusterjury.api import audit as api

    result = api.audit(data, {name: name for name in labels}, **options.keywords(given))
    files.deliver(result, as_json=json, rows=not no_rows)


_KColumns = Annotated[
    str | None, Option(metavar="K", help="The number of column clusters, or a range.")
]
_Rows = Annotated[str | None, Option(metavar="COLUMN", help="The ids of rows, such as users.")]
_Columns = Annotated[
    list[str] | None,
    Option("--columns", metavar="COLUMNS", help="The ids of columns; for ratings, also several."),
]
_Value = Annotated[str | None, Option(metavar="COLUMN", help="The ratings, counts or weights.")]
_Kind = Annotated[
    Literal["ratings", "counts", "graph"] | None, Option(help="Where the data does not show it.")
]
_Loss = Annotated[
    Literal["absolute", "squared", "zero_one"], Option(help="How an error in a rating counts.")
]
_Beta = Annotated[float | None, Option(metavar="X", help="The weight of that loss in the grid.")]
_Ensemble = Annotated[bool, Option(help="Predict ratings from an ensemble, or from one grid.")]
_Directed = Annotated[
    bool | None, Option("--directed/--undirected", help="Whether edges have a direction.")
]
_Delta = Annotated[float, Option(metavar="X", help="The chance that the bound may fail.")]


@options.taking("k", "id", "ignore", "missing", "max_k", *options.READING, *options.RUNNING)
def cocluster(
    context: Context,
    data: options.Data,
    out: options.Out = None,
    k_columns: _KColumns = None,
    rows: _Rows = None,
    columns: _Columns = None,
    value: _Value = None,
    kind: _Kind = None,
    loss: _Loss = "absolute",
    beta: _Beta = None,
    ensemble: _Ensemble = True,
    directed: _Directed = None,
    delta: _Delta = 0.05,
    no_rows: options.NoRows = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Cluster both sides of ratings, counts or a graph, and bound the error of its predictions.

    With --out, write labels.csv, column_labels.csv, result.json, report.html and model.cj.
    """
    names = output.LABELS, output.COLUMN_LABELS, output.SUMMARY, output.REPORT, output.MODEL
    files = output.Outputs(out, names, [data])
    from clusterjury.api import cocluster as api

    given |= {"rows": rows, "columns": options.names(columns), "value": value, "kind": kind}
    given |= {"loss": loss, "beta": beta, "ensemble": ensemble, "directed": directed}
    result = api.cocluster(
        data, k_columns=options.ks(k_columns, "--k-columns"), delta=delta, **options.keywords(given)
    )
    command = output.typed_command(context)
    files.deliver(result, as_json=json, command=command, rows=not no_rows)


Labelings = Annotated[
    list[str],
    Argument(metavar="LABELS...", help="Files with one labeling to a column, or labels.csv files."),
]
Data = Annotated[
    str | None, Option(metavar="FILE", help="The rows that were labelled, to deliberate on.")
]
Vote = Annotated[
    str | None, Option(metavar="NAME", help="hbgf, mcla or cspa; the best by default.")
]


@options.taking("k", *options.ROLES, "text", "kind", *options.READING, "seed", "n_jobs", "progress")
def consensus(
    labelings: Labelings,
    data: Data = None,
    out: options.Out = None,
    method: Vote = None,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Combine labelings of the same rows into one, or into a few different ones.

    With --out, write labels.csv and result.json. --sheet, --header and --encoding apply to --data
    where it is given, and otherwise to the labelings.
    """
    files = output.Outputs(out, (output.LABELS, output.SUMMARY), [*labelings, data])
    from clusterjury.api import consensus as api
    from clusterjury.data.sources import open_source

    reading: dict[str, Any] = {name: given.pop(name) for name in options.READING}
    opened: Any = partial(open_source, **reading)
    result = api.consensus(
        labelings if data else list(map(opened, labelings)),
        opened(data) if data else None,
        method=method,
        **options.keywords(given),
    )
    files.deliver(result, as_json=json)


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
    files = output.Outputs(out, output.RUN + output.csv_names(TABLES), [data], export)
    from clusterjury.api import survey as api

    model: Any = {"bootstrap": bootstrap, "variances": variances, "ordinal": ordinal}
    result = api.survey(data, outcomes=outcomes, **model, **options.keywords(given))
    files.deliver(result, as_json=json)
