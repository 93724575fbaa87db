"""The directions along which points differ by more than noise."""

import numpy as np

from clusterjury.runtime.arrays import Floats, squared_lengths

FEWEST_AXES, MOST_AXES = 4, 48
FULL_SPECTRUM = 256
"""With more rows and more features than this, only the leading axes are worked out."""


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
    """[feature, axis]: those that stand out from the noise (Gavish and Donoho), or a few."""
    centred = points - points.mean(axis=0)
    # A few wild rows would otherwise take an axis each.
    lengths = np.sqrt(squared_lengths(centred))
    longest = 2 * np.median(lengths) or lengths.max() or 1
    centred /= np.maximum(lengths, longest)[:, None]
    n, d = centred.shape
    squares, axes, noise = _spectrum(centred.T if n < d else centred)
    edge = (1 + np.sqrt(min(n, d) / max(n, d))) ** 2 * noise
    count = np.cumprod(squares > np.maximum(1.1 * edge, 1e-10 * squares[0])).sum()
    axes = axes[:, : max(min(count, MOST_AXES, n // 6), FEWEST_AXES)]
    axes = centred.T @ axes if n < d else axes
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)
