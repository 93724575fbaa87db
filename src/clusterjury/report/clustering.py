"""The report of a clustering of rows: tables, documents, counts and graphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterjury.records.clustering import Clustering
from clusterjury.records.survey import SurveyRecord
from clusterjury.report import html
from clusterjury.report.command import cluster_command
from clusterjury.report.maps import Map
from clusterjury.report.rows import Rows
from clusterjury.report.survey import survey_sections
from clusterjury.report.terminal import gain_tables
from clusterjury.report.wording import UNITS, Summary, set_aside_notes
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError

if TYPE_CHECKING:
    from clusterjury.report.canvas import Chart

CHARTS = ("map", "evidence", "levels")
DOUBTFUL = 0.8
"""A row with less confidence is doubtful."""
MOST_CARDS = 60
_MOST_LEVELS = 6


@dataclass(frozen=True, eq=False)
class ClusteringReport:
    record: Clustering
    summary: Summary
    rows: Rows | None
    command: str | None = None
    """By default, the `cluster` command that the record describes."""
    template: str = "clustering.html"
    tags: Sequence[str] = ()
    """What marks each cluster, if not its number."""
    survey: SurveyRecord | None = None
    segments: Summary | None = None
    """Where there are no clusters, the `clusters` and `described` of one plain segmentation."""

    def page(self) -> str:
        name = self.rows.file_name if self.rows else None
        cards = sorted(self.summary["clusters"], key=lambda each: -each["share"])[:MOST_CARDS]
        cards.sort(key=lambda each: each["cluster"])
        return html.render(
            self.template,
            segments=self.segments,
            tags=self.tags,
            survey=self.survey,
            covariates=self._covariate_tables(),
            gains=gain_tables(self.summary),
            summary=self.summary,
            aside_notes=set_aside_notes(self.summary["set_aside"]),
            file_name=name,
            noun=UNITS.get(self.record.kind, "row"),
            has_rows=self.rows is not None,
            cards=[card | {"typical": self._typical(card)} for card in cards],
            charts={each: self.chart(each) for each in CHARTS},
            map_caption=self._map and self._map.caption,
            n_mapped=self._map and len(self._map.labels),
            doubt=self._doubt(),
            command=self.command or cluster_command(self.record, name),
        )

    def named_chart(self, name: str) -> "Chart":
        if name not in CHARTS:
            raise InputError(f"There is no chart {name!r}; choose {', '.join(CHARTS)}.")
        if (chart := self.chart(name)) is None:
            raise InputError(f"This result has too few rows or levels for the {name} chart.")
        return chart

    def chart(self, name: str) -> "Chart | None":
        """None where the result lacks what the chart shows."""
        from clusterjury.report import charts

        record = self.record
        if name == "map":
            return charts.map_chart(self._map, self.tags) if self._map else None
        if name == "evidence":
            curve, title = self._curve()
            mark = "chosen" if record.k == record.chosen_k else "shown"
            return charts.curve_chart(curve, record.k, title, mark) if len(curve) > 1 else None
        views = sorted(record.views, key=lambda view: abs(math.log(view.level.k / record.k)))
        views = sorted(views[:_MOST_LEVELS], key=lambda view: view.level.k)
        if len(views) < 2 or record.k == 1:
            return None
        labels = record.view.labels
        rows = np.flatnonzero(labels >= 0)
        if len(rows) > 10_000:
            rows = np.random.default_rng(0).choice(rows, 10_000)
        weights = self.rows.data.weights[rows] + 1e-12 if self.rows else np.ones(len(rows))
        ks, labelings = [view.level.k for view in views], [view.labels[rows] for view in views]
        return charts.levels_chart(labelings, ks, ks.index(record.k), weights)

    def _curve(self) -> tuple[dict[int, float], str]:
        """The levels share one scale. Where they are few, the winning method's own trials serve."""
        record = self.record
        lengths = {v.level.k: v.code_length for v in record.views if math.isfinite(v.code_length)}
        per, title = float(record.view.sizes.sum()), f"bits saved a {UNITS.get(record.kind, 'row')}"
        tried = {
            each.k: each.code_length
            for each in record.candidates
            if each.method == record.view.level.method and each.code_length is not None
            if math.isfinite(each.code_length)
        }
        is_short = len(lengths) < 4 or max(lengths) == record.k
        if is_short and len(tried) > len(lengths) and record.k in tried:
            lengths, per, title = tried, 1.0, "bits saved"
        return {k: (lengths[min(lengths)] - bits) / per for k, bits in lengths.items()}, title

    @cached_property
    def _map(self) -> Map | None:
        if self.rows is None:
            return None
        found = self.record.verdict in ("separated", "overlapping") and self.record.k > 1
        columns = [column["name"] for column in self.summary["columns"]] if found else []
        return self.rows.map(self.record.view.labels, columns, by_clusters=found)

    @cached_property
    def _typical_rows(self) -> list[Any]:
        view, k = self.record.view, self.record.k
        if self.rows and view.topics:
            return [topic.typical_rows[:2] for topic in view.topics]
        return self.rows.central(view.labels, k, self._map) if self.rows else [()] * k

    def _main_columns(self, first: list[str], count: int) -> list[str]:
        others = [column["name"] for column in self.summary["columns"][:count]]
        return list(dict.fromkeys(first + others))[:count]

    def _typical(self, card: Summary) -> list[Summary]:
        columns = self._main_columns([trait["column"] for trait in card["traits"]], 3)
        rows = self._typical_rows[card["cluster"]]
        return [self.rows.example(int(row), columns) for row in rows] if self.rows else []

    def _covariate_tables(self) -> dict[str, list[list[str]]]:
        sections = survey_sections(self.survey) if self.survey else {}
        return {x: rows for x, rows in sections.items() if x.startswith(("Covariates", "Tests"))}

    def _doubt(self) -> Summary:
        view = self.record.view
        doubtful: Ints = np.flatnonzero((view.confidence < DOUBTFUL) & (view.labels >= 0))
        doubt: Summary = {"count": len(doubtful), "threshold": DOUBTFUL, "rows": []}
        if self.rows is None or not len(doubtful):
            return doubt
        worst = doubtful[np.argsort(view.confidence[doubtful], kind="stable")[:8]]
        chances, columns = view.level.proba(self.rows.data.take(worst)), self._main_columns([], 4)
        chances[np.arange(len(worst)), view.labels[worst]] = -1
        doubt["rows"] = [
            self.rows.example(row, columns)
            | {"cluster": int(view.labels[row]), "confidence": float(view.confidence[row])}
            | {"rival": int(others.argmax()), "rival_chance": float(others.max())}
            for row, others in zip(worst.tolist(), chances, strict=True)
        ]
        return doubt
