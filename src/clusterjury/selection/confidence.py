"""How sure a level may be of its rows, given that its model is wrong, as all are."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.predictor import Calibrated
from clusterjury.runtime.arrays import Floats
from clusterjury.selection import judge
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Level

ROWS = 1000
SCORES = ("dip", "least dip", "separation", "least separation", "silhouette", "valley", "cut")


class Doubts(NamedTuple):
    chances: Floats
    """[point, cluster]: the model's own."""
    ceilings: Floats
    """By cluster, the share of its surer half that stays with it in the other candidates."""
    features: Floats
    """What the judge estimates the share of correct labels from."""
    at_best: float
    """That share if the model were true. Only a mixture has a say in it."""

    @classmethod
    def of(cls, level: Level, jury: Jury, outcome: Outcome) -> Self:
        sample, view, k = jury.sample, jury.view_of(outcome.leader), level.k
        chances = level.proba(sample.table.take(sample.rows))
        labels, sure = chances.argmax(axis=1), chances.max(axis=1)
        stays = outcome.peers.stays(labels)
        is_core = (
            sure
            >= (np.bincount(labels, sure, k) / np.bincount(labels, None, k).clip(1))[labels] - 1e-9
        )
        ceilings = np.bincount(labels, stays * is_core, k) / np.bincount(labels, is_core, k).clip(1)
        is_mixture = isinstance(getattr(level.predictor, "model", level.predictor), MixtureModel)
        strangers = np.mean(labels[view.neighbours.indices[:, :5]] != labels[:, None])
        rates = (
            (1 - sure.mean()) * is_mixture,
            1 - stays.mean(),
            1 - outcome.voters.agreement(labels),
            strangers,
        )
        sizes = k, len(labels) / k, view.space.n_axes
        scores = [jury.scores[name][outcome.leader] for name in SCORES]
        scores.append(jury.ruling.chance_of_clusters)
        features = np.r_[np.log(np.abs(rates) + 0.003), np.log(sizes), is_mixture, scores]
        return cls(chances[:: 1 + len(labels) // ROWS], ceilings, features, 1 - rates[0])


def calibrated(level: Level, jury: Jury, outcome: Outcome) -> Level:
    """`level` has one component for each cluster."""
    chances, ceilings, features, at_best = Doubts.of(level, jury, outcome)
    accuracy = min(judge.accuracy(features[None], judge.shipped())[0], at_best)
    return replace(level, predictor=Calibrated.to(level.predictor, chances, ceilings, accuracy))
