import json
import zipfile

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone

import clusterjury as cj
from clusterjury.api import cocluster
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import model as rating_model
from tests.corpora import planted as planted_counts

CENTRES = np.array([[1.2, 4.0, 3.0, 4.8], [4.6, 2.0, 3.0, 4.5], [3.0, 3.2, 1.3, 1.5]])
EVERY_PAIR = np.argwhere(np.ones((90, 60)))


def rated(n=3000, seed=0, step=1.0, noise=0.5):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(EVERY_PAIR)[:n]
    values = rng.normal(CENTRES[pairs[:, 0] % 3, pairs[:, 1] % 4], noise)
    return pairs, np.clip(np.rint(values / step) * step, 1, 5)


def table(pairs, values):
    users = [f"secret{user:02}" for user in pairs[:, 0]]
    return pl.DataFrame({"user": users, "item": pairs[:, 1], "rating": values})


@pytest.fixture(scope="module")
def result():
    return cj.cocluster(table(*rated()), rows="user", columns="item", value="rating", n_jobs=1)


def test_a_planted_grid_is_found(result):
    assert adjusted_rand(result.labels, np.arange(90) % 3) == 1
    assert adjusted_rand(result.column_labels, np.arange(60) % 4) == 1
    means = result.means[np.ix_(result.labels[:3], result.column_labels[:4])]
    np.testing.assert_allclose(means, CENTRES, atol=0.2)
    assert result.guarantee.observed < result.bound < result.guarantee.baseline
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["k_columns"] == 4


@pytest.mark.parametrize("step", [0.5, 1e-6])
@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_any_scale_predicts_down_to_the_noise(loss, step):
    pairs, values = rated(5400, step=step, noise=0.3)
    model = cj.RatingCoClustering(loss=loss).fit(pairs[:3000], 1e6 + 100 * values[:3000])
    errors = (model.predict(pairs[3000:]) - 1e6) / 100 - values[3000:]
    error = np.abs(errors).mean() if loss == "absolute" else np.sqrt(np.mean(errors**2))
    assert error < (0.26 if loss == "absolute" else 0.34)
    assert error < model.bound_ / 100 < 0.5
    assert model.n_clusters_ == (3, 4)
    np.testing.assert_allclose(model.predict_proba(pairs[:50]).sum(axis=1), 1)


def test_classes_without_order_on_three_axes():
    rng = np.random.default_rng(0)
    ids = rng.integers([20, 16, 6], size=(4000, 3))
    classes = np.array([7, 1, 9, 4])[(ids % 2 @ [1, 1, 2]) % 4]
    noisy = np.where(rng.random(4000) < 0.2, rng.permutation(classes), classes)
    model = cj.RatingCoClustering(loss="zero_one").fit(ids, noisy)
    assert model.n_clusters_ == (2, 2, 2)
    np.testing.assert_array_equal(model.predict(ids), classes)
    assert model.bound_ < 0.25 and model.grid_bound_ is None


def test_noise_is_one_cell_and_its_bound_proves_no_gain():
    pairs, values = rated()
    model = cj.RatingCoClustering().fit(pairs, np.random.default_rng(0).permutation(values))
    assert model.n_clusters_ == (1, 1)
    assert "does not prove a gain" in str(model.guarantee_)


def test_noise_in_many_sparse_cells_is_one_cell_too():
    rng = np.random.default_rng(0)
    model = cj.RatingCoClustering().fit(rng.integers(6, size=(2000, 6)), rng.integers(5, size=2000))
    assert model.n_clusters_ == (1,) * 6


def test_a_handful_of_ratings_gets_a_vacuous_bound():
    for n in (3, 4, 12):
        model = cj.RatingCoClustering().fit(*rated(n))
        assert "vacuous" in str(model.guarantee_)
        assert 1 <= model.predict([(0, 0)])[0] <= 5


def test_held_out_ratings_leave_no_trace_in_the_predictor(monkeypatch):
    seen, certify = [], rating_model._certify
    monkeypatch.setattr(
        rating_model,
        "_certify",
        lambda f, held, *rest: seen.append(held) or certify(f, held, *rest),
    )
    pairs, values = rated()
    first = cj.RatingCoClustering().fit(pairs, values)
    held = np.isin(pairs @ [60, 1], (np.column_stack(seen[0].codes) - 1) @ [60, 1])
    second = cj.RatingCoClustering().fit(pairs, np.where(held, 6 - values, values))
    np.testing.assert_array_equal(first.predict_proba(EVERY_PAIR), second.predict_proba(EVERY_PAIR))
    assert first.guarantee_.observed == pytest.approx(
        np.abs(first.predict(pairs) - values)[held].mean()
    )
    assert second.bound_ > 2 * first.bound_


