"""What the jurors say of each candidate. No score sees a class label, and none decides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterjury.criteria.multinomial import large_alphabet
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.lanes import WIDTH, padded
from clusterjury.runtime.tasks import parallel_map, worker_count
from clusterjury.selection import score_kernels as kernels
from clusterjury.selection.pool import FAMILIES, Pool, Proposal
from clusterjury.selection.views import View

Scores = dict[str, Floats]
"""By name, one value for each candidate."""

AGREEMENT_ROWS = 1200
CODED_COLUMNS = 32
FULL_AXES = 5
CLOSE = 10
"""The neighbours whose links count."""


def _in_lanes(*parts: Floats) -> Floats:
    values = np.hstack(parts)
    wide = np.zeros((len(values), padded(values.shape[1])), np.float32)
    wide[:, : values.shape[1]] = values
    return wide


@dataclass(frozen=True, eq=False)
class Labelings:
    """Candidates side by side. Arrays by cluster stack the clusters of them all."""

    labels: Ints
    """[candidate, point], as int16."""

    @cached_property
    def ks(self) -> Ints:
        return self.labels.max(axis=1).astype(np.int64) + 1

    @cached_property
    def starts(self) -> Ints:
        return np.r_[0, np.cumsum(self.ks)]

    @cached_property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.ks)), self.ks)

    @property
    def n(self) -> int:
        return self.labels.shape[1]

    @cached_property
    def sizes(self) -> Floats:
        return self.sums(np.ones((self.n, 1)))[:, 0].clip(1e-9).astype(float)

    @cached_property
    def entropy(self) -> Floats:
        return -self.mean(np.log(self.sizes / self.n))

    def sums(self, *values: Floats) -> Floats:
        """[cluster, value]"""
        wide = _in_lanes(*values)
        sums = np.zeros((self.starts[-1], wide.shape[1]), np.float32)
        kernels.sum_clusters(wide, self.labels, self.starts, sums)
        return sums

    def total(self, by_cluster: Floats, reduce: np.ufunc = np.add) -> Floats:
        return reduce.reduceat(by_cluster, self.starts[:-1])

    def mean(self, by_cluster: Floats) -> Floats:
        """Over the points."""
        return self.total(by_cluster * self.sizes) / self.n

    def summary(self, name: str, by_cluster: Floats) -> Scores:
        return {
            name: self.mean(by_cluster),
            f"least {name}": self.total(by_cluster, np.minimum),
            f"most {name}": self.total(by_cluster, np.maximum),
        }

    def rand_indices(self) -> tuple[Floats, Floats]:
        """[candidate, candidate]: the adjusted Rand index, and the share of the first's pairs
        that the second keeps together, beyond chance.
        """
        count, step = len(self.ks), worker_count()
        rows = np.linspace(0, self.n - 1, min(self.n, AGREEMENT_ROWS)).astype(int)
        stacked = np.ascontiguousarray((self.labels[:, rows].T + self.starts[:-1]), np.uint32)
        pairs = np.zeros((count, count))
        parallel_map(
            lambda first: kernels.count_together(stacked, self.starts, first, step, pairs),
            range(step),
        )
        both = (np.maximum(pairs, pairs.T) - len(rows)) / (len(rows) * (len(rows) - 1))
        own = both.diagonal()
        beyond = both - (chance := np.outer(own, own))
        rand = beyond / (np.add.outer(own, own) / 2 - chance + 1e-12)
        return rand.astype(np.float32), (beyond / (own[:, None] - chance + 1e-12)).astype(
            np.float32
        )


def size_scores(found: Labelings) -> Scores:
    logs = np.log(found.sizes)
    return {
        "log k": np.log(found.ks),
        "entropy": found.entropy,
        "evenness": np.exp(found.entropy) / found.ks,
        "smallest cluster": found.total(logs, np.minimum),
        "smallest share": found.total(logs, np.minimum) - np.log(found.n / found.ks),
        "largest share": found.total(found.sizes, np.maximum) / found.n,
    }


def _between(found: Labelings, means: Floats) -> Floats:
    """[candidate, axis, axis]: the scatter of the clusters' means, for each point."""
    scaled = means * np.sqrt(found.sizes / found.n)[:, None]
    parts = (scaled[a:b] for a, b in zip(found.starts, found.starts[1:], strict=False))
    return np.array([part.T @ part for part in parts])


