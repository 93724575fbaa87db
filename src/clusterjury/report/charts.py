"""The charts of a report. Importing this module imports Matplotlib."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator

from clusterjury.criteria.labels import without_gaps
from clusterjury.report.canvas import Chart, drawing
from clusterjury.report.maps import Map
from clusterjury.report.palette import INK, MUTED, RULE, colour, marker
from clusterjury.runtime.arrays import Floats, Ints

_MOST_NUMBERED = 40
_MOST_STYLES = 70
_STEPS = [1, 2, 5, 10]


def _short(value: float, _: object = None) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 10 * size <= abs(value) < 1e4 * size:
            return f"{value / size:z.6g}{letter}"
    return f"{value:z.6g}"


def _label_places(points: Floats, labels: Ints) -> dict[int, Floats]:
    """On a member, since the middle of a ring lies outside it, and clear of the other labels."""
    places: dict[int, int] = {}
    if not 1 < len(clusters := np.unique(labels).tolist()) <= _MOST_NUMBERED:
        return {}
    scaled = points / (np.ptp(points, axis=0) + 1e-300)
    crowded = np.zeros(len(points), bool)
    for cluster in clusters:
        own = np.flatnonzero(labels == cluster)
        remoteness = np.square(scaled[own] - np.median(scaled[own], axis=0)).sum(axis=1)
        places[cluster] = own[np.argmin(remoteness + 0.02 * crowded[own])]
        crowded |= np.square(scaled - scaled[places[cluster]]).sum(axis=1) < 0.07**2
    return {cluster: points[row] for cluster, row in places.items()}


def map_chart(layout: Map, tags: Sequence[str] = ()) -> Chart:
    whole = ~np.isnan(layout.points).any(axis=1)
    points, labels = layout.points[whole], layout.labels[whole]
    size = float(np.clip(75 / np.sqrt(len(points) + 1), 2.6, 5))
    edge = 0.15 if layout.has_units else 0.07
    with drawing(4.2, left=edge, bottom=0.9 * edge, top=0.02) as (chart, axes):
        if layout.links is not None:
            breaks = np.full((len(layout.links), 1, 2), np.nan)
            path = np.hstack([layout.points[layout.links], breaks]).reshape(-1, 2)
            axes.plot(*path.T, color=RULE, lw=0.4)
        for style in np.unique(labels % _MOST_STYLES):
            x, y = points[labels % _MOST_STYLES == style].T
            paint = colour(style) if labels.any() else MUTED
            axes.plot(x, y, marker(style), color=paint, ms=size, mew=0, alpha=0.65)
        for cluster, (x, y) in _label_places(points, labels).items():
            box = {
                "boxstyle": "circle,pad=0.2",
                "fc": "#ffffffdd",
                "ec": colour(cluster),
                "lw": 1.5,
            }
            font = 11 if labels.max() < 10 else 8
            tag = tags[cluster] if tags else str(cluster)
            axes.text(x, y, tag, ha="center", va="center", size=font, weight="bold", bbox=box)
        for axis, title in zip((axes.xaxis, axes.yaxis), layout.axes, strict=True):
            axis.set_label_text(title)
            if layout.has_units and title:
                axis.set_major_locator(MaxNLocator(5, steps=_STEPS))
                axis.set_major_formatter(FuncFormatter(_short))
            else:
                axis.set_ticks([])
        if not any(layout.axes):
            axes.set_axis_off()
    return chart


def curve_chart(curve: dict[int, float], chosen: int, title: str, mark: str = "chosen") -> Chart:
    """A figure for each number of clusters."""
    ks = sorted(curve)
    with drawing() as (chart, axes):
        axes.plot(ks, [curve[k] for k in ks], "o-", color=MUTED, ms=4, lw=1.5)
        if chosen in curve:
            axes.axvline(chosen, color=colour(0), lw=1, ls=":")
            axes.plot(chosen, curve[chosen], "o", color=colour(0), ms=11)
            late = ks.index(chosen) > 0.6 * len(ks)
            is_low = curve[chosen] < (min(curve.values()) + max(curve.values())) / 2
            axes.annotate(
                f"{mark}: {chosen}",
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
        axes.set(xlabel="number of clusters", ylabel=title)
    return chart


def levels_chart(
    labelings: Sequence[Ints], ks: Sequence[int], shown: int, weights: Floats
) -> Chart:
    """Bands of rows that stay together, coloured by their cluster in labeling number `shown`."""
    paths, place = np.unique(np.column_stack(labelings), axis=0, return_inverse=True)
    sizes = np.bincount(place.ravel(), weights)
    largest = np.argsort(-sizes, kind="stable")[:250]
    paths, sizes = paths[largest], sizes[largest] / sizes[largest].sum()
    ranks = _untangled(paths, sizes)
    tops, nodes = np.empty(paths.shape), []
    for level, own in enumerate(ranks.T):
        order = np.lexsort((*ranks.T[::-1], own))
        gap = 0.16 / max(own.max(), 4)
        tops[order, level] = np.cumsum(sizes[order]) - sizes[order]
        tops[:, level] += (own - own.max() / 2) * gap
        for rank in range(own.max() + 1):
            inside = own == rank
            cluster = paths[inside, level][0]
            nodes.append((level, cluster, tops[inside, level].min(), sizes[inside].sum()))
    steps = np.linspace(0, len(ks) - 1, 10 * len(ks) - 9)
    before, eased = steps.astype(int), (1 - np.cos(np.pi * (steps % 1))) / 2
    curves = tops[:, before] * (1 - eased) + tops[:, np.minimum(before + 1, len(ks) - 1)] * eased
    bands = [
        np.column_stack([np.r_[steps, steps[::-1]], np.r_[curve, curve[::-1] + size]])
        for curve, size in zip(curves, sizes, strict=True)
    ]
    with drawing(left=0.03) as (chart, axes):
        fills = [colour(cluster) for cluster in paths[:, shown]]
        axes.add_collection(PolyCollection(bands, facecolors=fills, linewidths=0, alpha=0.55))
        levels, _, starts, heights = np.array(nodes).T
        widths = np.where(levels == shown, 15, 4)
        axes.vlines(levels, starts, starts + heights, INK, lw=widths, capstyle="butt")
        for level, cluster, start, height in nodes:
            if level == shown and height > 0.05:
                middle = start + height / 2
                axes.text(level, middle, cluster, color="white", ha="center", va="center", size=10)
        axes.set_xticks(range(len(ks)), [str(k) for k in ks])
        axes.get_xticklabels()[shown].set(weight="bold", color=INK)
        axes.set(xlim=(-0.15, len(ks) - 0.85), ylim=(1.1, -0.1), yticks=[])
        axes.set_xlabel("number of clusters")
        axes.spines[:].set_visible(False)
    return chart


def _untangled(paths: Ints, sizes: Floats) -> Ints:
    """[path, level]: its cluster's place, which is beside where the cluster's rows came from."""
    ranks, before = np.empty(paths.shape, int), np.zeros(len(paths), int)
    for level, labels in enumerate(paths.T):
        labels = without_gaps(labels)
        middles = np.bincount(labels, sizes * before) / np.bincount(labels, sizes)
        before = ranks[:, level] = np.argsort(np.argsort(middles.round(9), kind="stable"))[labels]
    return ranks


def grid_chart(
    means: Floats, sizes: Sequence[Ints], orders: Sequence[Ints], titles: Sequence[str]
) -> Chart:
    """A matrix reordered by cluster: the sides of a block follow the sizes of its clusters."""
    cells = means[np.ix_(*orders)]
    # No strip may be too thin to see.
    spans = [
        size[order] / size.sum() + 0.8 / len(size)
        for size, order in zip(sizes, orders, strict=True)
    ]
    edges = [np.r_[0, np.cumsum(span)] / span.sum() for span in spans]
    middles = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    with drawing(4.6, left=0.11, bottom=0.13, top=0.11) as (chart, axes):
        is_fine = cells.size > 2500
        look = {"rasterized": True} if is_fine else {"edgecolors": "white", "linewidth": 0.3}
        mesh = axes.pcolormesh(edges[1], edges[0], cells, cmap="YlGnBu", **look)
        chart.colorbar(mesh, chart.add_axes((0.3, 0.06, 0.48, 0.03)), orientation="horizontal")
        roomy = np.outer(np.diff(edges[0]) > 0.035, np.diff(edges[1]) > 0.06) & ~np.isnan(cells)
        dark = np.interp(0.55, (0, 1), mesh.get_clim())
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
    return chart
