"""From the jury's outcome on counts or a graph to levels that the engine's own model predicts."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from clusterjury.models.predictor import Calibrated, Predictor
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.selection.constraints import merged_down
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Level
from clusterjury.selection.pool import FAMILIES, Engine, Pool
from clusterjury.selection.tables import Search
from clusterjury.selection.voting import Voters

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
