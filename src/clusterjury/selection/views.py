"""The one place where a table becomes points: a few views, each of which reads it another way."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.special import chdtri

from clusterjury.criteria.valleys import deepest_valley
from clusterjury.models.shapes.neighbours import (
    Neighbours,
    along_curves,
    nearest,
    nearest_by,
    shared_neighbours,
)
from clusterjury.models.shapes.regions import NEIGHBOURS
from clusterjury.models.shapes.space import NARROWEST, Space, Spreads, principal_axes, warped
from clusterjury.runtime.arrays import Bools, Floats, Ints, Matrix, squared_lengths
from clusterjury.runtime.errors import InputError
from clusterjury.selection.request import Request
from clusterjury.selection.sample import Sample

ANGLES = ("cosine", "correlation")
METRICS = ("euclidean", "manhattan", "chebyshev", "canberra", "braycurtis", *ANGLES)
_ABSOLUTE = (*ANGLES, "canberra", "braycurtis")
_ALIASES = {"l2": "euclidean", "l1": "cityblock", "manhattan": "cityblock"}

VIEWS = (
    "shared",
    "unskewed",
    "ranges",
    "related columns",
    "telling columns",
    "numbers",
    "flattened",
    "discriminant",
)
WIDE = 20
"""With more features than this, rows are projected on their principal axes."""
ONE_UNIT = 8
"""Features whose spreads differ by more than this are not taken to share a unit."""
FEW_AXES, MORE_NEIGHBOURS = 3, 22
SPHERED_AXES, DISCRIMINANT_ROWS = 10, 1200
ALIKE = 0.99
"""A view whose distances correlate this well with an earlier one's is left out."""
MOST_BINNED, MOST_SCREENED = 110, 2000
"""The most columns to test for any dependence, and the most features to test for correlation."""


