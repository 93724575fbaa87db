"""What the scikit-learn estimators share."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError, whole_number


def seed_from(random_state: Any) -> int:
    """An integer is the seed itself. None and NumPy's generators are drawn from."""
    if isinstance(random_state, Integral):
        return whole_number("random_state", random_state, least=0)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def cluster_count(n_clusters: Any, n_rows: int, name: str = "n_clusters") -> int | None:
    """A number of clusters that `n_rows` can fill, or None, which leaves the choice open."""
    if n_clusters is None:
        return None
    if whole_number(name, n_clusters) > n_rows:
        raise InputError(f"{name}={n_clusters} is more than n_samples={n_rows}; ask for fewer.")
    return int(n_clusters)


def warn_if_fewer(found: int, asked: int | None) -> None:
    if asked and found < asked:
        message = f"The rows can be told apart in only {found} clusters, not {asked}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def row_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """`sample_weight` as one float64 for each row, or None if it was not given."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; give {n_rows} weights.")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight is negative or all zero; give weights of zero or more.")
    return weights


def in_fitted_order(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A frame with its columns as at the fit. scikit-learn checks only labels that are text."""
    labels = list(X.columns) if hasattr(X, "iloc") and X.ndim == 2 else []
    if reset:
        estimator._column_labels = [label for label in labels if isinstance(label, Integral)]
    fitted = getattr(estimator, "_column_labels", [])
    is_moved = labels != fitted and len(set(labels)) == len(labels) and set(labels) == set(fitted)
    return X[fitted] if is_moved and labels else X
