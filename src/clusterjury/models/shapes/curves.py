"""Neighbours along thin curves, where a chance gap may be wider than the way to the next curve."""

import numpy as np

from clusterjury.models.shapes.neighbours import Neighbours, nearest
from clusterjury.runtime.arrays import Floats

NEAR = 6
"""The neighbours that give a point's direction."""
THIN = 0.18
"""On curves, under this share of those neighbours' scatter lies off their line. In a plane, 0.27."""
STRETCH = 3
"""How much longer a step across a curve counts than one along it."""


def _directions(points: Floats, near: Floats) -> tuple[Floats, Floats]:
    """Of each point with its [point, rank, axis] neighbours: their line, and the share off it."""
    patches = np.concatenate([points[:, None], near], axis=1)
    patches -= patches.mean(axis=1, keepdims=True)
    squares, axes = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    return axes[:, :, -1], 1 - squares[:, -1] / (squares.sum(axis=1) + 1e-300)


def along_curves(points: Floats, neighbours: Neighbours) -> Neighbours:
    """With steps across a curve stretched, if most points lie on thin ones."""
    n, count = neighbours.indices.shape
    some = slice(None, None, 1 + n // 100)
    if np.median(_directions(points[some], points[neighbours.indices[some, :NEAR]])[1]) > THIN:
        return neighbours
    distances, indices = nearest(points, 2 * count)
    steps, chosen = points[indices] - points[:, None], indices
    for _ in range(2):
        lines = _directions(points, points[chosen[:, :NEAR]])[0]
        ends = (
            np.einsum("prx,px->pr", steps, lines),
            np.einsum("prx,prx->pr", steps, lines[indices]),
        )
        along = (ends[0] ** 2 + ends[1] ** 2) / 2
        squares = along + STRETCH**2 * np.maximum(distances**2 - along, 0)
        order = np.argsort(squares, axis=1)[:, :count]
        chosen = np.take_along_axis(indices, order, 1)
    return Neighbours(np.sqrt(np.take_along_axis(squares, order, 1)), chosen)
