"""The second of three steps: assign each row to a class, and estimate how often that errs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterjury.models.survey.information import Information
from clusterjury.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Assignment:
    labels: Ints
    errors: Floats
    """[true class, assigned class]: each row sums to one."""
    information: Information
    residual_slopes: Floats | None
    """[parameter, true class x assigned class]: how a row's score moves `errors`."""

    @classmethod
    def of(cls, information: Information) -> Self:
        posterior, k = information.posterior, information.fit.k
        labels, masses = posterior.argmax(axis=1), posterior * information.design.weights[:, None]
        errors = masses.T @ np.eye(k)[labels] / masses.sum(axis=0)[:, None]
        if information.inverse is None:
            return cls(labels, errors, information, None)
        slopes = np.zeros((k, information.width, k, k))
        for rows, scores in information.scores():
            misses = (np.eye(k)[labels[rows], None] - errors) * information.design.weights[
                rows, None, None
            ]
            # A chance r_t changes by r_t times its class's own score, less r_t times the row's.
            scores[:, :, 0] += information.fit.estimates[0]
            slopes -= np.tensordot(scores, misses * posterior[rows, :, None], (0, 0))
            for group in range(k):
                slopes[group, :, group] += scores[:, group].T @ misses[:, group]
        return cls(labels, errors, information, information.inverse @ slopes.reshape(-1, k * k))

    def covariance(self, direct: Floats, sensitivity: Floats) -> Floats:
        """Of estimates that each row moves `direct`ly, and through the estimate of `errors`.

        `direct` is [row, estimate] and `sensitivity` is [estimate, true class, assigned class].
        This carries the doubt of the first step along, as Bakk, Oberski and Vermunt (2014) advise.
        """
        information, (k, _), size = self.information, self.errors.shape, direct.shape[1]
        if self.residual_slopes is None or information.squared_weights is None:
            return np.full((size, size), np.nan)
        sizes = information.design.weights @ information.posterior
        through = (sensitivity / sizes[:, None]).reshape(size, k * k).T
        by_score, total = self.residual_slopes @ through, np.zeros((size, size))
        for rows, scores in information.scores():
            misses = np.eye(k)[self.labels[rows], None] - self.errors
            own = (misses * information.posterior[rows, :, None]).reshape(-1, k * k)
            influence = direct[rows] + own @ through + scores.reshape(len(own), -1) @ by_score
            total += influence.T @ (influence * information.squared_weights[rows, None])
        return total
