"""The judge: small networks, fitted by `make jury` on generated tables, that weigh the scores."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from clusterjury.runtime.arrays import Floats, Ints

Weights = dict[str, Any]
"""NumPy arrays, or tensors while they are being fitted."""


class Case(NamedTuple):
    scores: dict[str, Floats]
    """By name, one value for each candidate."""
    series: Ints
    kinds: Any
    """[candidate, method or view]: names."""
    table: dict[str, float]
    rand: Floats
    """[candidate, candidate]: the adjusted Rand index."""


class Ruling(NamedTuple):
    support: Floats
    """For each candidate. It sums to 1."""
    chance_of_clusters: float


def candidate_features(scores: Floats, series: Ints) -> Floats:
    """[candidate, score] as it is, beside the pool, and as a step from k - 1 and to k + 1.

    The candidates of a series stand together, by rising k.
    """
    spreads = scores.std(axis=0) + 1e-3
    steps = np.diff(scores, axis=0) / spreads * (np.diff(series) == 0)[:, None]
    edge = np.zeros_like(scores[:1])
    standard = (scores - scores.mean(axis=0)) / spreads
    behind = np.sqrt((scores.max(axis=0) - scores) / spreads)
    parts = [scores, standard, behind, np.vstack([edge, steps]), np.vstack([steps, edge])]
    return np.arcsinh(np.hstack(parts), dtype=np.float32)


def _layer(weights: Weights, name: str, inputs: Any) -> Any:
    return inputs @ weights[name] + weights[f"{name} bias"]


def _support(logits: Any) -> Any:
    odds = np.e ** (logits - logits.max())
    return odds / odds.sum()


def forward(network: Weights, candidates: Any, table: Any, rand: Any) -> tuple[Any, Any]:
    """Each candidate's logit at first sight, and in the end.

    Between the two, each candidate learns how well it agrees with those that the first favoured.
    """
    context = _layer(network, "table", table).clip(min=0)
    hidden = (_layer(network, "scores", candidates) + context @ network["context"]).clip(min=0)
    hidden = hidden + _layer(network, "hidden", hidden).clip(min=0)
    first = _layer(network, "first", hidden)
    support = _support(first)
    second = _layer(network, "second", hidden) + (rand @ support)[:, None] * network["expected"]
    second = (second + support @ hidden @ network["favourite"]).clip(min=0)
    return first, first + _layer(network, "last", second)


def _named(case: Case, weights: Weights) -> tuple[Floats, Floats]:
    """[candidate, score] and the table's scores, as the weights list them. One not given is 0."""
    absent = np.zeros(len(case.series))
    scores = np.array([case.scores.get(name, absent) for name in weights["score names"]], "f4")
    table = np.array([case.table.get(name, 0) for name in weights["table names"]], "f4")
    return np.nan_to_num(scores.T), np.nan_to_num(table)


def inputs(case: Case, weights: Weights) -> tuple[Floats, Floats]:
    """What the networks read of the candidates and of the table, before it is standardized."""
    scores, table = _named(case, weights)
    kinds = (case.kinds.astype(str)[..., None] == weights["kind names"]).any(axis=1)
    return np.hstack([candidate_features(scores, case.series), kinds], dtype=np.float32), table


def standardized(values: Floats, scale: Floats) -> Floats:
    """`scale` is [mean or deviation, feature]. Nothing counts as further out than was seen."""
    return ((values - scale[0]) / scale[1]).clip(-4, 4)


def _part(weights: Weights, prefix: str) -> Weights:
    return {name[len(prefix) :]: a for name, a in weights.items() if name.startswith(prefix)}


def support_for(case: Case, weights: Weights) -> Floats:
    """The mean over the networks, each of which is one slice of the arrays named "net"."""
    candidates, table = inputs(case, weights)
    candidates = standardized(candidates, weights["score scale"])
    table, stacked = standardized(table, weights["table scale"]), _part(weights, "net ")
    networks = ({name: a[i] for name, a in stacked.items()} for i in range(len(stacked["last"])))
    logits = (forward(each, candidates, table, case.rand)[1] for each in networks)
    return np.mean([_support(each.astype(float)) for each in logits], axis=0)


def verdict_features(case: Case, support: Floats, weights: Weights) -> Floats:
    """The table's scores, and the candidates' by their support."""
    scores, table = _named(case, weights)
    return np.r_[table, support @ scores, support @ case.rand @ support].astype(np.float32)


def _smooth(features: Floats, weights: Weights, name: str) -> Floats:
    """The logit of a network of one hidden layer."""
    hidden = _layer(weights, f"{name} inner", standardized(features, weights[f"{name} scale"]))
    return _layer(weights, f"{name} outer", hidden.clip(min=0))


def log_odds(features: Floats, weights: Weights) -> Floats:
    """Of clusters, from [table, feature]: by boosted trees, and by a network of one layer."""
    trees, rows = _part(weights, "tree "), np.arange(len(features))[:, None]
    own, nodes = np.arange(len(trees["value"])), np.zeros((len(features), 1), int)
    for _ in range(int(np.log2(trees["value"].shape[1] + 1))):
        goes_right = features[rows, trees["feature"][own, nodes]] > trees["threshold"][own, nodes]
        nodes = trees["children"][own, nodes, goes_right.astype(int)]
    smooth = _smooth(features, weights, "verdict")
    return np.column_stack([trees["value"][own, nodes].sum(axis=1), smooth]).mean(axis=1)


def chances(features: Floats, weights: Weights) -> Floats:
    """Of clusters, calibrated."""
    slope, offset = weights["calibration"]
    return expit(slope * log_odds(features, weights) + offset)


def accuracy(features: Floats, weights: Weights) -> Floats:
    """The share of a level's labels that are right, from [level, feature]."""
    return expit(_smooth(features, weights, "accuracy")[:, 0])


@cache
def shipped() -> Weights:
    with files(__package__).joinpath("judge.npz").open("rb") as file, np.load(file) as arrays:
        return {name: a.astype("f4") if a.dtype.kind == "f" else a for name, a in arrays.items()}


def rule(case: Case, weights: Weights | None = None) -> Ruling:
    weights = weights or shipped()
    support = support_for(case, weights)
    features = verdict_features(case, support, weights)
    return Ruling(support, float(chances(features[None], weights)[0]))
