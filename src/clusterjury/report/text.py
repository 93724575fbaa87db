"""Keep users' text as text, and write JSON that any parser reads."""

import json
import math
import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

# Control characters, line separators, direction overrides and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, most: int | None = None) -> str:
    """On one line and at most so long, with what a terminal would obey spelled out."""
    text = str(text)
    if most is not None and len(text) > most:
        text = text[: most - 1].rstrip() + "…"
    return _ACTIVE.sub(_spelled, text)


def _spelled(match: re.Match[str]) -> str:
    return " " if match[0] in "\t\n\r" else ascii(match[0])[1:-1]


def aligned(rows: Iterable[Iterable[object]]) -> str:
    """A table with its first column to the left and the others to the right. None is blank."""
    cells = [["" if cell is None else plain(cell, 80) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip_longest(*cells, fillvalue=""))
    lines = ([name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def plain_data(value: Any) -> Any:
    """As lists, dicts, strings and finite numbers. NaN and infinity become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def to_json(value: Any) -> str:
    return json.dumps(plain_data(value), indent=2, allow_nan=False)
