"""Rows that are clustered by vectors, and named by their words where they have some."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from clusterjury.api.job import Job
from clusterjury.api.kinds import prepare
from clusterjury.data.cells import listed, quoted
from clusterjury.data.counts import Counts, Prose, Vocabulary
from clusterjury.data.documents import encode_counts, new_texts
from clusterjury.data.forks import needs_polars
from clusterjury.data.identifiers import is_prose
from clusterjury.data.loading import describing_the_rest
from clusterjury.data.roles import Roles, row_weights
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.data.text import embedding
from clusterjury.data.text.embedding import Embedding, checked_vectors, column_vectors
from clusterjury.models.mixture.code_length import table_accountant
from clusterjury.records.margins import Margins
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table

_FILES = (".npy", ".npz", ".csv", ".tsv", ".parquet", ".gz")


def function_of(embed: Any) -> embedding.Encoder | None:
    """A function, or an object that encodes as a sentence-transformers model does."""
    function = None if isinstance(embed, str) else getattr(embed, "encode", embed)
    return function if callable(function) else None


def column_of(embed: Any, source: Source) -> str:
    return embed.strip() if isinstance(embed, str) and embed.strip() in source.names else ""


def _model_of(embed: Any, source: Source) -> str:
    is_name = isinstance(embed, str | os.PathLike) and not column_of(embed, source)
    return os.fspath(embed) if is_name and not os.fspath(embed).lower().endswith(_FILES) else ""


def _vectors(embed: Any, source: Source, prose: Prose | None, width: int = 1) -> Floats:
    if column := column_of(embed, source):
        return column_vectors(source, column)
    model = _model_of(embed, source)
    if encoder := partial(embedding.by_model, model) if model else function_of(embed):
        if prose is None:
            raise InputError(
                "embed is no column, and a model or a function applies to documents; name the "
                "column that holds them in text."
            )
        return embedding.embed(encoder, new_texts(prose, source), width)
    return checked_vectors(embed, source.n_rows)


@stored("embedding_reader")
class EmbeddingReader:
    """New rows bring their vectors as `embed`, in the column of the fit, or as a bare array."""

    prose: Prose | None
    embedding: Embedding
    vocabulary: Vocabulary | None = None
    column: str = ""

    def encode(self, data: Any) -> Table:
        return self.read(data)[1]

    @needs_polars
    def read(self, data: Any) -> tuple[Table, Table]:
        """The vectors, and the points."""
        source, width, counts = open_source(data), len(self.embedding.centre), None
        embed, model = source.embed, self.embedding.model
        if embed is None and self.column in source.names:
            embed = self.column
        if embed is None and len(source.numeric) == len(source.names) > 1:
            vectors = checked_vectors(source, source.n_rows, "The new data")
        elif embed is None and not model:
            place = f"in the column {quoted(self.column)} or " if self.column else ""
            raise InputError(f"The new rows need their vectors; give them {place}as embed.")
        else:
            encoder = partial(embedding.by_model, model) if embed is None else embed
            vectors = _vectors(encoder, source, self.prose, width)
            counts = encode_counts(self.vocabulary, source) if self.vocabulary else None
        return Table.of_numbers(vectors), Table.of_numbers(self.embedding.points(vectors, counts))


def _select(job: Job, request: Request) -> Selection:
    return select_table(job.rows, replace(request, scale="shared"))


def unused_vectors(source: Source, roles: Roles) -> list[str]:
    """The columns of vectors that have been given no other role."""
    found = embedding.vector_columns(source)
    free = set(roles.clustered(source.names) if found else ()).difference(roles.types)
    return [name for name in found if name in free]


def evident_column(source: Source, roles: Roles) -> str | None:
    """The one column of vectors, beside documents or beside fewer columns than it has numbers."""
    if len(found := unused_vectors(source, roles)) != 1 or roles.target:
        return None
    try:
        width = column_vectors(source, found[0]).shape[1]
    except InputError:
        return None
    names, texts = roles.clustered(source.names), _texts(source, roles, found)
    is_alone = set(roles.find("columns", source.names)) <= {*found, *texts}
    return found[0] if is_alone and (texts or width >= len(names)) else None


def vector_notes(unused: list[str]) -> tuple[str, ...]:
    return (f"The vectors in {listed(unused)} are left out; embed picks one.",) if unused else ()


def _texts(source: Source, roles: Roles, of_vectors: list[str]) -> tuple[str, ...]:
    if roles.text or source.kind != "table":
        return roles.find("text", source.names) or source.names * (source.kind == "text")
    names = (x for x in roles.clustered(source.names) if x not in (*of_vectors, *source.numeric))
    return tuple(name for name in names if _is_text(source.column(name)))


def _is_text(cells: pl.Series) -> bool:
    """Beside vectors, even three words a row are likelier to be what was embedded than a label."""
    if cells.dtype != pl.String or is_prose(cells):
        return is_prose(cells)
    distinct = cells.head(1000).drop_nulls().unique()
    return len(distinct) > 20 and distinct.str.count_matches(r"\p{L}+").sum() >= 3 * len(distinct)


def prepare_embedded(
    source: Source, roles: Roles, kind: str | None, embed: Any, *, as_is: bool = False
) -> Job:
    """`as_is` takes the vectors for coordinates."""
    if kind not in (None, "text", "vectors") or roles.recodes or roles.outliers == "apart":
        raise InputError("Vectors take no transform or outliers, and no kind but text.")
    column, model = column_of(embed, source), _model_of(embed, source)
    unused = [name for name in unused_vectors(source, roles) if name != column]
    roles = replace(
        roles,
        columns=tuple(x for x in roles.find("columns", source.names) if x != column),
        ignore=(*roles.ignore, *unused, *filter(None, [column])),
    )
    texts = _texts(source, roles, []) if kind != "vectors" else ()
    is_text = texts or kind == "text" or (kind is None and (model or function_of(embed)))
    if set(roles.columns) - set(texts):
        raise InputError(
            "embed clusters on vectors and text alone; move other columns to describe."
        )
    job = (
        prepare(source, replace(roles, text=texts), "text")
        if is_text and source.array is None
        else None
    )
    counts: Counts | None = job.data if job else None
    vocabulary = counts.vocabulary if counts else None
    prose = vocabulary.prose if vocabulary else None
    vectors = Table.of_numbers(_vectors(embed, source, prose))
    weights, frequencies = row_weights(source, roles, vectors.usable)
    fitted = Embedding.of(model, vectors.numbers, weights, counts, as_is=as_is)
    table = Table.of_numbers(fitted.points(vectors.numbers, counts)).weighed(weights, frequencies)
    sides = (job or describing_the_rest(source, roles, table, [])).sides
    is_guess = texts and not roles.text and source.kind == "table"
    sides["notes"] += (f"The words in {listed(texts)} count too.",) * bool(is_guess)
    sides["notes"] += vector_notes(unused)
    return Job(
        "text" if job else "vectors",
        table,
        EmbeddingReader(prose, fitted, None if fitted.word_axes is None else vocabulary, column),
        _select,
        table_accountant,
        job.source if job else source,
        source.location,
        counts=counts,
        margins=Margins.of(vectors.weighed(weights, frequencies), "Dimension"),
        embed=function_of(embed),
        **sides,
    )
