"""Recognise columns that name or narrate rows, rather than measure them."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from clusterjury.runtime.arrays import Bools, Floats

FEW = 12
"""The most values that a scale of answers has: 0 to 10, or the months."""
FEWEST_ROWS = 3
"""A level, word or cluster of fewer rows would point at them, so it gets no name or figures."""
_MANY, _SMALL = 20, 10
"""Levels, and the rows in each."""

EMAIL_HOST = r"@[\w-]+\.[a-zA-Z][\w.-]+"
PERSONAL_FORM = "|".join(
    (
        EMAIL_HOST,
        r"\+[0-9][0-9 ()./-]{7,}|\b0[0-9](?:[ .-]?[0-9]){7,}",  # Phones.
        r"\([0-9]{2,5}\) ?[0-9]{3,4}[ -]?[0-9]{3,4}|\b[0-9]{3}[ .-][0-9]{2,3}[ .-][0-9]{4}\b",
        r"(?:^|[^0-9.])[0-9]{9,}|\b[0-9]{4}(?:[ -][0-9]{4}){2,}",  # Accounts and cards.
        r"\b[0-9]{1,3}(?:\.[0-9]{1,3}){3}\b|\b(?i:[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{24})",
        r"(?i:\b[0-9]+[a-z]? (?:[a-z]+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|blvd)\b)",
        r"(?i:(?:straße|strasse|str\.|weg) [0-9])",
    )
)
"""Addresses and numbers that belong to one person. Both `re` and polars read it."""
_PERSONAL_FORM = re.compile(PERSONAL_FORM)
_LONG_CODE = re.compile(r"[A-Za-z][-_#/]?[0-9]{5}")
_CODE = re.compile(r"[\w#/.-]*?(?<!\d)(?!(?:19|20)\d\d(?!\d))\d{4}[\w/.-]*")
_PERSON = (
    "customer|cust|client|user|member|patient|employee|emp|student|respondent|participant|person"
    "|buyer|guest|donor|owner|author|contact|doctor|physician|teacher|sales rep|kunden?|cliente"
)
_PERSONAL_NAME = re.compile(
    rf"(?:.* )?(?:(?:{_PERSON}|subject|account|card|passport) ?(?:id|no|nr|number|key|ref)"
    rf"|(?:{_PERSON}|first|last|full|given|middle|maiden|sur|fore|nick|vor|nach) ?name"
    r"|(?:e ?mail|street|home|ip) address|(?:(?:tele)?phone|mobile) (?:no|number)"
    r"|ssn|iban|mrn|apellidos?|pr[eé]nom)|name|nom|nombre"
)
_NUMBERED = re.compile(rf"(?i)(?:{_PERSON})[ _#-]?\d+")
_SHORT_CODE = re.compile(r"\w[ _#-]?\d+|\D{1,20}\d{3,}")
_CONTACT_NAME = re.compile(
    rf"{_PERSON}|id|account|login|(?:.* )?(?:e ?mail|address|(?:tele)?phone|tel|mobile|fax)"
)
"""Such a column may also hold a few plain answers, such as "new" or "weekly"."""

_CODE_NAME = re.compile(
    r"(?:.* )?(?:id|uuid|guid|zip|zip ?code|post(?:al)? ?code|phone(?: number)?|ssn)|id .*"
    r"|(?:user|customer|cust|case|row|record|resp|respondent|subject|patient|order|item)id"
)
_SERIAL_NAME = re.compile(
    r"index|row|rownames|key|no|nr|case|respondent|subject|unnamed 0|index level 0|"
)
_NUMBERED_NAME = re.compile(r".* (?:no|nr|number|code|key)")
_BY_NAME = "its name marks it as an identifier"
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
    if len(values) < 3 or (values != np.rint(values)).any():
        return None
    unique, words = len(values) >= 0.9 * total, name_words(name)
    if is_personal(name) or (values[0] >= 1e6 and _CONTACT_NAME.fullmatch(words)):
        return _BY_NAME
    if len(values) <= FEW and not unique:
        return None
    if _CODE_NAME.fullmatch(words):
        return _BY_NAME
    same_width = values[0] >= 1000 and len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    serial = _SERIAL_NAME.fullmatch(words) or (same_width and _NUMBERED_NAME.fullmatch(words))
    if unique and serial:
        return _BY_NAME
    # Measurements that filled a range so densely would often tie.
    if len(values) >= 20 and len(values) >= 0.9 * (values[-1] - values[0] + 1):
        from_start = values[0] in (0, 1)
        if unique or (from_start and _one_for_each_row(len(values), total, distinct_rows)):
            return "it numbers the rows"
    return None


def name_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[-200:])).strip().lower()


def is_personal(name: str) -> bool:
    """Whether a column's name alone says that its values stand for people."""
    return bool(_PERSONAL_NAME.fullmatch(name_words(name)))


def has_personal_form(text: str) -> bool:
    return not text.isalpha() and bool(_PERSONAL_FORM.search(text))


def _mostly(test: Callable[[str], object], levels: Sequence[str]) -> bool:
    return sum(bool(test(level[:200])) for level in levels) > 0.8 * len(levels)


def _could_be_a_person(level: str) -> bool:
    return bool(_SHORT_CODE.fullmatch(level)) or (" " in level and level.istitle())


def are_many(rows: Floats) -> bool:
    """Whether rows spread over many levels. A long tail behind a few large ones does not count."""
    shares = rows[rows > 0] / rows.sum()
    return bool(-shares @ np.log(shares) > np.log(_MANY))


def level_reason(name: str, levels: Sequence[str], rows: Floats) -> str | None:
    """Why these levels, with so many rows in each, are identifiers although they repeat."""
    if len(levels) < 3:
        return None
    words, several = name_words(name), len(levels) > FEW
    if is_personal(name) or (several and _CODE_NAME.fullmatch(words)):
        return _BY_NAME
    if several and _CONTACT_NAME.fullmatch(words):
        return _BY_NAME
    if _mostly(has_personal_form, levels):
        return "it holds addresses, or phone or account numbers"
    if several and are_many(rows) and _mostly(_CODE.fullmatch, levels):
        return "it holds codes that look like identifiers"
    return None


def could_name_people(name: str, levels: Sequence[str], rows: Floats) -> bool:
    """Whether a column that may well be a category could also be a list of people."""
    if _mostly(_NUMBERED.fullmatch, levels):
        return True
    if len(levels) > _MANY and are_many(rows):
        return rows.sum() < _SMALL * len(levels) or _mostly(_could_be_a_person, levels)
    return bool(_CONTACT_NAME.fullmatch(name_words(name))) and _mostly(_could_be_a_person, levels)


def are_private(levels: Sequence[str], rows: Floats) -> Bools:
    """Which levels point at a person, in whatever column they stand."""
    by_form = [has_personal_form(level) or bool(_LONG_CODE.search(level)) for level in levels]
    return (rows < FEWEST_ROWS) | np.array(by_form, bool)


def withheld_name(number: int) -> str:
    return f"(withheld {number})"
