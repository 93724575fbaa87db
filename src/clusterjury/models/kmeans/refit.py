"""Fit k-means to the same points under many weightings, laying them out only once."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clusterjury.models.kmeans.cloud import Cloud, unit_scale
from clusterjury.models.kmeans.fit import as_rows, fit_kmeans, is_blurred
from clusterjury.models.kmeans.search import Search, sample_size
from clusterjury.runtime.arrays import Floats, Ints

TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class KMeansRefit:
    """Each call starts cold, and labels every row."""

    points: Floats
    k: int
    patience: int = 3

    @cached_property
    def _cloud(self) -> Cloud:
        return Cloud.of(as_rows(self.points), 1.0)

    def __reduce__(self) -> Any:
        return type(self), (self.points, self.k, self.patience)

    def __call__(self, weights: Floats, seed: int) -> Ints:
        # Passing over rows of no weight is cheaper than copying the others, unless those are few.
        if np.count_nonzero(weights > 0) > max(len(weights) / 4, 2 * sample_size(self.k)):
            cloud, n = copy(self._cloud), len(weights)
            cloud.exact_weights = np.zeros(len(cloud.weights))
            np.multiply(weights, unit_scale(weights.max()), out=cloud.exact_weights[:n])
            cloud.weights = cloud.exact_weights.astype(np.float32)
            search = Search(self.k, self.patience, TOLERANCE, 300, np.random.default_rng(seed))
            best = search.run(cloud, None)
            if len(best.centres) == self.k and not is_blurred(cloud, best):
                return best.labels[:n].astype(np.intp)
        return fit_kmeans(self.points, self.k, weights, seed, patience=self.patience).labels
