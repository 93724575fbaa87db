import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal, norm

from clusterjury.criteria.gaussian import mean_cost
from clusterjury.data.table import Table
from clusterjury.models.copula import UNBOUNDED, filter_columns
from clusterjury.models.mixture import em, moves
from clusterjury.models.mixture.design import design_of
from clusterjury.models.mixture.em import COVARIANCES, Form, estimate, posterior, run, statistics_of
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.models.mixture.maximization import NO_PRIOR, SHIFTED, Prior
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.scoring import component_costs
from clusterjury.models.nml import move_singly
from tests.naive import mixture as naive
from tests.tables import answers, mixed, table_of


def designed(frame, **roles):
    table = table_of(frame, **roles)
    return table, design_of(table, plain_encoding(table))


def started(design, covariance, k, prior):
    form = Form.free(design.layout, covariance, prior)
    return form, moves.fresh_start(design, form, k, np.random.default_rng(0))


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("k", [3, 19])
def test_e_step_matches_the_definition(covariance, k):
    rng = np.random.default_rng(1)
    table, design = designed(mixed(rows=101, gaps=0.2)[0], frequencies=rng.integers(1, 4, 101))
    fit = run(design, *started(design, covariance, k, Prior()), max_steps=2)
    model, numbers = MixtureModel.of(design.layout, fit), design.numbers.astype(float)
    joint = naive.log_joint(model, table.codes, numbers)
    chances = softmax(joint, axis=1)
    assert posterior(design, fit)[0] == approx(chances, abs=1e-4)
    assert model.proba(table) == approx(chances, abs=1e-4)
    assert fit.log_likelihood == approx(design.weights @ logsumexp(joint, axis=1), rel=1e-5)
    shares = chances * design.weights[:, None]
    assert fit.sizes == approx(shares.sum(axis=0), abs=1e-3)
    assert fit.statistics[2] == approx(shares[table.codes[:, 0] == 0].sum(axis=0), abs=1e-3)
    products = design.layout.gaussian(fit.statistics)[2][:, 0]
    if fit.form.full:
        each = [naive.expected_products(model.means[0], model.covariances[0], r) for r in numbers]
        expected = np.tensordot(shares[:, 0], each, 1)
        assert products[design.layout.triangle] == approx(expected, abs=2e-3)
    else:
        assert products == approx(shares[:, 0] @ np.nan_to_num(numbers) ** 2, abs=1e-3)
        assert fit.entropy == approx(-(shares * log_softmax(joint, axis=1)).sum(), abs=1e-2)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_likelihood_never_falls(covariance):
    design = designed(mixed(gaps=0.1)[0])[1]
    form, fit = started(design, covariance, 4, NO_PRIOR)
    history = [(fit := run(design, form, fit, max_steps=1)).log_likelihood for _ in range(30)]
    assert np.diff(history).min() > -1e-3
    assert history[-1] > history[0]


def test_momentum_reaches_the_maximum_in_far_fewer_steps():
    rng = np.random.default_rng(0)
    design = designed(answers(rng, rng.integers(3, size=2000), 6, 0.5))[1]
    form, plain = started(design, "diagonal", 4, NO_PRIOR)
    quick = run(design, form, plain, 1e-3, 5000)
    for _ in range(2 * quick.iterations):
        plain = run(design, form, plain, max_steps=1)
    assert quick.converged
    assert quick.log_likelihood > plain.log_likelihood + 0.01


