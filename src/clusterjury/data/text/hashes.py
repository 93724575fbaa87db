"""Runs of tokens, known by their hashes."""

import numpy as np

from clusterjury.data.text.tokens import BREAK
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.jit import kernel

END = BREAK - 1
"""A code that no run crosses."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def run_hashes(codes: Ints, length: int) -> Ints:
    """Of the run that starts at each token; zero where it would cross an END."""
    hashes = np.zeros(len(codes), np.int64)
    for first in range(len(codes) - length + 1):
        mixed, leaves = np.uint64(0), False
        for step in range(length):
            mixed = (mixed + np.uint64(codes[first + step] + 4)) * _MIX
            leaves |= (step < length - 1) & (codes[first + step] == END)
        hashes[first] = 0 if leaves else np.int64(mixed)
    return hashes


def frequent(hashes: Ints, least: int) -> tuple[Ints, Ints]:
    """The hashes, other than zero, that occur so often, ascending; and their counts."""
    ordered, lag = np.sort(hashes), least - 1
    repeated = ordered[lag:][(ordered[lag:] == ordered[: max(0, len(ordered) - lag)])]
    values, counts = np.unique(repeated[repeated != 0], return_counts=True)
    return values, counts + lag


def places_of(hashes: Ints, wanted: Ints) -> Ints:
    """Where each hash is in the ascending `wanted`, or -1."""
    limits, n_buckets = np.iinfo(hashes.dtype), 2 * len(wanted) + 1
    # Hashes are spread evenly, so a hash's size says where to start looking.
    scale = n_buckets / (2.0 * limits.max + 2)
    buckets = (wanted * scale + n_buckets / 2).astype(np.int64)
    firsts = np.searchsorted(buckets, np.arange(n_buckets + 2) - 1).astype(np.int32)
    return _places(hashes, wanted.astype(hashes.dtype), firsts, scale, n_buckets / 2)


@kernel
def _places(hashes: Ints, wanted: Ints, firsts: Ints, scale: float, middle: float) -> Ints:
    places = np.full(len(hashes), -1, np.int32)
    for token, value in enumerate(hashes):
        place = firsts[int(value * scale + middle)]
        while place < len(wanted) and wanted[place] < value:
            place += 1
        if place < len(wanted) and wanted[place] == value:
            places[token] = place
    return places
