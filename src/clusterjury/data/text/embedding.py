"""Documents as vectors: from a sentence-embedding model, a function, an array or a column."""

import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from clusterjury.data.cells import quoted
from clusterjury.data.counts import Counts
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.runtime.arrays import Floats, Matrix
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import checkpoint, row_blocks

WORD_AXES, WORD_SHARE = 64, 0.5
"""The words add so many axes, and this much spread beside that of the vectors."""
DIRECTIONAL = 16
"""From so many dimensions on, only the direction of an embedding counts."""
_MOST_WORDS, _FITTED_ROWS = 10_000, 20_000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WRITTEN_VECTOR = re.compile(rf"(?=.*\.)\s*\[\s*{_NUMBER}(?:[,\s]+{_NUMBER}){{3,}}\s*\]\s*", re.S)
_OLDEST = {"sentence_transformers": (6, 0), "transformers": (5, 5), "torch": (2, 6)}
"""Earlier releases can be made to run a model's code, whatever `trust_remote_code` says."""

Encoder = Callable[[list[str]], Any]


def _unit_length(points: Floats) -> Floats:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


@stored("embedding")
class Embedding:
    """From a row's vector and its words to the point that is clustered."""

    model: str
    """Blank where the user supplies the vectors."""
    centre: Floats
    axes: Floats | None = None
    """[dimension, axis], in format 1 only, which kept the main axes at unit length."""
    is_directional: bool = False
    word_axes: Floats | None = None
    """[word, axis] of latent semantic analysis, with each word's rarity folded in."""
    word_scale: float = 0.0

    def points(self, vectors: Floats, counts: Counts | None = None) -> Floats:
        """NaN stays NaN. Without their words, rows lie at zero on the words' axes."""
        if vectors.shape[1] != len(self.centre):
            raise InputError(
                f"The vectors have {vectors.shape[1]:,} dimensions, and those of the fit had "
                f"{len(self.centre):,}. Use the same embedding model."
            )
        points = (_unit_length(vectors) if self.is_directional else vectors) - self.centre
        if self.axes is not None:
            return _unit_length(points @ self.axes)
        if self.word_axes is None:
            return points
        words = np.zeros((len(points), self.word_axes.shape[1]))
        if counts is not None:
            words = self.word_scale * _unit_length(counts.matrix.log1p() @ self.word_axes)
        return np.hstack([points, words + 0 * points[:, :1]])

    @classmethod
    def of(
        cls, model: str, vectors: Floats, weights: Floats, counts: Counts | None, *, as_is: bool
    ) -> Self:
        """`as_is` keeps the lengths, as for coordinates."""
        rows = np.flatnonzero(~np.isnan(vectors[:, 0]) & (weights > 0))
        if not len(rows):
            raise InputError("No row has a vector; check embed.")
        if len(rows) > _FITTED_ROWS:
            rows = np.random.default_rng(0).choice(rows, _FITTED_ROWS, replace=False)
        is_directional = not as_is and vectors.shape[1] >= DIRECTIONAL
        some = _unit_length(vectors[rows]) if is_directional else vectors[rows].astype(float)
        centre = np.average(some, axis=0, weights=weights[rows])
        spread = np.average(((some - centre) ** 2).sum(axis=1), weights=weights[rows]) ** 0.5
        axes = None if counts is None else _word_axes(counts.matrix[rows])
        return cls(model, centre, None, is_directional, axes, WORD_SHARE * float(spread))


def _word_axes(matrix: Matrix) -> Floats | None:
    """The main axes of tf-idf, on the words that documents share."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    holders = np.bincount(matrix.indices, minlength=matrix.shape[1])
    kept = np.argsort(-holders, kind="stable")[: min(_MOST_WORDS, np.count_nonzero(holders > 1))]
    if (count := min(WORD_AXES, len(kept), matrix.shape[0] // 10)) < 2:
        return None
    rarity = np.log((matrix.shape[0] + 1) / holders[kept])
    weighed = normalize(matrix[:, kept].log1p() @ sparse.diags_array(rarity))
    axes = np.zeros((matrix.shape[1], count), np.float32)
    axes[kept] = rarity[:, None] * randomized_svd(weighed, count, n_iter=3, random_state=0)[2].T
    return axes


def vector_columns(source: Source) -> list[str]:
    """Those with a list of fractional numbers in each cell, or with such a list written out."""

    def holds_vectors(name: str, kind: Any) -> bool:
        if isinstance(kind, pl.List | pl.Array):
            return kind.inner.is_float()
        cells = source.column(name)[:100].drop_nulls()[:1] if kind == pl.String else ()
        return any(map(_WRITTEN_VECTOR.fullmatch, cells))

    if not isinstance(source.content, pl.DataFrame):
        return []
    return [
        x for x, kind in zip(source.names, source.dtypes, strict=True) if holds_vectors(x, kind)
    ]


def column_vectors(source: Source, name: str) -> Floats:
    """NaN for a row whose cell is empty."""
    cells, subject = source.column(name).alias(""), f"Column {quoted(name)}"
    try:
        if cells.dtype == pl.String:
            cells = cells.str.extract_all(r"[^\[\](),\s]+")
        cells = cells.cast(pl.List(pl.Float32))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{subject} holds more than numbers; give a vector in each.") from error
    known = (lengths := cells.list.len()).fill_null(0) > 0
    if len(widths := lengths.filter(known).unique()) != 1 or widths[0] < 2:
        raise InputError(f"{subject} must hold vectors, all of one length.")
    vectors = np.full((len(cells), widths[0]), np.nan, np.float32)
    vectors[known.to_numpy()] = cells.filter(known).list.to_array(widths[0]).to_numpy()
    return checked_vectors(vectors, len(cells), subject)


def checked_vectors(given: Any, n_rows: int, subject: str = "embed") -> Floats:
    """[row, dimension] from an array, a frame or a file. A row with any gap is all NaN."""
    source = open_source(given)
    if len(source.names) == 1 and vector_columns(source):
        source = open_source(column_vectors(source, source.names[0]))
    try:
        cells = source.matrix.toarray() if source.kind == "matrix" else source.content
        vectors = np.array(cells, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} must give numbers: a vector for each row.") from error
    if len(vectors) != n_rows or np.isinf(vectors).any():
        raise InputError(
            f"{subject} has the shape {vectors.shape}; give a vector of finite numbers for each "
            f"of the {n_rows:,} rows."
        )
    vectors[np.isnan(vectors).any(axis=1)] = np.nan
    return vectors


def embed(encoder: Encoder, frame: pl.DataFrame, width: int = 1) -> Floats:
    """Of each row's columns as one text, in one call. NaN where it has no letter or digit."""
    texts = frame.select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)).to_series()
    known = texts.str.contains(r"[\p{L}\p{N}\p{Emoji_Presentation}]").fill_null(False)
    found = np.empty((0, width))
    if known.any():
        found = checked_vectors(encoder(texts.filter(known).to_list()), int(known.sum()))
    vectors = np.full((len(texts), found.shape[1]), np.nan)
    vectors[known.to_numpy()] = found
    return vectors


