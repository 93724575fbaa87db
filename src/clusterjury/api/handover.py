"""The tables that go to a client: profiles, the choice of k, and the sheets of a workbook."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.fitting import refittable
from clusterjury.api.job import Job
from clusterjury.api.rules import Rules
from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import cluster_jaccard
from clusterjury.data.export import Sheet
from clusterjury.data.table import Table
from clusterjury.evidence.resampling import Refit, Units, resample
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.records.profile_table import DAYS, FIGURES, profile_rows
from clusterjury.report.formulas import day
from clusterjury.report.summary import gains
from clusterjury.report.text import plain
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator, scattered
from clusterjury.selection.account import standings
from clusterjury.selection.judging import points_of
from clusterjury.selection.reruns import Rerun

Sheets = Iterator[tuple[str, Sheet]]
_SAMPLE_ROWS, _REFITTED_ROWS, _COMPARED_ROWS = 1500, 5000, 12_000
_BY_K = ["support", "stability", "code_length", "agreement", "silhouette", "smallest_share"]
_BY_K += ["variance_explained"]


def _frame(
    rows: Iterable[dict[str, Any]], types: dict[str, Any], figures: Iterable[str]
) -> pl.DataFrame:
    """With null for NaN."""
    cells = [{name: None if x != x else x for name, x in row.items()} for row in rows]
    return pl.DataFrame(cells, types | dict.fromkeys(figures, pl.Float64))


def profile_frame(job: Job, view: LevelView, names: tuple[str, ...], seed: int) -> pl.DataFrame:
    roles = {"clustered": job.shown, "target": job.target}
    roles |= {"describe": job.describe, "covariate": job.covariates}
    if not (tables := {role: table for role, table in roles.items() if isinstance(table, Table)}):
        raise InputError(f"There are no columns to profile in {job.kind}; name some in describe.")
    types = dict.fromkeys(("column", "level", "unit", "role"), pl.String)
    rows = profile_rows(tables, view.labels, names, seed)
    return _frame(rows, types | {"cluster": pl.Int64, "name": pl.String}, FIGURES)


def gains_frame(view: LevelView, names: tuple[str, ...]) -> pl.DataFrame:
    if not view.gains:
        raise InputError(
            "Gains need a target, its rows, and clusters that were not edited by hand."
        )
    rows = [{"level": x["level"]} | row for x in gains(view, names) for row in x["clusters"]]
    types = {"level": pl.String, "cluster": pl.Int64, "name": pl.String}
    return _frame(rows, types, ["base", "value", "lift", "cumulative_share", "cumulative_gain"])


def side_by_side(profiles: pl.DataFrame, longest: int | None = None) -> Sheet:
    """A `profile_frame` with a column for each cluster."""
    names = dict(zip(profiles["cluster"], profiles["name"], strict=True))
    heads = (plain(f"{at} {name}", longest) for at, name in names.items())
    sheet: Sheet = [["column", "figure", "total", *heads, "p"]]
    for column, own in groupby(profiles.iter_rows(named=True), lambda row: row["column"]):
        for level, found in groupby(own, lambda row: row["level"]):
            first = (rows := list(found))[0]
            is_date, total = first["unit"] == DAYS, first["total"]
            unit = f" ({first['unit']})" if first["unit"] and not is_date else ""
            lines = [(f"{level}, %", "value", total, 100), (f"{level}, index", "index", 100, 0)]
            if level is None:
                lines = [(f"mean{unit}", "value", total, 1), ("index", "index", 100, 0)]
                lines += [(f"median{unit}", "median", first["total_median"], 1)]
                lines += [("% of the sum", "share_of_sum", 1, 100)]
            for title, key, total, scale in lines:
                show = day if is_date else partial(_rounded, scale=scale) if scale else round
                if any(row[key] is not None for row in rows):
                    cells = (total, *(row[key] for row in rows))
                    sheet.append([column, title, *(None if x is None else show(x) for x in cells)])
        bases = (first["total_base"], *(row["base"] for row in rows))
        p = first["p_value"]
        p = None if p is None else "<0.0001" if p < 1e-4 else float(f"{p:.2g}")
        sheet.append([column, "base", *map(_rounded, bases), p])
    return sheet


def _rounded(value: float, scale: float = 1) -> float:
    value *= scale
    is_whole = abs(value) >= 1000 or value % 1 == 0
    return round(value) if is_whole else round(value, 1) if scale > 1 else float(f"{value:.4g}")


def by_k_frame(record: Clustering, job: Job | None) -> pl.DataFrame:
    """The record has all its levels made."""
    seed, points = record.request.seed, None
    if job and job.kind == "table":
        from sklearn.metrics import euclidean_distances

        drawn, points = _sampled_points(job, seed)
        distances = euclidean_distances(points)
    rows, figures = [], standings(record.candidates)
    for view in record.views:
        k = view.level.k
        row: dict[str, Any] = {"k": k, "code_length": view.code_length}
        row["chosen"] = k == (record.k_of_segments or record.k)
        row["smallest_share"] = view.sizes.min() / view.sizes.sum()
        row["agreement"], row["support"] = figures.get(k, (None, None))
        if view.evidence:
            row["stability"] = view.evidence.stability.mean
        elif job and k > 1:
            refit = refittable(job, view, record.request).refit
            row["stability"] = _stability(refit, job.of_rows(view.labels), job.rows, seed)
        if points is not None:
            row |= _compactness(points, distances, view.labels[drawn].astype(np.intp))
        rows.append(row)
    return _frame(rows, {"k": pl.Int64, "chosen": pl.Boolean}, _BY_K)["k", *_BY_K, "chosen"]


def _sampled_points(job: Job, seed: int) -> tuple[Ints, Floats]:
    """Rows of a table that count alike: all of them, or a sample in proportion to their weights."""
    weights, rng = job.data.weights * (job.input_place >= 0), generator(seed, "by k")
    if np.ptp(weights[rows := np.flatnonzero(weights)]):
        rows = rng.choice(len(weights), _SAMPLE_ROWS, p=weights / weights.sum())
    else:
        rows = rng.choice(rows, min(len(rows), _SAMPLE_ROWS), replace=False)
    return rows, points_of(job.data.take(rows).reweighted(np.ones(len(rows))))


def examples(job: Job, view: LevelView, seed: int) -> tuple[int, ...]:
    """For each cluster of a table, the sampled row nearest to its mean, or else its first row."""
    (rows, points), found = _sampled_points(job, seed), []
    for cluster in range(view.level.k):
        if (own := view.labels[rows] == cluster).any():
            offsets = points[own] - points[own].mean(axis=0)
            found.append(int(rows[own][squared_lengths(offsets).argmin()]))
        else:
            found.append(int(np.argmax(view.labels == cluster)))
    return tuple(found)


def _compactness(points: Floats, distances: Floats, labels: Ints) -> dict[str, float]:
    """With Rousseeuw's silhouette. The library's would measure the distances again at each k."""
    labels = without_gaps(labels)
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    members = np.eye(len(sizes))[labels]
    between = np.sum((members.T @ points) ** 2 / sizes[:, None]) / (np.sum(points**2) or np.nan)
    found = {"variance_explained": round(between, 12)}
    if 1 < len(sizes) < len(labels):
        means = distances @ members / (sizes - members).clip(1)
        inside, means[own] = means[own], np.inf
        outside = means.min(axis=1)
        widths = (outside - inside) / np.maximum(inside, outside).clip(1e-300)
        found["silhouette"] = float(np.mean(widths * (sizes[labels] > 1)))
    return found


def _stability(refit: Refit | None, labels: Ints, rows: Any, seed: int) -> float:
    """From one pair of halves, where the headline has several."""
    if isinstance(refit, Rerun) and refit.pairwise is None and rows.n_rows > _COMPARED_ROWS:
        some = scattered(rows.n_rows, _COMPARED_ROWS)  # Labelling all would take most of the time.
        refit = replace(refit, table=refit.table.take(some))
        labels, rows = without_gaps(labels[some]), rows.take(some)
    sizes, units = np.bincount(labels, rows.weights), Units.of(rows)

    def overlap(*fits: Any) -> float:
        each = [np.nan_to_num(cluster_jaccard(labels, fit.labels, rows.weights)) for fit in fits]
        return float(np.mean(each, axis=0) @ sizes / sizes.sum())

    if refit is None or units.total < 4:
        return np.nan
    try:
        return resample(refit, partial(units.halves, most=_REFITTED_ROWS), overlap, 1, seed)[0]
    except (InputError, np.linalg.LinAlgError):
        return np.nan


def as_sheet(frame: pl.DataFrame) -> Sheet:
    rows = ([_rounded(x) if isinstance(x, float) else x for x in row] for row in frame.iter_rows())
    return [[name.replace("_", " ") for name in frame.columns], *rows]


def _rules_sheet(rules: Rules) -> Sheet:
    sheet: Sheet = [[line] for line in str(rules).splitlines()]
    titles = "SQL", "Spreadsheet formula, for row 2 beside the data"
    for title, write in zip(titles, (rules.to_sql, rules.to_excel), strict=True):
        try:
            sheet += [[], [title], *([line] for line in write().splitlines())]
        except InputError as error:
            sheet += [[], [title], [str(error)]]
    return sheet


def sheets_of(result: Any, tables: dict[str, pl.DataFrame] | None = None) -> Sheets:
    """Those that apply to a result, or to a survey with its `tables`."""
    with suppress(InputError):
        yield "Profiles", side_by_side(result.profile_table())
    yield "Choice of k", as_sheet(tables["fits"] if tables else result.by_k())
    with suppress(InputError):
        yield "Rules", _rules_sheet(result.rules())
    with suppress(InputError):
        others = (
            {f"Model {name}": x for name, x in tables.items()}
            if tables
            else {"Target": result.gains()}
        )
        yield from (
            (x, as_sheet(own)) for x, own in others.items() if len(own) and x != "Model fits"
        )
