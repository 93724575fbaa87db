"""From the text of options to the values of keyword arguments."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from clusterjury.runtime.errors import InputError

_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:-|:|\.\.)\s*(\d{1,9})\s*")
_LIST = re.compile(r"\s*\d{1,9}\s*(?:,\s*\d{1,9}\s*)*")


def keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """Shared options as the arguments of a command's function."""
    parsers: dict[str, Callable[[Any], Any]] = {
        "k": ks,
        "types": partial(by_column, option="--types"),
        "missing": partial(by_column, option="--missing"),
        "transform": partial(by_column, option="--transform"),
        "column_weights": weights_by_column,
    }
    return {name: parsers[name](x) if name in parsers else x for name, x in given.items()}


def ks(text: str | None, option: str = "-k") -> int | range | list[int] | None:
    """3, a range with both ends (2-6 or 2:6), a list (2,4,8) or auto."""
    if text is None or text == "auto":
        return None
    if ends := _RANGE.fullmatch(text):
        return range(int(ends[1]), int(ends[2]) + 1)
    if not _LIST.fullmatch(text):
        raise InputError(f"{option} is {text!r}; give a number such as 3, or a range such as 2-6.")
    return [int(part) for part in text.split(",")] if "," in text else int(text)


def names(given: list[str] | None) -> list[str] | None:
    """From an option that may be repeated, or list its values with commas."""
    return [part for text in given for part in split(text)] if given else None


def split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def by_column(given: list[str] | None, option: str) -> dict[str, Any] | list[str] | str | None:
    """VALUES for every column, or COLUMN=VALUES, repeated or as in a=1,2,b=3."""
    if not given:
        return None
    if not any("=" in text for text in given):
        return _one_or_all(names(given) or [])
    values: dict[str, list[str]] = {}
    for text in given:
        name, equals, rest = text.partition("=")
        if not equals:
            raise InputError(
                f"{option} {text!r} names no column, while others do. Write each as COLUMN=VALUE."
            )
        for index, part in enumerate(split(rest) or [""]):
            # A level such as "<=50" holds an equals sign, and starts no new column.
            if index and (start := re.fullmatch(r"(.*[^<>=])=(.*)", part)):
                name, part = start.groups()
            values.setdefault(name.strip(), []).append(part)
    return {name: _one_or_all(each) for name, each in values.items()}


def _one_or_all(values: list[str]) -> list[str] | str:
    return values[0] if len(values) == 1 else values


def weights_by_column(given: list[str] | None) -> dict[str, float] | None:
    parsed: Any = by_column(given, "--column-weights")
    try:
        return None if parsed is None else {name: float(text) for name, text in parsed.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError("--column-weights takes COLUMN=NUMBER, such as income=2.") from None
