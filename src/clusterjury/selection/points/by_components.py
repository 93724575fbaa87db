"""Propose clusters made of Gaussian components, where neighbouring ones prove distinct."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress

import numpy as np

from clusterjury.criteria.ellipsoids import squared_radii
from clusterjury.criteria.labels import without_gaps
from clusterjury.data.table import Table
from clusterjury.evidence.pairs import Link, Pairs
from clusterjury.evidence.single_population import single_population_costs
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.mixture import em
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.scoring import bic, shortest_code
from clusterjury.models.mixture.search import EVERY_K, Scored
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.selection.outcome import Candidate, Level
from clusterjury.selection.points import fitters, gaussians
from clusterjury.selection.points.links import (
    CLEAR,
    DECISIVE,
    GAP,
    ONE_PEAK,
    doubt,
    is_distinct,
    link_scores,
    linked_groups,
    sure_separation,
    surely_distinct,
    surely_one,
)
from clusterjury.selection.points.proposal import Proposal

HEAVY = 1.25
UNTILED_AXES = 5
HUDDLED = 1.25
"""Deviations. Components that only model heavy or lopsided tails lie closer together."""


def _rival(design: Design, fit: em.Fit) -> tuple[str, float]:
    costs = single_population_costs(design.numbers.astype(float))
    name = min(costs, key=lambda name: costs[name])
    return name, costs[name] - bic(design.layout, fit)


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The best mixture at each number of components, on some of a view's points."""

    view: View
    rows: Ints
    design: Design
    found: dict[int, Scored]
    seed: int

    @cached_property
    def best(self) -> em.Fit:
        return min(self.found.values(), key=lambda scored: scored.cost).fit

    @cached_property
    def points(self) -> Floats:
        return self.design.numbers.astype(float)

    @cached_property
    def rival(self) -> tuple[str, float]:
        """The best single population, and the nats that the best mixture saves against it."""
        return _rival(self.design, self.best)

    def _beat_one_population(self, members: Ints) -> bool:
        """On their own rows, since other groups would make any part of a mixture look good."""
        if len(members) == self.best.k:
            return self.rival[1] > DECISIVE
        rows = self.design.take(np.flatnonzero(np.isin(self.pairs.chances.argmax(axis=1), members)))
        if rows.n_rows < 10 * len(members):
            return False
        fit = em.run(rows, self.best.form, self.best.statistics[:, members], 0.5, 5)
        return _rival(rows, fit)[1] > DECISIVE

    def pairs_of(self, fit: em.Fit) -> Pairs:
        return Pairs(self.points, em.posterior(self.design, fit)[0])

    def links_of(self, pairs: Pairs) -> list[Link]:
        return pairs.links(generator(self.seed, "links"))

    @cached_property
    def pairs(self) -> Pairs:
        return self.pairs_of(self.best)

    @cached_property
    def links(self) -> list[Link]:
        return self.links_of(self.pairs)

    @cached_property
    def faint(self) -> set[Link]:
        """Links in doubt between components that are groups all the same.

        Tiles follow a curve or a sheet. Gaussians that lie around each other in space, and that
        together beat every single population, tile nothing, however much they overlap.
        """
        unsure = [link for link in self.links if not surely_distinct(link, self.points.shape[1])]
        knots, found = linked_groups(self.best.k, unsure), set()
        for knot in np.flatnonzero(np.bincount(knots) > 2):
            members = np.flatnonzero(knots == knot)
            inner = [x for x in unsure if knots[x.first] == knot and x.separation >= HUDDLED]
            # A triangle may be a bend, and components that can turn can tile a curved solid.
            suspect = len(members) == 3 or self.best.form.covariance == "full"
            if suspect and any(link.gain < CLEAR for link in inner):
                continue
            huddled = self.points.shape[1] > 2 and self.pairs.is_huddle(members)
            if huddled and self.is_gaussian and self._beat_one_population(members):
                found.update(inner)
        return found

    @cached_property
    def is_scattered(self) -> bool:
        """Whether the components are Gaussians strewn over more axes than tiles would cover."""
        spread = self.pairs.spans(np.arange(self.best.k), UNTILED_AXES)
        return spread and self.is_gaussian and self.rival[1] > DECISIVE

    @property
    def is_tiling(self) -> bool:
        """Whether so many pairs are in doubt that the components must be parts of other shapes."""
        doubts = (doubt(link) for link in self.links if link not in self.faint)
        return sum(doubts) > max(1, self.best.k / 8) and not self.is_scattered

    @property
    def branches(self) -> bool:
        """Whether some component has three close neighbours, as none on a curve has."""
        ends = [end for link in self.links if link.separation < GAP for end in link[:2]]
        return bool(np.bincount(ends, minlength=1).max() > 2)

    @cached_property
    def is_gaussian(self) -> bool:
        """Whether the components' tails are as light as a Gaussian's, by Mardia's kurtosis."""
        labels, d = em.labels_of(self.design, self.best), self.points.shape[1]
        crowds = np.flatnonzero(np.bincount(labels) > d + 2)
        squares = [squared_radii(self.points[labels == component]) for component in crowds]
        return not squares or bool(np.concatenate(squares).var() < HEAVY * 2 * d)

    @property
    def bits_saved(self) -> float:
        least = min(each.cost for each in self.found.values())
        return float((self.found[1].cost - least) / np.log(2))

    @property
    def doubted(self) -> int:
        return sum(not is_distinct(link) for link in self.links)

    def candidates(self) -> list[Candidate]:
        """Code lengths are for the rows searched, against one Gaussian."""
        return [
            Candidate(
                f"mixture ({each.fit.form.covariance})",
                k,
                each.cost / np.log(2),
                {"bits_saved": (self.found[1].cost - each.cost) / np.log(2)},
                note="Components, before any are merged into clusters.",
            )
            for k, each in self.found.items()
        ]

    def level(self, fit: em.Fit, groups: Ints) -> Level:
        polished = gaussians.polished(self.view, self.design, fit)
        return gaussians.from_mixture(self.view, self.design, polished, groups)

    def _proposal(self, fit: em.Fit, groups: Ints, links: list[Link], grounds: str) -> Proposal:
        view, design = self.view, self.design
        everyone = design_of(Table.of_numbers(view.smooth_points), design.layout.encoding)
        components = em.labels_of(everyone, fit)
        labels = without_gaps(groups[components])
        between = [link for link in links if groups[link.first] != groups[link.second]]
        k, largest = int(labels.max()) + 1, np.zeros(groups.max() + 1)
        cost = shortest_code(design.layout, fit)[0]
        np.maximum.at(largest, groups, fit.sizes)
        scores = link_scores(between) | {
            "components": float(fit.k),
            "in_main_components": float(largest.sum() / fit.sizes.sum()),
            "bits_saved": float((self.found[1].cost - cost) / np.log(2)),
        }
        level = partial(self.level, fit, groups)
        fitter = gaussians.mixture((fit.form.covariance,), fit.k - k)
        separated, bits = scores["least_separation"] >= GAP, cost / np.log(2)
        return Proposal(
            "mixture", view, labels, level, fitter, separated, grounds.format(k=k), scores, bits
        )

    def merged(self, *, strict: bool) -> Proposal:
        """The best mixture with the pairs that are one merged, and if `strict` those in doubt."""
        axes, links = self.points.shape[1], [x for x in self.links if x not in self.faint]
        one = [not surely_distinct(x, axes) if strict else surely_one(x) for x in links]
        groups = linked_groups(self.best.k, list(compress(links, one)))
        why = "beats one population" if self.faint else "each has a peak of its own"
        grounds = f"A mixture of {{k}} groups has the shortest code, and {why}."
        return self._proposal(self.best, groups, self.links, grounds)

    def finest_distinct(self, above: int) -> Proposal | None:
        """The largest small mixture, of more components than `above`, that has no pair in doubt."""
        axes, tied = self.points.shape[1], em.Form.free(self.design.layout, "tied")

        def fits(k: int) -> Iterator[em.Fit]:
            yield from (each.fit for count, each in self.found.items() if count == k)
            # The shortest code may spend its components on tails, which k-means does not.
            labels = fit_kmeans(self.view.smooth_points[self.rows], k, seed=self.seed).labels
            yield gaussians.from_partition(self.design, tied, labels, 10)

        for fit in (fit for k in range(min(self.best.k, EVERY_K), above, -1) for fit in fits(k)):
            pairs = self.pairs_of(fit)
            if pairs.least_separation < sure_separation(axes):
                continue
            links = self.links_of(pairs)
            unsure = [link for link in links if not surely_distinct(link, axes)]
            # Once two groups are certain, a third needs only to be likely.
            if not unsure or (fit.k == 3 and len(links) == 1 and links[0].gain > 2):
                grounds = "These {k} groups are the most of which each has a peak of its own."
                return self._proposal(fit, np.arange(fit.k), links, grounds)
        return None

    def halved(self) -> Proposal | None:
        """Two k-means clusters, if two peaks are far better than one."""
        view = self.view
        labels = fit_kmeans(view.smooth_points, 2, seed=self.seed).labels
        links = self.links_of(Pairs(self.points, np.eye(2)[labels[self.rows]]))
        # Among many rows, two Gaussians gain a little on any peak of a slightly unusual shape.
        bar = CLEAR + self.points.shape[1] + len(self.rows) / 500
        if any(link.gain < bar or link.separation < ONE_PEAK for link in links):
            return None
        scores = link_scores(links)
        return Proposal(
            "kmeans",
            view,
            labels,
            lambda: fitters.kmeans(view, 2, self.seed),
            fitters.kmeans,
            scores["least_separation"] >= GAP,
            "Along the line between 2 groups there are two peaks, not one.",
            scores,
        )
