"""Combine labelings of the same rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.job import Job
from clusterjury.api.outputs import WithLabels
from clusterjury.api.prediction import Labelled, labels_frame
from clusterjury.api.reading import read
from clusterjury.criteria.labels import without_gaps, without_gaps_keeping_noise
from clusterjury.criteria.partitions import likeness
from clusterjury.data.cells import listed, quoted
from clusterjury.data.export import side_by_side
from clusterjury.data.labelings import in_order_of, labelings_to_combine
from clusterjury.data.objects import index_of
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.ensemble.consensus import Answer, answer, find_camps
from clusterjury.ensemble.voting import VOTES
from clusterjury.report.text import plain, plain_data
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError, one_of
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Request

MAX_LABELINGS = 500
MAX_CLUSTERS = 6_000
"""In all the labelings together."""


@dataclass(frozen=True, eq=False, repr=False)
class Consensus(WithLabels):
    answers: tuple[Answer, ...]
    """The first has the most labelings behind it."""
    camps: tuple[tuple[str, ...], ...]
    """The names of the labelings behind each answer."""
    notes: tuple[str, ...] = ()
    ids: pl.DataFrame | None = None

    @property
    def labels(self) -> Ints:
        """In input order, numbered by falling size; -1 where no labeling has a label."""
        return self.answers[0].labels

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def confidence(self) -> Floats:
        """For each row, the share of the first camp, as it was given, that backs its label."""
        return self.answers[0].confidence

    @property
    def agreement_before(self) -> float:
        """The mean adjusted Rand index of two of the labelings behind `labels`.

        Where only one is behind them, it is that one's with the others, and NaN if there are none.
        """
        return self.answers[0].agreement_before

    @property
    def agreement_after(self) -> float | None:
        """After deliberation, which raises it even on noise. None without data or partners."""
        return self.answers[0].agreement_after

    @property
    def alternatives(self) -> tuple[Ints, ...]:
        """The labels of each answer, `labels` first, where there are several; otherwise empty."""
        return tuple(each.labels for each in self.answers) if len(self.answers) > 1 else ()

    def to_frame(self) -> pl.DataFrame:
        """The ids if any, `cluster`, `confidence`, and a column for each further answer."""
        frame = Labelled(labels_frame(self.labels, self.confidence), self.ids).with_ids
        further = enumerate(self.alternatives[1:], 2)
        return side_by_side([*frame, *(pl.Series(f"alternative_{n}", a) for n, a in further)])

    def to_dict(self) -> dict[str, Any]:
        answers = [
            {
                "k": int(each.labels.max()) + 1,
                "sizes": np.bincount(each.labels[each.labels >= 0]),
                "method": each.method,
                "agreement_before": each.agreement_before,
                "agreement_after": each.agreement_after,
                "labelings": camp,
            }
            for each, camp in zip(self.answers, self.camps, strict=True)
        ]
        summary = {"n_rows": len(self.labels), **answers[0], "notes": self.notes}
        return dict(plain_data({**summary, "alternatives": answers if self.alternatives else []}))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ids": None}

    def __str__(self) -> str:
        lines = [f"The labelings hold {len(self.answers)} different answers."] * bool(
            self.alternatives
        )
        for each, camp in zip(self.answers, self.camps, strict=True):
            sizes = np.bincount(each.labels[each.labels >= 0])
            before, after = each.agreement_before, each.agreement_after
            agreement = f"{before:.2f} " + ("as given" if camp[1:] else "with the other labelings")
            agreement += "" if after is None else f", and {after:.2f} after deliberating"
            lines += [
                plain(f"{len(sizes)} clusters from {listed(camp)}."),
                f"  Sizes: {', '.join(map(str, sizes[:12]))}{', ...' * (len(sizes) > 12)}",
                *[f"  Agreement: {agreement} (0 is chance)."] * (not math.isnan(before)),
            ]
        return "\n".join(lines)


def consensus(
    labelings: Any,
    data: Any = None,
    k: Any = None,
    seed: int = 0,
    *,
    method: str | None = None,
    kind: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **roles: Any,
) -> Consensus:
    """Vote on labelings of the same rows. Given the data, they first deliberate.

    Args:
        labelings: A list or dict of label sequences, fitted estimators, results or files; or an
            array, frame or file with one labeling to a column. -1 and missing values abstain.
        data: A table, documents or counts, as for `cluster`.
        k: A number or a range. By default, what most labelings have, or what fits them best.
        method: "hbgf", "mcla" or "cspa". By default, the one whose outcome fits them best.
        roles: `columns`, `ignore`, `id`, `text`, `types`, `missing`, `transform`, `weights` and
            `frequencies`, as for `cluster`.

    Raises:
        ValueError: The labelings, the data or an option cannot be used.
    """
    request, given = Request.of(k, seed=seed, method=method), Roles.of(data, **roles)
    methods = list(VOTES) if method is None else [one_of("method", method, VOTES)]
    if kind not in (None, "table", "text", "counts"):
        raise InputError(f"kind is {kind!r}; deliberation needs a table, text or counts.")
    if data is None and (idle := [n for n, v in roles.items() if n != "id" and v is not None]):
        raise InputError(f"{idle[0]} applies to the data; give the data too.")
    with running(n_jobs, progress=progress):
        job = None if data is None else read(open_source(data), given, kind)
        if job and job.kind == "graph":  # Labelings are of rows.
            job = read(open_source(data), given, "table")
        labelings = in_order_of(labelings, index_of(data))
        named, ids = labelings_to_combine(labelings, given.id, job.data.n_rows if job else None)
        _check(named, ids, job)
        return _combine(named, job, request, methods, job.ids if job and ids is None else ids)


def _check(named: dict[str, Ints], ids: pl.DataFrame | None, job: Job | None) -> None:
    if len(named) > MAX_LABELINGS:
        raise InputError(f"There are {len(named):,} labelings; give at most {MAX_LABELINGS}.")
    for name, labels in named.items():
        if labels.max() + 1 == len(labels) > 20:
            raise InputError(f"{quoted(name)} differs in every row; if it is an id, name it in id.")
    if (total := sum(int(labels.max()) + 1 for labels in named.values())) > MAX_CLUSTERS:
        raise InputError(f"The labelings have {total:,} clusters; give at most {MAX_CLUSTERS:,}.")
    own = job.ids if job else None
    if ids is None or own is None or ids.columns != own.columns:
        return
    if not all(a.cast(pl.String).equals(b.cast(pl.String)) for a, b in zip(ids, own, strict=True)):
        raise InputError("The ids of the labelings and the data differ; put them in one order.")


def _combine(
    named: dict[str, Ints], job: Job | None, request: Request, methods: list[str], ids: Any
) -> Consensus:
    names, given = list(named), np.array(list(named.values()))
    is_heard = (given >= 0).any(axis=0)
    rows = np.flatnonzero(is_heard) if job is None else job.kept
    data = job.data.take(rows) if job else None
    weights = np.ones(len(rows)) if data is None else data.weights
    labelings = [without_gaps_keeping_noise(labels[rows]) for labels in given]
    if any(labels.max() < 0 for labels in labelings):
        raise InputError("A labeling has labels only for rows without data; leave it out.")

    def stands_alone(labels: Ints) -> bool:
        if job is None:
            return len(labelings) == 2
        account = job.accountant(data)
        return account(without_gaps(labels))[0] < account(np.zeros_like(labels))[0]

    def settle(camp: list[int]) -> Answer:
        found = answer(
            [labelings[m] for m in camp], weights, data, request.ks, methods, request.seed
        )
        if len(camp) == 1:  # It would agree with itself, whatever it is.
            others = [each for m, each in enumerate(labelings) if m not in camp]
            alike = [likeness(labelings[camp[0]], each, weights) for each in others]
            before = float(np.mean(alike)) if alike else math.nan
            found = replace(found, agreement_before=before, agreement_after=None)
        return found.spread(given[camp], rows)

    camps = find_camps(labelings, weights, stands_alone)
    answers, notes = tuple(map(settle, camps)), list(job.notes if job else ())
    if left := [name for m, name in enumerate(names) if all(m not in camp for camp in camps)]:
        notes.append(f"These labelings back none of the answers: {listed(left)}.")
    if answers[0].agreement_before < 0.1:
        notes.append("The labelings agree little beyond chance, so their consensus means little.")
    if request.ks and (found := int(answers[0].labels.max()) + 1) < request.min_k:
        notes.append(f"k is {found}, since the labelings part the rows in no more ways than that.")
    return Consensus(answers, tuple(tuple(names[m] for m in c) for c in camps), tuple(notes), ids)
