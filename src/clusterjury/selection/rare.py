"""Find clusters so small that a search on a few thousand rows passes over them.

Candidates come from the rows that the clusters found so far explain worst. One is kept if it
shortens the code and a valley lies between it and every other component. The tail of a
population shortens the code too, but the rows only thin out towards it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.dataset import by_blocks
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, Layout, plain_design
from clusterjury.models.mixture.em import Fit, Form, fit_within, labels_of, posterior, run
from clusterjury.models.mixture.model import MixtureModel, WithRare
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import affordable_covariances, sweep
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.selection.outcome import Candidate, Level, Offer, Selection
from clusterjury.selection.request import Request

STRANGEST = 0.01
FEWEST_ROWS = 15
MOST_RARE = 12
RARE_SHARE = 0.04
MOST_ROWS = 200_000
"""A larger table is looked through on a sample, which holds 200 rows of a 0.1% cluster."""

Search = Callable[[Table, Request], Selection]


def with_rare_clusters(search: Search, table: Table, request: Request) -> Selection:
    """The outcome of `search`, made again without the rare clusters if there are any."""
    selection = search(table, request)
    if request.method is not None or request.column_weights:
        return selection
    sample = (
        table
        if table.n_rows <= MOST_ROWS
        else table.take(table.order[scattered(table.n_rows, MOST_ROWS)])
    )
    least = request.min_size * sample.weights.sum() / table.weights.sum()
    found = _find(sample, _labels(selection.headline, sample), least, request.seed)
    if found is None:
        return selection
    gate, n_rare = found
    is_rare = gate.proba(table).argmax(axis=1) >= len(gate.shares) - n_rare
    common = search(table.take(np.flatnonzero(~is_rare)), replace(request, ks=None))
    k = common.k + n_rare
    if not request.allows(k):
        return selection
    refit = partial(_refit, table, is_rare, request.min_size)
    first, rest = selection.offer, common.offer
    assert first is not None and rest is not None

    def beside(level: Level) -> Level:
        groups = np.append(level.groups, level.k + np.arange(n_rare))
        model = WithRare(level.predictor, gate, n_rare)
        return Level(level.method, model, groups, level.refit and partial(refit, level))

    def level(k: int) -> Level:
        return first.level(k) if k <= n_rare else beside(rest.level(k - n_rare))

    ks = [1, *(each + n_rare for each in rest.ks if each + n_rare <= (request.max_k or np.inf))]
    chance = common.chance_of_clusters
    if common.verdict == "none":
        # The jury's own sample would hardly hold them, so it is shown one that holds more.
        boost = RARE_SHARE * table.weights.sum() / table.weights[is_rare].sum()
        boosted = table.reweighted(table.weights * np.where(is_rare, boost, 1))
        chance = search(boosted, replace(request, ks=None)).chance_of_clusters
        if not chance or chance < 0.5:
            return selection
    share = table.weights[is_rare].sum() / table.weights.sum()
    apart = f"{share:.2%} of the rows lie apart, in {n_rare} small cluster{'s' * (n_rare > 1)}."
    candidates = [replace(candidate, chosen=False) for candidate in common.candidates]
    of_others = common.reason if common.verdict != "none" else "they are one population."
    return Selection(
        (beside(common.headline),),
        k,
        "separated" if common.verdict == "none" else common.verdict,
        f"{apart} Of the other rows: {of_others}",
        (*candidates, Candidate(common.headline.method, k, chosen=True, note=apart)),
        common.notes,
        chance,
        offer=Offer(tuple(ks), level, agreement=first.agreement),
    )


def _labels(level: Level, table: Table) -> Ints:
    """Each row's component, numbered without gaps.

    Rare clusters that the search met by luck are hidden again, as its refits would not find them.
    """
    labels = by_blocks(lambda block: level.predictor.proba(block).argmax(axis=1), table)
    clusters = level.groups[labels]
    is_rare = (np.bincount(clusters) < STRANGEST / 2 * table.n_rows)[clusters]
    if is_rare.mean() < STRANGEST:
        labels[is_rare] = np.bincount(labels).argmax()
    return without_gaps(labels)


def _refit(
    table: Table, is_rare: Floats, min_size: float, level: Level, weights: Floats, seed: int
) -> Ints:
    """Both searches afresh. Rare rows that are not found again join the first cluster."""
    assert level.refit is not None
    labels = np.zeros(table.n_rows, np.int64)
    labels[~is_rare] = level.refit(weights[~is_rare], seed)
    rows = np.flatnonzero(weights)
    least = min_size * weights.sum() / table.weights.sum()
    places = without_gaps(labels[rows])
    if found := _find(table.reweighted(weights).take(rows), places, least, seed):
        gate, n_rare = found
        rare = gate.proba(table).argmax(axis=1) - (len(gate.shares) - n_rare)
        labels = np.where(rare >= 0, labels.max() + 1 + rare, labels)
    return labels


def _find(
    table: Table, labels: Ints, min_size: float, seed: int
) -> tuple[MixtureModel, int] | None:
    """A mixture of the labelled groups and then the rare clusters, and how many those are."""
    count = int(STRANGEST * table.n_rows)
    if count < 2 * FEWEST_ROWS:
        return None
    design = plain_design(table)
    form = Form.free(design.layout, affordable_covariances(design)[-1])
    known = fit_within(design, form, labels)
    # Each row is ranked within its own component, since a wide one makes all its rows unlikely.
    chances, densities = posterior(design, known)
    nearest = chances.argmax(axis=1)
    typical = np.bincount(nearest, densities) / np.maximum(np.bincount(nearest), 1)
    strange = np.sort(np.argsort(densities - typical[nearest], kind="stable")[:count])
    outer = design.take(strange)
    found = sweep(outer, [Form.free(design.layout, "diagonal")], max_k=MOST_RARE, seed=seed)
    groups = labels_of(outer, min(found.values(), key=lambda each: each.cost).fit)

    def grown(chosen: list[int]) -> Fit:
        start = labels.copy()
        for place, group in enumerate(chosen):
            start[strange[groups == group]] = known.k + place
        start = without_gaps(start)
        return run(design, form, fit_within(design, form, start), 1.0, 4)

    chosen = np.flatnonzero(np.bincount(groups) >= FEWEST_ROWS).tolist()
    while chosen:
        fit = grown(chosen)
        members = labels_of(design, fit)
        verdicts = [
            fit.sizes[component] >= min_size and _lies_apart(design, fit, members, component)
            for component in range(fit.k - len(chosen), fit.k)
        ]
        if all(verdicts):
            settled = run(design, form, known, 1.0, 4)
            shorter = (
                shortest_code(design.layout, fit)[0] < shortest_code(design.layout, settled)[0]
            )
            return (MixtureModel.of(design.layout, fit), len(chosen)) if shorter else None
        chosen = [group for group, apart in zip(chosen, verdicts, strict=True) if apart]
    return None


def _lies_apart(design: Design, fit: Fit, members: Ints, rare: int) -> bool:
    """Whether the rows have a valley on the discriminant between `rare` and each other one."""
    own = np.flatnonzero(members == rare)
    if not FEWEST_ROWS <= len(own) <= 2 * STRANGEST * design.n_rows:
        return False
    model = MixtureModel.of(design.layout, fit)
    for other in np.argsort(-fit.sizes, kind="stable"):
        rows = np.flatnonzero(members == other)
        if len(rows) > len(own):
            odds, slopes = _discriminant(design.layout, fit, model, rare, other)
            scores = [
                # A gap counts as a value typical of the other component.
                odds[each.slots].sum(axis=1)
                + np.nan_to_num(each.numbers - model.means[other]) @ slopes
                for each in map(design.take, (rows, own))
            ]
            steps = [np.ptp(odds[start:end]) for start, end in pairwise(design.layout.starts)]
            if not _has_valley(
                scores[0], scores[1], max([*steps, *abs(slopes) * design.layout.steps])
            ):
                return False
    return True


def _discriminant(
    layout: Layout, fit: Fit, model: MixtureModel, rare: int, other: int
) -> tuple[Floats, Floats]:
    """What each level, and a unit of each number, says in favour of `rare`."""
    odds, levels = np.zeros(len(fit.estimates)), layout.levels
    odds[levels] = (fit.estimates[levels, rare] - fit.estimates[levels, other]).clip(-3, 3)
    spread, shift = model.covariances[other], model.means[rare] - model.means[other]
    if spread.ndim == 2:
        return odds, np.linalg.solve(spread + np.diag(layout.floors), shift)
    return odds, shift / (spread + layout.floors)


def _has_valley(common: Floats, rare: Floats, step: float) -> bool:
    """Whether some window between the medians holds under half the rows of the one on `rare`.

    The shortfall must also be three standard errors of a count. A window is at least as wide as
    the largest `step` that one column takes, since whole numbers and levels always leave gaps.
    """
    low, (first, high, third) = np.median(common), np.quantile(rare, [0.25, 0.5, 0.75])
    width = max(third - first, (high - low) / 8, step)
    if not high - low > 2.5 * width:
        return False
    scores, middles = np.sort(np.append(common, rare)), np.linspace(low, high, 33)
    counts = np.searchsorted(scores, middles + width / 2, "right")
    counts -= np.searchsorted(scores, middles - width / 2)
    peak, valley = counts[-1], counts.min()
    return bool(valley < peak / 2 and peak - valley > 3 * np.sqrt(peak + valley))
