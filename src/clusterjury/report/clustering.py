"""The report of a clustering of rows: tables, documents, counts and graphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterjury.data.table import MISSING
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.records.survey import SurveyRecord
from clusterjury.report import html, palette
from clusterjury.report.maps import Flow, Map, flow_of, label_places
from clusterjury.report.rows import MAP_ROWS, Rows, rounded, shortened
from clusterjury.report.sampling import sample_rows
from clusterjury.report.survey import survey_sections
from clusterjury.report.terminal import gain_tables
from clusterjury.report.text import plain
from clusterjury.report.wording import MEANINGS, UNITS, Summary, counted, set_aside_notes
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator

if TYPE_CHECKING:
    from clusterjury.report.charts import Chart

CHARTS = ("map", "evidence", "levels")
DOUBTFUL = 0.8
"""A row with less confidence is doubtful."""
MOST_BYTES, MOST_CARDS, MOST_COMPARED = 3_000_000, 250, 24
MOST_COLUMNS, MOST_CELLS, MOST_TEXT = 60, 60_000, 250_000
"""Of the rows that a page carries. Text is in characters, shared among the documents."""
_WEAK = 0.05
"""A column with under this share of the top relevance would only blur or split the map."""


def votes_of(record: Clustering) -> dict[int, float]:
    """The jury's support for each k. Where it finds no clusters, one population has its share."""
    votes: dict[int, float] = {}
    for each in record.candidates:
        if "support" in each.scores:
            votes[each.k] = votes.get(each.k, 0) + each.scores["support"]
    if votes and (chance := record.chance_of_clusters) is not None and chance < 0.5:
        return {k: share * chance for k, share in votes.items()} | {1: 1 - chance}
    return votes


