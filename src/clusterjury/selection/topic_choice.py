"""Which numbers of topics to try, to put first and to offer."""

from collections.abc import Mapping, Sequence

import numpy as np

from clusterjury.ensemble.ladder import Rung

MOST_READABLE = 30
_LADDER = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 17, 20, 24, 30, 38, 48)
_MOST_OFFERED = 7


def ladder_ks(n_rows: int, wanted: Sequence[int] | None) -> list[int]:
    """The usual values that the rows can fill, and up to twelve of those that the user allows."""
    ks = {k for k in _LADDER if k <= max(n_rows // 4, min(n_rows, 12))}
    if wanted:
        ks.update(
            wanted[place] for place in np.linspace(0, len(wanted) - 1, 12).round().astype(int)
        )
    return sorted(k for k in ks if 1 < k <= n_rows)


def headline_scores(rungs: Mapping[int, Rung], bits: Mapping[int, float]) -> dict[int, float]:
    """Higher where doubling k adds much less than halving it loses, and where fits agree.

    Among equals the finer level leads, as long as it can be read and shortens the code.
    """
    measured = [rung for _, rung in sorted(rungs.items()) if not np.isnan(rung.information)]
    sizes = np.log2([1, *(rung.k for rung in measured)])
    gains = np.array([0.0, *(rung.information for rung in measured)])
    last = np.diff(np.interp([sizes[-1] - 0.5, sizes[-1]], sizes, gains))[0]
    slack = max(0.1 * np.max(gains[1:] / sizes[1:]), 1e-9)
    sizes, gains = np.append(sizes, sizes[-1] + 1), np.append(gains, gains[-1] + 2 * last)
    shortest = min(bits, key=lambda k: bits[k])
    scores = {}
    for k, rung in rungs.items():
        lost, added = np.maximum(np.diff(np.interp(np.log2(k) + np.arange(-1, 2), sizes, gains)), 0)
        knee = np.log((lost + slack) / (added + slack))
        scores[k] = float(knee + rung.agreement + 0.16 * np.log(min(k, MOST_READABLE)))
        if k > shortest:
            scores[k] -= 10
        elif k > MOST_READABLE and not (k == shortest and rung.agreement > 0.85):
            scores[k] -= 5
    return scores


def offered_ks(
    scores: Mapping[int, float], headline: int, bits: Mapping[int, float], has_topics: bool
) -> list[int]:
    """The other levels: the shortest code, then the best that are not near one already taken."""
    if not has_topics:
        return [k for k in sorted(scores) if k != headline][:_MOST_OFFERED]
    ranked = sorted(scores, key=lambda k: (k != min(scores, key=lambda j: bits[j]), -scores[k]))
    taken = [headline]
    for k in ranked:
        if all(max(k, other) >= 1.4 * min(k, other) for other in taken):
            taken.append(k)
    return taken[1 : 1 + _MOST_OFFERED]
