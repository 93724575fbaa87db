"""Matplotlib charts. Importing it takes a fifth of a small run, so a clustering's page does not."""

import io
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from clusterjury.report.maps import Flow, Map, label_places
from clusterjury.report.palette import COLOURS, INK, MUTED, RULE, SHAPES, colour, shape
from clusterjury.report.text import plain
from clusterjury.report.wording import percent
from clusterjury.runtime.arrays import Floats, Ints

_MOST_STYLES = len(COLOURS) * len(SHAPES)
_STEPS = [1, 2, 5, 10]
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
def _drawing(
    ax: Any, height: float = 3.4, left: float = 0.15, bottom: float = 0.16, top: float = 0.04
) -> Iterator[Any]:
    """The user's axes, or new ones that are legible on a phone. Margins are shares of the size."""
    if ax is not None:
        with _lock, matplotlib.rc_context({"text.parse_math": False}):
            yield ax
        return
    with _styled():
        yield Chart((5.0, height)).add_axes((left, bottom, 0.97 - left, 1 - top - bottom))


def _short(value: float, _: object = None) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 10 * size <= abs(value) < 1e4 * size:
            return f"{value / size:z.6g}{letter}"
    return f"{value:z.6g}"


def _marks(cluster: int, size: float) -> dict[str, Any]:
    corners = np.array([*shape(cluster), shape(cluster)[0]])
    size *= 1.2 * np.abs(corners).max()  # Matplotlib scales every marker to one width.
    return {"marker": Path(corners, closed=True), "ms": size, "mew": 0, "color": colour(cluster)}


def map_chart(layout: Map, labels: Ints, ax: Any = None) -> Chart:
    whole = np.isfinite(layout.points).all(axis=1) & (labels >= 0)
    points, labels = layout.points[whole], labels[whole].astype(np.intp)
    size = float(np.clip(75 / np.sqrt(len(points) + 1), 2.6, 5))
    edge = 0.15 if layout.has_units else 0.07
    with _drawing(ax, 4.2, left=edge, bottom=0.9 * edge, top=0.02) as axes:
        if layout.links is not None:
            breaks = np.full((len(layout.links), 1, 2), np.nan)
            path = np.hstack([layout.points[layout.links], breaks]).reshape(-1, 2)
            axes.plot(*path.T, color=RULE, lw=0.4)
        for style in np.unique(labels % _MOST_STYLES):
            own = points[labels % _MOST_STYLES == style]
            axes.plot(*own.T, ls="", alpha=0.65, **_marks(style, size))
        for cluster, (x, y) in label_places(points, labels).items() if labels.any() else ():
            box = {"boxstyle": "circle,pad=0.2", "fc": "#ffffffdd", "ec": colour(cluster)}
            font = 11 if labels.max() < 10 else 8
            axes.text(x, y, cluster, ha="center", va="center", size=font, weight="bold", bbox=box)
        for axis, title in zip((axes.xaxis, axes.yaxis), layout.axes, strict=True):
            axis.set_label_text(title)
            if layout.has_units and (title or not any(layout.axes)):
                axis.set_major_locator(MaxNLocator(5, steps=_STEPS))
                axis.set_major_formatter(FuncFormatter(_short))
            else:
                axis.set_ticks([])
        if not any(layout.axes) and not layout.has_units:
            axes.set_axis_off()
    return axes.figure


def votes_chart(support: dict[int, float], chosen: int, ax: Any = None) -> Chart:
    """A bar for each number of clusters, as far as any has support."""
    last = max(chosen + 2, *(k for k, share in support.items() if share >= 0.005))
    ks = sorted(k for k in {*support, chosen} if k <= last)
    shares, own = [support.get(k, 0) for k in ks], ks.index(chosen)
    with _drawing(ax) as axes:
        axes.bar(range(len(ks)), shares, color=[colour(0) if k == chosen else RULE for k in ks])
        for at in {own, int(np.argmax(shares))}:
            text = "chosen\n" * (at == own) + percent(shares[at])
            ink = colour(0) if at == own else MUTED
            axes.text(at, shares[at], text, ha="center", va="bottom", color=ink, weight="bold")
        step = 1 + len(ks) // 13
        axes.set_xticks(range(len(ks))[own % step :: step], map(str, ks[own % step :: step]))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=_STEPS))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.set(xlabel="number of clusters", ylabel="the jury's support")
        axes.set_ylim(0, 1.2 * max(shares))
    return axes.figure


def profile_chart(items: Sequence[str], values: Floats, title: str, are_shares: bool) -> Chart:
    """`values` are [class, item]: a line for each class, down the items."""
    height = 0.9 + 0.27 * len(items)
    with _drawing(None, height, left=0.46, bottom=0.6 / height, top=0.1 / height) as axes:
        for group, own in enumerate(values):
            axes.plot(own, range(len(items)), lw=1.2, clip_on=False, **_marks(group, 7.5))
        axes.set_yticks(range(len(items)), [plain(item, 32) for item in items], size=9)
        axes.set(xlabel=title, ylim=(len(items) - 0.5, -0.5))
        axes.grid(color="#e4e8ec")
        if are_shares:
            axes.set(xlim=(-0.02, 1.06), xticks=[0, 0.5, 1], xticklabels=["0%", "50%", "100%"])
    return axes.figure


