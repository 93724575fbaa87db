"""Columns as people have them: encoded, derived, coded as missing, sets, circles, far rows."""

import pickle
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import OneHotEncoder, normalize

import clusterjury as cj
from clusterjury.api.kinds import prepare
from clusterjury.cli.app import run
from clusterjury.data.roles import Roles
from clusterjury.report.command import cluster_command

N = 400
GROUP = np.arange(N) % 3
ITEMS = np.array(["war", "crime", "comedy", "family", "horror", "space"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, n=N):
    return pd.DataFrame((50 + 5 * rng.normal(size=(n, 3))).round(2), columns=list("abc"))


def blobs(rng):
    return noise(rng) + 40 * np.eye(3)[GROUP]


def read(data, **options):
    return prepare(data, Roles.of(**options))


def used(data, **options):
    return list(read(data, **options).data.schema.names)


def noted(result, text):
    return any(text in note for note in result.notes)


def same_partition(one, other):
    return adjusted_rand_score(one, other) == 1


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x.astype(float).to_numpy(),
        lambda x: ((x - x.mean()) / x.std()).to_numpy(float),
        lambda x: x.sample(frac=1, axis=1, random_state=0),
        lambda x: sparse.csr_array(x.to_numpy(float)),
    ],
)
def test_indicators_give_their_categories(rng, form, drop_first):
    given = noise(rng).assign(region=rng.choice(list("NES"), N), shop=rng.choice(list("uvwxyz"), N))
    encoded = form(pd.get_dummies(given, drop_first=drop_first))
    job = read(encoded)
    found = sorted(job.data.codes.T, key=np.max)
    assert len(found) == 2 and job.data.numbers.shape == (N, 3)
    assert same_partition(found[0], given.region) and same_partition(found[1], given.shop)
    assert np.array_equal(job.reader.encode(encoded).codes, job.data.codes)


def test_indicators_keep_their_names_and_can_be_kept_apart(rng):
    table = pd.get_dummies(blobs(rng).assign(plan=np.array(list("xyz"))[GROUP]))
    result = cj.cluster(table, 3, column_weights={"plan_x": 2})
    assert (
        {row["column"] for row in result.to_dict()["profile"]} == set(table) == {*result.relevance}
    )
    assert noted(result, "count as one category")
    assert "plan_x" in used(table, types=dict.fromkeys(table.columns[3:], "category"))
    unknown = table.head(1).assign(plan_x=False)
    assert np.isnan(result.record.reader.encode(unknown).values(used(table)[3:])).all()


