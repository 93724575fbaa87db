"""Documents that are clustered by their embeddings, and still described by their words."""

import os
from dataclasses import replace
from typing import Any

from clusterjury.api.job import Job
from clusterjury.data.counts import Prose
from clusterjury.data.documents import new_texts
from clusterjury.data.roles import Roles, row_weights
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.data.text.embedding import Embedding, embed
from clusterjury.models.mixture.code_length import table_accountant
from clusterjury.records.margins import Margins
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table


@stored("embedding_reader")
class EmbeddingReader:
    prose: Prose
    embedding: Embedding

    def encode(self, data: Any) -> Table:
        return self.recode(self.read(data))

    def read(self, data: Any) -> Table:
        texts = new_texts(self.prose, open_source(data))
        return Table.of_numbers(embed(self.embedding.model, texts))

    def recode(self, vectors: Table) -> Table:
        return Table.of_numbers(self.embedding.points(vectors.numbers))


def _select(job: Job, request: Request) -> Selection:
    return select_table(job.rows, replace(request, scale="shared"))


def embedded(job: Job, source: Source, roles: Roles, model: Any) -> Job:
    """The job of some documents, with points in place of their counts."""
    prose = job.data.vocabulary.prose
    if not isinstance(model, str | os.PathLike):
        raise InputError("embed must be the name of a model on the hub, or a folder.")
    if prose.tags:
        raise InputError("embed clusters on the text alone; move other columns to describe.")
    name = os.fspath(model)
    vectors = embed(name, new_texts(prose, source))
    embedding = Embedding.of(name, vectors, job.data.weights)
    table = Table.of_numbers(embedding.points(vectors))
    weights, frequencies = row_weights(source, roles, table.usable)
    return replace(
        job,
        data=replace(table, weights=weights, frequencies=frequencies),
        reader=EmbeddingReader(prose, embedding),
        select=_select,
        accountant=table_accountant,
        counts=job.data,
        margins=Margins.of(
            replace(Table.of_numbers(vectors), weights=weights, frequencies=frequencies),
            "Dimension",
        ),
    )
