"""Find different good answers among labelings, such as one by colour and one by shape."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from clusterjury.criteria.partitions import entropy, likeness, mutual_information
from clusterjury.ensemble.voting import Ballots, mcla
from clusterjury.runtime.arrays import Floats, Ints

_SAME_CAMP = 0.35
"""The likeness, relative to what each labeling has with its closest, that joins two groups."""
_NESTED = 0.4
"""The share of the coarser answer's information that makes two answers one."""


def find_camps(
    labelings: Sequence[Ints], weights: Floats, stands_alone: Callable[[Ints], bool]
) -> list[list[int]]:
    """Groups that agree within and say little of each other, largest first; or all as one group.

    A labeling that no other supports is a camp only if it `stands_alone`.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    count, everyone = len(labelings), [list(range(len(labelings)))]
    if count < 2:
        return everyone
    first, second = np.triu_indices(count, 1)
    alike = np.zeros((count, count))
    alike[first, second] = [likeness(a, b, weights) for a, b in combinations(labelings, 2)]
    alike += alike.T
    above_chance = max(0.08, min(0.5, 12 / weights.sum()))
    # Noise lowers a labeling's likeness to all others by one factor, which this divides out.
    closest = np.where(alike.max(axis=1) > above_chance, alike.max(axis=1), 1.0)
    relative = alike[first, second] / np.sqrt(closest[first] * closest[second])
    groups = fcluster(linkage(np.maximum(1 - relative, 0), "average"), 1 - _SAME_CAMP, "distance")

    camps: list[list[int]] = []
    answers: list[Ints] = []
    found = [np.flatnonzero(groups == group).tolist() for group in np.unique(groups)]
    for members in sorted(found, key=lambda members: (-len(members), members[0])):
        own = [labelings[member] for member in members]
        if 8 * len(members) < count or (len(members) == 1 and not stands_alone(own[0])):
            continue
        answer = mcla(Ballots.of(own, weights), int(np.median([each.max() + 1 for each in own])))
        if answer.max() > 0 and not any(_are_nested(answer, each, weights) for each in answers):
            camps.append(members)
            answers.append(answer)
    return camps if len(camps) > 1 else everyone


def _are_nested(first: Ints, second: Ints, weights: Floats) -> bool:
    coarser = min(entropy(np.bincount(labels, weights)) for labels in (first, second))
    return mutual_information(first, second, weights) > _NESTED * coarser
