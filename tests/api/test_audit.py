import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import clusterjury as cj
from benchmarks import planted_labels
from clusterjury.cli.app import run
from clusterjury.models.kmeans.fit import KMeansRefit

TRUTH = np.arange(300) % 3
POINTS = 10 * np.eye(3)[TRUTH, :2] + np.random.default_rng(0).normal(size=(300, 2))


def test_planted_labels_rank_first():
    spoilt = planted_labels.spoilt(np.random.default_rng(0), POINTS, TRUTH)
    dealt = np.random.default_rng(1).permutation(TRUTH)
    found = cj.audit(POINTS, {**spoilt, 3: TRUTH, "dealt": dealt, "one": 0 * TRUTH})
    assert found.ranking[0] == 3 and found.ranking[-1] == "dealt"
    assert found.verdict == "separated" and found.stability.min() > 0.95
    assert found["dealt"].verdict == found["one"].verdict == "none"
    assert np.isnan(found["one"].stability).all()
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["ranking"][0] == "3"


def test_rings_rank_above_their_halves_and_their_union():
    rng, ring = np.random.default_rng(0), np.arange(600) % 2
    angles, radii = rng.uniform(0, 2 * np.pi, 600), 1 + ring + rng.normal(0, 0.06, 600)
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    found = cj.audit(
        points, {**planted_labels.spoilt(rng, points, ring), "rings": ring}, effort="low"
    )
    assert (found.ranking[0], found.verdict) == ("rings", "separated")
    assert found["cut"].verdict == "overlapping" and found.stability.min() > 0.95


def test_kmeans_labels_on_noise_get_none():
    noise = np.random.default_rng(0).normal(size=(400, 3))
    assert cj.audit(noise, KMeansRefit(noise, 3)(np.ones(400), 0)).verdict == "none"


def test_bare_labels_name_their_surrogate_and_claim_no_bound():
    found = cj.audit(POINTS, TRUTH)
    assert found.bound is None and found["labels"].recovery == 1
    assert found.evidence.surrogate in str(found)


@pytest.mark.parametrize(
    "clusterer",
    [
        KMeans(3, n_init=1),
        AgglomerativeClustering(3),
        DBSCAN(2.0),
        lambda rows: KMeans(3, n_init=3, random_state=0).fit_predict(rows),
    ],
)
def test_a_clusterer_is_refitted_and_earns_a_bound(clusterer):
    found = cj.audit(POINTS, TRUTH, clusterer, effort="low")
    assert found.evidence.surrogate is None and found.stability.min() > 0.95
    assert found["labels"].certificate.gain.bound > 1


def test_a_clusterer_of_distances_gets_square_samples():
    linkage = AgglomerativeClustering(3, metric="precomputed", linkage="average")
    some = POINTS[:60]
    assert (
        cj.audit(
            cdist(some, some), TRUTH[:60], linkage, kind="distances", effort="low"
        ).stability.min()
        == 1
    )


def test_a_pipeline_reads_the_users_frame():
    frame = pd.DataFrame({"kind": np.array(["a", "b", "c"])[TRUTH], "x": POINTS[:, 0], "y": TRUTH})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]))
    found = cj.audit(frame, "y", make_pipeline(encoder, KMeans(3)), effort="low")
    assert found["y"].recovery == 1 and found.stability.min() == 1


def test_labels_of_any_type_with_noise():
    names = np.array(["pear", "apple", "fig"], object)[TRUTH]
    names[:30] = [None, np.nan, -1] * 10
    finding = cj.audit(POINTS, names)["labels"]
    assert finding.clusters == ("apple", "fig", "pear") and finding.noise == pytest.approx(0.1)
    assert finding.stability.min() > 0.95 and np.isnan(finding.evidence.stability.rows[:30]).all()
    assert (
        "Clusters apple, fig and pear are stable: each came back in 10 of 10"
        in finding.sentences[2]
    )
    assert cj.audit(POINTS, np.full(300, -1)).verdict == "none"
    assert cj.audit(POINTS[:9], TRUTH[:9]).verdict == "too_little_data"


