"""The kernels behind the pool and its scores, against slow versions and known values."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from clusterjury.criteria.multinomial import nml_cost
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.table import Table
from clusterjury.models.hierarchies import by_affinity, by_ward, excess_masses
from clusterjury.models.shapes.neighbours import nearest, shared_neighbours
from clusterjury.selection import scores
from clusterjury.selection.jury import Voters, sample_of
from clusterjury.selection.request import Request
from clusterjury.selection.views import views_of
from tests.naive import jury as naive


def scored(points, *labelings):
    """The first view of the points, and the labelings in the order of its sample."""
    request = Request(scale="shared")
    view = views_of(sample_of(Table.of_numbers(points), request), request)[0]
    return view, scores.Labelings(np.array(labelings, np.int16)[:, view.sample.rows].copy())


@pytest.fixture
def pool(rng):
    points = rng.normal(size=(203, 4)) + np.outer(np.arange(203) % 2, [5, 0, 0, 0])
    return scored(points, np.arange(203) % 2, *(rng.permutation(203) % k for k in (3, 7, 40)))


def test_rand_indices_match_scikit_learn(pool):
    labels = pool[1].labels
    expected = [[adjusted_rand_score(a, b) for a in labels] for b in labels]
    assert pool[1].rand_indices()[0] == pytest.approx(np.array(expected), abs=1e-5)


def test_silhouettes_and_cuts_match_their_definitions(pool):
    view, found = pool
    expected = [naive.silhouettes(view.rotated, each).mean() for each in found.labels]
    own = scores.gaussian_scores(found, view, geometry=True)
    assert own["silhouette"] == pytest.approx(expected, abs=1e-4)
    indices, weights = (
        each[:, : scores.CLOSE] for each in (view.neighbours.indices, view.affinities)
    )
    weights = weights / weights.sum(axis=1, keepdims=True)
    for labels, value in zip(
        found.labels, scores.graph_scores(found, view)["modularity"], strict=True
    ):
        chance = 1 - np.sum((np.bincount(labels) / 203) ** 2)
        assert value == pytest.approx(
            chance - naive.leaving_weight(indices, weights, labels).sum() / 203
        )
    cuts = [np.mean(each[indices[:, :6]] != each[:, None]) for each in found.labels]
    assert np.argsort(scores.cut_scores(found, [view])["mean cut"])[0] == np.argmin(cuts) == 0


def test_the_code_saved_on_columns_is_the_nml_code(pool):
    view, found = pool
    for labels, value in zip(
        found.labels[:3], scores.column_scores(found, [view])["NML code a column"], strict=False
    ):
        saved = [
            nml_cost(np.bincount(bins) * 1.0)
            - sum(
                nml_cost(np.bincount(bins[labels == c], None, bins.max() + 1) * 1.0)
                for c in set(labels)
            )
            for bins in view.sample.bins.T
        ]
        assert value == pytest.approx(np.mean(saved) / 203, abs=0.002)


def test_two_groups_dip_and_halves_of_one_do_not(rng):
    labels = np.arange(1000) % 2
    view, found = scored(rng.normal(size=(1000, 3)) + np.outer(labels, [5, 0, 0]), labels)
    apart = scores.gaussian_scores(found, view, geometry=True)
    assert np.exp(apart["separation"][0]) == pytest.approx(1 / (1 / 5 + 0.05), abs=0.3)
    assert apart["dip"][0] > 0.8
    box = rng.random((1000, 3))
    view, found = scored(box, box[:, 0] > 0.5)
    assert scores.gaussian_scores(found, view, geometry=True)["dip"][0] < 0.3


@pytest.mark.parametrize("k", [2, 5, 17])
def test_hierarchies_match_plain_linkage(rng, k):
    points, leaves = rng.normal(size=(30, 3)), np.arange(30)
    expected = fcluster(linkage(points, "ward"), k, "maxclust")
    assert adjusted_rand(by_ward(leaves, points, np.ones(30)).labels(k), expected) == 1
    affinities, sizes = rng.random((30, 30)), rng.integers(1, 9, 30)
    affinities += affinities.T
    expected = naive.average_linkage(affinities, sizes, k)
    assert adjusted_rand(by_affinity(leaves, affinities, sizes).labels(k), expected) == 1


def test_the_widest_step_is_at_the_number_of_groups(rng):
    points = 30 * np.eye(13)[np.arange(130) % 13] + rng.normal(size=(130, 13))
    assert by_ward(np.arange(130), points, np.ones(130)).widest_step(11, 40) == [13]


def test_graph_kernels_match_slow_versions(rng):
    distances, indices = nearest(rng.normal(size=(60, 6)), 7)
    assert shared_neighbours(indices) == pytest.approx(naive.shared_neighbours(indices))
    order = np.argsort(distances, axis=None)
    edges = order // 7, indices.ravel()[order], distances.ravel()[order] + 1
    assert excess_masses(distances[:, 0], *edges) == pytest.approx(
        naive.excess_masses(distances[:, 0], *edges)
    )


def test_a_vote_beats_each_of_its_noisy_voters(rng):
    truth = np.arange(600) % 4
    noisy = [np.where(rng.random(600) < 0.25, rng.integers(4, size=600), truth) for _ in range(9)]
    support = rng.dirichlet(np.full(9, 9.0))
    voters = Voters.of([rng.permutation(4)[each] for each in noisy], support)
    assert voters.agreement(truth) == pytest.approx(
        support @ [adjusted_rand(truth, x) for x in noisy]
    )
    assert (
        adjusted_rand(truth, voters.improve(noisy[0])) > 0.97 > 0.7 > adjusted_rand(truth, noisy[0])
    )
