"""Made-up data, and the fits whose models are kept in `saved/`. RandomState's streams are frozen.

`python -m tests.records.examples [NAME ...]` saves the named models in the current format, with
what each predicts; by default those that no format has yet. It never rewrites a file.
"""

import sys
import tempfile
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
from scipy import sparse
from scipy.spatial.distance import cdist

import clusterjury as cj
from clusterjury.data.text import embedding
from clusterjury.records.archive import VERSION

SAVED = Path(__file__).with_name("saved")
PAIRS = {"rows": "user", "columns": "item", "value": "stars"}
WORDS = np.array([["oak", "elm", "fir", "ash", "yew"], ["cod", "eel", "ray", "pike", "carp"]])


def with_gaps(rng, values, share=0.1):
    return np.where(rng.rand(*values.shape) < share, np.nan, values)


def blobs(rng, n, width=3):
    return 9 + 6.0 * ((np.arange(n)[:, None] + np.arange(width)) % 3) + rng.randn(n, width)


def gappy(rng, n):
    return with_gaps(rng, blobs(rng, n, 4))


def wide(rng, n):
    return with_gaps(rng, blobs(rng, n, 24), 0.02)


def rings(rng, n):
    angles, radii = rng.rand(n) * 2 * np.pi, 1 + 3 * (np.arange(n) % 2) + rng.randn(n) / 10
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)]


def noisy_rings(rng, n):
    return np.c_[rings(rng, n), rng.randn(n)]


def slanted(rng, n, turn=0.0):
    """Two long clouds, parallel unless one is turned."""
    side, along = np.arange(n) % 2, 4 * rng.randn(n)
    return np.c_[along, along * (1 - turn * side) + (6 + 10 * turn) * side] + rng.randn(n, 2) / 2


def crossed(rng, n):
    return slanted(rng, n, 2.0)


def noise(rng, n):
    return rng.randn(n, 2)


