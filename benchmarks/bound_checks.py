"""One simulated draw for each bound, from a population in which the truth is known.

The truth is exact, or else the mean over 20,000 fresh rows. Slack is in the bound's own units, and
a negative slack is a failure.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtr

from clusterjury import diagnostics as dx
from clusterjury.api.kinds import prepare
from clusterjury.data.roles import Roles
from clusterjury.data.table import Table
from clusterjury.evidence.certificates import Loss
from clusterjury.evidence.resampling import Units
from clusterjury.runtime.seeds import generator
from clusterjury.selection.request import Request
from clusterjury.selection.targets import select_for_target
from clusterjury.selection.within import Examination, TableCode, best_within, mixture_of

ROWS, FRESH = 600, 20_000


class Outcome(NamedTuple):
    slack: float
    beats_trivial: bool


def _blobs(rng, rows):
    groups = rng.integers(2, size=rows)
    return groups, rng.normal(size=(rows, 2)) + [6, 0] * groups[:, None]


def _mixture(rng):
    exam = Examination.of(Table.of_numbers(_blobs(rng, ROWS)[1]), mixture_of(2), 0)
    code = TableCode(exam.train, Table.of_numbers(_blobs(rng, FRESH)[1]))
    single = best_within(code.seen, np.zeros(exam.train.n_rows, int))
    return exam.density(0.05), code.bits(exam.fit), code.bits(single)


def mixture_bits_and_gain(rng):
    """The two bounds must hold together. Trivial is to prove no gain over one population."""
    certificate, bits, single = _mixture(rng)
    loss, gain = certificate.bits, certificate.gain
    above = loss.bound - bits.clip(loss.low, loss.high).mean()
    below = (single - bits).clip(gain.low, gain.high).mean() - gain.bound
    return Outcome(min(above, below), gain.bound > 0 and loss.bound < loss.high)


def queries(rng):
    """Twenty thresholds at once. Slack is that of the tightest."""
    cuts = np.linspace(-2, 8, 20)
    asked = {str(cut): lambda columns, cut=cut: columns["x0"] < cut for cut in cuts}
    answers = dx.certify_queries(_blobs(rng, ROWS)[1], 2, asked, n_jobs=1).values()
    pairs = list(zip(answers, (ndtr(cuts) + ndtr(cuts - 6)) / 2, strict=True))
    slack = min(min(true - answer.low, answer.high - true) for answer, true in pairs)
    return Outcome(slack, max(answer.error for answer in answers) < 0.5)


def _target(rng, column_of, trivial="baseline"):
    groups, points = _blobs(rng, ROWS)
    frame = pl.DataFrame(points, ["x0", "x1"]).with_columns(y=column_of(groups))
    job = prepare(frame, Roles.of(target="y"))
    selection = select_for_target(job.data, job.target, Request())
    level = next(level for level in selection.levels if level.k == selection.k)
    # The guesses that the bound is about are those of the half that proposed the clusters.
    train, _ = Units.of(job.data).halves(generator(0, "target"))
    loss = Loss.of(job.target, train).suited(train)
    guesses = loss.guesses[loss.rule(level.proba(job.data).argmax(axis=1), train)]
    groups, points = _blobs(rng, FRESH)
    guessed = guesses[level.proba(Table.of_numbers(points)).argmax(axis=1)]
    if loss.cap is None:
        truth = column_of(groups)
        wrong = np.array(job.target.schema.columns[0].levels)[guessed] != truth
        error = np.mean([wrong[truth == x].mean() for x in set(truth)] if loss.balanced else wrong)
    else:
        error = np.minimum(np.abs(guessed - column_of(groups)), loss.cap).mean()
    guarantee = selection.guarantees[selection.k]
    return Outcome(guarantee.bound - error, guarantee.bound < getattr(guarantee, trivial))


def category_target(rng):
    """Trivial is the error without clusters."""
    return _target(
        rng, lambda groups: np.where(groups ^ (rng.random(len(groups)) < 0.15), "a", "b")
    )


def number_target(rng):
    return _target(rng, lambda groups: 10.0 * groups + rng.normal(size=len(groups)))


def skewed_target(rng):
    """Trivial is the cap: so few skewed rows seldom prove a gain over no clusters."""
    return _target(rng, lambda groups: rng.lognormal(2.0 * groups, 1.5), "trivial")


def rare_target(rng):
    """One row in seven says yes. Trivial is the balanced error of any guess without clusters."""
    return _target(
        rng, lambda groups: np.where(rng.random(len(groups)) < 0.01 + 0.27 * groups, "yes", "no")
    )


def column_ranking(rng):
    """One telling column among nine idle ones, on which every rule errs half of the time.

    The rule for the telling column is taken to be Bayes's, from which it barely differs.
    """
    y = rng.random(ROWS) < 0.5
    idle = {f"c{j}": rng.integers(2 + 4 * j, size=ROWS) for j in range(9)}
    frame = pl.DataFrame({"clue": y ^ (rng.random(ROWS) < 0.2), "y": y} | idle)
    ranked = dx.rank_columns(frame, "y", types="category", n_jobs=1)
    slack = min(column.bound - (0.2 if column.name == "clue" else 0.5) for column in ranked)
    return Outcome(slack, ranked[0].name == "clue" and ranked[0].bound < 0.5)


def mixture_posterior(rng):
    """Of 200 thresholds, a mixture of the 20 luckiest. Each is a posterior of its own."""
    cuts = np.linspace(0, 6, 200)
    groups, points = _blobs(rng, ROWS)
    flipped = groups ^ (rng.random(ROWS) < 0.1)
    losses = np.mean((points[:, :1] > cuts) != flipped[:, None], axis=0)
    luckiest = np.argsort(losses)[:20]
    bound = dx.mixture_bound(np.ones(20), losses[luckiest], np.full(20, np.log(200)), ROWS)
    true = 0.1 + 0.8 * (ndtr(-cuts) + ndtr(cuts - 6)) / 2
    return Outcome(bound - true[luckiest].mean(), bound < 0.5)


CHECKS = (
    mixture_bits_and_gain,
    queries,
    category_target,
    number_target,
    skewed_target,
    rare_target,
    column_ranking,
    mixture_posterior,
)
