"""Certify a mixture on rows that it has not seen: its code length, or its answers to queries."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from clusterjury.data.table import MISSING, Table
from clusterjury.diagnostics.trial import Trial, trial
from clusterjury.evidence import certificates
from clusterjury.evidence.certificates import Answer, DensityCertificate
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.runtime.checks import fraction
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection.certification import Examination, mixture_of, mixture_within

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
) -> dict[str, Answer]:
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
