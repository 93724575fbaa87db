"""Put the evidence into sentences that an analyst can act on."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from clusterjury.evidence.held_out import HeldOut
from clusterjury.evidence.stability import RECURS, Stability
from clusterjury.runtime.arrays import Bools

if TYPE_CHECKING:
    from clusterjury.evidence.record import Evidence

_USUALLY = 0.8
_MOST_NAMED = 8


def sentences(evidence: "Evidence") -> tuple[str, ...]:
    stability, names = evidence.stability, evidence.names
    if len(stability.jaccard) < 2:
        return ("There is one cluster, so there is no division whose stability could be tested.",)
    if stability.resamples:
        said = [_recurrence(stability, names), _rows(stability), _null(evidence)]
        said.append("" if evidence.surrogate else _rivals(stability, names))
    else:
        said = ["Stability was not measured, as this clustering could not be fitted afresh."]
    if evidence.surrogate and stability.resamples:
        said.insert(
            0,
            f"The labels cannot be refitted, so {evidence.surrogate} stood in for their method. "
            "They have seen every row, so no figure here is a bound.",
        )
    if evidence.held_out is not None:
        said.append(_prediction(evidence.held_out, steady=stability.mean >= RECURS))
    return tuple(sentence[0].upper() + sentence[1:] for sentence in said if sentence)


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


def _recurrence(stability: Stability, names: Sequence[str]) -> str:
    def subject(chosen: Bools, verb: str) -> str:
        numbers = np.flatnonzero(chosen).tolist()
        return f"{_clusters(numbers, names)} {verb}{'s' if len(numbers) == 1 else ''}"

    firm = stability.recurs >= _USUALLY
    frail = ~firm & (stability.dissolves >= 0.3)
    loose = ~firm & ~frail
    clauses = []
    if firm.any():
        clauses.append(f"{subject(firm, 'recur')} in {stability.recurs[firm].mean():.0%}")
    if loose.any():
        share = 1 - stability.recurs[loose].mean()
        clauses.append(f"{subject(loose, 'shift')} markedly in {share:.0%}")
    if frail.any():
        clauses.append(f"{subject(frail, 'dissolve')} in {stability.dissolves[frail].mean():.0%}")
    clauses[0] += f" of {stability.resamples} resamples"
    advice = ""
    if frail.any():
        advice = f" Do not build on {'it' if frail.sum() == 1 else 'those'} without more data."
    return "; ".join(clauses) + "." + advice


def _rows(stability: Stability) -> str:
    measured = stability.rows[~np.isnan(stability.rows)]
    share = float(np.mean(measured < _USUALLY - 1e-6))
    if share < 0.01:
        return ""
    return f"{share:.0%} of the rows leave their cluster in more than one resample in five."


def _null(evidence: "Evidence") -> str:
    if evidence.null is None:
        return ""
    mean, null = evidence.stability.mean, evidence.null
    said = (
        f"The clusters overlap their refits by {mean:.2f} (Jaccard), "
        f"against {null.jaccard:.2f} for {null.description}"
    )
    if evidence.vetoed:
        return f"{said}: treat these clusters as arbitrary cuts."
    if evidence.second_look is not None:
        return (
            f"{said}. With nine rows in ten kept the overlap is {evidence.second_look:.2f}, "
            "so there are only just enough rows to find them."
        )
    if mean < null.jaccard + 0.03 and mean >= RECURS:
        return f"{said}, so stability alone does not show that they are real."
    return f"{said}."


def _rivals(stability: Stability, names: Sequence[str]) -> str:
    if stability.wins >= _USUALLY or not stability.rivals:
        return ""
    rival = stability.rivals[0]
    change = f"redraws {_clusters(rival.disputed, names)} ({rival.moved:.0%} of the rows)"
    if rival.wins >= _USUALLY:
        return f"In {rival.wins:.0%} of the resamples the method prefers an answer that {change}."
    return (
        f"The best clustering is not unique: this one wins {stability.wins:.0%} of the resamples, "
        f"and a rival that {change} wins {rival.wins:.0%}."
    )


def _prediction(held_out: HeldOut, *, steady: bool) -> str:
    figure = f"{abs(held_out.gain):.2f} bits a row (standard error {held_out.error:.2f})"
    if held_out.gain > 2 * held_out.error:
        return f"On held-out rows the clusters save {figure} over one population."
    excuse = " Such a model does not suit curved or nested shapes." * steady
    lead = "On held-out rows a simple model of each cluster predicts"
    if held_out.gain < -2 * held_out.error:
        return f"{lead} worse than one population, by {figure}.{excuse}"
    return f"{lead} no better than one population.{excuse}"
