"""The distinct values of numeric columns with their weights, and where those lie."""

import math
from typing import NamedTuple

import numpy as np

from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.seeds import scattered

SUMMARY_ROWS = (2_000, 20_000)
SUMMARY_CELLS = 2_000_000  # Sets the rows that are summarized, within that range.


class Tally(NamedTuple):
    values: Floats
    """Ascending."""
    weights: Floats


class Tallies(NamedTuple):
    """Of several columns, each at the start of its own row."""

    values: Floats
    weights: Floats
    lengths: Ints

    @classmethod
    def of_one(cls, tally: Tally) -> "Tallies":
        values, weights = (np.array([each], float) for each in tally)
        return cls(values, weights, np.array([len(tally.values)]))

    def at(self, index: int) -> Tally:
        length = self.lengths[index]
        return Tally(self.values[index, :length], self.weights[index, :length])


class Spreads(NamedTuple):
    """One entry for each tallied column."""

    lows: Floats
    medians: Floats
    highs: Floats
    """The three quartiles."""
    scales: Floats
    """The root mean square about the median."""
    totals: Floats
    heaviest: Floats
    """The weight of all the values, and of the commonest."""


@kernel
def _condense(values: Floats, weights: Floats, lengths: Ints) -> None:
    """Merge the equal values of each sorted row. A row of gaps becomes one zero."""
    for index in range(len(values)):
        own, masses, length = values[index], weights[index], 0
        for at in range(len(own)):
            if own[at] != own[at]:
                break
            if length and own[at] == own[length - 1]:
                masses[length - 1] += masses[at]
            else:
                own[length], masses[length] = own[at], masses[at]
                length += 1
        if length == 0:
            own[0], masses[0] = 0.0, 1.0
        lengths[index] = max(length, 1)


@helper
def _between(values: Floats, weights: Floats, at: int, beyond: float) -> float:
    """The value at `beyond` more weight than lies below the middle of `values[at]`."""
    if at + 1 == len(values) or beyond <= 0:
        return values[at]
    share = 2 * beyond / (weights[at] + weights[at + 1])
    return values[at] + (share * values[at + 1] - share * values[at])


@kernel
def _find_spreads(tallies: Tallies, out: Floats) -> None:
    for index, length in enumerate(tallies.lengths):
        values, weights = tallies.values[index, :length], tallies.weights[index, :length]
        total = heaviest = 0.0
        for weight in weights:
            total, heaviest = total + weight, max(heaviest, weight)
        at, below = 0, weights[0] / 2
        for quartile in range(3):
            wanted = total * (quartile + 1) / 4
            while at + 1 < length and below + (weights[at] + weights[at + 1]) / 2 <= wanted:
                below += (weights[at] + weights[at + 1]) / 2
                at += 1
            out[quartile, index] = _between(values, weights, at, wanted - below)
        median, square = out[1, index], 0.0
        # Measured in its own span, a column of any size has squares that fit.
        span = max(median - values[0], values[length - 1] - median, 1e-300)
        for at in range(length):
            square += weights[at] * ((values[at] - median) * (1 / span)) ** 2
        out[3, index] = span * math.sqrt(square / total)
        out[4, index], out[5, index] = total, heaviest


def spreads_of(tallies: Tallies) -> Spreads:
    out = np.empty((len(Spreads._fields), len(tallies.lengths)))
    _find_spreads(tallies, out)
    return Spreads(*out)


def _tallied(numbers: Floats, weights: Floats) -> Tallies:
    values = np.array(numbers.T, float, order="C")
    if weights.min() == weights.max():
        values.sort(axis=1)
        masses = np.full(values.shape, weights[0], float)
    else:
        order = values.argsort(axis=1)
        values, masses = np.take_along_axis(values, order, 1), weights.astype(float)[order]
    tallies = Tallies(values, masses, np.empty(len(values), np.int64))
    _condense(*tallies)
    return tallies


class Tallier:
    """Tallies the numeric columns of one table, from a sample of its rows if they are many."""

    def __init__(self, table: Table) -> None:
        self.table, self.weighed = table, np.flatnonzero(table.weights > 0)
        if not len(self.weighed):
            self.weighed = np.arange(table.n_rows)
        fewest, most = SUMMARY_ROWS
        self.most = min(max(SUMMARY_CELLS // max(table.numbers.shape[1], 1), fewest), most)
        rows = self.weighed
        if len(rows) > self.most:
            rows = rows[scattered(len(rows), self.most)]
        self.rows = rows if len(rows) < table.n_rows else slice(None)

    def tallies(self, columns: slice) -> Tallies:
        numbers, weights = self.table.numbers[:, columns], self.table.weights
        sample = numbers[self.rows]
        found = _tallied(sample, np.maximum(weights[self.rows], 1e-300))
        if len(sample) < len(self.weighed):
            # A sample says too little of a column that is mostly gaps, or nearly all one value.
            scant = (np.isnan(sample).mean(axis=0) > 0.5) | (found.lengths == 1)
            for index in np.flatnonzero(scant):
                rows = self.weighed[~np.isnan(numbers[self.weighed, index])]
                if len(rows):
                    values, masses = _tallied(numbers[rows, index, None], weights[rows]).at(0)
                    kept = scattered(len(values), len(sample))
                    found.lengths[index] = len(kept)
                    found.values[index, : len(kept)] = values[kept]
                    found.weights[index, : len(kept)] = masses[kept]
        return found

    def tally(self, index: int) -> Tally:
        return self.tallies(slice(index, index + 1)).at(0)
