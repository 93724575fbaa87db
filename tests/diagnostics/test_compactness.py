from itertools import product

import numpy as np
import pytest

from clusterjury import diagnostics as dx
from clusterjury.criteria.partitions import mismatch
from clusterjury.diagnostics.compactness import radius_to_optimum, within_cost

TRUTH = np.arange(300) % 3
BLOBS = 30 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(300, 3))


def test_notions_on_blobs():
    two, three = dx.clusterability(BLOBS, 2), dx.clusterability(BLOBS, 3)
    assert three.variance_ratio + 1 == pytest.approx((two.variance_ratio + 1) / three.separability)
    assert three.separability < 0.02 < 0.5 < three.null_separability
    assert three.worst_pair_ratio > 4 > 1 > two.worst_pair_ratio
    assert three.centre_perturbation[0] == pytest.approx(three.centre_perturbation[1])


def test_a_uniform_line_has_separability_of_a_quarter():
    found = dx.clusterability(np.linspace(0, 1, 1000), 2)
    assert found.separability == pytest.approx(0.25, abs=1e-3)
    assert found.worst_pair_ratio < 0.01


def test_the_certificate_is_tight_on_blobs_and_silent_on_mirrored_optima():
    assert dx.optimality_radius(BLOBS, TRUTH) < 0.01
    line = np.repeat([-1.0, 0.0, 1.0], [10, 5, 10])
    assert dx.optimality_radius(line, line > 0, types="number") is None


def test_the_certificate_survives_exhaustive_search():
    rng, ones, certified = np.random.default_rng(0), np.ones(9), 0
    everything = [np.array((0, *rest)) for rest in product((0, 1), repeat=8) if any(rest)]
    for _ in range(25):
        labels = np.arange(9) % 2
        points = rng.normal(size=(9, 2)) + rng.uniform(2, 8) * labels[:, None]
        if (radius := radius_to_optimum(points, labels, ones)) is not None:
            cost, certified = within_cost(points, labels, ones), certified + 1
            rivals = (each for each in everything if within_cost(points, each, ones) <= cost)
            assert max(mismatch(labels, each) for each in rivals) <= radius
    assert certified > 10


def test_the_sublinear_test_accepts_or_shows_witnesses():
    many = np.tile(BLOBS, (300, 1))
    accepted, rejected = dx.has_good_clustering(many, 3, 10), dx.has_good_clustering(many, 2, 10)
    assert accepted.accepted and accepted.rows_read < 300
    assert not rejected.accepted and sorted(TRUTH[np.array(rejected.rows) % 300]) == [0, 1, 2]
