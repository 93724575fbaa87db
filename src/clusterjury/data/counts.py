"""Rows of counts, such as documents by words, and what their columns mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from clusterjury.data.ids import ABSENT, IdIndex
from clusterjury.data.schema import Schema
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.stored import stored


@stored("prose")
class Prose:
    """How documents become counts."""

    fields: tuple[str, ...]
    stress: tuple[float, ...]
    """What a word counts for in each field. A title's words count for more than a body's."""
    boilerplate: Ints
    """Hashes of runs of words."""
    tags: Schema | None = None
    """Other columns to cluster on. Each of their values is one more word, after the real ones."""
    cuts: dict[str, Floats] = field(default_factory=dict)
    """Where each numeric tag is cut into ranges."""
    n_tags: int = 0

    def __post_init__(self) -> None:
        if len(self.stress) != len(self.fields):
            raise ValueError("every field needs one stress")


@stored("vocabulary")
class Vocabulary:
    """The columns of `Counts`. It is frozen at the fit and saved with the model."""

    size: int
    words: tuple[str, ...] = ()
    """Empty for a matrix whose columns have no names. A withheld word is blank."""
    prose: Prose | None = None
    kept: Ints | None = None
    """Which of a matrix's `input_size` columns are used, where some are not."""
    input_size: int = 0
    unit: float = 1.0
    """The value in a matrix that counts as one occurrence."""
    withheld: IdIndex | None = None
    """Finds the words that could point at a person, which count but are not kept."""

    def __post_init__(self) -> None:
        if len(self.words) not in (0, self.size):
            raise ValueError("the words do not match the size of the vocabulary")
        if self.withheld and len(self.withheld) > self.words.count(""):
            raise ValueError("the vocabulary withholds words that it lacks")

    def withholding(self, private: Bools) -> Self:
        if not private.any():
            return self
        words = np.array(self.words, object)
        index, words[private] = IdIndex.of(words[private], 0), ""
        return replace(self, words=tuple(words.tolist()), withheld=index)

    def places(self, words: Sequence[str]) -> Ints:
        """The column of each of some distinct words, or -1."""
        named, unnamed = self._columns
        places = np.array([named.get(word, ABSENT) for word in words], np.int32)
        if self.withheld and len(rest := np.flatnonzero(places == ABSENT)):
            places[rest] = unnamed[self.withheld.find(np.array(words, object)[rest])]
        return places

    @cached_property
    def _columns(self) -> tuple[dict[str, int], Ints]:
        """Of the named words; and of the withheld ones, followed by -1."""
        words = self.words[: self.size - (self.prose.n_tags if self.prose else 0)]
        unnamed = [place for place, word in enumerate(words) if not word]
        return {word: at for at, word in enumerate(words) if word}, np.array([*unnamed, ABSENT])

    @cached_property
    def is_named(self) -> Bools:
        return np.array(self.words, object) != "" if self.words else np.ones(self.size, bool)

    def name(self, column: int) -> str:
        if self.words:
            return self.words[column]
        return f"x{column if self.kept is None else self.kept[column]}"


@dataclass(frozen=True, eq=False)
class Counts:
    vocabulary: Vocabulary
    matrix: Any
    """[row, word]: a SciPy CSR array of positive float32, with sorted indices."""
    weights: Floats
    frequencies: Floats
    unknown: Floats
    """How many of each row's words are not in the vocabulary."""
    stressed: Any = None
    """The same cells, where some words count for more (titles) or less (quotations)."""
    pairs: Any = None
    """[row, hash of two neighbouring words]: twice their stress, as a byte. Few searches need
    them, so they are left as they come, neither sorted nor summed."""

    @classmethod
    def of_matrix(cls, matrix: Any, vocabulary: Vocabulary | None = None) -> Self:
        """Unweighted rows. The input is left as it is."""
        tidy = sparse.csr_array(matrix, dtype=np.float32)
        if not (tidy.has_canonical_format and tidy.data.all()):
            tidy = tidy.copy()
            tidy.sum_duplicates()
            tidy.eliminate_zeros()
        ones = np.ones(tidy.shape[0])
        return cls(vocabulary or Vocabulary(tidy.shape[1]), tidy, ones, ones, 0 * ones)

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def usable(self) -> Bools:
        return np.diff(self.matrix.indptr) > 0

    @property
    def is_small(self) -> bool:
        """Whether a pass over the cells is too short to be worth a second thread."""
        return bool(self.matrix.nnz < 20_000)

    @property
    def lengths(self) -> Floats:
        return self.matrix.sum(axis=1, dtype=float)

    def take(self, rows: Ints | slice) -> Self:
        chosen = range(self.n_rows)[rows] if isinstance(rows, slice) else rows
        if len(chosen) == self.n_rows and (isinstance(rows, slice) or (np.diff(rows) == 1).all()):
            return self
        names = ("matrix", "weights", "frequencies", "unknown", "stressed", "pairs")
        parts = {name: getattr(self, name) for name in names}
        return replace(self, **{name: x[rows] for name, x in parts.items() if x is not None})

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def distinct(self) -> tuple[Self, Ints]:
        """Equal rows merged, in an order that the input's does not affect, and each row's place."""
        matrix = self.matrix if self.stressed is None else self.stressed
        keys = _row_keys(matrix) + (0 if self.pairs is None else _row_keys(self.pairs))
        _, first, place = np.unique(keys, return_index=True, return_inverse=True)
        merged = replace(
            self.take(first),
            weights=np.bincount(place, self.weights),
            frequencies=np.bincount(place, self.frequencies),
        )
        return merged, place


def _row_keys(matrix: Any) -> Ints:
    bits = matrix.data.view(f"u{matrix.data.itemsize}")
    return _mixed_sums(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), bits)


@kernel
def _mixed_sums(starts: Ints, columns: Ints, bits: Ints) -> Ints:
    """For each row, a hash that the order of its cells does not affect."""
    keys, shift = np.zeros(len(starts) - 1, np.uint64), np.uint64(31)
    for row in range(len(keys)):
        for entry in range(starts[row], starts[row + 1]):
            cell = np.uint64(columns[entry]) << np.uint64(32) | np.uint64(bits[entry])
            cell = (cell ^ cell >> shift) * np.uint64(0xBF58476D1CE4E5B9)
            cell = (cell ^ cell >> shift) * np.uint64(0x94D049BB133111EB)
            keys[row] += cell ^ cell >> shift
    return keys
