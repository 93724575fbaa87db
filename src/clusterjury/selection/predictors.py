"""From the labels of a sample to a model that gives them to any row."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import means_of, without_gaps
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.table import Table
from clusterjury.models.kmeans import Centres
from clusterjury.models.mixture import em
from clusterjury.models.mixture.design import Design, plain_design
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.predictor import Predictor
from clusterjury.models.refining import can_refine, statistics, updated
from clusterjury.models.shapes.prototypes import Prototypes, fit_prototypes
from clusterjury.models.shapes.space import Placed
from clusterjury.runtime.arrays import Ints, squared_lengths
from clusterjury.runtime.seeds import scattered
from clusterjury.selection.mixtures import from_labels
from clusterjury.selection.outcome import Level
from clusterjury.selection.views import View

TOLERANCE = 0.01
"""A smooth model may agree with the jury by this much less than the labels themselves do."""
REFINING_CELLS, REFINING_STEPS = 1_000_000, 3
ROWS_PER_AXIS = 4
NEAREST_ROW_WORK = 5e8
"""Up to this many subtractions, following the nearest row is quicker than fitting prototypes."""


def centres_for(view: View, labels: Ints) -> Placed:
    centres = means_of(view.points, labels)[0]
    variance = np.mean(squared_lengths(view.points - centres[labels])) / centres.shape[1]
    return Placed(view.space, Centres(centres, np.ones(centres.shape[1]), max(variance, 1e-300)))


def design_of_view(view: View) -> Design:
    return plain_design(Table.of_numbers(view.jittered))


def prototypes_for(method: str, view: View, labels: Ints, seed: int) -> Level:
    """`labels` has -1 for points that should not shape the prototypes."""
    known = labels >= 0
    labels = without_gaps(labels[known])
    model = fit_prototypes(view.space, view.points[known], labels, seed, view.metric)
    return Level(method, model, np.arange(labels.max() + 1))


def _smooth_models(view: View, labels: Ints, classes: Design | None) -> Iterator[Predictor]:
    """Those whose chances mean most come first."""
    if classes is not None:
        fit = from_labels(classes, em.Form.free(classes.layout, "diagonal"), labels, 3)
        yield MixtureModel.of(classes.layout, fit)
    if view.metric != "euclidean":
        return
    design = design_of_view(view)
    is_ample = np.bincount(labels).min() >= ROWS_PER_AXIS * view.space.n_axes
    covariances: tuple[em.Covariance, ...] = ("full", "tied") if is_ample else ("tied",)
    for covariance in covariances:
        fit = from_labels(design, em.Form.free(design.layout, covariance), labels, 4)
        yield Placed(view.space, MixtureModel.of(design.layout, fit))
    yield centres_for(view, labels)


def level_for(
    method: str,
    view: View,
    labels: Ints,
    seed: int,
    classes: Design | None = None,
    agreement: Callable[[Ints], float] | None = None,
) -> Level:
    """The first smooth model that agrees with the jury as prototypes would, or else prototypes.

    `classes` is the sample as latent classes read it, if they are worth trying.
    """
    sample, k = view.sample, int(labels.max()) + 1
    rows, agreement = (
        sample.table.take(sample.rows),
        agreement or (lambda x: adjusted_rand(labels, x)),
    )
    # Prototypes reproduce the sample, and label other rows about as their neighbours would.
    near = labels[view.neighbours.indices[:, :3]]
    guessed = np.where(near[:, 1] == near[:, 2], near[:, 1], near[:, 0])
    seen = min(len(rows.weights) / np.count_nonzero(sample.table.weights), 1)
    goal = seen * agreement(labels) + (1 - seen) * agreement(guessed) - TOLERANCE
    tried = []
    for model in _smooth_models(view, labels, classes):
        level = Level(method, model, np.arange(k))
        if np.bincount(found := level.labels(rows), minlength=k).all():
            tried.append((agreement(found), level))
            if tried[-1][0] >= goal:
                return level
    level = prototypes_for(method, view, labels, seed)
    if np.bincount(found := level.labels(rows), minlength=k).all() or not tried:
        tried.append((agreement(found) + TOLERANCE, level))
    return max(tried, key=lambda pair: pair[0])[1]


def quick_level(view: View, labels: Ints, seed: int) -> Level:
    """For a rerun, which is never saved: centres if they nearly give the labels, or else rows."""
    centres = centres_for(view, labels)
    assert isinstance(centres.model, Centres)
    if np.mean(centres.model.squared_distances(view.points).argmin(axis=1) == labels) > 0.97:
        return Level("", centres, np.arange(labels.max() + 1))
    if (
        view.points.size * view.sample.table.n_rows < NEAREST_ROW_WORK
        and view.metric == "euclidean"
    ):
        return Level(
            "", Prototypes(view.space, view.points, labels, 1e-3), np.arange(labels.max() + 1)
        )
    return prototypes_for("", view, labels, seed)


def refined(level: Level, view: View) -> Level:
    """After a few steps on far more rows than the sample's, unless those lead somewhere else."""
    sample, table, model = view.sample, view.sample.table, level.predictor
    count = min(table.n_rows, REFINING_CELLS // len(table.schema.columns))
    # On tied values a component could shrink to one of them.
    is_tied = (
        isinstance(model, Placed) and np.std(view.jittered - view.points) > 0.02 * view.points.std()
    )
    if count < 2 * len(sample.rows) or is_tied or not can_refine(model):
        return level
    more, rows = table.take(table.order[scattered(table.n_rows, count)]), table.take(sample.rows)
    for _ in range(REFINING_STEPS):
        model = updated(model, statistics(model, more), rows)
    moved = replace(level, predictor=model)
    found = moved.labels(rows)
    is_faithful = (
        len(np.unique(found)) == level.k and adjusted_rand(level.labels(rows), found) > 0.85
    )
    return moved if is_faithful else level