def test_the_shown_grid_has_a_bound_of_its_own(result, tmp_path):
    pairs, values = rated(5400, seed=1)
    error = np.abs(
        result.means[result.labels[pairs[:, 0]], result.column_labels[pairs[:, 1]]] - values
    )
    assert error.mean() < result.grid_bound < 1.3 * error.mean()
    result.save(tmp_path / "m.cj")
    result.report(tmp_path / "r.html")
    for shown in (str(cj.load(tmp_path / "m.cj")), (tmp_path / "r.html").read_text("utf-8")):
        assert f"by the mean of its cell is at most {result.grid_bound:.4g}." in shown
        assert "of predict() on new pairs is at most" in shown and "read off the grid" not in shown
    assert result.to_dict()["grid_guarantee"]["bound"] == result.grid_bound


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_the_grids_bound_holds_even_where_the_grid_fits_noise(loss):
    """Eight clusters a side for a few hundred ratings, which are 1 or 5 by the toss of a coin."""
    failures = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        model = cj.RatingCoClustering(8, loss=loss, beta=5.0, ensemble=False, n_init=1, delta=0.2)
        result = model.fit(rng.integers(30, size=(500, 2)), rng.choice([1, 5], 500)).result_
        guesses = np.nan_to_num(result.means, nan=3)[np.ix_(result.labels, result.column_labels)]
        true = 2 if loss == "absolute" else np.sqrt(4 + np.mean((guesses - 3) ** 2))
        failures += model.grid_bound_ < true
    assert failures <= 8


def test_held_out_ratings_move_no_id_and_the_bound_pays_for_the_means(monkeypatch):
    seen, certify = [], cocluster.certify_means
    monkeypatch.setattr(cocluster, "certify_means", lambda *x: seen.append(x) or certify(*x))
    pairs, values = rated()
    first = cj.RatingCoClustering().fit(pairs, values)
    held = np.isin(pairs @ [60, 1], np.column_stack(seen[0][2].codes) @ [60, 1])
    second = cj.RatingCoClustering().fit(pairs, np.where(held, 6 - values, values))
    np.testing.assert_array_equal(first.result_.confidence, second.result_.confidence)
    np.testing.assert_array_equal(first.column_labels_, second.column_labels_)
    gaps = [x.grid_bound_ - x.result_.grid_guarantee.observed for x in (first, second)]
    assert 0 < 5 * gaps[0] < gaps[1]


def test_an_id_whose_ratings_were_all_held_out_is_placed_but_not_covered():
    pairs, values = rated(noise=0.1)
    once = np.column_stack([90 + 3 * np.arange(40), np.zeros(40, int)])
    model = cj.RatingCoClustering((3, 4)).fit(
        np.vstack([pairs, once]), np.append(values, np.ones(40))
    )
    assert set(model.row_labels_[90:]) == {model.row_labels_[0]}
    late = np.sum(model.result_.model.rows[0] == 0)
    assert f"bar {late} whose ratings were all held out" in str(model.result_)


def test_the_ratings_of_one_pair_are_held_out_together():
    pairs, values = rated(500)
    twice = Ratings(tuple(np.tile(pairs.T.astype(np.int32), 2)), (90, 60), np.tile(values, 2))
    rest, held = twice.in_order().split(100, np.random.default_rng(0))
    assert (len(held), rest.n_cells) == (200, 400)


