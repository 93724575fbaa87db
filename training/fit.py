"""Fit the judge to generated tables: `python -m training.fit`, which `make jury` runs."""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from clusterjury.selection import judge
from training.cases import examples_in, level_accuracies

TABLES = 10_000
HIDDEN, CONTEXT = 48, 32
RECOVERABLE = 0.35
"""A table whose best candidate scores less holds groups that nothing could show. It teaches
neither that there are clusters nor that there are none."""
PRIOR = 2 / 3
"""The share of tables with clusters, for which the chance is calibrated."""
TREES, DEPTH = 400, 4


class Settings(NamedTuple):
    networks: int = 4
    epochs: int = 10
    batch: int = 8
    rate: float = 3e-3
    decay: float = 0.05
    noise: float = 0.1
    """Added to the standardized scores, so that no network leans on a fine difference."""
    softness: float = 0.05
    """A candidate whose relative quality is this much lower deserves 1/e of the support."""
    right_k: float = 0.03
    """What the true k adds to a candidate's quality."""
    given_k: float = 0.3
    """The weight of choosing among the candidates at the true k."""


class Prepared(NamedTuple):
    candidates: torch.Tensor
    table: torch.Tensor
    rand: torch.Tensor
    merit: torch.Tensor
    at_true_k: torch.Tensor
    best: float


def _scale(rows):
    rows = np.vstack(rows)
    return np.array([rows.mean(axis=0), rows.std(axis=0) + 0.05], np.float32)


def _prepared(example, weights, settings):
    candidates, table = judge.inputs(example.case, weights)
    best, misses = example.quality.max(), np.abs(np.log(example.ks / example.true_k))
    merit = (example.quality - best) / (best / 2 + 0.35) + settings.right_k * (misses == 0)
    return Prepared(
        torch.tensor(judge.standardized(candidates, weights["score scale"])).half(),
        torch.tensor(judge.standardized(table, weights["table scale"])),
        torch.from_numpy(example.case.rand),
        torch.tensor(merit / settings.softness).float(),
        torch.tensor(misses == misses.min()),
        best,
    )


def _new_network(n_scores, n_table):
    layers = {"table": (n_table, CONTEXT), "scores": (n_scores, HIDDEN)}
    layers |= dict.fromkeys(("hidden", "second"), (HIDDEN, HIDDEN))
    layers |= dict.fromkeys(("first", "last"), (HIDDEN,))
    links = {"context": (CONTEXT, HIDDEN), "expected": (1, HIDDEN), "favourite": (HIDDEN, HIDDEN)}
    network = {name: 0.6 * torch.randn(s) / s[0] ** 0.5 for name, s in (layers | links).items()}
    network |= {f"{name} bias": torch.zeros(shape[1:]) for name, shape in layers.items()}
    return {name: tensor.requires_grad_() for name, tensor in network.items()}


def _loss(network, each, noise, settings):
    """The cross-entropy of the support against what each candidate deserves."""
    table = each.table + 2 * settings.noise * torch.randn(len(each.table))
    candidates, at_k = each.candidates.float() + noise[: len(each.candidates)], each.at_true_k
    first, last = judge.forward(network, candidates, table, each.rand.float())
    gain = each.merit.softmax(0) @ (0.3 * first.log_softmax(0) + last.log_softmax(0))
    gain = gain + settings.given_k * each.merit[at_k].softmax(0) @ last[at_k].log_softmax(0)
    return -min(1, 2 * each.best - 0.2) * gain


def _fit_network(prepared, settings, seed):
    torch.manual_seed(seed)
    network = _new_network(prepared[0].candidates.shape[1], len(prepared[0].table))
    optimizer = torch.optim.AdamW(network.values(), weight_decay=settings.decay, fused=True)
    order = torch.cat([torch.randperm(len(prepared)) for _ in range(settings.epochs)])
    batches = order.split(settings.batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.rate, len(batches), pct_start=0.15
    )
    noise = settings.noise * torch.randn(5000, prepared[0].candidates.shape[1])
    for batch in batches:
        starts = torch.randint(4000, (len(batch),)).tolist()
        losses = (
            _loss(network, prepared[i], noise[at:], settings)
            for i, at in zip(batch.tolist(), starts, strict=True)
        )
        (sum(losses) / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(network.values(), 2.0)
        optimizer.step(), optimizer.zero_grad(), schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in network.items()}


