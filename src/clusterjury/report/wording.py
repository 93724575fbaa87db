"""Verdicts, figures and lists in plain words."""

from collections.abc import Iterable
from typing import Any

from clusterjury.report.text import plain

Summary = dict[str, Any]

UNITS = {"text": "document", "graph": "node"}


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def percent(share: float | None) -> str:
    """Never rounded to none or all."""
    if share is None:
        return "-"
    if 0 < share < 0.005:
        return f"{share:.1%}" if share >= 0.001 else "<0.1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def joined(texts: Iterable[object], most: int = 8) -> str:
    texts = list(texts)
    shown = ", ".join(plain(text, 80) for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def headline(summary: Summary) -> str:
    """The verdict is about the data, so it stands beside a k that the user chose."""
    k, verdict = summary["k"], summary["verdict"]
    if verdict == "too_little_data":
        return "Too little data to tell" + (f"; cut into {k} segments" if k > 1 else "")
    if verdict == "none":
        return "No clusters" + (
            f"; {k} segments of one population" if k > 1 else ": one population"
        )
    if k == 1:
        return f"One group as asked, but the data has {verdict} clusters"
    return f"{k} {verdict} clusters"
