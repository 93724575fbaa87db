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


def is_prose(series: pl.Series) -> bool:
    """Whether a column holds free text: varied cells of six words or more on average."""
    if series.dtype != pl.String:
        return False
    texts = series.drop_nulls()
    texts = texts.filter(texts != "")
    sample = texts.gather_every(1 + len(texts) // 500)
    words = sample.str.count_matches(r"\S+").to_numpy()
    letters = sample.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]").to_numpy()
    if not len(sample) or (words + letters / 2).mean() < 6:
        return False
    distinct = sample.n_unique()
    return distinct > 4 * FEW or 2 * distinct > len(sample)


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
    if len(values) < 3 or (values != np.rint(values)).any():
        return None
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()
    unique = len(values) >= 0.9 * total
    if _CODE_NAME.fullmatch(words) and (unique or len(values) > FEW):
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
