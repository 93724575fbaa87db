"""Whether a mixture accounts for all the dependence between the columns."""

import numpy as np

from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, posterior
from clusterjury.runtime.arrays import Floats, Ints

MOST_ROWS, MOST_VARIABLES = 6000, 400
LEEWAY = 1.5


def _observations(design: Design, rng: np.random.Generator) -> Design:
    """A bounded sample, with a repeated row written out so that each copy draws its own label."""
    if (design.weights % 1).any():
        return design.take(rng.permutation(design.n_rows)[:MOST_ROWS])
    rows = design.thinned(min(1.0, MOST_ROWS / design.size), rng)
    rows = rows.take(np.repeat(np.arange(rows.n_rows), rows.weights.astype(np.int64)))
    return rows.reweighted(np.ones(rows.n_rows))


def _variables(rows: Design, fit: Fit) -> tuple[Floats, Ints]:
    """Marks of the commonest levels, and numbers, NaN at gaps; and the block of each."""
    layout = rows.layout
    common = np.argsort(-fit.statistics[layout.levels].sum(axis=1), kind="stable")[:MOST_VARIABLES]
    columns = np.repeat(np.arange(layout.n_coded), layout.arities)[common]
    slots = rows.slots[:, columns]
    marks = np.where(
        slots == layout.starts[columns + 1] - 1, np.nan, slots == layout.levels[common]
    )
    numbers = rows.numbers[:, :MOST_VARIABLES]
    own = layout.n_coded + np.arange(numbers.shape[1]) * (not fit.form.full)
    return np.hstack([marks, numbers]), np.append(columns, own)


def accounts_for_rows(design: Design, fit: Fit, rng: np.random.Generator) -> bool:
    """Whether, within components, different columns covary about as much as chance would have it.

    Far more means that the components only patch a model that does not suit the rows. Far less
    means that the rows are no sample but a grid of combinations, which any patch leaves balanced.
    """
    rows = _observations(design, rng)
    values, blocks = _variables(rows, fit)
    chances = posterior(rows, fit)[0]
    labels = (chances.cumsum(axis=1)[:, :-1] < rng.random((rows.n_rows, 1))).sum(axis=1)
    seen, members = ~np.isnan(values), np.eye(fit.k)[labels].T * rows.weights
    values[~seen] = 0
    residuals = (values - (members @ values / np.maximum(members @ seen, 1e-9))[labels]) * seen
    weighted = residuals.T * rows.weights
    squares, expected = (weighted @ residuals) ** 2, weighted**2 @ residuals**2
    tested = (blocks[:, None] != blocks) & (expected > 1e-6)
    return not tested.any() or 1 / LEEWAY < np.mean(squares[tested] / expected[tested]) < LEEWAY
