"""Join a few hundred groups into a hierarchy, and cut it at any number of clusters."""

from typing import NamedTuple

import numpy as np

from clusterjury.models.forests import forest_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel


class Hierarchy(NamedTuple):
    groups: Ints
    """Each point's leaf."""
    pairs: Ints
    """[merge, kept or absorbed]"""
    heights: Floats
    """[merge]: the log of its cost."""

    @property
    def n_leaves(self) -> int:
        return len(self.pairs) + 1

    def cut(self, k: int) -> Ints:
        """Each leaf's cluster."""
        return forest_of(self.n_leaves, *self.pairs[: max(self.n_leaves - k, 0)].T).labels

    def labels(self, k: int) -> Ints:
        return self.cut(k)[self.groups]

    def widest_step(self, least: int, most: int) -> list[int]:
        """The k within these limits from which a further merge costs most beside the last."""
        steps = np.diff(self.heights)[::-1][least - 2 : most - 1]
        return [least + int(steps.argmax())] if len(steps) else []


@kernel
def _agglomerate(links: Floats, sizes: Floats, is_ward: bool, pairs: Ints, heights: Floats) -> None:
    """Merge the pair of least `links` again and again, by Lance and Williams's updates."""
    n = len(sizes)
    partners, least = np.full(n, -1), np.zeros(n)
    for merge in range(n - 1):
        keep = -1
        for one in range(n):
            if sizes[one] > 0 and partners[one] < 0:
                for other in range(n):
                    is_rival = other != one and sizes[other] > 0
                    if is_rival and (partners[one] < 0 or links[one, other] < least[one]):
                        least[one], partners[one] = links[one, other], other
            if sizes[one] > 0 and (keep < 0 or least[one] < least[keep]):
                keep = one
        drop, cost = partners[keep], least[keep]
        pairs[merge, 0], pairs[merge, 1], heights[merge] = keep, drop, cost
        for other in range(n):
            own = sizes[other] * is_ward
            link = (sizes[keep] + own) * links[keep, other] - own * cost
            link += (sizes[drop] + own) * links[drop, other]
            links[keep, other] = links[other, keep] = link / (sizes[keep] + sizes[drop] + own)
            if partners[other] == keep or partners[other] == drop:
                partners[other] = -1
        sizes[keep], sizes[drop] = sizes[keep] + sizes[drop], 0


def _hierarchy(groups: Ints, links: Floats, sizes: Floats, *, is_ward: bool) -> Hierarchy:
    pairs, costs = np.empty((len(sizes) - 1, 2), np.int64), np.empty(len(sizes) - 1)
    _agglomerate(np.ascontiguousarray(links, float), sizes.astype(float), is_ward, pairs, costs)
    return Hierarchy(groups, pairs, np.log(np.abs(costs) + 1e-300) * (1 if is_ward else -1))


def squared_gaps(centres: Floats) -> Floats:
    """[centre, centre]"""
    centres = centres - centres.mean(axis=0)
    products = centres @ centres.T
    return np.maximum(np.add.outer(products.diagonal(), products.diagonal()) - 2 * products, 0)


def by_ward(groups: Ints, centres: Floats, sizes: Floats) -> Hierarchy:
    """The least rise in the squared distances to the centres first."""
    links = squared_gaps(centres) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    return _hierarchy(groups, links, sizes, is_ward=True)


def by_affinity(groups: Ints, affinities: Floats, sizes: Floats) -> Hierarchy:
    """Average linkage: the most [group, group] affinity for the product of the sizes first."""
    return _hierarchy(groups, -affinities / np.outer(sizes, sizes), sizes, is_ward=False)
