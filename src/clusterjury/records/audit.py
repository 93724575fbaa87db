"""What an audit finds. It holds no ids and no rows."""

from dataclasses import asdict, dataclass
from typing import Any

from clusterjury.evidence.certificates import DensityCertificate
from clusterjury.evidence.record import Evidence
from clusterjury.runtime.arrays import Floats
from clusterjury.selection.outcome import Verdict
from clusterjury.selection.structures import Structures

POOR_RECOVERY = 0.8


@dataclass(frozen=True, eq=False)
class Finding:
    """On one labeling. Figures by cluster follow `clusters`."""

    name: str
    clusters: tuple[str, ...]
    """The labels as text, in sorted order, without noise."""
    sizes: Floats
    noise: float
    """The share of the rows that are labelled -1 or not at all."""
    verdict: Verdict
    reason: str
    code_length: float
    """Bits for the data and the labels, with noise as one more cluster. Fewer is better."""
    saving: float
    """Bits a row by which that is shorter than the code of one population."""
    agreement: float | None
    """The mean adjusted Rand index with the jury's candidates, by their support. It ranks."""
    recovery: float | None
    """The adjusted Rand index of the labels against a fit of the clusterer or the surrogate."""
    evidence: Evidence
    structures: Structures | None = None
    certificate: DensityCertificate | None = None
    """Only with a clusterer, since bare labels have seen every row."""

    @property
    def k(self) -> int:
        return len(self.clusters)

    @property
    def stability(self) -> Floats:
        """Each cluster's mean Jaccard overlap with its refits; NaN if there is one cluster."""
        return self.evidence.stability.jaccard[: self.k]

    @property
    def stable(self) -> str:
        """Such as "3 of 4": the clusters that are graded stable."""
        grades = [each.grade for each in self.evidence.grades if each]
        return f"{grades.count('stable')} of {self.k}" if grades else "-"

    @property
    def sentences(self) -> tuple[str, ...]:
        said = list(self.evidence.sentences)
        if self.recovery is not None:
            who = "That stand-in" if self.evidence.surrogate else "A fresh fit"
            figure = f"{who} recovers the labels with an adjusted Rand index of {self.recovery:.2f}"
            is_doubted = self.recovery < POOR_RECOVERY and not self.evidence.surrogate
            doubt = ", so the figures below may understate them" * is_doubted
            said.insert(bool(self.evidence.surrogate), f"{figure}{doubt}.")
        if self.structures is not None:
            said.append(self.structures.sentence)
        if self.certificate is not None:
            said.append(str(self.certificate))
        return tuple(said)

    def to_dict(self) -> dict[str, Any]:
        evidence = self.evidence.to_dict()
        structures = self.structures
        return {
            "name": self.name,
            "k": self.k,
            "verdict": self.verdict,
            "reason": self.reason,
            "clusters": list(self.clusters),
            "sizes": self.sizes.tolist(),
            "noise": self.noise,
            "code_length": self.code_length,
            "saving": self.saving,
            "agreement": self.agreement,
            "recovery": self.recovery,
            "stability": evidence["stability"]["jaccard"][: self.k],
            "sentences": list(self.sentences),
            "evidence": evidence,
            "structures": structures and {**asdict(structures), "best": structures.best},
            "certificate": self.certificate and asdict(self.certificate),
        }
