"""Two corrections to a labeling's code length, without which it ranks some labelings wrongly."""

import math

import numpy as np

from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import Part, rows_of
from clusterjury.evidence.resampling import Units
from clusterjury.models.mixture.code_length import TableCoder
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.mixture.em import posterior
from clusterjury.models.mixture.search import sweep
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.selection.within import best_within

_SHAPED = 0.1
"""Bits a row. Two Gaussians that are close enough to pass for one group save less."""
_SHAPE_ROWS, _SHAPE_COLUMNS, _SHAPE_COMPONENTS = 3000, 20, 30
_REFUND = 0.8
"""Less than all, so that a cut which explains nothing still costs more than its parameters."""
_REFUND_ROWS = 50_000


def _sample(table: Table, most: int, seed: int) -> Floats:
    units = Units.of(table)
    return units.disjoint(generator(seed, "ranking"), min(units.total, most))[0]


def bits_saved_by_shape(data: Dataset, groups: Ints, seed: int) -> float:
    """What a free mixture saves on a row over one Gaussian for each group, or 0 if that is little.

    It is large for rings, arms and long tails, whose halves would otherwise code better than they.
    """
    if (
        not isinstance(data, Table)
        or len(data.schema.columns) > _SHAPE_COLUMNS
        or data.schema.coded
    ):
        return 0.0
    sample = _sample(data, _SHAPE_ROWS, seed)
    coder = TableCoder(rows_of(data, sample))
    plain = coder.account(Part.of(sample, groups).labels).bits
    chains = sweep(coder.design, max_k=_SHAPE_COMPONENTS, seed=seed, restarts=1)
    saved = (plain - min(chain.best.cost for chain in chains) / math.log(2)) / sample.sum()
    return float(saved) if saved > _SHAPED else 0.0


def bits_refunded(data: Dataset, groups: Ints, seed: int) -> float:
    """Most of what a row's label costs once the row is known, where most columns are categories.

    Latent classes overlap as a rule, and charging in full for that doubt would favour merging them.
    Among numbers the same refund would reward cutting a skewed cluster, so they get none.
    """
    if not isinstance(data, Table) or len(data.schema.coded) <= len(data.schema.numeric):
        return 0.0
    sample = _sample(data, _REFUND_ROWS, seed)
    table, labels = rows_of(data, sample), Part.of(sample, groups).labels
    design = plain_design(table)
    chances = posterior(design, best_within(design, labels))[0][np.arange(len(labels)), labels]
    return -_REFUND * float(np.average(np.log2(np.maximum(chances, 1e-9)), weights=table.weights))
