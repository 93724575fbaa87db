"""From a table to its levels, headline and verdict: the jury's outcome within the user's limits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from clusterjury.criteria.partitions import contingency
from clusterjury.data.roles import find_columns
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.precompile import precompile
from clusterjury.selection import account, methods
from clusterjury.selection.confidence import calibrated
from clusterjury.selection.constraints import exactly, without_small
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Level, Offer, Selection, Verdict
from clusterjury.selection.predictors import centres_for, level_for, refined
from clusterjury.selection.request import Request
from clusterjury.selection.reruns import Rerun
from clusterjury.selection.views import WIDE, View, lone_columns

FIRST_KERNELS = Path(__file__).with_name("first_kernels.jsonl")
"""Written by `python -m benchmarks.first_kernels`."""
SEGMENTS = range(3, 8)
"""Among which the best plain segmentation is sought."""
MOST_LEVELS, MOST_ALTERNATIVES = 10, 3
MOST_WIDENED = 12
"""Of a range of k, so many get candidates from every series."""
DIFFERENT, WELL_SUPPORTED = 0.5, 0.03
"""An alternative shares under the first of its pairs with the headline either way, and is
separated, or has the second as its support together with its like."""


def _weighed(table: Table, request: Request) -> tuple[Table, Request]:
    """Without the columns of zero weight, and with the weights under the table's own names."""
    names = table.schema.names
    weights = {
        name: weight
        for key, weight in request.column_weights.items()
        for name in find_columns([*names, *table.schema.set_aside], key, "column_weights")
    }
    kept = [name for name in names if weights.get(name, 1) > 0]
    if not kept:
        raise InputError("column_weights gives every column zero; leave one above it.")
    weights = {name: weight for name, weight in weights.items() if name in kept and weight != 1}
    return table.select(kept), replace(request, column_weights=weights)


