"""`clusterjury report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from clusterjury.cli import options, output
from clusterjury.runtime.errors import InputError

_Out = Annotated[
    str | None,
    Option(
        "--out",
        "-o",
        metavar="PATH",
        help="A file such as report.html, or a folder for it. The current folder by default.",
    ),
]


def report(
    model: options.Model,
    data: options.FittedData = None,
    out: _Out = None,
    k: options.Level = None,
    json: options.Json = False,
) -> None:
    """Write the report of a saved model.

    A model holds no rows, so the map and the examples need the data that it was fitted on.
    """
    is_file = out is not None and out.lower().endswith((".html", ".htm"))
    path = Path(out or ".").expanduser() / ("" if is_file else output.REPORT)
    output.check_outputs([path], [data, output.model_path(model)])
    result = reopened(model, data, k)
    result.report(path)
    output.show(result, as_json=json)
    output.tell(f"Wrote {path}")


def reopened(model: str, data: str | None, k: int | None) -> Any:
    """A saved result at the level asked for, with its rows if they are given."""
    from clusterjury.api.load import load

    result = load(output.model_path(model))
    if data is not None and hasattr(result, "with_data"):
        result = result.with_data(data)
    elif data is not None:
        output.tell("This kind of model takes nothing from the data, which was not read.")
    if k is not None and not hasattr(result, "at"):
        raise InputError("This kind of model has one level only; leave out -k.")
    return result if k is None else result.at(k)
