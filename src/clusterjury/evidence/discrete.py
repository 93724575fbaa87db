"""Read any column as a few classes, so that one kind of table of counts can compare them all."""

import numpy as np

from clusterjury.data.table import MISSING, Table
from clusterjury.data.weights import quantiles
from clusterjury.runtime.arrays import Floats, Ints


def binned(values: Floats, sample: Floats, bins: int) -> Ints:
    """Bins of equal weight in `sample`, numbered from 1. A missing value is class 0."""
    edges = quantiles(values, sample, np.arange(1, bins) / bins)
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def classes_of(table: Table, sample: Floats, bins: int) -> dict[str, Ints]:
    """Each column's classes, in the table's order. A missing value is class 0."""
    classes = {
        column.name: np.where(codes == MISSING, 0, codes.astype(np.int64) + 1)
        for column, codes in zip(table.schema.coded, table.codes.T, strict=True)
    }
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        classes[column.name] = binned(values, sample, bins)
    return {column.name: classes[column.name] for column in table.schema.columns}