def gaussian_scores(found: Labelings, view: View, *, geometry: bool) -> Scores:
    """Nats a row that Gaussians save, after their labels and parameters; and how clusters lie."""
    points, n, sizes = view.rotated[:, : 2 * WIDTH], found.n, found.sizes
    d, lead, few = points.shape[1], min(points.shape[1], WIDTH), min(points.shape[1], FULL_AXES)
    first, second = np.triu_indices(few)
    products = points[:, first] * points[:, second]
    moments = found.sums(points, products, squared_lengths(points)[:, None]) / sizes[:, None]
    means, variances = moments[:, :d], points.var(axis=0) + 1e-6
    spreads = np.maximum(moments[:, d + len(first)] - squared_lengths(means), 0)
    pooled = found.mean(spreads) + 1e-6
    within = np.diag(variances[:lead] * (1 + 1e-3)) - _between(found, means[:, :lead])
    own = np.empty((len(sizes), few, few))
    own[:, first, second] = moments[:, d : d + len(first)] - means[:, first] * means[:, second]
    own[:, second, first] = own[:, first, second]
    trust = (sizes / (sizes + few + 1))[:, None, None]
    own = trust * own + (1 - trust) * within[found.owners, :few, :few] + 1e-4 * np.eye(few)
    own_volumes = np.linalg.slogdet(own)[1]
    shrunk = (spreads * sizes + 3 * pooled[found.owners]) / (sizes + 3)
    gains = {
        "round": (d * (np.log(variances.sum()) - found.mean(np.log(shrunk))), d + 2),
        "tied": (np.log(variances[:lead]).sum() - np.linalg.slogdet(within)[1], lead + 1),
        "full": (np.log(variances[:few]).sum() - found.mean(own_volumes), len(first) + few + 1),
    }
    price = found.total(np.log(sizes + 1)) / (2 * n)
    scores = {
        f"{name} code": gain / 2 - found.entropy - count * (price - np.log(n) / (2 * n))
        for name, (gain, count) in gains.items()
    }
    scores["unexplained"] = np.log(pooled / variances.sum())
    if not geometry:
        return scores
    scores["unequal spreads"] = np.log(pooled) - found.mean(np.log(shrunk))
    axes, out = _in_lanes(points.T), np.zeros((len(sizes), 2))
    centres = np.ascontiguousarray(means)
    kernels.find_rivals(axes, centres, spreads, found.labels, found.starts, out)
    scores |= found.summary("silhouette", out[:, 0] / sizes)
    return scores | _pair_scores(found, points[:, :lead], means[:, :lead], within, out[:, 1])


