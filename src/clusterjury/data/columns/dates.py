"""Dates and times, as days since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl

from clusterjury.data.cells import as_floats, spellings
from clusterjury.runtime.arrays import Floats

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
_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}


def look_like_dates(texts: pl.Series) -> bool:
    return bool(len(texts)) and 2 * texts.head(200).str.contains(_SHAPE).sum() > min(
        len(texts), 200
    )


def temporal_days(series: pl.Series) -> Floats:
    """A column of dates, moments, times of day or durations, in days."""
    if series.dtype == pl.Date:
        return as_floats(series.to_physical())
    per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(series.dtype, "time_unit", "ns")]
    return as_floats(series.to_physical()) / per_second / _DAY


def parse_dates(texts: pl.Series, notation: str) -> Floats:
    """NaN where a text is no date. `notation` is "dmy", "mdy", "" for neither, or a format."""
    texts = texts.str.strip_chars()
    if "%" in notation:
        days = np.array([_days(text, (notation,)) for text in texts])
        return np.where(np.isnan(days), parse_dates(texts, ""), days)
    formats = _PLAIN + _BY_ORDER.get(notation, ())
    dates, place = spellings(texts.str.replace(_CLOCK, ""))
    days = np.array(
        [_days(re.sub(r"\W+", " ", date).strip(), formats) if date else 0 for date in dates]
    )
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


def _days(text: str, formats: tuple[str, ...]) -> float:
    for form in formats if len(text) < 64 else ():
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, form)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _DAY
    return np.nan
