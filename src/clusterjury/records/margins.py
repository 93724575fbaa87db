"""How often the fitted rows showed each of many events, so that new rows can be tested.

An event is about the user's own columns and never about the model, which flatters its own rows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np

from clusterjury.criteria.two_samples import log_p_more
from clusterjury.data.cells import quoted
from clusterjury.data.counts import Counts
from clusterjury.data.identifiers import FEWEST_ROWS
from clusterjury.data.schema import Column
from clusterjury.data.table import MISSING, Table
from clusterjury.evidence.resampling import Units
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored

Data = TypeVar("Data", Table, Counts)

Noun = Literal["Column", "Dimension", "Axis"]
"""Of a table, of an embedding, or of the principal axes that were fitted to distances."""

QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_ROWS, _CELLS = (500, 5000), 2_000_000
_WORDS, _JOINT_COLUMNS, _AXES = 2000, 64, 8


class Change(NamedTuple):
    log_p: float
    """Allowing for all the tests that were made."""
    column: str
    """Empty for a change in how columns go together."""
    what: str
    share: float = math.nan
    fitted_share: float = math.nan


class _Events(NamedTuple):
    hits: Floats
    """[weighting, event]"""
    totals: Floats
    floors: Floats | float
    """The least share that fitted rows are taken to have, where they also defined the event."""
    name: Callable[[int], tuple[str, str]]
    is_absence: bool = False
    """The hits are the rows that lack what is named."""


@stored("margins")
class Margins:
    cuts: Floats
    """[rounded down | up, quantile, numeric column and then the joint score]; or [word]."""
    columns: Ints
    """The words that are counted, or the numeric columns of the joint score."""
    whitening: Floats
    """The means of those columns, their spreads, and a matrix that decorrelates them."""
    noun: Noun = "Column"
    n_cells: float = 0.0
    """Of counts. Each was a chance to pick an event, so the test pays for all."""
    figures: tuple[Floats, ...] = ()
    """Hits, totals and floors, each [weighting, event]."""

    @classmethod
    def of(cls, data: Table | Counts, noun: Noun = "Column") -> Self:
        if isinstance(data, Counts):
            data, weights = _sample(data, _ROWS[1])
            holders = np.bincount(data.matrix.indices, minlength=data.matrix.shape[1])
            words = np.argsort(-holders, kind="stable")[:_WORDS]
            words = words[holders[words] >= FEWEST_ROWS]
            means = np.floor(data.matrix[:, words].sum(axis=0, dtype=float) / max(data.n_rows, 1))
            found = cls(means, words, np.empty(0), n_cells=_n_cells(data))
            return found._counting(found._of_words(data, weights))
        are_axes = noun == "Axis"
        data = data.select(data.schema.names[:_AXES]) if are_axes else data
        data, weights = _sample(data, int(np.clip(_CELLS // len(data.schema.columns), *_ROWS)))
        half = scattered(data.n_rows, data.n_rows // 2)
        width = min(data.numbers.shape[1], _JOINT_COLUMNS, data.n_rows // 10) * (not are_axes)
        columns = scattered(data.numbers.shape[1], width) if width > 1 else np.arange(0)
        found = cls(np.empty(0), columns, _whitening(data.numbers[half][:, columns]), noun)
        numbers = found._with_joint_score(data)
        numbers[half, -1] = np.nan  # Those rows shaped the score.
        found = replace(found, cuts=_cuts(numbers))
        return found._counting(found._of_table(data, numbers, weights))

    def _counting(self, blocks: Iterator[_Events]) -> Self:
        return replace(self, figures=_joined(list(blocks)))

    def changes(
        self, data: Table | Counts, most: int, level: float, *, counted: bool
    ) -> Iterator[Change]:
        """The event that most surely became commoner in `most` rows, and all within `level`.

        `counted` says that the frequencies of the new rows are known, as those of the fit were.
        """
        if isinstance(data, Counts):
            data, weights = _sample(data, most)
            blocks, unlisted = list(self._of_words(data, weights)), self.n_cells + _n_cells(data)
        else:
            unlisted = sum(data.unseen.values())
            data = data.select(data.schema.names[:_AXES]) if self.noun == "Axis" else data
            data, weights = _sample(data, most)
            blocks = list(self._of_table(data, self._with_joint_score(data), weights))
        hits, totals, _, old_hits, old_totals, floors = (
            each[counted and len(each) > 1 :] for each in (*_joined(blocks), *self.figures)
        )
        allowed = np.maximum(old_hits, floors * old_totals)
        # A change must show under every weighting, as we cannot know how the new rows were drawn.
        log_ps = log_p_more(hits[:, None], totals[:, None], allowed, old_totals).max(axis=(0, 1))
        log_ps += math.log(max(len(log_ps) + 2 * unlisted, 1))
        surest = np.argsort(log_ps, kind="stable")
        starts = np.cumsum([0, *(block.hits.shape[1] for block in blocks)])
        shares = [
            a[0] / np.maximum(b[0], 1e-300) for a, b in ((hits, totals), (old_hits, old_totals))
        ]
        for event in surest[: max(1, np.sum(log_ps <= math.log(level)))]:
            at = np.searchsorted(starts, event, "right") - 1
            shown = (abs(blocks[at].is_absence - float(each[event])) for each in shares)
            yield Change(float(log_ps[event]), *blocks[at].name(event - starts[at]), *shown)

    def _with_joint_score(self, table: Table) -> Floats:
        """The numbers, and each row's Mahalanobis distance."""
        scores = _standardized(table.numbers[:, self.columns], *self.whitening[:2])
        return np.column_stack([table.numbers, np.square(scores @ self.whitening[2:]).sum(axis=1)])

    def _of_table(self, table: Table, numbers: Floats, weights: Floats) -> Iterator[_Events]:
        schema, noun = table.schema, self.noun
        known, whole = weights @ ~np.isnan(numbers), weights.sum(axis=1, keepdims=True)
        for is_high, passes in enumerate((np.less, np.greater)):

            def name(at: int, is_high: int = is_high) -> tuple[str, str]:
                if at == len(schema.numeric):
                    return "", f"More rows have {('a common', 'a rare')[is_high]} mix of numbers"
                column = schema.numeric[at].name
                return column, f"{noun} {quoted(column)} has more {('low', 'high')[is_high]} values"

            tails = 1 - QUANTILES if is_high else QUANTILES
            for tail, cuts in zip(tails, self.cuts[is_high], strict=True):
                # New rows spread less along the first axes than the rows that chose them did.
                if noun != "Axis" or tail < 0.2:
                    yield _Events(weights @ passes(numbers, cuts), known, tail, name)
        if noun == "Column":
            gaps = np.maximum(whole - known[:, :-1], 0)
            yield _Events(gaps, whole, 0.0, lambda at: _gappier(schema.numeric[at], "gaps"))
        for column, codes in zip(schema.coded, table.codes.T, strict=True):
            yield from _of_levels(column, codes, weights)

    def _of_words(self, counts: Counts, weights: Floats) -> Iterator[_Events]:
        above = counts.matrix[:, self.columns].astype(float)
        above.data = (above.data > self.cuts[above.indices]).astype(float)

        def name(at: int, change: str) -> tuple[str, str]:
            word, cut = counts.vocabulary.name(self.columns[at]), self.cuts[at]
            amount = f" above {cut * counts.vocabulary.unit:g}" if cut else ""
            return word, f"{quoted(word) if word else 'A withheld word'} occurs{amount} {change}"

        return _both_ways(weights @ above, weights.sum(axis=1, keepdims=True), name)


