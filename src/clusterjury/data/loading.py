"""From an opened input to typed tables, at the fit and for new rows."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.blocks import for_each_block, level_finder
from clusterjury.data.cells import NUMBER_BLANKS, Spelled, is_among, listed, quoted, spellings
from clusterjury.data.columns import parsing
from clusterjury.data.columns.inference import infer_schema
from clusterjury.data.encoding import (
    as_text,
    as_written_in,
    check_finite,
    encode_items,
    encode_numbers,
    encode_scale,
    encode_words,
    needs_unit,
    separator_of,
    within_range,
)
from clusterjury.data.forks import needs_polars
from clusterjury.data.identifiers import is_prose, name_words
from clusterjury.data.roles import Roles, row_weights, suggest
from clusterjury.data.schema import Column, Schema
from clusterjury.data.screening import sentinels, unrelated_columns
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import MISSING, Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError

# Turn the columns of text that spell plain numbers into numbers, all in one go.

_HEAD_ROWS = 8
_PLAIN = re.compile(r"[-+]?\.?[0-9][0-9.eE+-]*")


def with_plain_numbers(source: Source, names: Iterable[str], *, judge: bool = False) -> Source:
    """With those of the named columns as numbers whose every cell is one, or is blank.

    `judge` leaves as text those that could mean something else, as 0042 and 3.750 could.
    """
    if len(source.numeric) == len(source.names):
        return source
    frame = source.frame
    head = (
        list(zip(*frame.head(_HEAD_ROWS).rows(), strict=True)) if pl.String in source.dtypes else []
    )
    positions = [
        position
        for position in map(source.positions.__getitem__, names)
        if source.dtypes[position] == pl.String and all(map(_may_be_plain, head[position]))
    ]
    if not positions:
        return source
    texts, columns = pl.nth(positions), frame.get_columns()
    parsed = frame.select(texts.cast(pl.Float64, strict=False)).get_columns()
    longest = frame.select(texts.str.len_bytes().max()).row(0) if judge else [0] * len(parsed)
    for position, numbers, length in zip(positions, parsed, longest, strict=True):
        cells = columns[position].alias("")
        if numbers.null_count() > cells.null_count():
            is_gap = numbers.alias("").is_null()
            gaps = cells.filter(is_gap).unique().drop_nulls()
            if is_gap.all() or not is_among(gaps, NUMBER_BLANKS).all():
                continue
            cells = cells.filter(~is_gap)
        if (length or 0) <= 3 or not (
            parsing.are_padded(cells) or parsing.may_group_by_points(cells)
        ):
            columns[position] = numbers
    return replace(source, content=pl.DataFrame(columns), written=source.written or source)


def _may_be_plain(cell: str | None) -> bool:
    return cell is None or bool(_PLAIN.fullmatch(cell)) or cell.lower() in NUMBER_BLANKS


# Encode the rows of an input as a table, under a frozen schema.


@needs_polars
def encode(schema: Schema, data: Any) -> Table:
    """New rows. A row's encoding does not depend on the other rows."""
    source = _under_fitted_names(schema, open_source(data).as_table())
    read = as_written_in(source, schema) if source.array is None else schema
    spelt_plainly = [c.name for c in read.columns if c.holds_numbers and c.notation != ","]
    return replace(tabulate(read, with_plain_numbers(source, spelt_plainly), {}), schema=schema)


def tabulate(schema: Schema, source: Source, spelled: Mapping[str, Spelled]) -> Table:
    """For a source that has the schema's names. `spelled` holds spellings that are known."""
    codes, unseen = _codes(schema.coded, source, spelled)
    ones = np.ones(source.n_rows)
    numbers, extremes = _numbers(schema.numeric, source)
    table = Table(schema, codes, numbers, ones, ones, unseen)
    if extremes is not None:
        vars(table)["extremes"] = extremes  # The cached property would read the numbers again.
    if not within_range(table.extremes):
        for column, values in zip(schema.numeric, numbers.T, strict=True):
            check_finite(column.name, values)
    return table


def with_empty_rows(table: Table) -> Table:
    """A row with no tick and nothing else in it is empty, and no row of noes."""
    schema, codes = table.schema, table.codes
    boxes = {at: c.blank for at, c in enumerate(schema.coded) if c.blank is not None}
    if 0 < len(boxes) < len(schema.columns):
        others = table.select([c.name for c in schema.columns if c.blank is None])
        rows, codes = np.flatnonzero(~others.usable), codes.copy()
        codes[rows[(codes[rows][:, list(boxes)] == [*boxes.values()]).all(axis=1)]] = MISSING
        return replace(table, codes=codes)
    return table


def _under_fitted_names(schema: Schema, source: Source) -> Source:
    names = _match(schema, source)
    if all(fitted == given for fitted, given in names.items()):
        return source
    positions = [source.positions[name] for name in names.values()]
    if source.array is None:
        columns = [source.frame.to_series(at) for at in positions]
        return Source.of_columns(columns, names, written=source)
    is_all = positions == list(range(len(source.names)))
    content = source.array if is_all else source.array[:, positions]
    return replace(source, content=content, matrix_names=tuple(names))


