"""The directions and the features along which points differ by more than noise."""

import numpy as np
from scipy.special import chdtri

from clusterjury.criteria.valleys import deepest_valley
from clusterjury.runtime.arrays import Bools, Floats, squared_lengths

MOST_AXES = 24
FULL_SPECTRUM = 256
"""With more rows and more features than this, only the leading axes are worked out."""
BINS = 4


def _spectrum(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """Of a tall matrix: its leading squared lengths, their axes, and the square that noise has."""
    from scipy.sparse.linalg import eigsh

    n, d = centred.shape
    if d <= FULL_SPECTRUM:
        squares, axes = np.linalg.eigh(centred.T @ centred)
        return squares[::-1], axes[:, ::-1], np.abs(np.median(squares) / (1 - d / n / 3))
    single = centred.astype(np.float32)
    products = single.T @ single
    start = np.random.default_rng(0).normal(size=d)
    squares, axes = eigsh(products, MOST_AXES, v0=start, tol=1e-2)
    squares = squares[::-1].astype(float)
    # Each axis is measured against the mean of all those that follow it.
    rest = (np.trace(products, dtype=float) - squares.cumsum()) / (d - 1 - np.arange(MOST_AXES))
    return squares, axes[:, ::-1].astype(float), np.maximum(rest, 1e-6 * squares[0])


def principal_axes(points: Floats) -> Floats:
    """[feature, axis]: those that stand out from the noise (Gavish and Donoho), and at least 2."""
    centred = points - points.mean(axis=0)
    # A few wild rows would otherwise take an axis each.
    lengths = np.sqrt(squared_lengths(centred))
    longest = 2 * np.median(lengths) or lengths.max() or 1
    centred /= np.maximum(lengths, longest)[:, None]
    n, d = centred.shape
    squares, axes, noise = _spectrum(centred.T if n < d else centred)
    edge = (1 + np.sqrt(min(n, d) / max(n, d))) ** 2 * noise
    count = np.cumprod(squares > np.maximum(1.1 * edge, 1e-10 * squares[0])).sum()
    axes = axes[:, : max(min(count, MOST_AXES, n // 10), 2)]
    axes = centred.T @ axes if n < d else axes
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)


def across_layers(points: Floats) -> Floats | None:
    """[point, 1]: along the principal axis with the deepest valley, if any has one.

    Groups that are long and parallel lie closer to each other than to their own ends, so that
    neighbours and round cells both miss them.
    """
    centred = points - points.mean(axis=0)
    lines = np.linalg.eigh(centred.T @ centred)[1].T @ centred.T
    best, least = None, np.log(len(points))
    for line in lines[::-1]:
        if strength := deepest_valley(np.sort(line), least=least).strength:
            best, least = line[:, None], strength
    return best


def relevant_features(points: Floats) -> Bools:
    """Those that have a valley of their own or depend on another. The rest only add noise."""
    n, d = points.shape
    ranks = np.empty((d, n), np.float32)
    np.put_along_axis(ranks, points.T.argsort(axis=1), np.arange(n), axis=1)
    bins = np.floor(ranks * BINS / n)[:, None] == np.arange(BINS)[:, None]
    marks = bins.reshape(-1, n).astype(np.float32)
    sizes = np.maximum(marks.sum(axis=1, dtype=float), 1)
    expected = np.outer(sizes, sizes) / n
    squares = ((marks @ marks.T - expected) ** 2 / expected).reshape(d, BINS, d, BINS).sum((1, 3))
    ranks -= (n - 1) / 2
    correlations = (ranks @ ranks.T / (n * (n * n - 1) / 12)) ** 2 * n
    chance = 0.01 / d**2
    linked = (squares > chdtri((BINS - 1) ** 2, chance)) | (correlations > chdtri(1, chance))
    relevant = (linked & ~np.eye(d, dtype=bool)).any(axis=1)
    least = 2 + np.log(n) + 0.7 * np.log(d)
    for feature in np.flatnonzero(~relevant):
        relevant[feature] = deepest_valley(np.sort(points[:, feature]), least=least).strength > 0
    return relevant
