"""Say what the jury was offered, how it voted, and why the winner won."""

import math
from collections.abc import Sequence

import numpy as np

from clusterjury.data.cells import abridged
from clusterjury.evidence.null_references import dip_test, gap_statistic, sigclust
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import generator
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Candidate, Level, Verdict
from clusterjury.selection.request import Request
from clusterjury.selection.views import View

JURORS = {
    "agreement": ("agreement", "agreement with the other methods"),
    "stability": ("agreement with resampling", "recurrence on half of the rows"),
    "code saved": ("NML code", "code length"),
    "held-out gain": ("held-out gain", "prediction of held-out values"),
    "information": ("information", "what it tells of the counts or edges"),
    "modularity": ("modularity", "keeping neighbours together"),
    "silhouette": ("silhouette", "silhouette"),
    "gap": ("least gap", "the gaps between clusters"),
}
"""By the name shown: the score, and what a sentence calls it."""
_IN_BITS = ("code saved", "held-out gain")
_READINGS = {
    "shared": "in one shared unit",
    "unskewed": "standardized, with any long tail pulled in",
    "ranges": "each divided by its range",
    "related columns": "standardized, less those related to no other",
    "telling columns": "standardized, less those that show only noise",
    "numbers": "standardized, less the categories",
    "flattened": "standardized, with the strongest common factors toned down",
    "discriminant": "along the axes on which neighbouring rows differ least",
}
RUNNER_UP = 0.2
"""Another k with this much support is named beside the winner."""


def method_of(jury: Jury, outcome: Outcome) -> str:
    is_unchanged = np.array_equal(outcome.labels, jury.proposals[outcome.leader].labels)
    return jury.series_of(outcome.leader).method if is_unchanged else "vote"


def _percent(share: float) -> str:
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def reason(jury: Jury | None, won: tuple[Jury, Outcome] | None, found: int, k: int) -> str:
    """`found` clusters are what the rows show within `min_size`, and k lead."""
    if jury is None:
        return "The rows take too few different values to show clusters."
    chance = jury.ruling.chance_of_clusters
    said = [f"The jury puts the chance of clusters at {_percent(chance)}."]
    favourite = int(jury.expected.argmax())
    if chance < 0.5:
        said.append("No grouping stands out from the cuts that one population allows.")
    elif found == 1:
        said.append("But the only groups that stand apart are smaller than min_size.")
    else:
        own, by_k = int(jury.ks[favourite]), np.bincount(jury.ks, jury.ruling.support)
        others = [i for i in np.argsort(-by_k)[:3].tolist() if i != own and by_k[i] >= RUNNER_UP]
        shares = [f"k = {each} has {_percent(by_k[each])}" for each in (own, *others)]
        said.append(
            f"Of {len(jury.ks)} candidates, one of {own} clusters agrees best with those that it "
            f"supports; {_listed(shares)} of the support."
        )
        leads = [
            words
            for name, words in JURORS.values()
            if name in jury.scores
            and np.mean(jury.scores[name] > jury.scores[name][favourite] + 1e-9) < 0.1
        ]
        said += [f"It is in the top tenth for {_listed(leads)}."] if leads else []
        said += [f"Merging those under min_size leaves {found}."] if found < own else []
    if k != found:
        best = "the best supported" if chance >= 0.5 else "the most agreed on"
        why = f"{best} that the options allow" if won else "as the options ask"
        said.append(f"The headline has {k}, {why}.")
    return " ".join(said)


def standings(candidates: Sequence[Candidate]) -> dict[int, tuple[float, float]]:
    """For each k, the best consensus of its candidates, and their support together."""
    found: dict[int, tuple[float, float]] = {}
    for each in candidates:
        if "consensus" in each.scores:
            best, support = found.get(each.k, (-1.0, 0.0))
            found[each.k] = max(best, each.scores["consensus"]), support + each.scores["support"]
    return found


