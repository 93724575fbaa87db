"""From an opened input to typed tables, at the fit and for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import Cells, listed, quoted
from clusterjury.data.clues import Clues, Guess
from clusterjury.data.encoding import encode_levels, encode_numbers, within_range
from clusterjury.data.identifiers import is_prose
from clusterjury.data.inference import type_column
from clusterjury.data.roles import Roles, suggest
from clusterjury.data.schema import Schema
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.data.weights import row_weights
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import row_blocks

_NARROW = 20
"""A wider table is never taken for a list of documents."""


@dataclass(frozen=True, eq=False)
class Loaded:
    """Every table has one row for each row of the input, and the same weights."""

    table: Table
    ids: pl.DataFrame | None
    describe: Table | None
    covariates: Table | None
    target: Table | None
    notes: tuple[str, ...]


def load_table(source: Source, roles: Roles) -> Loaded:
    """Type and encode the columns. Rows of zero weight are encoded, but have no say in typing."""
    source = _as_table(source)
    names = roles.clustered(source.names)
    if not names:
        raise InputError(
            "No column is left to cluster on; ignore fewer, or give fewer other roles."
        )
    weights, frequencies = row_weights(source, roles)
    schema, notes = _infer(source, roles, names, frequencies, clustered=True)
    if not schema.columns:
        reasons = "; ".join(f"{quoted(name)}: {schema.set_aside[name]}" for name in names[:4])
        raise InputError(f"No column can be clustered ({reasons}). Check them, or set types.")
    table = _encode(schema, source, {name: name for name in names})
    if weights is not frequencies:
        weights, frequencies = row_weights(source, roles, table.usable)
    table = replace(table, weights=weights, frequencies=frequencies)
    sides, side_notes = side_tables(source, roles, weights, frequencies)
    return Loaded(table, row_ids(source, roles), *sides, (*source.notes, *notes, *side_notes))


def is_mostly_prose(source: Source, roles: Roles) -> bool:
    """Whether a table is free text beside at most two usable columns, neither a number."""
    if source.array is not None or len(names := roles.clustered(source.names)) > _NARROW:
        return False
    typed = roles.by_column("types", source.names)
    others = [
        name for name in names if name in typed or not is_prose(pl.Series(source.cells(name)))
    ]
    if len(others) == len(names) or roles.every_type:
        return False
    schema, _ = _infer(source, roles, others, row_weights(source, roles)[1], clustered=True)
    return len(schema.columns) <= 2 and all(column.type != "number" for column in schema.columns)


def side_tables(
    source: Source, roles: Roles, weights: Floats, frequencies: Floats
) -> tuple[tuple[Table | None, Table | None, Table | None], list[str]]:
    """The describe, covariates and target tables, and notes on them."""
    notes: list[str] = []

    def load(option: str) -> Table | None:
        if not getattr(roles, option):
            return None
        names = roles.find(option, source.names)
        schema, remarks = _infer(source, roles, names, frequencies, clustered=False)
        notes.extend(remarks)
        for name, reason in schema.set_aside.items():
            problem = f"Column {quoted(name)} cannot be used for {option}: {reason}."
            if option == "target":
                raise InputError(f"{problem} Choose another, or give it a type in types.")
            notes.append(problem)
        if not schema.columns:
            return None
        table = _encode(schema, source, {name: name for name in names})
        return replace(table, weights=weights, frequencies=frequencies)

    return (load("describe"), load("covariates"), load("target")), notes


def row_ids(source: Source, roles: Roles) -> pl.DataFrame | None:
    """The id columns as they were written, or else the input's own row names."""
    if roles.id:
        return pl.DataFrame([source.column(name) for name in roles.find("id", source.names)])
    return None if source.row_names is None else source.row_names.to_frame()


def encode(schema: Schema, data: Any) -> Table:
    """New rows under a frozen schema. A row's encoding does not depend on the other rows."""
    source = _as_table(open_source(data))
    return _encode(schema, source, _match(schema, source))


def _as_table(source: Source) -> Source:
    return (
        replace(source, content=source.frame, kind="table") if source.kind == "matrix" else source
    )


