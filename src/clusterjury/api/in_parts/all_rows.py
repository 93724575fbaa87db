"""Passes over all the parts: refine a model chosen on a sample, and count its clusters."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from clusterjury.api.job import Job
from clusterjury.api.labelling import assign, views_of
from clusterjury.api.prediction import for_predicting
from clusterjury.data.cells import quoted
from clusterjury.data.dataset import BLOCK, Reader
from clusterjury.data.encoding import read_numbers
from clusterjury.data.parts import Parts
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.models import refining
from clusterjury.records.clustering import Clustering, Totals
from clusterjury.report.wording import UNUSABLE, unusable_notes
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import row_blocks
from clusterjury.selection.outcome import Level

SETTLED = 0.001
"""Refining ends once a round moves less than this share of the sample to another cluster."""


@dataclass(frozen=True)
class Weigher:
    """Encodes parts, with weights on one scale for all of them."""

    reader: Reader
    roles: Roles
    unit: float = 1.0

    @classmethod
    def of(cls, record: Clustering, job: Job) -> "Weigher":
        """On the scale of the sample's weights."""
        assert job.source is not None
        plain = cls(record.reader, record.roles)
        if record.roles.weights is None:
            return plain
        return replace(plain, unit=job.data.weights.sum() / plain.weights(job.source).sum())

    def weights(self, source: Source) -> Floats:
        weights = np.full(source.n_rows, self.unit)
        for option in ("weights", "frequencies"):
            if getattr(self.roles, option) is not None:
                given = read_numbers(source, self.roles.find(option, source.names)[0])
                if not (given >= 0).all():
                    raise InputError(f"{option} has a gap or is negative; give numbers from 0 up.")
                weights *= given
        return weights

    def encode(self, source: Source) -> Any:
        data = self.reader.encode(source)
        fence = getattr(self.reader, "fence", None)
        counts = data.usable & ~fence.outside(data) if fence else data.usable
        return data.reweighted(self.weights(source) * counts)


def over_all_rows(record: Clustering, job: Job, parts: Parts, *, renumber: bool) -> Clustering:
    """With the headline refined and counted. `renumber` orders its clusters by falling size."""
    view, weigher = record.view, Weigher.of(record, job)
    if view.guarantee is not None:  # A bound holds for the model that it was worked out for.
        return counted(record, job, parts)
    level, labels = for_predicting(record).view.level, view.labels
    can_refine = level.k > 1 and refining.can_refine(level.predictor)
    for _ in range(record.request.budget(3) if can_refine else 0):
        found = parts.map(partial(part_statistics, weigher, level.predictor), "Refining")
        model = refining.updated(level.predictor, _sum(found), job.rows.take(slice(0, 1)))
        level, before = replace(level, predictor=model), labels
        ((labels, _),) = assign([level], job.data)
        if np.mean(labels != before) < SETTLED:
            break
    level = replace(level, refit=view.level.refit)
    record = counted(record.showing(replace(view, level=level)), job, parts)
    totals = record.view.totals
    assert totals is not None
    order = np.argsort(-totals.weights, kind="stable") if renumber else np.arange(level.k)
    totals = Totals(
        totals.rows[order], totals.weights[order], totals.confidence[order], totals.unassigned
    )
    (new,) = views_of(job, [replace(level, groups=np.argsort(order)[level.groups])], renumber=False)
    # The evidence is about the search on the sample, and stands unless the numbers have changed.
    evidence = view.evidence if (np.diff(order) > 0).all() else None
    return record.showing(replace(new, totals=totals, evidence=evidence, names=view.names))


def counted(record: Clustering, job: Job, parts: Parts) -> Clustering:
    """With the headline's totals, and notes on what the sample lacked."""
    count = partial(_tally, Weigher.of(record, job), for_predicting(record).view.level)
    tallies, unseen = zip(*parts.map(count, "Counting"), strict=True)
    rows, weights, confidence = np.sum(tallies, axis=0)
    totals = Totals(rows[1:].astype(np.int64), weights[1:], confidence[1:], int(rows[0]))
    notes = [note for note in record.notes if not note.startswith(UNUSABLE)]
    for note in unusable_notes(totals.unassigned):
        is_apart = record.roles.outliers == "apart"
        notes.append(note.replace(UNUSABLE, f"{UNUSABLE}, and outliers,") if is_apart else note)
    notes += [
        f"Column {quoted(name)} has values too rare to be in the sample, read as missing ({n:,})."
        for name, n in sum(unseen, Counter()).items()
    ]
    record = replace(record, notes=tuple(dict.fromkeys(notes)))
    return record.showing(replace(record.view, totals=totals))


def _sum(found: list[refining.Statistics]) -> refining.Statistics:
    return [reduce(add, arrays) for arrays in zip(*found, strict=True)]


def part_statistics(weigher: Weigher, model: Any, source: Source) -> refining.Statistics:
    data = weigher.encode(source)
    blocks = row_blocks(data.n_rows, 4 * BLOCK)
    return _sum([refining.statistics(model, data.take(rows)) for rows in blocks])


def _tally(weigher: Weigher, level: Level, source: Source) -> tuple[Floats, Counter[str]]:
    """[rows | weight | confidence, label + 1], and the unknown values in each column."""
    data = weigher.reader.encode(source)
    ((labels, confidence),) = assign([level], data)
    places = labels.astype(np.intp) + 1
    amounts = (None, weigher.weights(source), confidence)
    tally = np.array([np.bincount(places, amount, level.k + 1) for amount in amounts])
    return tally, Counter(getattr(data, "unseen", {}))
