"""From a job and a request to the record of a clustering."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clusterjury.api.drift import margins_of
from clusterjury.api.job import Job, views_of
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import Dataset, by_blocks
from clusterjury.data.roles import Roles
from clusterjury.data.table import Table
from clusterjury.evidence.record import Evidence
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.report.wording import unusable_notes
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import unthreaded
from clusterjury.selection.assessment import assess, assess_level
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.request import Request
from clusterjury.selection.targets import TargetSelection

MIN_ROWS = 20
"""With fewer rows the verdict is "too_little_data"."""
THREADED_ROWS, THREADED_CELLS = 2000, 500_000
_MOST_ASKED = 12
"""Each k of a range up to this long is a level."""


def _n_observed(job: Job) -> float:
    frequencies = getattr(job.rows, "frequencies", None)
    return float(len(job.kept) if frequencies is None else frequencies.sum())


def is_small(rows: Dataset) -> bool:
    """Whether the work is mostly Python's, so that threads would only wait for each other."""
    if isinstance(rows, Counts):
        return rows.is_small
    if not isinstance(rows, Table) or rows.schema.coded:
        return False
    return rows.n_rows <= THREADED_ROWS and rows.numbers.size <= THREADED_CELLS


def _feasible(job: Job, request: Request) -> tuple[Request, tuple[str, ...]]:
    """The request within what the rows allow, with `min_size` as a weight; and notes on it."""
    n_observed, distinct = _n_observed(job), job.rows.n_rows
    share = request.min_size if request.min_size < 1 else request.min_size / n_observed
    if request.min_k > 1 and share * request.min_k > 1 + 1e-9:
        raise InputError(
            f"{request.min_k} clusters of min_size={request.min_size:g} need more than the "
            f"{n_observed:,.0f} rows there are; lower k or min_size."
        )
    request = replace(request, min_size=min(share, 1.0) * job.rows.weights.sum() * (1 - 1e-12))
    if request.ks is None or request.ks[-1] <= distinct:
        return request, ()
    ks = tuple(sorted({min(k, distinct) for k in request.ks}))
    return replace(request, ks=ks), (f"k is capped at {distinct}, the number of distinct rows.",)


def _one_cluster(verdict: Verdict, reason: str) -> Selection:
    levels, candidates = (Level.one_population(),), (Candidate("none", 1, chosen=True),)
    return Selection(levels, 1, verdict, reason, candidates)


def select(job: Job, request: Request) -> Selection:
    """Run the job's search, unless the rows are too few or all alike."""
    request, notes = _feasible(job, job.searchable(request))
    n_observed = _n_observed(job)
    if n_observed < MIN_ROWS:
        reason = f"It takes at least {MIN_ROWS} usable rows to tell, and there are {n_observed:g}."
        if request.min_k == 1:
            selection = _one_cluster("too_little_data", reason)
        else:
            selection = job.select(job, replace(request, ks=(request.min_k,)))
            selection = replace(
                selection,
                verdict="too_little_data",
                reason=reason,
                chance_of_clusters=None,
                segments_k=0,
            )
    elif job.rows.n_rows == 1:
        selection = _one_cluster("none", "All the rows are alike.")
    else:
        selection = job.select(job, request)
    return replace(selection, notes=(*notes, *selection.notes))


def anomaly_scores(view: LevelView, job: Job) -> Floats:
    scores = by_blocks(view.level.predictor.strangeness, job.data).astype(np.float32)
    scores[view.labels < 0] = np.nan
    return scores


def refittable(job: Job, view: LevelView, request: Request) -> Level:
    """A saved level can be refitted again if the same search still finds it in the same rows."""
    level = view.level
    if level.refit or not job.is_restored or view.edits or level.k == 1:
        return level
    if request not in job.searches:
        job.searches[request] = select(job, request).with_all_levels()
    for found in job.searches[request].levels:
        if (
            found.k == level.k
            and adjusted_rand(found.labels(job.rows), job.of_rows(view.labels)) > 0.99
        ):
            return replace(level, refit=found.refit)
    return level


