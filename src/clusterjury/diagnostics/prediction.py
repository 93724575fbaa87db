"""Judge clusters by what they predict: unseen rows, unseen columns or a target."""

from typing import Any

import numpy as np

from clusterjury.data.table import Table
from clusterjury.diagnostics.trial import trial
from clusterjury.evidence import targets
from clusterjury.evidence.held_out import HeldOut, Part, held_out, rows_of
from clusterjury.evidence.hidden_columns import HiddenColumns, across_columns
from clusterjury.evidence.resampling import resample
from clusterjury.evidence.targets import ColumnBound
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.em import labels_of
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.checks import fraction, whole_number
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection.certification import mixture_of
from clusterjury.selection.structures import MAX_COLUMNS, Structures, compare_structures
from clusterjury.selection.surrogates import points_of
from clusterjury.selection.targets import checked_target
from clusterjury.selection.within import coder_for

_MOST_ROWS = 20_000


def held_out_bits(data: Any, labels: Any = None, clusterer: Any = None, **options: Any) -> HeldOut:
    """Bits a held-out row under a model within each cluster, and under one population.

    With a clusterer, each half is labelled afresh. Bare labels have seen every row.
    """
    with trial(data, clusterer, labels, **options) as t:
        if (coder := coder_for(t.subject.data)) is None:
            raise InputError(f"Rows of a {t.subject.job.kind} cannot be held out; use audit.")
        refit = t.refit if clusterer is not None or labels is None else lambda *_: t.labels
        ((first, second),) = resample(
            refit, lambda rng: t.units.halves(rng, _MOST_ROWS), lambda *fits: fits, 1, t.seed
        )
        size = min(t.units.total, 2 * _MOST_ROWS)
        return held_out(t.subject.data, coder, Part.of(*first), Part.of(*second), size)


def hidden_columns(data: Any, clusterer: Any, *, folds: int = 5, **options: Any) -> HiddenColumns:
    """What clusters found on some columns tell of the rest. A bare k means a mixture."""
    whole_number("folds", folds, least=2)
    with trial(data, clusterer, **options) as t:
        if len(t.table.schema.columns) < 2:
            raise InputError("There is one column, so none can be hidden; give two or more.")
        size = min(t.units.total, _MOST_ROWS)
        table = rows_of(t.table, t.units.disjoint(generator(t.seed, "rows"), size)[0])

        def cluster(seen: Table, seed: int) -> Ints:
            if t.k is None:
                return t.method(points_of(seen, standard=False))(seen.weights, seed)
            design = plain_design(seen)
            return labels_of(design, mixture_of(t.k)(design, seen.weights, seed))

        return across_columns(table, cluster, folds, t.seed)


def structures(data: Any, labels: Any, **options: Any) -> Structures:
    """Held-out bits of the clusters, of a tree of links between columns, and of both together."""
    with trial(data, None, labels, **options) as t:
        if len(t.table.schema.columns) > MAX_COLUMNS:
            raise InputError(f"A tree takes at most {MAX_COLUMNS} columns; name some in columns.")
        return compare_structures(t.table, t.labels, t.seed)


def rank_columns(
    data: Any, target: Any, *, delta: float = 0.05, **options: Any
) -> list[ColumnBound]:
    """The columns by a PAC-Bayes bound on predicting the column `target` from each alone."""
    with trial(data, None, target=target, **options) as t:
        job, table = t.subject.job, t.table
        if job.target is None:
            raise InputError("target is empty; name the column to predict.")
        goal = job.target.take(job.first_copies)
        checked_target(table, goal)
        known = np.flatnonzero(goal.usable)
        sides = table.take(known), goal.take(known)
        return targets.rank_columns(*sides, fraction("delta", delta), t.seed)
