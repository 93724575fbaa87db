"""Choose the topics of documents, or of any rows of counts."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.counts import Counts
from clusterjury.ensemble.jury import BY_EFFORT, LEANING, Procedure, convene
from clusterjury.models.bottleneck.annealing import melting_point
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.topics import Topics
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection.engine_search import EngineSearch
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Candidate, Level, Selection
from clusterjury.selection.request import Request
from clusterjury.selection.topic_views import Bottleneck, topic_jury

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
