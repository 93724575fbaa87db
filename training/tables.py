"""Labelled tables as people have them: a population, recorded in some way, with its flaws."""

from typing import NamedTuple

import numpy as np
import polars as pl

from training import populations
from training.populations import log_uniform, unimodal, whole

ONE_POPULATION = 0.3
FAMILIES = {
    # The share of the tables, the most groups, and the chance that columns become answers.
    "blobs": (0.13, 110, 0.15),
    "measurements": (0.27, 110, 0.15),
    "faint_columns": (0.04, 30, 0.3),
    "traits": (0.06, 10, 0.85),
    "sheets": (0.03, 20, 0.1),
    "figures": (0.16, 16, 0.0),
    "latent_classes": (0.09, 24, 0.0),
    "records": (0.11, 6, 0.9),
    "independent_columns": (0.07, 12, 0.65),
    "embeddings": (0.04, 150, 0.0),
}
MIXED = ("blobs", "measurements", "traits", "records")
WIDE = ("faint_columns", "embeddings")
NULL_SHARES = (0.19, 0.14, 0.05, 0.22, 0.12, 0.12, 0.05, 0.06, 0.03, 0.02)


class Drawn(NamedTuple):
    family: str
    frame: pl.DataFrame
    labels: np.ndarray
    """-1 for rows that belong to no group."""


def _standard(column):
    return (column - column.mean()) / (column.std() + 1e-12)


def _named(rng, codes):
    names = rng.permutation([f"level {a}{b}" for a in "abcdefgh" for b in "klmnopqr"])
    return names[codes.astype(int)]


def _cut(rng, column, levels):
    shares = np.cumsum(rng.dirichlet(np.full(levels, rng.choice([1.5, 5]))))[:-1]
    return np.searchsorted(np.quantile(column, shares), column)


def _as_answer(rng, column, others, kind):
    if kind == "flag":
        return _named(rng, _cut(rng, column, 2))
    if kind == "scale":
        return _cut(rng, column, rng.choice([3, 4, 5, 5, 7, 10])) + 1.0
    if kind == "count":
        return rng.poisson(np.exp(rng.uniform(0, 2.5) + 0.7 * _standard(column).clip(-5, 5))) * 1.0
    if kind == "band":
        return _named(rng, _cut(rng, column, rng.integers(3, 7)))
    levels = whole(rng, 3, 12)
    causes = np.c_[_standard(column), _standard(others[:, rng.integers(others.shape[1])])]
    odds = causes @ rng.normal(size=(2, levels)) * rng.uniform(1, 3) + rng.normal(size=levels)
    return _named(rng, (odds + rng.gumbel(size=odds.shape)).argmax(axis=1))


def _recorded(rng, points, is_drawing):
    """Numbers in one unit or in many, skewed, floored or rounded."""
    d = points.shape[1]
    if is_drawing:
        return points * (np.exp(rng.normal(size=d)) if rng.random() < 0.12 else 1)
    one_unit = rng.random() < (0.6 if d > 20 else 0.3)
    spreads = points.std() if one_unit else points.std(axis=0) + 1e-12
    points, form = (points - points.mean(axis=0)) / spreads, rng.random()
    if form < 0.45:
        bends = rng.uniform(0.1, 1.3) * (1 if one_unit else rng.uniform(0.4, 1.2, d))
        is_bent = rng.random(d) < (1 if one_unit else rng.choice([0.3, 0.7, 1]))
        points = np.where(is_bent, np.exp(np.clip(bends * points, -9, 9)), points)
    elif form < 0.55:
        floors = rng.normal(rng.uniform(-1, 1), 0.5, d)
        points = np.maximum(points - floors, 0) ** rng.choice([1, 1.5, 2])
    elif form < 0.6:  # Rates of rare things, such as words.
        rates = np.exp(np.clip(points * rng.uniform(0.8, 2) + rng.normal(-1, 1, d), -9, 6))
        return rng.poisson(rates * (exposure := rng.lognormal(0, 0.7, (len(points), 1)))) / exposure
    elif form < 0.65:
        points = np.tanh(points * rng.uniform(0.4, 1.2) + rng.normal(0, 0.5, d))
    if rng.random() < 0.3:
        steps = log_uniform(rng, 0.03, 0.5) * (points.std() if one_unit else points.std(axis=0))
        points = np.round(points / (steps + 1e-12)) * steps
    return points * (1 if one_unit else np.exp(rng.choice([0.4, 2]) * rng.normal(size=d)))


