"""Find the columns that are worked out from others: copies, bands, sums and ratios.

A sample proposes a relation, and it counts only if every row bears it out, to within rounding.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from clusterjury.data.cells import listed
from clusterjury.data.identifiers import FEW, name_words
from clusterjury.data.limits import MAX_COMPARED
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Bools, Floats

_HINT = re.compile(
    r"\b(?:total|tot|sum|ratio|per|rate|avg|average|mean|diff|difference|net|profit|margin|share"
    r"|pct|percent|index|bmi|log|ln|sqrt|squared|rank|z|scaled|copy|dup)\b"
)
_EVIDENCE = 12.0
"""Nats against chance, beyond those for the number of pairs tried."""
_MOST_LEVELS = 100
_COPY = "a copy, on some scale, of"


class _Relation(NamedTuple):
    name: str
    sources: tuple[str, ...]
    is_plain: bool
    """A copy, or a sum or ratio whose terms count equally."""


def derived_columns(table: Table, sample: Table, kept: Collection[str]) -> dict[str, str]:
    """Why each is left out. `sample` has distinct rows, and `kept` names columns that must stay."""
    search = _Derivations(table, sample, kept)
    names = sorted((c.name for c in table.schema.columns if not c.source), key=search.derivedness)
    if len(names) > MAX_COMPARED:
        search.copies(names)
    elif len(names) > 1:
        search.rescalings([name for name in names if not table.schema[name].is_coded])
        search.formulas([name for name in names if name not in search.copied])
        search.recodings([name for name in names if name not in search.copied])
    return search.reasons


class _Derivations:
    """Its methods take names in order of `derivedness`."""

    def __init__(self, table: Table, sample: Table, kept: Collection[str]) -> None:
        self.table, self.sample, self.kept, self.schema = table, sample, kept, table.schema
        self.reasons: dict[str, str] = {}
        self.copied: set[str] = set()
        self.needed = _EVIDENCE + 2 * np.log(len(self.schema.columns))
        sizes = (48 * 8**power for power in range(12))
        steps = [step for size in sizes if (step := table.n_rows // size) > 1]
        self.stages = [table.take(slice(None, None, step)) for step in (*steps, 1)]

    def drop(self, name: str, how: str, *sources: str) -> None:
        if name not in self.kept:
            self.reasons.setdefault(name, f"it is {how} {listed(sources)}")
        if how == _COPY:
            self.copied.add(name)

    def derivedness(self, name: str) -> tuple[bool, bool, bool, int, str]:
        is_words = not self.schema[name].holds_numbers
        return name not in self.kept, _is_hinted(name), is_words, len(name), name

    def screen(
        self, names: list[str], test: Callable[[Floats, Floats], Bools], eligible: list[str]
    ) -> Callable[[str], list[str]]:
        """For a column, the eligible others that pass `test` against it on ever more rows."""
        early = cache(lambda stage: self.stages[stage].values(names))
        places = np.flatnonzero(np.isin(names, eligible))

        def passing(name: str) -> list[str]:
            others = places[places != (at := names.index(name))]
            for number, stage in enumerate(self.stages):
                if not len(others):
                    break
                if stage.n_rows <= 10_000:
                    cells = early(number)[np.r_[at, others]]
                else:
                    cells = stage.values([names[each] for each in (at, *others)])
                order = cells[0].argsort()[: np.count_nonzero(~np.isnan(cells[0]))]
                others = others[test(cells[0, order], cells[1:, order])]
            return [names[other] for other in others]

        return passing

    def pair(self, *names: str) -> tuple[Floats, Floats, Floats, Floats]:
        """Of two columns, where both have a value: those, and the frequencies; and their cells."""
        cells = self.table.values(names)
        seen = np.flatnonzero(~np.isnan(cells).any(axis=0))
        seen = seen[cells[0, seen].argsort()]
        return cells[0, seen], cells[1, seen], self.table.frequencies[seen], cells

    def copies(self, names: list[str]) -> None:
        """By hashing, which costs no more than a look at each column."""
        cells = self.sample.take(slice(None, None, 1 + self.sample.n_rows // 400)).values(names)
        cells = np.abs(cells - np.nan_to_num(cells).mean(axis=1, keepdims=True))
        cells /= np.fmax.reduce(cells, axis=1, keepdims=True, initial=1e-300)
        alike = defaultdict(list)
        for name, key in zip(names, np.nan_to_num(cells).astype(np.float16), strict=True):
            alike[key.tobytes()].append(name)
        for first, *others in alike.values():
            # Many markers that agree are a finding, as in `recodings`.
            if len(others) == 1 or not self.schema[first].is_coded:
                for name in others:
                    self.drop_if_rescaled(first, name, 2)

    def rescalings(self, names: list[str]) -> None:
        """Numbers that rise or fall with another in every row, as a logarithm or a cap does."""
        following = self.screen(names, _are_monotone, names)
        for source in names:
            for name in () if source in self.copied else following(source):
                self.drop_if_rescaled(source, name, FEW + 1)

    def drop_if_rescaled(self, source: str, name: str, fewest_values: int) -> None:
        x, y, rows, cells = self.pair(source, name)
        counts = _counts(y, rows)
        is_sure = len(counts) >= fewest_values and _nats(counts) > self.needed
        if is_sure and _are_monotone(x, y[None])[0] and _covers(*cells):
            self.drop(name, _COPY, source)

    def recodings(self, names: list[str]) -> None:
        """Answers that are bands of a number, or that another answer settles."""
        coded = [name for name in names if 0 < len(self.schema[name].levels) <= _MOST_LEVELS]
        settled_by = self.screen(names, _are_settled, names)
        cut_into = self.screen(names, _are_cut, [n for n in names if not self.schema[n].is_coded])
        follow = {n: [x for x in settled_by(n) if self.is_settled(n, x)] for n in coded}
        for name in coded:
            cut = [x for x in cut_into(name) if x not in follow[name] and self.is_cut(name, x)]
            if len(cut) == 1:  # Whatever parts the rows on two numbers was cut from neither.
                self.drop(name, "a band or flag cut from", *cut)
        # Where one answer settles most of the others, that is the finding, unless names say not.
        for name, own in follow.items():
            apart = [other for other in own if not (name in other or _is_hinted(other))]
            if 2 * len(apart) + 2 > len(names) and (len(apart) > 1 or len(names) == 2):
                self.kept = {*self.kept, name, *apart}
        for name, own in follow.items():
            for other in own:
                if name not in self.reasons or name not in follow.get(other, [name]):
                    self.drop(other, "a recoding of", name)

    def is_settled(self, name: str, other: str) -> bool:
        levels, values, rows, cells = self.pair(name, other)
        shown = 1 - len(np.unique(levels)) / max(
            rows.sum(), 1
        )  # A level's first row shows nothing.
        return _nats(_counts(values, rows)) * shown > self.needed and _covers(*cells)

    def is_cut(self, name: str, other: str) -> bool:
        """A band that was cut before its number was rounded shares a few values with the next."""
        values, levels, rows, cells = self.pair(other, name)
        counts, shared = _counts(levels, rows), (np.diff(values) == 0) & (np.diff(levels) != 0)
        blurred = rows @ np.isin(values, values[1:][shared])
        chance = len(counts) * np.log(len(counts) + 1) + np.log(rows.sum() + 1)
        is_sure = _nats(counts) - chance > self.needed
        return is_sure and blurred <= 0.2 * (rows.sum() - counts.max()) and _covers(*cells)

    def formulas(self, names: list[str]) -> None:
        """Sums, and then ratios and products as the sums of logarithms."""
        names = [n for n in names if self.schema[n].values or not self.schema[n].is_coded]
        for logged in (False, True):
            found = list(self.relations(names, logged=logged)) if len(names) > 1 else []
            # Spectra and projections hold many weighted sums, and none is an afterthought.
            are_few = sum(not each.is_plain for each in found) <= max(2, len(names) / 4)
            for name, sources, _ in (each for each in found if each.is_plain or are_few):
                if len(sources) > 1:
                    self.drop(
                        name,
                        f"a {'ratio or product' if logged else 'sum or difference'} of",
                        *sources,
                    )
                elif not (logged or self.schema[name].is_coded or self.schema[sources[0]].is_coded):
                    self.drop(name, _COPY, *sources)
            # A total stays in, since it may be what a share was divided by.
            names = [n for n in names if n not in self.copied and len(self.schema[n].levels) != 2]

    def relations(self, names: list[str], *, logged: bool) -> Iterator[_Relation]:
        """Regress each column on those before it, by sweeping their correlations."""
        given = self.sample.values(names)
        gaps = np.isnan(given) | (logged & (given == 0))
        fullest = np.argsort(gaps.sum(axis=1), kind="stable")
        complete = (~np.logical_or.accumulate(gaps[fullest])).sum(axis=1)
        chosen = np.sort(fullest[complete >= np.arange(len(names)) + 20])
        if len(chosen) < 2:
            return
        names, given = [names[at] for at in chosen], given[chosen][:, ~gaps[chosen].any(axis=0)]
        cells = np.log(np.abs(given)) if logged else given
        cells = cells - cells.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(cells, axis=1, keepdims=True) + 1e-150
        swept, basis = (cells / lengths) @ (cells / lengths).T, np.zeros(len(names), bool)
        if np.linalg.eigvalsh(swept)[0] > 0.02:
            return
        slack = np.linalg.norm(_rounding(given, logged=logged)[1] / lengths, axis=1)
        for at in range(len(names)):
            left = max(swept[at, at], 1e-14)
            is_term = basis & (
                swept[at] ** 2 * (cells.shape[1] - at) > -30 * left * swept.diagonal()
            )
            members, found = [*np.flatnonzero(is_term), at], None
            rounding = np.linalg.norm(np.r_[slack[at], (swept[at] * slack)[is_term]])
            if len(members) > 1 and left < min(0.02, 2 * rounding**2 + 1e-12):
                found = self.relation([names[each] for each in members], logged=logged)
            if found is None and left > 1e-10:
                _sweep(swept, basis, at)
            elif found is not None:
                yield found
                if found.name != names[at] and found.name not in self.kept:
                    _sweep(swept, basis, names.index(found.name))
                    _sweep(swept, basis, at)

    def relation(self, names: list[str], *, logged: bool) -> _Relation | None:
        """If the last column is a weighted sum of the others, the likeliest to be derived."""
        given = self.table.values(names)
        cells = given[:, ~(np.isnan(given) | (logged & (given == 0))).any(axis=0)]
        steps, slack = _rounding(cells, logged=logged)
        slack[[self.schema[name].is_coded for name in names]] = 1e-7  # Levels are not rounded.
        is_signed = np.array((cells < 0).any(axis=1))
        cells = np.log(np.abs(cells)) if logged else cells
        middles = np.median(cells, axis=1, keepdims=True)
        sizes = np.abs(cells - middles)
        if (np.count_nonzero(sizes, axis=1) < 10).any():
            return None
        # A wild row must not make all the others look alike.
        spreads = np.array([x.clip(max=4 * np.median(x[x > 0])).mean() for x in sizes])
        if (fit := _weights_within(cells - middles, spreads, slack)) is None:
            return None
        weights, rounded = fit
        if len(signs := Counter(weights > 0)) == 1 and len(names) > 2:
            return None  # The parts of a fixed whole all count.

        def derivedness(at: int) -> tuple[object, ...]:
            if len(names) == 2:
                return names[at] not in self.kept, round(steps[at] / spreads[at], 6), at
            is_total = signs[weights[at] > 0] == 1 and not logged
            marks = (
                is_total and len(names) > 4,
                _is_hinted(names[at]),
                (steps <= steps[at]).sum() == 1,
            )
            is_difference = is_signed[at] and is_signed.sum() == 1
            return *marks, is_difference, is_total, steps[at] < 1, -abs(middles[at, 0])

        at = max(range(len(names)), key=derivedness) if rounded is None else rounded
        others = np.abs(np.delete(weights, at) / weights[at if logged else at - 1])
        is_plain = np.isin(others.round(1), (0.5, 1, 2)).all() if logged else np.ptp(others) < 0.02
        sources = tuple(sorted(set(names) - {names[at]}, key=self.schema.names.index))
        is_covered = _covers(np.delete(given, at, axis=0).sum(axis=0), given[at])
        return _Relation(names[at], sources, bool(is_plain)) if is_covered else None


def _is_hinted(name: str) -> bool:
    return bool(_HINT.search(name_words(name)))


def _covers(source: Floats, derived: Floats) -> bool:
    """Whether little is lost with a column, since its source is seldom missing where it is not."""
    return bool(np.isnan(source[~np.isnan(derived)]).mean() <= 0.1)


def _counts(values: Floats, rows: Floats) -> Floats:
    return np.bincount(np.unique(values, return_inverse=True)[1], rows)


def _nats(counts: Floats) -> float:
    """What it takes to write down a column whose values have these counts."""
    return float(counts @ np.log(counts.sum() / counts))


def _are_monotone(ascending: Floats, others: Floats) -> Bools:
    """Which of [column, row] are equal where `ascending` is, and otherwise move one way."""
    steps = np.diff(others)
    up, down = steps > 0, steps < 0
    return np.array(~(up.any(1) & down.any(1)) & ~(up | down)[:, np.diff(ascending) == 0].any(1))


def _ranges(levels: Floats, others: Floats) -> list[Floats]:
    starts = np.flatnonzero(np.diff(levels, prepend=-np.inf))
    return [end.reduceat(others, starts, axis=1) for end in (np.fmin, np.fmax)]


def _are_settled(levels: Floats, others: Floats) -> Bools:
    """Which have one value at each level."""
    return np.array(~np.less(*_ranges(levels, others)).any(axis=1))


def _are_cut(levels: Floats, others: Floats) -> Bools:
    """Which have a range of their own at each level, or at one of two, as "normal" has."""
    lows, highs = _ranges(levels, others)
    found = ~(np.sort(highs)[:, :-1] > np.sort(lows)[:, 1:]).any(axis=1)
    for at in (0, 1) if lows.shape[1] == 2 else ():
        rest = others[:, levels != levels[-at]]
        found |= ~((lows[:, [at]] < rest) & (rest < highs[:, [at]])).any(axis=1)
    return np.array(found & np.diff(np.sort(lows)).all(axis=1))


def _sweep(matrix: Floats, basis: Bools, at: int) -> None:
    """Take a column into the regressors, or out again."""
    pivot, row = matrix[at, at], matrix[at].copy()
    matrix -= np.outer(row, row / pivot)
    matrix[at] = matrix[:, at] = row / abs(pivot)
    matrix[at, at], basis[at] = -1 / pivot, not basis[at]


def _rounding(cells: Floats, *, logged: bool) -> tuple[Floats, Floats]:
    """Each column's last decimal place or 0, and how far each cell or its logarithm may be off."""
    steps, sizes = np.zeros(len(cells)), np.abs(cells)
    for step in 10.0 ** np.arange(-6, 1):
        is_round = np.abs(sizes - step * np.rint(sizes / step)) <= np.minimum(
            sizes * 1e-7, step / 20
        )
        steps[is_round.all(axis=1)] = step
    slack = steps[:, None] / 2 + 2e-7 * sizes
    return steps, slack / sizes if logged else slack


def _weights_within(
    centred: Floats, spreads: Floats, slack: Floats
) -> tuple[Floats, int | None] | None:
    """Those that sum the columns to a constant in every row, if the slack allows any; and the
    column whose coarse rounding it takes, from which the others could not be had back."""
    slack = slack + 1e-9 * spreads[:, None]
    terms = np.vstack([centred[:-1] / spreads[:-1, None], np.ones(centred.shape[1])])
    trust = 1 / (slack / spreads[:, None]).sum(axis=0)
    *slopes, offset = np.linalg.lstsq((terms * trust).T, centred[-1] * trust)[0]
    weights = np.r_[slopes / spreads[:-1], -1]
    errors, bounds = np.abs(weights @ centred + offset), np.abs(weights)[:, None] * slack
    # Answers that differ by a step now and then are two answers, so only one may be coarse.
    is_coarse = np.median(slack, axis=1) > 0.01 * spreads
    fine = bounds[~is_coarse].sum(axis=0)
    if errors.mean() <= 0.1 * (np.abs(weights) * spreads).max():
        for at in (None, *np.flatnonzero(is_coarse).tolist()[::-1]):
            if (errors <= 1.4 * (fine if at is None else fine + bounds[at])).all():
                return weights, at
    return None
