"""Choose the clustering that best predicts a target column, and bound its error.

One half of the rows proposes clusterings and the guess for each cluster. The other half chooses
among them, and its bound pays for every clustering proposed.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from clusterjury.criteria.bounds import Guarantee, holdout_bound, pac_bayes_bound
from clusterjury.criteria.labels import joined, without_gaps
from clusterjury.criteria.multinomial import dirichlet_costs
from clusterjury.criteria.partitions import contingency
from clusterjury.data.cells import listed, quoted
from clusterjury.data.table import Table
from clusterjury.evidence.certificates import (
    INDEPENDENT_ROWS,
    UNCOVERED_WEIGHTS,
    ColumnBound,
    Loss,
    rank_columns,
)
from clusterjury.evidence.columns import classes_of
from clusterjury.evidence.resampling import Units
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.search import sweep
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.request import Request
from clusterjury.selection.within import best_within

# Components that might predict a target, and their merges. Only training rows are seen here.

MOST_COMPONENTS = 12
_MOST_LEVELS = 64
_SEARCH_ROWS = 3000

Origin = Literal["levels", "mixture", "classes"]
"""A column's own levels; a mixture that never sees the target; one component for each class."""


def class_cost(counts: Floats) -> Floats:
    """Nats for the classes of each group, from counts [..., class], under Jeffreys's prior."""
    return dirichlet_costs(counts, 0.5)


def saving(groups: Ints, classes: Ints, weights: Floats) -> float:
    """Nats saved on the target's classes by knowing the groups. Idle groups make it negative."""
    counts = contingency(groups, classes, weights)
    return float(class_cost(counts.sum(axis=0)) - class_cost(counts).sum())


@dataclass(frozen=True)
class MixtureRecipe:
    columns: tuple[str, ...]
    origin: Origin

    def fit(self, table: Table, classes: Ints, fewest: int, seed: int) -> MixtureModel:
        """A mixture on the columns, with `fewest` components or more if the recipe has a choice."""
        table = table.select(self.columns)
        design = plain_design(table)
        if self.origin == "mixture":
            sample = design.sample(_SEARCH_ROWS, generator(seed, "sample"))
            most = max(fewest, MOST_COMPONENTS)
            found = sweep(sample, min_k=fewest, max_k=most, seed=seed)
            _, fit = min(found.values(), key=lambda s: (s.fit.k < fewest, s.cost))
        else:
            labels = table.codes[:, 0] if self.origin == "levels" else classes
            fit = best_within(design, without_gaps(labels))
        return MixtureModel.of(design.layout, fit)


def recipes(table: Table, classes: Ints) -> list[MixtureRecipe]:
    """On the 1, 2, 4 and 8 columns that tell most alone, on all that tell anything, and on all."""
    savings = {
        name: saving(column, classes, table.weights)
        for name, column in classes_of(table, table.weights, 4).items()
    }
    ranked = sorted(savings, key=lambda name: (-savings[name], name))
    telling = max(1, sum(savings[name] > 0 for name in ranked))
    sizes = {*(size for size in (1, 2, 4, 8) if size < telling), telling, len(ranked)}
    origins: tuple[Origin, ...] = ("mixture", "classes")
    few_classes = len(np.unique(classes)) <= _MOST_LEVELS
    found = [
        MixtureRecipe(tuple(ranked[:size]), origin)
        for size in sorted(sizes, reverse=True)
        for origin in origins[: 1 + few_classes]
    ]
    (best,) = table.select(ranked[:1]).schema.columns
    if best.is_coded and len(best.levels) <= _MOST_LEVELS:
        found.append(MixtureRecipe((best.name,), "levels"))
    return found


def merges(chances: Floats, classes: Ints, weights: Floats) -> dict[int, Ints]:
    """For each k, the cluster of each component, joining first those whose classes are alike."""
    size = chances.shape[1]
    counts = np.zeros((size, int(classes.max()) + 1))
    np.add.at(counts, (chances.argmax(axis=1), classes), weights)
    groups = np.arange(size)
    found = {size: groups}
    for k in range(size, 1, -1):
        first, second = np.triu_indices(k, 1)
        own = class_cost(counts)
        rises = class_cost(counts[first] + counts[second]) - own[first] - own[second]
        idle = counts.sum(axis=1) == 0
        cheapest = np.where(idle[first] | idle[second], -np.inf, rises).argmin()
        kept, gone = first[cheapest], second[cheapest]
        counts[kept] += counts[gone]
        counts = np.delete(counts, gone, axis=0)
        found[k - 1] = groups = joined(groups, kept, gone)
    return found


DELTA = 0.05
"""Half goes to the clusterings and half to the columns, so that all the bounds hold together."""
FEWEST_ROWS = 10
MOST_ROWS = 50_000
_TIE = 3.0
"""Nats. Within this of the best, fewer clusters win, and then the earlier recipe."""
_SURE = 0.99