def _nuisance(rng, n):
    """A column that is related to nothing, and whose shape could pass for groups."""
    form, size = rng.integers(7), rng.lognormal(0, rng.uniform(0.3, 1.3), n)
    if form == 0:
        return np.where(rng.random(n) < rng.uniform(0.2, 0.9), 0, size)
    if form == 1:
        return np.minimum(size, np.quantile(size, rng.uniform(0.6, 0.95)))
    if form == 2:  # Postcodes, or the times of a few loads.
        lumps = rng.random(rng.integers(2, 12))
        return rng.choice(lumps, n) + rng.random(n) * log_uniform(rng, 1e-5, 5e-3)
    if form == 3:
        return _cut(rng, size, rng.integers(3, 8)) * 1.0
    return _named(rng, _cut(rng, size, 2 if form == 4 else whole(rng, 2, 15)))


def _incidental_causes(rng, points):
    """Categories such as sex or a site, which move some of the points' axes a little."""
    (n, d), found = points.shape, []
    for _ in range(rng.choice([0, 1, 2], p=[0.72, 0.2, 0.08]) if 2 < d < 40 else 0):
        codes = rng.integers(rng.choice([2, 2, 3, 5]), size=n)
        effects = rng.normal(size=(codes.max() + 1, rng.choice([1, d]))) * (
            rng.random(d) < rng.uniform(0.2, 1)
        )
        points += effects[codes] * points.std(axis=0) * rng.uniform(0.1, 0.5)
        found.append(_named(rng, codes))
    return found


def _with_more_columns(rng, columns, labels, is_drawing):
    n, k, rarity = len(labels), labels.max() + 1, 0.6 if is_drawing else 1
    has_words = len(columns) > 5 and any(each.dtype.kind == "U" for each in columns)
    if rng.random() < 0.2:
        count = whole(rng, 1, 120 if rng.random() < 0.4 else max(len(columns), 6))
        noise = unimodal(rng, n, count, 0.3) * np.exp(rng.integers(2) * rng.normal(size=count))
        noise *= columns[0].std() if columns[0].dtype.kind == "f" else 1
        is_text = columns[0].dtype.kind == "U"
        columns += [_as_answer(rng, each, noise, "band") if is_text else each for each in noise.T]
    if rng.random() < 0.06 * rarity and len(columns) > 5 and k > 1:  # Questions that some skip.
        skips = rng.random(n) < rng.uniform(0.1, 0.5)
        columns += [
            _named(rng, np.where(skips, 2, rng.integers(2, size=n)))
            for _ in range(rng.integers(1, 3))
        ]
    if rng.random() < 0.03:  # An hour or a direction, as a point on a circle.
        centres = 2 * np.pi * (rng.permutation(k) + rng.random()) / k
        angles = centres[labels] + rng.normal(size=n) * (
            log_uniform(rng, 0.4, 1.3) / k if k > 1 and rng.random() < 0.6 else rng.uniform(0.7, 4)
        )
        columns += [np.cos(angles), np.sin(angles)]
    if rng.random() < 0.1 and len(columns) > 2 and k > 1:
        # Groups that one column alone shows, beside those that several do.
        lumps = rng.integers(rng.integers(2, 4), size=n) * log_uniform(rng, 4, 15)
        unit = columns[0].std() if columns[0].dtype.kind == "f" else 1
        columns.append(_standard(lumps + rng.normal(size=n)) * unit * rng.lognormal(0, 0.4))
    for _ in range(rng.integers(1, 3) if rng.random() < 0.3 * has_words and k > 1 else 0):
        # A town, a make or a cabin: it settles a number and a broader category.
        places = rng.integers(whole(rng, 3, 15), size=n)
        columns += [_named(rng, places), rng.lognormal(size=15)[places] * rng.lognormal(0, 0.1, n)]
        broader = np.where(rng.random(n) < 0.1, rng.permutation(places), places) % 2
        columns += [_named(rng, broader)] * rng.integers(2)
    if rng.random() < 0.2 * rarity and len(columns) > 1:
        columns += [_nuisance(rng, n) for _ in range(whole(rng, 1, 3))]
    for _ in range(rng.integers(1, 3) if k > 1 and rng.random() < 0.12 else 0):
        levels = min(rng.choice([2, 3, k]), 30)
        own = rng.permutation(k)[labels] % levels
        is_stray = rng.random(n) < rng.choice([0, 0.05, 0.3])
        columns.append(_named(rng, np.where(is_stray, rng.integers(levels, size=n), own)))
    if rng.random() < 0.1 * rarity and len(columns) > 2:  # Two answers that echo each other.
        first = rng.integers(rng.integers(2, 5), size=n)
        second = np.where(rng.random(n) < rng.choice([0.8, 0.9, 1]), first, rng.permutation(first))
        columns += [_named(rng, first), _named(rng, second)]
    return columns


