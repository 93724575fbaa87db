"""Options that several commands share, each named after its keyword argument, and their values."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from clusterjury.runtime.errors import InputError

Command = TypeVar("Command", bound=Callable[..., None])

Data = Annotated[str, Argument(metavar="DATA", help="A file or folder, or - for standard input.")]
FittedData = Annotated[
    str | None, Argument(metavar="DATA", help="The data that the model was fitted on.")
]
Model = Annotated[str, Argument(metavar="MODEL", help="A model.cj file, or the folder it is in.")]
Out = Annotated[
    str | None, Option("--out", "-o", metavar="DIR", help="The folder to write the results to.")
]
Json = Annotated[bool, Option("--json", help="Print result.json in place of the plain lines.")]
Export = Annotated[
    str | None,
    Option(metavar="FILE", help="Write the input with its labels: csv, tsv, parquet, jsonl, xlsx."),
]
Vectors = Annotated[
    str | None, Option(metavar="NAME", help="The vectors of DATA, if the model cannot make them.")
]
NoRows = Annotated[
    bool, Option("--no-rows", help="Keep all rows out of the report: no map, examples or ids.")
]
Level = Annotated[
    int | None, Option("-k", "--k", metavar="K", help="Use the level with this many clusters.")
]


def _option(kind: Any, metavar: str | None, help: str, *flags: str, **more: Any) -> Any:
    return Annotated[kind, Option(*flags, metavar=metavar, help=help, **more)]


_Text, _Texts = str | None, list[str] | None
_KINDS = ["table", "text", "counts", "graph", "distances"]
_SHARED = {
    "k": _option(_Text, "K", "The number of clusters, or a range such as 2-6.", "-k", "--k"),
    "columns": _option(_Texts, "COLUMNS", "Cluster on these columns only.", "--columns"),
    "ignore": _option(_Texts, "COLUMNS", "Leave these out."),
    "id": _option(_Texts, "COLUMNS", "Carry these to labels.csv."),
    "text": _option(_Texts, "COLUMNS", "Read these as prose."),
    "describe": _option(_Texts, "COLUMNS", "Profile these by cluster; they shape nothing."),
    "covariates": _option(_Texts, "COLUMNS", "Explain membership by these."),
    "target": _option(_Texts, "COLUMNS", "The clusters should predict this."),
    "types": _option(
        _Texts,
        "[COLUMN=]TYPE",
        "category, ordered, count, number, date, set, cyclic:24, latitude or longitude; "
        "or levels, as in size=small,medium,large.",
    ),
    "missing": _option(_Texts, "[COLUMN=]CODES", "Codes that mean no answer, such as 98,99."),
    "transform": _option(
        _Texts, "[COLUMN=]NAME", "log, rank, winsorize, row_centre, row_share, top2 or none."
    ),
    "outliers": _option(
        Literal["assign", "apart", "keep"],
        None,
        "Give wild rows a cluster that they did not shape, or -1, or treat them as any other.",
    ),
    "weights": _option(_Text, "COLUMN", "Sampling weights."),
    "frequencies": _option(_Text, "COLUMN", "How often each row was seen."),
    "column_weights": _option(
        _Texts, "COLUMN=WEIGHT", "How much a column counts; the others count 1."
    ),
    "scale": _option(
        Literal["auto", "columns", "shared"],
        None,
        "Whether each column has its own unit or all share one.",
    ),
    "kind": _option(
        _Text,
        "KIND",
        "table, text, counts, graph or distances, where the data does not show it.",
        "--kind",
        autocompletion=lambda: _KINDS,
    ),
    "method": _option(_Text, "NAME", "Force one method."),
    "metric": _option(_Text, "NAME", "The distance for that method, or haversine for places."),
    "embed": _option(
        _Text, "NAME", "A column of vectors, a file of them, or a sentence-embedding model."
    ),
    "layer": _option(_Text, "NAME", "The layer of an .h5ad file to read in place of X, or raw."),
    "obsm": _option(_Text, "NAME", "Cluster these coordinates of an .h5ad file, such as X_pca."),
    "obsp": _option(_Text, "NAME", "Cluster this graph of an .h5ad file, such as connectivities."),
    "sheet": _option(_Text, "NAME", "The sheet of a workbook, by name or number from 1."),
    "header": _option(
        bool | None, None, "Whether the first row names the columns.", "--header/--no-header"
    ),
    "encoding": _option(_Text, "NAME", "The file's text encoding."),
    "max_k": _option(int | None, "K", "The most clusters to consider."),
    "min_size": _option(float | None, "N", "The fewest rows in a cluster; below 1, a share."),
    "effort": _option(Literal["low", "normal", "high"], None, "Trade time for quality."),
    "seed": _option(int, "N", "The same data and seed give the same result."),
    "n_jobs": _option(
        int | None, "N", "Threads; all cores by default.", "--jobs", "--n-jobs", "-j"
    ),
    "client": _option(_Text, "ADDRESS", "A Dask scheduler, or 'local'.", "--scheduler", "--client"),
    "progress": _option(
        bool | None,
        None,
        "Show a bar on long work; by default in a terminal.",
        "--progress/--no-progress",
    ),
}
_DEFAULTS = {"scale": "auto", "effort": "normal", "seed": 0, "outliers": "assign"}

ROLES = ("columns", "ignore", "id", "types", "missing", "transform", "weights", "frequencies")
READING = ("sheet", "header", "encoding")
RUNNING = ("effort", "seed", "n_jobs", "client", "progress")


def taking(*names: str) -> Callable[[Command], Command]:
    """Give a command these shared options too, which reach it as its keyword arguments."""

    def extended(command: Any) -> Any:
        *own, rest = signature(command).parameters.values()
        shared = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=kind)
            for name, kind in _SHARED.items()
            if name in names
        ]
        command.__signature__ = signature(command).replace(parameters=[*own, *shared])
        del command.__annotations__[rest.name]
        command.__annotations__ |= {name: _SHARED[name] for name in names}
        return command

    return extended


_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:-|:|\.\.)\s*(\d{1,9})\s*")
_LIST = re.compile(r"\s*\d{1,9}\s*(?:,\s*\d{1,9}\s*)*")


def keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """Shared options as the arguments of a command's function."""
    parsers: dict[str, Callable[[Any], Any]] = {
        "k": ks,
        "types": partial(by_column, option="--types"),
        "missing": partial(by_column, option="--missing"),
        "transform": partial(by_column, option="--transform"),
        "column_weights": weights_by_column,
    }
    return {name: parsers[name](x) if name in parsers else x for name, x in given.items()}


