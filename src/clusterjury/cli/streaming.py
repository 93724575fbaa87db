"""`clusterjury predict` on data that comes in parts."""

from functools import partial
from pathlib import Path
from typing import Any

from clusterjury.api.in_parts.streaming import label_frames
from clusterjury.cli import output
from clusterjury.data.export import csv_text, write_frames
from clusterjury.data.parts import Parts
from clusterjury.runtime.errors import InputError


def predict_parts(
    model: Any,
    parts: Parts,
    id: list[str] | None,
    labels: list[Path],
    exported: list[Path],
    *,
    as_json: bool,
) -> None:
    if as_json:
        raise InputError("The data is too large for --json; use --out labels.jsonl.")
    frames = partial(label_frames, model, parts, id, tell=output.tell)
    writers = {path: partial(write_frames, frames()) for path in labels}
    writers |= {path: partial(write_frames, frames(with_input=True)) for path in exported}
    output.write_all(writers)
    output.tell(*(f"Wrote {path}" for path in writers))
    if not writers:
        for index, frame in enumerate(frames()):
            output.emit_csv(csv_text(frame, header=index == 0))