def _with_flaws(rng, columns, labels):
    """Wild values, repeated rows and gaps."""
    n, numbers = len(labels), [each for each in columns if each.dtype.kind == "f"]
    if numbers and rng.random() < 0.15:
        wild = rng.choice(n, whole(rng, 1, max(n // 70, 1)), replace=False)
        for column in numbers:
            hit = wild[rng.random(len(wild)) < max(0.3, 1 / len(numbers))]
            column[hit] += column.std() * log_uniform(rng, 3, 30) * rng.normal(size=len(hit))
        labels = np.where(np.isin(np.arange(n), wild), -1, labels)
    frame = pl.DataFrame({f"v{index}": column for index, column in enumerate(columns)})
    if len(columns) > 2 and rng.random() < 0.13:
        share = log_uniform(rng, 0.01, 0.65 if len(columns) > 15 else 0.2)
        shares = share * (1 if rng.random() < 0.5 else 2 * rng.random(len(columns)) ** 2)
        kept = rng.random(frame.shape) > np.minimum(shares, 0.8)
        frame = frame.select(
            pl.when(pl.Series(kept[:, j])).then(name) for j, name in enumerate(frame.columns)
        )
    if rng.random() < 0.06:
        rows = rng.integers(n // 2, size=n)
        frame, labels = frame[rows], labels[rows]
    return frame, labels


def draw_table(index, seed=0):
    rng = np.random.default_rng([seed, index])
    is_one = rng.random() < ONE_POPULATION
    shares = NULL_SHARES if is_one else [each[0] for each in FAMILIES.values()]
    family = str(rng.choice(list(FAMILIES), p=shares))
    _, most, answered = FAMILIES[family]
    is_drawing = family == "figures"
    n = whole(rng, 150, 5000) if is_drawing else whole(rng, 100, 3000)
    n = (
        whole(rng, 24, 100)
        if rng.random() < (0.2 if is_one else 0.03 if is_drawing else 0.1)
        else n
    )
    n = (
        whole(rng, 3000, 25_000)
        if rng.random() < (0.08 if is_one else 0.03) and family not in WIDE
        else n
    )
    k = (
        1
        if is_one
        else whole(rng, 2, most if rng.random() < 0.55 or family == "embeddings" else min(most, 10))
    )
    k = min(k, n // 8) if n < 100 else k
    n = max(n, k * whole(rng, 8, 50)) if n >= 100 else n
    points, labels = getattr(populations, family)(rng, n, k)
    is_drawing |= family in ("blobs", "sheets", "independent_columns") and rng.random() < (
        0.7 if points.shape[1] < 4 else 0.4
    )
    is_drawing |= family == "embeddings"
    incidental = (
        _incidental_causes(rng, points) if k > 1 and family in MIXED and not is_drawing else []
    )
    if family == "latent_classes":
        as_numbers = rng.random() < 0.15
        columns = [each.copy() if as_numbers else _named(rng, each) for each in points.T]
    else:
        columns = list(np.array(_recorded(rng, points, is_drawing).T))
    if rng.random() < answered and (len(columns) > 2 or k == 1):
        kinds = rng.choice(
            ["flag", "flag", "scale", "scale", "count", "band", "category"], rng.integers(1, 5)
        )
        share = rng.choice([0.2, 0.5, 0.8, 1, 1])
        for column in np.flatnonzero(rng.random(len(columns)) < share):
            columns[column] = _as_answer(rng, points[:, column], points, rng.choice(kinds))
    if family == "embeddings":
        return Drawn(family, pl.DataFrame(points), labels)
    columns = _with_more_columns(rng, columns + incidental, labels, is_drawing)
    return Drawn(family, *_with_flaws(rng, columns, labels))


def draw_close_call(index):
    """Tables near the line between clusters and one population. They teach only the verdict."""
    rng = np.random.default_rng([3, index])
    n, k = whole(rng, 250, 5000), rng.choice([2, 2, 2, 3, 4])
    if index < 250:
        points, labels = populations.one_sheet(rng, n, k)
        return Drawn("close one_sheet", pl.DataFrame(_recorded(rng, points, False)), labels)
    family = str(rng.choice(["textbook", "sheets", "traits"], p=[0.36, 0.34, 0.3]))
    points, labels = getattr(populations, family)(
        rng, n // 2 + 75, k if family == "textbook" else 1
    )
    columns, share = list(points.T[:24]), rng.choice([0.5, 1]) * (family == "traits")
    for at in np.flatnonzero(rng.random(len(columns)) < share):
        columns[at] = _as_answer(rng, columns[at], points, rng.choice(["band", "band", "scale"]))
    frame = pl.DataFrame({f"v{at}": column for at, column in enumerate(columns)})
    return Drawn(f"close {family}", frame, labels)
