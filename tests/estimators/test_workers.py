"""An estimator keeps to its `n_jobs` after the fit too."""

import numpy as np
import pytest

import clusterjury as cj
from clusterjury.runtime import tasks

RNG = np.random.default_rng(0)
POINTS, COUNTS = RNG.normal(size=(30, 2)), RNG.poisson(2, (12, 12))
PAIRS, STARS = RNG.integers(12, size=(200, 2)), RNG.integers(1, 6, size=200)


@pytest.mark.parametrize(
    ("estimator", "fitted", "method", "new"),
    [
        (cj.AutoCluster(), [POINTS], "predict", [POINTS]),
        (cj.AutoCluster(), [POINTS], "predict_proba", [POINTS]),
        (cj.Deliberation(2), [COUNTS], "memberships", [COUNTS]),
        (cj.GraphClustering(), [COUNTS], "predict", [PAIRS]),
        (cj.RatingCoClustering(), [PAIRS, STARS], "place", [PAIRS + 3, STARS]),
    ],
)
def test_the_outermost_run_has_the_estimators_workers(monkeypatch, estimator, fitted, method, new):
    estimator.set_params(n_jobs=1).fit(*fitted)
    asked = []
    monkeypatch.setattr(tasks, "_count_workers", lambda n_jobs: asked.append(n_jobs) or 1)
    getattr(estimator, method)(*new)
    assert asked[:1] == [1]
