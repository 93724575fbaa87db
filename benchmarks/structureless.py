"""Tables that hold one population, for which the right verdict is "none".

Each generator takes a random stream, a number of rows and a number of columns.
"""

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

ROWS = (50, 100, 200, 500, 1000, 2000, 5000, 50_000)
COLUMNS = (1, 2, 2, 3, 5, 10, 20, 50, 200)
MOST_CELLS = 2_500_000


def gaussian(rng, rows, columns):
    return rng.normal(size=(rows, columns))


def correlated(rng, rows, columns):
    """Gaussian, through a few common factors, a chain of columns or a random rotation."""
    noise = gaussian(rng, rows, columns)
    form = rng.integers(3)
    if form == 0:
        factors = rng.integers(1, 4)
        return noise + gaussian(rng, rows, factors) @ gaussian(rng, factors, columns)
    if form == 1:
        lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
        return noise @ np.linalg.cholesky(rng.uniform(0.5, 0.95) ** lags).T
    return noise @ gaussian(rng, columns, columns)


def _normal_scores(rng, rows, columns):
    """Columns of unit variance, correlated in half of the draws."""
    scores = (gaussian, correlated)[rng.integers(2)](rng, rows, columns)
    return scores / scores.std(axis=0)


def uniform(rng, rows, columns):
    """A box, a tilted box or a ball."""
    form = rng.integers(4)
    if form == 0:
        points = gaussian(rng, rows, columns)
        radii = rng.random((rows, 1)) ** (1 / columns)
        return points * radii / np.linalg.norm(points, axis=1, keepdims=True)
    box = rng.random((rows, columns)) * rng.uniform(1, 3, columns)
    return box @ np.linalg.qr(gaussian(rng, columns, columns))[0] if form == 1 else box


def skewed(rng, rows, columns):
    """Log-normal or gamma columns, or sums of exponential causes."""
    form = rng.integers(4)
    if form == 0:
        return rng.gamma(rng.uniform(0.8, 4, columns), size=(rows, columns))
    if form == 1:
        mixing = np.eye(columns) + 0.5 * gaussian(rng, columns, columns) / np.sqrt(columns)
        return rng.exponential(size=(rows, columns)) @ mixing
    return np.exp(rng.uniform(0.4, 1.2) * _normal_scores(rng, rows, columns))


def heavy_tailed(rng, rows, columns):
    """Student's t, jointly or column by column, or Laplace."""
    form, freedom = rng.integers(3), rng.choice([2, 3, 5])
    if form == 0:
        spread = np.sqrt(freedom / rng.chisquare(freedom, (rows, 1)))
        return _normal_scores(rng, rows, columns) * spread
    if form == 1:
        return rng.standard_t(freedom, (rows, columns))
    return rng.laplace(size=(rows, columns))


def rounded(rng, rows, columns):
    """Gaussian columns on a coarse grid, or counts."""
    scores = _normal_scores(rng, rows, columns)
    if rng.integers(3) == 0:
        return rng.poisson(rng.uniform(1, 8, columns) * np.exp(0.3 * scores)).astype(float)
    step = rng.choice([0.1, 0.25, 0.5, 1.0])
    return np.round(scores / step) * step


def ring(rng, rows, columns):
    """Seldin and Tishby's Gaussian ring: a Gaussian about a random point of the unit circle."""
    angles = rng.uniform(0, 2 * np.pi, rows)
    points = rng.uniform(0.05, 0.3) * gaussian(rng, rows, max(2, columns))
    points[:, :2] += np.column_stack([np.cos(angles), np.sin(angles)])
    return points


def _cut(rng, scores, levels):
    shares = rng.dirichlet(np.full(levels, 4.0))
    return np.searchsorted(np.cumsum(shares)[:-1], ndtr(scores))


def _named(codes):
    return np.array(list("abcdefgh"))[codes]


def categories(rng, rows, columns):
    """Independent categories."""
    codes = (_cut(rng, rng.normal(size=rows), rng.integers(2, 7)) for _ in range(columns))
    return pl.DataFrame({f"c{index}": _named(column) for index, column in enumerate(codes)})


