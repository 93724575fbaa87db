"""Matplotlib, set up so that a chart looks the same anywhere and users' text stays text."""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clusterjury.report.palette import INK, MUTED, RULE

_STYLE: dict[Any, Any] = {
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 10,
    "ytick.labelsize": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "clusterjury",
}
_UNUSED = re.compile(r'<metadata>.*?</metadata>| xmlns(?::\w+)?="[^"]*"|(?<=<g) id="[^"]*"', re.S)
_lock = threading.RLock()


@contextmanager
def _styled() -> Iterator[None]:
    """Matplotlib's settings are global, so one thread at a time swaps them for ours."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _lock, matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser has fonts.
        yield


class Chart(Figure):
    """A Matplotlib figure that shows itself in a notebook."""

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        with _styled():
            self.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    def inline(self) -> str:
        """As an element of an HTML page."""
        svg = self._repr_svg_()
        return _UNUSED.sub("", svg[svg.index("<svg") :])


@contextmanager
def drawing(
    height: float = 3.4, left: float = 0.15, bottom: float = 0.16, top: float = 0.04
) -> Iterator[tuple[Chart, Axes]]:
    """As narrow as a phone, so that text stays legible there. Margins are shares of the size."""
    with _styled():
        chart = Chart((5.0, height))
        yield chart, chart.add_axes((left, bottom, 0.97 - left, 1 - top - bottom))
