"""Verdicts, figures and lists in plain words."""

import re
from collections.abc import Iterable
from typing import Any

from clusterjury.data.cells import abridged, listed, quoted
from clusterjury.report.text import plain

Summary = dict[str, Any]

UNITS = {"text": "document", "graph": "node"}
UNUSABLE, OUTLIERS = "Rows with no usable value", "Outliers"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def percent(share: float | None) -> str:
    """Never rounded to none or all."""
    if share is None:
        return "-"
    if 0 < share <= 0.005:
        return f"{share:.1%}" if share >= 0.001 else "<0.1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def number(value: float | None, decimals: int | None = None) -> str:
    if value is None or value != value:
        return "-"
    if decimals is None and abs(value) < 1000:
        return f"{value:z.3g}"
    return f"{value:z,.{decimals or 0}f}"


def joined(texts: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    return abridged(list(texts), most, lambda text: plain(text, 160), separator)


def set_aside_notes(reasons: dict[str, str]) -> list[str]:
    notes = [f"Column {quoted(name)} is left out: {why}." for name, why in reasons.items()]
    if len(notes) > 21:
        notes[20:] = [f"So are {len(notes) - 20:,} more columns: {listed(list(reasons)[20:])}."]
    return notes


def unusable_notes(count: int) -> list[str]:
    return [f"{UNUSABLE} have the label -1 ({count:,} of them)."] if count else []


def outlier_note(rows: list[int], *, apart: bool) -> str:
    fate = "have the label -1" if apart else "go to the cluster that suits them best"
    return (
        f"{OUTLIERS}: {counted(len(rows), 'row')} far from all others "
        f"({joined(row + 1 for row in rows)}, counting from 1). "
        f"Such rows shape no cluster, and {fate}."
    )


def headline(verdict: str, k: int, origin: str = "chosen", chosen_k: int = 0) -> str:
    """The verdict is about the data, so it stands apart from a k that the user picked.

    `origin` is "chosen" by the search, "asked" of it, or another "view" than its own.
    """
    if verdict == "too_little_data":
        return "Too little data to tell" + (f"; cut into {k} segments" if k > 1 else "")
    if verdict == "none":
        return "No clusters" + (
            f": {k} segments of one population" if k > 1 else ": one population"
        )
    if origin == "view" and chosen_k > 1:
        return f"{counted(k, 'group')}, as a view of {chosen_k} {verdict} clusters"
    if origin != "chosen" or k == 1:
        return f"{counted(k, 'cluster')} as asked; the data has {verdict} groups"
    return f"{k} {verdict} clusters"


def of_segments(sentence: str) -> str:
    """A sentence of the evidence, for cuts through one population. More rows may not fix those."""
    sentence = re.sub(
        r"Do not build on (.*) without more data",
        r"Another sample would move the borders of \1",
        sentence,
    )
    return re.sub(r"\bcluster(?=s?\b)", "segment", sentence).replace("Cluster", "Segment")


def close_call(chance_of_clusters: float | None) -> str:
    return (
        ", but it is a close call"
        if chance_of_clusters and 0.25 < chance_of_clusters < 0.75
        else ""
    )


MEANINGS = {
    "separated": "The groups have gaps between them.",
    "overlapping": "The groups explain the data better than one population does, but they shade "
    "into each other or do not all come back in reruns, so some rows could go either way.",
    "none": "Nothing shows more than one population. It can still be cut into segments, but their "
    "borders are a convenience and not a finding.",
    "too_little_data": "There are too few rows to tell clusters from chance.",
}