def _gappier(column: Column, what: str) -> tuple[str, str]:
    return column.name, f"Column {quoted(column.name)} has more {what}"


def _of_levels(column: Column, codes: Ints, weights: Floats) -> Iterator[_Events]:
    size, is_ordered = len(column.levels), column.type == "ordered"
    places = np.where(codes == MISSING, size, codes)
    sums = np.array([np.bincount(places, each, size + 1) for each in weights])
    whole = sums.sum(axis=1, keepdims=True)
    # New rows bring values that the fit never saw, about as often as it saw rare ones (Good).
    rare = np.sum(sums[:, :-1], axis=1, keepdims=True, where=sums[:, :-1] < FEWEST_ROWS - 0.5)
    floors = (sums[:, -1:] + rare) / np.maximum(whole, 1e-300)
    yield _Events(sums[:, -1:], whole, floors, lambda _: _gappier(column, "gaps or new values"))

    def name(at: int, change: str) -> tuple[str, str]:
        value = "a withheld value" if at in column.withheld else quoted(column.levels[at])
        return (
            column.name,
            f"Column {quoted(column.name)} is {'at most ' * is_ordered}{value} {change}",
        )

    hits = sums[:, :-1].cumsum(axis=1) if is_ordered else sums[:, :-1]
    yield from _both_ways(hits, whole, name)


