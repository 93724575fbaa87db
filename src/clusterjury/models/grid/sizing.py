"""Choose how many clusters each axis has: start with many, and merge while the code shortens."""

import math
from collections.abc import Sequence

import numpy as np

from clusterjury.criteria.marginal import dirichlet_costs
from clusterjury.models.grid.projection_kernels import merge
from clusterjury.models.grid.projections import (
    Problem,
    Solution,
    Tradeoff,
    prior_counts,
    project,
    random_start,
    seen_from,
)

FIRST_SWEEPS = 30
SWEEPS_AFTER_MERGE = 2


def code_length(problem: Problem, solution: Solution) -> float:
    """Nats for the ratings, the clusters' shares and their members."""
    shares = sum(
        (m - 1) / 2 * math.log(n) for n, m in zip(problem.sizes, solution.shape, strict=True)
    )
    ratings = float(dirichlet_costs(solution.tallies, prior_counts(problem.scale)).sum())
    return ratings + solution.information + shares


def _merged(problem: Problem, solution: Solution, axis: int, fewest: int, most: int) -> Solution:
    """With an axis's most similar clusters joined, down to `most` and on while that pays."""
    memberships, table = list(solution.memberships), seen_from(axis, solution.tallies)
    chances = memberships[axis].copy()
    k = merge(table, chances, prior_counts(problem.scale), fewest, most)
    if k == len(table):
        return solution
    memberships[axis] = chances[:, :k]
    return project(problem, memberships, Tradeoff(), SWEEPS_AFTER_MERGE)


def shortest_grid(
    problem: Problem, allowed: Sequence[range], widest: int, rng: np.random.Generator
) -> Solution:
    """One search over grids whose cluster counts lie in `allowed`, from `widest` or more a side."""
    shape = [min(n, max(widest, ks[-1])) for n, ks in zip(problem.sizes, allowed, strict=True)]
    start = random_start(problem, shape, rng)
    best = project(problem, start.memberships, Tradeoff(), FIRST_SWEEPS)
    while True:
        earlier = best
        for axis, ks in enumerate(allowed):
            # Between rounds, clusters that still look alike get time to draw apart.
            fewest = max(ks[0], min(ks[-1], 2 * best.shape[axis] // 3))
            best = _merged(problem, best, axis, fewest, ks[-1])
        if best is not earlier:
            continue
        # A merge may pay only once the ids have moved. The unmerged grid gets equal sweeps.
        options = [project(problem, best.memberships, Tradeoff(), SWEEPS_AFTER_MERGE)]
        for axis, (k, ks) in enumerate(zip(best.shape, allowed, strict=True)):
            if k > ks[0]:
                options.append(_merged(problem, best, axis, ks[0], k - 1))
        best = min(options, key=lambda option: code_length(problem, option))
        if best is options[0]:
            break
    if any(ks[0] > 1 for ks in allowed):
        return best
    # Where cells hold few ratings each, no single merge leads away from a fit to noise.
    alone = [np.ones((n, 1), np.float32) for n in problem.sizes]
    single = project(problem, alone, Tradeoff(), 1)
    return min(best, single, key=lambda option: code_length(problem, option))
