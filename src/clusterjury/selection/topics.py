"""Choose the topics of documents, or of any rows of counts."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.criteria.words import WordCoder
from clusterjury.data.counts import Counts
from clusterjury.data.graph import with_values
from clusterjury.ensemble.topics import BY_EFFORT, LEANING, Descent, Procedure, convene, finest
from clusterjury.models.bottleneck.moves import Partition, melting_point
from clusterjury.models.bottleneck.topics import Corpus, Topics
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator, in_proportion
from clusterjury.runtime.tasks import parallel_map
from clusterjury.selection import engines
from clusterjury.selection.engines import EngineSearch
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Candidate, Level, Selection
from clusterjury.selection.pool import ROWS_PER_CLUSTER, Pool, Proposal, Series, grid_of_ks
from clusterjury.selection.request import Request
from clusterjury.selection.views import View

# Counts before the jury: their principal axes as views, and the bottleneck as an engine.

VARIABLE_COLUMNS = 2000
LONG_ROW = 400
"""Where rows fill more columns than this, as cells do, the engine reads the variable ones."""
FIRST_TRY = 48


def _principal_axes(matrix: Matrix, rng: np.random.Generator) -> Floats:
    """[row, axis], each shrunk by what noise adds to it. The last axis stands for the noise."""
    matrix = sparse.csr_array(matrix, dtype=np.float32)

    def times(vectors: Floats) -> Floats:
        moved = matrix @ (matrix.T @ (vectors - vectors.mean(axis=0)))
        return moved - moved.mean(axis=0)

    squares, vectors = engines.leading_eigenvectors(times, matrix.shape[0], 3, rng)
    return vectors * np.sqrt(squares) * np.maximum(1 - squares[-1] / squares, 0.05)


def _tf_idf(corpus: Corpus) -> Matrix:
    rarity = np.log((corpus.n_rows + 1) / corpus.holders.clip(1))
    matrix = corpus.damped.matrix @ sparse.diags_array(rarity)
    return sparse.diags_array((matrix.power(2).sum(axis=1) + 1e-30) ** -0.5) @ matrix


def _at_one_depth(matrix: Matrix) -> Matrix:
    depths = matrix.sum(axis=1, dtype=float)
    return with_values(
        matrix, matrix.data * np.repeat(np.median(depths) / depths, np.diff(matrix.indptr))
    )


def _moments(matrix: Matrix) -> tuple[Floats, Floats]:
    """Each column's mean and variance."""
    n, width = matrix.shape
    means, squares = (np.bincount(matrix.indices, matrix.data**p, width) / n for p in (1, 2))
    return means, (squares - means**2).clip(1e-12)


