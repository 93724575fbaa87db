import numpy as np
import pytest
from scipy import stats

from clusterjury.evidence.null_references import dip_test, gap_statistic, sigclust
from clusterjury.models.single_population import single_population_costs
from clusterjury.selection.account import kmeans_dispersion


def blobs(count, distance, rows=150, seed=0):
    shifts = distance * np.eye(3)[np.arange(rows) % count] / np.sqrt(2)
    return np.random.default_rng(seed).normal(size=(rows, 3)) + shifts


def test_sigclust_rejects_two_blobs_and_seldom_one():
    assert sigclust(blobs(2, 4), kmeans_dispersion, 19).p_value == 0.05
    nulls = [sigclust(blobs(1, 0, 40, seed), kmeans_dispersion, 19, seed) for seed in range(40)]
    assert sum(each.p_value <= 0.05 for each in nulls) <= 4


@pytest.mark.parametrize("count", [1, 3])
def test_the_gap_statistic_counts_blobs(count):
    assert gap_statistic(blobs(count, 8), kmeans_dispersion, 5, 10).k == count


def test_the_dip_of_two_equal_spots_is_a_quarter():
    values = np.r_[np.linspace(0, 1e-4, 50), np.linspace(1, 1 + 1e-4, 50)]
    assert dip_test(values, 19) == pytest.approx((0.25, 0.05), abs=0.005)


def test_the_dip_test_keeps_its_level_on_uniform_values():
    rng = np.random.default_rng(0)
    assert sum(dip_test(rng.random(30), 19, seed).p_value <= 0.05 for seed in range(300)) <= 24


@pytest.mark.parametrize(
    ("law", "name"),
    [
        (stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]), "one Gaussian"),
        (stats.multivariate_t(shape=np.eye(4), df=3), "one elliptical population"),
    ],
)
def test_the_right_single_population_costs_about_the_true_density(law, name):
    points = law.rvs(2000, random_state=0)
    costs = single_population_costs(points)
    assert costs[name] <= min(costs.values()) + 1e-6
    assert 0 < costs[name] + law.logpdf(points).sum() < 100


@pytest.mark.parametrize("law", [stats.lognorm(1), stats.uniform(), stats.t(3), stats.gamma(2)])
def test_the_copula_matches_common_margins(law):
    points = law.rvs((2000, 2), random_state=0)
    excess = single_population_costs(points)["one Gaussian copula"] + law.logpdf(points).sum()
    assert -5 < excess < 60