def _match(schema: Schema, source: Source) -> dict[str, str]:
    """The source's name for each column of the schema."""
    needed = tuple(dict.fromkeys(column.source or column.name for column in schema.columns))
    present = source.positions
    if source.has_labels:
        taken = set(needed)
        folded = {name.casefold(): name for name in source.names if name not in taken}
        found = {name: name if name in present else folded.get(name.casefold()) for name in needed}
        absent = [name for name, match in found.items() if match is None]
        if not absent:
            return {name: str(match) for name, match in found.items()}
        # Labels that agree in part are no mere positions.
        if (schema.named and source.named) or (len(absent) < len(needed) and needed[0].isdecimal()):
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


def _ready(columns: tuple[Column, ...], source: Source) -> list[int]:
    """The places of the columns whose cells are the numbers that they stand for."""
    return [
        place
        for place, column in enumerate(columns)
        if column.name in source.numeric and not column.missing
        if column.holds_numbers and not needs_unit(column)
    ]


def _codes(
    columns: tuple[Column, ...], source: Source, spelled: Mapping[str, Spelled]
) -> tuple[Ints, dict[str, int]]:
    ready = _ready(columns, source)
    # Blocks of rows can be written as they are to lie; whole columns are turned afterwards.
    order: Any = "F" if len(ready) == len(columns) else "C"
    codes = np.empty((len(columns), source.n_rows), np.uint16, order)
    if ready:
        nearest = level_finder([columns[place] for place in ready])
        # Where a number is out of range, reading each column on its own names the cell.
        ready = ready if within_range(_fill(codes, nearest, ready, columns, source)) else []

    def fill(place: int) -> tuple[str, int]:
        column = columns[place]
        if column.values:
            codes[place], unseen = encode_scale(column, source.cells(column.name))
        else:
            known = spelled.get(column.name) or spellings(source.cells(column.name))
            codes[place], unseen = encode_words(column, known)
        return column.name, unseen

    by_source = defaultdict(list)
    for place in sorted(set(range(len(columns))).difference(ready)):
        by_source[columns[place].source].append(place)
    left = by_source.pop("", [])
    for name, places in by_source.items():
        items, first = [columns[place].item for place in places], columns[places[0]]
        known = spelled.get(name) or spellings(as_text(source.cells(name)))
        codes[places] = encode_items(items, first.notation, first.missing, known)
    unseen = {name: count for name, count in source.map(fill, left) if count}
    return np.ascontiguousarray(codes.T), unseen


def _numbers(columns: tuple[Column, ...], source: Source) -> tuple[Floats, Floats | None]:
    """With their extremes, if those were seen on the way."""
    ready = _ready(columns, source)
    names = tuple(columns[at].name for at in ready)
    if source.array is not None and len(ready) == len(columns) and names == source.names:
        return np.ascontiguousarray(source.array, np.float64), None
    numbers = np.empty((source.n_rows, len(columns)))
    extremes = _fill(numbers.T, np.asarray, ready, columns, source) if ready else None
    for place in sorted(set(range(len(columns))).difference(ready)):
        numbers[:, place] = encode_numbers(columns[place], source.cells(columns[place].name))
    return numbers, extremes if len(ready) == len(columns) else None


def _fill(
    out: Floats,
    convert: Callable[[Floats], Floats],
    places: list[int],
    columns: tuple[Column, ...],
    source: Source,
) -> Floats:
    """Fill these places of the [column, row] `out`. Returns [lowest | highest, place]."""

    def fill(rows: slice, block: Floats) -> Floats:
        out[places if len(places) < len(out) else slice(None), rows] = convert(block)
        return np.array([np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)])

    ends = for_each_block(fill, source, [columns[place].name for place in places])
    lows, highs = np.stack([np.full((2, len(places)), np.nan), *ends], axis=1)
    return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])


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


def describing_the_rest(source: Source, roles: Roles, data: Any, notes: list[str]) -> Sides:
    """The same, where the columns of a frame that have no role describe, unless some are named."""
    if roles.describe or not isinstance(source.content, pl.DataFrame):
        return load_sides(source, roles, data, notes)
    taken = roles.find("columns", source.names)
    rest = (x for x in replace(roles, columns=()).clustered(source.names) if x not in taken)
    found = load_sides(source, replace(roles, describe=tuple(rest)), data, notes)
    # Nobody asked for these columns, so one that is of no use needs no remark.
    return replace(found, notes=tuple(x for x in found.notes if "used for describe" not in x))


def row_ids(source: Source, roles: Roles) -> pl.DataFrame | None:
    """The id columns as they were written, or else the input's own row names."""
    if roles.id:
        return pl.DataFrame([source.column(name) for name in roles.find("id", source.names)])
    return None if source.row_names is None else source.row_names.to_frame()
