"""Apply levels to rows, a block at a time, so that memory does not grow with components."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.api.job import Job
from clusterjury.criteria.partitions import ranks_by_size
from clusterjury.records.clustering import View
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import parallel_map, row_blocks
from clusterjury.selection.outcome import Level

BLOCK = 16_384


def by_blocks(task: Callable[[Any], Floats], data: Any) -> Floats:
    """`task(data)` for a task whose answer has one row for each row."""
    if data.n_rows <= BLOCK:
        return task(data)
    blocks = row_blocks(data.n_rows, BLOCK)
    return np.concatenate(parallel_map(lambda rows: task(data.take(rows)), blocks))


def assign(levels: Sequence[Level], data: Any) -> list[tuple[Ints, Floats]]:
    """Each level's labels and confidence. An unusable row gets -1 and 0."""
    labels = [np.empty(data.n_rows, np.min_scalar_type(-level.k)) for level in levels]
    confidence = [np.empty(data.n_rows, np.float32) for _ in levels]

    def fill(rows: slice) -> None:
        block = data if data.n_rows <= BLOCK else data.take(rows)
        usable, predictor = block.usable, None
        for index, level in enumerate(levels):
            if level.predictor is not predictor:
                predictor, components = level.predictor, level.predictor.proba(block)
            chances = level.pool(components)
            best = chances.argmax(axis=1)
            labels[index][rows] = np.where(usable, best, -1)
            confidence[index][rows] = usable * chances[np.arange(len(best)), best]

    parallel_map(fill, row_blocks(data.n_rows, BLOCK))
    return list(zip(labels, confidence, strict=True))


def views_of(job: Job, levels: Sequence[Level], *, renumber: bool = True) -> tuple[View, ...]:
    """Label the job's rows and price the labels. `renumber` orders clusters by falling size."""
    weights, account = job.data.weights[job.kept], job.accountant(job.rows)

    def view(level: Level, labels: Ints, confidence: Floats) -> View:
        if renumber:
            ranks = ranks_by_size(labels[job.kept], weights)
            ranks = np.append(ranks, np.arange(len(ranks), level.k))
            level = replace(level, groups=ranks[level.groups])
            labels = np.append(ranks, -1).astype(labels.dtype)[labels]
            # Which of two equally likely clusters wins depends on their numbers.
            close = np.flatnonzero((labels >= 0) & (confidence <= 0.5))
            if len(close):
                labels[close] = assign([level], job.data.take(close))[0][0]
        sizes = np.bincount(labels[job.kept], weights, level.k)
        merged = np.empty(job.rows.n_rows, np.int64)
        merged[job.place] = (np.cumsum(sizes > 0) - 1)[labels[job.kept]]
        return View(level, labels, confidence, sizes, *account(merged))

    applied = zip(levels, assign(levels, job.data), strict=True)
    return tuple(parallel_map(lambda each: view(each[0], *each[1]), applied))