def test_traits_of_different_clusters_are_no_category(rng):
    traits = (rng.random((N, 6)) < 0.7) & (np.arange(6) // 2 == GROUP[:, None])
    assert len(used(traits)) == 6


def test_which_sparse_matrices_are_counts(rng):
    counts = rng.poisson(np.where(np.arange(30) % 3 == GROUP[:, None], 6, 2))
    words = rng.poisson(0.1, (N, 300))
    for matrix in (counts, counts * 0.37, normalize(counts), words, words > 0, normalize(words)):
        assert read(sparse.csr_array(matrix)).kind == "counts"
    answers = OneHotEncoder().fit_transform(rng.integers(8, size=(N, 3)))
    for matrix in (answers, noise(rng), noise(rng) - 50, sparse.hstack([answers, counts[:, :2]])):
        assert read(sparse.csr_array(matrix)).kind == "table"


DERIVED = {
    "band": lambda x: pd.cut(x.a, [0, 45, 50, 55, 99], labels=list("dcab")).astype(str),
    "quartile": lambda x: pd.qcut(x.a, 4, labels=False),
    "flag": lambda x: x.b > 57,
    "within limits": lambda x: x.b.between(45, 55),
    "copy": lambda x: x.a,
    "other unit": lambda x: (32 - 1.8 * x.a).round(),
    "logarithm": lambda x: np.log(x.c),
    "cap": lambda x: x.c.clip(upper=52),
    "sum": lambda x: x.a + x.b,
    "difference": lambda x: x.a - x.b,
    "mean": lambda x: ((x.a + x.b + x.c) / 3).round(1),
    "ratio": lambda x: x.a / x.b,
    "rounded ratio": lambda x: (x.a / x.b).round(2),
    "product": lambda x: x.a * x.b,
    "recoded": lambda x: x.city.map(dict(zip("pqrstu", ITEMS, strict=True))),
    "coarser": lambda x: x.city.isin(["p", "s"]),
    "top box": lambda x: (x.stars >= 4).astype(int),
}


@pytest.mark.parametrize("n", [N, 5000])
@pytest.mark.parametrize("how", DERIVED)
def test_a_derived_column_counts_once(rng, how, n):
    table = noise(rng, n).assign(city=rng.choice(list("pqrstu"), n), stars=rng.integers(1, 6, n))
    wider = table.assign(another=DERIVED[how](table))
    wider.loc[:9, ["a", "b", "c"]] = np.nan
    for given in (wider, wider.iloc[::-1, ::-1]):
        job = read(given)
        assert set(job.data.schema.names) == set(table) and noted(job, "'another' is left out")
    assert job.reader.encode(table).n_rows == n and "another" in job.shown.schema.names
    assert "another" in used(wider, columns=list(wider))


def test_columns_that_only_agree_all_count(rng):
    a, cheap, stars = rng.normal(size=N), rng.random(N) < 0.5, rng.integers(1, 6, N)
    tables = [
        np.c_[a, a + rng.normal(0, 0.02, N), rng.normal(size=N)].round(3),
        np.c_[a, cheap, cheap ^ (rng.random(N) > 0.03), stars, (stars + (rng.random(N) < 0.03))],
        rng.dirichlet([2, 3, 4, 5], N),
        (100 * rng.dirichlet([2, 3, 4], N)).round(1),
        rng.normal(size=(N, 3)) @ rng.normal(size=(3, 20)),
        np.c_[rng.normal(size=(N, 2)) + 20 * GROUP[:, None], GROUP],
        np.tile(GROUP[:, None], 5),
        np.r_[rng.normal(size=(N, 3)), np.full((1, 3), 1e30)],
    ]
    assert [len(used(table)) for table in tables] == [table.shape[1] for table in tables]


def test_one_row_against_a_relation_settles_it_wherever_it_stands(rng):
    for row in (1, 2500, 4999):
        table = noise(rng, 5000).eval("total = a + b")
        table.loc[row, "total"] += 1
        assert "total" in used(table)


def test_a_wide_table_loses_only_copies(rng):
    wide = rng.normal(size=(60, 700))
    wide[:, 650] = 3 - 2 * wide[:, 5]
    assert read(wide).reader.schema.set_aside.keys() == {"x650"}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(30, 70, 90), [-999, 9999]),
        (np.linspace(2e4, 2e5, 90), [-999]),
        (np.arange(18, 80), [-1]),
        (np.arange(1, 6), [98, 99]),
        (np.arange(1, 6), [-9, -1]),
        (np.arange(1, 5), [8, 9]),
        (np.linspace(0, 1, 90, dtype=np.float32), [np.float32(-999.9)]),
        (np.arange(100), [999]),
    ],
)
def test_far_codes_are_missing(rng, values, codes):
    cells = rng.choice(values, N)
    cells[:12] = np.resize(codes, 12)
    table = noise(rng).assign(v=cells)
    job = read(table)
    for found in (job.data, job.reader.encode(table)):
        assert np.flatnonzero(np.isnan(found.values(["v"]))).tolist() == list(range(12))
    assert noted(job, "is read as missing")
    for missing in ([], {"v": []}):
        assert not np.isnan(read(table, missing=missing).data.values(["v"])).any()


@pytest.mark.parametrize(
    "values",
    [
        range(18, 100),
        range(-7, 7),
        [-2, -1, 1, 2],
        [9, 29, 99],
        range(94, 100),
        [0, 1, 2, 3, 4, 5, 8],
    ],
)
def test_near_codes_are_values(rng, values):
    assert not read(noise(rng).assign(v=rng.choice(values, N))).notes


