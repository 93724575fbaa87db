import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

import clusterjury as cj
from benchmarks import drawn_shapes, structureless
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from clusterjury.selection.methods import FITTERS as METHODS
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table


def search(points, k=None, weights=None, **options):
    """The selection and its headline's labels, after checking what every selection promises."""
    table = points if isinstance(points, Table) else Table.of_numbers(np.asarray(points, float))
    rows, _ = (table if weights is None else table.reweighted(weights)).distinct()
    selection = select_table(rows, Request.of(k, **options)).with_all_levels()
    ks = [level.k for level in selection.levels]
    assert ks == sorted(set(ks))
    assert len(ks) <= 12
    assert [each.k for each in selection.candidates if each.chosen] == [selection.k]
    labels = {level.k: level.proba(table).argmax(axis=1) for level in selection.levels}
    assert all(len(np.unique(each)) == k for k, each in labels.items())
    return selection, labels[selection.k]


def blobs(count=3, rows=300, columns=3, distance=8.0, seed=0):
    labels = np.arange(rows) % count
    noise = np.random.default_rng(seed).normal(size=(rows, columns))
    return noise + distance / np.sqrt(2) * np.eye(columns)[labels], labels


def moons(rows=600):
    return drawn_shapes.moons(np.random.default_rng(3), rows)


@pytest.mark.parametrize("shape", drawn_shapes.SHAPES)
def test_shapes_are_found(shape):
    points, truth = shape(np.random.default_rng(0), 1200)
    selection, labels = search(points)
    assert selection.verdict != "none"
    assert adjusted_rand(truth[truth > 0], labels[truth > 0]) > 0.9


def test_single_populations_get_none_and_plain_segments():
    found = [
        search(kind(np.random.default_rng(columns), 400, columns))[0]
        for kind in structureless.NUMERIC
        for columns in (1, 2, 6, 40)
    ]
    plain = [each for each in found if each.verdict == "none"]
    # The verdict is wrong for about one single population in twenty.
    assert len(plain) >= len(found) - 2
    assert {(each.k, each.levels[1].k) for each in plain} == {(1, 2)}


@pytest.mark.parametrize(("distance", "verdict"), [(3.7, "overlapping"), (8, "separated")])
def test_the_verdict_tells_a_dip_from_a_gap(distance, verdict):
    selection, _ = search(blobs(2, 600, 2, distance)[0])
    assert (selection.k, selection.verdict) == (2, verdict)


def test_confidence_is_calibrated_where_gaussians_overlap():
    points, truth = blobs(2, 3000, 2, 3.2)
    selection, labels = search(points)
    chances = selection.levels[1].proba(Table.of_numbers(points))
    right = max(np.mean(labels == truth), np.mean(labels != truth))
    assert chances.max(axis=1).mean() == pytest.approx(right, abs=0.02)


@pytest.mark.parametrize("points", [moons()[0], blobs(distance=4.5)[0].round(1)])
def test_units_offsets_column_order_and_workers_change_nothing(points):
    labels = search(points, scale="columns")[1]
    units = np.geomspace(1e-6, 1e6, points.shape[1])
    with running(2):
        changed = search(((points + 100) * units)[:, ::-1], scale="columns")[1]
    assert adjusted_rand(labels, changed) == 1
    assert adjusted_rand(labels, search(points * units)[1]) == 1


