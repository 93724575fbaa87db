"""Documents, and matrices of counts."""

from typing import Any

from clusterjury.api.job import Accountant, Job
from clusterjury.criteria.words import WordCoder
from clusterjury.data.counts import Counts, Vocabulary
from clusterjury.data.documents import encode_counts, load_counts, load_documents
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.topics import select_topics


@stored("counts_reader")
class CountsReader:
    vocabulary: Vocabulary

    def encode(self, data: Any) -> Counts:
        return encode_counts(self.vocabulary, data)


def _select(job: Job, request: Request) -> Selection:
    return select_topics(job.rows, request)


def _accountant(counts: Counts) -> Accountant:
    coder = WordCoder(counts.matrix, counts.weights)

    def account(labels: Ints) -> tuple[float, dict[str, float]]:
        savings = {counts.vocabulary.name(w): bits for w, bits in coder.savings(labels).items()}
        savings.pop("", None)  # Withheld words have no name.
        return coder.bits(labels), savings

    return account


def prepare(source: Source, roles: Roles, kind: str) -> Job:
    loaded = (load_documents if kind == "text" else load_counts)(source, roles)
    return Job(
        kind,
        loaded.counts,
        CountsReader(loaded.counts.vocabulary),
        _select,
        _accountant,
        source,
        **loaded.sides,
    )