def _pair_scores(
    found: Labelings, points: Floats, means: Floats, within: Floats, rivals: Floats
) -> Scores:
    """The test between two clusters: how far apart they lie along Fisher's line, and any dip."""
    rivals, d = rivals.astype(np.int64), points.shape[1]
    steps, lines = means[rivals] - means, np.empty_like(means)
    ridges = np.trace(within, axis1=1, axis2=2)[:, None, None] / d * (1e-3 + d / found.n)
    inverses = np.linalg.inv(within + ridges * np.eye(d))
    for inverse, a, b in zip(inverses, found.starts, found.starts[1:], strict=False):
        lines[a:b] = steps[a:b] @ inverse
    lines /= np.einsum("ij,ij->i", lines, steps)[:, None] + 1e-12
    out, offsets = np.zeros((len(means), kernels.BINS + 2)), np.einsum("ij,ij->i", lines, means)
    arrays = _in_lanes(points), _in_lanes(lines), offsets, rivals
    kernels.project_pairs(*arrays, found.labels, found.starts, out)
    deviations = np.sqrt(out[:, -2] / found.sizes) + np.sqrt(out[:, -1] / found.sizes[rivals])
    windows = out[:, :-4] + out[:, 1:-3] + out[:, 2:-2]
    before, after = (np.maximum.accumulate(each, axis=1) for each in (windows, windows[:, ::-1]))
    middle = slice(kernels.BINS // 4, -kernels.BINS // 4)
    peaks, valleys = np.minimum(before, after[:, ::-1])[:, middle], windows[:, middle]
    return (
        found.summary("separation", -np.log(deviations / 2 + 0.05))
        | found.summary("dip", dips := ((peaks - valleys) / (peaks + 2)).max(axis=1))
        | {"dips": dips}
        | found.summary(
            "dip test", np.log1p(((peaks - valleys) / np.sqrt(peaks + valleys + 1)).max(1))
        )
    )


def intrinsic_dimension(view: View) -> float:
    """Levina and Bickel's estimate."""
    logs = np.log(view.neighbours.distances + 1e-100)
    return float(np.clip(1 / (np.mean(logs[:, -1:] - logs[:, :-1]) + 1e-9), 0.3, 50))


def graph_scores(found: Labelings, view: View) -> Scores:
    """How little of the neighbour graph a candidate cuts, and how thin the rows are there."""
    distances, indices = (np.ascontiguousarray(each[:, :CLOSE]) for each in view.neighbours)
    weights, sizes = view.affinities[:, :CLOSE], found.sizes
    weights = weights / weights.sum(axis=1, keepdims=True)
    reach = distances.mean(axis=1)
    densities = -np.log(reach / (reach.mean() + 1e-300) + 1e-3) * min(intrinsic_dimension(view), 6)
    out = np.zeros((len(sizes), 4))
    kernels.measure_borders(indices, weights, densities, found.labels, found.starts, out)
    inside, square = (found.sums(np.c_[densities, densities**2])[:, :2] / sizes[:, None]).T
    # A cluster that no link leaves counts as lying above a deep valley.
    border = (out[:, 1] + 0.05 * (inside - 4)) / (out[:, 0] + 0.05)
    chance = 1 - found.total(sizes**2) / found.n**2
    cut = found.total(out[:, 0]) / found.n
    return {
        "modularity": chance - cut,
        "cut": np.log((cut + 0.3 / found.n) / (chance + 1 / found.n)),
        "misplaced": np.sqrt(found.total(out[:, 2]) / found.n),
        "unequal densities": found.mean(np.sqrt(np.abs(square - inside**2)))
        / (densities.std() + 0.01),
        **found.summary("conductance", np.log((out[:, 0] + 0.1) / sizes)),
        **found.summary("contact", np.log((out[:, 3] + 0.1) / np.sqrt(sizes))),
        **found.summary("valley", inside - border),
        "valleys": inside - border,
    }


def cut_scores(found: Labelings, views: list[View]) -> Scores:
    """The share of links cut, against chance, in the views at large."""
    by_point, shares = np.ascontiguousarray(found.labels.T), []
    chance = 1 - found.total(found.sizes**2) / found.n**2 + 1 / found.n
    for view in views:
        indices, cut = (
            np.ascontiguousarray(view.neighbours.indices[:, :6]),
            np.zeros(len(chance), "i4"),
        )
        kernels.count_cut(by_point, indices, cut)
        shares.append(np.log((cut / indices.size + 0.3 / found.n) / chance))
    logs, by_name = np.array(shares), dict(zip((view.name for view in views), shares, strict=True))
    named = {
        f"cut in the {name} view": by_name.get(name, shares[0])
        for name in ("numbers", "related columns", "discriminant")
    }
    return {"mean cut": logs.mean(0), "least cut": logs.min(0), "most cut": logs.max(0)} | named


def _column_loads(views: list[View]) -> Floats:
    owners, loads = views[0].sample.owners, np.zeros(len(views[0].sample.names))
    for view in (views[0], views[-1]):
        basis = view.space.basis
        own = np.ones(len(view.used)) if basis is None else squared_lengths(basis[:, :4])
        loads += np.bincount(owners[view.used], own / own.sum(), len(loads))
    return loads.round(6)


def column_scores(found: Labelings, views: list[View]) -> Scores:
    """The NML code of the binned columns, their prediction with a row left out, and who tells."""
    n, sizes, sample = found.n, found.sizes, views[0].sample
    # Of many columns, those that the first and the last view lean on most.
    columns = np.sort(np.argsort(-_column_loads(views), kind="stable")[:CODED_COLUMNS])
    bins = sample.bins[:, columns]
    widths = bins.max(axis=0).astype(int) + 1
    starts, marks = np.cumsum(widths) - widths, np.zeros((n, widths.sum()), np.float32)
    np.put_along_axis(marks, starts + bins, 1, axis=1)
    counts, whole = found.sums(marks)[:, : widths.sum()].astype(np.intp), marks.sum(0).astype(int)
    arities, counted = np.add.reduceat(whole > 0, starts), np.arange(n + 1.0)
    members = (np.arange(len(widths)).repeat(widths)[:, None] == np.arange(len(widths))).astype(
        "f4"
    )

    def saved(by_count: Floats, by_size: Floats) -> Floats:
        """[candidate, column]: nats a row beside one cluster."""
        each = by_count.astype(np.float32).take(counts) @ members - by_size[sizes.astype(int)]
        return (found.total(each) - by_count[whole] @ members + by_size[n]) / n

    x_log_x = counted * np.log(counted.clip(1))
    kinds, place = np.unique(arities, return_inverse=True)
    regrets = large_alphabet(kinds.clip(2), counted.clip(1)[:, None])[:, place] * (arities > 1)
    code = saved(x_log_x, x_log_x[:, None] + regrets)
    left_out = counted[:, None] * np.log((counted[:, None] - 1).clip(0) + kinds / 2)
    held_out = saved(counted * np.log((counted - 0.5).clip(0.5)), left_out[:, place])
    shares = np.sort(np.pad(code.clip(0), ((0, 0), (2, 0))), axis=1) / found.entropy[:, None]
    telling, is_level = shares.sum(axis=1), np.bincount(sample.owners, sample.is_level)[columns] > 0
    entropies = np.log(n) - x_log_x[whole] @ members / n + 1e-6
    related = next((view for view in views if view.name == "related columns"), views[0])
    is_lone = ~np.isin(columns, sample.owners[related.used])
    heaviest = np.maximum.reduceat(whole, starts) / n
    return {
        "NML code": code.clip(0).sum(axis=1) - found.entropy,
        "NML code a column": code.mean(axis=1),
        "held-out gain": held_out.mean(axis=1),
        "redundancy": np.log(telling + 0.1),
        "best column": shares[:, -1],
        "second column": shares[:, -2],
        "third column": shares[:, -3],
        "telling columns": np.log((telling**2 + 1e-6) / (squared_lengths(shares) + 1e-6)),
        "share of columns that tell": (code > 0).mean(axis=1),
        "told by categories": (code.clip(0) @ is_level) / (code.clip(0).sum(axis=1) + 1e-6),
        "best category": (code.clip(0) * is_level).max(axis=1) / found.entropy,
        "most determined column": (code / entropies).max(axis=1).clip(0),
        "most determined category": (code / entropies * is_level).max(axis=1).clip(0),
        "told of numbers": (code.clip(0) @ ~is_level) / found.entropy / max(np.sum(~is_level), 1),
        "told of unrelated columns": code.clip(0) @ is_lone / found.entropy,
        "told of related columns": np.log(code.clip(0) @ ~is_lone / found.entropy + 0.05),
        "ties in the best column": heaviest[code.argmax(axis=1)],
    }


def agreement_scores(pool: Pool, proposals: list[Proposal], rand: Floats, nested: Floats) -> Scores:
    """How nearly the other series find the same, at any k and at about this one."""
    index, ks = np.array([p.series for p in proposals]), np.array([p.k for p in proposals])
    present, starts = np.unique(index, return_index=True)
    series = [pool.series[each] for each in present]
    methods, views = np.array([each.method for each in series]), np.array([s.view for s in series])
    place = present.searchsorted(index)
    is_other, logs = place[:, None] != np.arange(len(series)), np.log(ks)
    is_near = np.abs(logs[:, None] - logs) < np.where(ks > 10, 0.2, 0.01)[:, None]
    best, near = (np.maximum.reduceat(each, starts, axis=1) for each in (rand, rand * is_near))
    has_near = np.logical_or.reduceat(is_near, starts, axis=1)

    def mean(values: Floats, among: Floats) -> Floats:
        among = among & is_other
        return (values * among).sum(axis=1) / among.sum(axis=1).clip(1)

    scores = {
        "agreement": mean(best, is_other),
        "agreement at k": mean(near, has_near),
        "agreement in its view": mean(best, views[place, None] == views),
        "agreement in other views": mean(best, views[place, None] != views),
        "agreement with its method": mean(best, methods[place, None] == methods),
        "kept by finer ones": np.average(nested.T, 1, (logs > logs[:, None]) + 1e-9),
        "kept by coarser ones": np.average(nested, 1, (logs < logs[:, None]) + 1e-9),
    }
    names = np.array([pool.views[each].name for each in views])
    for name in ("numbers", "related columns", "discriminant"):
        scores[f"agreement with the {name} view"] = mean(best, names == name)
    for family, own_methods in FAMILIES.items():
        among = np.isin(methods, own_methods)
        scores[f"agreement with {family}"] = (best * (among & is_other)).max(axis=1)
        scores[f"agreement with {family} at k"] = mean(near, among & has_near)
    # The lead of each mixture's code, and the likeness of all candidates to its shortest.
    scores["own code"] = np.zeros(len(ks))
    for method in FAMILIES["mixtures"]:
        scores[f"agreement with the best {method}"] = np.zeros(len(ks))
        scores[f"k beyond the best {method}"] = np.zeros(len(ks))
        for own in np.flatnonzero(methods == method)[::-1]:
            members, cost = np.flatnonzero(place == own), series[own].cost
            assert cost is not None
            costs = np.array([cost(proposals[each].k) for each in members])
            scores["own code"][members] = 1 / (1 + np.log1p((costs - costs.min()) / 3))
            scores[f"agreement with the best {method}"] = rand[members[costs.argmin()]]
            scores[f"k beyond the best {method}"] = logs - logs[members[costs.argmin()]]
    return scores


def score(pool: Pool, proposals: list[Proposal]) -> tuple[Scores, Floats]:
    """Each candidate's scores, and the adjusted Rand index of each pair of candidates."""
    found = Labelings(np.array([each.labels for each in proposals], np.int16))
    homes = np.array([pool.series[each.series].view for each in proposals])

    def in_own_view(place: int) -> Scores:
        own, view = Labelings(found.labels[homes == place]), pool.views[place]
        scores = gaussian_scores(own, view, geometry=True) | graph_scores(own, view)
        # The log of how far the density falls: on a straight line, or else along the graph.
        gaps = np.maximum(-np.log1p(-scores.pop("dips")), scores.pop("valleys"))
        return scores | {"least gap": own.total(gaps, np.minimum)}

    parts = parallel_map(in_own_view, np.unique(homes).tolist())
    scores = size_scores(found) | {
        name: np.concatenate([p[name] for p in parts]) for name in parts[0]
    }
    common = gaussian_scores(found, pool.views[0], geometry=False)
    scores |= {f"{name} in the first view": values for name, values in common.items()}
    scores |= cut_scores(found, pool.views)
    scores |= {} if pool.engine else column_scores(found, pool.views)
    rand, nested = found.rand_indices()
    scores |= pool.engine.scores(proposals, rand) if pool.engine else {}
    return scores | agreement_scores(pool, proposals, rand, nested), rand
