"""Write a table that arrives a part at a time."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from clusterjury.data.export import inert
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike, replacing


def write_frames(frames: Iterable[pl.DataFrame], path: PathLike) -> None:
    """Write CSV, TSV, Parquet or JSON lines, by the extension. Columns go as in the first frame."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".jsonl"):
        raise InputError(
            f"Cannot write so many rows to {str(path)!r}; "
            "end its name in .csv, .tsv, .parquet or .jsonl."
        )
    with replacing(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(frames, scratch)
            return
        with scratch.open("wb") as file:
            names: list[str] = []
            for frame in frames:
                is_first, names = not names, names or frame.columns
                if suffix == ".jsonl":
                    frame.write_ndjson(file)
                else:
                    separator = "\t" if suffix == ".tsv" else ","
                    inert(frame[names]).write_csv(
                        file, include_header=is_first, separator=separator
                    )


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Through a file for each frame, since the columns' types are known only at the end."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        scans = []
        for index, frame in enumerate(frames):
            frame.write_parquet(piece := Path(folder, f"{index}.parquet"), compression="lz4")
            scans.append(pl.scan_parquet(piece, glob=False))
        pl.concat(scans, how="diagonal_relaxed").sink_parquet(path)
