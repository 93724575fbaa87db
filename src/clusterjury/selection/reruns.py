"""A quick stand-in for running the whole jury again at one k, on other rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection.jury import Jury, Outcome, sample_of
from clusterjury.selection.pool import Pool
from clusterjury.selection.predictors import quick_level
from clusterjury.selection.request import Request
from clusterjury.selection.views import view_named


@dataclass(frozen=True, eq=False)
class Rerun:
    """Draws a method and a view by their support, and makes both afresh from the rows given."""

    table: Table
    request: Request
    pairwise: Floats | None
    k: int
    recipes: list[tuple[str, str]]
    support: Floats

    @classmethod
    def of(cls, jury: Jury, outcome: Outcome) -> Self:
        # Squared, since a vote is steadier than one of its voters drawn at random.
        at_k = outcome.support**2 * (jury.ks == jury.ks[outcome.leader]) + 1e-300
        backed = np.flatnonzero(at_k > 0.01 * at_k.max()).tolist()
        recipes = [(jury.series_of(each).method, jury.view_of(each).name) for each in backed]
        first, k = jury.pool.views[0], int(outcome.labels.max()) + 1
        support = at_k[backed] / at_k[backed].sum()
        return cls(first.sample.table, jury.pool.request, first.pairwise, k, recipes, support)

    def __call__(self, weights: Floats, seed: int) -> Ints:
        method, name = self.recipes[
            generator(seed, "recipe").choice(len(self.recipes), p=self.support)
        ]
        request = replace(self.request, seed=seed)
        sample = sample_of(self.table, request, weights)
        if len(sample.rows) < max(self.k, 4):
            raise InputError("The resample holds too few rows.")
        view = view_named(name, sample, request, self.pairwise)
        labels = Pool([view], request).single(method, self.k)
        return quick_level(view, labels, seed).labels(self.table)