@pytest.mark.parametrize("as_text", [False, True])
def test_far_dates_are_missing(rng, as_text):
    days = np.datetime64("2020-01-01") + rng.integers(900, size=N)
    days[:5], days[5:9] = "1900-01-01", "9999-12-31"
    table = read({"day": days.astype(str) if as_text else days, "a": rng.random(N)}).data
    assert np.isnan(table.values(["day"])).sum() == 9


@pytest.mark.parametrize(
    "written",
    [";".join, ", ".join, " | ".join, lambda x: str(x.tolist()), np.ndarray.tolist, set],
)
def test_cells_of_several_answers(rng, written, tmp_path):
    held = rng.random((N, 6)) < 0.35
    cells = [written(rng.permutation(ITEMS[row])) for row in held]
    table, names = noise(rng).assign(tags=cells), [f"tags ({item})" for item in ITEMS]
    job = read(table)
    assert np.array_equal(job.data.values(names).T, held) and noted(job, "read as sets")
    new = table.head(1).assign(tags=[written(np.array(["WAR", "opera"]))])
    assert job.reader.encode(new).values(names).ravel().tolist() == [1, 0, 0, 0, 0, 0]
    if isinstance(cells[0], str):
        table.to_csv(tmp_path / "t.csv", index=False)
        assert np.array_equal(read(tmp_path / "t.csv").data.codes, job.data.codes)


def test_what_is_not_a_set(rng):
    pairs = rng.integers(6, size=(N, 2))
    table = noise(rng).assign(
        town=[f"{ITEMS[i]}, {'ABCDEF'[j]}" for i, j in pairs],
        price=[f"{i},{j}" for i, j in pairs],
        gene=[f"{'AGT'[i % 3]}|{'AGT'[j % 3]}" for i, j in pairs],
        vector=list(rng.random((N, 3))),
    )
    assert not any(column.source for column in read(table).data.schema.columns)
    assert "town (war)" in used(table, types={"town": "set"})


def test_items_that_point_at_people_are_not_kept(rng):
    mails = [";".join(f"p{i}@example.com" for i in rng.permutation(9)[:2]) for _ in range(N)]
    tags = [";".join(rng.permutation(ITEMS)[:2]) for _ in range(N - 1)] + ["war;Zebulon"]
    saved = pickle.dumps(read(noise(rng).assign(to=mails, tags=tags)).reader)
    assert b"crime" in saved and b"example" not in saved and b"Zebulon" not in saved


@pytest.mark.parametrize("mark", ["Option", 1, True])
def test_a_blank_box_is_not_ticked(rng, mark):
    ticked = rng.random((N, 4)) < [0.3, 0.5, 0.6, 0.95]
    boxes = {f"q{j}": [mark if x else None for x in own] for j, own in enumerate(ticked.T)}
    table = pl.DataFrame(boxes | {"age": rng.integers(18, 80, N), "wave": ["one"] * N})
    job = read(pl.concat([table, table.clear(100)]))
    assert np.array_equal(job.data.codes[:N] == 0, ticked) and not job.data.usable[N:].any()
    assert list(job.reader.schema.set_aside) == ["wave"]
    assert job.reader.encode(table.clear(1).with_columns(age=30)).codes.tolist() == [[1] * 4]


@pytest.mark.parametrize(
    ("cells", "period", "turns"),
    [
        ([0, 6, 18, 24], 24, [0, 0.25, 0.75, 0]),
        (["00:00", "6:00 am", "6:00 PM", "12:00:00"], 24, [0, 0.25, 0.75, 0.5]),
        (["2024-03-01 06:00", "2024-05-09 18:00"], 24, [0.25, 0.75]),
        (["Monday", "Sun", "tue"], 7, [0, 6 / 7, 1 / 7]),
        ([-90.0, 45.0], 360, [0.75, 0.125]),
    ],
)
def test_cyclic_columns_lie_on_a_circle(cells, period, turns):
    table = read({"t": cells * 5}, types={"t": f"cyclic:{period}"}).data
    assert np.allclose(table.numbers @ [1, 1j], np.exp(2j * np.pi * np.array(turns * 5)))
    assert {column.unit_group for column in table.schema.columns} == {"t"}


