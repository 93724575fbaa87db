"""When the link between two components shows two clusters, and when it shows one."""

import numpy as np

from clusterjury.evidence.pairs import PLAIN, Link
from clusterjury.models.forests import forest_of
from clusterjury.runtime.arrays import Ints

# Separations, in standard deviations.
ONE_PEAK = 2.0
"""Two equal Gaussians any closer than this make one peak."""
TILES = 3.3
"""Components that tile a long or flat shape lie about this far apart, or closer."""
GAP = 4.5
"""Here the density between two equal Gaussians falls to a sixth of their peaks."""

# Gains of two peaks over one, in nats.
CLEAR, DECISIVE = 5.0, 20.0


def _crossing(link: Link) -> bool:
    """Components with one centre, which no heavy-tailed peak can mimic."""
    return link.separation < ONE_PEAK / 2 and link.gain > DECISIVE


def is_distinct(link: Link) -> bool:
    return _crossing(link) or (link.gain >= CLEAR and link.separation >= TILES)


def sure_separation(axes: int) -> float:
    """Each axis gave the fit one more way to make its parts look distinct."""
    return TILES + min(axes, 20) / 30


def surely_distinct(link: Link, axes: int) -> bool:
    sure = link.gain >= CLEAR + axes / 3 and link.separation >= sure_separation(axes)
    return _crossing(link) or sure


def surely_one(link: Link) -> bool:
    if link.separation < ONE_PEAK:
        return not _crossing(link)
    return link.gain < (-1 if link.separation < TILES else -CLEAR)


def doubt(link: Link) -> float:
    if is_distinct(link) or not link.separation:
        return 0
    # Small components cannot gain much, however far apart they are.
    if link.separation >= GAP and link.gain > -2:
        return 0.3
    return 1 if link.gain < 2 else 0.5


def linked_groups(k: int, links: list[Link]) -> Ints:
    return forest_of(k, *np.array([link[:2] for link in links]).reshape(-1, 2).T).labels


def link_scores(links: list[Link]) -> dict[str, float]:
    scores = {"least_separation": min((link.separation for link in links), default=PLAIN)}
    return scores | ({"least_gain": min(link.gain for link in links)} if links else {})
