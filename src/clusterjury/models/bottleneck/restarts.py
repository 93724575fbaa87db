"""Independent starts, which end early where they keep finding one answer."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import spread_map

_NEAR = 0.7


class Starts(NamedTuple):
    least: int
    most: int
    same: float = 0.98
    """The adjusted Rand index at which two starts count as one answer."""


class Outcomes(NamedTuple):
    labelings: list[Ints]
    findings: list[Any]
    """Whatever else each start returned."""
    agreement: float
    """The mean adjusted Rand index of two starts."""
    is_settled: bool
    """Whether most of them found the same answer."""


def restart(start: Callable[[int], tuple[Ints, Any]], starts: Starts, label: str) -> Outcomes:
    """The least number; then as many again if those came near each other; then all the rest."""
    fits: list[tuple[Ints, Any]] = []
    alike = np.ones((0, 0))
    for count in (starts.least, 2 * starts.least, starts.most):
        if fits and count < starts.most and not _has_majority(alike > _NEAR):
            continue
        fits += spread_map(start, range(len(fits), min(count, starts.most)), label)
        alike = _likenesses([labels for labels, _ in fits], alike)
        if is_settled := _has_majority(alike >= starts.same):
            break
    pairs = len(fits) * (len(fits) - 1)
    agreement = float(alike.sum() - len(fits)) / pairs if pairs else 1.0
    return Outcomes([fit[0] for fit in fits], [fit[1] for fit in fits], agreement, is_settled)


def _likenesses(labelings: Sequence[Ints], known: Floats) -> Floats:
    alike = np.eye(len(labelings))
    alike[: len(known), : len(known)] = known
    for first, second in combinations(range(len(labelings)), 2):
        if second >= len(known):
            pair = adjusted_rand(labelings[first], labelings[second])
            alike[first, second] = alike[second, first] = pair
    return alike


def _has_majority(agrees: Floats) -> bool:
    return bool(2 * agrees.sum(axis=1).max() > len(agrees))