@dataclass(frozen=True, eq=False)
class Grouping:
    """One level or alternative, with all that the page says of it."""

    record: Clustering
    summary: Summary
    rows: Rows | None
    commands: Sequence[str]
    """They make it from the data."""
    alternative: int = 0
    """Its place among the alternatives, from 1."""

    @property
    def view(self) -> LevelView:
        return self.record.view

    @property
    def found(self) -> bool:
        return self.record.verdict in ("separated", "overlapping")

    @property
    def group(self) -> str:
        return "cluster" if self.found else "segment"

    @property
    def title(self) -> str:
        edited = ", edited" if self.view.level.method in ("merged", "split") else ""
        count = counted(self.record.k, self.group)
        return f"Another way: {count}" if self.alternative else count + edited

    @property
    def meaning(self) -> str:
        """The verdict speaks of the search's own clusters, and of no other cut."""
        record, request = self.record, self.record.request
        is_own = record.k == record.chosen_k and not self.view.edits
        if not self.found or (is_own and not request.ks and not request.max_k):
            return MEANINGS[record.verdict]
        said = f"The data holds {record.verdict} groups, but"
        if is_own:
            return f"{said} the options limited their number, so these need not be those groups."
        return f"{said} this is another cut, so there need be no gaps between its parts."

    def largest(self, most: int) -> list[Summary]:
        some = sorted(self.summary["clusters"], key=lambda each: -each["share"])[:most]
        return sorted(some, key=lambda each: each["cluster"])

    @property
    def compared(self) -> list[Summary]:
        return self.largest(MOST_COMPARED) if self.record.k > 1 else []

    @cached_property
    def outcomes(self) -> list[list[Summary]]:
        """[`describe` column][cluster]: the mean, the rarer of two answers, or its commonest."""
        found = []
        for _, own in groupby(self.summary["described"], lambda entry: entry["column"]):
            entries = list(own)
            if entries[0]["level"] is None:
                entries = entries[:1]
            elif len(entries) == 2:
                entries = [min(entries, key=lambda entry: entry["overall"])]
            best = np.nan_to_num(np.array([x["values"] for x in entries], float)).argmax(axis=0)
            found.append([entries[at] | {"varies": len(entries) > 1} for at in best])
        return found

    @property
    def gains(self) -> dict[str, list[list[str]]]:
        return gain_tables(self.summary)

    def _main_columns(self, first: list[str], count: int) -> list[str]:
        others = [column["name"] for column in self.summary["columns"][:count]]
        return list(dict.fromkeys(first + others))[:count]

    @cached_property
    def cards(self) -> list[Summary]:
        view, rows, cards = self.view, self.rows, self.largest(MOST_CARDS)
        if rows is None:
            return [card | {"typical": []} for card in cards]
        central = [x.typical_rows for x in view.topics] or rows.central(view.labels, view.level.k)

        def typical(card: Summary) -> list[Summary]:
            at = card["cluster"]
            own = rows.unlike(map(int, (*view.examples[at : at + 1], *central[at])))
            own = own[: 1 + (len(cards) <= 30)]
            return rows.examples(own, self._main_columns([x["column"] for x in card["traits"]], 3))

        return [card | {"typical": typical(card)} for card in cards]

    @cached_property
    def doubt(self) -> Summary:
        view = self.view
        doubtful: Ints = np.flatnonzero((view.confidence < DOUBTFUL) & (view.labels >= 0))
        doubt: Summary = {"count": len(doubtful), "threshold": DOUBTFUL, "rows": []}
        if self.rows is None or not len(doubtful):
            return doubt
        worst = doubtful[np.argsort(view.confidence[doubtful], kind="stable")[:8]]
        chances = view.level.proba(self.rows.data.take(worst))
        chances[np.arange(len(worst)), view.labels[worst]] = -1
        examples = self.rows.examples(worst, self._main_columns([], 4))
        doubt["rows"] = [
            example
            | {"cluster": int(view.labels[row]), "confidence": float(view.confidence[row])}
            | {"rival": int(others.argmax()), "rival_chance": float(others.max())}
            for row, example, others in zip(worst, examples, chances, strict=True)
        ]
        return doubt

    def map(self, sample: Ints) -> Map | None:
        if self.rows is None or len(sample) < 3:
            return None
        columns = self.summary["columns"]
        least = _WEAK * (columns[0]["relevance"] or 0) if columns else 0
        numbers = [column["name"] for column in columns if column["type"] != "category"][:3]
        names = [
            column["name"]
            for column in columns
            if (column["relevance"] or 0) >= least or column["name"] in numbers
        ]
        labels = self.view.labels[sample].clip(0) if self.found and self.record.k > 1 else None
        return self.rows.map(sample, labels, names, UNITS.get(self.record.kind, "row"))


