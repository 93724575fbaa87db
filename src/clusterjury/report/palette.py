"""Colours from Okabe and Ito and from Paul Tol, which colour-blind readers can tell apart.

No chart relies on colour alone: clusters also have a shape and carry their number.
"""

import math

INK, MUTED, RULE = "#1c2430", "#566170", "#c9cfd6"
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#777777"),
)
Shape = list[tuple[float, float]]


def _polygon(corners: int, turn: float, *radii: float) -> Shape:
    angles = [2 * math.pi * (corner + turn) / corners for corner in range(corners)]
    return [
        (round(radius * math.sin(angle), 2), round(radius * math.cos(angle), 2))
        for angle, radius in zip(angles, radii * corners, strict=False)
    ]


SHAPES = (
    *(_polygon(12, 0, 0.8), _polygon(4, 0.5, 1), _polygon(3, 0, 1), _polygon(4, 0, 1)),
    *(_polygon(3, 0.5, 1), _polygon(10, 0, 1, 0.5), _polygon(8, 1, 1.2, 0.4)),
)
"""Corners around the origin, with y upwards. The charts and the keys are all drawn from these."""


def colour(cluster: int) -> str:
    return COLOURS[cluster % len(COLOURS)]


def shape(cluster: int) -> Shape:
    return SHAPES[cluster % len(SHAPES)]
