"""From the user's columns to those that are clustered, by steps that are frozen at the fit."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from clusterjury.data.cells import fold, listed, quoted
from clusterjury.data.columns.categories import calendar_place
from clusterjury.data.columns.derived import derived_columns
from clusterjury.data.limits import MAX_COMPARED, MAX_LEVELS
from clusterjury.data.roles import Roles, Transform
from clusterjury.data.schema import Column
from clusterjury.data.table import MISSING, Table
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored

# Find the yes/no columns that together encode one category.

_EVIDENCE = 10
"""Independent columns would share at least so many rows, where these share none."""
_ROWS, _SPARSE_COLUMNS = 2000, 5000


def marked_level(column: Column) -> int | None:
    """Which of a column's two levels says yes."""
    if len(column.levels) != 2 or column.source:
        return None
    if column.values or column.blank is not None:
        return int(np.argmax(column.values)) if column.values else 0
    return next((i for i in (0, 1) if fold(column.levels[i]) in ("1", "true", "yes")), None)


def _bits(marks: Bools) -> int:
    return int.from_bytes(np.packbits(marks).tobytes())


class _Flags:
    """Each column as the set of rows that say yes, in the bits of an integer."""

    def __init__(self, marks: list[int], gaps: list[int], frequencies: Floats) -> None:
        self.marks, self.gaps, self.n_rows = marks, gaps, len(frequencies)
        self.total = frequencies.sum()
        self.shares = [mark.bit_count() / self.n_rows for mark in marks]
        if np.ptp(frequencies):
            packed = (np.frombuffer(m.to_bytes(-(-self.n_rows // 8)), np.uint8) for m in marks)
            rows = (np.unpackbits(each, count=self.n_rows) for each in packed)
            self.shares = [each @ frequencies / self.total for each in rows]

    def exclusive(self, columns: Sequence[int], *, skipping: bool = False) -> list[int]:
        """The first of the columns, as long as no two share a row."""
        group, union = [], 0
        for column in columns:
            if not union & self.marks[column]:
                group.append(column)
                union |= self.marks[column]
            elif not skipping:
                break
        return group

    def is_complete(self, group: Sequence[int]) -> bool:
        union = 0
        for column in group:
            union |= self.marks[column] | self.gaps[column]
        return union.bit_count() == self.n_rows

    def evidence(self, group: Sequence[int]) -> float:
        shares = [self.shares[column] for column in group]
        return self.total * (sum(shares) ** 2 - sum(share**2 for share in shares)) / 2

    def is_category(self, group: Sequence[int], others: Sequence[int] = ()) -> bool:
        """Traits of different clusters exclude each other too, but many others besides."""
        is_rare_pair = len(group) == 2 and sum(self.shares[column] for column in group) < 0.25
        if is_rare_pair or self.evidence(group) < _EVIDENCE:
            return False
        return (len(group) > 2 and self.is_complete(group)) or not any(
            not self.marks[own] & self.marks[other] and self.evidence((own, other)) >= _EVIDENCE
            for other in set(others).difference(group)
            for own in group
        )

    def runs(self, columns: Sequence[int]) -> Iterator[list[int]]:
        start = 0
        while start < len(columns):
            yield (run := self.exclusive(columns[start : start + MAX_LEVELS - 1]))
            start += len(run)


def indicator_groups(table: Table, names: Sequence[str]) -> list[list[str]]:
    """Among the named columns, groups of which no row has two: by name, by position, or neither."""
    columns = [table.schema[name] for name in names]
    cells = [table.codes[:, table.schema.places[name]] for name in names]
    marks = [_bits(own == marked_level(c)) for c, own in zip(columns, cells, strict=True)]
    flags = _Flags(marks, [_bits(own == MISSING) for own in cells], table.frequencies)
    by_prefix = defaultdict(list)
    for at, name in enumerate(names):
        for found in re.finditer(r"[\W_]+", name[:100]):
            by_prefix[name[: found.end()]].append(at)
    groups, left = [], dict.fromkeys(range(len(names)))

    def accept(group: list[int]) -> None:
        groups.append([names[at] for at in sorted(group)])
        for at in group:
            del left[at]

    for prefix in sorted(by_prefix, key=len):
        group = [at for at in by_prefix[prefix] if at in left]
        is_exclusive = 1 < len(group) < MAX_LEVELS and flags.exclusive(group) == group
        if is_exclusive and (flags.evidence(group) >= _EVIDENCE / 3 or flags.is_complete(group)):
            accept(group)
    # One level of a category stands alone once the first is dropped, and so does any plain flag.
    for run in list(flags.runs(list(left))):
        if flags.is_category(run, [at for at in left if abs(at - run[0]) < MAX_COMPARED]):
            accept(run)
    untried = sorted(left, key=lambda at: -flags.shares[at]) if len(left) <= MAX_COMPARED else []
    while untried:
        group = flags.exclusive(untried, skipping=True)
        if flags.is_complete(group) and flags.is_category(group, list(left)):
            accept(group)
        untried = [at for at in untried[1:] if at in left]
    return groups


def is_sparse_table(matrix: Any) -> bool:
    """Whether a sparse matrix holds measurements or encoded categories, and not counts."""
    if matrix.shape[1] > _SPARSE_COLUMNS or not matrix.nnz:
        return False
    if matrix.data.min() < -1e-6 * abs(float(matrix.data.max())):
        return True
    cells = matrix[scattered(matrix.shape[0], _ROWS)].astype(float).tocsc()
    cells.eliminate_zeros()
    filled, highest = np.diff(cells.indptr), cells.max(axis=0).toarray().ravel()
    is_flag = np.isclose(cells.sum(axis=0), filled * highest) & (filled > 0)
    marks = [_bits(each) for each in (cells[:, is_flag] != 0).T.toarray()]
    flags = _Flags(marks, [0] * len(marks), np.ones(cells.shape[0]))
    runs = [run for run in flags.runs(range(len(marks))) if flags.evidence(run) >= 2 * _EVIDENCE]
    encoded = sum(marks[at].bit_count() for run in runs for at in run)
    numbers = cells[:, ~is_flag & (filled > 0)]
    is_full = numbers.nnz >= 0.8 * np.prod(numbers.shape)
    if 2 * encoded > filled[is_flag].sum():
        return bool(is_full or any(len(run) > 2 and flags.is_complete(run) for run in runs))
    # Shares, tf-idf and counts in some unit are still counts.
    steps = numbers.data / numbers.data.min(initial=np.inf)
    is_whole = any(np.allclose(x, np.rint(x), 0, 1e-4) for x in (numbers.data, steps))
    lengths = (cells.power(power).sum(axis=1)[np.unique(cells.indices)] for power in (1, 2))
    # Counts crowd at the foot of their range, where pixels and scores do not.
    is_level = len(values := np.unique(numbers.data)) > 10 and (
        np.median(numbers.data) > values[0] + np.ptp(values) / 3
    )
    is_measured = (is_full and not is_whole) or is_level
    return bool(is_measured and not any(np.allclose(x, x[0]) for x in lengths))


def are_dense_counts(cells: Floats) -> bool:
    """Whether some rows of a wide array are plainly counts, such as words or a cell's genes."""
    values = cells[cells != 0]
    if not len(values) or not (values > 0).all() or (values % 1).any():
        return False
    levels, counts = np.unique(values, return_counts=True)
    # Wide tables of flags, genotypes and answers are fuller than that.
    is_thin = len(values) < cells.size * (0.9 if len(levels) > 10 else 0.1)
    return bool(
        is_thin and levels[counts.argmax()] == 1 and not is_sparse_table(sparse.csr_array(cells))
    )


_EARTH, _REGION = 6371.0, np.cos(np.radians(30))
"""Kilometres. Within such an angle of its centre, a flat map is right to 5%."""
_SAMPLE_ROWS = 2000
_RANKS = np.linspace(0.005, 0.995, 100)
_EFFECTS = {
    "log": "on a log scale",
    "rank": "by rank",
    "winsorize": "clipped to the 1st and 99th percentiles",
    "row_centre": "less their mean in each row",
    "row_share": "as shares of their sum in each row",
    "top2": "by whether the answer is one of the top two",
    "none": "with no change of shape",
}


@stored("recoding")
class Recoding:
    kind: Transform | Literal["category", "circle", "sphere"]
    sources: tuple[str, ...]
    columns: tuple[Column, ...]
    """What takes the place of the sources."""
    parameters: tuple[float, ...] = ()

    def apply(self, table: Table) -> Floats:
        """[column, row] numbers or codes, with NaN for missing. Each row depends on no other."""
        cells, given = table.values(self.sources), np.array(self.parameters)
        first = table.schema[self.sources[0]]
        if self.kind == "category":
            is_on = cells == given[:, None]
            count, last = is_on.sum(axis=0), len(self.columns[0].levels) - 1
            is_rest = (count == 0) & ~np.isnan(cells).any(axis=0) & (last == len(cells))
            return np.where(count == 1, is_on.argmax(axis=0), np.where(is_rest, last, np.nan))[None]
        if self.kind == "circle":
            turns = _looked_up(table, first, given) if first.is_coded else cells[0] / given[0]
            return np.array([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
        if self.kind == "sphere":
            return _coordinates(cells * given[0], given[1:], len(self.columns))
        if self.kind == "log":
            shift, least = given
            if least:
                return np.log(np.maximum(cells, least))
            return np.sign(cells) * np.log1p(np.abs(cells) / shift)
        if self.kind == "rank":
            return np.interp(cells, *given.reshape(2, -1)) + 0 * cells
        if self.kind == "winsorize":
            return cells.clip(*given)
        if self.kind == "top2":
            return np.where(np.isnan(cells), np.nan, cells >= given[0])
        if self.kind == "none":
            return (
                _looked_up(table, first, range(len(first.levels)))[None] if first.levels else cells
            )
        cells, sums = cells + given[:, None], np.nansum(cells + given[:, None], axis=0)
        if self.kind == "row_share":
            return cells / np.where(sums == 0, np.inf, sums)
        return cells - sums / np.maximum((~np.isnan(cells)).sum(axis=0), 1)


def _looked_up(table: Table, column: Column, values: Sequence[float] | Floats) -> Floats:
    codes = table.codes[:, table.schema.places[column.name]]
    return np.r_[values, np.nan].take(codes, mode="clip")


def recoded(table: Table, steps: Sequence[Recoding]) -> Table:
    """A step's columns stand where its first source did."""
    if not steps:
        return table
    old, used = table.schema, {name for step in steps for name in step.sources}
    made = {step.sources[0]: step.columns for step in steps}
    columns = (x for c in old.columns for x in made.get(c.name, () if c.name in used else (c,)))
    new = replace(old, columns=tuple(columns))
    codes = np.empty((table.n_rows, len(new.coded)), np.uint16)
    numbers = np.empty((table.n_rows, len(new.numeric)))
    for out, cells, own in ((codes, table.codes, old.coded), (numbers, table.numbers, old.numeric)):
        same = [column.name for column in own if column.name not in used]
        out[:, [new.places[name] for name in same]] = cells[:, [old.places[name] for name in same]]
    for step in steps:
        for column, cells in zip(step.columns, step.apply(table), strict=True):
            if column.is_coded:
                codes[:, new.places[column.name]] = np.nan_to_num(cells, nan=MISSING)
            else:
                numbers[:, new.places[column.name]] = cells
    return replace(table, schema=new, codes=codes, numbers=numbers)


def recodings_for(
    table: Table, roles: Roles, places: Sequence[tuple[str, str]]
) -> tuple[list[Recoding], dict[str, str], list[str]]:
    """The steps; the columns that are left out, each with the reason; and notes on the steps."""
    if not table.frequencies.all():
        table = table.take(np.flatnonzero(table.frequencies))
    schema, sample = table.schema, table.take(scattered(table.n_rows, _SAMPLE_ROWS))
    named = {
        x for option in ("types", "transforms") for x in roles.by_column(option, schema.input_names)
    }
    named.update(schema.names if roles.as_typed else ())
    flags = [c.name for c in schema.coded if c.name not in named and marked_level(c) is not None]
    groups = indicator_groups(sample, flags) if len(flags) > 1 else []
    if groups and sample.n_rows < table.n_rows:
        groups = indicator_groups(table, flags)
    found = [_category(table, group) for group in groups]
    folded, sample = (recoded(each, [step for step, _ in found]) for each in (table, sample))
    spheres = (_sphere(table, pair, asked=roles.haversine or pair[0] in named) for pair in places)
    others = [*filter(None, spheres), *(_circle(table, c) for c in schema.columns if c.period)]
    kept = {*named, *roles.find("columns", schema.input_names)}
    kept.update(name for step, _ in others for name in step.sources)
    reasons = derived_columns(folded, sample.distinct()[0], kept)
    steps, notes = [], []
    for step, note in (*found, *others):
        if why := reasons.pop(step.columns[0].name, None):
            reasons |= dict.fromkeys(step.sources, f"it is part of a category, and {why}")
        else:
            steps.append(step)
            notes.append(note)
    taken = {*reasons, *(name for step in steps for name in step.sources)}
    for own, note in _transforms(table, roles, [c for c in schema.columns if c.name not in taken]):
        steps += own
        notes.append(note)
    return steps, reasons, notes


def _free(table: Table, name: str) -> str:
    return _free(table, f"{name}'") if name in table.schema.places else name


def _numbers(table: Table, names: Sequence[str], group: str = "") -> tuple[Column, ...]:
    return tuple(Column(_free(table, x), "number", unit_group=group or x) for x in names)


def _category(table: Table, names: list[str]) -> tuple[Recoding, str]:
    """One category in place of its indicators, and a note. Another level is for rows with none."""
    columns = [table.schema[name] for name in names]
    marks = tuple(column.scores[marked_level(column) or 0] for column in columns)
    cells = table.values(names)
    has_rest = (~np.isnan(cells) & (cells != np.array(marks)[:, None])).all(axis=0).any()
    prefix = re.sub(r"[\W_]*[^\W_]*$", "", os.path.commonprefix(names))  # noqa: RUF071
    title = _free(table, f"{prefix} ({names[0]} and others)".strip())
    column = Column(title, "category", (*names, *["none of these"] * int(has_rest)))
    note = f"Columns {listed(names)} never hold yes together, so they count as one category."
    return Recoding("category", tuple(names), (column,), marks), note


def _circle(table: Table, column: Column) -> tuple[Recoding, str]:
    name = column.name
    turns = [np.nan if x is None else x / column.period for x in map(calendar_place, column.levels)]
    columns = _numbers(table, [f"cos({name})", f"sin({name})"], name)
    note = f"Column {quoted(name)} is clustered as a position on a circle."
    return Recoding("circle", (name,), columns, tuple(turns or [column.period])), note


def _sphere(table: Table, pair: tuple[str, str], *, asked: bool) -> tuple[Recoding, str] | None:
    """Kilometres east and north of the places' centre and, unless they lie close, up."""
    cells = table.values(pair)
    seen = ~np.isnan(cells).any(axis=0)
    cells, rows = cells[:, seen], table.frequencies[seen]
    latitude, longitude = np.abs(cells).max(axis=1, initial=0)
    if latitude > 90 or longitude > 360 or not seen.any():
        if asked:
            raise InputError(
                f"{listed(pair)} are no latitude (up to 90) and longitude (up to 360); name "
                "those two in columns, in that order."
            )
        return None
    in_radians = asked and latitude <= np.pi / 2 and longitude <= 2 * np.pi
    unit = 1.0 if in_radians else np.pi / 180
    points = _coordinates(cells * unit, np.zeros(2), 3)
    y, z, x = points @ rows
    centre = np.array([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).round(3)
    is_near = _coordinates(cells * unit, centre, 3)[2] > _EARTH * _REGION
    axes = ("east", "north", "up")[: 2 if rows @ is_near >= 0.98 * rows.sum() else 3]
    columns = _numbers(table, [f"{axis}({', '.join(pair)})" for axis in axes], pair[0])
    note = f"Columns {listed(pair)} are clustered as places on the globe"
    note += ", in radians." if in_radians else "."
    return Recoding("sphere", pair, columns, (unit, *centre.tolist())), note


def _coordinates(radians: Floats, centre: Floats, n_axes: int) -> Floats:
    latitude, turn = radians[0], radians[1] - centre[1]
    height, depth = np.sin(latitude), np.cos(latitude) * np.cos(turn)
    east, north = np.cos(latitude) * np.sin(turn), np.cos(centre[0]) * height
    north, up = north - np.sin(centre[0]) * depth, np.sin(centre[0]) * height
    up += np.cos(centre[0]) * depth
    if n_axes == 3:
        return _EARTH * np.array([east, north, up])
    # The azimuthal equidistant map. A third axis would be all but flat.
    return _EARTH * np.array([east, north]) / np.sinc(np.arccos(up.clip(-1, 1)) / np.pi)


def _transforms(
    table: Table, roles: Roles, free: Sequence[Column]
) -> Iterator[tuple[list[Recoding], str]]:
    """For each of the user's transforms its steps and a note. `free` columns have no step yet."""
    schema, groups = table.schema, defaultdict(list)
    asked = roles.by_column("transforms", schema.input_names)
    if wrong := asked.keys() - {column.name for column in free} - schema.set_aside.keys():
        raise InputError(
            f"transform names {listed(sorted(wrong))}, which is not clustered as such."
        )
    for column in free:
        if column.name in asked:
            groups[asked[column.name]].append(column)
    if kind := roles.every_transform:
        groups[kind] += _suited(kind, [column for column in free if column.name not in asked])
    for kind, columns in groups.items():
        if columns:
            note = (
                f"The transform {kind} takes {listed([c.name for c in columns])} {_EFFECTS[kind]}."
            )
            yield list(_transformed(table, kind, columns)), note
        elif kind != "none":
            raise InputError(f"transform is {kind!r}, which suits no column; name some in a dict.")


def _suited(kind: Transform, columns: list[Column]) -> list[Column]:
    """The columns that a transform of all columns is for."""
    scales = [column for column in columns if column.type == "ordered"]
    numbers = [column for column in columns if column.type in ("number", "count")]
    if kind == "top2" or (kind == "row_centre" and len(scales) >= len(numbers)):
        return scales
    if kind in ("row_centre", "row_share"):
        return [c for c in columns if c.type in ("number", "count") or len(c.values) > 2]
    if kind == "none":
        return [column for column in columns if not column.is_coded or column.values]
    return numbers or scales


def _transformed(table: Table, kind: Transform, columns: list[Column]) -> Iterator[Recoding]:
    names = tuple(column.name for column in columns)
    for column in columns:
        if kind != "none" and column.type == "category" and not column.values:
            raise InputError(
                f"{kind} needs numbers or a scale, and {quoted(column.name)} is words."
            )
    # A question on which nobody gave the highest answer still has the scale of its fellows.
    usual = Counter(column.levels for column in columns).most_common(1)[0][0]
    scales = [usual if set(c.levels) <= set(usual) else c.levels for c in columns]
    if kind in ("row_centre", "row_share"):
        if len(names) < 2 or (kind == "row_share" and (table.values(names) < 0).any()):
            raise InputError(f"{kind} needs several columns, and row_share no negative value.")
        offsets = [
            scale.index(column.levels[0]) if column.levels and not column.values else 0
            for column, scale in zip(columns, scales, strict=True)
        ]
        yield Recoding(kind, names, _numbers(table, [f"{kind}({x})" for x in names]), (*offsets,))
        return
    for column, scale in zip(columns, scales, strict=True):
        (cells,), (made,) = table.values([column.name]), _numbers(table, [f"{kind}({column.name})"])
        seen = ~np.isnan(cells)
        cells, rows = cells[seen], table.frequencies[seen]
        parameters: Sequence[float] | Floats = ()
        if kind == "none":
            made = replace(column, unit_group=column.name)
        elif kind == "top2":
            top = [
                x for x, at in zip(column.scores, column.levels, strict=True) if at in scale[-2:]
            ]
            made = Column(made.name, "category", ("no", "yes"))
            parameters = (min(top or [np.inf]) if column.levels else np.unique(cells)[-2:][0],)
        else:
            parameters = _fitted(kind, cells, rows)
        yield Recoding(kind, (column.name,), (made,), tuple(map(float, parameters)))


def _fitted(kind: str, cells: Floats, rows: Floats) -> Floats:
    if kind == "log":  # Beside zeros it is log(1 + x), in a smaller unit if 1 would flatten them.
        sizes, least = np.abs(cells), max(cells.min(), 0) / 10
        seen = sizes > 0 if sizes.any() else slice(None)
        small = np.quantile(sizes[seen], 0.1, weights=rows[seen], method="inverted_cdf")
        return np.array([min(small, 1) or 1, float(f"{least:.0e}")])
    shares = _RANKS if kind == "rank" else np.array([0.01, 0.99])
    knots = np.quantile(cells, shares, weights=rows, method="inverted_cdf")
    if kind == "winsorize":
        return knots
    knots = np.unique(knots)
    ranks = [(rows @ (cells < knot) + rows @ (cells <= knot)) / 2 / rows.sum() for knot in knots]
    return np.r_[knots, ranks]
