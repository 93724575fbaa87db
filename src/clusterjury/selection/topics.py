"""Choose the topics of documents, or of any rows of counts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from clusterjury.criteria.words import WordCoder
from clusterjury.data.counts import Counts
from clusterjury.ensemble.jury import BY_EFFORT, convene
from clusterjury.models.bottleneck.annealing import spaced
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.topics import Topics
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import parallel_map
from clusterjury.selection.outcome import Candidate, Selection, Verdict
from clusterjury.selection.request import Request
from clusterjury.selection.topic_levels import fit_topics, topic_level
from clusterjury.selection.topic_survey import (
    MAX_K,
    MOST_READABLE,
    RECURRING,
    Survey,
    beats_shuffled,
)

JURY, SINGLE = METHODS = ("deliberation", "bottleneck")
"""The whole jury, or the best of a few single fits."""
_NONE = "No split into topics describes the rows better than one distribution of words does."
_HELD = "The rows have topics, but k, max_k or min_size allows only one."


def select_topics(counts: Counts, request: Request) -> Selection:
    """`counts` holds usable, distinct rows."""
    if request.method not in (None, *METHODS):
        raise InputError(f"method is {request.method!r}; for counts choose {', '.join(METHODS)}.")
    if request.metric or request.column_weights:
        raise InputError("metric and column_weights apply to tables; leave them out for counts.")
    if max(request.ks or (1,)) > MAX_K:
        raise InputError(f"Counts and documents take a k of at most {MAX_K:,}; ask for fewer.")
    search = _Search(counts, request)
    is_fixed = request.min_k > 1 and request.ks == (request.min_k,)
    return search.at_fixed_k(request.min_k) if is_fixed else search.over_k()


def topic_count(counts: Counts, request: Request) -> int:
    """The k that `select_topics` would put first."""
    if counts.n_rows < 2:
        return 1
    survey = Survey.of(counts, Corpus.of(counts), request)
    return survey.ranking()[0] if survey.has_topics else 1


@dataclass(frozen=True, eq=False)
class _Fit:
    method: str
    topics: Topics
    labels: Ints


@dataclass
class _Search:
    counts: Counts
    request: Request
    candidates: list[Candidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.of(self.counts)

    def at_fixed_k(self, k: int) -> Selection:
        fit, agreement = self.hear(k)
        if fit is None:
            raise _too_small()
        seed, is_shorter = self.request.seed, self.coder.bits(fit.labels) < self.plain_bits
        if is_shorter and agreement > RECURRING:
            return self.conclude(fit, [], agreement, _recurs(agreement))
        # A poor fit at the wrong k says little about the data.
        has_topics = (is_shorter and beats_shuffled(self.counts, k, seed)) or Survey.of(
            self.counts, self.corpus, Request(effort="low", seed=seed), fine=False
        ).has_topics
        reason = f"The rows have topics, though maybe not {k}. {_recurs(agreement)}"
        return self.conclude(fit, [], 0.0, reason if has_topics else None)

    def over_k(self) -> Selection:
        request, survey = self.request, Survey.of(self.counts, self.corpus, self.request)
        is_whole = len(survey.sample) == self.counts.n_rows
        for k, rung in sorted(survey.rungs.items()):
            scores = {"agreement": rung.agreement, "information": rung.information}
            scores = {name: score for name, score in scores.items() if not np.isnan(score)}
            self.candidates.append(
                Candidate(SINGLE, k, survey.bits[k] if is_whole else None, scores)
            )

        def from_rung(k: int) -> _Fit | None:
            rung = survey.rungs[k]
            return self.fit(SINGLE, survey.corpus, rung.labels, rung.opinions, survey.sample)

        allowed = [k for k in survey.ranking() if request.allows(k)]
        whole = self.fit(SINGLE, survey.corpus, np.zeros(self.counts.n_rows, int), [])
        headline, agreement = whole, 0.0
        for k in allowed if survey.has_topics or request.min_k > 1 else []:
            is_heard = survey.has_topics and k <= MOST_READABLE
            found = self.hear(k)[0] if is_heard else from_rung(k)
            if found and (found.topics.k > 1 or request.min_k > 1):
                headline, agreement = found, survey.rungs[k].agreement
                break
        if headline is None or (headline is whole and request.min_k > 1):
            raise _too_small()
        k = headline.topics.k
        fits = parallel_map(from_rung, survey.others(allowed, k), "finer and coarser topics")
        others = [fit for fit in [*fits, whole] if fit]
        reason = f"{_recurs(agreement)} Further topics add less, or recur less."
        return self.conclude(headline, others, agreement, reason if survey.has_topics else None)

    def hear(self, k: int) -> tuple[_Fit | None, float]:
        """The jury's topics, and its agreement before deliberation."""
        method, procedure = self.request.method or JURY, BY_EFFORT[self.request.effort]
        procedure = procedure if method == JURY else procedure._replace(rounds=0)
        jury = convene(self.counts, k, self.request.seed, procedure)
        scores = {"agreement": jury.agreement_before}
        if method == JURY:
            scores["agreement after deliberation"] = jury.agreement_after
        self.candidates = [each for each in self.candidates if (each.method, each.k) != (method, k)]
        self.candidates.append(Candidate(method, k, None, scores))
        return self.fit(method, jury.corpus, jury.labels, jury.before), jury.agreement_before

    def fit(
        self,
        method: str,
        corpus: Corpus,
        labels: Ints,
        opinions: list[Ints],
        sample: Ints | None = None,
    ) -> _Fit | None:
        least, seed = self.request.min_size, self.request.seed
        found = fit_topics(self.counts, corpus, labels, opinions, sample, min_size=least, seed=seed)
        return found and _Fit(method, *found)

    def verdict(self, fit: _Fit, agreement: float, reason: str | None) -> tuple[Verdict, str]:
        """`reason` is None where the rows have no topics. One topic is "none" unless forced."""
        request = self.request
        if reason is None:
            return "none", _NONE
        if fit.topics.k == 1:
            is_held = request.min_size > 0 or 1 in (request.max_k, max(request.ks or (0,)))
            return ("overlapping", _HELD) if is_held else ("none", _NONE)
        counts = self.counts.take(spaced(self.counts.n_rows, 4000))
        sure = np.average(fit.topics.proba(counts).max(axis=1), weights=counts.weights)
        return "separated" if sure >= 0.93 and agreement >= 0.75 else "overlapping", reason

    @cached_property
    def coder(self) -> WordCoder:
        return WordCoder(self.counts.matrix, self.counts.weights)

    @cached_property
    def plain_bits(self) -> float:
        return self.coder.bits(np.zeros(self.counts.n_rows, int))

    def conclude(
        self, headline: _Fit, others: list[_Fit], agreement: float, reason: str | None
    ) -> Selection:
        k, (verdict, reason) = headline.topics.k, self.verdict(headline, agreement, reason)
        if k < self.request.min_k:
            self.notes.append(f"k is {k}, since the rows differ in no more ways than that.")
        listed = {
            (c.method, c.k): c for c in [Candidate(SINGLE, 1, self.plain_bits), *self.candidates]
        }
        chosen = listed.get((headline.method, k), Candidate(headline.method, k))
        bits = self.coder.bits(headline.labels)
        listed[headline.method, k] = replace(chosen, code_length=bits, chosen=True)
        fits = {fit.topics.k: fit for fit in [*others, headline]}
        levels = (
            topic_level(fit.method, self.counts, fit.topics) for _, fit in sorted(fits.items())
        )
        return Selection(
            tuple(levels), k, verdict, reason, tuple(listed.values()), tuple(self.notes)
        )


def _recurs(agreement: float) -> str:
    return f"Independent fits agree on these topics to {agreement:.2f} (1 is fully, 0 is chance)."


def _too_small() -> InputError:
    return InputError("No such number of topics was found above min_size; lower k or min_size.")
