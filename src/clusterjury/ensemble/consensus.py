"""One answer, or a few different ones, from labelings that were made anywhere."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import ranks_by_size, without_gaps
from clusterjury.criteria.partitions import entropy, likeness, mutual_information
from clusterjury.data.counts import Counts
from clusterjury.data.table import Table
from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.topics import leaning
from clusterjury.ensemble.voting import VOTES, Ballots, agreement, mcla
from clusterjury.models.bottleneck.moves import membership
from clusterjury.models.bottleneck.topics import Corpus
from clusterjury.models.mixture.design import Design, plain_design
from clusterjury.models.mixture.em import fit_within, labels_of, posterior, transfer
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import default_forms
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.tasks import checkpoint, parallel_map

# Deliberation for the rows of a table.
#
# A table has no columns worth clustering, so the members meet through the rows. Each one relabels
# every row by what the data says under its own clusters, plus what all the members first said of
# that row, translated into its own labels. Members that repeat each other share one voice.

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


# Find different good answers among labelings, such as one by colour and one by shape.

_SAME_CAMP = 0.35
"""The likeness, relative to what each labeling has with its closest, that joins two groups."""
_NESTED = 0.4
"""The share of the coarser answer's information that makes two answers one."""


def find_camps(
    labelings: Sequence[Ints], weights: Floats, stands_alone: Callable[[Ints], bool]
) -> list[list[int]]:
    """Groups that agree within and say little of each other, largest first; or all as one group.

    A labeling that no other supports is a camp only if it `stands_alone`.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    count, everyone = len(labelings), [list(range(len(labelings)))]
    if count < 2:
        return everyone
    first, second = np.triu_indices(count, 1)
    alike = np.zeros((count, count))
    alike[first, second] = [likeness(a, b, weights) for a, b in combinations(labelings, 2)]
    alike += alike.T
    above_chance = max(0.08, min(0.5, 12 / weights.sum()))
    # Noise lowers a labeling's likeness to all others by one factor, which this divides out.
    closest = np.where(alike.max(axis=1) > above_chance, alike.max(axis=1), 1.0)
    relative = alike[first, second] / np.sqrt(closest[first] * closest[second])
    groups = fcluster(linkage(np.maximum(1 - relative, 0), "average"), 1 - _SAME_CAMP, "distance")

    camps: list[list[int]] = []
    answers: list[Ints] = []
    found = [np.flatnonzero(groups == group).tolist() for group in np.unique(groups)]
    for members in sorted(found, key=lambda members: (-len(members), members[0])):
        own = [labelings[member] for member in members]
        if 8 * len(members) < count or (len(members) == 1 and not stands_alone(own[0])):
            continue
        answer = mcla(Ballots.of(own, weights), int(np.median([each.max() + 1 for each in own])))
        if answer.max() > 0 and not any(_are_nested(answer, each, weights) for each in answers):
            camps.append(members)
            answers.append(answer)
    return camps if len(camps) > 1 else everyone


def _are_nested(first: Ints, second: Ints, weights: Floats) -> bool:
    coarser = min(entropy(np.bincount(labels, weights)) for labels in (first, second))
    return mutual_information(first, second, weights) > _NESTED * coarser


@dataclass(frozen=True, eq=False)
class Answer:
    labels: Ints
    """Numbered by falling size."""
    confidence: Floats
    method: str
    agreement_before: float
    agreement_after: float | None

    def spread(self, given: Ints, rows: Ints) -> "Answer":
        """From `rows` to all of the [labeling, row] array. The rest go by the votes alone."""
        marks, labels = membership(*given), np.full(given.shape[1], -1)
        labels[rows] = self.labels
        shared = (marks.T @ membership(labels)).toarray()
        others = np.flatnonzero(labels < 0)
        votes = marks[others] @ (shared / np.maximum(shared.sum(axis=1, keepdims=True), 1))
        labels[others] = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
        confidence = np.zeros(len(labels))
        confidence[rows] = self.confidence
        confidence[others] = votes.max(axis=1) / np.maximum(votes.sum(axis=1), 1e-30)
        return replace(self, labels=labels, confidence=confidence)


def answer(
    labelings: Sequence[Ints],
    weights: Floats,
    data: Table | Counts | None,
    ks: Sequence[int] | None,
    methods: Sequence[str],
    seed: int,
) -> Answer:
    """Deliberate if there is data, then vote. Labels have no gaps, and -1 abstains."""
    # A vote before deliberation is only a guide, so one method is enough.
    labels, method = vote(labelings, weights, ks, methods if data is None else methods[:1], seed)
    after = None
    if data is not None and labels.max() > 0:
        if isinstance(data, Table):
            after = deliberate_on_table(data, labelings, labels)
        else:
            after = _deliberate_on_counts(data, labelings, labels, seed)
        labels, method = vote(after, weights, ks or [int(labels.max()) + 1], methods, seed)
    labels = ranks_by_size(labels, weights)[labels]
    return Answer(
        labels,
        support(labelings, weights, labels),
        method,
        agreement(labelings, weights),
        None if after is None else agreement(after, weights),
    )


def vote(
    labelings: Sequence[Ints],
    weights: Floats,
    ks: Sequence[int] | None,
    methods: Sequence[str],
    seed: int,
) -> tuple[Ints, str]:
    """Of the methods and the values of k, the outcome that is most like the labelings."""
    ballots = Ballots.of(labelings, weights)
    first, kinds = ballots.first, [labels[ballots.first] for labels in labelings]

    def best(options: list[tuple[str, int]]) -> tuple[Ints, str, int]:
        found = parallel_map(lambda each: VOTES[each[0]](ballots, each[1], seed), options)
        if len(options) == 1:
            return found[0], *options[0]
        scores = [sum(likeness(x[first], each, ballots.weights) for each in kinds) for x in found]
        # A method that returns fewer clusters than were asked for has not done the job.
        place = max(
            range(len(found)), key=lambda i: (found[i].max() + 1 == options[i][1], scores[i])
        )
        return found[place], *options[place]

    ks = sorted({min(k, len(ballots.weights)) for k in ks or _plausible_ks(labelings)})
    ks = [ks[place] for place in np.unique(np.linspace(0, len(ks) - 1, 24).round().astype(int))]
    k = best([(methods[0], k) for k in ks])[2] if len(ks) > 1 else ks[0]
    return best([(method, k) for method in methods])[:2]


def support(labelings: Sequence[Ints], weights: Floats, labels: Ints) -> Floats:
    """For each row, the share of the labelings that back its label.

    A cluster backs the label that most of its rows have in full, and the others in proportion.
    """
    marks = membership(*labelings)
    shared = (marks.T @ (membership(labels) * weights[:, None])).toarray()
    backing = shared / np.maximum(shared.max(axis=1, keepdims=True), 1e-30)
    rows, clusters = marks.nonzero()
    totals = np.bincount(rows, backing[clusters, labels[rows]], len(labels))
    return totals / np.maximum(np.diff(marks.indptr), 1)


def _plausible_ks(labelings: Sequence[Ints]) -> Sequence[int]:
    """The k that most labelings share, or else any up to their largest."""
    sizes = Counter(int(labels.max()) + 1 for labels in labelings)
    ((commonest, count),) = sizes.most_common(1)
    return [commonest] if 2 * count > len(labelings) else range(2, max(sizes) + 1)


def _deliberate_on_counts(
    counts: Counts, labelings: Sequence[Ints], vote: Ints, seed: int
) -> list[Ints]:
    corpus = Corpus.of(counts)
    corpus = corpus.stressing(np.mean([corpus.relevance(each) for each in labelings], axis=0))
    return deliberate(leaning(corpus.rows, vote, int(vote.max()) + 1), labelings, seed)
