"""`Mixture`: EM for any mix of categories, ordered answers, counts and numbers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from clusterjury.data.dataset import by_blocks
from clusterjury.data.roles import find_columns
from clusterjury.data.table import Table
from clusterjury.estimators.tabular import TableEstimator
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import COVARIANCES, Covariance, Fit, Form
from clusterjury.models.mixture.encoding import Encoding, Events, plain_encoding
from clusterjury.models.mixture.likelihood import Multistart, best_size
from clusterjury.models.mixture.maximization import NO_PRIOR, SHIFTED, Prior
from clusterjury.models.mixture.search import MAX_COMPONENTS, default_covariances
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError, one_of, whole_number
from clusterjury.runtime.tasks import running

MAX_CORRELATED = 2000


class Mixture(TableEstimator):
    """A finite mixture, fitted by maximum likelihood or under conjugate priors.

    Categories are latent-class items and numbers are jointly Gaussian. Gaps are integrated out.
    A column that `types` calls "ordered" shifts between clusters by one slope (adjacent-category
    logits), and one that it calls "count" is Poisson. A guessed type never restricts the model:
    such columns get free levels, or a Gaussian.

    Args:
        n_clusters: The number of components, or None to choose it by `criterion`.
        covariance: "full", "tied", "diagonal" or "spherical" (in standardized units). "auto" is
            "full" for up to 100 numbers and two rows for each number and cluster, else "diagonal".
        prior: A `clusterjury.Prior`, or None for maximum likelihood.
        k_prior: A mapping or a function from k to its prior weight; uniform by default.
        criterion: "bic" or "icl".
        max_k: The most components to consider.
        n_init: Random starts. By default two that agree on clear-cut clusters are enough;
            otherwise there are 4, and up to 36 on a small table with categories.
        max_iter: The most EM steps in one run.
        types, missing, transform, outliers: As for `clusterjury.cluster`. Given `n_clusters`,
            `outliers` is "keep" by default, so that every row is fitted.

    Attributes:
        labels_, n_clusters_, weights_: The clusters, from the largest.
        notes_: How the columns were read. The figures below are of the columns so recoded.
        probabilities_: For each categorical or ordered column, [cluster, level] chances.
        levels_: The names of those levels.
        rates_: For each count column, each cluster's mean.
        numeric_columns_, means_, covariances_: The Gaussian part, in the columns' own units.
        covariance_, n_parameters_, n_iter_, converged_: Of the final fit.
        criteria_: Where k was chosen, each k's criterion plus -2 log prior; lower is better.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        covariance: str = "auto",
        prior: Prior | None = None,
        k_prior: Mapping[int, float] | Callable[[int], float] | None = None,
        criterion: str = "bic",
        max_k: int = MAX_COMPONENTS,
        n_init: int | None = None,
        max_iter: int = 5000,
        types: Any = None,
        missing: Any = None,
        transform: Any = None,
        outliers: str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.covariance = covariance
        self.prior = prior
        self.k_prior = k_prior
        self.criterion = criterion
        self.max_k = max_k
        self.n_init = n_init
        self.max_iter = max_iter
        self.types = types
        self.missing = missing
        self.transform = transform
        self.outliers = outliers
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _encoding(self, table: Table) -> Encoding:
        columns = table.schema.columns
        self._ordered = {each.name for each in columns if each.declared and each.type == "ordered"}
        plain = plain_encoding(table, guarded=True)
        counts = [each.name for each in columns if each.declared and each.type == "count"]
        if not counts:
            return plain
        measures = tuple(each for each in plain.measures if each.name not in counts)
        return Encoding((*plain.coded, *map(Events, counts)), measures)

    def _covariance(self, design: Design, k: int | None) -> Covariance:
        if one_of("covariance", self.covariance, ("auto", *COVARIANCES)) == "auto":
            return default_covariances(design, k or 2)[-1]
        if self.covariance in ("tied", "full") and design.layout.d > MAX_CORRELATED:
            raise InputError(
                f"A {self.covariance} covariance takes at most {MAX_CORRELATED:,} numbers and "
                f'there are {design.layout.d:,}; use covariance="diagonal".'
            )
        return cast(Covariance, self.covariance)

    def _form(self, design: Design, k: int | None) -> Form:
        prior, names = self.prior or NO_PRIOR, design.layout.encoding.names
        if not isinstance(prior, Prior):
            raise InputError(f"prior is {prior!r}; give a clusterjury.Prior or None.")
        find_columns(names, [*prior.levels, *prior.means, *prior.variances], "prior")
        form = Form.free(design.layout, self._covariance(design, k), prior)
        shifted = [name in self._ordered for name in names]
        return replace(form, families=np.where(shifted, SHIFTED, form.families))

    def _k_cost(self, k: int) -> float:
        prior = self.k_prior
        weight = 1.0 if prior is None else prior(k) if callable(prior) else prior.get(k, 0.0)
        if not 0 <= weight < math.inf:
            raise InputError(f"k_prior gives {weight!r} at k={k}; give weights of zero or more.")
        return -math.log(weight) if weight else math.inf

    def _search(self, design: Design, k: int | None, seed: int) -> Fit:
        form, steps = self._form(design, k), whole_number("max_iter", self.max_iter)
        starts = None if self.n_init is None else whole_number("n_init", self.n_init)
        icl = one_of("criterion", self.criterion, ("bic", "icl")) == "icl"
        search = Multistart(
            design, form, seed, max_steps=steps, starts=starts, stops_early=starts is None
        )
        if k is None:
            max_k = whole_number("max_k", self.max_k)
            fit, costs = best_size(search, self._k_cost, icl, max_k)
            seen = design.weights @ ~np.isnan(design.numbers)
            units = seen @ np.log([each.scale for each in design.layout.encoding.measures])
            self.criteria_ = {size: 2 * float(cost + units) for size, cost in costs.items()}
        else:
            fit = search.run(k).fit
        self.n_parameters_ = form.n_parameters(design.layout, fit.k)
        self.covariance_ = form.covariance
        self.n_iter_, self.converged_ = fit.iterations, fit.converged
        return fit

    @property
    def weights_(self) -> Floats:
        return self.model_.shares

    @property
    def levels_(self) -> dict[str, tuple[str, ...]]:
        return {column.name: column.levels for column in self.schema_.coded}

    @property
    def probabilities_(self) -> dict[str, Floats]:
        coded = zip(self.model_.encoding.coded, self.model_.chances, strict=True)
        return {each.name: chances.T for each, chances in coded if not isinstance(each, Events)}

    @property
    def rates_(self) -> dict[str, Floats]:
        coded = zip(self.model_.encoding.coded, self.model_.chances, strict=True)
        return {each.name: rates[0] for each, rates in coded if isinstance(each, Events)}

    @property
    def numeric_columns_(self) -> list[str]:
        return [measure.name for measure in self.model_.encoding.measures]

    @property
    def _scales(self) -> Floats:
        return np.array([measure.scale for measure in self.model_.encoding.measures])

    @property
    def means_(self) -> Floats:
        centres = [measure.centre for measure in self.model_.encoding.measures]
        return self.model_.means * self._scales + centres

    @property
    def covariances_(self) -> Floats:
        """[cluster, column, column], whichever form was fitted."""
        spreads = self.model_.covariances
        square = spreads if spreads.ndim == 3 else spreads[:, :, None] * np.eye(spreads.shape[1])
        return square * np.outer(self._scales, self._scales)

    def score_samples(self, X: Any) -> Floats:
        """The log density of each row's observed values, in nats."""
        table = self._table(X)
        with running(self.n_jobs):
            return by_blocks(self.model_.log_density, table)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood, in nats."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def bic(self, X: Any) -> float:
        """Lower is better."""
        scores = self.score_samples(X)
        return float(self.n_parameters_ * math.log(len(scores)) - 2 * scores.sum())

    def aic(self, X: Any) -> float:
        """Lower is better."""
        return float(2 * self.n_parameters_ - 2 * self.score_samples(X).sum())