@dataclass(frozen=True, eq=False)
class View:
    """A sample as points. What proposers and scores share is worked out once, when first used."""

    name: str
    space: Space
    sample: Sample
    used: Ints
    """The sample's features that the space reads."""
    metric: str = "euclidean"
    pairwise: Floats | None = None
    """Distances between the table's rows, where the user gave those in place of points."""
    links: Matrix | None = None
    """Between the points, where the data is a graph."""

    @cached_property
    def points(self) -> Floats:
        return self.space.place(self.sample.values.take(self.used, axis=1))

    @cached_property
    def jittered(self) -> Floats:
        """Without ties. Among many features a little noise breaks them, and more would drown."""
        values, jitter = self.sample.values, self.sample.jitter
        if not jitter.any():
            return self.points
        return self.space.place((values + min(1, 4 / len(self.used)) * jitter).take(self.used, 1))

    @cached_property
    def rotated(self) -> Floats:
        """The jittered points along their principal axes, with a mean square of 1."""
        centred = self.jittered - self.jittered.mean(axis=0)
        centred = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        return centred / max(np.sqrt(np.mean(centred**2)), 1e-300)

    @cached_property
    def neighbours(self) -> Neighbours:
        rows, pairwise, axes = self.sample.rows, self.pairwise, self.space.n_axes
        if pairwise is not None and np.diff(rows).all():
            return nearest_by(lambda block: pairwise[rows[block]][:, rows], len(rows), NEIGHBOURS)
        # On a line one chance gap is enough to break a sparse graph.
        count = NEIGHBOURS if 1 < axes <= FEW_AXES else MORE_NEIGHBOURS
        found = nearest(self.jittered, min(count, max(len(rows) // 10, 5)), self.metric)
        is_flat = 1 < axes <= FEW_AXES and self.metric == "euclidean"
        return along_curves(self.jittered, found) if is_flat else found

    @cached_property
    def affinities(self) -> Floats:
        """Of each point to its neighbours, on Zelnik-Manor and Perona's local scales.

        In many axes all distances are much alike, and shared neighbours say more.
        """
        distances, indices = self.neighbours
        if self.space.n_axes > FEW_AXES:
            return shared_neighbours(indices) / (3 + np.arange(indices.shape[1]))
        scales = distances[:, :7].mean(axis=1) + 1e-9 * distances.max() + 1e-100
        return np.exp(-np.minimum(distances**2 / scales[:, None] / scales[indices], 20))

    @cached_property
    def graph(self) -> Matrix:
        """The affinities, both ways."""
        if self.links is not None:
            return self.links
        indices, (n, count) = self.neighbours.indices, self.affinities.shape
        parts = self.affinities.ravel(), indices.ravel(), np.arange(n + 1) * count
        directed = sparse.csr_array(parts, (n, n))
        return directed + directed.T

    def distances(self) -> Floats:
        """Between all pairs of points, condensed."""
        from scipy.spatial.distance import pdist, squareform

        if self.pairwise is not None:
            rows = self.sample.rows
            return squareform(self.pairwise[np.ix_(rows, rows)], checks=False)
        distances = pdist(self.points, self.metric)
        # Between rows of zeros Bray and Curtis's ratio is 0 / 0.
        return np.nan_to_num(distances) if self.metric == "braycurtis" else distances

    def keeping(self, name: str, wanted: Bools) -> "View":
        """With the wanted ones of its features."""
        fields = ("features", "centre", "factors", "warps", "bounds")
        parts = {field: getattr(self.space, field) for field in fields}
        kept = {field: part[..., wanted] for field, part in parts.items() if part is not None}
        return View(name, replace(self.space, **kept), self.sample, self.used[wanted], self.metric)

    def reduced(self) -> "View":
        if len(self.used) <= WIDE or self.metric != "euclidean":
            return self
        return replace(self, space=replace(self.space, basis=principal_axes(self.jittered)))

    def discriminant(self) -> "View":
        """Along the axes on which neighbours differ least beside all rows, after Fisher."""
        points = self.jittered[:: -(-len(self.jittered) // DISCRIMINANT_ROWS)]
        total = np.cov(points.T)
        squares, axes = np.linalg.eigh(total)
        floor = max(squares[-SPHERED_AXES:][0], 1e-3 * squares[-1])
        near = nearest(points @ (axes / np.sqrt(np.maximum(squares, floor))), 5).indices
        steps = (points[:, None] - points[near]).reshape(-1, len(total))
        within = steps.T @ steps / len(steps)
        within += (0.02 * np.trace(within) / len(total) + 1e-9 * floor) * np.eye(len(total))
        ratios, axes = (each[..., ::-1] for each in linalg.eigh(total, within))
        signal = np.maximum(1 - 0.9 * ratios[-1] / np.maximum(ratios, 1e-12), 1e-3)
        return self._along("discriminant", axes * np.sqrt(signal))

    def flattened(self) -> "View":
        """With each axis cut to the root of its length, so that a shared factor weighs less."""
        squares, axes = (each[..., ::-1] for each in np.linalg.eigh(np.cov(self.jittered.T)))
        return self._along("flattened", axes / np.maximum(squares / squares[0], 1e-3) ** 0.25)

    def _along(self, name: str, basis: Floats) -> "View":
        """In many axes a row's direction says more than its distance from the centre."""
        is_wide = len(basis) > SPHERED_AXES and self.space.basis is not None
        basis = basis if self.space.basis is None else self.space.basis @ basis
        return replace(self, name=name, space=replace(self.space, basis=basis, unit_length=is_wide))


def metric_of(request: Request) -> str:
    name = (request.metric or "euclidean").lower()
    if name == "precomputed":
        raise InputError('For a matrix of distances give kind="distances", and no metric.')
    if name not in (*METRICS, *_ALIASES, "cityblock"):
        raise InputError(f"metric is {request.metric!r}; choose {', '.join(METRICS)}.")
    return _ALIASES.get(name, name)


def column_information(sample: Sample) -> Floats:
    """[column, column]: the G statistic of each pair of binned columns, and its freedom."""
    bins, n = sample.bins[:, :MOST_BINNED], len(sample.rows)
    widths = bins.max(axis=0).astype(int) + 1
    starts = np.cumsum(widths) - widths
    marks = np.zeros((n, widths.sum()), np.float32)
    np.put_along_axis(marks, starts + bins, 1, axis=1)
    counts = marks.T @ marks
    sizes = counts.diagonal()
    terms = 2 * counts * np.log(np.maximum(counts, 1) * n / np.outer(sizes, sizes).clip(1))
    free = np.add.reduceat(sizes > 0, starts) - 1
    statistics = np.add.reduceat(np.add.reduceat(terms, starts, dtype=float), starts, axis=1)
    return np.array([statistics, np.outer(free, free)])


def _related_features(view: View) -> Bools:
    """The features that depend on another column, beyond what chance gives among so many pairs."""
    sample, points = view.sample, view.points.astype(np.float32)
    chance, owners, units = 0.05 / len(sample.names) ** 2, sample.owners, sample.units
    points -= points.mean(axis=0)
    points /= np.sqrt(squared_lengths(points.T)) + 1e-30
    linked = len(points) * (points.T @ points) ** 2 > chdtri(1, 0.1 / len(owners) ** 2)
    related = np.bincount(owners, (linked & (units[:, None] != units)).any(axis=1)) > 0
    if not related.all() and len(related) <= MOST_BINNED:
        statistics, freedom = column_information(sample)
        own = units[np.unique(owners, return_index=True)[1]]
        statistics[own[:, None] == own] = 0
        related |= (statistics > chdtri(freedom.clip(1), chance)).any(axis=1)
    return np.bincount(units, related[owners])[units] > 0


def with_valleys(view: View, among: Bools) -> Bools:
    """Those of the marked features that are numbers with a valley. The view is not reduced."""
    found = among & ~view.sample.is_level
    least = 2 + np.log(len(view.points) * len(view.used) ** 0.7)
    for feature in np.flatnonzero(found):
        line = np.sort(view.jittered[:, feature])
        found[feature] = deepest_valley(line, least=least).strength > 0
    return found


def _scaled(sample: Sample, request: Request, name: str, pairwise: Floats | None = None) -> View:
    """All the columns, in the units that `name` says."""
    metric, spreads, is_level = metric_of(request), sample.spreads, sample.is_level
    warps = sample.warps if name == "unskewed" else None
    if warps is not None:
        spreads = Spreads(warped(sample.values, warps))
    ordered, trim = spreads.ordered, min(len(sample.rows) // 30, 2 + len(sample.rows) // 500)
    spans = np.maximum(ordered[:, -1] - ordered[:, 0], NARROWEST)
    low, high = ordered[:, trim], ordered[:, -1 - trim]
    # A few wild values are held just outside the others.
    margin = np.where(high > low, (high - low) / 4, spans).clip(NARROWEST)
    low, high = low - margin, high + margin
    held = (ordered.clip(low[:, None], high[:, None]).T - low) / margin
    deviations = held.std(axis=0) * margin
    # Some metrics depend on where zero lies.
    centre = low + held.mean(axis=0) * margin if metric not in _ABSOLUTE else np.zeros(len(low))
    if request.method is not None or _is_fixed(request, pairwise):
        low, high = ordered[:, 0] - 1e6 * margin, ordered[:, -1] + 1e6 * margin
        deviations = spreads.deviations(100)
    # A change of category moves two indicators, or the one that stands for a pair of levels.
    steps = spans / np.sqrt(np.where(np.bincount(sample.owners)[sample.owners] == 1, 2, 1))
    units = {
        "shared": np.full(len(spans), spreads.extents.max()),
        "ranges": np.where(is_level, steps * np.sqrt(2), spreads.extents),
    }.get(name, np.where(is_level, steps, np.where(deviations > 0, deviations, 1).clip(NARROWEST)))
    if name != "shared" and (sample.units != sample.owners).any():
        together = np.sqrt(np.bincount(sample.units, units**2))[sample.units]
        units = np.where(is_level, units, together)
    weights = np.array([request.column_weights.get(each, 1.0) for each in sample.names])
    factors = np.sqrt(weights / weights.max())[sample.owners] / units
    with np.errstate(over="ignore"):
        bounds = (np.array([low, high]) - centre) * factors
    angle = metric if metric in ANGLES else ""
    columns = sample.table.schema.names
    space = Space(columns, sample.features, centre, factors, None, angle, True, warps, bounds)
    metric = "euclidean" if metric in ANGLES else metric
    return View(name, space, sample, np.arange(len(spans)), metric, pairwise)


def _may_share_a_unit(sample: Sample) -> bool:
    """Among many features, some that hardly vary, like the corners of images, are no objection."""
    spreads = sample.spreads.deviations(100)
    if (sample.units != sample.owners).any():
        return False
    if len(spreads) <= WIDE:
        return not sample.is_level.any() and spreads.max() <= ONE_UNIT * spreads.min()
    return sample.is_level.mean() < 0.2 and spreads.max() <= ONE_UNIT * np.median(spreads)


def plain_view(sample: Sample, request: Request, name: str, pairwise: Floats | None = None) -> View:
    """For a method that the user named, or in the user's own metric."""
    is_absolute = metric_of(request) in _ABSOLUTE
    if request.scale == "shared" or (request.scale == "auto" and is_absolute):
        name = "shared"
    return _scaled(sample, request, name, pairwise)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Makes the views of one sample by name, or None where one does not apply."""

    sample: Sample
    request: Request

    @cached_property
    def base(self) -> View:
        name = "shared" if self.request.scale == "shared" else "unskewed"
        return _scaled(self.sample, self.request, name)

    @cached_property
    def whole(self) -> View:
        return self.base.reduced()

    @cached_property
    def shared(self) -> View | None:
        if self.request.scale == "auto" and _may_share_a_unit(self.sample):
            return _scaled(self.sample, self.request, "shared").reduced()
        return self.whole if self.request.scale == "shared" else None

    @cached_property
    def related(self) -> Bools:
        if not 1 < len(self.base.used) <= MOST_SCREENED:
            return np.ones(len(self.base.used), bool)
        related = _related_features(self.base)
        # The principal axes leave a little noise behind anyway.
        return related | (related.sum() > max(WIDE, len(related) * 2 / 3))

    @cached_property
    def narrow(self) -> View:
        return self._keeping("related columns", self.related) or self.whole

    def _keeping(self, name: str, wanted: Bools) -> View | None:
        return self.base.keeping(name, wanted).reduced() if 0 < wanted.sum() < len(wanted) else None

    def _telling(self) -> Bools:
        """Related to another column, or with a valley of its own."""
        return self.related | with_valleys(self.base, ~self.related)

    def view(self, name: str) -> View | None:
        is_number, is_wide = ~self.sample.is_level, len(self.base.used) > WIDE
        match name:
            case "shared":
                return self.shared
            case "unskewed" if self.base.name == name and not (is_wide and self.shared):
                return self.whole
            case "ranges" if not (is_wide or self.shared):
                return _scaled(self.sample, self.request, name)
            case _ if self.request.column_weights:  # The others would undo them.
                return None
            case "related columns" if self.narrow.name == name:
                return self.narrow
            case "telling columns" if ((telling := self._telling()) != self.related).any():
                return self._keeping(name, telling)
            case "numbers" if 1 < is_number.sum() <= WIDE:
                return self._keeping(name, is_number)
            case "flattened" if is_wide:
                return self.whole.flattened()
            case "discriminant":
                start = (is_wide and self.related.all() and self.shared) or self.narrow
                # It would undo the proportions of coordinates that the user declared.
                is_free = is_wide or self.request.scale != "shared"
                if is_free and start.space.n_axes > 1 and np.ptp(start.jittered):
                    return start.discriminant()
        return None


def _is_fixed(request: Request, pairwise: Floats | None) -> bool:
    """Whether the user has said how to measure distance."""
    return metric_of(request) != "euclidean" or pairwise is not None


def lone_columns(sample: Sample, request: Request) -> list[str]:
    """Those that have a valley of their own, and are related to no other while some others are."""
    reader = _Reader(sample, request)
    marks = with_valleys(reader.base, ~reader.related & reader.related.any())
    return [sample.names[owner] for owner in np.unique(sample.owners[marks])]


def view_named(name: str, sample: Sample, request: Request, pairwise: Floats | None) -> View:
    """That view of another sample, or the nearest that applies to it."""
    if _is_fixed(request, pairwise):
        return plain_view(sample, request, name, pairwise).reduced()
    reader = _Reader(sample, request)
    return reader.view(name) or reader.narrow


def views_of(sample: Sample, request: Request, pairwise: Floats | None = None) -> list[View]:
    """The views that the request leaves open and that differ. The first reads every column."""
    if _is_fixed(request, pairwise):
        return [plain_view(sample, request, "ranges", pairwise).reduced()]
    views, seen = list[View](), list[Floats]()
    first, second = np.random.default_rng(0).integers(len(sample.rows), size=(2, 500))
    reader = _Reader(sample, request)
    for view in filter(None, map(reader.view, VIEWS)):
        lengths = np.sqrt(squared_lengths(view.points[first] - view.points[second]))
        lengths -= lengths.mean()
        lengths /= np.linalg.norm(lengths) + 1e-300
        if not views or (lengths.any() and max(lengths @ each for each in seen) < ALIKE):
            views.append(view)
            seen.append(lengths)
    return views
