"""Recognise columns that name or narrate rows, rather than measure them."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from clusterjury.runtime.arrays import Floats

FEW = 12
"""The most values that a scale of answers has: 0 to 10, or the months."""

_CODE_NAME = re.compile(
    r"(?:.* )?(?:id|uuid|guid|zip|zip ?code|post(?:al)? ?code|phone(?: number)?|ssn)|id .*"
    r"|(?:user|customer|cust|case|row|record|resp|respondent|subject|patient|order|item)id"
)
_SERIAL_NAME = re.compile(
    r"index|row|rownames|key|no|nr|case|respondent|subject|unnamed 0|index level 0|"
)
_NUMBERED_NAME = re.compile(r".* (?:no|nr|number|code|key)")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]")
"""Thai, Japanese and Chinese."""


def is_prose(series: pl.Series) -> bool:
    """Whether a column holds free text: varied cells of six words or more on average."""
    if series.dtype != pl.String:
        return False
    sample = _spread_sample(series)
    if len(sample) < 100 < len(series):  # It may be mostly gaps.
        sample = _spread_sample(series.filter(series != ""))
    joined = " ".join(sample)
    unspaced = 0 if joined.isascii() else len(_UNSPACED.findall(joined))
    if not sample or len(joined.split()) + unspaced / 2 < 6 * len(sample):
        return False
    distinct = len(set(sample))
    return distinct > 4 * FEW or 2 * distinct > len(sample)


def _spread_sample(series: pl.Series) -> list[str]:
    texts = series.gather_every(1 + len(series) // 500).to_list()
    return [text[:5000] for text in texts if text]


def are_identifying(n_values: int, total: float, distinct_rows: Callable[[], float]) -> bool:
    """Whether so many categories in `total` rows leave too few rows in each to learn from."""
    if n_values <= FEW:
        return n_values >= 5 and n_values >= total
    return 2 * n_values >= total or _one_for_each_row(n_values, total, distinct_rows)


def _one_for_each_row(n_values: int, total: float, distinct_rows: Callable[[], float]) -> bool:
    """Repeated rows repeat their ids too."""
    return 10 * n_values >= total and n_values >= 0.9 * distinct_rows()


def identifier_reason(
    name: str, values: Floats, total: float, distinct_rows: Callable[[], float]
) -> str | None:
    """Why these distinct numbers, ascending, are no measurement. Being distinct is not enough."""
    unique = len(values) >= 0.9 * total
    if len(values) < 3 or (len(values) <= FEW and not unique) or (values != np.rint(values)).any():
        return None
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()
    if _CODE_NAME.fullmatch(words):
        return "its name marks it as an identifier"
    same_width = values[0] >= 1000 and len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    serial = _SERIAL_NAME.fullmatch(words) or (same_width and _NUMBERED_NAME.fullmatch(words))
    if unique and serial:
        return "its name marks it as an identifier"
    # Measurements that filled a range so densely would often tie.
    if len(values) >= 20 and len(values) >= 0.9 * (values[-1] - values[0] + 1):
        from_start = values[0] in (0, 1)
        if unique or (from_start and _one_for_each_row(len(values), total, distinct_rows)):
            return "it numbers the rows"
    return None
