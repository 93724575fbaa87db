"""StepMix as its users run it: categories coded from 0, numbers as diagonal Gaussians."""

import numpy as np
import pandas as pd


def prepared(frame):
    """The arguments for StepMix: numeric columns with over 10 values are standardized."""
    from stepmix.utils import get_mixed_descriptor

    table, groups = pd.DataFrame(frame.to_dict(as_series=False)), {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 10:
            model, table[name] = "gaussian_diag", (column - column.mean()) / column.std()
        else:
            codes = pd.factorize(column)[0]
            model, table[name] = "categorical", np.where(codes < 0, np.nan, codes)
        groups.setdefault(model + "_nan" * bool(table[name].isna().any()), []).append(name)
    return get_mixed_descriptor(table, **groups)


def fit(data, measurement, k, n_init=3):
    from stepmix.stepmix import StepMix

    options = {"n_init": n_init, "abs_tol": 1e-5, "random_state": 0, "progress_bar": 0}
    return StepMix(k, measurement=measurement, verbose=0, **options).fit(data)


def sweep(frame, max_k, patience=None, n_init=3):
    """The k of lowest BIC, and each k's mean log-likelihood."""
    data, measurement = prepared(frame)
    criteria, likelihoods = {}, {}
    for k in range(1, max_k + 1):
        model = fit(data, measurement, k, n_init)
        criteria[k], likelihoods[k] = model.bic(data), model.score(data)
        if patience and k - min(criteria, key=criteria.get) >= patience:
            break
    return min(criteria, key=criteria.get), likelihoods
