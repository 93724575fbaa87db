"""Gather what a report shows: of a result with its levels, and of audited labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.api.auditor import Subject
from clusterjury.api.fitting import is_small
from clusterjury.api.job import Job
from clusterjury.api.reading import SUPPLIED
from clusterjury.api.showing import names_of, profiled, rows_of
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.stability import Stability
from clusterjury.models.predictor import OnePopulation
from clusterjury.records.audit import Finding
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.report.clustering import ClusteringReport, Grouping, missing_shares, votes_of
from clusterjury.report.command import command_line, commands_for, request_options, role_options
from clusterjury.report.rows import MANY_ROWS
from clusterjury.report.summary import summarize
from clusterjury.report.text import plain
from clusterjury.report.wording import counted, number
from clusterjury.runtime.tasks import unthreaded
from clusterjury.selection.outcome import Level
from clusterjury.selection.request import Request

MOST_CLUSTERS = 450
"""Over all the groupings of a page. More would seldom fit in its 3 MB."""
MOST_RERUN, RERUN_ROWS, RERUN_K = 3, 30_000, 30
"""So many of the other groupings are rerun, or fewer if their rows would add up to more.
None with more clusters than the last is, since that is slow."""

_VERDICTS = {
    "separated": "{name} marks {k}, with gaps between them",
    "overlapping": "{name} marks {k} that are not clearly separated",
    "none": "{name} does not mark real clusters",
    "too_little_data": "Too little data to judge {name}",
}


def _file_name(job: Job | None) -> str | None:
    """Without its folders, which are nobody else's business."""
    return job.path.name if job and job.path else None


def _commands(record: Clustering, job: Job | None) -> list[str]:
    vectors = SUPPLIED if record.reading.get("embed") == SUPPLIED else None
    return commands_for(record, _file_name(job), vectors)


def _others(result: Any) -> list[tuple[Any, int]]:
    """The alternatives with their places, and the other levels, the best supported first."""
    if result.job is None or result.all_rows:
        return []
    votes, own = votes_of(result.record), result.segments.k
    ks = [k for k in result.levels if k not in (1, own)]
    ks.sort(key=lambda k: (k != result.record.chosen_k, -round(votes.get(k, 0), 2), abs(k - own)))
    if len(result.record.view.labels) > MANY_ROWS:
        # Each level takes a pass over all rows, which is longer the more clusters it has.
        return [(result.at(k), 0) for k in ks[:1] if k <= 10]
    whole = replace(result, record=result._complete)
    levels = [(whole.at(k), 0) for k in ks if k in whole.levels]
    return [*levels[:2], *((x, at + 1) for at, x in enumerate(result.alternatives)), *levels[2:]]


def _grouping(
    result: Any, with_rows: bool, alternative: int = 0, *, rerun: bool = True
) -> Grouping:
    view, job = result._shown.view if rerun else result._profiled, result.job
    unmeasured = Evidence(Stability.unmeasured(result.k, 0))
    evidence = view.evidence or unmeasured
    record = result.record.showing(view)
    names = result.names if with_rows else names_of(view, None)
    summary = summarize(replace(record, candidates=()), evidence, names)
    if evidence is unmeasured:
        advice = f" A run with k = {result.k} measures it." * (not alternative)
        said = f"Their stability was not measured, to keep the report quick.{advice}"
        summary["evidence"]["sentences"] = [said]
    rows = rows_of(job, names_rows=bool(record.roles.id)) if job and with_rows else None
    return Grouping(record, summary, rows, _commands(record, job), alternative)


def result_report(result: Any, *, with_rows: bool = True, alone: bool = False) -> ClusteringReport:
    """Of a `Result`. It opens on the segments where there are no clusters."""
    job, first = result.job, _grouping(result.segments, with_rows, rerun=not alone)
    groupings = [replace(first, commands=_commands(result.record, job))]
    with unthreaded(bool(job) and is_small(job.rows)):
        for other, place in () if alone else _others(result):
            if other.k + sum(each.record.k for each in groupings) <= MOST_CLUSTERS:
                rerun = len(groupings) <= min(MOST_RERUN, RERUN_ROWS // job.rows.n_rows)
                rerun &= other.k <= RERUN_K
                groupings.append(_grouping(other, with_rows, place, rerun=rerun))
    alike = replace(result.record, candidates=())
    own = first.summary if result.k > 1 else summarize(alike, result.evidence, ("",))
    return ClusteringReport(
        result.record,
        groupings,
        own["headline"],
        _file_name(job),
        missing_shares(rows_of(job)) if job else {},
        survey=None if alone else result._covariates and result._covariates.record,
    )


def audit_report(
    subject: Subject,
    findings: Sequence[Finding],
    request: Request,
    notes: tuple[str, ...],
    *,
    with_rows: bool,
) -> ClusteringReport:
    """About the best of the findings, with the others ranked beside it."""
    best, job = findings[0], subject.job
    own = subject.labels(best.name)[0]
    labels, level = (
        np.append(own, -1)[subject.place],
        Level("given", OnePopulation(), np.arange(best.k)),
    )
    savings = job.by_own_columns(job.accountant(subject.data)(np.where(own < 0, best.k, own))[1])
    sure = np.ones(len(labels), np.float32)
    view = profiled(LevelView(level, labels, sure, best.sizes, best.code_length, savings), job)
    record = Clustering(
        job.kind,
        job.reader,
        (view,),
        best.k,
        best.verdict,
        best.reason,
        (),
        notes,
        sure,
        request,
        subject.roles,
    )
    is_short = all(len(label) <= 3 for label in best.clusters)
    names = names_of(view, job if with_rows else None)
    if not is_short:
        names = tuple(
            f"{plain(x, 40)} ({name})" for x, name in zip(best.clusters, names, strict=True)
        )
    summary = summarize(record, best.evidence, names)
    name, k = f"\u201c{plain(best.name, 40)}\u201d", counted(best.k, "cluster")
    ranking = [["Labeling", "k", "Agreement", "Bits saved a row", "Stable clusters", "Verdict"]]
    ranking += [
        [x.name, str(x.k), number(x.agreement, 2), number(x.saving, 2), x.stable, x.verdict]
        for x in findings
    ]
    summary |= {
        "headline": _VERDICTS[best.verdict].format(name=name, k=k),
        "noise": best.noise,
        "labelings": ranking,
        "evidence": {"sentences": list(best.sentences), "surrogate": best.evidence.surrogate},
    }
    rows = rows_of(job, names_rows=bool(subject.roles.id))
    roles = replace(
        subject.roles, ignore=tuple(x for x in subject.roles.ignore if x not in subject.labelings)
    )
    options = [("--labels", name) for name in subject.labelings]
    options += [*request_options(request), *role_options(roles)]
    options += [] if job.kind == "table" else [("--kind", job.kind)]
    command = command_line("audit", _file_name(job), options)
    tags = [plain(label) for label in best.clusters] if is_short else []
    groupings = [Grouping(record, summary, rows if with_rows else None, [command])]
    figures = summary["headline"], _file_name(job), missing_shares(rows)
    return ClusteringReport(record, groupings, *figures, "audit.html", tags)