def rare(rng, n):
    points = rng.randn(n, 2)
    points[::3, 0] -= 12
    points[-max(n // 900, 5) :] = points[-max(n // 900, 5) :] % 1 + 9
    return points


def answers(rng, n):
    flips = (np.arange(n) % 2 ^ (rng.rand(n) < 0.1) for _ in range(5))
    return pl.DataFrame({f"q{j}": np.where(flip, "yes", "no") for j, flip in enumerate(flips)})


def table(rng, n):
    return answers(rng, n).with_columns(size=5 * (np.arange(n) % 2) + rng.randn(n))


def typed(rng, n):
    """Every type of column, written as in a file, with skew, a spike and gaps."""
    side = np.arange(n) % 2
    scale = np.array(["disagree", "neutral", "agree", "strongly agree"])
    days = (400 * side + 60 * rng.randn(n)).astype(int)
    return answers(rng, n).with_columns(
        opinion=scale[2 * side + rng.randint(2, size=n)],
        stars=1 + 2 * side + rng.randint(3, size=n),
        visits=rng.poisson(2 + 6 * side),
        fee=10 + 2.5 * rng.poisson(2 + 6 * side),
        left=pl.Series([f"{date(2022, 1, 1) + timedelta(int(day)):%Y%m%d}" for day in days[::-1]]),
        key=np.arange(n),
        spend=rng.lognormal(3 + side, 1.2).round(2),
        refund=(rng.rand(n) < 0.2 + 0.4 * side) * rng.lognormal(3, 1, n).round(2),
        lumpy=(20 * rng.randint(3, size=n) + side + rng.randn(n)).round(2),
        height=pl.Series(with_gaps(rng, 160 + 15 * side + 5 * rng.randn(n)), nan_to_null=True),
        load=pl.Series([f"{value:.1f} kg".replace(".", ",") for value in 20 + 9 * side + days % 7]),
        share=pl.Series([f"{value:.1f}%" for value in 30 + 20 * side + 5 * rng.randn(n)]),
        age=np.where(rng.rand(n) < 0.1, 999, 30 + 20 * side + rng.randint(25, size=n)),
        joined=pl.Series([f"{date(2020, 1, 1) + timedelta(int(day)):%d/%m/%Y}" for day in days]),
        size=np.array(["small", "medium", "large"])[side + rng.randint(2, size=n)],
        region=rng.choice(["north", "south", "west"], n),
        weight=rng.uniform(0.5, 2, n),
        constant=pl.lit(1),
    )


def recoded(rng, n):
    """Indicators, a sum, a missing code, a set, a tick box, a circle, places and a wild row."""
    side, plan, (a, b) = np.arange(n) % 2, rng.randint(3, size=n), rng.randn(2, n)
    numbers = {name: 20 + 6 * side + rng.randn(n) for name in "cdefghij"}
    return pl.DataFrame(numbers | {f"plan_{j}": plan == j for j in range(3)}).with_columns(
        a=a,
        b=b,
        total=a + b,
        size=np.where(np.arange(n) == 5, 900, 4 * side + rng.randn(n)),
        age=np.where(rng.rand(n) < 0.1, -999, rng.randint(20, 70, n)),
        stars=1 + 2 * side + rng.randint(3, size=n),
        tags=pl.Series([";".join(rng.permutation(WORDS[own])[:2]) for own in side]),
        box=pl.Series(["seen" if rng.rand() < 0.3 + 0.4 * own else None for own in side]),
        hour=(12 * side + rng.randn(n)) % 24,
        lat=40 + 3 * side + rng.randn(n),
        lon=8 + rng.randn(n),
    )


def tied_to_a_category(rng, n, turn=0.0):
    return pl.DataFrame(slanted(rng, n, turn), ["a", "b"]).hstack(answers(rng, n)[:, :2])


def turned_beside_a_category(rng, n):
    return tied_to_a_category(rng, n, 2.0)


def documents(rng, n):
    return [" ".join(rng.choice(WORDS[row % 2], 12)) for row in range(n)]


def posts(rng, n):
    """Titles, a signature, a category and a number, and words that go in pairs."""
    signature = " Sent from the desk of a very busy person who never reads any replies at all"
    words = np.array([[f"{stem}{end}" for stem in own for end in "abcdefgh"] for own in WORDS])
    bodies = [
        " ".join(f"{word} {word}ly" for word in rng.choice(words[row % 2], 8))
        + signature * (rng.rand() < 0.5)
        for row in range(n)
    ]
    titles = [text[:7] for text in documents(rng, n)]
    return table(rng, n).select("q0", "size", title=pl.Series(titles), body=pl.Series(bodies))


def counts(rng, n):
    rates = np.where(np.arange(n)[:, None] % 2 == np.arange(20) % 2, 2.0, 0.2)
    return sparse.csr_array(rng.poisson(rates * (np.arange(20) != 7)))


def fractions(rng, n):
    return counts(rng, n) * 0.37


def distances(rng, n):
    items = blobs(np.random.RandomState(1), 120)
    return cdist(items if n == len(items) else blobs(rng, n), items, "cityblock")


def edges(rng, n, inside=0.5, between=0.02):
    source, target = np.triu_indices(n, 1)
    linked = rng.rand(len(source)) < np.where(source % 2 == target % 2, inside, between)
    return pl.DataFrame({"source": source[linked], "target": target[linked]})


def faint(rng, n):
    return edges(rng, n, 0.017, 0.003)


def weighted(rng, n):
    """Only the weights tell the groups apart."""
    frame = edges(rng, n, 0.3, 0.3)
    inside = (frame["source"] % 2 == frame["target"] % 2).to_numpy()
    return frame.with_columns(weight=rng.gamma(20, 0.1 + 0.1 * inside))


def arrows(rng, n):
    """Directed and weighted, between nodes with names."""
    both = pl.concat([edges(rng, n), edges(rng, n).select(source="target", target="source")])
    named = both.select(pl.format("n{}", pl.col(end)).alias(end) for end in both.columns)
    return named.with_columns(weight=1 + rng.poisson(2, len(both)))


def ratings(rng, n):
    users, items = np.divmod(rng.randint(480, size=n), 20)
    stars = 1 + 3 * (users % 2 == items % 2) + rng.randint(2, size=n)
    return pl.DataFrame({"user": users, "item": items, "stars": stars})


def scores(rng, n):
    frame = ratings(rng, n)
    return frame.with_columns(pl.col("stars") + rng.randn(n) / 3, device=rng.choice(["a", "b"], n))


class Encoder:
    """Stands in for a sentence-embedding model: a text is the mean of its letters' vectors."""

    def __init__(self, name, **options):
        self.letters = np.random.RandomState(0).randn(128, 12)

    def encode(self, texts, **options):
        return np.array([self.letters[list(f"{text} ".encode())].mean(axis=0) for text in texts])


@contextmanager
def stand_in_encoder():
    module = SimpleNamespace(SentenceTransformer=Encoder, __version__="6.0.0")
    before = sys.modules.get("sentence_transformers")
    sys.modules["sentence_transformers"] = module
    try:
        yield
    finally:
        embedding._encoder.cache_clear()
        del sys.modules["sentence_transformers"]
        sys.modules.update({"sentence_transformers": before} if before else {})


def clustered(**options):
    return lambda data: cj.cluster(data, **options)


def coclustered(**options):
    return lambda data: cj.cocluster(data, effort="low", **options)


def edited(data):
    return cj.cluster(data).rename(["a", "b", "c"]).merge(1, 2).split(0).split(1)


def surveyed(data):
    roles = {"columns": ["q0", "q1", "opinion", "stars", "height"], "outcomes": "visits"}
    return cj.survey(data, 2, bootstrap=0, **roles).rename(["a", "b"])


def in_parts(data):
    limits = mock.patch.multiple("clusterjury.data.parts", IN_MEMORY_CELLS=1, SAMPLE_ROWS=200)
    with tempfile.TemporaryDirectory() as folder, limits:
        for index, part in enumerate(data.iter_slices(200)):
            part.write_parquet(f"{folder}/{index}.parquet")
        return cj.cluster(folder)


def with_placed_users(data):
    result = cj.cocluster(data, **PAIRS, effort="low", ensemble=False)
    return result.place(data.with_columns(pl.col("user") + 12))


_METRICS = ("manhattan", "chebyshev", "canberra", "braycurtis", "cosine", "correlation")
_METHODS = ("ward", "single", "spectral", "hdbscan", "density", "mixture")
_TYPED = {
    "types": {"joined": "dmy", "left": "%Y%m%d", "size": ["small", "medium", "large"]},
    "missing": {"age": 999},
    "id": "key",
    "describe": "region",
    "weights": "weight",
}
_TRANSFORMS = ["log", "rank", "winsorize", "none", *["row_centre", "row_share"] * 2]
_RECODED = {
    "transform": dict(zip("cdefghij", _TRANSFORMS, strict=True)) | {"stars": "top2"},
    "types": {"hour": "cyclic:24"},
    "outliers": "apart",
}
EXAMPLES = {
    # By name: the generator of the data, how many rows are fitted, and the fit.
    "table": (table, 120, clustered()),
    "target": (table, 120, clustered(target="q0")),
    "rings": (rings, 400, clustered()),
    "kmeans": (rings, 400, clustered(k=3, method="kmeans")),
    "documents": (documents, 120, clustered()),
    "graph": (edges, 60, clustered(kind="graph")),
    "ratings": (ratings, 900, coclustered(**PAIRS)),
    "answers": (answers, 120, clustered()),
    "typed": (typed, 600, clustered(**_TYPED)),
    "recoded": (recoded, 300, clustered(k=3, **_RECODED)),
    "weighted_columns": (table, 120, clustered(column_weights={"size": 3, "q1": 0.5, "q2": 0})),
    "weight_array": (table, 120, clustered(frequencies=1 + np.arange(120) % 3, covariates="q4")),
    "tied_mixed": (tied_to_a_category, 300, clustered()),
    "full_mixed": (turned_beside_a_category, 300, clustered()),
    "nml": (table, 120, clustered(method="nml")),
    "number_target": (table, 200, clustered(target="size")),
    "blobs": (blobs, 120, clustered()),
    "calibrated": (wide, 150, clustered()),
    "none_with_segments": (noise, 150, clustered()),
    "tied": (slanted, 300, clustered(method="mixture")),
    "full": (crossed, 300, clustered(method="mixture")),
    "gaps": (gappy, 150, clustered()),
    "gaps_kmeans": (gappy, 150, clustered(method="kmeans")),
    "gaps_average": (gappy, 150, clustered(method="average")),
    "axes": (wide, 150, clustered()),
    "screened": (noisy_rings, 500, clustered()),
    "categories_kmeans": (table, 120, clustered(method="kmeans")),
    "categories_manhattan": (table, 120, clustered(method="average", metric="manhattan")),
    "cosine_axes": (wide, 150, clustered(metric="cosine")),
    "correlation_kmeans": (gappy, 150, clustered(method="kmeans", metric="correlation")),
    **{name: (gappy, 120, clustered(method="average", metric=name)) for name in _METRICS},
    **{name: (blobs, 120, clustered(method=name)) for name in _METHODS},
    "none": (noise, 120, clustered()),
    "segments": (noise, 120, clustered(k=5)),
    "too_few": (blobs, 12, clustered()),
    "with_rare": (rare, 50_000, clustered(effort="low", max_k=3)),
    "edited": (blobs, 150, edited),
    "merged": (documents, 120, lambda data: cj.cluster(data, 3).merge(0, 2)),
    "in_parts": (table, 600, in_parts),
    "distances": (distances, 120, clustered(kind="distances")),
    "posts": (posts, 200, clustered(text=["title", "body"], columns=["q0", "size"], max_k=4)),
    "embedded": (documents, 120, clustered(embed="letters")),
    "embedded_words": (documents, 120, clustered(embed="letters")),
    "counts": (counts, 120, clustered(max_k=4)),
    "fractions": (fractions, 120, clustered(max_k=4)),
    "directed": (arrows, 40, clustered(kind="graph")),
    "faint": (faint, 600, clustered(kind="graph")),
    "weighted": (weighted, 80, clustered(kind="graph")),
    "gains": (table, 200, clustered(target="q0")),
    "margins": (table, 120, clustered()),
    "co_grid_bound": (ratings, 600, coclustered(**PAIRS, ensemble=False)),
    "survey": (typed, 200, surveyed),
    "co_graph": (edges, 40, coclustered()),
    "co_directed": (arrows, 40, coclustered(kind="graph")),
    "co_counts": (ratings, 600, coclustered(**PAIRS, kind="counts")),
    "co_placed": (ratings, 600, with_placed_users),
    "co_zero_one": (ratings, 600, coclustered(**PAIRS, loss="zero_one", beta=2.0, ensemble=False)),
    "co_three_axes": (
        scores,
        600,
        coclustered(**PAIRS | {"columns": ["item", "device"]}, loss="squared"),
    ),
}


def new_rows(name):
    """With unknown ids, or with blends of two rows, whose chances are not just 0 and 1."""
    (generate, n, _), rng = EXAMPLES[name], np.random.RandomState(2)
    if generate in (edges, faint, weighted, arrows):
        return generate(rng, n + 4)
    new = generate(rng, 30)
    if generate in (ratings, scores):
        return pl.concat([new, new.with_columns(pl.col("user") + 24)])
    if isinstance(new, pl.DataFrame):
        return pl.concat([new, new.select(own.shift(j % 2) for j, own in enumerate(new))[1:]])
    if isinstance(new, list):
        return new + [f"{one[:7]} {other[:7]}" for one, other in pairwise(new)]
    return (sparse.vstack if sparse.issparse(new) else np.vstack)([new, (new[1:] + new[:-1]) / 2])


def answers_of(name, model):
    """By name, each array that a model gives for new rows or holds about the fitted ones."""
    new = new_rows(name)
    found = {"labels": model.labels} if name != "in_parts" else {}
    if hasattr(model, "bound"):
        found["bound"] = np.array(model.bound, float)
    if not isinstance(model, cj.Result):
        new = new.tail(60)
        return found | {"predict": model.predict(new), "proba": model.predict_proba(new)}
    found["unusual"] = np.array(model.drift(new).unusual, float)
    for k in model.levels:
        chances = model.at(k).predict_proba(new)
        found[f"proba {k}"] = chances[:: 1 + len(chances) // 60].astype(np.float32)
        found[f"predict {k}"] = model.at(k).predict(new)
    return found


if __name__ == "__main__":
    for name in sys.argv[1:] or set(EXAMPLES) - {path.stem for path in SAVED.glob("*/*.cj")}:
        (generate, n, fit), path = EXAMPLES[name], SAVED / str(VERSION) / f"{name}.cj"
        with stand_in_encoder():
            if not path.exists():
                fit(generate(np.random.RandomState(0), n)).save(path)
            if not (expected := path.with_suffix(".npz")).exists():
                np.savez_compressed(expected, **answers_of(name, cj.load(path)))
