"""Which coded columns merely echo another, and which are related to none."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Form, statistics_of
from clusterjury.models.mixture.scoring import level_costs, moments_of
from clusterjury.runtime.arrays import Bools, Floats

MAX_COLUMNS, MAX_LEVELS = 500, 64
DETERMINED = 0.95  # The share of a column's entropy that makes it a function of another.


class Links(NamedTuple):
    information: Floats
    """[coded column, any column]: nats a row, beyond chance, that the first tells of the second."""
    chance: Floats
    """The p-value of each."""
    entropy: Floats
    """[coded column]: nats a row."""


def links_of(design: Design) -> Links:
    layout, form = design.layout, Form.free(design.layout, "diagonal")
    information = np.zeros((layout.n_coded, layout.n_coded + layout.d))
    chance, entropy = np.ones_like(information), np.zeros(layout.n_coded)

    def fit(statistics: Floats) -> Floats:
        sizes, _, squares = (each.sum(axis=1) for each in moments_of(layout, statistics, False))
        spread = xlogy(sizes, squares / sizes) / 2
        return np.append(level_costs(layout, statistics).fit.sum(axis=1), spread)

    for index in range(min(layout.n_coded, MAX_COLUMNS)):
        codes, arity = design.slots[:, index] - layout.starts[index], layout.arities[index]
        if arity > MAX_LEVELS:
            # The rarer levels count as one, since the test needs rows in each.
            sizes = np.bincount(codes, design.weights, arity + 1)[:-1]
            ranks = np.argsort(np.argsort(-sizes, kind="stable")).clip(max=MAX_LEVELS - 1)
            codes, arity = np.append(ranks, MAX_LEVELS)[codes], MAX_LEVELS
        given = statistics_of(design, form, codes, arity + 1)[:, :-1]
        pooled = given.sum(axis=1, keepdims=True)
        saved = np.maximum(fit(pooled) - fit(given), 0)
        seen = layout.by_column((pooled[layout.levels, 0] > 0).astype(float))
        freedom = (min(seen[index], arity) - 1) * np.append(seen - 1, np.ones(layout.d))
        information[index] = np.maximum(saved - freedom / 2, 0) / design.size
        chance[index] = chdtrc(np.maximum(freedom, 1), 2 * saved)
        entropy[index] = information[index, index]
        if arity < layout.arities[index]:
            entropy[index] = fit(pooled)[index] / design.size
        information[index, index], chance[index, index] = 0, 1
    return Links(information, chance, entropy)


def echoes(links: Links) -> dict[int, int]:
    """Coded columns that repeat one other column rather than the clusters, and which.

    Two columns that agree look like two classes. But a class shows in many columns, so a link
    counts as an echo when it is a function shared by a minority of the columns, or when it is
    both columns' strongest by far.
    """
    information, n_coded = links.information, len(links.entropy)
    n_columns = information.shape[1]
    certain = links.chance[:, :n_coded] < 1e-3 / n_columns**2
    determines = certain & (information[:, :n_coded] >= DETERMINED * links.entropy)
    runner_up = np.sort(information, axis=1)[:, -2] if n_columns > 1 else np.zeros(n_coded)
    found: dict[int, int] = {}
    for child in np.lexsort((-np.arange(n_coded), links.entropy.round(9))).tolist():
        parent = int(information[child].argmax())
        if parent >= n_coded or not certain[child, parent]:
            continue
        while parent in found:
            parent = found[parent]
        copied = determines[parent, child] and 2 * (1 + determines[parent].sum()) <= n_columns
        paired = information[child, parent] > 4 * max(runner_up[child], runner_up[parent])
        if parent != child and (copied or paired):
            found[child] = parent
    return found


def related(links: Links) -> Bools:
    """The columns that depend on a coded one. A number may show clusters alone, so all count."""
    n_coded, n_columns = links.chance.shape
    linked = links.chance.min(axis=1, initial=1) < 0.1 / n_columns
    linked[MAX_COLUMNS:] = True  # These were not tested.
    return np.append(linked, np.ones(n_columns - n_coded, bool))
