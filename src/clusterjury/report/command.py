"""The command that repeats a run."""

import shlex
from collections.abc import Iterator
from typing import Any

from clusterjury.data.roles import Roles
from clusterjury.records.clustering import Clustering
from clusterjury.selection.request import Request


def command_line(name: str, data: str | None, options: list[tuple[str, Any]]) -> str:
    """Options whose value is None are left out, and those whose value is True stand alone."""
    data = data or "DATA"
    words = ["clusterjury", name, f"./{data}" if data.startswith("-") else data]
    for option, value in options:
        if value is not None:
            words += [option] if value is True else [option, str(value)]
    return shlex.join([*words, "--out", "out"])


def cluster_command(record: Clustering, data: str | None) -> str:
    options = [*request_options(record.request), *role_options(record.roles)]
    for name, value in record.reading.items():
        options.append((f"--no-{name}", True) if value is False else (f"--{name}", value))
    return command_line("cluster", data, options)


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
