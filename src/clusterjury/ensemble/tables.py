"""Deliberation for the rows of a table.

A table has no columns worth clustering, so the members meet through the rows. Each one relabels
every row by what the data says under its own clusters, plus what all the members first said of
that row, translated into its own labels. Members that repeat each other share one voice.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import likeness
from clusterjury.data.table import Table
from clusterjury.models.bottleneck.moves import membership
from clusterjury.models.mixture.design import Design, plain_design
from clusterjury.models.mixture.em import fit_within, labels_of, posterior, transfer
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import default_forms
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.tasks import checkpoint, parallel_map

Witness = Callable[[Ints], Floats]
"""From labels without gaps, of which some may be -1, to the data's [row, cluster] chances."""

_ROUNDS, _EM_STEPS = 6, 40
_ROWS_A_CLUSTER, _SETTLED = 1_000, 0.001
_NEIGHBOURS = 10
_MOST_SHAPE_COLUMNS = 8
_DOUBT = 0.3
"""No member is believed beyond this chance of a random answer."""
_MISFIT = 0.01
"""Nor is the data's word ever surer than this, since its model may be wrong."""


def deliberate_on_table(table: Table, labelings: Sequence[Ints], vote: Ints) -> list[Ints]:
    """The labelings afterwards. `vote` is their plain consensus, which picks the data's witness."""
    witness, weights = _witness(table, vote), table.weights
    rows = scattered(table.n_rows, 5000)
    alike = np.array([[likeness(a[rows], b[rows]) for a in labelings] for b in labelings])
    voices = 1 / np.maximum((np.maximum(alike, 0) ** 4).sum(axis=1), 1)
    marks = membership(*labelings)
    voices = np.repeat(voices, [labels.max() + 1 for labels in labelings])[:, None]

    def improve(labels: Ints) -> Ints:
        for _ in range(_ROUNDS):
            checkpoint()
            shared = (marks.T @ (membership(labels) * weights[:, None])).toarray()
            usual = np.bincount(labels + 1, weights)[1:]
            expected = np.outer(shared.sum(axis=1), usual / usual.sum())
            lifts = np.log(_DOUBT + (1 - _DOUBT) * (shared + 1e-9) / (expected + 1e-9))
            scores = np.log(witness(labels) + _MISFIT) + marks @ (voices * lifts)
            labels, before = without_gaps(scores.argmax(axis=1)), labels
            if np.mean(labels != before) <= _SETTLED:
                break
        return labels

    return parallel_map(improve, labelings, "deliberating")


def _witness(table: Table, vote: Ints) -> Witness:
    """A mixture, unless a row's neighbours explain the vote clearly better, as in curved shapes."""
    design = plain_design(table)
    sample, voted = _sample(design, vote)
    fits = {form: fit_within(sample, form, voted) for form in default_forms(design)}
    form = min(fits, key=lambda form: shortest_code(design.layout, fits[form])[0])

    def mixture(labels: Ints) -> Floats:
        part, known = _sample(design, labels)
        given = fit_within(part, form, known)
        fit = transfer(sample, given, 1e-4 * design.size, _EM_STEPS)
        # A mixture that has wandered off to another answer is no witness to this one.
        is_faithful = likeness(labels_of(sample, fit), voted) > 0.3
        return posterior(design, fit if is_faithful else given)[0]

    def hits(chances: Floats) -> float:
        return float(np.average(chances.argmax(axis=1) == vote, weights=table.weights))

    to_beat = hits(posterior(design, fits[form])[0]) + 0.025
    if to_beat > 1 or not 0 < design.layout.d <= _MOST_SHAPE_COLUMNS:
        return mixture
    neighbours = _neighbours(design)
    return neighbours if hits(neighbours(vote)) > to_beat else mixture


def _sample(design: Design, labels: Ints) -> tuple[Design, Ints]:
    """Enough labelled rows to fit each cluster, weighted to stand for all; and their labels."""
    shares = np.minimum(_ROWS_A_CLUSTER / np.maximum(np.bincount(labels + 1), 1), 1)
    shares[0] = 0
    chances = shares[labels + 1]
    rows = np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances)
    return design.take(rows).reweighted(design.weights[rows] / chances[rows]), labels[rows]


def _neighbours(design: Design) -> Witness:
    from scipy.spatial import KDTree

    points, n_rows = np.nan_to_num(design.numbers), design.n_rows
    count = min(_NEIGHBOURS, n_rows - 1)
    near = KDTree(points).query(points, list(range(2, count + 2)))[1].ravel()
    starts = np.arange(n_rows + 1) * count
    graph = sparse.csr_array(
        (design.weights[near] / design.weights.mean(), near, starts), (n_rows,) * 2
    )

    def witness(labels: Ints) -> Floats:
        votes = (graph @ membership(labels)).toarray() + 0.1
        return votes / votes.sum(axis=1, keepdims=True)

    return witness
