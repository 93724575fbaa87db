from itertools import combinations, product

import numpy as np
import pytest

from clusterjury.criteria.bounds import information
from clusterjury.criteria.multinomial import dirichlet_costs
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import kernels, layers
from clusterjury.models.grid.grid import (
    Grid,
    Problem,
    Tradeoff,
    assign,
    best_labels,
    histograms,
    project,
    random_start,
    seen_from,
)
from clusterjury.models.grid.kernels import merge
from clusterjury.models.grid.options import Scale, losses
from tests.naive import grid as naive


def example(sizes, shape, n=120, loss="absolute"):
    rng = np.random.default_rng(0)
    codes = tuple(rng.integers(size, size=n, dtype=np.int32) for size in sizes)
    values = 1.0 + (codes[0] + codes[1]) % 2 * 2 + rng.integers(3, size=n)
    memberships = [
        rng.dirichlet(np.ones(k), size).astype("f4") for size, k in zip(sizes, shape, strict=True)
    ]
    ratings = Ratings(codes, sizes, values)
    return ratings, Problem.of(ratings, Scale.of(values, loss)), memberships


@pytest.mark.parametrize(("sizes", "shape"), [((9, 7), (18, 3)), ((6, 5, 4), (2, 3, 2))])
def test_a_projection_agrees_with_the_papers_steps(sizes, shape):
    _, problem, memberships = example(sizes, shape)
    tallies = naive.tallies(problem.codes, problem.levels, memberships, 5)
    np.testing.assert_allclose(problem.tallies(memberships), tallies, rtol=1e-4)
    scale = problem.scale
    labels = scale.labels("squared")[best_labels(tallies, scale, "squared")]
    prices = {
        Tradeoff("squared", 0.3): 0.3 * (labels[..., None] - scale.levels) ** 2,
        Tradeoff(): -np.log(histograms(tallies, scale)),
    }
    for (tradeoff, costs), (axis, chances) in product(prices.items(), enumerate(memberships)):
        sums = problem.sums(axis, memberships)
        found = assign(sums, axis, tallies, scale, tradeoff, chances.mean(axis=0))
        expected = naive.reassigned(problem.codes, problem.levels, memberships, costs, axis)
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_merge_joins_the_clusters_whose_ratings_cost_least_together():
    rng = np.random.default_rng(0)
    tallies, prior = rng.gamma(0.5, 20, (7, 18, 4)), np.array([0.1, 0.5, 0.4, 1.0])
    chances = np.eye(7, dtype="f4")
    assert merge(seen_from(0, tallies), chances, prior, 6, 6) == 6

    def lost(pair):
        both = tallies[list(pair)]
        return dirichlet_costs(both.sum(axis=0), prior).sum() - dirichlet_costs(both, prior).sum()

    first, second = min(combinations(range(7), 2), key=lost)
    assert (chances[first] == chances[second]).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_products_agree_with_numpys(transposed):
    rng = np.random.default_rng(0)
    left, right, out = (rng.random(shape, "f4") for shape in ((11, 70), (70, 32), (11, 32)))
    expected = out + left @ right
    kernels.add_product(left.T.copy() if transposed else left, right, out, transposed)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


@pytest.mark.parametrize("loss", ["absolute", "squared", "zero_one"])
def test_the_objective_is_the_papers_and_never_rises(loss):
    ratings, problem, _ = example((30, 20), (3, 3), 600, loss)
    solution, objectives = random_start(problem, (3, 3), np.random.default_rng(1)), []
    for _ in range(8):
        solution = project(problem, solution.memberships, Tradeoff(loss, 1.5), 1)
        objectives.append(solution.objective)
    assert (np.diff(objectives) <= 1e-3).all()
    left, right = (q[ids] for q, ids in zip(solution.memberships, ratings.codes, strict=True))
    grid = Grid.of(solution, problem.scale, loss, 1.5)
    each = losses(loss, ratings.values[:, None, None], grid.cell_labels)
    summed = np.einsum("na,nb,nab->", left, right, each)
    shared = sum(len(q) * information(q) for q in solution.memberships)
    assert solution.objective == pytest.approx(1.5 * summed + shared, rel=1e-4)
    assert grid.randomized_loss(ratings) == pytest.approx(summed / 600, rel=1e-4)


def test_a_layers_scores_agree_with_sums_over_ratings():
    rng = np.random.default_rng(0)
    own, other = (rng.integers(size, size=60, dtype=np.int32) for size in (4, 9))
    values, shifts, means = (rng.normal(size=shape).astype("f4") for shape in (60, 9, (32, 32)))
    counts = rng.gamma(1, 9, (32, 32)).astype("f4")
    company = np.log((counts + 1) / (counts + 1).sum(axis=1, keepdims=True))
    partners = rng.dirichlet(np.full(32, 0.2), 9).astype("f4")
    sums, scores, offsets = (
        np.zeros((4, 64), "f4"),
        np.zeros((4, 32), "f4"),
        np.zeros((4, 32), "f4"),
    )
    settings = np.array([1.2, 0.7, 30, 8], "f4")
    layers.moments(own, other, values, shifts, partners, sums)
    layers.score_layer(sums, means, counts, settings, scores, offsets)
    for row in range(4):
        theirs = other[own == row]
        left = values[own == row] - shifts[theirs]
        expected = naive.layer_score(left, partners[theirs], means.T, company.T, *settings)
        np.testing.assert_allclose([scores[row], offsets[row]], expected, atol=1e-3)


def test_tilting_reaches_the_mean_and_changes_only_the_slope():
    rng = np.random.default_rng(0)
    levels, means = np.array([-2.0, -1, 0, 0.1, 6]), rng.uniform(-1.98, 5.9, 200)
    logs = rng.normal(0, 3, (200, 5))
    chances = logs.copy()
    kernels.tilt(chances, levels, means)
    np.testing.assert_allclose(chances @ levels, means, atol=1e-5)
    slopes = np.diff(np.log(chances) - logs) / np.diff(levels)
    assert np.ptp(slopes, axis=1).max() < 1e-6
