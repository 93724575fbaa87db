"""Bounds for a fitted model, from rows that it has not seen.

Each assumes that the rows are independent draws from one population, and fails with chance at
most `delta`. Log loss has no limit, so it is clipped to a range that the training rows set.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clusterjury.criteria.bounds import betting_bound, kl_lower, kl_upper, pac_bayes_bound
from clusterjury.data.roles import quantiles
from clusterjury.data.table import Table
from clusterjury.evidence.columns import classes_of
from clusterjury.evidence.resampling import Units
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map

INDEPENDENT_ROWS = "Rows are independent draws from one population, and so are future rows."
UNCOVERED_WEIGHTS = (
    "No bound is given under sampling weights, as it needs rows drawn with equal chances; "
    "leave out weights to get one."
)


def refuse_sampling_weights(table: Table) -> None:
    if table.has_sampling_weights:
        raise InputError(UNCOVERED_WEIGHTS)


@dataclass(frozen=True, eq=False)
class ClippedMean:
    """The population's mean of a figure that is clipped to [low, high]."""

    seen: float
    """The mean over the test rows."""
    bound: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class DensityCertificate:
    """For a mixture fitted to half of the rows. The two bounds hold together."""

    bits: ClippedMean
    """A new row takes at most `bits.bound`, on average."""
    gain: ClippedMean
    """The mixture saves at least `gain.bound` bits on it, over one population."""
    delta: float
    n: int

    def __str__(self) -> str:
        gain = self.gain
        claim = f"at least {gain.bound:.2f}" if gain.bound > 0 else "no proven number of"
        return (
            f"With {100 * (1 - self.delta):g}% confidence, a model of these clusters saves {claim} "
            f"bits on a new row (each row's saving clipped to {gain.low:.1f} to {gain.high:.1f}; "
            "rows taken as independent)."
        )


def clipping_range(values: Floats, weights: Floats) -> tuple[float, float]:
    """The middle 99% of the training rows' values. A wider range would loosen the bound."""
    low, high = np.quantile(values, [0.005, 0.995], weights=weights, method="inverted_cdf")
    return float(low), float(max(high, low + 1e-9))


def at_most(values: Floats, low: float, high: float, delta: float) -> ClippedMean:
    """`values` are those of test rows in random order, and the limits were set without them."""
    clipped = np.clip(values, low, high)
    bound = betting_bound((clipped - low) / (high - low), delta)
    return ClippedMean(float(clipped.mean()), low + (high - low) * bound, low, high)


def at_least(values: Floats, low: float, high: float, delta: float) -> ClippedMean:
    mirrored = at_most(-values, -high, -low, delta)
    return ClippedMean(-mirrored.seen, -mirrored.bound, low, high)


@dataclass(frozen=True)
class QueryAnswer:
    """The model's answer to one query, and where the population's lies."""

    model: float
    low: float
    high: float

    @property
    def error(self) -> float:
        """The most by which the model's answer is off."""
        return max(self.model - self.low, self.high - self.model)


def answer_queries(
    by_model: Mapping[str, float], on_test_rows: Mapping[str, float], n: float, delta: float
) -> dict[str, QueryAnswer]:
    """Intervals that hold for all the queries at once. A query is the mean of a score in [0, 1]."""
    radius = math.log(2 * len(by_model) / delta) / n
    return {
        name: QueryAnswer(by_model[name], kl_lower(seen, radius), kl_upper(seen, radius))
        for name, seen in on_test_rows.items()
    }


# Bound the error of predicting a target from groups of rows (Seldin and Tishby).

_GUESSES = 32
_KEPT = 0.95
LOPSIDED = 0.75
"""Where one answer has a larger share, guessing it always is hard to beat on the error rate."""
_MOST_ROWS = 50_000
_BINS = (2, 4, 8, 16)
_SHARPNESS = 2.0 ** np.arange(-6, 7)


