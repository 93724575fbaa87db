"""Numbers as people write them: 1,234.5 and 1.234,5, with currency, percent signs or a unit."""

import re
from collections.abc import Callable
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import polars as pl

from clusterjury.data.cells import all_match
from clusterjury.runtime.arrays import Floats

# Two Windows code pages store Ł and £ as the same byte, so a file may not show which it means.
_CURRENCY = r"(?:\b(?:US|R|A|C|NZ|HK))?\p{Sc}|Ł\B"
_CURRENCY += r"|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK)\b"
_SIGNS = f"{_CURRENCY}|%"
_NIL = rf"^\s*(?:(?:{_CURRENCY})\s*[-\u2013\u2014]|[-\u2013\u2014]\s*(?:{_CURRENCY}))\s*$"
"""Zero, as accountants write it."""
MULTIPLES = frozenset({"%", "k", "K", "M", "B", "bn", "mn", "Mio", "Mio."})
"""Without one of these, the same digits are another number."""
_MEASURE = (
    r"^[-+(\p{Sc}\s]*\d[\d.,\s]*?\s?((?i:[kmb]|bn|mn|mio|[kmc]?[gml]|lbs?|oz|t|ft|in|mi|[kmgt]b"
    r"|h|hrs?|min|m?s|sec|(?:day|week|month|year|hour)s?|°[cf]))?\)?\s*$"
)
_UNIT = r"\d\s?([\p{L}°][\p{L}°/²³]{0,6}\.?)$"
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    group, point = rf"[{_OTHER[mark]}'\u2019\s]", re.escape(mark)
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    return rf"^[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def _bare(texts: pl.Series, unit: str) -> pl.Series:
    """Without currency or unit, and with any minus in front."""
    bare = pl.first().str.replace(_NIL, "0").str.strip_chars()
    bare = bare.str.strip_prefix("'").str.strip_suffix(unit)
    bare = bare.str.normalize("NFKC")
    bare = bare.str.replace_all(rf"\s*(?:{_SIGNS})\s*", "").str.strip_chars()
    bare = bare.str.replace("[\u2212\u2013]", "-").str.replace(r"^\((.+)\)$|^(.*\d)-$", "-$1$2")
    return texts.to_frame().select(bare).to_series()


def _read(bare: pl.Series, mark: str) -> Floats:
    digits = pl.first().str.replace_all(rf"[{_OTHER[mark]}'\u2019\s]", "").str.replace(",", ".")
    number = pl.when(pl.first().str.contains(_pattern(mark))).then(digits)
    return bare.to_frame().select(number.cast(pl.Float64, strict=False)).to_series().to_numpy()


def parse_numbers(texts: pl.Series, mark: str = ".", unit: str = "") -> Floats:
    """NaN where a text is no number. `mark` settles only the texts that read both ways."""
    numbers = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
    rest = np.flatnonzero(np.isnan(numbers)) if mark == "." else np.flatnonzero(~np.isinf(numbers))
    if len(rest):
        bare = _bare(texts.gather(rest), unit)
        preferred = _read(bare, mark)
        numbers[rest] = np.where(np.isnan(preferred), _read(bare, _OTHER[mark]), preferred)
    return numbers


def units_in(texts: pl.Series) -> list[str]:
    """The currency and percent signs that occur, or else the one unit that most texts end in."""
    signs = texts.str.extract(f"({_SIGNS})").drop_nulls().unique(maintain_order=True)
    if len(signs):
        return signs.to_list()
    units = texts.str.strip_chars().str.extract(_UNIT).drop_nulls()
    return [units[0]] if 2 * len(units) > len(texts) and units.n_unique() == 1 else []


def mixed_measures(texts: pl.Series) -> list[str]:
    """The units, with "" for none, if all texts are amounts and they are not in one unit."""
    if not texts.str.contains(_MEASURE).all():
        return []
    found = texts.str.extract(_MEASURE).fill_null("").str.replace(r"(..)s$", "$1")
    units = found.unique(maintain_order=True).to_list()
    return units if len(units) > 1 else []


def clashing_units(texts: pl.Series, unit: str) -> list[str]:
    """Of numbers other than zero: two units, with "" for none, if they are not all in `unit`.

    A currency may stand on some cells only, as it does at the top of a ledger.
    """
    signs = texts.str.extract(f"({_SIGNS})").drop_nulls().unique(maintain_order=True).to_list()
    if foreign := [sign for sign in signs if sign != unit and (unit or sign == "%")]:
        return [unit, foreign[0]]
    if not unit or (unit != "%" and pl.Series([unit]).str.contains(_CURRENCY)[0]):
        return []
    marked = texts.str.normalize("NFKC").str.contains(normalize("NFKC", unit), literal=True)
    return [] if marked.all() or not (marked.any() or unit in MULTIPLES) else [unit, ""]


def evident_mark(texts: pl.Series, unit: str = "") -> str | None:
    """The decimal mark under which more of the texts are numbers."""
    bare = _bare(texts, unit)
    points, commas = (bare.str.contains(_pattern(mark)).sum() for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def decimal_mark(texts: pl.Series, unit: str, table_mark: Callable[[], str | None]) -> str:
    """The decimal mark of a column, or "" if nothing shows it. Other columns break a tie."""
    if mark := evident_mark(texts, unit):
        return mark
    bare = _bare(texts, unit)
    # Whoever writes 1.250 with its last zero would write 950 as 950.000, were that a fraction.
    if bare.str.contains(r"^-?\d{3}$").any():
        for separator in ".,":
            if bare.str.contains(rf"[{separator}]\d\d0$").any():
                return _OTHER[separator]
    return table_mark() or ""


def may_group_by_points(texts: pl.Series) -> bool:
    """Whether the point in plain numbers such as 3.750 could separate thousands."""
    return all_match(texts, r"-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})") and bool(
        texts.str.contains(".", literal=True).any()
    )


def read_both_ways(texts: pl.Series, unit: str) -> pl.Series:
    """The texts, such as 1.010, whose value depends on the decimal mark."""
    return texts.filter(_bare(texts, unit).str.contains(r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"))


def are_padded(texts: pl.Series) -> bool:
    """Whether these are codes such as 0042 or +4930123456, whose start a number would lose."""
    padded = r"^(?:0[0-9]{3,}|\+[0-9]{9,})$"
    return all_match(texts, r"\+?[0-9]+") and bool(texts.str.contains(padded).any())


@lru_cache(64)
def number_texts(values: tuple[float, ...]) -> tuple[str, ...]:
    """Short names for distinct numbers."""
    short = tuple(f"{value + 0.0:.{15 if value % 1 == 0 else 7}g}" for value in values)
    return short if len(set(short)) == len(short) else tuple(map(repr, values))
