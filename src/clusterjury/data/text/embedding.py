"""Short documents as points, by a sentence-embedding model."""

import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.cells import quoted
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import checkpoint, row_blocks

_MOST_AXES = 32
_OLDEST = {"sentence_transformers": (6, 0), "transformers": (5, 5), "torch": (2, 6)}
"""Earlier releases can be made to run a model's code, whatever `trust_remote_code` says."""


@stored("embedding")
class Embedding:
    """A model's name, and the main axes of the training documents in its space."""

    model: str
    centre: Floats
    axes: Floats
    """[dimension, axis]"""

    def points(self, vectors: Floats) -> Floats:
        """Of unit length, so that distances are angles. NaN stays NaN."""
        if vectors.shape[1] != len(self.centre):
            raise InputError(f"{quoted(self.model)} is not the model that it was; fit again.")
        points = (vectors - self.centre) @ self.axes
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)

    @classmethod
    def of(cls, model: str, vectors: Floats, weights: Floats) -> "Embedding":
        rows = np.flatnonzero(~np.isnan(vectors[:, 0]) & (weights > 0))
        centre = np.average(vectors[rows], axis=0, weights=weights[rows])
        scaled = (vectors[rows] - centre) * np.sqrt(weights[rows])[:, None]
        count = int(np.clip(np.sqrt(weights[rows].sum()), 3, _MOST_AXES))
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :count]
        return cls(model, centre, np.ascontiguousarray(axes))


def embed(model: str, frame: pl.DataFrame) -> Floats:
    """[row, dimension]: each row's columns as one text. NaN where it has no letter or digit."""
    encoder = _encoder(model)
    texts = frame.select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)).to_series()
    distinct = (
        texts.filter(texts.str.contains(r"[\p{L}\p{N}\p{Emoji_Presentation}]")).unique().sort()
    )
    found = []
    for block in row_blocks(len(distinct), 256):
        checkpoint()
        found.append(encoder.encode(distinct[block].to_list(), normalize_embeddings=True))
    found.append(np.nan * encoder.encode([""]))
    places = texts.cast(pl.Enum(distinct), strict=False).to_physical().cast(pl.Int64)
    return np.concatenate(found)[places.fill_null(-1).to_numpy()]


@lru_cache(1)
def _encoder(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError("embed needs an extra: pip install 'clusterjury[embed]'.") from error
    for name, oldest in _OLDEST.items():  # Nothing holds an installed library to the extra's pins.
        version = getattr(sys.modules.get(name), "__version__", "")
        if version and tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
            raise InputError(
                f"{name} {version} can run code that a model holds. Upgrade it: "
                "pip install --upgrade 'clusterjury[embed]'."
            )
    folder = Path(model).expanduser()
    try:
        # A saved result names its model, so whatever that name leads to must run no code.
        return SentenceTransformer(
            str(folder) if folder.is_dir() else model,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the embedding model {quoted(model)}. Give a folder, or a name on the "
            "Hugging Face hub, with weights in safetensors."
        ) from error
