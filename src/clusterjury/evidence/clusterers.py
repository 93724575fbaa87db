"""Turn any scikit-learn-style clusterer, or a function of the rows, into a `Refit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.mixture import GaussianMixture
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import derive, generator

_COLD_STARTS = 3


def name_of(clusterer: Any) -> str:
    return str(getattr(clusterer, "__name__", type(clusterer).__name__))


def is_pairwise(clusterer: Any) -> bool:
    """Whether it reads a square matrix of distances or affinities."""
    return any(_setting(clusterer, name) == "precomputed" for name in ("metric", "affinity"))


def _setting(clusterer: Any, name: str) -> str | None:
    value = getattr(clusterer, name, None)
    return value if isinstance(value, str) else None


@dataclass(frozen=True, eq=False)
class ClustererRefit:
    """Rows that a fit calls noise form one more cluster.

    A weak optimizer would pass for weak data, so a clusterer that reports its objective gets
    several starts and the best counts. One of them is warm, where `guide` allows; it wins only by
    a better objective on the sample, and so cannot make tied optima look stable.
    """

    clusterer: Any
    rows: Any
    """What the clusterer reads: an array, a frame, a sparse matrix or a list."""
    points: Any
    """Numbers for the same rows. Without `predict`, a row follows the nearest fitted one."""
    guide: Ints | None = None
    """Labels of all rows, whose means give the warm start."""

    def __post_init__(self) -> None:
        fits = hasattr(self.clusterer, "fit") or hasattr(self.clusterer, "fit_predict")
        if isinstance(self.clusterer, type) or not (fits or callable(self.clusterer)):
            raise InputError(
                f"clusterer is {self.clusterer!r}; give an estimator such as KMeans(3), "
                "or a function from rows to labels."
            )

    def __call__(self, weights: Floats, seed: int) -> Ints:
        drawn = np.flatnonzero(weights > 0)
        options = {}
        if np.any(weights[drawn] != 1):
            if hasattr(self.clusterer, "fit") and has_fit_parameter(
                self.clusterer, "sample_weight"
            ):
                options["sample_weight"] = weights[drawn]
            else:
                copies = weights[drawn] + generator(seed, "rounding").random(len(drawn))
                drawn = np.repeat(drawn, copies.astype(int))
        try:
            model, fitted = self._best_fit(drawn, options, seed)
            labels = self._extend(model, drawn, fitted)
        except (ValueError, TypeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{name_of(self.clusterer)} failed on a sample of {len(drawn)} rows ({cause}); "
                "give a clusterer that can fit half of this data."
            ) from error
        return np.unique(labels, return_inverse=True)[1]

    def _best_fit(self, drawn: Ints, options: dict[str, Any], seed: int) -> tuple[Any, Ints]:
        sample = _safe_indexing(self.rows, drawn)
        if is_pairwise(self.clusterer):
            sample = _safe_indexing(sample, drawn, axis=1)
        fits = [self._fit(sample, options, derive(seed, 0))]
        first = fits[0][0]
        if _cost(first) is None or not hasattr(first, "random_state"):
            return fits[0]
        fits += [self._fit(sample, options, derive(seed, i)) for i in range(1, _COLD_STARTS)]
        if warm := self._warm_start(first):
            fits.append(self._fit(sample, options, seed, **warm))
        return min(fits, key=lambda fit: _cost(fit[0]) or 0.0)

    def _fit(
        self, sample: Any, options: dict[str, Any], seed: int, **settings: Any
    ) -> tuple[Any, Ints]:
        model = clone(self.clusterer, safe=False)
        if hasattr(model, "get_params"):
            seeded = [name for name in model.get_params() if name.endswith("random_state")]
            model.set_params(**dict.fromkeys(seeded, seed), **settings)
        if hasattr(model, "fit_predict"):
            labels = model.fit_predict(sample, **options)
        elif hasattr(model, "fit"):
            model.fit(sample, **options)
            labels = model.labels_ if hasattr(model, "labels_") else model.predict(sample)
        else:
            labels = model(sample)
        return model, np.asarray(labels)

    def _warm_start(self, model: Any) -> dict[str, Any]:
        if self.guide is None or issparse(self.rows):
            return {}
        if isinstance(model, KMeans | MiniBatchKMeans):
            option, k = "init", model.n_clusters
        elif isinstance(model, GaussianMixture):
            option, k = "means_init", model.n_components
        else:
            return {}
        rows = np.asarray(self.rows, float)
        centres = np.array([rows[self.guide == c].mean(axis=0) for c in np.unique(self.guide)])
        return {option: centres, "n_init": 1} if len(centres) == k else {}

    def _extend(self, model: Any, drawn: Ints, fitted: Ints) -> Ints:
        if fitted.shape != drawn.shape:
            raise ValueError(f"it returned {fitted.size} labels")
        if is_pairwise(model):
            sign = -1 if _setting(model, "affinity") == "precomputed" else 1
            return fitted[(sign * np.asarray(self.rows)[:, drawn]).argmin(axis=1)]
        if hasattr(model, "predict"):
            return np.asarray(model.predict(self.rows))
        return fitted[pairwise_distances_argmin(self.points, self.points[drawn])]


def _cost(model: Any) -> float | None:
    if hasattr(model, "inertia_"):
        return float(model.inertia_)
    return -float(model.lower_bound_) if hasattr(model, "lower_bound_") else None