def by_model(model: str, texts: list[str]) -> Floats:
    """Each distinct text once, in batches of a like length."""
    encoder, found = _encoder(model), []
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    for block in row_blocks(len(distinct), 64):
        checkpoint()
        found.append(encoder(distinct[block]))
    places = {text: at for at, text in enumerate(distinct)}
    return np.concatenate(found)[[places[text] for text in texts]]


@lru_cache(1)
def _encoder(model: str) -> Encoder:
    """A saved result names its model, so whatever that name leads to must run no code."""
    folder, failure = Path(model).expanduser(), None
    for load in (_with_torch, _with_onnx):
        try:
            return load(str(folder) if folder.is_dir() else model)
        except ImportError:
            continue
        except InputError:
            raise
        except Exception as error:  # Each library has its own errors.
            failure = error
    extras = "'clusterjury[onnx]' for ONNX models, or 'clusterjury[embed]' for safetensors"
    if failure is None:
        raise InputError(f"embed names a model, which needs an extra: pip install {extras}.")
    raise InputError(
        f"Cannot load the embedding model {quoted(model)}. Give a column, a folder, or a name on "
        f"the Hugging Face hub, and install {extras}."
    ) from failure


def _with_torch(model: str) -> Encoder:
    from sentence_transformers import SentenceTransformer

    for name, oldest in _OLDEST.items():  # Nothing holds an installed library to the extra's pins.
        version = getattr(sys.modules.get(name), "__version__", "")
        if version and tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
            raise InputError(
                f"{name} {version} can run code that a model holds. Upgrade it: "
                "pip install --upgrade 'clusterjury[embed]'."
            )
    options = {"use_safetensors": True}
    loaded = SentenceTransformer(model, trust_remote_code=False, model_kwargs=options)
    return partial(loaded.encode, normalize_embeddings=True)


def _with_onnx(model: str) -> Encoder:
    """With the pooling that the model's sentence-transformers files name, or else the mean."""
    runtime, tokenizers, hub = map(import_module, ("onnxruntime", "tokenizers", "huggingface_hub"))
    if not (folder := Path(model)).is_dir():
        wanted = ["*.json", "model.onnx*", "onnx/model.onnx*"]
        folder = Path(hub.snapshot_download(model, allow_patterns=wanted))

    def read(name: str) -> Any:
        with suppress(FileNotFoundError):
            return json.loads((folder / name).read_bytes())
        return {}

    pooling = read("1_Pooling/config.json")
    modes = {x for x, on in pooling.items() if "_mode_" in x and on} | {pooling.get("pooling_mode")}
    by_first = bool(modes & {"pooling_mode_cls_token", "cls"})
    is_plain = by_first or not pooling or modes & {"pooling_mode_mean_tokens", "mean"}
    if not is_plain or any(each["type"].endswith("Dense") for each in read("modules.json")):
        raise ValueError("its last layers are not in the ONNX file")
    settings = read("tokenizer.json")
    longest = (settings["truncation"] or {}).get("max_length", 512)
    longest = read("sentence_bert_config.json").get("max_seq_length") or longest
    pad = (settings["padding"] or {}).get("pad_id", 0)
    settings |= {"truncation": None, "padding": None}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    runtime.disable_telemetry_events()
    file = next(x for x in (folder / "onnx/model.onnx", folder / "model.onnx") if x.exists())
    session = runtime.InferenceSession(file, providers=["CPUExecutionProvider"])

    def encode(texts: list[str]) -> Floats:
        tokens = [list(each.ids) for each in tokenizer.encode_batch(texts)]
        tokens = [each[: longest - 1] + each[longest - 1 :][-1:] for each in tokens]
        mask = np.arange(max(map(len, tokens))) < np.array([*map(len, tokens)])[:, None]
        ids = np.full(mask.shape, pad, np.int64)
        ids[mask] = np.concatenate(tokens)
        known = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        states = session.run(
            None, {x.name: known.get(x.name, 0 * ids) for x in session.get_inputs()}
        )[0]
        if states.ndim == 3:
            states = states[:, 0] if by_first else np.einsum("rtd,rt->rd", states, mask)
        return _unit_length(states)

    return encode
