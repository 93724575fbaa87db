"""From an opened input to typed tables, at the fit and for new rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import polars as pl

from clusterjury.data.cells import listed, quoted
from clusterjury.data.columns.plain import with_plain_numbers
from clusterjury.data.columns.relatedness import unrelated_columns
from clusterjury.data.columns.schemas import infer_schema
from clusterjury.data.columns.sentinels import sentinels
from clusterjury.data.columns.sets import separator_of
from clusterjury.data.forks import needs_polars
from clusterjury.data.identifiers import is_prose, name_words
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Schema
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.data.tabulating import tabulate, with_empty_rows
from clusterjury.data.weights import row_weights
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

_UNRELATED = "it looks like an identifier (many small levels, related to no other column)"
_PLACE = re.compile(r"(.*?)(latitude|longitude|\blat|\blong?|\blng)(\d*\b.*)")
_NARROW = 20
"""A wider table is never taken for a list of documents."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Sides:
    """What goes beside the clustered data. Each table has its rows, and its weights."""

    ids: pl.DataFrame | None = None
    describe: Table | None = None
    covariates: Table | None = None
    target: Table | None = None
    notes: tuple[str, ...] = ()

    @property
    def sides(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Sides)}


@dataclass(frozen=True, eq=False)
class Loaded(Sides):
    table: Table
    places: tuple[tuple[str, str], ...] = ()
    """Pairs of columns that may be latitude and longitude."""


@needs_polars
def load_table(source: Source, roles: Roles) -> Loaded:
    """Type and encode the columns. Rows of zero weight are encoded, but have no say in typing."""
    source = source.as_table()
    names = roles.clustered(source.names)
    if not names:
        raise InputError(
            "No column is left to cluster on; ignore fewer, or give fewer other roles."
        )
    weights, frequencies = row_weights(source, roles)
    table, notes = _typed(source, roles, names, frequencies, clustered=True)
    places = _places(table.schema, roles)
    if few := [x for pair in places for x in pair if table.schema[x].type != "number"]:
        types = roles.by_column("types", source.names) | dict.fromkeys(few, "number")
        table, notes = _typed(
            source, replace(roles, types=types), names, frequencies, clustered=True
        )
    if not table.schema.columns:
        reasons = "; ".join(f"{quoted(x)}: {table.schema.set_aside[x]}" for x in names[:4])
        raise InputError(f"No column can be clustered ({reasons}). Check them, or set types.")
    if weights is not frequencies:
        weights, frequencies = row_weights(source, roles, table.usable)
    table = table.weighed(weights, frequencies)
    return Loaded(table, places, **load_sides(source, roles, table, notes).sides)


def _places(schema: Schema, roles: Roles) -> tuple[tuple[str, str], ...]:
    """By their types, by names such as pickup_lat and pickup_lon, or as the only two numbers."""
    types = roles.by_column("types", schema.input_names)
    named = types | roles.by_column("transforms", schema.input_names)
    ends: list[list[tuple[str, str]]] = [[], []]
    numbers = [c.name for c in schema.columns if c.holds_numbers and not c.period]
    for name in numbers:
        if types.get(name) in ("latitude", "longitude"):
            ends[types[name] == "longitude"].append(("", name))
        elif (roles.haversine or not (name in named or roles.as_typed)) and (
            found := _PLACE.fullmatch(name_words(name))
        ):
            ends[not found[2].startswith("lat")].append((f"{found[1]}|{found[3]}", name))
    longitudes = dict(ends[1])
    pairs = [(name, longitudes.pop(key)) for key, name in ends[0] if key in longitudes]
    if roles.haversine and not pairs and len(numbers) == 2:
        first, second = [
            x for x in roles.find("columns", schema.input_names) if x in numbers
        ] or numbers
        pairs = [(first, second)]
    declared = {name for name, kind in types.items() if kind in ("latitude", "longitude")}
    if (roles.haversine and not pairs) or declared.intersection(numbers).difference(*pairs):
        raise InputError(
            "Places need two columns, and haversine cannot tell which they are. Give one the type "
            "latitude, and one longitude."
        )
    return tuple(pairs)