def fit_support(examples, settings=None, is_used=lambda name: True):
    """The networks, on the scores whose names are used."""
    torch.set_num_threads(1)
    settings, cases = settings or Settings(), [each.case for each in examples]
    weights = {
        "score names": sorted({name for case in cases for name in case.scores if is_used(name)}),
        "table names": sorted({name for case in cases for name in case.table if is_used(name)}),
        "kind names": sorted({name for case in cases for name in case.kinds.flat}),
    }
    weights = {name: np.array(names) for name, names in weights.items()}
    some = [judge.inputs(case, weights) for case in cases[:: 1 + len(cases) // 2000]]
    weights["score scale"] = _scale([candidates[::7] for candidates, _ in some])
    weights["table scale"] = _scale([table for _, table in some])
    telling = (each for each in examples if each.true_k > 1 and each.quality.max() > 0.15)
    prepared = [_prepared(each, weights, settings) for each in telling]
    networks = [_fit_network(prepared, settings, seed) for seed in range(settings.networks)]
    return weights | {
        f"net {name}": np.array([each[name] for each in networks]) for name in networks[0]
    }


def verdict_examples(examples, weights):
    """The features, whether there are clusters, and the family, of the tables that teach it."""
    kept = [each for each in examples if each.true_k == 1 or each.quality.max() > RECOVERABLE]
    cases = (each.case._replace(rand=each.case.rand.astype(np.float32)) for each in kept)
    features = [
        judge.verdict_features(case, judge.support_for(case, weights), weights) for case in cases
    ]
    return (
        np.array(features),
        np.array([e.true_k > 1 for e in kept]),
        np.array([e.family for e in kept]),
    )


def _tree_arrays(forest):
    """Each tree in a row of full depth. A leaf is its own child."""
    shape = (TREES, 2 ** (DEPTH + 1) - 1)
    feature, children = np.zeros(shape, np.int16), np.zeros((*shape, 2), np.int8)
    threshold, value = np.zeros((2, *shape), np.float32)
    for row, tree in enumerate(each.tree_ for each in forest.estimators_[:, 0]):
        own, both = np.arange(tree.node_count), np.c_[tree.children_left, tree.children_right]
        feature[row, own], threshold[row, own] = tree.feature.clip(0), tree.threshold
        children[row, own] = np.where(both < 0, own[:, None], both)
        value[row, own] = forest.learning_rate * tree.value[:, 0, 0]
    return {
        "tree feature": feature,
        "tree children": children,
        "tree threshold": threshold,
        "tree value": value,
    }


def _smooth_model(name, features, truths, weights, width, penalty, epochs):
    """The mean of three networks, whose hidden layers stand side by side."""
    scale = _scale(features)
    networks = [
        MLPClassifier((width,), alpha=penalty, max_iter=epochs, random_state=seed)
        for seed in range(3)
    ]
    with warnings.catch_warnings(action="ignore"):  # They are stopped early on purpose.
        fits = [each.fit(judge.standardized(features, scale), truths, weights) for each in networks]
    inner, outer, inner_bias, outer_bias = zip(
        *(e.coefs_ + e.intercepts_ for e in fits), strict=True
    )
    arrays = (
        np.hstack(inner),
        np.vstack(outer) / 3,
        np.hstack(inner_bias),
        np.mean(outer_bias, 0),
        scale,
    )
    parts = ("inner", "outer", "inner bias", "outer bias", "scale")
    return {f"{name} {part}": array for part, array in zip(parts, arrays, strict=True)}


def fit_accuracy(features, accuracies):
    """Each level stands twice: as right by its accuracy, and as wrong by the rest."""
    truths, weights = np.repeat([True, False], len(features)), np.r_[accuracies, 1 - accuracies]
    return _smooth_model("accuracy", np.vstack([features, features]), truths, weights, 48, 0.3, 500)


def verdict_models(features, truths):
    forest = GradientBoostingClassifier(
        n_estimators=TREES, max_depth=DEPTH, learning_rate=0.05, subsample=0.7, max_features=0.2,
        min_samples_leaf=15, init="zero", random_state=0,
    ).fit(features, truths)  # fmt: skip
    return _tree_arrays(forest) | _smooth_model("verdict", features, truths, None, 128, 0.15, 40)


def fit_verdict(features, truths, folds=3):
    """The chance of clusters, calibrated on tables that the models did not see."""
    odds, fold = np.empty(len(truths)), np.arange(len(truths)) % folds
    for own in (fold == each for each in range(folds)):
        odds[own] = judge.log_odds(features[own], verdict_models(features[~own], truths[~own]))
    priors = np.where(truths, PRIOR / truths.mean(), (1 - PRIOR) / (1 - truths.mean()))
    line = LogisticRegression().fit(odds[:, None], truths, priors)
    return verdict_models(features, truths) | {"calibration": np.r_[line.coef_[0], line.intercept_]}


def fit(examples, settings=None):
    """The arrays that `judge.rule` takes."""
    weights = fit_support([each for each in examples if "close" not in each.family], settings)
    return weights | fit_verdict(*verdict_examples(examples, weights)[:2])


def save(weights, path):
    halved = {name: a.astype(np.float16) for name, a in weights.items() if name.startswith("net ")}
    np.savez_compressed(path, **weights | halved)


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tables", type=int, default=TABLES)
    parser.add_argument("--cache", type=Path, default=Path("out/jury"), help="keeps scored tables")
    return parser.parse_args()


if __name__ == "__main__":
    options = arguments(__doc__)
    weights, path = (
        fit(examples_in(options.cache, options.tables)),
        Path(judge.__file__).with_suffix(".npz"),
    )
    save(weights, path)
    # The levels whose accuracy is learned are those that the new judge leads to.
    save(weights | fit_accuracy(*level_accuracies(options.tables // 10)), path)