def likert(rng, rows, columns, trait=None):
    """Answers from 1 to 5 or 7, driven by one continuous trait. Some items are reversed."""
    trait = rng.normal(size=(rows, 1)) if trait is None else trait
    levels = rng.choice([5, 7])
    loadings = rng.uniform(0.5, 0.9, columns) * rng.choice([1, 1, 1, -1], columns)
    scores = trait * loadings + np.sqrt(1 - loadings**2) * gaussian(rng, rows, columns)
    return pl.DataFrame({f"q{j}": 1 + _cut(rng, scores[:, j], levels) for j in range(columns)})


def uneven_likert(rng, rows, columns):
    """As `likert`, on a trait that is uniform, or skewed as far as an exponential."""
    trait = (rng.random(rows), rng.gamma(3, size=rows), rng.exponential(size=rows))[rng.integers(3)]
    return likert(rng, rows, columns, (trait[:, None] - trait.mean()) / trait.std())


def mixed_copula(rng, rows, columns):
    """Numbers, skewed numbers, categories, ordered answers and counts from one Gaussian copula."""
    scores = correlated(rng, rows, max(2, columns))
    scores /= scores.std(axis=0)
    margins = (
        lambda score: 50 + 10 * score,
        lambda score: _named(_cut(rng, score, rng.integers(2, 5))),
        lambda score: np.exp(0.8 * score),
        lambda score: 1 + _cut(rng, score, 5),
        lambda score: np.floor(np.exp(1 + 0.7 * score)).astype(int),
    )
    return pl.DataFrame({f"m{j}": margins[j % 5](score) for j, score in enumerate(scores.T)})


def bent_sheet(rng, rows, columns):
    """A random quadratic surface over one to three uniform coordinates."""
    flat = rng.uniform(-1, 1, (rows, rng.integers(1, 4)))
    forms = rng.normal(0, 0.6, (columns, flat.shape[1], flat.shape[1]))
    points = np.c_[flat, np.einsum("ni,cij,nj->nc", flat, forms, flat)][:, : max(columns, 2)]
    return points + rng.uniform(0.02, 0.2) * rng.normal(size=points.shape)


def tilted_box(rng, rows, columns):
    box = rng.random((rows, columns)) * rng.uniform(1, 4, columns)
    return box @ np.linalg.qr(gaussian(rng, columns, columns))[0]


def skewed_factors(rng, rows, columns):
    factors = rng.gamma(rng.uniform(1, 4), size=(rows, rng.integers(1, 4)))
    common = factors / factors.std() @ gaussian(rng, factors.shape[1], columns)
    return common + rng.uniform(0.3, 1) * gaussian(rng, rows, columns)


def cut_into_categories(rng, rows, columns):
    """Some or all columns of skewed factors or a tilted box, as 3 to 5 unordered levels."""
    points = (skewed_factors, tilted_box)[rng.integers(2)](rng, rows, max(columns, 4))
    scores = ndtri((points.argsort(axis=0).argsort(axis=0) + 0.5) / rows)
    is_cut = rng.random(points.shape[1]) < rng.choice([0.5, 1])
    cut = (_named(_cut(rng, each, rng.integers(3, 6))) for each in scores.T)
    both = enumerate(zip(cut, points.T, strict=True))
    return pl.DataFrame({f"m{j}": named if is_cut[j] else plain for j, (named, plain) in both})


UNUSUAL = (bent_sheet, tilted_box, skewed_factors, cut_into_categories)
NUMERIC = (gaussian, correlated, uniform, skewed, heavy_tailed, rounded, ring)
CODED = (categories, likert, mixed_copula, uneven_likert)


def unusual_draws(each=50, seed=0):
    """Of 200 to 4,000 rows and 2 to 16 columns."""
    for turn in range(each * len(UNUSUAL)):
        rng, kind = np.random.default_rng([seed, turn]), UNUSUAL[turn % len(UNUSUAL)]
        yield (
            kind.__name__,
            kind(rng, round(200 * 20 ** rng.random()), round(2 * 8 ** rng.random())),
        )


def draws(kinds=NUMERIC + CODED, each=24, seed=0):
    """Yield (kind's name, polars frame): `each` tables of every kind, of varied size."""
    for kind in kinds:
        for index in range(each):
            rng = np.random.default_rng([seed, (NUMERIC + CODED).index(kind), index])
            rows = ROWS[index % len(ROWS)]
            columns = rng.choice([width for width in COLUMNS if rows * width <= MOST_CELLS])
            table = kind(rng, rows, int(columns))
            if isinstance(table, np.ndarray):
                table = pl.DataFrame({f"x{j}": column for j, column in enumerate(table.T)})
            yield kind.__name__, table