@dataclass(frozen=True, eq=False)
class ClusteringReport:
    record: Clustering
    groupings: Sequence[Grouping]
    """The page opens on the first."""
    headline: str
    file_name: str | None
    missing: dict[str, float] = field(default_factory=dict)
    template: str = "clustering.html"
    tags: Sequence[str] = ()
    """What marks each cluster, if not its number."""
    survey: SurveyRecord | None = None

    def page(self) -> str:
        page = self._rendered()
        if len(page.encode()) < MOST_BYTES or len(self.groupings) == 1:
            return page
        fewer = replace(self, groupings=self.groupings[: len(self.groupings) // 2])
        vars(fewer)["layout"] = self.layout  # It may have taken seconds.
        return fewer.page()

    def _rendered(self) -> str:
        first, votes = self.groupings[0], votes_of(self.record)
        sections = survey_sections(self.survey) if self.survey else {}
        # The page of a large run has few levels, and that of a saved model has only their labels.
        levels = {x.record.k: x.view for x in self.groupings if not x.alternative}
        levels = levels if len(levels) > 1 or self.record.offer else self._levels
        chosen = self.record.chosen_k
        backed = sorted((k for k in votes if votes[k] >= 0.005), key=lambda k: -votes[k])[:12]
        return html.render(
            self.template,
            self._data(),
            report=self,
            first=first,
            ordered=sorted(self.groupings, key=lambda x: (x.alternative, x.record.k)),
            tags=self.tags,
            votes={k: votes.get(k, 0) for k in sorted({chosen, *backed}) if votes},
            covariates={x: y for x, y in sections.items() if x.startswith(("Covariates", "Tests"))},
            aside_notes=set_aside_notes(first.summary["set_aside"]),
            noun=UNITS.get(self.record.kind, "row"),
            map=self.layout and _placed(self.layout, first.view.labels[self.sample]),
            flow=self._flow(levels),
        )

    def chart(self, name: str, ax: Any = None, coordinates: Any = None) -> "Chart":
        from clusterjury.report import charts

        if name not in CHARTS:
            raise InputError(f"There is no chart {name!r}; choose {', '.join(CHARTS)}.")
        record, labels = self.record, self.groupings[0].view.labels
        if coordinates is not None:
            points = np.asarray(coordinates)
            if name != "map" or points.shape != (len(labels), 2) or points.dtype.kind not in "iuf":
                raise InputError(
                    f"coordinates are for the map: two numbers for each of {len(labels):,} rows."
                )
            x, y = (plain(title, 40) for title in getattr(coordinates, "columns", ("", "")))
            rows = sample_rows(labels, 25 * MAP_ROWS)
            return charts.map_chart(Map(1.0 * points[rows], "", (x, y), True), labels[rows], ax)
        if name == "map" and self.layout:
            return charts.map_chart(self.layout, labels[self.sample], ax)
        if name == "levels" and (flow := self._flow(self._levels)):
            return charts.levels_chart(flow, ax)
        if name == "evidence" and (votes := votes_of(record)):
            return charts.votes_chart(votes, record.chosen_k, ax)
        views = [view for view in record.views if math.isfinite(view.code_length)]
        if name == "evidence" and len(views) > 1:
            first, title = views[0].code_length, f"bits saved a {UNITS.get(record.kind, 'row')}"
            saved = {x.level.k: (first - x.code_length) / x.sizes.sum() for x in views}
            return charts.curve_chart(saved, record.k, title, ax)
        raise InputError(f"This result has too few rows or levels for the {name} chart.")

    @property
    def _levels(self) -> dict[int, LevelView]:
        return {view.level.k: view for view in self.record.views}

    def _flow(self, levels: dict[int, LevelView]) -> Flow | None:
        first = self.groupings[0]
        ks = sorted(k for k in levels if k > 1 or len(levels) == 2)
        if len(ks) < 2 or first.record.k == 1:
            return None
        rows = np.flatnonzero(first.view.labels >= 0)
        if len(rows) > 10_000:
            rows = generator(0, "report").choice(rows, 10_000)
        weights = first.rows.data.weights[rows] + 1e-12 if first.rows else np.ones(len(rows))
        return flow_of([levels[k].labels[rows] for k in ks], ks, ks.index(first.record.k), weights)

    @cached_property
    def _carried_columns(self) -> list[str]:
        first = self.groupings[0]
        if first.rows is None:
            return []
        sides = [name for table in first.rows.sides for name in table.schema.names]
        used = [x["name"] for x in first.summary["columns"] if first.rows.shown]
        names = used[: max(MOST_COLUMNS - len(sides), MOST_COLUMNS // 2)] + sides
        return list(dict.fromkeys(names))[:MOST_COLUMNS]

    @cached_property
    def sample(self) -> Ints:
        """The rows on the map."""
        first, size = self.groupings[0], MOST_CELLS // (len(self._carried_columns) or 1)
        rows = first.rows
        return rows.sample(first.view.labels, min(size, MAP_ROWS)) if rows else np.empty(0, int)

    @cached_property
    def layout(self) -> Map | None:
        return self.groupings[0].map(self.sample)

    def _data(self) -> Summary:
        """What the script reads."""
        groupings = []
        for each in self.groupings:
            # Levels share a map, so that their clusters can be followed from one to the next.
            is_own = each is self.groupings[0] or each.alternative
            layout = each.map(self.sample) if each.alternative else self.layout
            groupings.append(
                {
                    "names": [plain(cluster["name"]) for cluster in each.summary["clusters"]],
                    "group": each.group,
                    "alternative": each.alternative,
                    "commands": [plain(line) for line in each.commands],
                    "labels": each.view.labels[self.sample].tolist(),
                    "map": _map_data(layout) if layout and is_own else None,
                }
            )
        return {
            "groupings": groupings,
            "file": self.file_name and plain(self.file_name),
            "tags": self.tags,
            "noun": UNITS.get(self.record.kind, "row"),
            "colours": palette.COLOURS,
            "shapes": palette.SHAPES,
            "rows": self._row_data(),
        }

    def _row_data(self) -> Summary | None:
        """The mapped rows, and after them the others that the page quotes."""
        first, sample = self.groupings[0], self.sample
        if (rows := first.rows) is None:
            return None
        quoted = {x["row"] for each in self.groupings for x in each.doubt["rows"]}
        quoted |= {x["row"] for each in self.groupings for c in each.cards for x in c["typical"]}
        carried = np.r_[sample, np.setdiff1d(list(quoted), sample)].astype(np.intp)
        texts = {row: text for row in sorted(quoted) if (text := rows.text(row))}
        # Short documents leave their share to the long ones.
        lengths = np.sort([len(text) for text in texts.values()])
        fits = lengths.cumsum() + lengths * np.arange(len(lengths))[::-1] <= MOST_TEXT
        room = (MOST_TEXT - int(lengths[fits].sum())) // max(int((~fits).sum()), 1)
        longest = MOST_TEXT if fits.all() else room
        labels, weights = first.view.labels[sample], rows.data.weights[sample]
        stands_for = weights * first.view.sizes[labels] / np.bincount(labels, weights)[labels]
        return {
            "positions": carried.tolist(),
            "ids": [
                rows.label(row) if self.record.roles.id or row in quoted else ""
                for row in carried.tolist()
            ],
            "weights": [rounded(weight, 3) for weight in stands_for.tolist()],
            "columns": [rows.column(name, carried) for name in self._carried_columns],
            "texts": {row: shortened(text, longest) for row, text in texts.items()},
        }


def _placed(layout: Map, labels: Ints) -> Summary:
    """For the map of a page without scripts: whole coordinates, from 0 to 1,000 by 800."""
    whole = np.isfinite(layout.points).all(axis=1)
    known = layout.points[whole] if whole.any() else np.zeros((1, 2))
    low, high = known.min(axis=0), known.max(axis=0)
    scaled = np.nan_to_num(layout.points - low) / (high - low + 1e-300)
    points = np.rint(scaled * [1000, -800] + [0, 800]).astype(int)
    ends = [f": {x:.4g} to {y:.4g}" * layout.has_units for x, y in zip(low, high, strict=True)]
    return {
        "marks": np.column_stack([points, labels])[whole].tolist(),
        "numbers": label_places(points[whole], labels[whole]) if labels[whole].any() else {},
        "links": [] if layout.links is None else points[layout.links].reshape(-1, 4).tolist(),
        "axes": [title and title + end for title, end in zip(layout.axes, ends, strict=True)],
    }


def _map_data(layout: Map) -> Summary:
    digits = 7 if layout.has_units else 4
    x, y = ([rounded(value, digits) for value in axis] for axis in layout.points.T.tolist())
    links = [] if layout.links is None else layout.links.tolist()
    words = {"caption": layout.caption, "axes": layout.axes, "units": layout.has_units}
    return {"x": x, "y": y, "links": links} | words


def missing_shares(rows: Rows) -> dict[str, float]:
    """Of the cells of each column."""
    shares: dict[str, float] = {}
    for table in filter(None, (rows.shown, *rows.sides)):
        counts = [(table.codes == MISSING).sum(axis=0), np.isnan(table.numbers).sum(axis=0)]
        names = [column.name for column in (*table.schema.coded, *table.schema.numeric)]
        shares |= dict(zip(names, (np.concatenate(counts) / table.n_rows).tolist(), strict=True))
    return shares