@dataclass(frozen=True)
class TargetSelection(Selection):
    guarantees: dict[int, Guarantee] = field(default_factory=dict)
    """By k."""
    columns: tuple[ColumnBound, ...] = ()


class _Trial(NamedTuple):
    recipe: MixtureRecipe | None
    level: Level
    saving: float
    loss: float
    """Capped, as a share of the cap."""
    error: float
    smallest_share: float
    confidence: float
    misses: Floats


@dataclass(frozen=True, eq=False)
class _Halves:
    """The rows of both halves, with the weight that each has in either."""

    table: Table
    classes: Ints
    loss: Loss
    train: Floats
    test: Floats

    def judge(self, recipe: MixtureRecipe | None, level: Level, chances: Floats) -> _Trial:
        pooled = level.pool(chances)
        labels = pooled.argmax(axis=1)
        sizes = np.bincount(labels, self.train + self.test, level.k)
        rule = self.loss.rule(labels, self.train)
        return _Trial(
            recipe,
            level,
            saving(labels, self.classes, self.test),
            *self.loss.means(labels, rule, self.test),
            float(sizes.min() / sizes.sum()),
            float(np.average(pooled.max(axis=1), weights=self.test)),
            self.loss.misses(labels, rule, self.test),
        )


def held_out_halves(table: Table, target: Table, seed: int) -> tuple[Ints, Floats, Floats, Units]:
    """The rows of either half, each one's weight in the first and the second, and their units."""
    known = np.flatnonzero(target.usable)
    units = Units.of(table.take(known))
    train, test = units.halves(generator(seed, "target"), MOST_ROWS)
    drawn = np.flatnonzero(train + test)
    return known[drawn], train[drawn], test[drawn], Units(units.weights[drawn], units.counts[drawn])


def select_for_target(table: Table, target: Table, request: Request) -> TargetSelection:
    """`target` holds one column for the same rows. The levels never read it."""
    if request.method not in (None, "mixture") or request.metric or request.column_weights:
        raise InputError(
            "target chooses the columns and method; leave out method, metric and column_weights."
        )
    name = checked_target(table, target)
    known = np.flatnonzero(target.usable)
    rows, train, test, units = held_out_halves(table, target, request.seed)
    n, bins = units.independent_size(test), 4 if units.total < 400 else 8
    classes = classes_of(target, np.bincount(rows, train, table.n_rows), bins)[name] - 1
    loss = Loss.of(target.take(rows), train).suited(train)
    halves = _Halves(table.take(rows), classes[rows], loss, train, test * n / test.sum())

    trials = _trials(halves, request)
    best = _best_at_each_k(trials, request, request.min_size / table.weights.sum())
    headline = _headline(best, request, len(trials))
    refit = partial(_refit, table, classes, {}, max(2, request.min_k))
    levels = tuple(
        replace(trial.level, refit=partial(refit, trial.recipe, k)) if trial.recipe else trial.level
        for k, trial in best.items()
    )
    candidates = tuple(_candidate(t, n, chosen=t is headline) for t in trials)
    verdict, reason = _verdict(headline, best[1], loss, name)
    selection = TargetSelection(levels, headline.level.k, verdict, reason, candidates)
    if table.has_sampling_weights:
        return replace(selection, notes=(UNCOVERED_WEIGHTS,))
    sizes = [units.independent_size(test * (loss.values == answer)) for answer in loss.balanced]
    certify = partial(
        _guarantee, best[1], loss, name, n, sizes, len(trials), len(known) < table.n_rows
    )
    guarantees = {k: certify(trial) for k, trial in best.items()}
    columns = rank_columns(table.take(known), target.take(known), DELTA / 2, request.seed)
    return replace(selection, guarantees=guarantees, columns=tuple(columns))


def checked_target(table: Table, target: Table) -> str:
    """Its name."""
    names = [column.name for column in target.schema.columns]
    if len(names) > 1:
        raise InputError(f"target names {listed(names)}; give one column, and describe the rest.")
    if table.frequencies @ target.usable < FEWEST_ROWS or target.usable.sum() < 2:
        raise InputError(
            f"Too few rows have a value for {quoted(names[0])}; a target needs {FEWEST_ROWS}."
        )
    return names[0]


def _trials(halves: _Halves, request: Request) -> list[_Trial]:
    taught = np.flatnonzero(halves.train)
    table, classes = (
        halves.table.take(taught).reweighted(halves.train[taught]),
        halves.classes[taught],
    )

    def try_recipe(recipe: MixtureRecipe) -> list[_Trial]:
        model = recipe.fit(table, classes, max(2, request.min_k), derive(request.seed, "target"))
        chances = model.proba(halves.table)
        return [
            halves.judge(recipe, Level(f"target {recipe.origin}", model, groups), chances)
            for k, groups in sorted(merges(chances[taught], classes, table.weights).items())
            if 1 < k <= MOST_COMPONENTS or (k > 1 and request.ks and request.allows(k))
        ]

    tried = spread_map(try_recipe, recipes(table, classes), "Predicting the target")
    alone = halves.judge(None, Level.one_population(), np.ones((halves.table.n_rows, 1)))
    return [alone, *(trial for each in tried for trial in each)]