def evidence_for(job: Job, view: LevelView, request: Request) -> Evidence:
    labels, level = job.of_rows(view.labels), refittable(job, view, request)
    return assess_level(job.rows, level, request, labels).for_rows(job.input_place)


def views_with_bounds(
    job: Job, selection: Selection, levels: Sequence[Level]
) -> tuple[LevelView, ...]:
    guarantees = selection.guarantees if isinstance(selection, TargetSelection) else {}
    return tuple(replace(v, guarantee=guarantees.get(v.level.k)) for v in views_of(job, levels))


def _assessed(job: Job, request: Request) -> tuple[Selection, tuple[LevelView, ...]]:
    """The search's outcome. The headline's view carries its evidence."""
    if job.target is not None and job.kind != "table":
        raise InputError(f"target applies to tables, not to {job.kind}; use describe instead.")
    selection = select(job, request)
    views = {view.level.k: view for view in views_with_bounds(job, selection, selection.levels)}
    selection = replace(selection, levels=tuple(view.level for view in views.values()))
    labels = job.of_rows(views[selection.k].labels)
    selection, evidence = assess(job.rows, selection, request, labels)
    views[selection.k] = replace(views[selection.k], evidence=evidence.for_rows(job.input_place))
    return selection, tuple(views.values())


def with_level(record: Clustering, job: Job, k: int) -> Clustering:
    """Showing the level of k clusters, or of as many as the rows allow."""
    if record.offer and k <= job.rows.n_rows and (k in record.ks or not record.request.min_size):
        new = views_of(job, [record.offer.level(k)])[0]
    else:
        selection = select(job, replace(record.request, ks=(k,), max_k=None))
        new = views_with_bounds(job, selection, [selection.headline])[0]
    return record.showing(next((v for v in record.views if v.level.k == new.level.k), new))


def completed(record: Clustering, job: Job | None) -> Clustering:
    """With every level and alternative on offer made."""
    if record.offer is None or job is None:
        return record
    known = {view.level.k: view for view in record.views}
    levels = [record.offer.level(k) for k in record.ks if k not in known]
    known = {view.level.k: view for view in views_of(job, levels)} | known
    note = "This is alternative {}: another grouping of the rows that the jury supports."
    made = enumerate(views_of(job, record.offer.alternatives()), 1)
    others = tuple(replace(view, edits=(note.format(at),)) for at, view in made)
    return replace(
        record, views=tuple(known[k] for k in sorted(known)), alternatives=others, offer=None
    )


def fit(job: Job, request: Request, roles: Roles) -> Clustering:
    with unthreaded(is_small(job.rows)):
        selection, views = _assessed(job, request)
    if (offer := selection.offer) and len(request.ks or ()) <= _MOST_ASKED:
        asked = (k for k in request.ks or () if k <= job.rows.n_rows and not request.min_size)
        selection = replace(selection, offer=offer._replace(ks=tuple(sorted({*offer.ks, *asked}))))
    headline = next(view for view in views if view.level.k == selection.k)
    notes = [*job.notes, *selection.notes]
    notes += unusable_notes(int(np.sum(headline.labels < 0)) - getattr(job.data, "n_apart", 0))
    return Clustering(
        kind=job.kind,
        reader=job.reader,
        views=views,
        k=selection.k,
        verdict=selection.verdict,
        reason=selection.reason,
        candidates=selection.candidates,
        notes=tuple(notes),
        strangeness=anomaly_scores(headline, job),
        request=request,
        roles=roles,
        chance_of_clusters=selection.chance_of_clusters,
        segments_k=selection.segments_k,
        offer=selection.offer,
        column_bounds=selection.columns if isinstance(selection, TargetSelection) else (),
        margins=margins_of(job),
    )
