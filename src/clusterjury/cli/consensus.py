"""`clusterjury consensus`."""

from functools import partial
from typing import Annotated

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


def consensus(
    labelings: Labelings,
    data: Data = None,
    out: options.Out = None,
    k: options.K = None,
    method: Vote = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    id: options.Id = None,
    text: options.Text = None,
    types: options.Types = None,
    missing: options.Missing = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    kind: options.Kind = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    progress: options.Progress = None,
    json: options.Json = False,
) -> None:
    """Combine labelings of the same rows into one, or into a few different ones.

    With --out, write labels.csv and result.json. --sheet, --header and --encoding apply to --data
    where it is given, and otherwise to the labelings.
    """
    given = parsing.keywords(locals(), "labelings", "data", "sheet", "header", "encoding")
    output.check_outputs(output.in_folder(out, output.LABELS, output.SUMMARY), [*labelings, data])
    from clusterjury.api import consensus as api
    from clusterjury.data.sources import open_source

    opened = partial(open_source, sheet=sheet, header=header, encoding=encoding)
    result = api.consensus(
        labelings if data else list(map(opened, labelings)), opened(data) if data else None, **given
    )
    writers = {
        output.LABELS: output.table_writer(result.to_frame()),
        output.SUMMARY: output.json_writer(result),
    }
    output.deliver(result, out, writers, as_json=json)
