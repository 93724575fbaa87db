"""Apply levels to rows, a block at a time, so that memory does not grow with components."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.api.job import Job
from clusterjury.criteria.labels import ranks_by_size, without_gaps
from clusterjury.data.dataset import BLOCK
from clusterjury.records.clustering import View
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import parallel_map, row_blocks
from clusterjury.selection.outcome import Level
from clusterjury.selection.pooling import Choices, choose

_ABSENT = (-1, 0, False)


def assign(levels: Sequence[Level], data: Any) -> list[tuple[Ints, Floats]]:
    """Each level's labels and confidence. An unusable row gets -1 and 0."""
    return [(each.labels, each.confidence) for each in _choices(levels, data)]


def _choices(levels: Sequence[Level], data: Any) -> list[Choices]:
    found = [
        Choices(*(np.empty(data.n_rows, x) for x in (np.min_scalar_type(-level.k), "f4", bool)))
        for level in levels
    ]

    def fill(rows: slice) -> None:
        block = data if data.n_rows <= BLOCK else data.take(rows)
        unusable, predictor = np.flatnonzero(~block.usable), None
        for level, whole in zip(levels, found, strict=True):
            if level.predictor is not predictor:
                predictor, chances = level.predictor, level.predictor.proba(block)
            for out, part, absent in zip(
                whole, choose(chances, level.groups), _ABSENT, strict=True
            ):
                part[unusable] = absent
                out[rows] = part

    parallel_map(fill, row_blocks(data.n_rows, BLOCK))
    return found


def views_of(job: Job, levels: Sequence[Level], *, renumber: bool = True) -> tuple[View, ...]:
    """Label the job's rows and price the labels. `renumber` orders clusters by falling size."""
    kept = job.counted if len(job.counted) < job.data.n_rows else slice(None)
    weights, account = job.data.weights[kept], job.accountant(job.rows)

    order = getattr(job.rows, "order", slice(None))

    def view(level: Level, labels: Ints, confidence: Floats, tied: Bools) -> View:
        if renumber:
            ranks = ranks_by_size(labels[job.first_copies[order]], job.rows.weights[order])
            ranks = np.append(ranks, np.arange(len(ranks), level.k))
            level = replace(level, groups=ranks[level.groups])
            labels[:] = np.append(ranks, -1).astype(labels.dtype)[labels]
            if len(ties := np.flatnonzero(tied)):
                labels[ties] = level.labels(job.data.take(ties))
        sizes = np.bincount(labels[kept], weights, level.k)
        merged = without_gaps(job.of_rows(labels))
        bits, savings = account(merged)
        return View(level, labels, confidence, sizes, bits, job.by_own_columns(savings))

    applied = zip(levels, _choices(levels, job.data), strict=True)
    return tuple(parallel_map(lambda each: view(each[0], *each[1]), applied))
