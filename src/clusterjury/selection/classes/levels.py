"""Turn mixtures found on a sample into the levels on offer, within the user's limits."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from clusterjury.criteria.labels import joined
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import Fit, Form, labels_of, transfer
from clusterjury.models.mixture.encoding import Encoding
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.search import EVERY_K, Scored, fit_exactly
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.selection.classes import sizes
from clusterjury.selection.classes.headline import Grouping, level_at
from clusterjury.selection.classes.populations import Jury, overlaps
from clusterjury.selection.outcome import Level
from clusterjury.selection.request import Request

POLISH_STEPS = 5
SEGMENTATIONS = 5  # Rows with no clusters are still offered cut into up to this many parts.


def _weighted(encoding: Encoding, request: Request) -> Encoding:
    """The user's column weights, scaled to a mean of 1 so that they only shift the balance."""
    given = {name: request.column_weights.get(name, 1.0) for name in encoding.names}
    if len(set(given.values())) == 1:
        return encoding
    mean = sum(given.values()) / len(given)
    return replace(encoding, powers={name: weight / mean for name, weight in given.items()})


def _refit(design: Design, form: Form, pieces: int, k: int, weights: Floats, seed: int) -> Ints:
    rows = design.reweighted(weights)
    fit = fit_exactly(rows, form, min(pieces, rows.n_rows), seed)
    groups = np.arange(fit.k)
    while groups.max() >= k:
        shared = overlaps(rows, fit, groups)
        groups = joined(groups, *divmod(int(shared.argmax()), len(shared)))
    return groups[labels_of(design, fit)]


class Offer:
    """The levels for one request, around the `natural` one that the rows show by themselves."""

    def __init__(
        self,
        table: Table,
        jury: Jury,
        found: dict[int, Scored],
        natural: Grouping,
        request: Request,
    ) -> None:
        self.jury, self.found, self.natural, self.request = jury, found, natural, request
        encoding = _weighted(jury.design.layout.encoding, request)
        self.design = design_of(table, encoding)
        self.is_weighted = bool(encoding.powers)
        # Only the user's own limits need every row counted.
        self.counted = self.design if request.min_size or self.is_weighted else jury.design

    def _starting_point(self, k: int) -> Grouping:
        if self.is_weighted:
            form = Form.free(self.design.layout, "diagonal")
            size = min(k, self.design.n_rows)
            return Grouping.of(fit_exactly(self.design, form, size, self.request.seed, 8))
        if k == self.natural.k:
            return self.natural
        fit = self.found[k if k in self.found else max(self.found)].fit
        return level_at(self.jury, fit) if self.natural.k > 1 else Grouping.of(fit)

    def at_most(self, k: int) -> Grouping:
        """k clusters, less any that `min_size` rules out."""
        return sizes.absorbed(self.counted, self._starting_point(k), self.request.min_size, k)

    def exactly(self, k: int) -> Grouping:
        grouping, request = self.at_most(k), self.request
        if grouping.k == k:
            return grouping
        fits = {} if self.is_weighted else self.found
        return sizes.exactly(self.counted, fits, k, request.min_size, request.seed)

    def headline(self) -> Grouping:
        """The natural level if its k is allowed, else the allowed one with the shortest code."""
        request, k = self.request, self.natural.k
        if not request.allows(k):
            allowed = filter(request.allows, self.found)
            k = min(allowed, key=lambda size: self.found[size].cost, default=request.min_k)
        grouping = self.at_most(k)
        return grouping if request.allows(grouping.k) else self.exactly(k)

    def _polished(self, grouping: Grouping) -> Grouping:
        """Refined on all the rows, unless that would break a limit."""
        if self.is_weighted or self.jury.design.n_rows == self.design.n_rows:
            return grouping
        fit = transfer(self.design, grouping.fit, 1e-5 * self.design.size, POLISH_STEPS)
        refined = grouping._replace(fit=fit)
        sound = sizes.fits(sizes.sizes_of(self.counted, refined), self.request.min_size)
        return refined if sound else grouping

    def levels(self, headline: Grouping) -> tuple[Level, ...]:
        finest, limit = self.jury.fit.k, self.request.max_k or self.design.n_rows
        polished = self._polished(headline)
        groupings = {headline.k: polished}
        if self.natural.k == 1:
            wanted, make = {*range(1, SEGMENTATIONS + 1)}, self.exactly
        else:
            wanted = {*range(1, min(finest + 1, EVERY_K) + 1), self.natural.k, finest}
            wanted, make = wanted & {*self.found, self.natural.k}, self.at_most
        for k in sorted(k for k in wanted - {headline.k} if k <= limit):
            grouping = make(k)
            groupings.setdefault(grouping.k, grouping)
        model = cache(partial(MixtureModel.of, self.design.layout))
        return tuple(
            Level(
                "mixture",
                model(each.fit),
                each.groups,
                partial(_refit, self.design, self._form(each), each.pieces, k),
            )
            for k, each in sorted(groupings.items())
        )

    def _form(self, grouping: Grouping) -> Form:
        """In which to refit the mixture that these clusters are made of."""
        known = grouping.pieces in self.found and not self.is_weighted
        fit: Fit = self.found[grouping.pieces].fit if known else grouping.fit
        return fit.form