def ks(text: str | None, option: str = "-k") -> int | range | list[int] | None:
    """3, a range with both ends (2-6 or 2:6), a list (2,4,8) or auto."""
    if text is None or text == "auto":
        return None
    if ends := _RANGE.fullmatch(text):
        return range(int(ends[1]), int(ends[2]) + 1)
    if not _LIST.fullmatch(text):
        raise InputError(f"{option} is {text!r}; give a number such as 3, or a range such as 2-6.")
    return [int(part) for part in text.split(",")] if "," in text else int(text)


def names(given: list[str] | None) -> list[str] | None:
    """From an option that may be repeated, or list its values with commas."""
    return [part for text in given for part in split(text)] if given else None


def split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def by_column(given: list[str] | None, option: str) -> dict[str, Any] | list[str] | str | None:
    """VALUES for every column, or COLUMN=VALUES, repeated or as in a=1,2,b=3."""
    if not given:
        return None
    if not any("=" in text for text in given):
        return _one_or_all(names(given) or [])
    values: dict[str, list[str]] = {}
    for text in given:
        name, equals, rest = text.partition("=")
        if not equals:
            raise InputError(
                f"{option} {text!r} names no column, while others do. Write each as COLUMN=VALUE."
            )
        for index, part in enumerate(split(rest) or [""]):
            # A level such as "<=50" holds an equals sign, and starts no new column.
            if index and (start := re.fullmatch(r"(.*[^<>=])=(.*)", part)):
                name, part = start.groups()
            values.setdefault(name.strip(), []).append(part)
    return {name: _one_or_all(each) for name, each in values.items()}


def _one_or_all(values: list[str]) -> list[str] | str:
    return values[0] if len(values) == 1 else values


def weights_by_column(given: list[str] | None) -> dict[str, float] | None:
    parsed: Any = by_column(given, "--column-weights")
    try:
        return None if parsed is None else {name: float(text) for name, text in parsed.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError("--column-weights takes COLUMN=NUMBER, such as income=2.") from None
