"""Kontkanen and Myllymaki's five searches, inside the mixture's splits, merges and restarts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form, fit_within, labels_of, run, statistics_of
from clusterjury.models.mixture.search import SETTLE_STEPS, Chain, Scored, Trial
from clusterjury.models.nml.criteria import variance_floors
from clusterjury.models.nml.single_moves import move_rows
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint, row_blocks

Search = Literal["sg", "km", "em", "kmsg", "emsg"]

MAX_PASSES = 30
LONGEST_TABLE = 10_000_000


def reassign(design: Design, form: Form, labels: Ints) -> Ints:
    """KM: move all rows at once to their likeliest cluster, until none moves."""
    for _ in range(MAX_PASSES):
        before, labels = labels, without_gaps(labels_of(design, fit_within(design, form, labels)))
        if np.array_equal(before, labels):
            break
    return labels


def move_singly(design: Design, form: Form, labels: Ints, rng: np.random.Generator) -> Ints:
    """SG: move one row at a time, in random order, until none moves."""
    labels = labels.astype(np.int64)
    statistics = statistics_of(design, form, labels, int(labels.max()) + 1)
    whole = design.size < LONGEST_TABLE and not (design.weights % 1).any()
    counts = np.arange(design.size + 2 if whole else 0)
    steps, floors = np.diff(xlogy(counts, counts)), variance_floors(design.layout)
    rows = (design.slots, design.numbers, design.weights, design.layout.starts, floors, steps)
    for _ in range(MAX_PASSES):
        order, moved = rng.permutation(design.n_rows), 0
        for block in row_blocks(design.n_rows, 50_000):
            checkpoint()
            moved += move_rows(*rows, order[block], labels, statistics)
        if not moved:
            break
    return labels


@dataclass
class PartitionChain(Chain):
    """The best partition found at each k."""

    search: Search = "emsg"

    def partition(self, labels: Ints) -> Fit:
        """Improve labels by the hard steps of the search."""
        design, labels = self.design, without_gaps(labels)
        if self.search.startswith("km"):
            labels = reassign(design, self.form, labels)
        if self.search.endswith("sg"):
            labels = move_singly(design, self.form, labels, generator(self.seed, "order"))
        return fit_within(design, self.form, labels)

    def _trial(self, form: Form, statistics: Floats) -> Trial:
        steps = SETTLE_STEPS if self.search.startswith("em") else 1
        soft = run(self.design, form, statistics, self.tolerance, steps)
        labels = labels_of(self.design, soft)
        # A component that won no row takes one from the largest, to keep k.
        for empty in np.flatnonzero(np.bincount(labels, minlength=soft.k) == 0):
            labels[np.flatnonzero(labels == np.bincount(labels).argmax())[-1]] = empty
        fit = self.partition(labels)
        if fit.k < soft.k:
            fit = fit_within(self.design, form, without_gaps(labels))
        return *self.criterion(self.design.layout, fit), fit

    def _restart(self, k: int, attempts: range) -> Trial:
        trials = (self._trial(self.form, self._start(k, attempt)) for attempt in attempts)
        return min(trials, key=lambda trial: trial[0])

    def _settle(self, trials: Sequence[Trial]) -> bool:
        cost, _, fit = min(trials, key=lambda trial: trial[0])
        return self._keep(Scored(cost, fit))
