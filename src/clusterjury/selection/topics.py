"""Choose the topics of documents, or of any rows of counts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from clusterjury.criteria.words import WordCoder
from clusterjury.data.counts import Counts
from clusterjury.ensemble.jury import convene
from clusterjury.ensemble.ladder import Rung, descend, finest
from clusterjury.ensemble.voting import likeness
from clusterjury.models.bottleneck.annealing import anneal, spaced
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.moves import Rows
from clusterjury.models.bottleneck.topics import Topics
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.request import Request
from clusterjury.selection.topic_choice import MOST_READABLE, headline_scores, ladder_ks, offered_ks
from clusterjury.selection.topic_levels import topic_level

METHODS = ("deliberation", "bottleneck")
"""The whole jury, or the best of a few single fits."""
MOST_TOPICS = 512
"""Unless the user asks for more."""
_SURVEY_ROWS = 24_000
_JURORS, _DESCENTS = 8, 4


def select_topics(counts: Counts, request: Request) -> Selection:
    """`counts` holds usable, distinct rows."""
    if request.method not in (None, *METHODS):
        raise InputError(f"method is {request.method!r}; for counts choose {', '.join(METHODS)}.")
    if request.metric or request.column_weights:
        raise InputError("metric and column_weights apply to tables; leave them out for counts.")
    search = _Search(counts, request)
    is_fixed = request.min_k > 1 and request.ks == (request.min_k,)
    return search.at_fixed_k(request.min_k) if is_fixed else search.over_k()


@dataclass
class _Search:
    counts: Counts
    request: Request
    levels: dict[int, tuple[Level, Ints]] = field(default_factory=dict)
    candidates: list[Candidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.of(self.counts)

    @cached_property
    def sample(self) -> Ints:
        """The rows on which k is chosen."""
        return spaced(self.counts.n_rows, max(_SURVEY_ROWS, 20 * self.request.min_k))

    @cached_property
    def coder(self) -> WordCoder:
        return WordCoder(self.counts.matrix[self.sample], self.counts.weights[self.sample])

    @cached_property
    def plain_bits(self) -> float:
        return self.coder.bits(np.zeros(len(self.sample), int))

    def at_fixed_k(self, k: int) -> Selection:
        agreement = self.hear(k)
        if not self.levels:
            raise self.too_small()
        ((found, (_, labels)),) = self.levels.items()
        if found < k:
            self.notes.append(f"k is {found}, since the rows differ in no more ways than that.")
        if agreement > 0.5 and self.coder.bits(labels[self.sample]) < self.plain_bits:
            return self.conclude(found, self.verdict(found, agreement), self.recurs(agreement))
        # The wrong k says little about the data.
        free = replace(self.request, ks=None, max_k=None, min_size=0.0, effort="low")
        survey = _Search(self.counts, free)
        survey.survey()
        if not survey.has_topics():
            return self.conclude(found, "none", _NONE)
        reason = f"The rows have topics, but maybe not {found}. {self.recurs(agreement)}"
        return self.conclude(found, "overlapping", reason)

    def over_k(self) -> Selection:
        request = self.request
        self.survey()
        has_topics, rungs = self.has_topics(), self.rungs
        scores = headline_scores(rungs, self.bits)
        allowed = [k for k in sorted(scores, key=lambda k: -scores[k]) if request.allows(k)]
        for k in sorted(rungs):
            figures = {"agreement": rungs[k].agreement, "information": rungs[k].information}
            scaled = self.bits[k] if len(self.sample) == self.counts.n_rows else None
            self.candidates.append(Candidate("bottleneck", k, scaled, figures))
        self.offer("bottleneck", self.weighed, np.zeros(len(self.sample), int), [], self.sample)
        headline = 1
        if (has_topics and request.max_k != 1) or request.min_k > 1:
            for k in allowed if has_topics else sorted(allowed):
                self.hear(k) if has_topics and k <= MOST_READABLE else self.offer_rung(rungs[k])
                if (headline := max(self.levels)) > 1:
                    break
        if headline < request.min_k:
            raise self.too_small()
        useful = [k for k in allowed if not has_topics or self.bits[k] < self.plain_bits]
        others = offered_ks({k: scores[k] for k in useful}, headline, self.bits, has_topics)
        parallel_map(lambda k: self.offer_rung(rungs[k]), others, "finer and coarser topics")
        if not has_topics:
            return self.conclude(headline, "none", _NONE)
        judged = rungs.get(headline) or max(rungs.values(), key=lambda rung: rung.agreement)
        reason = (
            f"{self.recurs(judged.agreement)} More topics than {headline} add less, or recur less."
        )
        if headline == 1:
            return self.conclude(1, "overlapping", "The rows have topics, but k is held to 1.")
        return self.conclude(headline, self.verdict(headline, judged.agreement), reason)

    def survey(self) -> None:
        """Fit the sample at many values of k, and price each."""
        request, corpus = self.request, self.corpus.take(self.sample)
        most = min(corpus.n_rows // 10, max(MOST_TOPICS, request.max_k or 0))
        ks = ladder_ks(corpus.n_rows, request.ks)
        fine = []
        if most > ks[-1] // 2:
            seeds = [derive(request.seed, "fine", turn) for turn in range(2)]
            fine = parallel_map(
                lambda s: finest(corpus, self.coder, most, s), seeds, "finest topics"
            )
            fine.sort(key=self.coder.bits)
            k = int(fine[0].max()) + 1
            ks = sorted({*ks, k}) if 1 < k < ks[-1] else ks
        weighed, rungs = descend(corpus, ks, request.seed, max(2, request.budget(_DESCENTS)))
        self.weighed = replace(self.corpus, emphasis=weighed.emphasis)
        self.rungs = {rung.k: rung for rung in rungs}
        if fine and k > ks[-1]:
            self.rungs[k] = Rung(k, fine[0], fine, likeness(*fine), np.nan)
            if k > 0.8 * MOST_TOPICS:
                self.notes.append(f"The finest level is near the limit of {most}; max_k raises it.")
        costs = parallel_map(lambda rung: self.coder.bits(rung.labels), self.rungs.values())
        self.bits = dict(zip(self.rungs, costs, strict=True))

    def has_topics(self) -> bool:
        """Some level must shorten the code, and for more than words that come in bursts."""
        shorter = [rung for k, rung in self.rungs.items() if self.bits[k] < self.plain_bits]
        if not shorter or max(rung.agreement for rung in shorter) > 0.6:
            return bool(shorter)
        k, rng = min(shorter[-1].k, 16), generator(self.request.seed, "shuffled")
        counts = self.counts.take(self.sample)
        cells = counts.matrix.tocoo()
        shuffled = sparse.csr_array(
            (cells.data, (rng.permutation(cells.row), cells.col)), cells.shape
        )
        real, chance = (
            anneal(
                Rows.of(Corpus.of(replace(counts, matrix=m, stressed=None)).matrix), k, rng
            ).worth()
            for m in (counts.matrix, shuffled)
        )
        return real > 1.1 * chance

    def hear(self, k: int) -> float:
        """Offer the jury's level, and return the agreement before deliberation."""
        method, request = self.request.method or METHODS[0], self.request
        size = max(2, request.budget(_JURORS))
        jury = convene(self.corpus, k, request.seed, size, rounds=2 if method == METHODS[0] else 0)
        self.offer(method, jury.corpus, jury.partition.labels, jury.before)
        scores = {"agreement": jury.agreement_before}
        if jury.columns:
            scores["agreement after deliberation"] = jury.agreement_after
        self.candidates.append(Candidate(method, k, None, scores))
        return scores["agreement"]

    def offer_rung(self, rung: Rung) -> None:
        self.offer("bottleneck", self.weighed, rung.labels, rung.opinions, self.sample)

    def offer(
        self,
        method: str,
        corpus: Corpus,
        labels: Ints,
        opinions: list[Ints],
        sample: Ints | None = None,
    ) -> None:
        options = {"sample": sample, "min_size": self.request.min_size, "seed": self.request.seed}
        made = topic_level(method, self.counts, corpus, labels, opinions, **options)  # type: ignore[arg-type]
        # A level that lost a topic must not race another for its place.
        if made and (made[0].k == labels.max() + 1 or not self.levels):
            self.levels[made[0].k] = made

    def verdict(self, k: int, agreement: float) -> Verdict:
        topics = self.levels[k][0].predictor
        assert isinstance(topics, Topics)
        counts = self.counts.take(spaced(self.counts.n_rows, 4000))
        sure = np.average(topics.proba(counts).max(axis=1), weights=counts.weights)
        return "separated" if sure >= 0.93 and agreement >= 0.75 else "overlapping"

    def recurs(self, agreement: float) -> str:
        return (
            f"Independent fits agree on these topics to {agreement:.2f} (1 is fully, 0 is chance)."
        )

    def too_small(self) -> InputError:
        return InputError("No such number of topics was found above min_size; lower k or min_size.")

    def conclude(self, k: int, verdict: Verdict, reason: str) -> Selection:
        coder, method = WordCoder(self.counts.matrix, self.counts.weights), self.levels[k][0].method
        candidates = list(self.candidates)
        if k == 1 or len(candidates) > 1:
            candidates.insert(
                0, Candidate("bottleneck", 1, coder.bits(np.zeros(len(coder.weights), int)))
            )
        for index, each in enumerate(candidates):
            if (each.method, each.k) == (method, k):
                bits = coder.bits(self.levels[k][1])
                candidates[index] = replace(each, code_length=bits, chosen=True)
        levels = tuple(self.levels[size][0] for size in sorted(self.levels))
        return Selection(levels, k, verdict, reason, tuple(candidates), tuple(self.notes))


_NONE = "No split into topics describes the rows better than one distribution of words does."
