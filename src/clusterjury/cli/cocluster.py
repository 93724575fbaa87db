"""`clusterjury cocluster`."""

from typing import Annotated, Any, Literal

from typer import Context, Option

from clusterjury.cli import options, output, parsing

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
    json: options.Json = False,
    **given: Any,
) -> None:
    """Cluster both sides of ratings, counts or a graph, and bound the error of its predictions.

    With --out, write labels.csv, column_labels.csv, result.json, report.html and model.cj.
    """
    names = output.LABELS, output.COLUMN_LABELS, output.SUMMARY, output.REPORT, output.MODEL
    output.check_outputs(output.in_folder(out, *names), [data])
    from clusterjury.api import cocluster as api

    given |= {"rows": rows, "columns": parsing.names(columns), "value": value, "kind": kind}
    given |= {
        "loss": loss,
        "beta": beta,
        "ensemble": ensemble,
        "directed": directed,
        "delta": delta,
    }
    result = api.cocluster(
        data, k_columns=parsing.ks(k_columns, "--k-columns"), **parsing.keywords(given)
    )
    writers: dict[str, output.Writer] = {
        output.LABELS: output.table_writer(result.label_frame()),
        output.COLUMN_LABELS: output.table_writer(result.label_frame(columns=True)),
        output.SUMMARY: output.json_writer(result),
        output.REPORT: lambda path: result.report(path, output.typed_command(context)),
        output.MODEL: result.save,
    }
    output.deliver(result, out, writers, as_json=json)