def test_a_stray_label_does_not_unsettle_the_rest():
    stability = cj.audit(POINTS, np.r_[7, TRUTH[1:]], effort="low").stability
    assert stability[:3].min() > 0.95 > 0.1 > stability[3]


def test_copies_of_a_row_may_carry_different_labels():
    rng = np.random.default_rng(0)
    group = rng.random(800) < 0.5
    frame = pl.DataFrame({f"q{i}": group ^ (rng.random(800) < 0.15) for i in range(6)})
    finding = cj.audit(frame, group)["labels"]
    assert finding.sizes.tolist() == [np.sum(~group), np.sum(group)]
    assert finding.verdict != "none" and finding.structures.best == "clusters"


def test_overlapping_latent_classes_rank_above_their_merge():
    rng = np.random.default_rng(0)
    group = rng.random(2000) < 0.5
    frame = pl.DataFrame({f"q{i}": group ^ (rng.random(2000) < 0.27) for i in range(6)})
    cut = group + 2 * (group & (rng.random(2000) < 0.5))
    found = cj.audit(frame, {"one": 0 * group, "cut": cut, "true": group}, effort="low")
    assert found.ranking[0] == "true"


def test_counts_are_audited():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(60, 0.2), 3)
    counts = sparse.csr_array(np.array([rng.multinomial(30, topics[t]) for t in TRUTH]))
    found = cj.audit(counts, {"dealt": rng.permutation(TRUTH), "true": TRUTH})
    assert found.ranking == ["true", "dealt"] and found.stability.min() > 0.95
    assert found.evidence.held_out.gain > 10 > 0.5 > found["dealt"].evidence.held_out.gain
    assert cj.audit(counts, TRUTH, KMeans(3), effort="low").stability.min() > 0.9


@pytest.mark.parametrize(
    ("labels", "clusterer", "message"),
    [
        (TRUTH[1:], None, "299 labels for 300 rows"),
        ("x9", None, "no column and no file"),
        (POINTS, None, "one label for each row"),
        ({}, None, "empty"),
        (TRUTH, KMeans, "give an estimator"),
        (TRUTH, KMeans(400), "KMeans failed on a sample"),
        ({"a": TRUTH, "b": TRUTH}, KMeans(3), "as a dict"),
    ],
)
def test_bad_input_names_its_cause(labels, clusterer, message):
    with pytest.raises(ValueError, match=message):
        cj.audit(POINTS, labels, clusterer)


def test_command_reads_columns_and_files(tmp_path, capsys):
    frame = pl.DataFrame(POINTS, ["x", "y"]).with_columns(
        name=pl.Series([f"row {i}" for i in range(300)]), mine=np.minimum(TRUTH, 1)
    )
    frame.write_csv(tmp_path / "data.csv")
    frame.select("name", cluster=TRUTH).sample(300, shuffle=True, seed=0).write_csv(
        tmp_path / "a.csv"
    )
    (tmp_path / "b.txt").write_text("".join(f"{'xyz'[label]}\n" for label in TRUTH))
    given = ["mine", tmp_path / "a.csv", tmp_path / "b.txt"]
    words = [word for each in given for word in ("--labels", each)]
    assert run(["audit", tmp_path / "data.csv", *words, "--json", "--out", tmp_path / "out"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "out" / "result.json").read_text())
    assert printed["ranking"][-1] == "mine"
    assert [each["recovery"] for each in printed["labelings"].values()][:2] == [1, 1]
    assert run(["audit", tmp_path / "data.csv", "--labels", "yours"]) == 2


def test_overlapping_groups_rank_above_their_merger_and_a_cut():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 3
    points = rng.normal(size=(3000, 2)) + np.array([[0, 0], [2.7, 0], [0, 9]])[truth]
    cut = np.where((truth == 2) & (points[:, 0] > 0), 3, truth)
    found = cj.audit(points, {"merged": truth // 2, "cut": cut, "planted": truth})
    assert found.ranking[0] == "planted"
