"""Bring the records of an earlier format up to date, as JSON and before any class sees them."""

import re
from collections.abc import Callable
from typing import Any

Entry = dict[str, Any]
"""A record as `model.json` has it: its "type" and its "fields"."""


def _of_type(entries: list[Entry], tag: str) -> list[dict[str, Any]]:
    return [entry["fields"] for entry in entries if entry["type"] == tag]


def _name_the_caps(entries: list[Entry]) -> None:
    """Format 1 called every error of a numeric target plain, though each was capped."""
    plain, is_capped = "mean absolute error", False
    for guarantee in _of_type(entries, "guarantee"):
        if cap := re.search(r"No error counts for more than (\S+)\.$", guarantee["assumptions"]):
            named = f"{plain} (each error capped at {cap[1]})"
            guarantee["measure"], is_capped = guarantee["measure"].replace(plain, named, 1), True
    for record in _of_type(entries, "clustering"):
        if (said := f"rows the {plain} is") in record["reason"]:
            is_capped = True
            record["reason"] = record["reason"].replace(said, f"rows the capped {plain} is")
    for column in _of_type(entries, "column_bound"):
        column["measure"] = f"capped {plain}" if is_capped else "error rate"
    for candidate in _of_type(entries, "candidate") if is_capped else ():
        scores = candidate["scores"]["dict"]
        if "target error" in scores:
            scores["capped target error"] = scores.pop("target error")


def _name_the_predictors(entries: list[Entry]) -> None:
    """Format 1 did not say that the bound of a co-clustering is not about its grid."""
    renamed = {
        "on new pairs": "of predict() on new pairs",
        "of a new observation in nats": "in nats of predict_proba() on a new observation",
        "of a pair's weight": "of predict() on a pair's weight",
    }
    for guarantee in _of_type(entries, "guarantee"):
        for old, new in renamed.items():
            guarantee["measure"] = re.sub(f"{old}$", new, guarantee["measure"])


MIGRATIONS: dict[int, tuple[Callable[[list[Entry]], None], ...]] = {
    1: (_name_the_caps, _name_the_predictors),
}
"""By format, the changes that lead to the next one."""
