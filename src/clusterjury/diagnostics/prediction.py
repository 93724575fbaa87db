"""Judge clusters by what they predict: unseen rows, unseen columns or a target."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from clusterjury.data.table import MISSING, Table
from clusterjury.diagnostics.trial import Trial, trial
from clusterjury.evidence import certificates
from clusterjury.evidence.certificates import ColumnBound, DensityCertificate, QueryAnswer
from clusterjury.evidence.columns import HiddenColumns, across_columns
from clusterjury.evidence.held_out import HeldOut, Part, held_out, rows_of
from clusterjury.evidence.resampling import resample
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.em import labels_of
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError, fraction, whole_number
from clusterjury.runtime.seeds import generator
from clusterjury.selection.judging import points_of
from clusterjury.selection.structures import MAX_COLUMNS, Structures, compare_structures
from clusterjury.selection.targets import checked_target
from clusterjury.selection.within import Examination, coder_for, mixture_of, mixture_within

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
        return certificates.rank_columns(*sides, fraction("delta", delta), t.seed)


# Certify a mixture on rows that it has not seen: its code length, or its answers to queries.

Query = Callable[[dict[str, Any]], Any]
"""From columns by name (arrays of numbers, or of levels as text) to a score in [0, 1] a row."""

_SIMULATED_ROWS = 100_000


def _examine(t: Trial) -> Examination:
    fitter = mixture_within(t.refit) if t.k is None else mixture_of(t.k)
    return Examination.of(t.table, fitter, t.seed)


def certify_mixture(
    data: Any, clusterer: Any, *, delta: float = 0.05, **options: Any
) -> DensityCertificate:
    """Fit a mixture to half of the rows, and bound its clipped log loss from the other half.

    A bare k fits k components by EM. A clusterer gives one component for each of its clusters.
    """
    fraction("delta", delta)
    with trial(data, clusterer, **options) as t:
        return _examine(t).density(delta)


def certify_queries(
    data: Any, clusterer: Any, queries: Mapping[str, Query], *, delta: float = 0.05, **options: Any
) -> dict[str, QueryAnswer]:
    """Bound the error of such a mixture's answers to all of `queries` at once.

    A query's answer is its mean over rows, such as `lambda c: (c["age"] > 60) & (c["sex"] == "f")`.
    """
    fraction("delta", delta)
    if not isinstance(queries, Mapping) or not queries:
        raise InputError("queries must be a dict of named functions of the columns.")
    with trial(data, clusterer, **options) as t:
        exam = _examine(t)
        model = MixtureModel.of(exam.code.seen.layout, exam.fit)
        simulated = _simulate(model, exam.test, generator(t.seed, "simulate"))
        by_model, seen = _ask(queries, simulated), _ask(queries, exam.test)
        return certificates.answer_queries(by_model, seen, exam.test.n_rows, delta)


def _simulate(model: MixtureModel, like: Table, rng: np.random.Generator) -> Table:
    """Rows from a mixture under the plain encoding, whose columns are in the table's order."""
    n, measures = _SIMULATED_ROWS, model.encoding.measures
    codes, numbers = model.draw(n, rng)
    numbers = numbers * [m.scale for m in measures] + [m.centre for m in measures]
    return Table(like.schema, codes.astype(np.uint16), numbers, np.ones(n), np.ones(n))


def _ask(queries: Mapping[str, Query], table: Table) -> dict[str, float]:
    schema = table.schema
    columns = {
        c.name: values.copy() for c, values in zip(schema.numeric, table.numbers.T, strict=True)
    }
    for column, codes in zip(schema.coded, table.codes.T, strict=True):
        levels = np.array([*column.values, math.nan] if column.values else [*column.levels, ""])
        columns[column.name] = levels[np.where(codes == MISSING, -1, codes.astype(int))]
    answers = {}
    for name, query in queries.items():
        scores = np.asarray(query(columns), float)
        if scores.shape != (table.n_rows,) or not np.all((scores >= 0) & (scores <= 1)):
            raise InputError(f"The query {name!r} must give each row a score from 0 to 1.")
        answers[name] = float(scores.mean())
    return answers
