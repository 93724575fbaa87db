"""One way to fit and predict through the function, an estimator or the command line."""

import io
import json
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

import clusterjury as cj
from clusterjury.cli.app import run

WHOLE = ("function", "AutoCluster", "command")
"""These take every kind of data, and reach a verdict."""
TABLE = (*WHOLE, "Mixture", "NMLClustering")
COUNTS = (*WHOLE, "InformationBottleneck", "CoClustering", "Deliberation")
DOORS = {
    "numeric": (*TABLE, "KMeans"),
    "categorical": TABLE,
    "mixed": TABLE,
    "text": WHOLE,
    "counts": COUNTS,
    "distances": WHOLE,
}


class Fit(NamedTuple):
    labels: np.ndarray
    k: int
    predict: Callable
    summary: dict | None = None
    """What result.json holds. The estimators of single methods have none."""

    @property
    def said(self):
        return " ".join([self.summary["reason"], *self.summary["notes"]])


def pairs(*kinds):
    return [(kind, door) for kind in kinds or DOORS for door in DOORS[kind]]


def fit(door, data, k, folder, **options):
    if door == "command":
        return _by_command(data, k, folder, options)
    if door == "function":
        result = cj.cluster(data, k, n_jobs=1, **options)
        return Fit(result.labels, result.k, result.predict, result.to_dict())
    model = getattr(cj, door)(k, n_jobs=1, random_state=0, **options).fit(data)
    summary = model.result_.to_dict() if door == "AutoCluster" else None
    return Fit(model.labels_, model.n_clusters_, model.predict, summary)


def command(*words):
    """(standard output, standard error) of a command that must succeed."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        assert run(words) == 0, errors.getvalue()
    return out.getvalue(), errors.getvalue()


def written(data, folder):
    if sparse.issparse(data):
        sparse.save_npz(path := folder / "in.npz", data)
    elif isinstance(data, np.ndarray):
        np.save(path := folder / "in.npy", data)
    elif isinstance(data, list):
        (path := folder / "in.json").write_text(json.dumps(data))
    else:
        frame = data if isinstance(data, pl.DataFrame) else pl.from_pandas(data)
        frame.write_csv(path := folder / "in.csv")
    return path


def _by_command(data, k, folder, options):
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    words += [] if k is None else ["-k", f"{k[0]}-{k[-1]}" if isinstance(k, range) else k]
    out = folder / f"out{len(list(folder.iterdir()))}"
    summary = json.loads(command("cluster", written(data, folder), *words, "-o", out, "--json")[0])

    def predict(new):
        return np.array(
            json.loads(command("predict", out, written(new, folder), "--json")[0])["cluster"]
        )

    return Fit(
        pl.read_csv(out / "labels.csv")["cluster"].to_numpy(), summary["k"], predict, summary
    )