def _infer(
    source: Source, roles: Roles, names: Sequence[str], frequencies: Floats, *, clustered: bool
) -> tuple[Schema, list[str]]:
    types, missing = (
        roles.by_column("types", source.names),
        roles.by_column("missing", source.names),
    )
    counted = None if frequencies.all() else np.flatnonzero(frequencies)
    every_type = roles.every_type if clustered else None
    picked = bool(roles.columns) or not clustered or len(roles.clustered(source.names)) == 1
    picked |= bool(every_type) and not source.named

    def cells(name: str) -> Cells:
        return source.cells(name) if counted is None else source.cells(name)[counted]

    @cache
    def distinct_rows() -> float:
        if len(names) == 1 or not clustered:
            return np.inf
        return pl.DataFrame({name: cells(name) for name in names}).hash_rows().n_unique()

    guesses: dict[str, Guess] = {}
    notes: list[str] = []
    repeats = frequencies if counted is None else frequencies[counted]
    for name in names:
        codes = roles.every_missing + missing.get(name, ())
        declared, insisted = types.get(name, every_type), picked or name in types
        clues = Clues(source, name, cells(name), repeats, declared, codes, insisted, distinct_rows)
        guesses[name] = type_column(clues)
        notes += clues.notes
    kept = {
        name: guess.column for name, guess in guesses.items() if guess.column and not guess.reason
    }
    if clustered and not kept:  # Rows that are all alike are one cluster, not an error.
        kept = {name: guess.column for name, guess in guesses.items() if guess.column}
    set_aside = {name: str(guess.reason) for name, guess in guesses.items() if name not in kept}
    return Schema(tuple(kept.values()), set_aside, source.names, source.named), notes


def _match(schema: Schema, source: Source) -> dict[str, str]:
    """The source's name for each column of the schema."""
    needed, present = [column.name for column in schema.columns], set(source.names)
    if source.named:
        folded = {name.casefold(): name for name in source.names}
        found = {name: name if name in present else folded.get(name.casefold()) for name in needed}
        absent = [name for name, match in found.items() if match is None]
        if not absent:
            return {name: str(match) for name, match in found.items()}
        if schema.named:
            raise InputError(
                f"The new data lacks {listed(absent)}, which the model needs. "
                + suggest(absent[0], source.names)
            )
    for layout in (schema.input_names, needed):
        if len(layout) == len(source.names):
            return dict(zip(layout, source.names, strict=True))
    raise InputError(
        f"The new data has {len(source.names):,} columns, but the model was fitted on "
        f"{len(schema.input_names or needed):,}. Give the same columns in the same order."
    )


def _encode(schema: Schema, source: Source, names: dict[str, str]) -> Table:
    codes = np.empty((len(schema.coded), source.n_rows), np.uint16)
    unseen = {}
    for index, column in enumerate(schema.coded):
        codes[index], unseen[column.name] = encode_levels(column, source.cells(names[column.name]))
    ones = np.ones(source.n_rows)
    unseen = {name: count for name, count in unseen.items() if count}
    numbers = _numbers(schema, source, names)
    return Table(schema, np.ascontiguousarray(codes.T), numbers, ones, ones, unseen)


def _numbers(schema: Schema, source: Source, names: dict[str, str]) -> Floats:
    columns, array = schema.numeric, source.array
    if array is not None and not any(c.missing or c.type == "date" for c in columns):
        wanted = {names[column.name] for column in columns}
        positions = [index for index, name in enumerate(source.names) if name in wanted]
        if [source.names[index] for index in positions] == [names[c.name] for c in columns]:
            chosen = array if len(positions) == array.shape[1] else array.take(positions, axis=1)
            numbers = np.ascontiguousarray(chosen, np.float64)
            if within_range(numbers):
                return numbers
    numbers = np.empty((source.n_rows, len(columns)))
    for group in row_blocks(len(columns), 8):  # Eight columns fill a cache line of each row.
        parts = [encode_numbers(c, source.cells(names[c.name])) for c in columns[group]]
        for rows in row_blocks(source.n_rows, 4096):
            numbers[rows, group] = np.array([part[rows] for part in parts]).T
    return numbers