def _best_at_each_k(trials: list[_Trial], request: Request, least: float) -> dict[int, _Trial]:
    best = {}
    fit = [trial for trial in trials if trial.smallest_share >= max(least, 1e-300)]
    for k in sorted({trial.level.k for trial in fit}):
        rivals = [trial for trial in fit if trial.level.k == k]
        most = max(trial.saving for trial in rivals)
        if request.max_k is None or k <= request.max_k:
            best[k] = next(trial for trial in rivals if trial.saving >= most - _TIE)
    return best


def _headline(best: dict[int, _Trial], request: Request, n_tried: int) -> _Trial:
    allowed = [trial for k, trial in best.items() if request.allows(k)]
    if not allowed:
        raise InputError(
            f"No {request.min_k} clusters of these rows differ enough to tell apart; "
            f"lower k to {max(best)}, or lower min_size."
        )

    def worth(trial: _Trial) -> float:
        """The luckiest of many clusterings would seem to save, so naming one is paid for."""
        return trial.saving - (math.log(n_tried) if trial.recipe else 0)

    most = max(map(worth, allowed))
    return next(trial for trial in allowed if worth(trial) >= most - _TIE)


def _verdict(headline: _Trial, alone: _Trial, loss: Loss, name: str) -> tuple[Verdict, str]:
    if headline.recipe is None or headline.saving <= _TIE:
        return "none", f"No clustering tried predicts {quoted(name)} better than one population."
    natural = headline.recipe.origin != "classes" and headline.confidence >= _SURE
    return "separated" if natural else "overlapping", (
        f"These {headline.level.k} clusters, on {listed(headline.recipe.columns, 4)}, tell most "
        f"about {quoted(name)}. Guessing it from them, the {loss.name} on held-out rows is "
        f"{headline.error:.3g}, against {alone.error:.3g} without them."
    )


def _candidate(trial: _Trial, n: float, *, chosen: bool) -> Candidate:
    scores = {
        "target error": trial.error,
        "target bits saved": trial.saving / n / math.log(2),
    }
    note = f"On {listed(trial.recipe.columns, 4)}." if trial.recipe else ""
    return Candidate(trial.level.method, trial.level.k, None, scores, chosen, note)


def _guarantee(
    alone: _Trial,
    loss: Loss,
    name: str,
    n: float,
    sizes: list[float],
    tried: int,
    has_missing: bool,
    trial: _Trial,
) -> Guarantee:
    """`sizes` count the held-out rows with each answer, where the loss is balanced."""
    bound = pac_bayes_bound(trial.loss, math.log(tried), n, DELTA / 2) * loss.unit
    method = f"PAC-Bayes-kl on half the rows, with an even prior on {tried} rules from the rest"
    if loss.balanced:
        each = partial(holdout_bound, delta=DELTA / 2 / tried / len(sizes))
        bound = float(np.mean([*map(each, trial.misses, sizes)]))
        method = (
            f"Chernoff's bound for each answer on half the rows, over {tried} rules from the rest"
        )
    assumptions = INDEPENDENT_ROWS + " Only rows that have a target are covered." * has_missing
    if loss.cap is not None:
        assumptions += (
            " No sample can bound the error without a cap; on held-out rows it averaged "
            f"{trial.error:.4g}."
        )
    return Guarantee(
        measure=f"{loss.measure} of predicting {quoted(name)} from the cluster",
        bound=bound,
        delta=DELTA,
        observed=trial.loss * loss.unit,
        baseline=alone.loss * loss.unit,
        trivial=loss.unit,
        n=n,
        method=method,
        assumptions=assumptions,
    )


def _refit(
    table: Table,
    classes: Ints,
    fits: dict[object, MixtureModel],
    fewest: int,
    recipe: MixtureRecipe,
    k: int,
    weights: Floats,
    seed: int,
) -> Ints:
    """The columns stay as chosen; the components and their merges are found afresh.

    The levels of one recipe are merges of one mixture, so they share its `fits`.
    """
    rows = np.flatnonzero((weights > 0) & (classes >= 0))
    if not len(rows):
        raise InputError("No sampled row has a target.")
    sample = table.take(rows).reweighted(weights[rows])
    if (key := (recipe, seed, hash(weights.tobytes()))) not in fits:
        fits[key] = recipe.fit(sample, classes[rows], fewest, seed)
    if len((model := fits[key]).shares) < k:
        model = recipe.fit(sample, classes[rows], k, seed)
    found = merges(model.proba(sample), classes[rows], sample.weights)
    return Level("target", model, found[min(k, max(found))]).labels(table)
