"""`audit`: the evidence for labels from any tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterjury.api.auditor import Auditor, Subject
from clusterjury.api.outputs import WithPage
from clusterjury.api.pages import audit_report
from clusterjury.data.cells import listed
from clusterjury.data.roles import Columns, Outliers, Roles
from clusterjury.evidence.record import Evidence
from clusterjury.records.audit import Finding
from clusterjury.report.text import plain, plain_data
from clusterjury.report.wording import counted, number
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from clusterjury.selection.outcome import Verdict
from clusterjury.selection.request import Effort, Request, Scale


@dataclass(frozen=True, eq=False, repr=False)
class Audit(WithPage):
    """The findings, best first. Its own figures are the best one's; `audit[name]` has any other."""

    findings: tuple[Finding, ...]
    ranking: list[Any]
    """The labelings' names by falling agreement with the jury."""
    notes: tuple[str, ...]
    subject: Subject | None
    """None after pickling, which leaves the rows behind."""
    request: Request

    def __getitem__(self, name: Any) -> Finding:
        return {finding.name: finding for finding in self.findings}[str(name)]

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict

    @property
    def k(self) -> int:
        return self.findings[0].k

    @property
    def stability(self) -> Floats:
        """One figure for each cluster, in the sorted order of the labels."""
        return self.findings[0].stability

    @property
    def code_length(self) -> float:
        return self.findings[0].code_length

    @property
    def evidence(self) -> Evidence:
        return self.findings[0].evidence

    @property
    def bound(self) -> float | None:
        """With a clusterer: a 95% bound on the clipped bits of a new row. Bare labels get none."""
        certificate = self.findings[0].certificate
        return None if certificate is None else certificate.bits.bound

    def to_dict(self) -> dict[str, Any]:
        labelings = {finding.name: finding.to_dict() for finding in self.findings}
        summary = {
            **self.findings[0].to_dict(),
            "bound": self.bound,
            "ranking": list(labelings),
            "labelings": labelings,
            "notes": list(self.notes),
        }
        return dict(plain_data(summary))

    @property
    def _input(self) -> Path | None:
        return self.subject.job.path if self.subject else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"subject": None}

    def _page(self, *, rows: bool = True) -> str:
        if self.subject is None:
            raise InputError("A pickled audit holds no rows; audit the data again for a report.")
        found = self.subject, self.findings, self.request, self.notes
        return audit_report(*found, with_rows=rows).page()

    def __str__(self) -> str:
        best, lines = self.findings[0], []
        if len(self.findings) > 1:
            width = max(len(plain(name, 30)) for name in [*self.ranking, "labeling"])
            lines = [f"{'labeling':{width}}     k  agreement  bits saved a row     stable  verdict"]
            for each in self.findings:
                lines.append(
                    f"{plain(each.name, 30):{width}}  {each.k:4}  {number(each.agreement, 2):>9}  "
                    f"{each.saving:16.3f}  {each.stable:>9}  {each.verdict}"
                )
            lines.append("")
        clusters = counted(best.k, "cluster")
        noise = f" and {best.noise:.0%} noise" if best.noise else ""
        lines.append(f"{plain(best.name, 60)}: {clusters}{noise}. Verdict: {best.verdict}.")
        return "\n".join([*lines, *map(plain, (best.reason, *best.sentences))])


def audit(
    data: Any,
    labels: Any,
    clusterer: Any = None,
    seed: int = 0,
    *,
    columns: Columns = None,
    ignore: Columns = None,
    id: Columns = None,
    text: Columns = None,
    types: Any = None,
    missing: Any = None,
    transform: Any = None,
    outliers: Outliers = "assign",
    weights: Any = None,
    frequencies: Any = None,
    scale: Scale = "auto",
    kind: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    effort: Effort = "normal",
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Audit:
    """Say how far labels made elsewhere can be trusted, and rank several on one scale.

    Args:
        data: As for `cluster`, which also explains the keyword options.
        labels: One label of any type for each row, with -1 or a missing value for noise; the name
            of a column, which is then left out of the data; a file; or a dict of named labelings.
        clusterer: What made the labels, to be refitted on resamples: a scikit-learn-style
            estimator or a function from rows to labels, or a dict of them by the labelings' names.
            Without one a named surrogate stands in, and no bound is claimed.

    Raises:
        ValueError: The data, the labels or an option cannot be used.
    """
    if labels is None:
        raise InputError("labels is None; give one for each row, or call cluster to find some.")
    request = Request.of(scale=scale, effort=effort, seed=seed)
    roles = Roles.of(
        data,
        columns=columns,
        ignore=ignore,
        id=id,
        text=text,
        types=types,
        missing=missing,
        transform=transform,
        outliers=outliers,
        weights=weights,
        frequencies=frequencies,
    )
    with running(n_jobs, progress=progress, client=client):
        subject = Subject.of(
            data, labels, roles, kind, sheet=sheet, header=header, encoding=encoding
        )
        clusterers = _by_name(clusterer, list(subject.labelings))
        auditor = Auditor(subject, request)
        findings = [auditor.examine(name, clusterers.get(name)) for name in subject.labelings]
    ranked = sorted(findings, key=lambda each: (-round(each.agreement or 0, 9), each.code_length))
    keys = {str(key): key for key in labels} if isinstance(labels, Mapping) else {}
    ranking = [keys.get(finding.name, finding.name) for finding in ranked]
    return Audit(tuple(ranked), ranking, (*subject.job.notes, *auditor.notes), subject, request)


def _by_name(clusterer: Any, names: list[str]) -> dict[str, Any]:
    if clusterer is None:
        return {}
    if isinstance(clusterer, Mapping):
        if unknown := sorted({str(name) for name in clusterer} - set(names)):
            raise InputError(f"clusterer names {listed(unknown)}; choose from {listed(names)}.")
        return {str(name): each for name, each in clusterer.items()}
    if len(names) > 1:
        raise InputError("With several labelings, give clusterer as a dict by the same names.")
    return {names[0]: clusterer}
