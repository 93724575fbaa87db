"""Options that several commands share. Each is named after its keyword argument."""

from typing import Annotated, Literal

from typer import Argument, Option


def _columns(help: str) -> object:
    return Option(metavar="COLUMNS", help=help)


Data = Annotated[str, Argument(metavar="DATA", help="A file or folder, or - for standard input.")]
Model = Annotated[str, Argument(metavar="MODEL", help="A model.cj file, or the folder it is in.")]
Out = Annotated[
    str | None, Option("--out", "-o", metavar="DIR", help="The folder to write the results to.")
]
Json = Annotated[bool, Option("--json", help="Print result.json in place of the plain lines.")]
Export = Annotated[
    str | None,
    Option(metavar="FILE", help="Write the input with its labels: csv, tsv, parquet, jsonl, xlsx."),
]

K = Annotated[
    str | None,
    Option("-k", "--k", metavar="K", help="The number of clusters, or a range such as 2-6."),
]
Seed = Annotated[int, Option(metavar="N", help="The same data and seed give the same result.")]
MaxK = Annotated[int | None, Option(metavar="K", help="The most clusters to consider.")]
MinSize = Annotated[
    float | None, Option(metavar="N", help="The fewest rows in a cluster; below 1, a share.")
]

Columns = Annotated[list[str] | None, _columns("Cluster on these columns only.")]
Ignore = Annotated[list[str] | None, _columns("Leave these out.")]
Id = Annotated[list[str] | None, _columns("Carry these to labels.csv.")]
Text = Annotated[list[str] | None, _columns("Read these as prose.")]
Describe = Annotated[list[str] | None, _columns("Profile these by cluster; they shape nothing.")]
Covariates = Annotated[list[str] | None, _columns("Explain membership by these.")]
Target = Annotated[list[str] | None, _columns("The clusters should predict this.")]
Types = Annotated[
    list[str] | None,
    Option(
        metavar="[COLUMN=]TYPE",
        help="category, ordered, count, number or date; or levels, as in size=small,medium,large.",
    ),
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="[COLUMN=]CODES", help="Codes that mean no answer, such as 98,99."),
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="Sampling weights.")]
Frequencies = Annotated[str | None, Option(metavar="COLUMN", help="How often each row was seen.")]
ColumnWeights = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=WEIGHT", help="How much a column counts; the others count 1."),
]
Scale = Annotated[
    Literal["auto", "columns", "shared"],
    Option(help="Whether each column has its own unit or all share one."),
]

Kind = Annotated[
    str | None,
    Option(
        "--kind",
        metavar="KIND",
        help="table, text, counts, graph or distances, where the data does not show it.",
        autocompletion=lambda: ["table", "text", "counts", "graph", "distances"],
    ),
]
Method = Annotated[str | None, Option(metavar="NAME", help="Force one method.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="The distance for that method.")]
Embed = Annotated[str | None, Option(metavar="MODEL", help="A sentence-embedding model.")]

Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The sheet of a workbook, by name or number from 1.")
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's text encoding.")]

Effort = Annotated[Literal["low", "normal", "high"], Option(help="Trade time for quality.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "--n-jobs", "-j", metavar="N", help="Threads; all cores by default."),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", "--client", metavar="ADDRESS", help="A Dask scheduler, or 'local'."),
]
Progress = Annotated[
    bool | None,
    Option("--progress/--no-progress", help="Show a bar on long work; by default in a terminal."),
]

FittedData = Annotated[
    str | None, Argument(metavar="DATA", help="The data that the model was fitted on.")
]
Level = Annotated[
    int | None, Option("-k", "--k", metavar="K", help="Use the level with this many clusters.")
]
