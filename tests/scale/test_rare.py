import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from benchmarks.scale import mixed_rows
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.models.mixture.model import WithRare
from clusterjury.models.predictor import OnePopulation
from clusterjury.selection.outcome import Level, Offer, Selection
from clusterjury.selection.rare import with_rare_clusters
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table

N_ROWS = 60_000


def blind_search(table, request):
    """It sees only clusters that hold a fiftieth of the weight."""
    if table.weights.max() > 10:
        return select_table(table, request)
    level = Level("none", OnePopulation(), np.zeros(1, int), lambda w, seed: np.zeros(len(w), int))
    return Selection((level,), 1, "none", "", (), offer=Offer((1,), lambda k: level))


def test_a_cluster_of_one_row_in_a_thousand_is_found_and_recurs():
    frame, truth = mixed_rows(N_ROWS, 0, [0.999, 0.001])
    table = load_table(open_source(frame), Roles()).table
    selection = with_rare_clusters(blind_search, table, Request()).with_all_levels()
    assert selection.chance_of_clusters > 0.5
    assert (selection.k, selection.verdict) == (2, "separated")
    assert [level.k for level in selection.levels] == [1, 2]
    assert np.sum(selection.levels[1].proba(table).argmax(axis=1) != truth) <= 2
    half = np.arange(N_ROWS) % 2.0
    assert np.sum(selection.levels[1].refit(half, 1) != truth) <= 2
    for request in (Request(min_size=200), Request(max_k=1), Request(ks=(1,))):
        assert with_rare_clusters(blind_search, table, request).k == 1


def test_a_rare_cluster_in_parts_is_refined_counted_and_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("clusterjury.data.parts.IN_MEMORY_CELLS", 1000)
    monkeypatch.setattr("clusterjury.data.parts.SAMPLE_ROWS", N_ROWS)
    points = np.random.default_rng(0).normal(size=(2 * N_ROWS, 2))
    points[::3, 0] -= 12
    points[-120:] = points[-120:] % 1 + 9
    (folder := tmp_path / "parts").mkdir()
    for index, part in enumerate(pl.DataFrame(points).iter_slices(N_ROWS)):
        part.write_parquet(folder / f"{index}.parquet")
    result = cj.cluster(folder, effort="low")
    assert isinstance(result.record.view.level.predictor, WithRare)
    assert result.to_dict()["sizes"][2:] == [120]
    result.save(tmp_path / "model.cj")
    assert (cj.load(tmp_path / "model.cj").predict(folder)[-120:] == 2).all()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(N_ROWS, 5)),
        lambda rng: rng.lognormal(size=(N_ROWS, 3)),
        lambda rng: rng.standard_t(2, size=(N_ROWS, 4)),
        lambda rng: rng.poisson([0.002, 0.05, 3], size=(N_ROWS, 3)),
    ],
    ids=["normal", "skewed", "heavy tails", "rare events"],
)
def test_a_tail_is_not_a_cluster(draw):
    table = Table.of_numbers(draw(np.random.default_rng(0)))
    assert with_rare_clusters(blind_search, table, Request()).k == 1
