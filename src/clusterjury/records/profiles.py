"""What sets each cluster apart, by effect sizes. Tests on clustered columns would be invalid."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from clusterjury.data.identifiers import FEWEST_ROWS
from clusterjury.data.schema import Column
from clusterjury.data.table import Table
from clusterjury.models.mixture.encoding import column_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks

SMALL_EFFECT = 0.2
"""Cohen's threshold, for both d and h."""
MOST_TRAITS = 5

_LARGEST_EFFECT = 10.0
_COUNTED_LEVELS, _SHOWN_LEVELS, _SHOWN_COLUMNS = 200, 6, 30
_BLOCK_CELLS = 1 << 17


@stored("feature")
class Feature:
    """A column's mean, or the share of the rows that give one of its answers."""

    column: str
    level: str | None
    overall: float
    spread: float = 0.0
    unit: str = ""
    is_date: bool = False


@stored("profile")
class Profile:
    features: tuple[Feature, ...]
    """Column by column, those that differ most between clusters first."""
    values: Floats
    """[cluster, feature]."""
    elsewhere: Floats
    """[cluster, feature]: the same figure for the rows of all other clusters."""
    effects: Floats
    """[cluster, feature]: Cohen's d for a mean and Cohen's h for a share."""
    names: tuple[str, ...] = ()
    """What is true of most rows of each cluster. Format 1 has none."""

    def __post_init__(self) -> None:
        shapes = {self.values.shape, self.elsewhere.shape, self.effects.shape}
        if shapes != {(len(self.values), len(self.features))}:
            raise ValueError("a profile's figures do not match its features")

    def traits(self, cluster: int) -> list[int]:
        """The features that set a cluster apart, the strongest first and one for each column."""
        effects = self.effects[cluster]
        # What a cluster answers says more than what it does not.
        lacking = np.array([each.level is not None for each in self.features], bool) & (effects < 0)
        strength = np.abs(effects) * np.where(lacking, 0.5, 1)
        best: dict[str, int] = {}
        for feature in np.argsort(-strength, kind="stable").tolist():
            if len(best) == MOST_TRAITS or strength[feature] < SMALL_EFFECT:
                break
            best.setdefault(self.features[feature].column, feature)
        return list(best.values())

    def take(self, kept: list[int]) -> "Profile":
        figures = (self.values[:, kept], self.elsewhere[:, kept], self.effects[:, kept])
        return Profile(tuple(self.features[i] for i in kept), *figures)


@dataclass(frozen=True)
class _Sums:
    """Each [cluster, feature], with values measured from `origins`."""

    features: list[tuple[Column, str | None]]
    origins: Floats
    known: Floats
    totals: Floats
    squares: Floats


def values_of(table: Table, column: Column, rows: Ints | slice = slice(None)) -> Floats:
    """Numbers, or the scores of levels. NaN where missing."""
    cells = column_of(table, column.name)[rows]
    return np.r_[column.scores, np.nan].take(cells, mode="clip") if column.is_coded else cells


def profile_of(table: Table, labels: Ints, k: int) -> Profile:
    """From every row, with its weight. Rows labelled -1 and missing cells are left out."""
    weights, labels = table.weights * (labels >= 0), np.maximum(labels, 0).astype(np.intp)
    unwrapped, starts = cut_open(table, labels, weights)
    parts = [_number_sums(unwrapped, labels, weights, k)]
    coded = enumerate(table.schema.coded)
    for found in parallel_map(lambda x: list(_level_sums(table, *x, labels, weights, k)), coded):
        parts += found
    sums = _Sums(
        [feature for part in parts for feature in part.features],
        *(np.hstack([getattr(part, name) for part in parts]) for name in _FIGURES),
    )
    rows = np.bincount(labels, table.frequencies * (weights > 0), k)
    profile = _compared(sums, rows)
    features = list(profile.features)
    for at, start in starts.items():
        period = table.schema.numeric[at].period
        for means in (profile.values, profile.elsewhere):
            means[:, at] = (means[:, at] - start) % period + start
        features[at] = replace(
            features[at], overall=(features[at].overall - start) % period + start
        )
    return _abridged(replace(profile, features=tuple(features)), rows / rows.sum())


def cut_open(table: Table, labels: Ints, weights: Floats) -> tuple[Table, dict[int, float]]:
    """With each circle cut where it parts the clusters least, so that 23 and 1 average midnight.

    Also, by column, where the user's own values start.
    """
    periods = {at: c.period for at, c in enumerate(table.schema.numeric) if c.type != "date"}
    cyclic, starts = {at: period for at, period in periods.items() if period}, {}
    numbers = table.numbers.copy() if cyclic else table.numbers
    for at, period in cyclic.items():
        starts[at] = -period / 2 if table.extremes[0, at] < 0 else 0.0
        turns = np.nan_to_num(weights * np.exp(2j * np.pi * numbers[:, at] / period))
        pulls = np.bincount(labels, turns.real) + 1j * np.bincount(labels, turns.imag)
        cuts = np.arange(48) / 48
        nearness = np.exp(4 * np.cos(2 * np.pi * cuts[:, None] - np.angle(pulls))) @ np.abs(pulls)
        cut = period * cuts[nearness.argmin()]
        numbers[:, at] = (numbers[:, at] - cut) % period + cut
    return replace(table, numbers=numbers), starts


