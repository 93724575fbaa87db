"""Mixtures as proposers: Gaussians along a view's axes, and latent classes on the columns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.table import Table
from clusterjury.models.hierarchies import Hierarchy, by_affinity
from clusterjury.models.mixture import em
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.encoding import Encoding, Levels, Measure, levels_of
from clusterjury.models.mixture.moves import softened
from clusterjury.models.mixture.scoring import bic, shortest_code
from clusterjury.models.mixture.search import EVERY_K, Chain, grown
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.selection.proposers import Proposers
from clusterjury.selection.request import Request
from clusterjury.selection.sample import Sample

MOST_AXES: dict[em.Covariance, int] = {"tied": 14, "full": 6}
EM_STEPS = 10
BINS = 8
SPIKE = 0.1
"""A number with this share of its rows on one value is read as ordered bins."""


def design_along(points: Floats) -> Design:
    """Of points that are already centred, with a mean square of about 1."""
    table = Table.of_numbers(points)
    measures = tuple(Measure(name, 0.0, 1.0, 1e-3) for name in table.schema.names)
    return design_of(table, Encoding((), measures))


def from_labels(design: Design, form: em.Form, labels: Ints, steps: int = EM_STEPS) -> em.Fit:
    start = em.statistics_of(design, form, labels, int(labels.max()) + 1)
    start = softened(design.layout, start) if design.layout.n_coded else start
    return em.run(design, form, start, max(0.5, 5e-4 * design.size), steps)


@dataclass(frozen=True, eq=False)
class Gaussians:
    """With one form of covariance, along the leading axes of a view, starting from its k-means."""

    starts: Proposers
    covariance: em.Covariance
    fits: dict[int, em.Fit] = field(default_factory=dict)

    @cached_property
    def design(self) -> Design:
        return design_along(self.starts.view.rotated[:, : MOST_AXES[self.covariance]])

    def fit(self, k: int) -> em.Fit:
        if k not in self.fits:
            form = em.Form.free(self.design.layout, self.covariance)
            self.fits[k] = from_labels(self.design, form, self.starts.kmeans(k))
        return self.fits[k]

    def labels(self, k: int) -> Ints:
        return without_gaps(em.labels_of(self.design, self.fit(k)))

    def cost(self, k: int) -> float:
        """Nats, by Schwarz's approximation."""
        return bic(self.design.layout, self.fit(k))

    @cached_property
    def tree(self) -> Hierarchy:
        """The components of the best fit so far, joined where they overlap most (Hennig)."""
        chances = em.posterior(self.design, self.fit(min(self.fits, key=self.cost)))[0]
        chances = chances[:, np.unique(chances.argmax(axis=1))]
        return by_affinity(chances.argmax(axis=1), chances.T @ chances + 1e-30, chances.sum(axis=0))

    def merged(self, k: int) -> Ints:
        return self.tree.labels(k)


def _binned(name: str, ordered: Floats, spike: float) -> Levels:
    """A bin for the spike, and bins of equal size for the rest."""
    rest, values = ordered[ordered != spike], np.unique(ordered)
    count = int(np.clip(len(rest) // 20, 2, BINS))
    tops = rest[np.arange(1, count) * len(rest) // count] if len(rest) else []
    places = np.union1d(values.searchsorted(tops), values.searchsorted(spike) - np.arange(2))
    places = places[(places >= 0) & (places < len(values) - 1)].astype(int)
    return Levels(name, len(places) + 1, True, values[places] / 2 + values[places + 1] / 2)


def column_encoding(sample: Sample, request: Request) -> Encoding:
    """Levels as they are, and numbers unskewed, unless they have a spike."""
    columns = {column.name: column for column in sample.table.schema.columns}
    features: list[Levels | Measure] = []
    for name, feature in zip(sample.names, np.unique(sample.owners, True)[1], strict=True):
        ordered, reach = sample.spreads.ordered[feature], max(int(SPIKE * len(sample.rows)), 4)
        if columns[name].is_coded:
            features.append(levels_of(columns[name]))
        elif len(spikes := ordered[reach:][ordered[reach:] == ordered[:-reach]]):
            features.append(_binned(name, ordered, spikes[len(spikes) // 2]))
        else:
            origin, bend = sample.warps[:, feature]
            values = Measure(name, 0.0, 1.0, 0.0, origin, bend).warp(ordered)
            low, centre, high = values[np.array([1, 5, 9]) * len(values) // 10]
            scale = max((high - low) / 2.5, 1e-300)
            step = max(
                np.mean(np.diff(values) == 0) ** 4 * np.median(np.diff(np.unique(values))) / scale,
                1e-3,
            )
            features.append(Measure(name, *map(float, (centre, scale, step, origin, bend))))
    encoding = Encoding.of(features)
    weights = {name: request.column_weights.get(name, 1.0) for name in encoding.names}
    mean = sum(weights.values()) / len(weights)
    powers = {name: weight / mean for name, weight in weights.items()}
    return Encoding(
        encoding.coded, encoding.measures, powers if len(set(powers.values())) > 1 else {}
    )


def column_design(sample: Sample, encoding: Encoding) -> Design:
    """The sample's rows with their own gaps. A wild value is held in, or it would set a scale."""
    rows = sample.table.take(sample.rows).reweighted(np.ones(len(sample.rows)))
    design = design_of(rows, encoding)
    design.numbers.clip(-8, 8, out=design.numbers)
    return design


@dataclass(frozen=True, eq=False)
class LatentClasses:
    """Columns are independent within a class, and each varies only as far as that pays."""

    starts: Proposers
    request: Request

    @cached_property
    def design(self) -> Design:
        sample = self.starts.view.sample
        return column_design(sample, column_encoding(sample, self.request))

    @cached_property
    def chain(self) -> Chain:
        form = em.Form.free(self.design.layout, "diagonal")
        chain = Chain(self.design, form, self.starts.seed)
        # On complete numbers k-means is a good start. Elsewhere it takes splits and restarts.
        is_plain = not (self.design.layout.n_coded or self.design.has_gaps)
        return chain if is_plain else grown([chain], 2, min(EVERY_K, self.starts.most))[0]

    def fit(self, k: int) -> em.Fit:
        if k not in self.chain.found:
            fit = from_labels(self.design, self.chain.form, self.starts.kmeans(k))
            if k <= EVERY_K:  # Columns that do not differ between the classes then stop mattering.
                form = shortest_code(self.design.layout, fit)[1]
                if form.families.any() and not np.array_equal(form.families, fit.form.families):
                    fit = em.run(self.design, form, fit.statistics, 0.5, EM_STEPS)
            self.chain.offer(fit)
            k = fit.k
        return self.chain.found[k].fit

    def labels(self, k: int) -> Ints:
        return without_gaps(em.labels_of(self.design, self.fit(k)))

    def cold(self, k: int) -> Ints:
        """At one k, without fitting the others."""
        chain = Chain(self.design, em.Form.free(self.design.layout, "diagonal"), self.starts.seed)
        chain.adopt(self.starts.kmeans(k))
        chain.restart(k, 2)
        return without_gaps(em.labels_of(self.design, chain.found[k].fit))

    def cost(self, k: int) -> float:
        """Nats, by the code that refunds the entropy of the memberships."""
        return self.chain.found[self.fit(k).k].cost
