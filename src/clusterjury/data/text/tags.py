"""Columns that are clustered beside the text. Each value becomes one more word."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from clusterjury.data.counts import Counts, Prose, Vocabulary
from clusterjury.data.table import MISSING, Table
from clusterjury.data.weights import quantiles
from clusterjury.runtime.arrays import Floats

_RANGES = 5


def tagged_vocabulary(vocabulary: Vocabulary, prose: Prose, table: Table) -> Vocabulary:
    """With a word for each level of a category, and for each fifth of a numeric column."""
    names = [
        "" if place in column.withheld else f"{column.name}={level}"
        for column in table.schema.coded
        for place, level in enumerate(column.levels)
    ]
    cuts = {}
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        cuts[column.name] = quantiles(values, table.weights, np.arange(1, _RANGES) / _RANGES)
        edges = pairwise([-np.inf, *cuts[column.name], np.inf])
        names += [f"{column.name} in ({low:g}, {high:g}]" for low, high in edges]
    prose = replace(prose, tags=table.schema, cuts=cuts, n_tags=len(names))
    words = (*vocabulary.words, *names)
    return replace(vocabulary, size=len(words), words=words, prose=prose)


def with_tags(counts: Counts, cuts: dict[str, Floats], table: Table) -> Counts:
    """The counts of the words, followed by those of the table's values."""
    blocks = [
        _indicators(codes, codes != MISSING, len(column.levels))
        for column, codes in zip(table.schema.coded, table.codes.T, strict=True)
    ]
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        edges = cuts[column.name]
        blocks.append(_indicators(edges.searchsorted(values), ~np.isnan(values), len(edges) + 1))
    matrix, stressed = (
        sparse.hstack([m, *blocks], "csr") for m in (counts.matrix, counts.stressed)
    )
    return replace(counts, matrix=matrix, stressed=stressed)


def _indicators(codes: Floats, known: Floats, width: int) -> sparse.csr_array:
    rows = np.flatnonzero(known)
    cells = np.ones(len(rows), np.float32), (rows, codes[rows])
    return sparse.csr_array(cells, (len(codes), width))