_FIGURES = ("origins", "known", "totals", "squares")


def _number_sums(table: Table, labels: Ints, weights: Floats, k: int) -> _Sums:
    numbers = table.numbers
    some = numbers[:: 1 + len(numbers) // 500]
    middles = (~np.isnan(some)).sum(axis=0, keepdims=True) // 2  # A mean could be wild.
    origins = np.nan_to_num(np.take_along_axis(np.sort(some, axis=0), middles, 0)[0])

    def add_up(rows: slice) -> Floats:
        block = numbers[rows] - origins
        n = len(block)
        members = sparse.csc_array((weights[rows], labels[rows], np.arange(n + 1)), (k, n))
        known = np.tile(np.bincount(labels[rows], weights[rows], k)[:, None], len(origins))
        if (gaps := np.isnan(block)).any():
            block[gaps], known = 0, members @ ~gaps
        return np.array([known, members @ block, members @ (block * block)])

    blocks = row_blocks(len(numbers), max(16 * k, _BLOCK_CELLS // (1 + len(origins))))
    features: list[tuple[Column, str | None]] = [(c, None) for c in table.schema.numeric]
    return _Sums(features, origins, *np.sum(parallel_map(add_up, blocks), axis=0))


def _level_sums(
    table: Table, index: int, column: Column, labels: Ints, weights: Floats, k: int
) -> Iterator[_Sums]:
    n_levels = len(column.levels)
    codes = np.minimum(table.codes[:, index], n_levels)
    cells = np.bincount(labels * (n_levels + 1) + codes, weights, k * (n_levels + 1))
    counts = cells.reshape(k, -1)[:, :-1]
    known = counts.sum(axis=1, keepdims=True)
    if column.type == "ordered" and len(column.values) > 2:
        offsets = (column.scores - column.scores[0])[:, None]
        moments = counts @ offsets, counts @ offsets**2
        yield _Sums([(column, None)], column.scores[:1], known, *moments)
    rows = np.bincount(codes, table.frequencies, n_levels)[:n_levels]
    rows[list(column.withheld)] = 0
    common = np.argsort(-rows, kind="stable")[:_COUNTED_LEVELS]
    common = common[rows[common] >= FEWEST_ROWS]
    if column.type == "ordered":
        common.sort()
    features: list[tuple[Column, str | None]] = [(column, column.levels[i]) for i in common]
    counts = counts[:, common]
    yield _Sums(features, np.zeros(len(common)), np.tile(known, len(common)), counts, counts)


def _compared(sums: _Sums, rows: Floats) -> Profile:
    def moments(known: Floats, totals: Floats, squares: Floats) -> tuple[Floats, Floats]:
        known = np.where(known > 1e-9 * sums.known.sum(axis=0), known, np.nan)
        return totals / known, np.maximum(squares / known - (totals / known) ** 2, 0)

    def angle(shares: Floats) -> Floats:
        return 2 * np.arcsin(np.sqrt(np.clip(shares, 0, 1)))

    parts = (sums.known, sums.totals, sums.squares)
    means, variances = moments(*parts)
    others, other_variances = moments(*(part.sum(axis=0) - part for part in parts))
    overall, spread = moments(*(part.sum(axis=0) for part in parts))
    pooled = np.sqrt(np.maximum((variances + other_variances) / 2, 1e-12 * spread))
    cohens_d = (means - others) / np.where(pooled > 0, pooled, np.inf)
    is_share = np.array([level is not None for _, level in sums.features], bool)
    effects = np.where(is_share, angle(means) - angle(others), cohens_d)
    effects = np.nan_to_num(effects).clip(-_LARGEST_EFFECT, _LARGEST_EFFECT)
    enough, enough_others = rows >= FEWEST_ROWS, rows.sum() - rows >= FEWEST_ROWS
    means[~enough], others[~enough_others], effects[~(enough & enough_others)] = np.nan, np.nan, 0
    features = tuple(
        Feature(column.name, level, mean, variance**0.5, column.unit, column.type == "date")
        for (column, level), mean, variance in zip(
            sums.features, (overall + sums.origins).tolist(), spread.tolist(), strict=True
        )
    )
    return Profile(features, means + sums.origins, others + sums.origins, effects)


def _abridged(profile: Profile, shares: Floats) -> Profile:
    """Every cluster's traits, and the main features of the columns that differ most."""
    traits = {feature for cluster in range(len(shares)) for feature in profile.traits(cluster)}
    contrast = shares @ np.abs(profile.effects)
    columns: dict[str, list[int]] = {}
    for index, feature in enumerate(profile.features):
        columns.setdefault(feature.column, []).append(index)
    kept = []
    ranked = sorted(columns.values(), key=lambda features: -contrast[features].max())
    for rank, features in enumerate(ranked):
        if rank >= _SHOWN_COLUMNS:
            main = []
        elif profile.features[features[0]].level is None and len(features) > _SHOWN_LEVELS:
            main = features[:1]
        else:
            main = sorted(features, key=lambda i: -profile.features[i].overall)[:_SHOWN_LEVELS]
        kept += [feature for feature in features if feature in main or feature in traits]
    return profile.take(kept)