def _variable_columns(matrix: Matrix) -> Ints:
    """Those that vary most beside others of a like mean, as in Seurat."""
    means, variances = _moments(matrix)
    used = np.argsort(means, kind="stable")[np.count_nonzero(means == 0) :]
    bins = np.array_split(np.log(variances[used] / means[used]), 1 + len(used) // 200)
    excess = np.concatenate([each - np.median(each) for each in bins])
    excess *= np.sqrt(means[used].clip(max=0.3))  # That of a rare column is mostly chance.
    return np.sort(used[np.argsort(-excess, kind="stable")[:VARIABLE_COLUMNS]])


@dataclass(frozen=True, eq=False)
class Bottleneck:
    """On a sample of the rows, each of which counts once."""

    data: Counts
    sample: Counts
    counts: Counts
    """The sample, as the engine reads it."""
    rows: Ints
    request: Request
    logs: Matrix | None
    """Of a bare matrix: its variable columns, at one depth."""

    @classmethod
    def of(cls, counts: Counts, request: Request) -> "Bottleneck":
        # A row with very many copies needs only enough of them to be seen.
        weights = np.minimum(counts.weights / np.median(counts.weights), np.sqrt(counts.n_rows))
        size = min(engines.MOST_POINTS[request.effort], weights.sum(), 1.25 * counts.n_rows)
        rows = in_proportion(weights, max(round(size), 2), generator(request.seed, "sample"))
        ones, logs = np.ones(len(rows)), None
        read = some = replace(
            replace(counts, pairs=None).take(rows), weights=ones, frequencies=ones
        )
        if not some.vocabulary.prose:
            variable = _variable_columns(even := _at_one_depth(some.matrix))
            logs = even[:, variable].log1p()
            if some.matrix.nnz > LONG_ROW * len(rows) and np.diff(logs.indptr).all():
                read = Counts.of_matrix(some.matrix[:, variable])
        return cls(counts, some, read, rows, request, logs)

    @cached_property
    def plain(self) -> Corpus:
        return Corpus.of(self.counts)

    @cached_property
    def descents(self) -> list[Descent]:
        most = max(min(len(self.rows) // ROWS_PER_CLUSTER, 150), min(4, len(self.rows)))
        tops = [min(most, each) for each in (most, 72, 35)]
        return parallel_map(
            lambda at: Descent.of(
                self.plain,
                [k for k in grid_of_ks(tops[at]) if k <= tops[at]],
                generator(self.request.seed, "descent", at),
            ),
            range(len(tops)),
            "trying each k",
        )

    @cached_property
    def corpus(self) -> Corpus:
        """With the words weighed as the descents found them to matter."""
        return self.plain.stressing(np.mean([each.relevance for each in self.descents], axis=0))

    @cached_property
    def coder(self) -> WordCoder:
        return WordCoder(self.counts.matrix, self.counts.weights)

    @cached_property
    def shortest(self) -> Ints:
        """Many more topics are tried only if the code has a use for half of the first few."""
        n = len(self.rows)
        most = max(min(n // ROWS_PER_CLUSTER, max(n // 12, 100)), 2)
        for limit in sorted({min(most, FIRST_TRY), most}):
            labels = finest(self.plain, self.coder, limit, self.request.seed)
            if 2 * labels.max() < limit:
                break
        return labels.astype(np.int64)

    def afresh(self, k: int, turn: int) -> Ints:
        ks = [each for each in grid_of_ks(3 * k + 20) if k < each <= len(self.rows) // 4]
        rng = generator(self.request.seed, "descent", turn)
        return Descent.of(self.plain, [k, *ks[::3]], rng).found[k]

    @cached_property
    def views(self) -> list[View]:
        rng = generator(self.request.seed, "axes")
        axes = {"tf-idf": engines.at_unit_length(_principal_axes(_tf_idf(self.plain), rng))}
        if self.logs is not None:
            scales = sparse.diags_array((_moments(self.logs)[1] + 0.03) ** -0.5)
            axes["variable columns"] = _principal_axes(self.logs @ scales, rng)
        return engines.views_along(axes, self.data, self.rows, rng)

    def series(self) -> list[Series]:
        found = [
            Series("bottleneck", 0, each.labels, max(each.found), ks=tuple(sorted(each.found)))
            for each in self.descents
        ]
        own = (int(self.shortest.max()) + 1,)
        return [*found, Series("bottleneck", 0, lambda _: self.shortest, 0, ks=own)]

    def scores(self, proposals: list[Proposal], rand: Floats) -> dict[str, Floats]:
        rows, everyone = self.corpus.rows, np.arange(len(self.rows))
        alone = Partition(rows, 0 * everyone, 1).gains()[:, 0]
        lengths = np.sqrt(np.diff(rows.starts))  # Words come in bursts, and so count for less.

        def told(each: Proposal) -> engines.Told:
            gains = Partition(rows, each.labels, each.k).gains()
            gain = np.mean((gains[everyone, each.labels] - alone) * lengths)
            cost = -np.log(np.bincount(each.labels)[each.labels] / len(everyone)).mean()
            return engines.Told(gain, cost, each.labels, gains.argmax(axis=1) == each.labels)

        scores = engines.information_scores(parallel_map(told, proposals), proposals)
        ks = np.array([each.k for each in proposals])
        alike = [adjusted_rand(self.shortest, each.labels) for each in proposals]
        return scores | {
            "agreement with the shortest word code": np.array(alike),
            "k beyond the shortest word code": np.log(ks / (self.shortest.max() + 1)),
        }

    def summary(self) -> dict[str, float]:
        first, matrix = self.descents[-1], self.counts.matrix
        labelings = [self.shortest, *(first.found[k] for k in (2, 4, 8) if k in first.found)]
        bits = [self.coder.bits(each) for each in (0 * self.shortest, *labelings)]
        saved = (bits[0] - np.array(bits[1:])) / len(self.rows)
        return {
            "is counts": 1,
            "words a row": np.log(matrix.nnz / len(self.rows)),
            "repeats of a word": np.log(matrix.data.mean()),
            "topics of the shortest code": np.log(self.shortest.max() + 1),
            "bits saved by topics": np.arcsinh(saved.max()),
            "bits saved by a few topics": np.arcsinh(saved[1:].max(initial=-1)),
        }


def topic_jury(counts: Counts, request: Request) -> Jury:
    engine = Bottleneck.of(counts, request)
    pool = Pool(engine.views, request, engine)
    return Jury(pool, pool.propose())


MAX_K = 1_000
MOST_DELIBERATED = 100
"""Past this many topics, or on rows as long as cells, deliberation is slow and the vote stands."""
PANEL, SINGLE = METHODS = ("deliberation", "bottleneck")
"""Independent fits that deliberate, or the best of them alone."""


def fit_topics(
    counts: Counts,
    corpus: Corpus,
    labels: Ints,
    opinions: list[Ints],
    *,
    min_size: float = 0.0,
    seed: int = 0,
) -> tuple[Topics, Ints]:
    """The predictor and its labels, once rows have settled from `labels`, where -1 is unknown.

    Topics are evened out towards `min_size`. `opinions` are independent labelings.
    """
    k, rows = int(labels.max()) + 1, corpus.rows
    partition, rng = Partition(rows, labels, k), generator(seed, "level", k)
    # A negative penalty evens out the sizes.
    for penalty in melting_point(partition) * np.array([LEANING, 0, -1, -4, -16]):
        partition.rows = rows.penalized(penalty)
        topics = Topics.of(corpus.emphasis, partition.settle(rng, 4))
        sizes = np.bincount(found := topics.labels(counts), counts.weights, k)
        if (sizes.min() > 0 and sizes.min() >= min_size) or (penalty == 0 and not min_size):
            break
    if not sizes.all():  # Some rows cannot be told apart.
        topics = topics.keeping(np.flatnonzero(sizes))
        found = topics.labels(counts)
    opinions = sorted(opinions, key=lambda opinion: -adjusted_rand(opinion, labels))
    nearest = opinions[: max(2, len(opinions) // 2)]
    return topics.calibrated(counts, nearest) if opinions else topics, found


@dataclass(frozen=True, eq=False)
class TopicSearch(EngineSearch):
    method: str | None = None
    panels: dict[int, dict[str, float]] = field(default_factory=dict)
    """By k, how well the fits agreed."""

    @property
    def counts(self) -> Any:
        return self.table

    @property
    def procedure(self) -> Procedure:
        procedure = BY_EFFORT[self.request.effort]
        return procedure._replace(rounds=0) if self.method == SINGLE else procedure

    def alone(self, k: int) -> Level:
        counts, seed = self.counts, self.request.seed
        if k == 1:
            corpus, labels = Corpus.of(counts), np.zeros(counts.n_rows, int)
            return Level(SINGLE, fit_topics(counts, corpus, labels, [])[0], np.zeros(1, int))
        panel = convene(counts, k, seed, self.procedure)
        self.panels[k] = {"agreement": panel.agreement_before}
        if self.method != SINGLE:
            self.panels[k]["agreement after deliberation"] = panel.agreement_after
        least = self.request.min_size if self.request.ks else 0
        topics, _ = fit_topics(
            counts, panel.corpus, panel.labels, panel.before, min_size=least, seed=seed
        )
        return Level(self.method or PANEL, topics, np.arange(topics.k), partial(self._again, k))

    def _again(self, k: int, weights: Floats, seed: int) -> Ints:
        some = self.counts.reweighted(weights).take(np.flatnonzero(weights))
        panel = convene(some, min(k, some.n_rows), seed, self.procedure)
        return fit_topics(some, panel.corpus, panel.labels, [], seed=seed)[0].labels(self.counts)

    def engine_on(self, weights: Floats, seed: int) -> tuple[Bottleneck, Counts]:
        some = self.counts.reweighted(weights).take(np.flatnonzero(weights))
        return Bottleneck.of(some, replace(self.request, seed=seed)), some

    def modelled(self, engine: Bottleneck, data: Counts, labels: Ints) -> Level:
        some, k = engine.sample, int(labels.max()) + 1
        corpus = Corpus.of(some)
        corpus = corpus.stressing(corpus.relevance(labels))
        topics = Topics.of(corpus.emphasis, Partition(corpus.rows, labels, k))
        if len(np.unique(engine.rows)) < data.n_rows:
            # The other rows then add their words.
            labels, corpus = topics.labels(data), Corpus.of(data)
            corpus = corpus.stressing(corpus.relevance(labels))
            topics = Topics.of(corpus.emphasis, Partition(corpus.rows, labels, k))
        topics = topics.keeping(np.unique(topics.labels(data)))
        return Level("vote", replace(topics, sharpness=1.0), np.arange(topics.k))

    def _build(self, k: int) -> Level:
        found = self.outcome(k)
        if found and (self.method or (k == self.headline_k and self._suits_engine(*found))):
            return self.alone(k)
        return super()._build(k)

    def _suits_engine(self, jury: Jury, outcome: Outcome) -> bool:
        engine: Any = jury.pool.engine
        if outcome.labels.max() >= MOST_DELIBERATED or engine.counts is not engine.sample:
            return False
        return bool(self.counts.vocabulary.prose) or self.engine_share(jury, outcome) > 0.3


def select_topics(counts: Counts, request: Request) -> Selection:
    """`counts` holds usable, distinct rows."""
    if request.method not in (None, *METHODS):
        raise InputError(f"method is {request.method!r}; for counts choose {', '.join(METHODS)}.")
    if request.metric or request.column_weights:
        raise InputError("metric and column_weights apply to tables; leave them out for counts.")
    if max(request.ks or (1,)) > MAX_K:
        raise InputError(f"Counts and documents take a k of at most {MAX_K:,}; ask for fewer.")
    search = TopicSearch(topic_jury(counts, request), request, request.method)
    selection = search.selection()
    if scores := search.panels.get(selection.k):
        rest = (each for each in selection.candidates if each.scores)
        first = Candidate(selection.headline.method, selection.k, None, scores, chosen=True)
        candidates = (first, *(replace(each, chosen=False) for each in rest))
        return replace(selection, candidates=candidates)
    return selection


def topic_count(counts: Counts, request: Request) -> int:
    """The k that `select_topics` would put first."""
    return TopicSearch(topic_jury(counts, request), request).headline_k if counts.n_rows > 1 else 1
