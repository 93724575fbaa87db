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
_REFUND = 0.95
"""Less than all, so that a cut which explains nothing still costs more than its parameters."""
_REFUND_CELLS = 1_000_000
_SHARPENINGS = (1, 2, 4, 8, 16)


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
    """Most of what a row's label must cost once the row is known.

    Groups overlap, and charging in full for that doubt would favour merging them. A cut through
    one group only seems to leave doubt: sharper chances at that border remove it, so it earns none.
    """
    k = int(groups.max()) + 1
    if not isinstance(data, Table) or k == 1:
        return 0.0
    sample = _sample(data, max(_REFUND_CELLS // max(len(data.schema.columns), k), 5 * k), seed)
    table, labels = rows_of(data, sample), Part.of(sample, groups).labels
    design, own = plain_design(table), (np.arange(len(labels)), labels)
    chances = np.maximum(posterior(design, best_within(design, labels))[0], 1e-9)
    odds = chances / chances[own][:, None]
    odds[own] = 0
    rivals = odds.argmax(axis=1)
    borders = np.minimum(labels, rivals) * k + np.maximum(labels, rivals)
    doubts = [
        np.bincount(borders, table.weights * np.log2(1 + np.sum(odds**power, axis=1)))
        for power in _SHARPENINGS
    ]
    return _REFUND * float(np.min(doubts, axis=0).sum() / table.weights.sum())