def tastes():
    """Ratings without sharp clusters, which take the ensemble."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(EVERY_PAIR)
    means = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 60)) * 0.5 + rng.normal(3, 0.5, 60)
    return pairs, means[tuple(pairs.T)] + rng.normal(0, 0.2, len(pairs))


def test_order_workers_batches_and_a_reload_change_nothing(tmp_path):
    data = table(*tastes())
    first = cj.cocluster(data, loss="squared", effort="low", n_jobs=1)
    assert first.model.forecast.ensemble.stages
    cj.cocluster(data.reverse(), loss="squared", effort="low", n_jobs=3).save(tmp_path / "m.cj")
    loaded, asked = cj.load(tmp_path / "m.cj"), data.select("item", "user").cast(pl.String)
    np.testing.assert_array_equal(loaded.predict(asked), first.predict(data))
    np.testing.assert_array_equal(loaded.predict(asked[7:8]), first.predict(data)[7:8])
    np.testing.assert_array_equal(loaded.predict_proba(asked[:3]), first.predict_proba(data)[:3])
    np.testing.assert_array_equal(loaded.axes[0].clusters_of(first.row_ids), first.labels)
    with zipfile.ZipFile(tmp_path / "m.cj") as saved:
        assert not any(b"secret" in saved.read(name) for name in saved.namelist())


def test_new_users_are_placed_without_changing_the_old():
    pairs, values = tastes()
    is_new, is_told = pairs[:, 0] >= 80, pairs[:, 1] < 20
    model = clone(cj.RatingCoClustering(loss="squared")).fit(pairs[~is_new], values[~is_new])
    before = model.predict(pairs)
    after = model.place(pairs[is_new & is_told], values[is_new & is_told]).predict(pairs)
    np.testing.assert_array_equal(before[~is_new], after[~is_new])
    errors = [np.std((guess - values)[is_new & ~is_told]) for guess in (before, after)]
    assert errors[1] < 0.7 * errors[0] < 0.7 * values.std()
    assert len(model.row_labels_) == 90


def test_a_placed_user_joins_the_cluster_of_its_like(result):
    new = {"user": ["new"] * 4, "item": [0, 1, 2, 3], "rating": [5, 2, 3, 4]}
    assert result.place(new).labels[-1] == result.labels[1]
    assert "place()" in str(result.place(new)) and "place()" not in str(result)
    assert result.axes[0].clusters_of(["new"]).tolist() == [-1]


def test_counts_give_a_density_with_both_bounds(tmp_path):
    rng = np.random.default_rng(0)
    rates = np.exp(CENTRES / 2)[np.arange(45)[:, None] % 3, np.arange(40) % 4]
    rates = rates * rng.uniform(0.5, 2, (45, 1)) * (np.arange(45) < 44)[:, None]
    cj.cocluster(sparse.csr_array(rng.poisson(rates))).save(tmp_path / "m.cj")
    result = cj.load(tmp_path / "m.cj")
    assert result.labels[-1] == -1
    assert adjusted_rand(result.labels[:-1], np.arange(44) % 3) == 1
    assert adjusted_rand(result.column_labels, np.arange(40) % 4) == 1
    chances = result.predict_proba(np.argwhere(np.ones(rates.shape)))
    assert chances.sum() == pytest.approx(1)
    loss = -rates.ravel() @ np.log(chances) / rates.sum()
    assert loss < result.bound < min(np.log(rates.size), result.published_bound)


def test_independent_counts_are_one_cell_and_weights_have_no_bound():
    counts = np.random.default_rng(0).poisson(np.outer(np.arange(1, 41), np.arange(1, 31)) / 100)
    assert cj.cocluster(counts).means.shape == (1, 1)
    assert cj.cocluster(sparse.csr_array(counts / 7), 2, 2).guarantee.vacuous


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "usr", "columns": "item"}, "Did you mean 'user'"),
        ({"rows": "user"}, "both rows and columns"),
        ({"rows": "user", "columns": "user"}, "twice"),
        ({"rows": "item", "columns": "rating", "value": "user"}, "must hold numbers"),
        ({"loss": "huber"}, "loss is"),
        ({"beta": 0}, "beta is"),
        ({"delta": 5}, "delta is"),
        ({"kind": "text"}, "kind is"),
        ({"k": [2, 5, 9]}, "gaps"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cj.cocluster(table(*rated(100)), **options)


def test_clusters_that_share_their_medians_are_still_told_apart():
    chances = np.array([[0.55, 0.05], [0.98, 0.45]])[EVERY_PAIR[:, 0] % 2, EVERY_PAIR[:, 1] % 2]
    liked = np.random.default_rng(0).random(len(chances)) < chances
    model = cj.RatingCoClustering().fit(EVERY_PAIR, liked)
    assert adjusted_rand(model.row_labels_, np.arange(90) % 2) == 1


def test_empty_columns_keep_their_places_and_need_no_hash(tmp_path):
    counts, topics = planted_counts(120, n_words=40, strength=0.9)
    wide = sparse.csr_array((counts.data, 5000 * counts.indices, counts.indptr), (120, 200_000))
    cj.cocluster(wide, 4, 4).save(tmp_path / "model.cj")
    model = cj.load(tmp_path / "model.cj")
    assert adjusted_rand(model.labels, topics) == 1
    assert np.flatnonzero(model.column_labels >= 0).tolist() == list(range(0, 200_000, 5000))
    found = model.axes[1].clusters_of(["5000", "1", "200000", "-1", "x"])
    assert found.tolist() == [model.column_labels[5000], -1, -1, -1, -1]
    assert len(model.axes[1].index.digests) == 0


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_few_large_amounts_do_not_decide_the_clusters(decimals):
    rng, kinds = np.random.default_rng(0), np.arange(120) % 3
    chances = np.where(kinds[:, None] == np.arange(45) % 3, 0.5, 0.03)
    buyer, shop = (rng.random(chances.shape) < chances).nonzero()
    paid = np.round(
        1 + rng.lognormal(3, 1.5, 45)[shop] * rng.lognormal(0, 0.5, len(shop)), decimals
    )
    lines = {"buyer": buyer, "shop": shop, "paid": paid}
    result = cj.cocluster(lines, rows="buyer", columns="shop", value="paid")
    assert cj.compare(kinds, result.labels).ari > 0.9
    assert result.counts.sum() == pytest.approx(paid.sum())
