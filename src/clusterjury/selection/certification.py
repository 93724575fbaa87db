"""Certify a mixture on the half of the rows that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterjury.data.table import Table
from clusterjury.evidence import certificates
from clusterjury.evidence.certificates import DensityCertificate
from clusterjury.evidence.held_out import Part, rows_of
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit
from clusterjury.models.mixture.search import best_at_each_k, sweep
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import derive, generator, in_proportion
from clusterjury.selection.within import TableCode, best_within

_MOST_ROWS = 20_000

Fitter = Callable[[Design, Floats, int], Fit]
"""From the training rows, their weights among all rows, and a seed."""


def mixture_of(k: int) -> Fitter:
    def fit(design: Design, sample: Floats, seed: int) -> Fit:
        found = best_at_each_k(sweep(design, min_k=k, max_k=k, seed=seed, restarts=8))
        return found[max(found)].fit

    return fit


def mixture_within(refit: Refit) -> Fitter:
    """One component for each cluster that the method finds in the training rows."""
    return lambda design, sample, seed: best_within(
        design, Part.of(sample, refit(sample, seed)).labels
    )


@dataclass(frozen=True, eq=False)
class Examination:
    """A mixture, and rows that had no part in it."""

    fit: Fit
    train: Table
    test: Table
    """One row for each independent observation, in random order."""
    code: TableCode

    @classmethod
    def of(cls, table: Table, fitter: Fitter, seed: int) -> Self:
        certificates.refuse_sampling_weights(table)
        units = Units.of(table)
        rng = generator(seed, "certificate")
        taught, tested = units.halves(rng, _MOST_ROWS)
        rows = in_proportion(tested, max(1, round(units.independent_size(tested))), rng)
        train = rows_of(table, taught)
        test = table.take(rng.permutation(rows)).reweighted(np.ones(len(rows)))
        code = TableCode(train, test)
        fit = fitter(code.seen, taught, derive(seed, "certificate"))
        return cls(fit, train, test, code)

    def density(self, delta: float) -> DensityCertificate:
        single = best_within(self.code.seen, np.zeros(self.train.n_rows, np.intp))
        codes = TableCode(self.train, self.train), self.code
        bits = [code.bits(self.fit) for code in codes]
        gains = [code.bits(single) - own for code, own in zip(codes, bits, strict=True)]

        limits = [
            certificates.clipping_range(each[0], self.train.weights) for each in (bits, gains)
        ]
        return DensityCertificate(
            certificates.at_most(bits[1], *limits[0], delta / 2),
            certificates.at_least(gains[1], *limits[1], delta / 2),
            delta,
            self.test.n_rows,
        )
