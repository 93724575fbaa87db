"""What counts and graphs share before the jury: their axes as views, and an engine's levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from clusterjury.models.predictor import Calibrated, Predictor
from clusterjury.models.shapes.space import Space, Spreads
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.errors import InputError
from clusterjury.selection.constraints import merged_down
from clusterjury.selection.jury import Jury, Outcome, Voters
from clusterjury.selection.outcome import Level
from clusterjury.selection.pool import FAMILIES, Engine, Pool, Proposal
from clusterjury.selection.sample import Sample
from clusterjury.selection.tables import Search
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


# From the jury's outcome on counts or a graph to levels that the engine's own model predicts.

RECIPES = 5


def with_ceilings(model: Predictor, rows: Any, voters: Voters) -> Calibrated:
    """No row is surer than the surer half of its cluster is kept together by the voters."""
    chances = model.proba(rows)
    labels, sure, k = chances.argmax(axis=1), chances.max(axis=1), chances.shape[1]
    means = np.bincount(labels, sure, k) / np.bincount(labels, None, k).clip(1)
    is_core = sure >= means[labels] - 1e-6
    stays = np.bincount(labels, voters.stays(labels) * is_core, k)
    return Calibrated(
        model, 1.0, ((stays + 0.1) / (np.bincount(labels, is_core, k) + 0.1)).clip(1.2 / k, 1)
    )


@dataclass(frozen=True, eq=False)
class EngineSearch(Search):
    """A kind of data says how its engine fits alone, and how it models the jury's labels."""

    def alone(self, k: int) -> Level:
        raise NotImplementedError

    def modelled(self, engine: Any, data: Any, labels: Ints) -> Level:
        """From labels of the engine's sample of the data."""
        raise NotImplementedError

    def engine_on(self, weights: Floats, seed: int) -> tuple[Engine, Any]:
        """For the rows that have weight, and those rows."""
        raise NotImplementedError

    @cached_property
    def headline_k(self) -> int:
        request, found = self.request, self.own_k if self.chance >= 0.5 else 1
        return found if request.allows(found) else self.best_k(self.allowed)

    @property
    def belief_at_given_k(self) -> float:
        """An engine's fit makes better segments than k-means does, while clusters are likely."""
        return min(2 * self.chance, 1)

    def engine_share(self, jury: Jury, outcome: Outcome) -> float:
        """Of the support at the outcome's k."""
        at_k = outcome.support * (jury.ks == jury.ks[outcome.leader])
        is_own = [jury.series_of(each).method in FAMILIES["engines"] for each in range(len(at_k))]
        return float(at_k @ is_own / at_k.sum())

    def _level_of(self, jury: Jury, outcome: Outcome) -> Level:
        level = self.modelled(jury.pool.engine, self.table, outcome.labels)
        if level.k == 1:
            return level
        at_k = outcome.support * (jury.ks == jury.ks[outcome.leader])
        top = [each for each in np.argsort(-at_k)[:RECIPES] if at_k[each] > 0.05 * at_k.max()]
        recipes = [(jury.series_of(each)[:2], at_k[each]) for each in top]
        model = with_ceilings(level.predictor, self.table.take(jury.sample.rows), outcome.peers)
        return replace(level, predictor=model, refit=partial(self._rerun, level.k, recipes))

    def _rerun(self, k: int, recipes: list[Any], weights: Floats, seed: int) -> Ints:
        """The best-supported methods start afresh on these rows, and vote."""
        engine, data = self.engine_on(weights, seed)
        if data.n_rows < max(k, 4):
            raise InputError("The resample holds too few rows.")
        labelings: list[Ints] = []
        for (method, place), _ in recipes:
            if method in FAMILIES["engines"]:
                labelings.append(engine.afresh(k, len(labelings)))
            else:
                pool = Pool([engine.views[place]], replace(self.request, seed=seed), engine)
                labelings.append(pool.single(method, k))
        voters = Voters.of(labelings, np.array([support for _, support in recipes]))
        labels = voters.improve(max(labelings, key=voters.agreement))
        return self.modelled(engine, data, labels).labels(self.table)

    def _build(self, k: int) -> Level:
        found = self.outcome(k)
        return self._level_of(*found) if found else self.alone(k)

    def level(self, k: int) -> Level:
        return merged_down(k, self.build, self.table, self.request.min_size)

    def notes(self, jury: Jury, outcome: Outcome) -> tuple[str, ...]:
        return ()
