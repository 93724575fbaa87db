"""Distal outcomes by the three-step method of Bolck, Croon and Hagenaars (2004).

Weighting each row by the inverse of the matrix of assignment errors undoes those errors, whatever
the outcome's distribution (Bakk and Vermunt, 2016).
"""

import numpy as np

from clusterjury.data.cells import quoted
from clusterjury.data.table import MISSING, Table
from clusterjury.models.mixture.encoding import column_of
from clusterjury.models.survey.assignment import Assignment
from clusterjury.models.survey.estimates import Relations, normal, proportion, wald
from clusterjury.runtime.arrays import Bools, Floats

MAX_LEVELS = 50


def outcome_means(assignment: Assignment, table: Table) -> Relations:
    """By class, the mean of each number and the share of each answer."""
    found, k = Relations([], [], []), len(assignment.errors)
    for column in table.schema.columns:
        cells, name = column_of(table, column.name), column.name
        seen = cells != MISSING if column.is_coded else ~np.isnan(cells)
        sizes = (table.weights * seen) @ np.linalg.inv(assignment.errors)[assignment.labels]
        if len(column.levels) > MAX_LEVELS or sizes.min() < 1:
            found.notes.append(f"The outcome {quoted(name)} has too few rows for each estimate.")
            continue
        values = (
            cells[:, None] == np.arange(len(column.levels)) if column.levels else cells[:, None]
        )
        means, covariance = _means(assignment, np.nan_to_num(values.astype(float)), seen)
        variances = np.diag(covariance).reshape(means.shape)
        for (group, at), mean in np.ndenumerate(means):
            pair = (float(mean), float(variances[group][at]))
            found.estimates.append(
                proportion(name, column.levels[at], group, *pair, sizes[group])
                if column.levels
                else normal(name, "mean", group, *pair)
            )
        contrast = np.kron(np.c_[-np.ones(k - 1), np.eye(k - 1)], np.eye(means.shape[1]))
        found.tests.extend(wald(name, contrast @ means.ravel(), contrast @ covariance @ contrast.T))
    return found


def _means(assignment: Assignment, values: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """[class, value] means, and their covariance."""
    inverse, weights = np.linalg.inv(assignment.errors), assignment.information.design.weights
    shares = inverse[assignment.labels] * seen[:, None]
    sizes = weights @ shares
    means = (shares.T * weights) @ values / sizes[:, None]
    direct = (values[:, None] - means) * (shares / sizes)[:, :, None]
    # [class, value, other class]: the other's total departure from this class's mean.
    departures = (means.T - means[:, :, None]) * sizes
    sensitivity = -np.einsum("tvu,st,t->tvus", departures, inverse, 1 / sizes)
    flat = sensitivity.reshape(means.size, *inverse.shape)
    return means, assignment.covariance(direct.reshape(len(direct), -1), flat)
