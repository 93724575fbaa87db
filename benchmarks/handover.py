"""What follows a fit: its cost, and whether its tests, bounds and accuracies are as stated."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks.bound_checks import rare_target
from benchmarks.common import arguments, print_row, timed
from clusterjury.api.handover import sheets_of
from clusterjury.api.kinds import prepare
from clusterjury.api.rules import Rules
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.evidence.columns import LARGE, bivariate_residuals, differences
from clusterjury.runtime.tasks import running
from tests.naive.survey import ORDINAL, planted, planted_ordinal

seconds = partial(timed, clock=time.process_time)


def customers(n_rows):
    """Five groups in eight numbers and four answers, with ids, two more columns and an outcome."""
    rng = np.random.default_rng(0)
    groups = rng.integers(5, size=n_rows)
    numbers = 1.5 * rng.normal(size=(5, 8))[groups] + rng.normal(size=(n_rows, 8))
    answers = (groups[:, None] + rng.binomial(2, 0.2, (n_rows, 4))) % 4
    return pl.DataFrame(np.exp(numbers / 2)).with_columns(
        *(pl.Series(f"q{at}", list("wxyz")).gather(x) for at, x in enumerate(answers.T)),
        key=np.arange(n_rows),
        age=rng.normal(40 + groups, 9),
        region=pl.Series(["north", "south", "east"]).gather(rng.integers(3, size=n_rows)),
        bought=rng.random(n_rows) < 0.03 + 0.3 * (groups == 0),
    )


def _costs(n_rows, folder):
    frame, roles = customers(n_rows), {"id": "key", "describe": ["age", "region"], "n_jobs": 1}

    def costs(fit, works):
        spent, fitted = seconds(fit)
        with running(1):
            return [
                (name, seconds(partial(work, fitted))[0], spent) for name, work in works.items()
            ]

    def shuffled(result):
        return cj.compare(result, result.to_frame().reverse())

    rows = costs(
        lambda: cj.cluster(frame, ignore="bought", **roles),
        {
            "names, with the profile": lambda result: result.names,
            "rules, SQL and formula": lambda result: ((x := result.rules()).to_sql(), x.to_excel()),
            "profile_table": cj.Result.profile_table,
            "by_k": cj.Result.by_k,
            "compare, paired by id": shuffled,
        },
    )
    rows += costs(
        lambda: cj.cluster(frame, ignore="bought", **roles),
        {"a workbook's added sheets": lambda result: dict(sheets_of(result))},
    )
    rows += costs(
        lambda: cj.cluster(frame, target="bought", **roles),
        {"gains": cj.Result.gains, "by_k, after a target": cj.Result.by_k},
    )
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((min(n_rows, 100_000), 384), np.float32)
    wide += 0.4 * rng.standard_normal((10, 384), np.float32)[np.arange(len(wide)) % 10]
    rows += costs(lambda: cj.cluster(wide, n_jobs=1), {"rules, on 384 columns": cj.Result.rules})
    answers = planted_ordinal(np.random.default_rng(0), n_rows)
    table = prepare(answers, Roles()).data
    return rows + costs(
        lambda: cj.survey(answers, 2, bootstrap=0, ordinal=True, n_jobs=1),
        {
            "survey: residuals": lambda result: bivariate_residuals(table, result.posterior),
            "survey: predict": lambda result: result.predict(answers),
            "survey: save": lambda result: result.save(folder / "model.cj"),
            "survey: export to csv": lambda result: result.export(folder / "rows.csv"),
        },
    )


def speed(_):
    """CPU seconds on one thread, after one run that compiles and imports."""
    with tempfile.TemporaryDirectory() as folder:
        _, _, small, large = (_costs(n, Path(folder)) for n in (1000, 60_000, 1000, 1_000_000))
    print_row("", "1,000 rows", "its fit", "1,000,000 rows", "its fit")
    for first, second in zip(small, large, strict=True):
        print_row(*first, *second[1:])


def tests(_, draws=1000):
    """How often any of six idle columns gets p < 0.05, and how often one that differs does."""
    for n_rows, smallest, weighted in ((60, 0.1, 0), (500, 0.02, 0), (500, 0.2, 0), (1000, 0.2, 1)):
        false, found = 0, 0
        for draw in range(draws):
            rng = np.random.default_rng(draw)
            labels = rng.choice(4, n_rows, p=[0.6 - smallest, 0.2, 0.2, smallest])
            columns = {
                "skewed": rng.lognormal(0, 2, n_rows),
                "zeros": rng.random(n_rows) * (rng.random(n_rows) < 0.1),
                "stars": rng.integers(1, 6, n_rows),
                "flag": rng.random(n_rows) < 0.5,
                "rare": rng.random(n_rows) < 0.05,
                "towns": np.char.add("t", rng.zipf(1.6, n_rows).clip(max=40).astype(str)),
                "differs": rng.normal(0.5 * (labels == 0)),
            }
            # The chance of being sampled depends on the cluster and on a column.
            weights = 1 + 2.0 * weighted * (columns["flag"] == (labels == 0))
            kept = rng.random(n_rows) < 1 / weights
            source = open_source(pl.DataFrame(columns).filter(kept))
            table = load_table(source, Roles.of(weights=weights[kept])).table
            p_values = differences([table], labels[kept], draw)
            found += p_values.pop("differs") < 0.05
            false += min(p_values.values()) < 0.05
        print_row(n_rows, smallest, "weighted" * weighted, false, found, draws)


def bound(_, draws=1000):
    with running(1):
        outcomes = [rare_target(np.random.default_rng(draw)) for draw in range(draws)]
    failed, proved = sum(x.slack < 0 for x in outcomes), sum(x.beats_trivial for x in outcomes)
    print_row("balanced error", f"fails in {failed}", f"proves a gain in {proved}", draws)


def accuracy(_, draws=200):
    """Stated accuracy less that on 5,000 new rows, where 4 of 30 columns make the clusters."""
    for n_rows in (200, 1000):
        gaps = []
        for draw in range(draws):
            points = np.random.default_rng(draw).normal(size=(n_rows + 5000, 30))
            labels = points[:, :4].argmax(axis=1)
            job = prepare(points[:n_rows], Roles())
            rules = Rules.of(job, labels[:n_rows], tuple("abcd"), 3, draw)
            gaps.append(rules.accuracy - np.mean(rules.predict(points)[n_rows:] == labels[n_rows:]))
        print_row(n_rows, float(np.mean(gaps)), float(np.std(gaps)))


def surveys(_, draws=200):
    """Residuals with and without an item that copies another in 20% of rows; ordinal intervals."""
    for copied in (0, 0.2):
        large, noted, first = [], 0, 0
        for draw in range(draws):
            items = planted(rng := np.random.default_rng(draw), 1000, 0.8).to_numpy()[:, :6].copy()
            items[:, 5] = np.where(rng.random(1000) < copied, items[:, 0], items[:, 5])
            result = cj.survey(items, 3, max_k=3, bootstrap=0, effort="low", n_jobs=1)
            residuals = result.tables["residuals"]
            large.append((residuals["value"] > LARGE).mean())
            noted += any("go together" in note for note in result.notes)
            first += residuals.row(0)[:2] == ("x0", "x5")
        print_row(
            copied, "pairs over 4", float(np.mean(large)), "notes", noted, "first", first, draws
        )
    for n_rows in (300, 6000):
        held = []
        for draw in range(draws):
            answers = planted_ordinal(np.random.default_rng(draw), n_rows)
            result = cj.survey(answers, 2, max_k=2, bootstrap=0, ordinal=True, n_jobs=1)
            low, value, high = (
                result.tables["profiles"][x].to_numpy().reshape(ORDINAL.shape)
                for x in ("low", "value", "high")
            )
            truth = min(ORDINAL, ORDINAL[:, ::-1], key=lambda x, y=value: np.abs(x - y).sum())
            held.append((low <= truth) & (truth <= high))
        print_row(n_rows, "ordinal intervals that hold", float(np.mean(held)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, tests, bound, accuracy, surveys)}
    options = arguments(__doc__, parts)
    for part in options.parts:
        parts[part](options.data)
