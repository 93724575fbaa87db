"""Ids of users, items and nodes. The id 7 is the same as a number, as "7" and as "7.0"."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clusterjury.data.cells import tidy
from clusterjury.data.forks import needs_polars
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.stored import stored

Ids = NDArray[Any]
"""Distinct ids: 64-bit integers, or strings in an array of objects."""

ABSENT = -1


@needs_polars
def code_ids(values: pl.Series | NDArray[Any]) -> tuple[Ints, Ids]:
    """Each value's place among the distinct ids, or ABSENT where it is blank, and those ids.

    The ids ascend, as numbers if they all are whole numbers and otherwise as text.
    """
    if isinstance(values, pl.Series) and values.dtype.is_integer() and not values.has_nulls():
        values = values.to_numpy() if values.dtype != pl.Int128 else values
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and (values % 1 == 0).all():
            values = values.astype(np.int64)
        if values.size and np.can_cast(values.dtype, np.int64) and values.dtype.kind != "b":
            return _code_integers(values.astype(np.int64, copy=False))
        values = pl.Series(values)
    return _code_texts(values)


def _code_integers(values: Ints) -> tuple[Ints, Ids]:
    low = int(values.min())
    if int(values.max()) - low > 4 * len(values):
        ids = np.unique(values)
        return np.searchsorted(ids, values).astype(np.int32), ids
    shifted = values - low
    present = np.bincount(shifted) > 0
    return (np.cumsum(present, dtype=np.int32) - 1)[shifted], np.flatnonzero(present) + low


def _code_texts(values: pl.Series) -> tuple[Ints, Ids]:
    if values.dtype.is_float():
        values = values.fill_nan(None)
    values = values.cast(pl.String)
    written = values.drop_nulls().unique()
    unusual = written.str.contains(r"[^A-Za-z0-9_-]").arg_true()
    tidied = written.clone()
    if len(unusual):
        tidied.scatter(unusual, [tidy(text) for text in written.gather(unusual)])
    texts = tidied.filter(tidied != "").unique().sort()
    numbers = _as_numbers(texts)
    if numbers is not None:
        texts, numbers = texts.gather(numbers.arg_sort()), numbers.sort()
    places = tidied.replace_strict(texts, range(len(texts)), default=ABSENT, return_dtype=pl.Int32)
    codes = values.replace_strict(written, places, default=ABSENT, return_dtype=pl.Int32)
    is_plain = numbers is not None and numbers.cast(pl.String).equals(texts)
    ids = numbers if numbers is not None and is_plain else texts
    return codes.to_numpy(writable=True), ids.to_numpy(writable=True)


def _as_numbers(texts: pl.Series) -> pl.Series | None:
    """The whole numbers that the texts spell, if they all do and no two spell the same."""
    numbers = texts.cast(pl.Int64, strict=False)
    return None if numbers.has_nulls() or numbers.n_unique() < len(texts) else numbers


@stored("id_index")
class IdIndex:
    """Finds the place of an id from its salted hash, so that a model need not hold the id."""

    salt: str
    digests: Ints
    by_number: bool
    """Whether "007" and 7 are one id: so they are, unless the data told such ids apart."""
    positions: int = 0
    """So many ids come first that are just 0, 1, 2 and on, and need no hash."""

    def __post_init__(self) -> None:
        if (
            self.digests.ndim != 1
            or self.digests.dtype != np.int64
            or not 0 <= self.positions < 2**31
            or not len(self)
        ):
            raise ValueError("the hashes of ids are malformed")

    @classmethod
    @needs_polars
    def of(cls, ids: Ids, seed: int) -> Self:
        if ids.dtype != object and np.array_equal(ids, np.arange(len(ids))):
            return cls(str(seed), np.zeros(0, np.int64), by_number=True, positions=len(ids))
        by_number = (
            ids.dtype != object or _as_numbers(pl.Series(ids.tolist(), dtype=pl.String)) is not None
        )
        keys = _keys(ids, by_number)
        salt = salt_from([str(seed), *keys])
        return cls(salt, digests_of(salt, keys), by_number)

    def __len__(self) -> int:
        return self.positions + len(self.digests)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.digests)

    @needs_polars
    def find(self, ids: Ids) -> Ints:
        """The place of each of some distinct ids, or ABSENT."""
        keys, places = _keys(ids, self.by_number), np.full(len(ids), ABSENT, np.int32)
        if len(self.digests):
            digests = digests_of(self.salt, keys)
            ranks = np.searchsorted(self.digests, digests, sorter=self._order)
            nearest = self._order[np.minimum(ranks, len(self.digests) - 1)]
            places[:] = np.where(self.digests[nearest] == digests, self.positions + nearest, ABSENT)
        if self.positions:
            parsed = pl.Series(keys, dtype=pl.String).cast(pl.Int64, strict=False)
            numbers = parsed.fill_null(ABSENT).to_numpy()
            np.copyto(places, numbers, where=(numbers >= 0) & (numbers < self.positions))
        return places

    def look_up(self, values: pl.Series | NDArray[Any]) -> Ints:
        """The place of each value of a column, or ABSENT where it is blank or new."""
        codes, ids = code_ids(values)
        return np.append(self.find(ids), np.int32(ABSENT))[codes]

    @needs_polars
    def extended(self, ids: Ids) -> Self:
        added = digests_of(self.salt, _keys(ids, self.by_number))
        return replace(self, digests=np.concatenate([self.digests, added]))


def _keys(ids: Ids, by_number: bool) -> list[str]:
    if ids.dtype == object and by_number:
        texts = pl.Series(ids.tolist(), dtype=pl.String)
        return texts.cast(pl.Int64, strict=False).cast(pl.String).fill_null(texts).to_list()
    return list(map(str, ids.tolist()))


def salt_from(keys: list[str]) -> str:
    return hashlib.blake2b("\0".join(keys).encode(), digest_size=16).hexdigest()


def digests_of(salt: str, keys: list[str]) -> Ints:
    # Copying a hash is quicker than starting one.
    salted, hashes = hashlib.blake2s(salt.encode(), digest_size=8).copy, []
    for key in map(str.encode, keys):
        each = salted()
        each.update(key)
        hashes.append(each.digest())
    return np.frombuffer(b"".join(hashes), "<i8").astype(np.int64)
