"""The commands that repeat a run."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from clusterjury.data.roles import Roles
from clusterjury.records.clustering import Clustering
from clusterjury.selection.outcome import Merged, Split
from clusterjury.selection.request import Request


def command_line(
    name: str, data: str | None, options: list[tuple[str, Any]], out: str = "out", model: str = ""
) -> str:
    """Options whose value is None are left out, and those whose value is True stand alone."""
    data = data or "DATA"
    words = ["clusterjury", name, *model.split(), f"./{data}" if data.startswith("-") else data]
    for option, value in options:
        if value is not None:
            words += [option] if value is True else [option, str(value)]
    return shlex.join([*words, "--out", out])


def cluster_command(record: Clustering, data: str | None, out: str = "out") -> str:
    options = [*request_options(record.request), *role_options(record.roles)]
    for name, value in record.reading.items():
        options.append((f"--no-{name}", True) if value is False else (f"--{name}", value))
    return command_line("cluster", data, options, out)


def commands_for(record: Clustering, data: str | None, vectors: str | None) -> list[str]:
    """They lead to the record's view: the fit, then its level or alternative, then each edit.

    `vectors` must be given to each again, where the model cannot make them.
    """
    view, steps = record.view, list[list[tuple[str, Any]]]()
    level = view.level
    while isinstance(edit := level.predictor, Merged | Split):
        if isinstance(edit, Split):
            steps.append([("--split", f"{edit.cluster}={edit.parts.k}")])
        else:
            joined = np.flatnonzero(np.bincount(edit.into)[edit.into] > 1)
            steps.append([("--merge", ",".join(map(str, joined)))])
        level = edit.level
    steps = steps[::-1] or [[]]
    if found := re.match(r"This is alternative (\d+)", "".join(view.edits[:1])):
        steps[0].insert(0, ("--alternative", found[1]))
    elif level.k != record.chosen_k:
        steps[0].insert(0, ("-k", level.k))
    steps.append([("--rename", f"{at}={name}") for at, name in enumerate(view.names) if name])
    steps = list(filter(None, steps))
    folders = [*(f"step{at + 1}" for at in range(len(steps))), "out"]
    return [cluster_command(record, data, folders[0])] + [
        command_line("edit", data, [*options, ("--embed", vectors)], folders[at + 1], folders[at])
        for at, options in enumerate(steps)
    ]


def request_options(request: Request) -> Iterator[tuple[str, Any]]:
    if ks := request.ks:
        is_range = len(ks) == ks[-1] - ks[0] + 1 > 1
        yield "-k", f"{ks[0]}-{ks[-1]}" if is_range else ",".join(map(str, ks))
    for name in ("max_k", "min_size", "method", "metric", "scale", "effort", "seed"):
        if (value := getattr(request, name)) != getattr(Request(), name):
            yield f"--{name.replace('_', '-')}", str(value).removesuffix(".0")
    for column, weight in request.column_weights.items():
        yield "--column-weights", f"{column}={weight!r}".removesuffix(".0")


def role_options(roles: Roles) -> Iterator[tuple[str, Any]]:
    for name in ("columns", "ignore", "id", "text", "describe", "covariates", "target"):
        columns = [str(column) for column in getattr(roles, name)]
        for text in columns if "," in "".join(columns) else filter(None, [",".join(columns)]):
            yield f"--{name}", text
    for name, every in (("types", roles.every_type), ("missing", roles.every_missing)):
        yield f"--{name}", _listed(every) if every else None
        for column, value in getattr(roles, name).items():
            yield f"--{name}", f"{column}={_listed(value)}"
    yield "--missing", None if roles.finds_missing else ""
    yield "--transform", roles.every_transform
    yield from (("--transform", f"{column}={kind}") for column, kind in roles.transforms.items())
    yield "--outliers", None if roles.outliers == "assign" else roles.outliers
    for name, values in (("weights", roles.weight_values), ("frequencies", roles.frequency_values)):
        yield f"--{name}", getattr(roles, name) if values is None else "COLUMN"


def _listed(value: str | tuple[str, ...]) -> str:
    return value if isinstance(value, str) else ",".join(value)
