import itertools
import math

import numpy as np
import pytest
from pytest import approx

from clusterjury.criteria import gaussian, multinomial, naive_bayes
from clusterjury.criteria.multinomial import mdl_histogram
from tests.naive import mixture as naive


@pytest.mark.parametrize(
    ("arity", "n", "exact", "szpankowski", "rissanen", "large_alphabet"),
    [
        (2, 10, 1.539061730, 1.539479, 1.3771, 1.6317),
        (2, 100, 2.580971138, 2.580987, 2.5284, 2.6671),
        (4, 100, 6.651194531, 6.651367, 6.4404, 6.6957),
        (10, 100, 15.963324224, 15.965541, 14.9984, 15.9816),
        (10, 1000, 25.667004076, 25.667076, 25.3600, 25.6843),
        (100, 100, 81.915434682, 82.672590, 49.6518, 81.9172),
        (100, 10_000, 280.914504960, 280.915326, 277.6077, 280.9162),
        (1000, 100, 243.704696122, 402.189488, -650.4880, 243.7048),
        (2, 1_000_000, 7.13407850, 7.134078, 7.1335, 7.2152),
    ],
)
def test_multinomial_regret(arity, n, exact, szpankowski, rissanen, large_alphabet):
    assert multinomial.regret(arity, n) == approx(exact, abs=1e-7)
    assert multinomial.regrets(arity, np.array([float(n)]))[0] == approx(exact, abs=2e-4)
    assert multinomial.szpankowski(arity, n) == approx(szpankowski, abs=1e-5)
    assert multinomial.rissanen(arity, n) == approx(rissanen, abs=1e-4)
    assert multinomial.large_alphabet(arity, n) == approx(large_alphabet, abs=1e-4)


@pytest.mark.parametrize(("arity", "n"), list(itertools.product(range(1, 5), range(1, 5))))
def test_multinomial_regret_is_the_sum_over_all_data(arity, n):
    assert multinomial.regret(arity, n) == approx(naive.regret(arity, (), n), abs=1e-12)


@pytest.mark.parametrize(("k", "arities", "n"), [(2, (2, 2), 3), (3, (2, 3), 3), (1, (2, 3), 4)])
def test_naive_bayes_regret_is_the_sum_over_all_data(k, arities, n):
    factor = naive_bayes.categorical_factor(arities)
    assert naive_bayes.regret(factor, k, n) == approx(naive.regret(k, arities, n))


@pytest.mark.parametrize(
    ("k", "arities", "n", "exact"),
    [
        (2, [2], 2, 1.945910149),
        (2, [2, 2], 4, 4.151603641),
        (3, [2, 2], 4, 5.374242534),
        (2, [3, 2, 2], 3, 5.987189303),
        (2, [2, 2], 10, 5.876034120),
        (3, [2, 3, 4], 20, 21.777577425),
        (5, [2] * 10, 30, 67.256247538),
        (5, [2] * 10, 100, 94.975529972),
        (10, [3] * 5, 100, 138.423203312),
        (2, [3] * 16, 435, 176.260544292),
        (5, [3] * 16, 435, 371.457308011),
        (10, [4] * 20, 500, 1142.438674803),
        (20, [5] * 50, 500, 5942.713305625),
        (8, [3] * 22, 2000, 994.306749578),
    ],
)
def test_naive_bayes_regret(k, arities, n, exact):
    factor = naive_bayes.categorical_factor(arities)
    assert naive_bayes.regret(factor, k, n) == approx(exact, abs=1e-6)
    assert naive_bayes.by_fft(factor, k, n) == approx(exact, abs=1e-6)
    if n >= 10:
        assert naive_bayes.by_saddle_point(factor, k, n) == approx(exact, abs=0.04)


@pytest.mark.parametrize(
    ("k", "arities", "n"), [(3, [2, 5], 9000), (12, [4] * 30, 20_000), (4, [], 5000)]
)
def test_saddle_point_on_its_sparse_grid(k, arities, n):
    factor = naive_bayes.categorical_factor(arities)
    assert naive_bayes.regret(factor, k, n) == approx(naive_bayes.by_fft(factor, k, n), abs=0.1)


def test_fft_with_nearly_as_many_clusters_as_rows():
    factor = naive_bayes.categorical_factor([3] * 40)
    assert naive_bayes.by_fft(factor, 70, 80) == approx(naive_bayes.by_convolution(factor, 70, 80))


def test_rissanens_form():
    assert naive_bayes.rissanen([3] * 16, 5, 435) == approx(360.622, abs=1e-3)


def test_gaussian_normalizer():
    assert gaussian.nml_normalizer(np.array(10.0), 1, 1e3, 1e-3) == approx(8.315137689)
    assert gaussian.nml_normalizer(np.array(100.0), 2, 1e3, 1e-3) == approx(28.061994967)


def test_scatter_cost_is_a_multivariate_t_density():
    from scipy.stats import multivariate_t

    row, typical = np.array([0.3, -1.2, 2.0]), np.array([1.0, 0.5, 3.0])
    cost = gaussian.scatter_cost(np.outer(row, row), 1.0, typical)
    assert cost == approx(-multivariate_t(shape=np.diag(typical), df=2).logpdf(row))


def test_histogram_is_the_best_of_all_cuts():
    values = np.repeat([0.0, 1, 2, 7, 12], [30, 25, 2, 1, 9])
    cuts, n = np.array([0.5, 1.5, 2.5, 6.5, 7.5, 11.5]), len(values)

    def length(inner):
        counts, edges = np.histogram(values, [-0.5, *inner, 12.5])
        fit = sum(
            h * math.log(h / (w * n)) for h, w in zip(counts, np.diff(edges), strict=True) if h
        )
        return multinomial.regret(len(counts), n) + math.log(math.comb(6, len(inner))) - fit

    best = min((c for size in range(7) for c in itertools.combinations(cuts, size)), key=length)
    found = mdl_histogram(values, 1.0)
    assert found.code_length == approx(length(best))
    assert found.edges.tolist() == list(best)
