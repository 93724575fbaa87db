"""Single tests of a clustering, for when `audit` is not enough.

`data` is what `cluster` reads. `clusterer` is a scikit-learn-style estimator, a function from rows
to labels, or a number of clusters, which means k-means in the data's own units unless a function
says otherwise. Further keywords are those of `cluster`: `seed`, `n_jobs`, `client`, `kind`,
`columns`, `ignore`, `types`, `missing`, `weights` and `frequencies`.
"""

from clusterjury.criteria.bounds import holdout_bound, mixture_bound, pac_bayes_bound
from clusterjury.diagnostics.compactness import (
    clusterability,
    has_good_clustering,
    optimality_radius,
)
from clusterjury.diagnostics.prediction import (
    certify_mixture,
    certify_queries,
    held_out_bits,
    hidden_columns,
    rank_columns,
    structures,
)
from clusterjury.diagnostics.stability import (
    ben_hur,
    bootstrap,
    instability,
    instability_curve,
    lange,
    null_stability,
    perturbation,
    prediction_strength,
)
from clusterjury.evidence.stability import DISTANCES

__all__ = [
    "DISTANCES",
    "ben_hur",
    "bootstrap",
    "certify_mixture",
    "certify_queries",
    "clusterability",
    "has_good_clustering",
    "held_out_bits",
    "hidden_columns",
    "holdout_bound",
    "instability",
    "instability_curve",
    "lange",
    "mixture_bound",
    "null_stability",
    "optimality_radius",
    "pac_bayes_bound",
    "perturbation",
    "prediction_strength",
    "rank_columns",
    "structures",
]