def _both_ways(
    hits: Floats, totals: Floats, name: Callable[[int, str], tuple[str, str]]
) -> Iterator[_Events]:
    yield _Events(hits, totals, 0.0, lambda at: name(at, "more often"))
    yield _Events(
        np.maximum(totals - hits, 0), totals, 0.0, lambda at: name(at, "less often"), True
    )


def _joined(blocks: list[_Events]) -> tuple[Floats, ...]:
    figures = (np.broadcast_arrays(*block[:3]) for block in blocks)
    return tuple(np.hstack(parts) for parts in zip(*figures, strict=True))


def _n_cells(counts: Counts) -> float:
    return float(counts.matrix.nnz + counts.unknown.sum())


def _sample(data: Data, most: int) -> tuple[Data, Floats]:
    """Some rows, and [weighting, row]: once each, by frequency and by weight, where those differ.

    Each weighting sums to the number of independent rows that it is worth.
    """
    is_told = data.usable | (getattr(data, "unknown", 0) > 0)
    rows = np.flatnonzero(is_told & (data.weights > 0))
    data = data.take(rows if data.frequencies.max() > 1 else rows[scattered(len(rows), most)])
    given = [np.ones(data.n_rows)]
    for weights in (data.frequencies, data.weights):
        given += [] if np.allclose(weights, given[-1]) else [weights]
    if not data.n_rows:
        return data, np.array(given)
    distinct, place = data.distinct()
    units = Units.of(distinct)
    if units.total > distinct.n_rows:  # Equal rows are separate observations.
        return data, np.array(given)
    merged = (np.bincount(place, weights) for weights in given)
    return data, np.array(
        [w * min(m.sum() / (m @ m), 1) for w, m in zip(given, merged, strict=True)]
    )


def _standardized(numbers: Floats, means: Floats, spreads: Floats) -> Floats:
    return np.nan_to_num(np.clip(numbers - means, -4 * spreads, 4 * spreads) / spreads)


def _whitening(numbers: Floats) -> Floats:
    known = np.ma.masked_invalid(numbers)
    means, spreads = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    scores = _standardized(numbers, means, spreads := np.where(spreads > 0, spreads, 1))
    values, axes = np.linalg.eigh(scores.T @ scores / max(len(scores), 1))
    return np.vstack([means, spreads, axes / np.sqrt(values + 0.02)])


def _cuts(numbers: Floats) -> Floats:
    """Order statistics, rounded outwards so as not to keep a row's own values. NaN for few rows."""
    ordered = np.sort(np.vstack([numbers, np.full(numbers.shape[1], np.nan)]), axis=0)
    ranks = np.ceil(QUANTILES[:, None] * np.sum(~np.isnan(numbers), axis=0)).astype(int) - 1
    cuts = np.where(ranks[-1] >= 8, np.take_along_axis(ordered, ranks, axis=0), np.nan)
    widths = np.nan_to_num(cuts[-1] - cuts[0])
    steps = np.ldexp(1.0, np.frexp(widths)[1] - 8)
    return np.where(widths > 0, [np.floor(cuts / steps), np.ceil(cuts / steps)] * steps, cuts)
