"""The loop of EM, with momentum.

Where EM crawls, each step points much the same way as the last, so the statistics are carried on
past the E-step's (Nesterov's method, restarted as by O'Donoghue and Candes). A leap that loses
likelihood, or collapses a variance, is taken back.
"""

from typing import NamedTuple

import numpy as np

from clusterjury.models.mixture.expectation import Rows, expect
from clusterjury.models.mixture.maximization import Shape, maximize, tabulate
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel

PLAIN_STEPS = 3  # After a start or a setback, while the estimates may still be moving fast.
N_COUNTS = 6
STEPS, KEPT, STREAK, FLOORED, FLOORED_BEFORE, CONVERGED = range(N_COUNTS)


class Climb(NamedTuple):
    """A run under way."""

    statistics: Floats
    previous: Floats
    """The statistics of the last step that was kept."""
    estimates: Floats
    table: Floats
    imagined: Floats
    likelihoods: Floats
    """Of each step that was kept, and then of the latest. Its length limits the steps."""
    counts: Ints
    tolerance: float
    earlier: int
    """Steps taken by the run that this one goes on from."""
    cold_rounds: int
    """Rounds of the ordered model's inner fit in the first step."""


@helper
def _judge(climb: Climb) -> None:
    """Keep the latest step or take it back.

    The run has converged when the last quarter of its steps gained under the tolerance together.
    A window that grows tells slow progress from none, and sees past single precision's rounding.
    """
    counts, likelihoods, kept = climb.counts, climb.likelihoods, climb.counts[KEPT]
    gain = likelihoods[kept] - likelihoods[kept - 1] if kept else 0.0
    sound = gain > -climb.tolerance and counts[FLOORED] <= counts[FLOORED_BEFORE]
    if counts[STREAK] > PLAIN_STEPS and not sound:
        for entry in range(len(climb.statistics)):
            for k in range(climb.statistics.shape[1]):
                climb.statistics[entry, k] = climb.previous[entry, k]
        counts[STREAK] = 0
        return
    since = kept - 1 - (kept + climb.earlier) // 4
    counts[CONVERGED] = since >= 0 and abs(likelihoods[kept] - likelihoods[since]) < climb.tolerance
    counts[STREAK] = counts[STREAK] + 1 if gain >= 0 else 0
    counts[KEPT], counts[FLOORED_BEFORE] = kept + 1, counts[FLOORED]


@helper
def _leap(statistics: Floats, previous: Floats, n_counts: int, momentum: float) -> None:
    """No count, among the first `n_counts` entries, may fall by more than half."""
    for k in range(statistics.shape[1]):
        if previous[0, k] > statistics[0, k]:
            momentum = min(momentum, statistics[0, k] / (previous[0, k] - statistics[0, k]) / 2)
    for entry in range(len(statistics)):
        for k in range(statistics.shape[1]):
            now = statistics[entry, k]
            onward = now + momentum * (now - previous[entry, k]) if momentum > 0 else now
            statistics[entry, k] = max(onward, now / 2) if entry < n_counts else onward
            previous[entry, k] = now


@kernel
def turn(shape: Shape, climb: Climb) -> bool:
    """Follow an E-step, if there was one, with an M-step; or say that the run is over."""
    counts, most = climb.counts, len(climb.likelihoods)
    if counts[STEPS]:
        _judge(climb)
    if counts[CONVERGED] or counts[STEPS] == most:
        return False
    counts[STEPS] += 1
    if counts[STEPS] == most:
        counts[STREAK] = 0  # A last leap could not be taken back.
    momentum = max(counts[STREAK] - PLAIN_STEPS, 0) / max(counts[STREAK], 1)
    _leap(climb.statistics, climb.previous, shape.starts[-1], momentum)
    rounds = climb.cold_rounds if counts[STEPS] == 1 else 1
    maximize(climb.statistics, shape, climb.imagined, rounds, climb.estimates)
    counts[FLOORED] = tabulate(climb.estimates, shape, climb.table)
    return True


@kernel
def take_steps(rows: Rows, shape: Shape, climb: Climb, n_steps: int) -> bool:
    """Up to `n_steps` on one block of rows, without returning to Python. Is there more to do?"""
    no_chances, no_densities = np.empty((0, 0)), np.empty(0)
    for _ in range(n_steps):
        if not turn(shape, climb):
            return False
        climb.likelihoods[climb.counts[KEPT]] = expect(
            rows, climb.table, shape.full, climb.statistics, no_chances, no_densities
        )
    return True
