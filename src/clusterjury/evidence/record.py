"""The evidence that a result carries, its veto, and its sentences."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from clusterjury.evidence.held_out import HeldOut
from clusterjury.evidence.stability import RECURS, Grade, Stability
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.stored import stored


@stored("null_reference")
class NullReference:
    """What `Stability.mean` comes to where there is nothing to find."""

    jaccard: float
    description: str


@stored("evidence")
class Evidence:
    """How far one clustering can be trusted. What could not be measured is NaN or None."""

    stability: Stability
    null: NullReference | None = None
    held_out: HeldOut | None = None
    surrogate: str | None = None
    """The method that was refitted in place of the one that made the labels."""
    names: tuple[str, ...] = ()
    """What the sentences call the clusters, if not by their numbers."""
    second_look: float | None = None
    """For clusters that fail on halves: `Stability.mean` with nine rows in ten kept."""
    on_halves: bool = False
    """Each rerun had half of the rows, and not a smaller sample."""
    surrogate_is_poor: bool = False
    """It cannot recover the labels even from all rows, so its reruns say little about them."""

    def grade(self, cluster: int) -> Grade | None:
        """Stable, shaky or unstable, with the counts. None where reruns cannot tell."""
        return None if self.surrogate_is_poor else self.stability.grade(cluster)

    @property
    def grades(self) -> tuple[Grade | None, ...]:
        return tuple(map(self.grade, range(len(self.stability.jaccard))))

    @property
    def wavers(self) -> bool:
        """Whether some cluster is graded less than stable, which rules out "separated"."""
        return any(each and each.grade != "stable" for each in self.grades)

    @property
    def sentences(self) -> tuple[str, ...]:
        """The findings in plain words, the most important first."""
        return sentences(self)

    @property
    def fails_on_halves(self) -> bool:
        """No cluster recurs, and together they do no better than cuts through one population.

        Matching the null is not enough by itself: one long cloud is always cut in the same place,
        and so are two groups that lie along it. A surrogate's failure may be its own fault.
        """
        if self.null is None or self.surrogate is not None or not self.stability.resamples:
            return False
        unstable = np.all(self.stability.jaccard < RECURS)
        return bool(unstable and self.stability.mean <= self.null.jaccard)

    @property
    def vetoed(self) -> bool:
        """They fail again with most rows kept. Halving alone can break up thin, real shapes."""
        return self.second_look is not None and self.second_look < RECURS

    def for_rows(self, place: Ints) -> Self:
        """Spread the figures of distinct rows over the input's. A place of -1 has no figure."""
        return replace(self, stability=self.stability.for_rows(place))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, without the figures for single rows."""
        stability, held = self.stability, self.held_out
        names = ("jaccard", "recurs", "dissolves", "mean", "wins")
        figures = {name: _listed(getattr(stability, name)) for name in names}
        rivals = [
            {"wins": rival.wins, "moved": rival.moved, "disputed": list(rival.disputed)}
            for rival in stability.rivals
        ]
        return {
            "sentences": list(self.sentences),
            "grades": [each and each._asdict() for each in self.grades],
            "vetoed": self.vetoed,
            "second_look": self.second_look,
            "surrogate": self.surrogate,
            "stability": {"resamples": stability.resamples, **figures, "rivals": rivals},
            "null": self.null and asdict(self.null),
            "held_out": held and {**asdict(held), "gain": held.gain},
        }


def _listed(values: Any) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()


# Put the evidence into sentences that an analyst can act on.

_USUALLY = 0.8
_MOST_NAMED = 8

NOT_SEPARATED = "But not every cluster comes back in reruns, so they do not count as separated."
NOT_AT_THIS_K = "But at the k that you allowed, not every cluster comes back in reruns."


def sentences(evidence: "Evidence") -> tuple[str, ...]:
    stability, names = evidence.stability, evidence.names
    if len(stability.jaccard) < 2:
        return ("There is one cluster, so there is no division whose stability could be tested.",)
    if not stability.resamples:
        said = ["Stability was not measured, as this clustering could not be fitted afresh."]
    elif evidence.surrogate_is_poor:
        said = ["Its reruns say little about these labels, so the clusters get no grade."]
    else:
        said = [_recurrence(evidence), _rows(stability), _null(evidence)]
        said.append("" if evidence.surrogate else _rivals(stability, names))
    if evidence.surrogate and stability.resamples:
        said.insert(
            0,
            f"The labels cannot be refitted, so {evidence.surrogate} stood in for their method. "
            "They have seen every row, so no figure here is a bound.",
        )
    if evidence.held_out is not None:
        said.append(
            _prediction(evidence.held_out, steady=any(evidence.grades) and not evidence.wavers)
        )
    return tuple(filter(None, said))


def _clusters(chosen: Sequence[int], names: Sequence[str]) -> str:
    """Such as "cluster 3" or "clusters 0 to 2 and 5"."""
    parts: list[str] = []
    if not names:
        for _, pairs in groupby(enumerate(chosen), lambda pair: pair[1] - pair[0]):
            run = [str(number) for _, number in pairs]
            parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    else:
        parts = [names[number] for number in chosen]
    if len(parts) > _MOST_NAMED:
        return f"{len(chosen)} clusters"
    if len(parts) > 1:
        parts[-2:] = [f"{parts[-2]} and {parts[-1]}"]
    return ("cluster " if len(chosen) == 1 else "clusters ") + ", ".join(parts)


def _recurrence(evidence: "Evidence") -> str:
    said, grades = list[str](), evidence.grades
    reruns = f" reruns on {'half' if evidence.on_halves else 'a sample'} of the rows"
    for word in ("stable", "shaky", "unstable"):
        counts = {at: x.came_back for at, x in enumerate(grades) if x and x.grade == word}
        if not counts:
            continue
        named = _clusters(list(counts), evidence.names)
        claim = f"is {word}: it" if len(counts) == 1 else f"are {word}: each"
        span = " to ".join(map(str, sorted({min(counts.values()), max(counts.values())})))
        said.append(
            f"{named[0].upper()}{named[1:]} {claim} came back in {span} of "
            f"{evidence.stability.resamples}{'' if said else reruns}."
        )
        if word == "unstable":
            named = named if named.startswith("cluster") else "the clusters graded unstable"
            said.append(f"Do not build on {named} without more data.")
    return " ".join(said)


def _rows(stability: Stability) -> str:
    n, measured = stability.resamples, stability.rows[~np.isnan(stability.rows)]
    often = n // 5 + 1
    share = float(np.mean(np.rint((1 - measured) * n) >= often))
    if share < 0.01:
        return ""
    return f"{share:.0%} of the rows leave their cluster in {often} or more of the {n} reruns."


def _null(evidence: "Evidence") -> str:
    if evidence.null is None or evidence.stability.mean >= evidence.null.jaccard + 0.03:
        return ""
    said = "Together the clusters come back little or no better than arbitrary groups do"
    if evidence.vetoed:
        return f"{said}: treat them all as arbitrary cuts."
    if evidence.second_look is not None:
        return (
            f"{said}. They do better with nine rows in ten kept, "
            "so there are only just enough rows to find them."
        )
    return f"{said}, so reruns alone do not show that they are real."


def _rivals(stability: Stability, names: Sequence[str]) -> str:
    if stability.wins >= _USUALLY or not stability.rivals:
        return ""
    n, rival = stability.resamples, stability.rivals[0]
    change = f"redraws {_clusters(rival.disputed, names)} ({rival.moved:.0%} of the rows)"
    if rival.wins >= _USUALLY:
        return f"In {rival.wins * n:.0f} of {n} reruns the method prefers an answer that {change}."
    return (
        f"The best clustering is not unique: this one wins {stability.wins * n:.0f} of {n} reruns, "
        f"and a rival that {change} wins {rival.wins * n:.0f}."
    )


def _prediction(held_out: HeldOut, *, steady: bool) -> str:
    """The rival is one simple model. The verdict's "one population" may have any shape."""
    lead = "On rows left out of the fit, a simple model of each cluster predicts"
    rival = "than one such model of all rows"
    figure = f"by {abs(held_out.gain):.2f} bits a row (standard error {held_out.error:.2f})"
    if held_out.gain > 2 * held_out.error:
        return f"{lead} better {rival}, {figure}."
    excuse = " Such a model does not suit curved or nested shapes." * steady
    if held_out.gain < -2 * held_out.error:
        return f"{lead} worse {rival}, {figure}.{excuse}"
    return f"{lead} neither clearly better nor worse {rival}.{excuse}"
