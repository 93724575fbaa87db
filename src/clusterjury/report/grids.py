"""A co-clustering in a few plain lines, and as a page with the reordered grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterjury.criteria.bounds import Guarantee
from clusterjury.data.cells import quoted
from clusterjury.records.axis import Axis
from clusterjury.report import html
from clusterjury.report.sampling import best_of_each
from clusterjury.report.text import plain
from clusterjury.report.wording import Summary, counted
from clusterjury.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from clusterjury.report.charts import Chart

PRINTED_CLUSTERS = 16
NOT_THE_GRID = "The bound does not cover guesses read off the grid, which can err more."


def grid_lines(
    kind: str,
    axes: Sequence[Axis],
    means: Floats,
    meaning: str,
    guarantee: Guarantee,
    of_grid: Guarantee | None,
) -> Iterator[str]:
    for axis in axes[:1] if kind == "graph" else axes:
        sizes = [*map(str, axis.sizes[:PRINTED_CLUSTERS]), *["..."] * (axis.k > PRINTED_CLUSTERS)]
        name = "Nodes" if kind == "graph" else quoted(axis.name)
        yield f"{name}: {axis.sizes.sum():,} in {counted(axis.k, 'cluster')} ({', '.join(sizes)})"
    if means.ndim == 2 and max(means.shape) <= PRINTED_CLUSTERS:
        yield f"By cell, the {meaning}:"
        cells = [[_figure(mean) for mean in row] for row in means]
        width = max(len(cell) for row in cells for cell in row)
        for row in cells:
            yield "  " + " ".join(cell.rjust(width) for cell in row)
    yield from [str(of_grid), str(guarantee)] if of_grid else [f"{guarantee} {NOT_THE_GRID}"]
    yield f"Assumptions: {(of_grid or guarantee).assumptions}"


def _figure(mean: float) -> str:
    if np.isnan(mean):
        return "-"
    return f"{mean:.0f}" if 9.95 <= abs(mean) < 1e9 else f"{mean:#.2g}"


@dataclass(frozen=True, eq=False)
class GridReport:
    kind: str
    axes: Sequence[Any]
    """Each with a name, k, sizes, labels, confidence, and ids or None."""
    all_means: Floats
    all_counts: Floats
    meaning: str
    guarantee: Guarantee
    grid_guarantee: Guarantee | None
    remarks: tuple[str, ...]
    command: str | None = None

    @cached_property
    def counts(self) -> Floats:
        """[row cluster, column cluster], summed over any further axes."""
        return self.all_counts.reshape(*self.all_counts.shape[:2], -1).sum(axis=2)

    @cached_property
    def means(self) -> Floats:
        if self.all_means.ndim == 2:
            return self.all_means
        totals = np.nan_to_num(self.all_means) * self.all_counts
        totals = totals.reshape(*self.counts.shape, -1).sum(axis=2)
        return totals / np.where(self.counts > 0, self.counts, np.nan)

    def _margin(self, side: int) -> Floats:
        totals = (np.nan_to_num(self.means) * self.counts).sum(axis=1 - side)
        return totals / np.maximum(self.counts.sum(axis=1 - side), 1e-300)

    @cached_property
    def orders(self) -> tuple[Ints, Ints]:
        """Ratings run from high to low. Counts put each column beside the row that favours it."""
        if self.kind == "ratings":
            rows, columns = (np.argsort(-self._margin(side), kind="stable") for side in (0, 1))
            return rows, columns
        rows, means = np.arange(len(self.means)), np.nan_to_num(self.means)
        if self.kind == "graph":
            return rows, rows
        return rows, np.lexsort((-means.max(axis=0), means.argmax(axis=0)))

    @property
    def titles(self) -> list[str]:
        return ["node"] * 2 if self.kind == "graph" else [plain(a.name, 30) for a in self.axes]

    def chart(self, ax: Any = None) -> "Chart":
        from clusterjury.report.charts import grid_chart

        sizes = [axis.sizes for axis in self.axes[:2]]
        titles = [f"{title} clusters" for title in self.titles[:2]]
        return grid_chart(self.means, sizes, self.orders, [*titles, self.meaning], ax)

    def page(self, *, with_ids: bool = True) -> str:
        n_sides = 1 if self.kind == "graph" else len(self.axes)
        sides = [self._side(side, with_ids) for side in range(n_sides)]
        parts = [
            counted(axis.k, f"{x} cluster")
            for axis, x in zip(self.axes, self.titles[:n_sides], strict=False)
        ]
        is_plain = all(axis.k == 1 for axis in self.axes)
        return html.render(
            "grid.html",
            headline="No clusters: one block" if is_plain else " by ".join(parts),
            report=self,
            not_the_grid=NOT_THE_GRID,
            sides=sides,
            chart=self.chart(),
        )

    def _side(self, side: int, with_ids: bool) -> Summary:
        axis = self.axes[side]
        ids = axis.ids if with_ids else None
        names = self._names(side) if side < 2 else [f"cluster {i}" for i in range(axis.k)]
        surest, sizes = best_of_each(axis.confidence, axis.labels, axis.k, 4), axis.sizes
        clusters = [
            {
                "cluster": cluster,
                "name": names[cluster],
                "size": sizes[cluster],
                "share": sizes[cluster] / sizes.sum(),
                "examples": [] if ids is None else ids[surest[cluster]].tolist(),
            }
            for cluster in (self.orders[side].tolist() if side < 2 else range(axis.k))
        ]
        doubtful = np.mean(axis.confidence[axis.labels >= 0] < 0.8)
        return {"title": self.titles[side], "clusters": clusters, "doubtful": doubtful}

    def _names(self, side: int) -> list[str]:
        means, other = self.means.T if side else self.means, self.titles[1 - side]
        if self.kind == "graph":
            return [
                "linked most within itself" if most == i else f"linked most to cluster {most}"
                for i, most in enumerate(np.nan_to_num(means).argmax(axis=1))
            ]
        if self.kind == "counts":
            return [
                f"goes with {other} cluster {row.argmax()} ({row.max():.1f} times chance)"
                if row.max() > 1.05
                else "spread like the whole"
                for row in np.nan_to_num(means)
            ]
        names = []
        for mean, row in zip(self._margin(side), means, strict=True):
            ends = {"highest": np.nanargmax(row), "lowest": np.nanargmin(row)}
            said = [f"{x} on {other} cluster\xa0{at} ({row[at]:.3g})" for x, at in ends.items()]
            differs = f"{np.nanmax(row):.3g}" != f"{np.nanmin(row):.3g}"
            names.append("; ".join([f"mean {mean:#.3g}".rstrip("."), *said * differs]))
        return names
