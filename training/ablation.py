"""What each view, proposer and score adds, on generated tables that the judge has not seen."""

import re

import numpy as np

from clusterjury.selection import judge
from clusterjury.selection.jury import RIGHT_K
from training.cases import examples_in
from training.fit import Settings, arguments, fit_support, verdict_examples, verdict_models

SCORES = {
    "agreement": "^agreement(?! with (resampling|the best))|^kept by",
    "stability": "resampling",
    "code lengths and held-out prediction": "code|held-out|the best",
    "neighbour graph": "modularity|cut|misplaced|conductance|contact|valley|densities",
    "silhouettes, separations and dips": "silhouette|separation|dip|gap",
    "columns that tell": "column$|columns|told|category|redundancy",
}
QUICK = Settings(networks=1, epochs=5)


def _quality(example, weights, kept=slice(None)):
    """The headline's adjusted Rand index, if only the kept candidates stand."""
    case, ks = example.case, example.ks[kept]
    scores = {name: values[kept] for name, values in case.scores.items()}
    rand = case.rand[kept][:, kept].astype(np.float32)
    case = judge.Case(scores, case.series[kept], case.kinds[kept], case.table, rand)
    support = judge.support_for(case, weights)
    expected = rand @ support + RIGHT_K * np.bincount(ks, support)[ks]
    return example.quality[kept][expected.argmax()]


def _report(name, changes):
    error = np.std(changes) / len(changes) ** 0.5
    print(f"| {name} | {len(changes)} | {np.mean(changes):+.4f} | {error:.4f} |", flush=True)


def candidates(weights, tests, whole):
    """Where a view or a method had candidates, they leave the pool."""
    for name in weights["kind names"]:
        marks = ((each.case.kinds != name).all(axis=1) for each in tests)
        changes = [
            _quality(each, weights, kept) - before
            for each, kept, before in zip(tests, marks, whole, strict=True)
            if 0 < kept.sum() < len(kept)
        ]
        if changes:
            _report(name, changes)


def scores(fitted, tests, whole):
    """The judge is fitted again without each group."""
    for name, pattern in SCORES.items():
        weights = fit_support(fitted, QUICK, lambda each, own=pattern: not re.search(own, each))
        _report(name, np.array([_quality(each, weights) for each in tests]) - whole)


def invented(examples, weights):
    """In single populations of a family, none of whose tables taught the verdict."""
    features, truths, families = verdict_examples(examples, weights)
    families, said = np.char.replace(families, "close ", ""), {}
    for family in np.unique(families[~truths]):
        own = families == family
        verdict = judge.shipped() | verdict_models(features[~own], truths[~own])
        said[family] = judge.chances(features[own & ~truths], verdict) >= 0.5
    for family, each in (said | {"all": np.concatenate([*said.values()])}).items():
        print(f"| {family} | {len(each)} | {each.mean():.1%} |")


def main():
    options = arguments(__doc__)
    examples = examples_in(options.cache, options.tables)
    fitted = [each for index, each in enumerate(examples) if index % 4]
    tests = [each for each in examples[::4] if each.true_k > 1]
    weights = fit_support(fitted, QUICK)
    whole = np.array([_quality(each, weights) for each in tests])
    print(f"ARI {whole.mean():.3f}\n| Without | Tables | Change in ARI | Standard error |")
    candidates(weights, tests, whole)
    scores(fitted, tests, whole)
    print("| Family kept out | Single populations | Clusters invented |")
    invented(examples, weights)


if __name__ == "__main__":
    main()
