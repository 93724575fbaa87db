"""`clusterjury consensus`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from clusterjury.cli import options, output, parsing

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
    output.check_outputs(output.in_folder(out, output.LABELS, output.SUMMARY), [*labelings, data])
    from clusterjury.api import consensus as api
    from clusterjury.data.sources import open_source

    reading: dict[str, Any] = {name: given.pop(name) for name in options.READING}
    opened: Any = partial(open_source, **reading)
    result = api.consensus(
        labelings if data else list(map(opened, labelings)),
        opened(data) if data else None,
        method=method,
        **parsing.keywords(given),
    )
    writers = {
        output.LABELS: output.table_writer(result.to_frame()),
        output.SUMMARY: output.json_writer(result),
    }
    output.deliver(result, out, writers, as_json=json)