def _typed(
    source: Source, roles: Roles, names: Sequence[str], frequencies: Floats, *, clustered: bool
) -> tuple[Table, list[str]]:
    types, missing = (roles.by_column(option, source.names) for option in ("types", "missing"))
    every_type = roles.every_type if clustered else None
    quantities = (None, "number", "count", "ordered", "latitude", "longitude")
    candidates = (name for name in names if types.get(name, every_type) in quantities)
    source = with_plain_numbers(source, candidates, judge=True)
    schema, notes, spelled = infer_schema(source, roles, names, frequencies, clustered=clustered)
    table = tabulate(schema, source, spelled)
    codes = sentinels(table, frequencies) if roles.finds_missing else {}
    if codes := {name: own for name, own in codes.items() if name not in missing}:
        roles = replace(roles, missing=missing | codes, finds_missing=False)
        table, notes = _typed(source, roles, names, frequencies, clustered=clustered)
        for own in dict.fromkeys(codes.values()):
            where = listed([name for name in codes if codes[name] == own])
            notes.append(f"In {where}, {' and '.join(own)} is read as missing, as it lies far out.")
        return table, notes
    if clustered and schema.coded and not roles.columns and (source.named or not every_type):
        unrelated = unrelated_columns(table, frequencies, set(names).difference(types))
        if unrelated:
            table = table.select(set(schema.names).difference(unrelated))
            set_aside = schema.set_aside | dict.fromkeys(unrelated, _UNRELATED)
            table = replace(table, schema=replace(table.schema, set_aside=set_aside))
    if unnamed := [c.name for c in table.schema.coded if len(c.withheld) == len(c.levels)]:
        notes.append(f"The values of {listed(unnamed)} could point at people, and are withheld.")
    return with_empty_rows(table) if clustered else table, notes


def is_mostly_prose(source: Source, roles: Roles) -> bool:
    """Whether a table is free text beside at most two usable columns, neither a number."""
    if source.array is not None or len(names := roles.clustered(source.names)) > _NARROW:
        return False
    typed = roles.by_column("types", source.names)
    prose = [name for name in names if name not in typed and is_prose(source.column(name))]
    prose = [name for name in prose if not separator_of(source.column(name).drop_nulls().unique())]
    others = [name for name in names if name not in prose]
    if len(others) == len(names) or roles.every_type:
        return False
    schema = _typed(source, roles, others, row_weights(source, roles)[1], clustered=True)[0].schema
    columns = [column for column in schema.columns if not column.source]  # Documents have tags.
    return len(columns) <= 2 and all(column.type != "number" for column in columns)


def load_sides(source: Source, roles: Roles, data: Any, notes: list[str]) -> Sides:
    """For the `data` that was read from `source`, with the `notes` on that."""
    notes = [*source.notes, *notes]

    def load(option: str) -> Table | None:
        if not getattr(roles, option):
            return None
        names = roles.find(option, source.names)
        table, remarks = _typed(source, roles, names, data.frequencies, clustered=False)
        notes.extend(remarks)
        for name, reason in table.schema.set_aside.items():
            problem = f"Column {quoted(name)} cannot be used for {option}: {reason}."
            if option == "target":
                raise InputError(f"{problem} Choose another, or give it a type in types.")
            notes.append(problem)
        if not table.schema.columns:
            return None
        return replace(table, weights=data.weights, frequencies=data.frequencies)

    tables: dict[str, Any] = {name: load(name) for name in ("describe", "covariates", "target")}
    return Sides(ids=row_ids(source, roles), **tables, notes=tuple(notes))


def row_ids(source: Source, roles: Roles) -> pl.DataFrame | None:
    """The id columns as they were written, or else the input's own row names."""
    if roles.id:
        return pl.DataFrame([source.column(name) for name in roles.find("id", source.names)])
    return None if source.row_names is None else source.row_names.to_frame()