@dataclass(frozen=True, eq=False)
class Search:
    """One table before the jury. Levels are made from it as they are asked for."""

    jury: Jury
    request: Request

    @cached_property
    def chance(self) -> float:
        return self.jury.ruling.chance_of_clusters if self.jury.can_judge else 0.0

    @property
    def belief_at_given_k(self) -> float:
        """Whoever asks for a k wants segments in any case, so a doubt of clusters counts twice."""
        return self.chance**2

    @property
    def table(self) -> Table:
        return self.jury.sample.table

    def _large_enough(self, jury: Jury) -> Bools:
        least = self.request.min_size / self.table.weights.sum() * len(jury.sample.rows)
        return np.exp(jury.scores["smallest cluster"]) >= least * (1 - 1e-6)

    @cached_property
    def favourite(self) -> int:
        """The candidate that agrees best with the pool, by its support."""
        return int(self.jury.expected.argmax())

    @property
    def own_k(self) -> int:
        return int(self.jury.ks[self.favourite])

    @property
    def allowed(self) -> list[int]:
        """Where the jury's own k is not."""
        ks = self.request.ks or range(2, (self.request.max_k or 1) + 1)
        return [k for k in ks if k > 1 and self.request.allows(k)] or [1]

    def notes(self, jury: Jury, outcome: Outcome) -> tuple[str, ...]:
        return account.notes(jury.view_of(outcome.leader), self.request)

    def best_k(self, allowed: list[int]) -> int:
        """Under "none" the plain segmentation that the other methods best agree with."""
        if len(allowed) == 1 or not self.jury.can_judge:
            return allowed[0]
        jury = self.jury.widened(
            allowed if len(allowed) <= MOST_WIDENED else [allowed[0], allowed[-1]]
        )
        merit = jury.expected if self.chance >= 0.5 else jury.consensus
        merit = np.where(np.isin(jury.ks, allowed), merit + 2 * self._large_enough(jury), -np.inf)
        return int(jury.ks[merit.argmax()]) if np.isfinite(merit.max()) else allowed[0]

    @cached_property
    def _outcomes(self) -> dict[int, tuple[Jury, Outcome] | None]:
        return {}

    def outcome(self, k: int) -> tuple[Jury, Outcome] | None:
        if k not in self._outcomes:
            self._outcomes[k] = None
            if self.jury.can_judge and 1 < k <= max(2 * self.jury.pool.most, *self.jury.ks):
                jury = self.jury.widened([k])
                eligible = jury.ks == k
                # At its own k the jury's small clusters are merged away, not traded for others.
                is_own = self.chance >= 0.5 and k == self.own_k and self.request.ks is None
                if not is_own and (fitting := eligible & self._large_enough(jury)).any():
                    eligible = fitting
                if eligible.any():
                    belief = 1.0 if is_own else self.belief_at_given_k
                    self._outcomes[k] = jury, jury.vote(eligible, max(belief, 1e-6))
        return self._outcomes[k]

    def uncalibrated(self, jury: Jury, outcome: Outcome) -> Level:
        labels, leader, classes = outcome.labels, outcome.leader, jury.pool.classes
        method, view = account.method_of(jury, outcome), jury.view_of(leader)
        design = (
            classes.design
            if classes
            and (
                classes.design.layout.n_coded
                or classes.design.has_gaps
                or jury.series_of(leader).method == "latent classes"
            )
            else None
        )
        level = level_for(method, view, labels, self.request.seed, design, outcome.voters.agreement)
        return refined(level, view)

    def _level_of(self, jury: Jury, outcome: Outcome) -> Level:
        level = calibrated(self.uncalibrated(jury, outcome), jury, outcome)
        return replace(level, refit=Rerun.of(jury, outcome))

    @cached_property
    def _plain_view(self) -> View:
        first = self.jury.pool.views[0]
        request = (
            replace(self.request, metric=None) if first.metric != "euclidean" else self.request
        )
        return methods.view_for("kmeans", self.table, request, first.name, None)

    def _build(self, k: int) -> Level:
        if found := self.outcome(k):
            return self._level_of(*found)
        view = self.jury.pool.views[0]
        if k == 1:
            model = centres_for(view, np.zeros(len(view.points), np.int64))
            return Level("one population", model, np.zeros(1, np.int64))
        return methods.fitted("kmeans", self._plain_view, self.request, k)

    @cached_property
    def build(self) -> Callable[[int], Level]:
        return cache(self._build)

    def level(self, k: int) -> Level:
        level = exactly(k, self.build, self.jury.pool.views[0], self.request)
        if level.k < k:
            plain = cache(partial(methods.fitted, "kmeans", self._plain_view, self.request))
            return max(level, exactly(k, plain, self._plain_view, self.request), key=lambda x: x.k)
        return level

    def alternatives(self, headline: Outcome) -> tuple[Level, ...]:
        """Well-supported groupings that neither merge nor split the headline or each other."""
        jury, found = self.jury, list[Level]()
        support = np.sqrt(jury.ruling.support) / np.sqrt(jury.ruling.support).sum()
        is_open = self._large_enough(jury) & np.array([self.request.allows(k) for k in jury.ks])
        labels, has_gaps = headline.labels, [jury.is_separated(i) for i in range(len(jury.ks))]
        for _ in range(MOST_ALTERNATIVES):
            is_open &= [_nesting(labels, each.labels) < DIFFERENT for each in jury.proposals]
            backing = (jury.case.rand > DIFFERENT) @ (support * is_open)
            is_open &= (backing > WELL_SUPPORTED) | has_gaps
            if not is_open.any():
                break
            best = int(
                np.where(is_open, jury.case.rand @ (jury.ruling.support * is_open), -1).argmax()
            )
            outcome = jury.vote(
                is_open & (jury.ks == jury.ks[best]) & (jury.case.rand[best] > DIFFERENT), 1, 0
            )
            found.append(
                without_small(self._level_of(jury, outcome), self.table, self.request.min_size)
            )
            labels = outcome.labels
        kept = [level for level in found if level.k > 1]
        return tuple(
            islice(chain(kept, self._shown_by_one_column(headline, kept)), MOST_ALTERNATIVES)
        )

    def _shown_by_one_column(self, headline: Outcome, known: list[Level]) -> Iterator[Level]:
        """The pool seldom holds these, as its views favour what several columns show."""
        sample, request = self.jury.sample, self.request
        if self.jury.pool.views[0].pairwise is not None or not isinstance(self.table, Table):
            return
        rows = self.table.take(sample.rows)
        seen = [headline.labels, *(level.labels(rows) for level in known)]
        own = replace(request, column_weights={}, metric=None)
        for name in lone_columns(sample, request)[:MOST_ALTERNATIVES]:
            search = Search(Jury.of(self.table.select([name]), own), own)
            if search.chance >= 0.5:
                level = without_small(search.build(search.own_k), self.table, request.min_size)
                is_new = all(_nesting(each, level.labels(rows)) < DIFFERENT for each in seen)
                if is_new and level.k > 1 and request.allows(level.k):
                    yield level

    def recommended(self, k: int) -> tuple[int, ...]:
        """Levels: the headline's neighbours, the best-supported ks, and some well past it."""
        most = min(self.request.max_k or np.inf, self.jury.pool.most, self.table.n_rows)
        if self.request.min_size:
            most = min(most, self.table.weights.sum() // (1.5 * self.request.min_size))
        if self.chance < 0.5:
            wanted = [2, *SEGMENTS]
        else:
            by_k, found = (
                np.bincount(self.jury.ks, self.jury.ruling.support),
                self.own_k,
            )
            finer = [max(found + 2, round(1.5 * found)), max(found + 4, round(2.5 * found))]
            wanted = [
                found,
                *finer,
                found + 1,
                found - 1,
                2,
                *np.argsort(-by_k, kind="stable")[:5].tolist(),
                3,
                found // 2,
            ]
        kept = dict.fromkeys([1, k, *(each for each in wanted if 1 < each <= most)])
        return tuple(sorted(list(kept)[:MOST_LEVELS]))

    def selection(self) -> Selection:
        jury, request, found = self.jury, self.request, 1
        verdict: Verdict = "none"
        if self.chance >= 0.5:
            natural = without_small(self.build(self.own_k), self.table, request.min_size)
            found = natural.k
        if found > 1:
            verdict = "separated" if jury.is_separated(self.favourite) else "overlapping"
        if request.allows(found):
            headline = natural if found > 1 else self.build(1)
        else:
            headline = self.level(self.best_k(self.allowed))
        if not request.allows(headline.k) and request.min_size:
            raise InputError(
                f"The rows do not form {request.min_k} clusters that are large enough; "
                "lower k or min_size."
            )
        won = self.outcome(headline.k if found == 1 or headline.k != found else self.own_k)
        ks = self.recommended(headline.k)
        segments = [k for k in ks if k in SEGMENTS] or [ks[-1]]
        alternatives = cache(partial(self.alternatives, won[1])) if won and found > 1 else tuple
        segments_k = 0 if found > 1 else headline.k if headline.k > 1 else self.best_k(segments)
        heard = jury if jury.can_judge else None
        candidates = account.candidates(heard, won, headline)
        rivals = segments if headline.k == 1 else request.ks or ()
        choice = account.choice(candidates, rivals, segments_k or headline.k, verdict)
        return Selection(
            levels=(headline,),
            k=headline.k,
            verdict=verdict,
            reason=f"{account.reason(heard, won, found, headline.k)} {choice}".strip(),
            candidates=candidates,
            notes=self.notes(*won) if won else (),
            chance_of_clusters=self.chance,
            segments_k=segments_k,
            offer=Offer(ks, self.level, alternatives, jury.agreement if jury.can_judge else None),
        )


def _nesting(first: Ints, second: Ints) -> float:
    """Beyond chance, the share of the finer labeling's pairs that the coarser keeps together."""
    cells = contingency(first, second)
    both, rows, columns, whole = (
        np.sum(x**2) for x in (cells, cells.sum(1), cells.sum(0), cells.sum())
    )
    chance = rows * columns / whole
    return float((both - chance) / (min(rows, columns) - chance + 1e-9))


def select_table(table: Table, request: Request, pairwise: Floats | None = None) -> Selection:
    """`pairwise` holds the true distances between rows that are coordinates found for them."""
    if request.method not in (None, *methods.METHODS):
        choices = ", ".join(methods.METHODS)
        raise InputError(f"method is {request.method!r}; for a table choose {choices}.")
    table, request = _weighed(table, request)
    precompile(FIRST_KERNELS)
    own = replace(request, method=None)
    search = Search(Jury.of(table, own, pairwise).finer(), own)
    if request.method is None:
        return search.selection()
    default, views = search.selection(), search.jury.pool.views
    if request.method == "nml":
        return methods.by_shortest_code(table, request, default, views[0])
    name = search.jury.view_of(search.favourite).name if search.chance >= 0.5 else ""
    is_shared = name == "shared" or (views[0].name == "shared" and len(table.schema.columns) > WIDE)
    return methods.by_named_method(table, request, default, "shared" if is_shared else "", pairwise)
