import numpy as np
import pytest

from clusterjury.criteria.bounds import (
    betting_bound,
    density_radii,
    density_slack,
    graph_bound,
    holdout_bound,
    information,
    kl_upper,
    prediction_bound,
)
from clusterjury.criteria.plateau import most_lasting


@pytest.mark.parametrize(
    ("error", "shape", "informations", "stars"),
    [
        (0.89, (1, 1), (0, 0), 0.9322),
        (0.67, (13, 6), (1.1, 0.8), 1.1080),
        (0.67, (13, 6), (2.1, 1.5), 1.2779),
        (0.67, (50, 50), (1.1, 0.8), 1.4321),
        (0.67, (283, 283), (1.1, 0.8), 3.6903),
    ],
)
def test_prediction_bound_on_the_papers_inputs(error, shape, informations, stars):
    bound = prediction_bound(error / 4, 80_000, (943, 1682), shape, informations, 5)
    assert 4 * bound == pytest.approx(stars, abs=1e-4)


@pytest.mark.parametrize(
    ("n", "n_ids", "shape", "slack"),
    [(1e6, (100, 100), (4, 4), 1.0465), (2e6, (20_000, 10_000), (20, 100), 12.70)],
)
def test_density_slack(n, n_ids, shape, slack):
    radii = density_radii(n, n_ids, shape, np.log(shape))
    assert density_slack(radii, n_ids, np.prod(shape)) == pytest.approx(slack, rel=4e-4)


def test_graph_bound_charges_one_clustering():
    cost = 100 * 1.2 + 4 * np.log(100) + 16 * np.log(2) + np.log(4 * 4950) / 2 + np.log(20)
    bound = graph_bound(0.1, 4950, 100, 4, 1.2, 2)
    assert bound == pytest.approx(kl_upper(0.1, cost / 4950))


def test_information_runs_from_zero_to_the_entropy_of_sizes():
    assert information(np.full((6, 3), 1 / 3)) == pytest.approx(0, abs=1e-12)
    assert information(np.eye(4)[[0, 0, 1, 2]]) == pytest.approx(1.5 * np.log(2))


@pytest.mark.parametrize("shape", [(0.05, 1.0), (2.0, 9.0), (0.3, 0.3)])
def test_betting_bound_fails_no_more_often_than_it_may(shape):
    draws = np.random.default_rng(0).beta(*shape, (1000, 150))
    bounds = np.array([betting_bound(losses) for losses in draws])
    assert np.sum(bounds < shape[0] / sum(shape)) <= 70
    assert np.median(bounds) < shape[0] / sum(shape) + 0.12


def test_betting_bound_gains_from_a_small_variance():
    losses = np.random.default_rng(0).beta(2, 9, 4000)
    slack = holdout_bound(losses.mean(), 4000) - losses.mean()
    assert 0 < betting_bound(losses) - losses.mean() < slack / 2


def test_a_plateau_beats_a_tail_of_small_gains_but_not_a_sharp_optimum():
    coarse = [(1, 0, 0), (2, 8000, 800)]
    assert most_lasting([*coarse, (5, 9500, 1500), (12, 11000, 2600)]) == 1
    assert most_lasting([*coarse, (4, 14000, 1600), (8, 14300, 2400)]) == 2
    assert most_lasting([(1, 0, 0), (2, 50, 80)]) == 0
