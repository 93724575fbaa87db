"""What the classic tests say. They are listed beside the candidates, and decide nothing."""

import numpy as np

from clusterjury.evidence.null_references import dip_test, gap_statistic, sigclust
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import generator
from clusterjury.selection.outcome import Candidate

ROWS = 1000
LEVEL = 0.05


def kmeans_dispersion(points: Floats, k: int, seed: int) -> float:
    return fit_kmeans(points, k, seed=seed, patience=1).inertia


def second_opinions(view: View, k: int, seed: int) -> tuple[Candidate, ...]:
    points = generator(seed, "opinions").permutation(view.smooth_points)[:ROWS]
    if len(points) < 20 or not points.std(axis=0).any():
        return ()
    most = min(k + 5, 20, len(points) // 4)
    gaps = gap_statistic(points, kmeans_dispersion, most, seed=seed)
    first_axis = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0][:, 0]
    tests = {
        "SigClust": (sigclust(points, kmeans_dispersion, seed=seed), "one Gaussian"),
        "dip test": (dip_test(first_axis, seed=seed), "one peak along the first principal axis"),
    }
    rows = [
        Candidate(name, 1 + (test.p_value <= LEVEL), None, test._asdict(), note=f"Against {null}.")
        for name, (test, null) in tests.items()
    ]
    scores = {"gap": float(gaps.gaps[gaps.k - 1])}
    return (Candidate("gap statistic", gaps.k, None, scores, note="Against a uniform box."), *rows)