def test_blocks_of_rows_climb_as_one_block_does(monkeypatch):
    design = designed(mixed(rows=700, gaps=0.1)[0])[1]
    form, start = started(design, "full", 3, Prior())
    whole = run(design, form, start, 0.0, 8)
    monkeypatch.setattr(em, "BLOCK", 300)
    assert run(design, form, start, 0.0, 8).statistics == approx(whole.statistics, abs=0.05)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_partitions_sums_and_costs_match_the_definition(covariance):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(90, 19)) @ rng.normal(size=(19, 19))
    labels, weights = rng.integers(2, size=90), rng.integers(1, 4, 90)
    design = designed(numbers, frequencies=weights)[1]
    layout, full = design.layout, covariance == "full"
    statistics = statistics_of(design, Form.free(layout, covariance), labels, 2)
    typical, expected = rng.uniform(0.5, 2, 19), []
    for label in range(2):
        rows = design.numbers.astype(float).repeat(weights * (labels == label), axis=0)
        n, scatter = len(rows), np.cov(rows.T, bias=True) * len(rows)
        blocks = [np.arange(19)] if full else np.arange(19)[:, None]
        spread = sum(naive.scatter_cost(scatter[np.ix_(b, b)], n - 1, typical[b]) for b in blocks)
        expected.append(spread + mean_cost(n, rows.mean(axis=0), typical).sum() - n * np.log(n))
    assert component_costs(layout, statistics, full, typical) == approx(expected, rel=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_columns_are_standardized_by_their_weighted_median(weighted):
    rng = np.random.default_rng(0)
    numbers = np.c_[rng.lognormal(size=(300, 3)), rng.normal(size=(300, 2)).round(1)]
    numbers[rng.random(numbers.shape) < 0.2] = np.nan
    weights = rng.integers(4, size=300) if weighted else np.ones(300)
    measures = plain_encoding(Table.of_numbers(numbers).reweighted(weights)).measures
    expected = [approx(naive.standard(column, weights)) for column in numbers.T]
    assert [(each.centre, each.scale) for each in measures] == expected
    assert [each.step * each.scale for each in measures[3:]] == approx([0.1, 0.1])


@pytest.mark.parametrize("usual", [0.0, np.nan])
def test_a_rare_columns_scale_does_not_rest_on_a_sample_that_misses_it(usual):
    numbers = np.full((300_000, 1), usual)
    numbers[[1, 2], 0] = [3e6, -3e6]
    (measure,) = plain_encoding(Table.of_numbers(numbers)).measures
    assert measure.scale == approx(naive.standard(numbers[:, 0], np.ones(300_000))[1])


def test_ordered_model_reaches_its_maximum():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=600)
    cells = np.digitize(classes + rng.normal(size=600), [0, 0.7, 1.5, 2.5])
    design = designed(cells[:, None])[1]
    form = Form("diagonal", np.array([SHIFTED]), NO_PRIOR)
    statistics = statistics_of(design, form, classes, 3)
    counts = statistics[2:7]

    def cost(free):
        return -(counts * log_softmax(free[:5, None] + np.outer(range(5), free[5:]), 0)).sum()

    reached = -(counts * estimate(design.layout, form, statistics)[2:7]).sum()
    assert reached == approx(minimize(cost, np.zeros(8)).fun, abs=0.05)


@pytest.mark.parametrize("weight", [1, 2])
def test_single_moves_end_where_no_move_helps(weight):
    rng = np.random.default_rng(0)
    frame = answers(rng, rng.integers(3, size=40), 5, 0.6)
    design, rows = designed(frame, frequencies=np.full(40, weight))[1], frame.rows()
    labels = move_singly(design, Form.free(design.layout, "diagonal"), np.arange(40) % 3, rng)
    reached = naive.complete_log_likelihood(rows, labels.tolist())
    for row, target in np.ndindex(40, 3):
        moved = np.where(np.arange(40) == row, target, labels).tolist()
        assert naive.complete_log_likelihood(rows, moved) <= reached + 1e-9


def test_trait_filter_is_exact_for_numbers_and_one_interval():
    rng = np.random.default_rng(0)
    loadings = rng.uniform(-0.6, 0.6, (4, 2))
    correlation = loadings @ loadings.T
    np.fill_diagonal(correlation, 1)
    z = rng.normal(size=(3, 16))
    lows = np.vstack([z, np.full(16, 0.3)]).astype(np.float32)
    highs = np.vstack([z, np.full(16, UNBOUNDED)]).astype(np.float32)
    out = np.zeros(4)
    filter_columns(lows, highs, np.ones(16, np.float32), loadings, 3, out)
    joint = multivariate_normal(cov=correlation[:3, :3]).logpdf(z.T).sum() - norm.logpdf(z).sum()
    slopes = np.linalg.solve(correlation[:3, :3], correlation[3, :3])
    tail = norm.logsf(0.3, slopes @ z, np.sqrt(1 - slopes @ correlation[3, :3])).sum()
    assert [out[:3].sum(), out[3]] == approx([joint, tail], abs=1e-3)
