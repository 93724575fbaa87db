"""Read numbers and dates as people write them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import polars as pl

from clusterjury.data.cells import all_match, as_floats, quoted, spellings
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError

# Numbers as people write them: 1,234.5 and 1.234,5, with currency, percent signs or a unit.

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


# Dates and times, as days since 1970.

_DAY = 86_400
_CLOCK = (
    r"(?i)(?:^|T|,?\s+)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:Z|UTC|GMT|(?<sign>[+-])(?<zone>\d\d):?(?<part>\d\d)?)?$"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHAPE = (
    rf"(?i)^\s*(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}-\d\d\s*$|\d\d?:\d\d"
    rf"|\d\d?\W+{_MONTH}\W+\d\d|(?:[a-z]+day,? )?{_MONTH}\W+\d)"
)
_PLAIN = (
    *("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
    *("%b %Y", "%B %Y", "%A %B %d %Y"),
)
_BY_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_AHEAD = 20
"""A date up to so many years ahead is as likely as one a century before it."""
CLOCK = "clock"
"""The notation of times of day."""
_TIME = r"(?i)^\s*([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.[0-9]+)?)?\s*(?:([ap])\.?m\.?)?\s*$"


def look_like_dates(texts: pl.Series) -> bool:
    return bool(len(texts)) and 2 * texts.head(200).str.contains(_SHAPE).sum() > min(
        len(texts), 200
    )


def clock_hours(series: pl.Series) -> pl.Series:
    """With times of day, such as 13:45 or 1:45 pm, written as hours. Other texts stay."""
    texts = series.cast(pl.String)
    parts = texts.str.extract_groups(_TIME).struct.unnest()
    hour, minute, second = (part.cast(pl.Float64) for part in parts.get_columns()[:3])
    half = parts.to_series(3).str.to_lowercase()
    hour = (hour % 12 + 12 * (half == "p").cast(pl.Int8)).fill_null(hour)
    return (hour + minute / 60 + second.fill_null(0) / 3600).cast(pl.String).fill_null(texts)


def temporal_days(series: pl.Series) -> Floats:
    """A column of dates, moments, times of day or durations, in days."""
    if series.dtype == pl.Date:
        return as_floats(series.to_physical())
    per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(series.dtype, "time_unit", "ns")]
    return as_floats(series.to_physical()) / per_second / _DAY


def parse_dates(texts: pl.Series, notation: str, first_year: int = 1969) -> Floats:
    """NaN where a text is no date. `notation` is an order such as "dmy", "" for none, or a format.

    Years of two digits lie in the hundred years from `first_year`.
    """
    texts = texts.str.strip_chars()
    if "%" in notation:
        days = np.array([_days(text, (notation,), first_year) for text in texts])
        return np.where(np.isnan(days), parse_dates(texts, "", first_year), days)
    formats = _PLAIN + _BY_ORDER.get(notation, ())
    dates, place = spellings(texts.str.replace(_CLOCK, ""))
    spaced = (re.sub(r"\W+", " ", date).strip() if date else None for date in dates)
    days = np.array([0 if date is None else _days(date, formats, first_year) for date in spaced])
    clock = texts.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, zone, part = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone", "part")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = pl.when(pl.col("sign") == "-").then(-60).otherwise(60) * (60 * zone + part)
    seconds = clock.select(3600 * hour + 60 * minute + second - offset).to_series().to_numpy()
    return np.where((texts == "").to_numpy(), np.nan, (days[place] * _DAY + seconds) / _DAY)


def _days(text: str, formats: tuple[str, ...], first_year: int) -> float:
    for form in formats if len(text) < 64 else ():
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, form)
            if "%y" in form:
                moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _DAY
    return np.nan


def _years(days: Floats) -> Ints:
    return np.floor(days).astype(int).astype("M8[D]").astype("M8[Y]").astype(int) + 1970


def _n_days_of_month(days: Floats) -> int:
    dates = np.floor(days).astype(int).astype("M8[D]")
    return len(np.unique(dates - dates.astype("M8[M]")))


def order_of(name: str, texts: pl.Series) -> tuple[str, Floats]:
    """The order under which most texts are dates, and the days. A tie that matters is refused."""
    if not np.isnan(days := parse_dates(texts, "")).any():
        return "", days
    is_short = texts.str.contains(r"^\s*\d\d\W\d\d?\W\d\d?(?:\D|$)").any()
    orders = ("dmy", "mdy", "ymd") if is_short else ("dmy", "mdy")
    readings = {order: parse_dates(texts, order) for order in orders}
    fewest = min(np.isnan(days).sum() for days in readings.values())
    tied = {order: days for order, days in readings.items() if np.isnan(days).sum() == fewest}
    first, *others = tied.values()
    differing = np.flatnonzero(sum((np.abs(first - days) > 0 for days in others), 0 * first) > 0)
    if len(differing):
        example = texts[int(differing[0])].strip()
        known = ~np.isnan(sum(tied.values()))
        likely = _likely({order: days[known] for order, days in tied.items()}, example[:3])
        if len(likely) > 1:
            raise InputError(
                f"Column {quoted(name)} has dates like {quoted(example)}, which can be read in "
                f"several orders. Give it the type {' or '.join(tied)} in types."
            )
        return likely[0], tied[likely[0]]
    return next(iter(tied.items()))


def _likely(readings: dict[str, Floats], start: str) -> list[str]:
    """Of orders that all give dates, those that remain in doubt. `start` shows the separator."""
    orders = list(readings)
    if "." in start and "dmy" in orders and "mdy" in orders:  # With points, the month is second.
        orders.remove("mdy")
    if "ymd" not in orders or not len(readings["ymd"]):
        return orders
    ours, theirs = readings["ymd"], readings[orders[0]]
    # Many dates fall on most days of the month, and in fewer years.
    days, rival = _n_days_of_month(ours), _n_days_of_month(theirs)
    if max(days, rival) > 20 and max(days, rival) > 2 * min(days, rival):
        return ["ymd"] if days > rival else orders[:-1]
    is_usual = (
        "-" not in start and np.ptp(theirs) <= np.ptp(ours) and (_years(theirs) != 2001).any()
    )
    return orders[:-1] if is_usual else orders


def first_year_of(name: str, texts: pl.Series, notation: str, days: Floats) -> int:
    """Where the hundred years start in which a column's years of two digits lie.

    They are in the past, unless they run on from it without a break.
    """
    now = datetime.now(UTC).year
    is_short = np.zeros(len(texts), bool)
    if not texts.str.contains(r"^\s*\d{4}-|[-/. ]\d{4}(?:\s|$)").all():
        is_short = np.abs(days - parse_dates(texts, notation, 1869)) > 0
    if not is_short.any():
        return now - 99 + _AHEAD
    years = np.unique(now - (now - _years(days[is_short])) % 100)
    if years[0] <= now - 100 + _AHEAD:
        gaps = np.diff(years, append=years[0] + 100)
        widest = int(gaps.argmax())
        has_anchor = ((years >= now - 55) & (years < 2000)).any()
        if not has_anchor or gaps[widest] < 10:
            raise InputError(
                f"Column {quoted(name)} has years of two digits, which could be {years[0]} or "
                f"{years[0] + 100}. Give the earliest possible year in types, as in "
                f"{notation or 'date'}:{years[0]}."
            )
        if widest < len(years) - 1:
            years = np.r_[years[widest + 1 :], years[: widest + 1] + 100]
    centred = (years[0] + years[-1]) // 2 - 49
    return int(np.clip(max(centred, now - 99), years[-1] - 99, years[0]))
