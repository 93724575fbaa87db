"""`clusterjury rules`, `profile`, `by-k` and `compare`."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from clusterjury.cli import options, output
from clusterjury.cli.report import reopened
from clusterjury.report.text import aligned, to_json
from clusterjury.runtime.errors import InputError

_File = Annotated[
    str | None,
    Option("--out", "-o", metavar="FILE", help="Write the table: csv, tsv, parquet, jsonl, xlsx."),
]
_Json = Annotated[bool, Option("--json", help="Print JSON in place of the plain lines.")]
_Labels = Annotated[str, Argument(help="A run's folder, its labels.csv, or any file of labels.")]


def _result(model: str, data: str | None, k: int | None, method: str) -> Any:
    if not hasattr(result := reopened(model, data, k), method):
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
    json: _Json = False,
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
    json: _Json = False,
) -> None:
    """Give every column by cluster, with the total, index, median and base.

    DATA is what the model was fitted on.
    """
    output.check_outputs(paths := output.table_file(out), [data, output.model_path(model)])
    from clusterjury.api.handover import side_by_side

    frame = _result(model, data, k, "profile_table").profile_table()
    _deliver(frame, lambda frame: side_by_side(frame, 16), paths, json)


def by_k(
    model: options.Model, data: options.FittedData = None, out: _File = None, json: _Json = False
) -> None:
    """Give the figures for each number of clusters. Some of them need DATA."""
    output.check_outputs(paths := output.table_file(out), [data, output.model_path(model)])
    from clusterjury.api.handover import as_sheet

    _deliver(_result(model, data, None, "by_k").by_k(), as_sheet, paths, json)


def compare(
    a: _Labels,
    b: _Labels,
    id: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Pair the rows of other files by these.")
    ] = None,
    out: options.Out = None,
    json: _Json = False,
) -> None:
    """Compare two solutions, or two waves: the cross-table, ARI, matched clusters and who moved.

    With --out, write table.csv, matches.csv and moved.csv.
    """
    files = [output.model_path(given, output.LABELS) for given in (a, b)]
    tables = ("table", "matches", "moved")
    output.check_outputs(output.in_folder(out, *(f"{name}.csv" for name in tables)), files)
    from clusterjury.api.compare import compare
    from clusterjury.api.load import load

    found = compare(*(load(file) if file.suffix == ".cj" else file for file in files), id=id)
    writers = {f"{name}.csv": output.table_writer(getattr(found, name)) for name in tables}
    output.deliver(found, out, writers, as_json=json)
