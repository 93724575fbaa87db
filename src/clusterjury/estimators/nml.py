"""`NMLClustering`: hard clustering by shortest code length."""

import math
from typing import Any, get_args

from clusterjury.data.table import Table
from clusterjury.estimators.tabular import TableEstimator
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit
from clusterjury.models.mixture.encoding import Encoding
from clusterjury.models.mixture.search import MAX_COMPONENTS
from clusterjury.models.nml import Name, Numbers, Search, nml_encoding, partitions
from clusterjury.runtime.errors import InputError, one_of, whole_number


class NMLClustering(TableEstimator):
    """The partition under which the rows and their labels take the fewest bits.

    Columns are taken as independent within a cluster, so dependent ones give fine clusters.

    Args:
        n_clusters: The number of clusters, or None to choose it, from 1.
        criterion: "nml", or a rival: "fnml", "bic", "icl", "uniform", "jeffreys" or "ess".
        search: "sg" (single moves), "km" (batch moves), "em", "kmsg" or "emsg".
        numbers: Code numeric columns as "gaussian", or by their MDL "histogram".
        ess: The equivalent sample size of that prior.
        max_k: The most clusters to consider.
        n_init: Random starts at each k up to 10, beside the splits and merges.
        types, missing, transform, outliers: As for `clusterjury.cluster`. Given `n_clusters`,
            `outliers` is "keep" by default, so that every row is fitted.

    Attributes:
        labels_, n_clusters_: The clusters, from the largest.
        notes_: How the columns were read.
        code_length_: Bits, under `criterion`. With histograms it covers the bins, not the values.
        code_lengths_: The same for every k tried.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        criterion: str = "nml",
        search: str = "emsg",
        numbers: str = "gaussian",
        ess: float = 1.0,
        max_k: int = MAX_COMPONENTS,
        n_init: int = 4,
        types: Any = None,
        missing: Any = None,
        transform: Any = None,
        outliers: str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.criterion = criterion
        self.search = search
        self.numbers = numbers
        self.ess = ess
        self.max_k = max_k
        self.n_init = n_init
        self.types = types
        self.missing = missing
        self.transform = transform
        self.outliers = outliers
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _encoding(self, table: Table) -> Encoding:
        return nml_encoding(table, one_of("numbers", self.numbers, get_args(Numbers)))

    def _search(self, design: Design, k: int | None, seed: int) -> Fit:
        if not 0 < self.ess < math.inf:
            raise InputError(f"ess is {self.ess!r}; give a number above zero.")
        found = partitions(
            design,
            min_k=k or 1,
            max_k=k or whole_number("max_k", self.max_k),
            criterion=one_of("criterion", self.criterion, get_args(Name)),
            search=one_of("search", self.search, get_args(Search)),
            sample_size=self.ess,
            restarts=whole_number("n_init", self.n_init),
            seed=seed,
        )
        self.code_lengths_ = {size: each.cost / math.log(2) for size, each in found.items()}
        best = min(found, key=lambda size: found[size].cost)
        self.code_length_ = self.code_lengths_[best]
        return found[best].fit
