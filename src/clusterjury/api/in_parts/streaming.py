"""Label data a part at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

from clusterjury.api.prediction import labelled
from clusterjury.data.export import beside_input
from clusterjury.data.parts import Parts
from clusterjury.data.source import Source

LABEL_WAVE, EXPORT_WAVE = 4, 1
"""How many parts' outcomes are held at once, for each worker."""


def label_frames(
    model: Any,
    parts: Parts,
    id: list[str] | None = None,
    *,
    with_input: bool = False,
    tell: Callable[[str], object] | None = None,
) -> Iterator[pl.DataFrame]:
    """For each part its labels, after its ids or all its columns. `tell` hears of oddities."""
    task = partial(_label_part, model, id, with_input)
    told, is_alarmed, wave = set[str](), False, EXPORT_WAVE if with_input else LABEL_WAVE
    for frame, notes, differs in parts.stream(task, "Labelling", wave):
        is_alarmed |= differs
        for note in notes:
            kind = "".join(letter for letter in note if letter.isalpha())
            if tell and kind not in told:
                told.add(kind)
                tell(f"In one part, and perhaps in others: {note}")
        yield frame
    if tell and is_alarmed:  # A part of sorted data differs even where the whole does not.
        for alarm in labelled(model, parts.sample(0)[0]).alarms:
            tell(alarm)


def _label_part(
    model: Any, id: list[str] | None, with_input: bool, source: Source
) -> tuple[pl.DataFrame, tuple[str, ...], bool]:
    found = labelled(model, source, id)
    frame = beside_input(source, found.frame) if with_input else found.with_ids
    return frame, found.notes, bool(found.alarms)