def curve_chart(
    curve: dict[int, float], chosen: int, title: str, ax: Any = None, noun: str = "clusters"
) -> Chart:
    """A figure for each number of clusters."""
    ks = sorted(curve)
    with _drawing(ax) as axes:
        axes.plot(ks, [curve[k] for k in ks], "o-", color=MUTED, ms=4, lw=1.5)
        if chosen in curve:
            axes.axvline(chosen, color=colour(0), lw=1, ls=":")
            axes.plot(chosen, curve[chosen], "o", color=colour(0), ms=11)
            late = ks.index(chosen) > 0.6 * len(ks)
            is_low = curve[chosen] < (min(curve.values()) + max(curve.values())) / 2
            axes.annotate(
                f"shown: {chosen}",
                (chosen, 0.92 if is_low else 0.06),
                (-5 if late else 5, 0),
                xycoords=axes.get_xaxis_transform(),
                textcoords="offset points",
                ha="right" if late else "left",
                color=colour(0),
                weight="bold",
            )
        if ks[-1] > 16:
            axes.set_xscale("log")
            axes.minorticks_off()
            ticks = (base * 10**power for power in range(5) for base in (1, 2, 5))
            axes.set_xticks([tick for tick in ticks if ks[0] <= tick <= ks[-1]] or ks[:1])
        else:
            axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(_short))
        axes.set(xlabel=f"number of {noun}", ylabel=title)
    return axes.figure


def levels_chart(flow: Flow, ax: Any = None) -> Chart:
    ks, shown, bends = flow.ks, flow.shown, [Path.CURVE4] * (flow.bands.shape[1] // 2 - 1)
    bands = [Path(band, [Path.MOVETO, *bends, Path.LINETO, *bends]) for band in flow.bands]
    with _drawing(ax, left=0.03) as axes:
        fills = [colour(cluster) for cluster in flow.clusters]
        axes.add_collection(PathCollection(bands, facecolors=fills, linewidths=0, alpha=0.55))
        levels, _, starts, heights = np.array(flow.bars).T
        widths = np.where(levels == shown, 15, 4)
        axes.vlines(levels, starts, starts + heights, INK, lw=widths, capstyle="butt")
        for level, cluster, start, height in flow.bars:
            if level == shown and height > 0.05:
                middle = start + height / 2
                axes.text(level, middle, cluster, color="white", ha="center", va="center", size=10)
        axes.set_xticks(range(len(ks)), [str(k) for k in ks])
        axes.get_xticklabels()[shown].set(weight="bold", color=INK)
        axes.set(xlim=(-0.15, len(ks) - 0.85), ylim=(1.1, -0.1), yticks=[])
        axes.set_xlabel("number of clusters")
        axes.spines[:].set_visible(False)
    return axes.figure


def grid_chart(
    means: Floats, sizes: Sequence[Ints], orders: Sequence[Ints], titles: Sequence[str], ax: Any
) -> Chart:
    """A matrix reordered by cluster: the sides of a block follow the sizes of its clusters.

    `titles` are of the rows, the columns and the cells.
    """
    cells = means[np.ix_(*orders)]
    # No strip may be too thin to see.
    spans = [
        size[order] / size.sum() + 0.8 / len(size)
        for size, order in zip(sizes, orders, strict=True)
    ]
    edges = [np.r_[0, np.cumsum(span)] / span.sum() for span in spans]
    middles = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    with _drawing(ax, 5.2, left=0.11, bottom=0.04, top=0.1) as axes:
        is_fine = cells.size > 2500
        look = {"rasterized": True} if is_fine else {"edgecolors": "white", "linewidth": 0.3}
        shades = ListedColormap(matplotlib.colormaps["YlGnBu"](np.linspace(0.12, 1, 128)))
        mesh = axes.pcolormesh(edges[1], edges[0], cells, cmap=shades, **look)
        bar = axes.figure.colorbar(mesh, ax=axes, location="bottom", pad=0.03, shrink=0.6)
        bar.set_label(textwrap.fill(titles[2], 52), size=10)
        if np.isnan(cells).any():
            hatched: Any = {"facecolor": "white", "edgecolor": MUTED, "hatch": "////", "lw": 0}
            axes.add_patch(Rectangle((0, 0), 1, 1, zorder=0, label="empty", **hatched))
            corner = {"loc": "upper left", "bbox_to_anchor": (-0.11, -0.01), "handlelength": 1.2}
            axes.legend(frameon=False, fontsize=10, handletextpad=0.4, **corner)
        roomy = np.outer(np.diff(edges[0]) > 0.035, np.diff(edges[1]) > 0.06) & ~np.isnan(cells)
        dark = np.interp(0.5, (0, 1), mesh.get_clim())
        for row, column in np.argwhere(roomy):
            value = cells[row, column]
            text = f"{value:z.{2 if abs(value) < 1 else 1 if abs(value) < 10 else 0}f}"
            ink = "white" if value > dark else INK
            place = middles[1][column], middles[0][row]
            axes.text(*place, text, ha="center", va="center", size=8, color=ink)
        for side, axis in enumerate((axes.yaxis, axes.xaxis)):
            wide = np.diff(edges[side]) > 0.028
            axis.set_ticks(middles[side][wide], [str(i) for i in orders[side][wide]], size=9)
            axis.set_label_text(titles[side])
        axes.xaxis.tick_top()
        axes.xaxis.set_label_position("top")
        axes.tick_params(length=0)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
    return axes.figure