def test_a_group_around_midnight_averages_midnight(rng):
    side = np.arange(N) % 2
    table = {"hour": rng.normal(23.5 + 12 * side, 1) % 24, "amount": rng.normal(9 * side, 1)}
    result = cj.cluster(table, 2, types={"hour": "cyclic:24"})
    (means,) = (row["values"] for row in result.to_dict()["profile"] if row["column"] == "hour")
    assert same_partition(result.labels, side)
    assert sorted(means) == pytest.approx([11.5, 23.5], abs=0.2)
    assert result.profile_table().filter(column="hour")["value"].to_list() == pytest.approx(means)


@pytest.mark.parametrize(("spread", "n_axes"), [(2, 2), (25, 3)])
def test_places_keep_their_distances_across_the_date_line(rng, spread, n_axes):
    places = np.c_[rng.uniform(-1, 1, N) * spread + 60, rng.uniform(-4, 4, N) * spread % 360 - 180]
    angles = haversine_distances(np.radians(places[:50]))
    expected = 6371 * (angles if n_axes == 2 else 2 * np.sin(angles / 2))
    named = pd.DataFrame(places, columns=["pickupLat", "pickup_lng"])
    for job in (
        read(named),
        read(places, haversine=True),
        read(np.radians(places), haversine=True),
        read(places[:, ::-1], types={1: "latitude", 0: "longitude"}),
    ):
        points = job.data.numbers[:50]
        assert points.shape[1] == n_axes and noted(job, "on the globe")
        assert np.allclose(np.linalg.norm(points[:, None] - points, axis=2), expected, rtol=0.01)
    assert used(named, types={"pickupLat": "number"}) == used(named * 1000) == list(named)


def test_haversine_says_what_it_needs(rng):
    assert cj.cluster(noise(rng), 2, columns=["b", "a"], metric="haversine").k == 2
    with pytest.raises(ValueError, match="Places need two columns"):
        cj.cluster(noise(rng), metric="haversine")
    with pytest.raises(ValueError, match="no latitude"):
        cj.cluster(9 * noise(rng)[["a", "b"]], metric="haversine")


def test_an_edge_list_is_a_graph_and_its_index_no_node(rng, tmp_path):
    side = np.arange(60) % 2
    ends = np.triu(rng.random((60, 60)) < np.where(side[:, None] == side, 0.5, 0.02), 1).nonzero()
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    edges.to_csv(path := tmp_path / "edges.csv")
    assert same_partition(cj.cluster(path).labels, side) and cj.audit(path, side).verdict != "none"
    edges.set_axis(["u", "v"], axis=1).to_csv(path)
    graph = prepare(path, Roles(), "graph").data
    assert graph.n_rows == 60 and graph.outgoing.max() == 1
    leads = noise(rng).assign(source=rng.choice(["web", "ad", "mail"], N), target=GROUP)
    assert read(leads).kind == read(leads[["source", "target"]]).kind == "table"


@pytest.mark.parametrize("outliers", ["assign", "apart"])
def test_wild_rows_are_no_cluster(rng, outliers, tmp_path):
    table = blobs(rng)
    table.iloc[:4] += np.outer([2000, 2010, 2020, -3000], np.ones(3))
    result = cj.cluster(table, outliers=outliers)
    assert result.k == 3 and same_partition(result.labels[4:], GROUP[4:])
    assert ((result.labels < 0) == (np.arange(N) < 4 * (outliers == "apart"))).all()
    assert noted(result, "(1, 2, 3, 4, counting from 1)") and not noted(result, "no usable")
    result.save(tmp_path / "m.cj")
    assert np.array_equal(cj.load(tmp_path / "m.cj").predict(table), result.labels)
    result.report(tmp_path / "report.html")
    assert len(read(table, outliers="keep").kept) == N


def test_new_rows_far_from_a_tame_fit(rng):
    result = cj.cluster(table := blobs(rng), 3, outliers="apart")
    assert (result.labels >= 0).all() and result.predict(table.head(1) * 50).tolist() == [-1]
    assert not result.drift(table * 50).resembles


