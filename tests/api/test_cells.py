import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.criteria.partitions import adjusted_rand
from examples.make_cells import cells

anndata = pytest.importorskip("anndata")


@pytest.fixture
def adata():
    return cells()


@pytest.mark.parametrize(
    "options",
    [{"layer": "counts"}, {"obsm": "X_pca"}, {"obsp": "connectivities"}, {"obsp": "distances"}],
)
def test_each_part_finds_the_types_and_their_markers(adata, options, tmp_path):
    result, types = cj.cluster(adata, 3, describe="batch", **options), adata.obs["type"]
    assert adjusted_rand(result.labels, types.cat.codes.to_numpy(int)) > 0.95
    for cluster, topic in enumerate(result.topics):
        own = types[result.labels == cluster].mode()[0]
        assert all(gene.startswith(own) for gene in topic.words[:3])
        assert result.names[cluster].startswith(own)
    assert result.profile_table()["column"].unique().to_list() == ["batch"]
    result.report(tmp_path / "report.html")
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert np.mean(loaded.predict(adata) == result.labels) > 0.99
    assert loaded.with_data(adata).to_dict() == result.to_dict()


def test_annotate_matches_cells_by_name_and_survives_a_file(adata, tmp_path):
    result = cj.cluster(adata, 3, obsm="X_pca", weights="depth").rename({0: "first"})
    assert {row["column"] for row in result.to_dict()["described"]} == {"type", "batch"}
    result.annotate(adata[::-2].copy()).write_h5ad(tmp_path / "cells.h5ad")
    obs = anndata.read_h5ad(tmp_path / "cells.h5ad").obs
    assert obs["clusterjury"].astype(int).tolist() == result.labels[::-2].tolist()
    assert list(obs["clusterjury"].cat.categories) == ["0", "1", "2"]
    np.testing.assert_allclose(obs["clusterjury_confidence"], result.confidence[::-2], atol=1e-4)
    assert ((obs["clusterjury_name"] == "first") == (obs["clusterjury"] == "0")).all()
    with pytest.raises(cj.InputError, match="not the cells"):
        result.annotate(anndata.AnnData(obs=pd.DataFrame(index=list(map(str, range(300))))))


def test_scanpy_takes_the_labels(adata):
    scanpy = pytest.importorskip("scanpy")
    result = cj.cluster(adata, layer="counts")
    scanpy.tl.rank_genes_groups(result.annotate(adata), "clusterjury")
    for cluster, topic in enumerate(result.topics):
        assert adata.uns["rank_genes_groups"]["names"][str(cluster)][0] in topic.words


def test_odd_objects_work_or_are_refused(adata):
    bare = anndata.AnnData(obs=adata.obs[[]], obsm={"X_pca": adata.obsm["X_pca"]})
    assert str(cj.cluster(bare, 3, obsm="X_pca")).count("around cell") == 3
    scaled = adata.X.toarray() - adata.X.toarray().mean(axis=0)
    dense = anndata.AnnData(scaled, adata.obs, adata.var, obsm=dict(bare.obsm))
    assert {x[0] for x in cj.cluster(dense, 3, obsm="X_pca").names} == {"B", "M", "T"}
    for data, options, cause in (
        (bare, {}, "no X"),
        (adata, {"layer": "spliced"}, "choose from 'counts'"),
        (adata, {"obsm": "X_pca", "obsp": "distances"}, "at most"),
        (adata, {"describe": "bach"}, "Did you mean 'batch'"),
        (sparse.eye_array(30), {"layer": "counts"}, "applies to an AnnData"),
    ):
        with pytest.raises(cj.InputError, match=cause):
            cj.cluster(data, **options)


def test_the_commands_annotate_a_file(adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("cells.h5ad")
    assert run(["cluster", "cells.h5ad", "--obsm", "X_pca", "-k", 3, "-o", "out"]) == 0
    assert run(["annotate", "out", "cells.h5ad", "-o", "new.h5ad", "--key", "own"]) == 0
    assert run(["predict", "out", "cells.h5ad", "-o", "new.csv"]) == 0
    labels = pd.read_csv("out/labels.csv")
    assert anndata.read_h5ad("new.h5ad").obs["own"].astype(int).tolist() == list(labels["cluster"])
    assert pd.read_csv("new.csv").equals(labels)
