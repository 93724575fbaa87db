"""Colours from Okabe and Ito and from Paul Tol, which colour-blind readers can tell apart.

No chart relies on colour alone: clusters also have a shape and carry their number.
"""

INK, MUTED, RULE = "#1c2430", "#566170", "#c9cfd6"
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#777777"),
)
_MARKERS = "os^DvPX"


def colour(cluster: int) -> str:
    return _COLOURS[cluster % len(_COLOURS)]


def marker(cluster: int) -> str:
    return _MARKERS[cluster % len(_MARKERS)]
