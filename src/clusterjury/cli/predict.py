"""`clusterjury predict`."""

from typing import Annotated, Any

from typer import Option

from clusterjury.cli import options, output
from clusterjury.runtime.files import TABLE_SUFFIXES

_Out = Annotated[
    str | None,
    Option(
        "--out",
        "-o",
        metavar="PATH",
        help="A folder for labels.csv, or a file such as new.csv. Standard output by default.",
    ),
]
_Json = Annotated[bool, Option("--json", help="Print the labels as JSON in place of CSV.")]


@options.taking("id", *options.READING, "n_jobs", "client")
def predict(
    model: options.Model,
    data: options.Data,
    out: _Out = None,
    export: options.Export = None,
    json: _Json = False,
    **given: Any,
) -> None:
    """Assign new rows to the clusters of a saved model.

    A notice says when the rows do not resemble those that the model was fitted on.
    """
    is_file = out is not None and out.lower().endswith(TABLE_SUFFIXES)
    labels = output.table_file(out) if is_file else output.in_folder(out, output.LABELS)
    exported = output.table_file(export)
    output.check_outputs(labels + exported, [data, output.model_path(model)])
    from clusterjury.api.load import load
    from clusterjury.api.prediction import labelled
    from clusterjury.data.export import beside_input, csv_text, value_names
    from clusterjury.data.parts import open_parts
    from clusterjury.data.sources import open_source
    from clusterjury.report.text import to_json
    from clusterjury.runtime.tasks import running

    fitted = load(output.model_path(model))
    id, reading = given["id"], {name: given[name] for name in options.READING}
    with running(given["n_jobs"], progress=None, client=given["client"]):
        if parts := open_parts(data, **reading):
            from clusterjury.cli.streaming import predict_parts

            return predict_parts(fitted, parts, id, labels, exported, as_json=json)
        source = open_source(data, **reading)
        found = labelled(fitted, source, id)
    writers = {path: output.table_writer(found.with_ids) for path in labels}
    for path in exported:
        whole = beside_input(source, found.frame)
        writers[path] = output.table_writer(whole, value_names(source, found.ids))
    output.write_all(writers)
    output.tell(*found.notes, *found.alarms)
    if json:
        output.emit(to_json(found.with_ids.to_dict(as_series=False)) + "\n")
    elif not writers:
        output.emit_csv(csv_text(found.with_ids))
    output.tell(*(f"Wrote {source.n_rows:,} rows to {path}" for path in writers))
