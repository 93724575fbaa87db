"""Seeds that depend on what a task is, never on when or where it runs."""

import zlib

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints


def derive(seed: int, *task: int | str) -> int:
    """A 32-bit seed for the task named by `task`, such as `derive(seed, "restart", 3)`."""
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else int(part) for part in task]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0])


def generator(seed: int, *task: int | str) -> np.random.Generator:
    """The random stream of one task."""
    return np.random.default_rng(derive(seed, *task))


def scattered(n: int, most: int) -> Ints:
    """Up to `most` of n rows, ascending. Even steps could fall in with the order of the rows."""
    if most >= n:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, max(most, 1), replace=False))


def in_proportion(weights: Floats, size: float, rng: np.random.Generator) -> Ints:
    """`size` rows, ascending, each listed as nearly in proportion to its weight as can be."""
    expected = np.round(weights * (size / weights.sum()), 9)
    whole = np.floor(expected)
    # Rounding along a random order keeps the total, without falling in step with the rows.
    undecided = rng.permutation(np.flatnonzero(expected > whole))
    running = np.floor(np.cumsum((expected - whole)[undecided]) + rng.uniform(1e-3, 1 - 1e-3))
    whole[undecided] += np.diff(running, prepend=0)
    return np.repeat(np.arange(len(weights)), whole.astype(np.int64))
