"""Choose how many clusters each axis has: start with many, and merge while the code shortens."""

import math
from collections.abc import Sequence

import numpy as np

from clusterjury.criteria.marginal import dirichlet_costs
from clusterjury.models.grid.projections import (
    Problem,
    Solution,
    Tradeoff,
    prior_counts,
    project,
    random_start,
)

FIRST_SWEEPS = 30
SWEEPS_AFTER_MERGE = 3


def code_length(problem: Problem, solution: Solution) -> float:
    """Nats for the ratings, the clusters' shares and their members."""
    shares = sum(
        (m - 1) / 2 * math.log(n) for n, m in zip(problem.sizes, solution.shape, strict=True)
    )
    ratings = float(dirichlet_costs(solution.tallies, prior_counts(problem.scale)).sum())
    return ratings + solution.information + shares


def _merged(problem: Problem, solution: Solution, axis: int) -> Solution:
    """With the two clusters of an axis joined whose ratings differ least."""
    tallies, prior = np.moveaxis(solution.tallies, axis, 0), prior_counts(problem.scale)
    tallies = tallies.reshape(len(tallies), -1, len(prior))
    apart = dirichlet_costs(tallies, prior).sum(axis=1)
    first, second = np.triu_indices(len(tallies), 1)
    joined = dirichlet_costs(tallies[first] + tallies[second], prior).sum(axis=1)
    pair = (joined - apart[first] - apart[second]).argmin()
    memberships = list(solution.memberships)
    fewer = np.delete(memberships[axis], second[pair], axis=1)
    fewer[:, first[pair]] += memberships[axis][:, second[pair]]
    memberships[axis] = fewer
    return project(problem, memberships, Tradeoff(), SWEEPS_AFTER_MERGE)


def shortest_grid(
    problem: Problem, allowed: Sequence[range], widest: int, rng: np.random.Generator
) -> Solution:
    """One search over grids whose cluster counts lie in `allowed`, from `widest` or more a side."""
    shape = [min(n, max(widest, ks[-1])) for n, ks in zip(problem.sizes, allowed, strict=True)]
    start = random_start(problem, shape, rng)
    best = project(problem, start.memberships, Tradeoff(), FIRST_SWEEPS)
    while True:
        counts = list(enumerate(zip(best.shape, allowed, strict=True)))
        too_many = [axis for axis, (k, ks) in counts if k > ks[-1]]
        axes = too_many or [axis for axis, (k, ks) in counts if k > ks[0]]
        options = [_merged(problem, best, axis) for axis in axes]
        if not too_many:
            # Equal sweeps for the unmerged grid, lest a merge be credited with their gain.
            options.append(project(problem, best.memberships, Tradeoff(), SWEEPS_AFTER_MERGE))
        earlier, best = best, min(options, key=lambda option: code_length(problem, option))
        if best.shape == earlier.shape:
            return best
