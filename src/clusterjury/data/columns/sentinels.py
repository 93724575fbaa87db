"""Find the codes, such as -999, that stand for no value."""

import re
from datetime import date, timedelta
from functools import lru_cache

import numpy as np

from clusterjury.data.identifiers import FEW, FEWEST_ROWS
from clusterjury.data.schema import Column
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats

_NUMBER = re.compile(r"-?(?:9*[89]|9+[67]|8{2,}|7{2,})(?:\.9+)?|-(?:[1-7]|999\.25|32768)|65535")
_DATE = re.compile(r"(?:0001|1753|1800|1900|1970)-01-01|1899-12-3[01]|(?:[29]9|20)99-12-31")


def sentinels(table: Table, frequencies: Floats) -> dict[str, tuple[str, ...]]:
    """By column, the codes that lie far from its other values."""
    schema, found = table.schema, {}
    ends = [*zip(schema.numeric, table.extremes.T.tolist(), strict=True)]
    ends += [(c, [c.values[0], c.values[-1]]) for c in schema.coded if len(c.values) > 2]
    for column, (low, high) in ends:
        is_date = column.type == "date"
        # On a scale that runs up to 9, or down to -1, the levels alone show that it is no code.
        if not (_code(low, is_date) or _code(high, is_date)) or high - low < len(column.values):
            continue
        (cells,) = table.values([column.name])
        seen = (frequencies > 0) & ~np.isnan(cells)
        values, place = np.unique(cells[seen], return_inverse=True)
        if codes := _far_codes(column, values, np.bincount(place, frequencies[seen])):
            found[column.name] = codes
    return found


@lru_cache(1024)
def _code(value: float, is_date: bool) -> str:
    """As it would be listed in `missing`, or "" if it has not the look of a code."""
    if is_date and not -719_162 <= value < 2_932_897:
        return ""
    text = f"{value:.{7 if value % 1 else 15}g}"
    text = str(date(1970, 1, 1) + timedelta(value // 1)) if is_date else text
    return text if (_DATE if is_date else _NUMBER).fullmatch(text) else ""


def _far_codes(column: Column, values: Floats, rows: Floats) -> tuple[str, ...]:
    is_date, start, stop = column.type == "date", 0, len(values)
    while start < stop and values[start] <= 0 and _code(values[start], is_date):
        start += 1
    while start < stop and values[stop - 1] > 0 and _code(values[stop - 1], is_date):
        stop -= 1
    if len(others := values[start:stop]) < 2:
        return ()
    low, high, step = others[0], others[-1], np.median(np.diff(others))
    # A list of prices such as 19, 49 and 99 has wide gaps too.
    is_scale = step == 1 and high - low < FEW
    are_prices = not is_scale and (len(others) <= FEW or np.mean(others // 1 % 10 == 9) > 0.5)

    def is_far(value: float, count: float) -> bool:
        gap = max(value - high, low - value)
        if is_date:
            return gap > high - low
        if abs(value) < 100 and count < FEWEST_ROWS and not is_scale:  # It could be chance.
            return False
        if value < 0 <= low:
            return gap > 3 * step or value <= -99 or (is_scale and gap > 1 and -high not in values)
        if 0 < value < 10:
            return is_scale and high <= 5 and len(others) > high - low and 9 in values
        return gap > (high - low) * (10 if are_prices else 1) and abs(value) > 1.5 * abs(high)

    codes = []
    for at in (*reversed(range(start)), *range(stop, len(values))):
        if is_far(values[at], rows[at]):
            codes.append(values[at])
        else:
            low, high = min(low, values[at]), max(high, values[at])
    return tuple(_code(value, is_date) for value in sorted(codes))