def choice(candidates: Sequence[Candidate], ks: Sequence[int], k: int, verdict: Verdict) -> str:
    """How k stands beside the best of the other `ks`, in the figures that `by_k` shows."""
    figures = standings(candidates)
    rivals = [each for each in ks if each != k and each in figures]
    if k not in figures or not rivals:
        return ""
    rival, is_range = max(rivals, key=figures.__getitem__), ks[-1] - ks[0] + 1 == len(ks)
    among = f"{ks[0]} to {ks[-1]}" if is_range else abridged(list(ks), 8, str)
    ours, theirs = (
        f"{figures[x][0]:.2f}"
        + f" and {_percent(figures[x][1])} of the support" * (verdict != "none")
        for x in (k, rival)
    )
    return (
        f"Of {among} {'segments' if verdict == 'none' else 'clusters'}, {k} are chosen, with an "
        f"agreement between methods of {ours}; the best of the others is {rival}, with {theirs}."
    )


def candidates(
    jury: Jury | None, won: tuple[Jury, Outcome] | None, headline: Level
) -> tuple[Candidate, ...]:
    """The pool by falling support, after the headline if that is no member of it."""
    jury, rows = won[0] if won else jury, []
    if jury is not None:
        scores = {
            name: jury.scores[own] / (math.log(2) if name in _IN_BITS else 1)
            for name, (own, _) in JURORS.items()
            if own in jury.scores
        }
        scores = {"support": jury.ruling.support, "consensus": jury.consensus} | scores
        table = np.array(list(scores.values()), float).T.round(5).tolist()
        for index in np.argsort(-jury.ruling.support, kind="stable").tolist():
            method, k = jury.series_of(index).method, int(jury.ks[index])
            chosen = bool(
                won and won[1].leader == index and (method, k) == (headline.method, headline.k)
            )
            note = f"On the {jury.view_of(index).name} view."
            rows.append(
                Candidate(
                    method, k, None, dict(zip(scores, table[index], strict=True)), chosen, note
                )
            )
        if jury.pool.request.effort == "high":
            rows += classic_tests(jury.pool.views[0], headline.k, jury.pool.request.seed)
    if not any(row.chosen for row in rows):
        note = ""
        if won and headline.method == "vote":
            start, count = won[0].series_of(won[1].leader).method, len(won[1].voters.support)
            note = f"Started from {start}; {count} candidates voted on each row."
        rows.insert(0, Candidate(headline.method, headline.k, chosen=True, note=note))
    return tuple(rows)


def notes(view: View, request: Request) -> tuple[str, ...]:
    """How the winner read the columns."""
    sample, said = view.sample, []
    if len(sample.names) > 1 and view.pairwise is None and not sample.is_level.all():
        scale = ' (scale="shared")' if view.name == "shared" and request.scale == "auto" else ""
        said.append(f"The winning candidate read the columns {_READINGS[view.name]}{scale}.")
    used = {sample.names[owner] for owner in sample.owners[view.used]}
    if idle := [name for name in view.space.columns if name not in used]:
        said.append(f"These columns play no part in it: {abridged(idle)}.")
    if view.space.n_axes < len(view.used):
        said.append(f"It compared rows along {view.space.n_axes} principal axes.")
    return tuple(said)


def kmeans_dispersion(points: Floats, k: int, seed: int) -> float:
    return fit_kmeans(points, k, seed=seed, patience=1).inertia


def classic_tests(view: View, k: int, seed: int) -> list[Candidate]:
    """They are listed beside the candidates, and decide nothing."""
    points = generator(seed, "opinions").permutation(view.rotated)[:1000]
    if len(points) < 20 or not points.std(axis=0).any():
        return []
    gaps = gap_statistic(points, kmeans_dispersion, min(k + 5, 20, len(points) // 4), seed=seed)
    tests = {
        "SigClust": (sigclust(points, kmeans_dispersion, seed=seed), "one Gaussian"),
        "dip test": (dip_test(points[:, 0], seed=seed), "one peak along the first principal axis"),
    }
    scores = {"gap": float(gaps.gaps[gaps.k - 1])}
    return [Candidate("gap statistic", gaps.k, None, scores, note="Against a uniform box.")] + [
        Candidate(name, 1 + (test.p_value <= 0.05), None, test._asdict(), note=f"Against {null}.")
        for name, (test, null) in tests.items()
    ]
