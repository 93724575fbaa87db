"""What counts and graphs share before the jury: their axes as views, and an engine's levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterjury.models.shapes.space import Space, Spreads
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.selection.pool import Proposal
from clusterjury.selection.sample import Sample
from clusterjury.selection.views import View

AXES = 48
MOST_POINTS = {"low": 2000, "normal": 5000, "high": 15_000}


def leading_eigenvectors(
    times: Callable[[Floats], Floats], n: int, rounds: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Of a positive semidefinite matrix, falling, by subspace iteration. ARPACK would stall on
    the repeated values of a graph in many parts."""
    vectors = rng.standard_normal((n, min(AXES + 8, n)), np.float32)
    for _ in range(rounds):
        moved = times(vectors).astype(float)
        squares, turn = np.linalg.eigh(moved.T @ moved)
        kept = squares >= 1e-12 * squares[-1]
        vectors = (moved @ (turn[:, kept] / np.sqrt(squares[kept] + 1e-300))).astype(np.float32)
    values, turn = np.linalg.eigh((vectors.T @ times(vectors)).astype(float))
    return values[::-1][:AXES].clip(1e-30), (vectors @ turn)[:, ::-1][:, :AXES]


def at_unit_length(points: Floats) -> Floats:
    return points / np.sqrt(squared_lengths(points) + 1e-300)[:, None]


def views_along(
    axes: dict[str, Floats], data: Any, rows: Ints, rng: np.random.Generator
) -> list[View]:
    """One for each [point, axis] array, where the points are these rows of the data."""
    # Twins would lie on one spot.
    parts = [x / (x.std() + 1e-300) + 0.01 * rng.standard_normal(x.shape) for x in axes.values()]
    values = np.hstack(parts)
    own, no = np.arange(values.shape[1]), np.zeros(values.shape[1], bool)
    names, spreads = tuple(map(str, own)), Spreads(values)
    sample = Sample(
        data, data.weights, rows, own, names, own, own, ~no, no, values, spreads, 0 * values, 0.0
    )
    places = np.split(own, np.cumsum([part.shape[1] for part in parts])[:-1])
    return [
        View(name, Space(names, used, np.zeros(len(used)), np.ones(len(used))), sample, used)
        for name, used in zip(axes, places, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Told:
    """What a candidate's labels tell of the counts or the edges."""

    gain: float
    """Nats a row."""
    cost: float
    """Nats a row for the labels."""
    labels: Ints
    stays: Floats
    """Whether each row's own counts or edges would put it where it is."""


def information_scores(told: list[Told], proposals: list[Proposal]) -> dict[str, Floats]:
    gains, costs = np.array([(each.gain, each.cost) for each in told]).T
    sizes = np.log2([each.k for each in proposals])
    shares = gains.clip(0) / max(gains.max(), 1e-9)
    # The most that any candidate tells with so many clusters or fewer.
    steps, place = np.unique(np.r_[0, sizes], return_inverse=True)
    best = np.zeros(len(steps))
    np.maximum.at(best, place[1:], shares)
    best = np.maximum.accumulate(best)

    def at(offset: float) -> Floats:
        return np.interp(sizes + offset, steps, best)

    def knee(reach: float) -> Floats:
        lost, added = at(0) - at(-reach), at(reach) - at(0)
        is_inside = sizes + reach <= steps[-1]
        return np.log((lost + 0.02 * reach) / (added + 0.02 * reach)) * is_inside

    kept = [np.bincount(x.labels, x.stays) / np.bincount(x.labels).clip(1) for x in told]
    saved = gains - costs
    return {
        "information": shares,
        "information at k": shares / (at(0) + 1e-3),
        "information a nat": np.log(gains.clip(0) / (costs + 1e-3) + 0.1),
        "share of the nats saved": saved / (abs(saved.max()) + 0.3),
        "knee": knee(1),
        "sharp knee": knee(0.4),
        "kept in place": np.array([each.stays.mean() for each in told]),
        "least kept in place": np.array([each.min() for each in kept]),
        "nats saved": saved,
    }
