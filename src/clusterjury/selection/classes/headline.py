"""Choose the level to lead with, among mixtures of every size up to the finest."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import joined, without_gaps
from clusterjury.criteria.partitions import contingency
from clusterjury.models.forests import forest_of
from clusterjury.models.mixture.em import Fit, labels_of
from clusterjury.models.mixture.moves import merge_costs
from clusterjury.models.mixture.scoring import typical_variances
from clusterjury.models.mixture.search import EVERY_K, Scored
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.seeds import generator
from clusterjury.selection.classes.populations import TOUCHING, Jury, overlaps
from clusterjury.selection.classes.residuals import accounts_for_rows

SAME = 0.95  # The share of rows on which a merge must agree with a mixture to stand for it.
MERGE_DOUBT = 3.0  # Nats. The code wanted each split, so it takes odds of 20 to 1 to undo one.
CHAINED = (TOUCHING / 4, TOUCHING, 3 * TOUCHING)
SHARP = 3.0  # A bend in the code length that stands out: savings fall to a third.


class Grouping(NamedTuple):
    """Clusters as sets of a fit's components."""

    fit: Fit
    groups: Ints
    pieces: int
    """The size of the smallest mixture whose components these clusters are made of."""

    @property
    def k(self) -> int:
        return int(self.groups.max()) + 1

    @classmethod
    def of(cls, fit: Fit) -> "Grouping":
        return cls(fit, np.arange(fit.k), fit.k)


def following(jury: Jury, coarse: Fit) -> tuple[Ints, float]:
    """Group the finest components as a smaller mixture does, and the share of rows that agree."""
    table = np.zeros((jury.fit.k, coarse.k))
    seen = contingency(jury.labels, labels_of(jury.design, coarse), jury.design.weights)
    table[: seen.shape[0], : seen.shape[1]] = seen
    groups = without_gaps(table.argmax(axis=1))
    return groups, float(table.max(axis=1).sum() / table.sum())


def level_at(jury: Jury, coarse: Fit) -> Grouping:
    """A merge of the finest components where one matches the smaller mixture, else that mixture."""
    groups, agreement = following(jury, coarse)
    if agreement >= SAME and groups.max() + 1 == coarse.k:
        return Grouping(jury.fit, groups, coarse.k)
    return Grouping.of(coarse)


def _merge_cost(jury: Jury, groups: Ints) -> float:
    """Nats added by coding each group of components as one smooth population."""
    cost = MERGE_DOUBT * (len(groups) - 1 - float(groups.max()))
    for group in np.argsort(-np.bincount(groups), kind="stable"):
        lead = jury.lead(np.flatnonzero(groups == group))
        if lead > jury.decisive:
            return np.inf
        cost += lead
    return cost


def _likely_merges(jury: Jury, groups: Ints) -> list[Ints]:
    """Each cluster joined to the one that it touches most, and the three most alike pairs."""
    layout, fit, k = jury.design.layout, jury.fit, groups.max() + 1
    shared = overlaps(jury.design, fit, groups)
    pairs = {
        (a, b) for a, b in enumerate(shared.argmax(axis=1).tolist()) if shared[a, b] > TOUCHING
    }
    statistics = fit.statistics @ np.eye(k)[groups]
    costs = merge_costs(layout, statistics, fit.form.full, typical_variances(layout, fit))
    pairs.update(divmod(int(cell), k) for cell in np.argsort(costs, axis=None, kind="stable")[:3])
    return [joined(groups, a, b) for a, b in sorted({(min(p), max(p)) for p in pairs})]


def _merge_slices(jury: Jury, groups: Ints) -> Ints:
    """Join clusters for as long as that shortens the code."""
    while groups.max() > 1:
        best = min([groups, *_likely_merges(jury, groups)], key=partial(_merge_cost, jury))
        if best is groups:
            break
        groups = best
    return groups


def _options(jury: Jury, found: Mapping[int, Scored]) -> list[Grouping]:
    """The finest components: grouped as smaller mixtures have them, as they touch, and alone.

    Where a scale runs through several groups, a small mixture cuts across them all. The slices
    of each group still touch one another, and not those of the others.
    """
    finest, alone = jury.fit, np.arange(jury.fit.k)
    ks = range(2, min(finest.k, EVERY_K + 1))
    followed = [Grouping(finest, following(jury, found[k].fit)[0], k) for k in ks]
    shared = overlaps(jury.design, finest, alone)
    chains = (forest_of(finest.k, *np.nonzero(shared > least)).labels for least in CHAINED)
    touching = [Grouping(finest, groups, finest.k) for groups in chains]
    return [
        *(each for each in followed if each.k == each.pieces),
        *(each for each in touching if 1 < each.k < finest.k),
        Grouping.of(finest),
    ]


def _sharp_bend(found: Mapping[int, Scored], finest: int) -> int | None:
    """The k whose last cluster saved most relative to the next ones, if one stands out."""
    ks = np.array([k for k in found if k <= finest])
    costs = np.array([found[k].cost for k in ks])
    # The finest level is followed by no saving, which is known only to within a cluster's price.
    noise = max(1.0, float(found[finest].fit.form.families.astype(bool).sum())) * 3

    def bend(index: int) -> float:
        before = np.min((costs[:index] - costs[index]) / (ks[index] - ks[:index]))
        after = np.max(
            (costs[index] - costs[index + 1 :]) / (ks[index + 1 :] - ks[index]), initial=0
        )
        return float(before / max(after, noise))

    sharpest = max(range(1, len(ks)), key=bend)
    return int(ks[sharpest]) if bend(sharpest) >= SHARP else None


def headline(jury: Jury, found: Mapping[int, Scored]) -> tuple[Grouping, str]:
    """The level whose code is shortest when each cluster is one population, and why in words."""
    finest = jury.fit
    if not jury.finds_groups():
        reason = "No grouping describes the rows better than one smooth population does."
        return Grouping.of(found[1].fit), reason
    options = _options(jury, found)
    best = min(options, key=lambda option: _merge_cost(jury, option.groups))
    k = best.k
    if finest.k > EVERY_K:
        # So many components may only be patching a poor model, which any merge would improve on.
        members = (np.flatnonzero(best.groups == group) for group in range(k))
        settled = k <= EVERY_K and all(jury.lead(each) < MERGE_DOUBT for each in members)
        if not settled:
            bend = _sharp_bend(found, finest.k)
            if not bend and accounts_for_rows(jury.design, finest, generator(jury.seed, "check")):
                groups = _merge_slices(jury, np.arange(finest.k))
                reason = "Within each, the columns depend on each other no more than by chance."
                return Grouping(finest, groups, finest.k), f"The rows hold many groups. {reason}"
            if bend == finest.k:
                return Grouping.of(finest), f"The rows hold {bend} groups; more add little."
            why = f"more than {bend} add little" if bend else "no level stands out, so two lead"
            reason = f"The rows hold groups within groups, down to {finest.k} of them; {why}."
            return level_at(jury, found[bend or 2].fit), reason
    chosen = best._replace(groups=_merge_slices(jury, best.groups))
    if chosen.k == chosen.pieces:
        chosen = level_at(jury, found[k].fit)
    return chosen, (
        "Groups describe the rows better than one smooth population does, and "
        f"{chosen.k} of them do it in the fewest bits."
    )
