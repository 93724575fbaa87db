"""Show audited labels as a clustering of our own is shown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clusterjury.api.showing import names_of, profiled, rows_of
from clusterjury.api.subject import Subject
from clusterjury.models.predictor import OnePopulation
from clusterjury.records.audit import Finding
from clusterjury.records.clustering import Clustering, View
from clusterjury.report.clustering import ClusteringReport
from clusterjury.report.command import command_line, request_options, role_options
from clusterjury.report.summary import summarize
from clusterjury.report.text import plain
from clusterjury.report.wording import counted
from clusterjury.selection.outcome import Level
from clusterjury.selection.request import Request

_VERDICTS = {
    "separated": "{name} marks {k}, with gaps between them",
    "overlapping": "{name} marks {k} that are not clearly separated",
    "none": "{name} does not mark real clusters",
    "too_little_data": "Too little data to judge {name}",
}


def audit_report(
    subject: Subject, findings: Sequence[Finding], request: Request, notes: tuple[str, ...]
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
    view = profiled(View(level, labels, sure, best.sizes, best.code_length, savings), job)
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
    names = names_of(view, job)
    if not is_short:
        names = tuple(
            f"{plain(x, 40)} ({name})" for x, name in zip(best.clusters, names, strict=True)
        )
    summary = summarize(record, best.evidence, names)
    name, k = f"\u201c{plain(best.name, 40)}\u201d", counted(best.k, "cluster")
    summary |= {
        "headline": _VERDICTS[best.verdict].format(name=name, k=k),
        "noise": best.noise,
        "labelings": findings,
        "evidence": {"sentences": list(best.sentences), "surrogate": best.evidence.surrogate},
    }
    rows = rows_of(job)
    roles = replace(
        subject.roles, ignore=tuple(x for x in subject.roles.ignore if x not in subject.labelings)
    )
    options = [("--labels", name) for name in subject.labelings]
    options += [*request_options(request), *role_options(roles)]
    options += [] if job.kind == "table" else [("--kind", job.kind)]
    command = command_line("audit", rows.file_name, options)
    tags = [plain(label) for label in best.clusters] if is_short else []
    return ClusteringReport(record, summary, rows, command, "audit.html", tags)