@dataclass(frozen=True, eq=False)
class Loss:
    """A loss in [0, 1] for each guess at a target that no row lacks.

    A category is right or wrong. A number is off by a share of `cap`, and by `cap` at most.
    """

    values: Floats
    guesses: Floats
    cap: float | None
    name: str
    """Of the plain error, without the cap."""
    balanced: tuple[int, ...] = ()
    """The answers that count alike, however rare. Empty for a plain error."""

    @classmethod
    def of(cls, target: Table, sample: Floats) -> Self:
        """The guesses and the cap come from `sample`, which a bound must then leave out."""
        (column,) = target.schema.columns
        if column.is_coded:
            codes = target.codes[:, 0].astype(np.int64)
            return cls(codes, np.arange(len(column.levels)), None, "error rate")
        values = target.numbers[:, 0]
        guesses = quantiles(values, sample, (np.arange(_GUESSES) + 0.5) / _GUESSES)
        errors = np.abs(values - quantiles(values, sample, np.array([0.5])))
        cap = float(f"{max(np.ptp(guesses), _cap_keeping(errors, sample)) or 1:.3g}")
        return cls(
            values, guesses, cap, "mean absolute error" + " in days" * (column.type == "date")
        )

    def suited(self, sample: Floats) -> Self:
        """With the balanced error rate, if all answers but one are rare in `sample`."""
        sizes = np.bincount(self.values, sample) if self.cap is None else np.ones(2)
        if not LOPSIDED < sizes.max() / sizes.sum() < 1:
            return self
        return replace(
            self, name="balanced error rate", balanced=(*np.flatnonzero(sizes).tolist(),)
        )

    def misses(self, groups: Ints, rule: Ints, sample: Floats) -> Floats:
        """For each of the `balanced` answers, the share of its rows that are guessed wrong."""
        if not self.balanced:
            return np.empty(0)
        hits, sizes = (
            np.bincount(self.values, sample * x) for x in (rule[groups] == self.values, 1)
        )
        return (1 - hits / sizes.clip(1e-300))[list(self.balanced)]

    @property
    def unit(self) -> float:
        return self.cap or 1.0

    @property
    def measure(self) -> str:
        """What a bound on this loss is a bound on."""
        return self.name if self.cap is None else f"{self.name} (each error capped at {self.cap:g})"

    def totals(self, groups: Ints, sample: Floats) -> Floats:
        """[group, guess]: the summed loss of the sampled rows."""
        height, width = int(groups.max()) + 1, len(self.guesses)
        if self.cap is None:
            hits = np.bincount(groups * width + self.values, sample, height * width)
            hits = hits.reshape(height, width)
            return hits.sum(axis=1, keepdims=True) - hits
        losses = (np.minimum(np.abs(self.values - guess) / self.cap, 1) for guess in self.guesses)
        return np.column_stack([np.bincount(groups, sample * loss, height) for loss in losses])

    def rule(self, groups: Ints, sample: Floats) -> Ints:
        """The best guess for each group. The best guess for all rows breaks ties."""
        if self.balanced:
            sample = sample / np.bincount(self.values, sample).clip(1e-300)[self.values]
        totals = self.totals(groups, sample)
        return (totals + 1e-9 * totals.sum(axis=0) / sample.sum()).argmin(axis=1)

    def means(self, groups: Ints, rule: Ints, sample: Floats) -> tuple[float, float]:
        """The mean loss, and the plain error in the target's units."""
        if self.balanced:
            return (error := float(self.misses(groups, rule, sample).mean())), error
        guessed = self.guesses[rule[groups]]
        errors = self.values != guessed if self.cap is None else np.abs(self.values - guessed)
        losses = np.minimum(errors / self.unit, 1)
        return float(np.average(losses, weights=sample)), float(np.average(errors, weights=sample))


def _cap_keeping(errors: Floats, weights: Floats) -> float:
    """The lowest cap that leaves `_KEPT` of the summed error. Under skew, a few rows hold most."""
    order = np.argsort(errors)
    errors, weights = errors[order], weights[order]
    capped_sums = np.cumsum(errors * weights) + errors * (weights.sum() - np.cumsum(weights))
    return float(
        np.interp(_KEPT * capped_sums[-1], np.append(0, capped_sums), np.append(0, errors))
    )


@stored("column_bound")
class ColumnBound:
    """How well one column alone predicts the target, by a rule that may draw its guess."""

    name: str
    error: float
    """On the rows that chose the rule."""
    bound: float
    """On the population's error. The bounds of all columns hold together."""
    measure: str
    """What both figures are: an error rate, or a mean absolute error and its cap."""


def rank_columns(table: Table, target: Table, delta: float, seed: int) -> list[ColumnBound]:
    """The columns by rising bound. One with many values, such as an id, pays for each of them."""
    refuse_sampling_weights(table)
    units = Units.of(table)
    # A few rows set the bins and the guesses, and are then left out.
    scouts = max(1, min(units.total // 5, 1000))
    others = min(units.total - scouts, _MOST_ROWS)
    scout, rest = units.disjoint(generator(seed, "scout"), scouts, others)
    n = units.independent_size(rest)
    drawn = np.flatnonzero(scout + rest)
    table, target = table.take(drawn), target.take(drawn)
    scout, rest = scout[drawn], rest[drawn] * n / rest.sum()
    loss, each = Loss.of(target, scout), delta / len(table.schema.columns)

    def judge(name: str) -> ColumnBound:
        column = table.select([name])
        readings = _BINS if column.schema.numeric else _BINS[:1]
        totals = (loss.totals(classes_of(column, scout, bins)[name], rest) for bins in readings)
        bound, error = min(lowest_bound(part, n, each / len(readings)) for part in totals)
        return ColumnBound(name, error * loss.unit, bound * loss.unit, loss.measure)

    judged = parallel_map(judge, [column.name for column in table.schema.columns])
    return sorted(judged, key=lambda column: (column.bound, column.name))


def lowest_bound(totals: Floats, n: float, delta: float) -> tuple[float, float]:
    """The lowest PAC-Bayes bound over rules from values to guesses, and that rule's seen loss.

    The prior draws each value's guess independently, so a value never seen costs nothing. It puts
    one of three weights on one guess and spreads the rest evenly; naming both is paid for.
    """
    width = totals.shape[1]
    naming = math.log(3 * width)
    favourite = np.arange(width) == totals.sum(axis=0).argmin()
    excess = totals - totals.min(axis=1, keepdims=True)
    best = (1.0, 1.0)
    for weight in (0.0, 0.8, 0.999):
        prior = weight * favourite + (1 - weight) / width
        for sharpness in _SHARPNESS:
            posterior = prior * np.exp(-sharpness * excess)
            mass = posterior.sum(axis=1, keepdims=True)
            posterior /= mass
            divergence = -sharpness * np.sum(posterior * excess) - np.log(mass).sum()
            seen = float(np.sum(posterior * totals)) / n
            best = min(best, (pac_bayes_bound(seen, divergence + naming, n, delta), seen))
    return best