def test_small_clusters_and_long_tails_are_no_outliers(rng):
    small = rng.normal(size=(1000, 3)) + 40 * (np.arange(1000) < 15)[:, None]
    tails = rng.lognormal(0, 1.5, (1000, 3))
    for table in (small, tails, tails * (rng.random((1000, 3)) < 0.03)):
        assert len(read(table).counted) == len(read(table).kept)
    small[3:15] -= 40
    assert len(read(small).kept) == 997
    assert len(read(small, frequencies=np.where(np.arange(1000) < 3, 5, 1)).kept) == 1000


def test_outliers_do_not_depend_on_the_order_of_many_rows(rng):
    table = rng.normal(size=(30_000, 3))
    table[:3, 0] += 60
    for order in (np.arange(30_000), rng.permutation(30_000)):
        assert sorted(order[read(table[order]).far]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("log", np.log),
        ("rank", lambda x: (x.rank() - 0.5) / N),
        (
            "winsorize",
            lambda x: x.clip(*x.quantile([0.01, 0.99], interpolation="lower").values, axis=1),
        ),
        ("row_centre", lambda x: x.sub(x.mean(axis=1), axis=0)),
        ("row_share", lambda x: x.div(x.sum(axis=1), axis=0)),
        ("none", lambda x: x),
    ],
)
def test_transforms_are_frozen(rng, transform, expected):
    job = read(table := noise(rng), transform=transform)
    assert np.allclose(job.data.numbers, expected(table), atol=0.01 * (transform == "rank"))
    assert np.array_equal(job.reader.encode(table.head(2)).numbers, job.data.numbers[:2])
    assert len({column.unit_group for column in job.data.schema.columns} - {""}) == 3
    assert np.array_equal(job.shown.numbers, table)


def test_transforms_of_scales_and_zeros(rng):
    items = pd.DataFrame(rng.integers(1, [6, 6, 5], (N, 3)), columns=list("pqr"))
    table = items.assign(spend=rng.integers(900, size=N) * (rng.random(N) < 0.7))
    assert np.array_equal(read(table, transform="top2").data.codes, items >= 4)
    centred = read(table, transform="row_centre").data.numbers
    assert np.allclose(centred[:, :3].sum(axis=1), 0) and np.array_equal(centred[:, 3], table.spend)
    logged = read(table, transform={"spend": "log"}).data.numbers[:, 0]
    assert np.allclose(logged, np.log1p(table.spend))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "sqrt"}, "choose log"),
        ({"transform": {"d": "log"}}, "transform names 'd'"),
        ({"transform": {"word": "log"}}, "'word' is words"),
        ({"transform": {"a": "row_share"}}, "several columns"),
        ({"transform": "top2"}, "suits no column"),
        ({"outliers": "drop"}, "choose assign"),
        ({"types": {"a": "cyclic:0"}}, "cyclic:24"),
        ({"types": {"word": "cyclic:7"}}, "holds numbers"),
        ({"transform": "log", "text": "word"}, "apply to tables"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(ValueError, match=message):
        cj.cluster(noise(rng).assign(word=rng.choice(ITEMS, N)), **options)


def test_every_door_takes_the_options(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, options = np.exp(blobs(rng) / 10), {"transform": "log", "outliers": "apart"}
    table.iloc[0] = 1e60
    table.to_csv("t.csv", index=False)
    result = cj.cluster("t.csv", **options)
    assert same_partition(result.labels, np.r_[-1, GROUP[1:]])
    assert {row["column"]: row["overall"] for row in result.to_dict()["profile"]} == pytest.approx(
        table[1:].mean().to_dict()
    )
    command = shlex.split(cluster_command(result.record, "t.csv"))[1:]
    assert run(command) == 0
    found = [
        pl.read_csv("out/labels.csv")["cluster"],
        cj.survey(table, 3, bootstrap=0, **options).labels,
    ]
    for kind in (cj.AutoCluster, cj.Mixture, cj.NMLClustering):
        model = clone(kind(3, **options)).fit(table)
        assert not hasattr(model, "transform")
        found += [model.labels_, model.predict(table)]
    for labels in found:
        assert same_partition(labels, result.labels) and labels[0] == -1
    assert cj.audit(table, GROUP, **options).verdict == "separated"
