"""How often new rows are said not to resemble the fitted ones, when they do and when they don't.

The test does not read the clusters, so the fits here skip the search.
"""

import gzip
import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from scipy import sparse
from scipy.spatial.distance import cdist

from benchmarks.common import arguments, print_row
from benchmarks.planted import MIXES
from clusterjury.api.fitting import fit
from clusterjury.api.reading import read
from clusterjury.api.result import Result
from clusterjury.data.roles import Roles
from clusterjury.selection.outcome import Level, Selection
from clusterjury.selection.request import Request

DRAWS, NEW_ROWS, FITTED_ROWS = 200, 1000, (50, 200, 2000)


def fitted(data, reading=(), **options):
    roles, one = Roles.of(data, **options), Selection((Level.one_population(),), 1, "none", "", ())
    job = replace(read(data, roles, **dict(reading)), select=lambda *_: one)
    return Result(
        fit(replace(job, accountant=lambda _: lambda _: (0.0, {})), Request(), roles), job
    )


def as_format_1(result):
    return Result(replace(result._shown, margins=None))


def mixed(rng, n, width=None):
    kinds, k = list(MIXES.values())[rng.integers(len(MIXES))], rng.integers(1, 7)
    labels, strength = rng.integers(k, size=n), rng.uniform(0.7, 1.8)
    width = width or rng.integers(4, 41)
    return pl.DataFrame(
        {f"x{j}": kinds[j % len(kinds)](rng, labels, k, strength) for j in range(width)}
    )


def awkward(rng, n):
    """Heavy tails, ties, gaps, rare categories and dependent columns."""
    normal = rng.normal(size=(5, n))
    columns = {
        "skewed": np.exp(2 * normal[0]),
        "tied": np.maximum(normal[0] + normal[4] - 1, 0),
        "gappy": np.where(normal[1] > 0, np.nan, normal[2]),
        "rounded": np.rint(2 * normal[3]),
        "heavy": normal[3] / normal[4],
        "rare": np.char.add("kind ", np.minimum(rng.zipf(1.5, n), 60).astype(str)),
        "even": np.char.add("shop ", rng.integers(15, size=n).astype(str)),
    }
    return pl.DataFrame(columns).select(pl.nth(rng.permutation(len(columns)).tolist()))


def tables(rng, n):
    """By case: a fit on n rows, and new rows from the same population."""
    whole = n + NEW_ROWS
    for name, frame in (("mixed", mixed(rng, whole)), ("awkward", awkward(rng, whole))):
        yield name, (result := fitted(frame[:n])), frame[n:]
        yield f"{name}, format 1", as_format_1(result), frame[n:]
    yield "each row three times", fitted(pl.concat([frame[:n]] * 3)), pl.concat([frame[n:]] * 3)
    # Weights undo a sample that holds too many high values of a column.
    frame = mixed(rng, 12 * whole, 8).with_columns(z=rng.normal(size=12 * whole))
    frame = frame.with_columns(w=1 + 9 / (1 + (2 * pl.col("z")).exp()))
    sample = frame[NEW_ROWS:].filter(pl.col("w") * rng.random(len(frame) - NEW_ROWS) < 1)
    result = fitted(sample[:n], weights="w")
    yield "weighted, new rows sampled alike", result, sample[n:whole]
    yield "weighted, new rows from the population", result, frame[:NEW_ROWS]
    if rng.random() < 0.5:
        frame = pl.DataFrame(rng.normal(size=(whole, 500)))
        yield "500 columns", fitted(frame[:n]), frame[n:]


def of_distances(_):
    for n, draw in product(FITTED_ROWS[:2], range(DRAWS // 2)):
        rng = np.random.default_rng([n, draw])
        width, labels = rng.choice([3, 50, 400]), rng.integers(5, size=n + NEW_ROWS)
        points = rng.normal(size=(len(labels), width))
        points += rng.random() * rng.normal(size=(5, width))[labels]
        distances = cdist(points, points[:n], rng.choice(["euclidean", "cityblock", "cosine"]))
        yield "distances", "none", n, fitted(distances[:n], {"kind": "distances"}), distances[n:]


def changed(new, rng):
    yield "none", new
    if numbers := [name for name, kind in new.schema.items() if kind == pl.Float64 and name != "w"]:
        column = pl.col(numbers[0]).fill_nan(None)
        yield "shift of 1", new.with_columns(column + column.std() * int(rng.choice([-1, 1])))
        yield "times 10", new.with_columns(column * 10)


def report(cases):
    alarms = {}
    for *case, result, new in cases:
        alarms.setdefault(tuple(case), []).append(not result.drift(new).resembles)
    print_row("Data", "Change", "Fitted rows", "Alarms", "Draws")
    for case, raised in sorted(alarms.items()):
        print_row(*case, sum(raised), len(raised))


def of_tables(_):
    for n in FITTED_ROWS:
        for draw in range(DRAWS):
            for name, result, new in tables(rng := np.random.default_rng([n, draw]), n):
                yield from ((name, change, n, result, rows) for change, rows in changed(new, rng))


def of_documents(data):
    """20 Newsgroups, and then only ten of its groups. Counts with one column doubled."""
    with gzip.open(data / "text" / "20ng.jsonl.gz", "rt") as lines:
        posts = pl.DataFrame([json.loads(line) for line in lines]).rename({"body": "text"})
    some = posts["label"].unique().sort()[:10].implode()
    for n in FITTED_ROWS:
        for draw in range(DRAWS // 4):
            rng, order = (
                np.random.default_rng([n, draw]),
                posts.sample(n + 3000, shuffle=True, seed=draw),
            )
            result, rest = fitted(order["text"][:n].to_list()), order[n:]
            fewer = rest.filter(pl.col("label").is_in(some))
            for name, model in (("posts", result), ("posts, format 1", as_format_1(result))):
                for change, new in (("none", rest), ("half of the groups", fewer)):
                    yield name, change, n, model, new["text"][:NEW_ROWS].to_list()
            rates = rng.lognormal(-1, 2, 500) * rng.lognormal(0, 0.3, (n + NEW_ROWS, 1))
            counts = rng.poisson(rates)
            result = fitted(sparse.csr_array(counts[:n]), {"kind": "counts"})
            yield "counts", "none", n, result, sparse.csr_array(counts[n:])
            counts[:, rates[0].argmax()] *= 2
            yield "counts", "one column doubled", n, result, sparse.csr_array(counts[n:])


if __name__ == "__main__":
    parts = {"tables": of_tables, "documents": of_documents, "distances": of_distances}
    options = arguments(__doc__, parts)
    for part in options.parts:
        report(parts[part](options.data))
