import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.evidence.resampling import Units
from clusterjury.models.kmeans import Centres, fit_kmeans
from clusterjury.models.kmeans.fit import KMeansRefit
from clusterjury.records import archive
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from clusterjury.selection.assessment import assess, assess_level, gather
from clusterjury.selection.judging import points_of
from clusterjury.selection.outcome import Level, Selection
from clusterjury.selection.request import Request


def level_of(points, k):
    return Level("kmeans", Centres.of(fit_kmeans(points, k)), np.arange(k), KMeansRefit(points, k))


def blobs(centres, rows=100, seed=0):
    centres = np.repeat(np.array(centres, float), rows, axis=0)
    return centres + np.random.default_rng(seed).normal(size=centres.shape)


def test_fifteen_plain_blobs_recur():
    points = blobs([(9 * i, 9 * j + i) for i in range(5) for j in range(3)])
    evidence = assess_level(Table.of_numbers(points), level_of(points, 15), Request())
    assert evidence.stability.jaccard.min() > 0.95 > evidence.null.jaccard
    assert evidence.held_out.gain > 2
    assert evidence.sentences[0] == (
        "Clusters 0 to 14 are stable: each came back in 4 of 4 reruns on half of the rows."
    )


def test_one_cluster_is_not_called_stable():
    points = blobs([(0, 0)])
    evidence = assess_level(Table.of_numbers(points), level_of(points, 1), Request())
    assert np.isnan(evidence.stability.jaccard).tolist() == [True]
    assert json.loads(json.dumps(evidence.to_dict(), allow_nan=False))["stability"]["mean"] is None


def test_tied_optima_are_shown_as_rivals(tmp_path):
    corner = blobs([(8, 8)])
    points = np.vstack([corner * signs for signs in [(1, 1), (1, -1), (-1, 1), (-1, -1)]])
    points = np.vstack([points, points[:, ::-1]])
    evidence = assess_level(Table.of_numbers(points), level_of(points, 2), Request(effort="high"))
    assert evidence.stability.rivals[0].moved >= 0.5
    assert any("not unique" in sentence for sentence in evidence.sentences)
    archive.write(tmp_path / "saved", evidence)
    assert archive.read(tmp_path / "saved").to_dict() == evidence.to_dict()


def test_clusters_that_never_come_back_are_called_arbitrary():
    def dealt(weights, seed):
        return np.random.default_rng(seed).integers(5, size=len(weights))

    points = blobs([(0, 0), (9, 0)])
    selection = Selection((replace(level_of(points, 5), refit=dealt),), 5, "separated", "", ())
    selection, evidence = assess(Table.of_numbers(points), selection, Request())
    assert (selection.k, selection.verdict, evidence.vetoed) == (5, "overlapping", True)
    assert "arbitrary cuts" in " ".join(evidence.sentences)


def test_a_failing_refit_costs_only_the_stability():
    def refuse(weights, seed):
        raise InputError("too few rows")

    points = blobs([(0, 0), (9, 0)])
    evidence = gather(Table.of_numbers(points), np.arange(200) // 100, refuse, 2, 0)
    assert evidence.stability.resamples == 0 and not evidence.vetoed
    assert evidence.held_out.gain > 1


def test_copies_of_noise_predict_nothing():
    points = np.random.default_rng(0).normal(size=(60, 30))
    table, _ = Table.of_numbers(np.repeat(points, 8, axis=0)).distinct()
    first, second = Units.of(table).halves(np.random.default_rng(0))
    assert set(first) == {0, 8} and np.array_equal(first + second, table.weights)
    assert assess_level(table, level_of(points, 4), Request()).held_out.gain < 0.1


def test_common_answer_patterns_are_divided_and_workers_change_nothing():
    rng = np.random.default_rng(0)
    group = rng.random(2000) < 0.5
    frame = pl.DataFrame({f"q{i}": group ^ (rng.random(2000) < 0.1) for i in range(5)})
    table, _ = load_table(open_source(frame), Roles.of()).table.distinct()
    refit = KMeansRefit(points_of(table), 2)
    found = []
    for n_jobs in (1, 2):
        with running(n_jobs):
            found.append(gather(table, refit(table.weights, 0), refit, 3, 0))
    assert found[0].to_dict() == found[1].to_dict()
    assert found[0].stability.mean > 0.97 > found[0].null.jaccard
    assert found[0].held_out.gain == pytest.approx(1.6, abs=0.2)


def test_a_shape_that_only_halving_breaks_is_not_vetoed():
    points, labels = blobs([(0, 0), (9, 0)]), np.arange(200) // 100

    def hungry(weights, seed):
        return labels if weights.mean() > 0.8 else np.random.default_rng(seed).permutation(labels)

    evidence = gather(Table.of_numbers(points), labels, hungry, 2, 0)
    assert evidence.fails_on_halves and evidence.second_look == 1 and not evidence.vetoed
