"""Tables drawn from known mixtures, of varied size, overlap and column types."""

import numpy as np
import polars as pl


def _pick(rng, chances):
    """One level for each row of `chances`."""
    return (rng.random((len(chances), 1)) > np.cumsum(chances, axis=1)[:, :-1]).sum(axis=1)


def category(rng, labels, k, strength):
    levels = rng.integers(2, 6)
    odds = np.exp(strength * rng.normal(size=(k, levels)) + 0.5 * rng.normal(size=levels))
    codes = _pick(rng, (odds / odds.sum(axis=1, keepdims=True))[labels])
    return np.array(list("vwxyz"))[codes]


def ordered(rng, labels, k, strength):
    latent = strength * rng.normal(size=k)[labels] + rng.normal(size=len(labels))
    return 1 + np.searchsorted(np.quantile(latent, [0.15, 0.4, 0.6, 0.85]), latent)


def count(rng, labels, k, strength):
    return rng.poisson(np.exp(rng.uniform(0.5, 2) + 0.45 * strength * rng.normal(size=k))[labels])


def number(rng, labels, k, strength):
    spread = np.exp(0.2 * rng.normal(size=k))[labels]
    values = strength * rng.normal(size=k)[labels] + spread * rng.normal(size=len(labels))
    return values * 10 ** rng.uniform(-1, 3)


MIXES = {
    "categories": (category,),
    "numbers": (number,),
    "numbers and categories": (number, category),
    "all four types": (number, category, ordered, count),
}


def planted(index, seed=0):
    """(name of the mix, frame, labels): 2 to 6 clusters, 200 to 5,000 rows, 6 to 20 columns."""
    rng = np.random.default_rng([seed, index])
    mix = list(MIXES)[index % len(MIXES)]
    k, rows = rng.integers(2, 7), round(200 * 25 ** rng.random())
    labels = rng.choice(k, rows, p=rng.dirichlet(np.full(k, 5.0)))
    strength, columns = rng.uniform(0.7, 1.8), {}
    for j in range(rng.integers(6, 21)):
        kind = MIXES[mix][j % len(MIXES[mix])]
        relevant = j < 4 or rng.random() < 0.8
        columns[f"{kind.__name__}_{j}"] = kind(rng, labels, k, strength * relevant)
    return mix, pl.DataFrame(columns), labels
