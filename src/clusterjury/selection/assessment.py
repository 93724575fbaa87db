"""The evidence that every result carries."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from clusterjury.data.dataset import Dataset
from clusterjury.data.graph import Graph
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import Part, held_out
from clusterjury.evidence.record import NOT_AT_THIS_K, NOT_SEPARATED, Evidence
from clusterjury.evidence.resampling import Refit, Resampled, Scheme, Units, resample
from clusterjury.evidence.stability import RECURS, RefitMatch, Stability, compare, summarize
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import derive, generator
from clusterjury.selection.judging import null_reference
from clusterjury.selection.outcome import Level, Selection
from clusterjury.selection.request import Request
from clusterjury.selection.within import coder_for

ROUNDS, COSTLY_ROUNDS = 4, 3
"""Each round refits on two disjoint halves."""
COSTLY_ROWS, COSTLY_COLUMNS = 2000, 500
"""Past either, searches work on samples or projections, and a refit is large beside them."""
GRAPH_ROUNDS = 2
"""Half of the nodes have three quarters of the edges, so a refit is nearly a whole search."""
EARLY_SHARE, ALIKE = 0.5, 0.95
"""The early rounds leave no doubt if every cluster comes back this nearly whole, or none recurs."""
SAMPLE_ROWS = (5_000, 50_000)
"""On large data a half gives way to a sample within this range."""
SMALLEST_CLUSTER_ROWS = 50
_HELD_OUT_CELLS = 1_000_000
_SECOND_LOOKS = 2


def assess(
    data: Dataset, selection: Selection, request: Request, labels: Ints | None = None
) -> tuple[Selection, Evidence]:
    """The evidence for the headline, and the selection with the verdict that this allows.

    `data` holds the rows that the search was given, and `labels` are the headline's, if at hand.
    Unless the user fixed k, "separated" needs every cluster to be stable.
    """
    headline = next(level for level in selection.levels if level.k == selection.k)
    evidence = assess_level(data, headline, request, labels)
    if selection.verdict != "separated" or not evidence.wavers:
        return selection, evidence
    if is_pinned(request, selection.k):
        return replace(selection, reason=f"{selection.reason} {NOT_AT_THIS_K}"), evidence
    reason = f"{selection.reason} {NOT_SEPARATED}"
    return replace(selection, verdict="overlapping", reason=reason), evidence


def is_pinned(request: Request, k: int) -> bool:
    """Whether the user ruled out a neighbouring number of clusters."""
    return not request.allows(k + 1) or (k > 2 and not request.allows(k - 1))


def assess_level(
    data: Dataset, level: Level, request: Request, labels: Ints | None = None
) -> Evidence:
    """The evidence for one level. Clusters keep the level's numbers, and rows the data's order."""
    if level.k == 1:
        labels = np.zeros(data.n_rows, np.intp)
    elif labels is None:
        labels = level.labels(data)
    wide = isinstance(data, Table) and len(data.schema.columns) > COSTLY_COLUMNS
    rounds = COSTLY_ROUNDS if wide or data.n_rows > COSTLY_ROWS else ROUNDS
    rounds = GRAPH_ROUNDS if isinstance(data, Graph) else rounds
    return gather(data, labels, level.refit, request.budget(rounds), request.seed)


class _Refits:
    """One method's fresh fits, beside the labels under test."""

    def __init__(self, refit: Refit | None, labels: Ints, weights: Floats, seed: int) -> None:
        self.refit, self.labels, self.weights, self.seed = refit, labels, weights, seed

    def _measure(self, *fits: Resampled) -> list[tuple[RefitMatch, Part]]:
        done = (fit for fit in fits if len(fit.labels))
        return [(compare(self.labels, fit.labels, self.weights), Part.of(*fit)) for fit in done]

    def _play(self, scheme: Scheme, rounds: range) -> list[list[tuple[RefitMatch, Part]]]:
        if self.refit is None:
            return [[]]
        return resample(_forgiving(self.refit), scheme, self._measure, rounds, self.seed)

    def stability(self, scheme: Scheme, rounds: int) -> tuple[Stability, list[Part]]:
        """With the first round's fits. If the early rounds leave no doubt, the rest are skipped."""
        early = max(round(EARLY_SHARE * rounds), 1)
        played = self._play(scheme, range(early))
        present = np.bincount(self.labels, self.weights) > 0
        seen = np.array([each.jaccard[present] for turn in played for each, _ in turn])
        if not all(played) or not (seen.min() >= ALIKE or seen.max() < RECURS):
            played += self._play(scheme, range(early, rounds))
        comparisons = [each for turn in played for each, _ in turn]
        return summarize(self.labels, comparisons, self.weights), [part for _, part in played[0]]


def gather(
    data: Dataset,
    labels: Ints,
    refit: Refit | None,
    rounds: int,
    seed: int,
    surrogate: str | None = None,
) -> Evidence:
    """The evidence for labels from 0 without gaps, at the price of up to `2 * rounds` refits.

    Rows labelled -1 are noise: they are fitted and predicted, but have no stability.
    """
    groups, counted = labels, data.weights
    if (noise := labels < 0).any():
        groups = np.where(noise, labels.max() + 1, labels)
        labels, counted = np.maximum(labels, 0), data.weights * ~noise
    units, seed = Units.of(data), derive(seed, "evidence")
    if not labels.any() or units.total < 4:
        return Evidence(summarize(labels, [], counted))
    sizes = np.bincount(labels, counted)
    wanted = math.ceil(SMALLEST_CLUSTER_ROWS * sizes.sum() / sizes[sizes > 0].min())
    most = min(max(wanted, SAMPLE_ROWS[0]), SAMPLE_ROWS[1])
    refits, halves = _Refits(refit, labels, counted, seed), partial(units.halves, most=most)
    stability, parts = refits.stability(halves, rounds)
    draws = 1 if stability.mean >= ALIKE else 2
    null = null_reference(data, labels, units, draws, seed) if stability.resamples else None
    evidence = Evidence(stability, null, surrogate=surrogate, on_halves=most >= units.total // 2)
    if evidence.fails_on_halves:
        kept = min(round(0.9 * units.total), 4 * most)
        again, _ = refits.stability(lambda rng: units.disjoint(rng, kept), _SECOND_LOOKS)
        evidence = replace(evidence, second_look=again.mean if again.resamples else None)
    if (coder := coder_for(data)) is None:
        return evidence
    # Labels fitted to one half have not seen the other, as the given labels have.
    if surrogate or len(parts) < 2:
        parts = [Part.of(half, groups) for half in halves(generator(seed, "held out"))]
    size = min(units.total, 2 * most, data.weights.sum())
    if isinstance(data, Table):
        rows = max(_HELD_OUT_CELLS // len(data.schema.columns), wanted)
        size *= min(1, rows / len(parts[0].rows))
        parts = [part.thinned(rows) for part in parts]
    return replace(evidence, held_out=held_out(data, coder, parts[0], parts[1], size))


def _forgiving(refit: Refit) -> Refit:
    """A half may be too small or too uniform to fit. That costs one resample, not the result."""

    def attempt(weights: Floats, seed: int) -> Ints:
        try:
            return refit(weights, seed)
        except (InputError, np.linalg.LinAlgError):
            return np.empty(0, np.intp)

    return attempt
