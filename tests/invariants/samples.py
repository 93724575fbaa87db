"""One small data set of each kind, with three plain groups."""

from functools import cache

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

import clusterjury as cj
from tests.corpora import as_texts, planted
from tests.tables import answers, mixed

ROWS = 120
TABLES = ("numeric", "categorical", "mixed")
KINDS = (*TABLES, "text", "counts", "graph", "distances")


def table(kind, seed=0, rows=ROWS, gaps=0.0):
    """(frame, classes)"""
    frame, classes = mixed(seed, rows, gaps=gaps)
    if kind == "categorical":
        return answers(np.random.default_rng(seed), classes), classes
    return (frame.select(pl.col("x", "y", "z")) if kind == "numeric" else frame), classes


@cache
def sample(kind):
    """(data, options)"""
    if kind in TABLES:
        return table(kind)[0], {}
    if kind in ("text", "counts"):
        counts = planted(ROWS, 3, 60, 30)[0]
        return (as_texts(counts) if kind == "text" else counts), {}
    points, classes = table("numeric")
    if kind == "distances":
        return cdist(points, points), {"kind": kind}
    chances = np.where(classes[:, None] == classes, 0.3, 0.02)
    ends = np.argwhere(np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1))
    return pl.DataFrame(ends, schema=["from", "to"]), {"kind": kind}


@cache
def fitted(kind):
    data, options = sample(kind)
    return cj.cluster(data, n_jobs=1, **options)


def ratings(seed=0, users=30, items=20):
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((users, items)) < 0.7)
    stars = np.where(user % 2 == item % 2, 4, 1) + rng.integers(2, size=len(user))
    return pl.DataFrame({"user": user, "item": item, "stars": stars})