def test_auto_keeps_the_shape_of_coordinates_in_one_unit():
    rng, truth = np.random.default_rng(0), np.arange(1600) % 10
    angles, radii = rng.uniform(0, 2 * np.pi, 1600), 1 + truth % 2 + rng.normal(0, 0.04, 1600)
    points = np.c_[radii * np.cos(angles) + 5 * (truth // 2), radii * np.sin(angles)]
    selection, labels = search(points)
    assert adjusted_rand(truth, labels) > 0.9
    assert 'scale="shared"' in selection.notes[0]


def test_stripes_are_found_along_the_one_column_that_shows_them():
    truth = np.arange(1500) % 8
    points = np.random.default_rng(0).random((1500, 2)) + np.outer(truth, [1.3, 0])
    assert adjusted_rand(truth, search(points)[1]) > 0.95


@pytest.mark.parametrize("columns", [6, 100])
def test_noise_columns_do_not_drown_shapes(columns):
    points, truth = moons()
    noise = np.random.default_rng(0).lognormal(size=(len(points), columns))
    selection, labels = search(np.c_[noise, points], max_k=2)
    assert selection.verdict != "none" and adjusted_rand(truth, labels) > 0.95
    assert "no part in it: x0, x1" in selection.notes[1]


def test_wide_data_is_reduced():
    rng, truth = np.random.default_rng(0), np.arange(90) % 3
    selection, labels = search(rng.normal(size=(90, 900)) + 0.5 * rng.normal(size=(3, 900))[truth])
    assert adjusted_rand(truth, labels) == 1
    assert "principal axes" in selection.notes[-1]


@pytest.mark.parametrize("method", [None, "kmeans", "average"])
def test_gaps_neither_make_nor_hide_clusters(method):
    points, truth = blobs(3, 450, 3)
    points = np.tile(points, 3) + np.random.default_rng(1).normal(size=(450, 9))
    points[np.random.default_rng(2).random(points.shape) < 0.15] = np.nan
    assert adjusted_rand(truth, search(points, method=method)[1]) > 0.93


def test_repeated_rows_make_no_clusters_but_repeated_spots_are_clusters():
    assert search(np.repeat(blobs(1, 150)[0], 20, axis=0))[0].k == 1
    assert search(np.repeat([[0, 1], [4, 7], [9, 3]], 40, axis=0))[0].k == 3


def test_rows_in_a_repeating_order_lose_no_cluster():
    points, truth = blobs(3, 9000)
    assert adjusted_rand(truth, search(points)[1]) > 0.99


def test_a_long_shallow_valley_is_found():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 2
    along = rng.uniform(-2, 2, 3000)
    selection, labels = search(np.c_[along, np.sin(along) + truth + rng.normal(0, 0.24, 3000)])
    assert selection.verdict == "overlapping"
    assert adjusted_rand(truth, labels) > 0.85


def test_confidence_falls_in_a_shallow_valley():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 2
    points = rng.laplace(size=(3000, 2)) + np.outer(truth, [4, 4])
    selection, labels = search(points)
    level = next(level for level in selection.levels if level.k == 2)
    right = max(np.mean(labels == truth), np.mean(labels != truth))
    assert level.method != "mixture"
    assert level.proba(Table.of_numbers(points)).max(1).mean() == pytest.approx(right, abs=0.025)


def test_weights_decide_what_is_a_cluster():
    points = np.random.default_rng(0).random((3000, 2))
    assert search(points, weights=np.where(abs(points[:, 0] - 0.5) < 0.1, 0.01, 1.2))[0].k == 2


@pytest.mark.parametrize("column", [0, 1])
def test_column_weights_choose_the_columns_that_divide(column):
    corners = np.random.default_rng(0).integers(2, size=(400, 2))
    points = blobs(1, 400, 2)[0] + 9 * corners
    for k, weights in [(2, {f"x{column}": 4}), (None, {f"x{1 - column}": 0})]:
        assert adjusted_rand(corners[:, column], search(points, k, column_weights=weights)[1]) == 1


@pytest.mark.parametrize("points", [blobs()[0], moons()[0], blobs(1)[0]])
@pytest.mark.parametrize("k", [1, 2, 5, 40])
def test_a_given_k_is_the_headline(points, k):
    assert search(points, k)[0].k == k


def test_a_range_and_max_k_give_the_nearest_k():
    points = blobs(5, 400, 5)[0]
    assert [search(points, k)[0].k for k in [(2, 9), (2, 3), (7, 9)]] == [5, 3, 7]
    assert search(points, max_k=4)[0].levels[-1].k == 4


@pytest.mark.parametrize(("k", "method"), [(None, None), (3, None), (3, "single"), (4, "kmeans")])
def test_no_cluster_is_under_min_size(k, method):
    points = np.vstack([blobs()[0], blobs(1, 20)[0] - 30])
    selection, labels = search(points, k, min_size=30, method=method)
    assert selection.k == (k or 3)
    assert np.bincount(labels).min() >= 30


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [None, 3])
def test_every_method_finds_plain_blobs_and_refits_them(method, k):
    points, truth = blobs(distance=12)
    selection, labels = search(points, k, method=method)
    level = next(level for level in selection.levels if level.k == 3)
    assert level.method == method
    assert adjusted_rand(truth, labels) == 1
    assert adjusted_rand(truth, level.refit(np.arange(300) % 2.0, 1)) > 0.95


@pytest.mark.parametrize("method", [None, *METHODS])
@pytest.mark.parametrize(("rows", "k"), [(2, 2), (5, 3), (14, 14)])
def test_every_method_copes_with_very_few_rows(method, rows, k):
    assert search(blobs(1, rows)[0], k, method=method)[0].k == k


def test_a_refit_starts_cold():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    selection, labels = search(np.c_[np.cos(angles), np.sin(angles)], 2)
    halves = np.random.default_rng(0).integers(2, size=(6, 300)) * 1.0
    refits = [selection.levels[1].refit(half, seed) for seed, half in enumerate(halves)]
    assert np.mean([adjusted_rand(labels, each) for each in refits]) < 0.7


@pytest.mark.parametrize("metric", ["cosine", "correlation", "manhattan"])
@pytest.mark.parametrize("method", [None, "average"])
def test_metrics(metric, method):
    points, truth = blobs(3, 300, 6, 14)
    if metric != "manhattan":
        points *= np.random.default_rng(0).lognormal(0, 2, (300, 1))
    assert adjusted_rand(truth, search(points, metric=metric, method=method)[1]) == 1


def test_a_named_method_takes_categories():
    truth = np.arange(200) % 2
    frame = pl.DataFrame({name: np.array(["p", "q"])[truth] for name in "abc"})
    frame = frame.with_columns(x=blobs(1, 200)[0][:, 0])
    table = load_table(open_source(frame), Roles.of()).table
    assert adjusted_rand(truth, search(table, 2, method="ward")[1]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "choose kmeans"),
        ({"metric": "magic"}, "choose euclidean"),
        ({"metric": "precomputed"}, "distances"),
        ({"method": "ward", "metric": "manhattan"}, "works with means"),
        ({"column_weights": dict.fromkeys(["x0", "x1", "x2"], 0)}, "every column zero"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        search(blobs()[0], **options)


def test_high_effort_lists_the_classic_tests():
    opinions = {
        each.method: each.k for each in search(blobs(2, 100)[0], effort="high")[0].candidates
    }
    assert [opinions[name] for name in ("gap statistic", "SigClust", "dip test")] == [2, 2, 2]


@pytest.mark.parametrize("wild", [1e6, 1e200])
def test_one_wild_value_hides_nothing(wild):
    points, truth = blobs()
    points[0, 0] = wild
    assert adjusted_rand(truth[1:], search(points)[1][1:]) == 1


def test_faint_gaussians_around_each_other_are_groups():
    points, truth = blobs(5, 2500, 8, 3.0)
    selection, labels = search(points)
    assert (selection.k, selection.verdict) == (5, "overlapping")
    assert adjusted_rand(truth, labels) > 0.5


def test_gaussians_that_tile_a_sheet_are_not():
    rng = np.random.default_rng(0)
    across, along = rng.uniform(-1, 1, (2, 2000))
    sheet = np.c_[across, along, across * along, along**2 / 2] + rng.normal(0, 0.2, (2000, 4))
    assert search(sheet)[0].verdict == "none"


def test_refits_of_long_parallel_groups_do_not_cut_across_them():
    rng, truth = np.random.default_rng(0), np.arange(320) % 4
    points = rng.normal(size=(320, 2)) * [1, 0.06] + np.outer(truth, [0, 0.5])
    result = cj.cluster(points @ np.array([[1, 1], [-1, 1]]))
    assert result.k == 4
    assert result.stability.min() > 0.85


def test_sparse_spiral_arms_are_followed_across_their_gaps():
    draws = [drawn_shapes.spirals(np.random.default_rng(seed), 300) for seed in range(6)]
    assert np.mean([adjusted_rand(truth, search(points)[1]) for points, truth in draws]) > 0.7


@pytest.mark.parametrize("columns", [4, 30])
def test_ward_matches_scipy(columns):
    points = blobs(1, 400, columns)[0]
    expected = fcluster(linkage(points, "ward"), 6, "maxclust")
    assert adjusted_rand(expected, search(points, 6, method="ward", scale="shared")[1]) > 0.99


@pytest.mark.parametrize("unit", [1e-310, 1e-300, 1e90])
@pytest.mark.parametrize("method", [None, "kmeans"])
def test_extreme_units_hide_nothing_and_raise_no_warning(unit, method):
    points, truth = blobs()
    assert adjusted_rand(truth, cj.cluster(points * unit, method=method).labels) == 1


def test_many_faint_groups_are_not_taken_for_tiles():
    rng, truth = np.random.default_rng(0), np.arange(2400) % 24
    selection, labels = search(rng.normal(size=(2400, 20)) + 0.9 * rng.normal(size=(24, 20))[truth])
    assert selection.k >= 22
    assert adjusted_rand(truth, labels) > 0.75


def test_boxes_and_skewed_groups_among_others_are_not_cut_into_huddles():
    for _, points, truth in list(drawn_shapes.draws([drawn_shapes.lopsided], 9, 1001))[2::3]:
        assert search(points)[0].k == truth.max()


@pytest.mark.parametrize("limit", [{"max_k": 2}, {"k": (1, 2)}])
def test_a_limit_on_k_does_not_turn_plain_groups_into_none(limit):
    result = cj.cluster(blobs(4, 240, 4, 14)[0], **limit)
    assert (result.k, result.verdict) == (2, "separated")
