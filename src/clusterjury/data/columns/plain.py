"""Turn the columns of text that spell plain numbers into numbers, all in one go."""

import re
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from clusterjury.data.cells import NUMBER_BLANKS, is_among
from clusterjury.data.columns import numerals
from clusterjury.data.source import Source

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
            numerals.are_padded(cells) or numerals.may_group_by_points(cells)
        ):
            columns[position] = numbers
    return replace(source, content=pl.DataFrame(columns), written=source.written or source)


def _may_be_plain(cell: str | None) -> bool:
    return cell is None or bool(_PLAIN.fullmatch(cell)) or cell.lower() in NUMBER_BLANKS
