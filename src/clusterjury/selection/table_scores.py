"""What the jury knows of a table as a whole, the tests against one population among it."""

import numpy as np

from clusterjury.criteria.labels import means_of
from clusterjury.criteria.valleys import deepest_valley
from clusterjury.models.copula import one_population
from clusterjury.models.shapes.space import warped
from clusterjury.models.single_population import single_population_costs
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.selection.pool import Pool
from clusterjury.selection.scores import intrinsic_dimension
from clusterjury.selection.views import View

RIVALS = (
    "one Gaussian",
    "one Gaussian copula",
    "one elliptical population",
    "one blend of independent causes",
)


def _lead(name: str, nats: float, n: int) -> dict[str, float]:
    return {
        f"lead over {name}": np.arcsinh(nats / 10),
        f"lead a row over {name}": np.arcsinh(10 * nats / n),
    }


def _valley(lines: Floats) -> float:
    return float(np.log1p(max(deepest_valley(np.sort(line), least=1).strength for line in lines)))


def _shape(name: str, view: View) -> dict[str, float]:
    points = view.rotated
    shares = points.var(axis=0) / (points.var(axis=0).sum() + 1e-300) + 1e-12
    leading = points[:, :3] / (points[:, :3].std(axis=0) + 1e-12)
    skews, kurtoses = np.mean(leading**3, axis=0), np.mean(leading**4, axis=0)
    reach = np.log(
        view.neighbours.distances.mean(axis=1) + 1e-9 * np.abs(view.jittered).max() + 1e-300
    )
    return {
        f"axes of the {name} view": np.log(points.shape[1]),
        f"effective axes of the {name} view": -shares @ np.log(shares),
        f"leading axis of the {name} view": shares[0],
        f"dimension of the {name} view": np.log(intrinsic_dimension(view)),
        f"uneven density of the {name} view": np.log(reach.std() + 0.01),
        f"skew of the {name} view": np.abs(skews).max(),
        f"flatness of the {name} view": np.log((kurtoses - skews**2).min().clip(0.5)),
        f"first flatness of the {name} view": np.log((kurtoses - skews**2)[0].clip(0.5)),
        f"valley of the {name} view": _valley(leading.T),
    }


def _dependence(view: View, labels: Ints) -> float:
    """The log of how far the columns covary within the clusters, beyond what chance gives."""
    values, owners = view.sample.values[:, :60], view.sample.owners[:60]
    values = warped(values, view.sample.warps[:, :60])
    left = values - means_of(values, labels)[0][labels]
    left /= np.abs(left).max(axis=0) + 1e-300
    left /= np.linalg.norm(left, axis=0) + 1e-300
    squares = ((left.T @ left) ** 2)[owners[:, None] != owners]
    return float(np.log(len(labels) * squares.mean() + 0.1)) if len(squares) else 0.0


def table_scores(pool: Pool) -> dict[str, float]:
    sample, first = pool.views[0].sample, pool.views[0]
    n, ordered = len(sample.rows), sample.spreads.ordered
    ties = np.mean(ordered[:, 1:] == ordered[:, :-1], axis=1)
    narrowest = min(len(view.used) for view in pool.views if view.name != "numbers")
    discriminant = next(
        (view for view in pool.views if view.name == "discriminant"), pool.views[-1]
    )
    scores = {
        "rows": np.log(n),
        "columns": np.log(len(sample.names)),
        "one column": len(sample.names) == 1,
        "two columns": len(sample.names) == 2,
        "share of levels": sample.is_level.mean(),
        "share of ties": ties.mean(),
        "share of few values": np.mean(ties > 1 - 13 / n),
        "share of gaps": np.sqrt(sample.missing_share),
        "share of copies": np.mean(np.diff(sample.rows) == 0),
        "share of related features": narrowest / len(first.used),
        "related features": np.log(narrowest),
        "dependence": _dependence(first, np.zeros(n, np.int64)),
        "views": len(pool.views),
        **_shape("first", first),
        **_shape("discriminant", discriminant),
    }
    full, classes = pool.full_mixture, pool.classes
    points = full.design.numbers.astype(float)
    points = points[:, points.std(axis=0) > 1e-3]
    points += 1e-3 * np.random.default_rng(0).normal(size=points.shape)
    best = min(map(full.cost, full.fits), default=0.0)
    best += (full.design.layout.d - points.shape[1]) * n * 6
    costs = single_population_costs(points) if points.size else {}
    for name in RIVALS:
        scores |= _lead(name, costs.get(name, costs.get(RIVALS[1], best)) - best, n)
    over_independence = over_factors = n_factors = 0.0
    if classes:
        found = classes.chain.found
        leader = min(
            (found[k] for k in found if k > 1), key=lambda each: each.cost, default=found[1]
        )
        over_independence = found[1].cost - leader.cost
        scores["dependence within classes"] = _dependence(first, classes.labels(leader.fit.k))
        scores["latent classes"] = np.log(leader.fit.k)
    if classes and classes.design.layout.n_coded:
        population = one_population(classes.design, leader.fit.statistics)
        over_factors = population.cost - leader.cost
        n_factors = np.log1p(population.loadings.shape[1] * population.loadings.any())
    scores |= _lead("independent columns", over_independence, n)
    scores |= _lead("a factor copula", over_factors, n)
    scores |= pool.engine.summary() if pool.engine else {}
    return scores | {
        "factors": n_factors,
        "has latent classes": classes is not None,
        "has codes": bool(classes and classes.design.layout.n_coded),
    }
