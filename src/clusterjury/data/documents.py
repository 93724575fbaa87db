"""From an opened input to `Counts`, at the fit and for new rows."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from clusterjury.data.cells import listed, quoted
from clusterjury.data.counts import Counts, Prose, Vocabulary
from clusterjury.data.encoding import read_numbers, without_rounding
from clusterjury.data.forks import needs_polars
from clusterjury.data.identifiers import are_private, is_prose
from clusterjury.data.loading import Sides, describing_the_rest, encode, load_sides, load_table
from clusterjury.data.roles import Roles, quantiles, row_weights, suggest
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import MISSING, Table
from clusterjury.data.text.prose import encode_prose, fit_prose
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

# Which columns of an input hold the documents.


def text_columns(source: Source, roles: Roles) -> tuple[str, ...]:
    """The columns that `text` names, or else those that hold prose."""
    if roles.text:
        return roles.find("text", source.names)
    if not isinstance(source.content, pl.DataFrame):
        raise InputError("The data holds numbers, not documents; cluster it as counts or a table.")
    names = roles.clustered(source.names)
    fields = names if len(names) == 1 else tuple(n for n in names if is_prose(source.column(n)))
    if not fields:
        raise InputError(f"No column looks like prose; name one of {listed(names)} in text.")
    return fields


def read_texts(source: Source, names: tuple[str, ...]) -> pl.DataFrame:
    columns = [source.column(name) for name in names]
    for index, column in enumerate(columns):
        if column.dtype == pl.List(pl.String):
            columns[index] = column.list.join(" ")
        elif column.dtype.is_nested() or (column.dtype.is_numeric() and column.is_finite().any()):
            raise InputError(f"Column {quoted(column.name)} does not hold text; name another.")
        elif column.dtype.is_numeric():
            columns[index] = column.clear(len(column))
    return pl.DataFrame(columns).cast(pl.String)


def new_texts(prose: Prose, source: Source) -> pl.DataFrame:
    """Bare documents stand for the main field."""
    absent = [name for name in prose.fields if name not in source.names]
    if not absent:
        return read_texts(source, prose.fields)
    if len(source.names) > 1 or not isinstance(source.content, pl.DataFrame):
        raise InputError(
            f"The new data lacks the text in {listed(absent)}, which the model needs. "
            + suggest(absent[0], source.names)
        )
    given = read_texts(source, source.names).to_series()
    main = given.name if given.name in prose.fields else prose.fields[np.argmin(prose.stress)]
    return pl.DataFrame({n: given if n == main else given.clear(len(given)) for n in prose.fields})


# Columns that are clustered beside the text. Each value becomes one more word.

_RANGES = 5


def tagged_vocabulary(vocabulary: Vocabulary, prose: Prose, table: Table) -> Vocabulary:
    """With a word for each level of a category, and for each fifth of a numeric column."""
    names = [
        "" if place in column.withheld else f"{column.name}={level}"
        for column in table.schema.coded
        for place, level in enumerate(column.levels)
    ]
    cuts = {}
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        cuts[column.name] = quantiles(values, table.weights, np.arange(1, _RANGES) / _RANGES)
        edges = pairwise([-np.inf, *cuts[column.name], np.inf])
        names += [f"{column.name} in ({low:g}, {high:g}]" for low, high in edges]
    prose = replace(prose, tags=table.schema, cuts=cuts, n_tags=len(names))
    words = (*vocabulary.words, *names)
    return replace(vocabulary, size=len(words), words=words, prose=prose)


def with_tags(counts: Counts, cuts: dict[str, Floats], table: Table) -> Counts:
    """The counts of the words, followed by those of the table's values."""
    blocks = [
        _indicators(codes, codes != MISSING, len(column.levels))
        for column, codes in zip(table.schema.coded, table.codes.T, strict=True)
    ]
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        edges = cuts[column.name]
        blocks.append(_indicators(edges.searchsorted(values), ~np.isnan(values), len(edges) + 1))
    matrix, stressed = (
        sparse.hstack([m, *blocks], "csr") for m in (counts.matrix, counts.stressed)
    )
    return replace(counts, matrix=matrix, stressed=stressed)


def _indicators(codes: Floats, known: Floats, width: int) -> sparse.csr_array:
    rows = np.flatnonzero(known)
    cells = np.ones(len(rows), np.float32), (rows, codes[rows])
    return sparse.csr_array(cells, (len(codes), width))


_LARGEST_COUNT = 1e12


@dataclass(frozen=True, eq=False)
class LoadedCounts(Sides):
    counts: Counts


def load_documents(source: Source, roles: Roles) -> LoadedCounts:
    """Count the words of the text columns. The other columns describe the topics."""
    fields = text_columns(source, roles)
    texts = read_texts(source, fields)
    counts = fit_prose(texts, row_weights(source, roles)[1])
    if not counts.usable.any():
        raise InputError(f"There are no words in {listed(fields)}; name a column of prose in text.")
    tags = tuple(name for name in roles.find("columns", source.names) if name not in fields)
    is_guess = source.kind == "table" and not roles.text and len(source.names) > 1
    notes = [f"The rows are clustered on the words in {listed(fields)}."] if is_guess else []
    roles = replace(roles, text=fields, columns=tags)
    assert counts.vocabulary.prose
    if tags:
        loaded = load_table(source, replace(roles, describe=(), covariates=(), target=()))
        vocabulary = tagged_vocabulary(counts.vocabulary, counts.vocabulary.prose, loaded.table)
        assert vocabulary.prose
        counts = with_tags(
            replace(counts, vocabulary=vocabulary), vocabulary.prose.cuts, loaded.table
        )
    return _finish(source, roles, counts, notes)


def load_counts(source: Source, roles: Roles) -> LoadedCounts:
    """Take a matrix, or the numeric columns of a table, as counts."""
    kept = None
    if roles.names_columns and len(names := roles.clustered(source.names)) < len(source.names):
        wanted = set(names)
        kept = np.flatnonzero([name in wanted for name in source.names])
        if not len(kept):
            raise InputError("No column is left to cluster on; ignore fewer.")
    counts = counts_in_use(_matrix(source, kept), row_weights(source, roles)[1])
    if (used := counts.vocabulary.kept) is not None:
        kept = used if kept is None else kept[used]
    words = source.names if source.named else ()
    if words and kept is not None:
        words = tuple(words[column] for column in kept)
    width = source.content.shape[1]
    vocabulary = replace(counts.vocabulary, words=words, kept=kept, input_size=width)
    if source.names_are_cells:
        rows = row_weights(source, roles)[1] @ counts.matrix.sign()
        vocabulary = vocabulary.withholding(are_private(words, rows))
    return _finish(source, roles, replace(counts, vocabulary=vocabulary), [])


@needs_polars
def encode_counts(vocabulary: Vocabulary, data: Any) -> Counts:
    """New documents, or new rows of a matrix, under a frozen vocabulary."""
    source, prose = open_source(data), vocabulary.prose
    if prose is None:
        return counts_in_units(_matrix(source, _matching(vocabulary, source)), vocabulary)
    counts = encode_prose(vocabulary, prose, new_texts(prose, source))
    return with_tags(counts, prose.cuts, encode(prose.tags, source)) if prose.tags else counts


def counts_in_use(matrix: Any, weights: Floats | None) -> Counts:
    """Without the columns that no row of any weight uses. Hashed features leave millions so."""
    seen = matrix if weights is None or weights.all() else matrix[np.flatnonzero(weights)]
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[seen.indices if seen.data.all() else seen.indices[seen.data > 0]] = True
    if not is_used.any():
        raise InputError("Every count is zero; there is nothing to cluster.")
    kept = None if is_used.all() else np.flatnonzero(is_used)
    used = matrix if kept is None else matrix[:, kept]
    vocabulary = Vocabulary(used.shape[1], (), None, kept, matrix.shape[1], _unit(seen))
    return counts_in_units(used, vocabulary)


def _unit(matrix: Any) -> float:
    """One for whole numbers. Other values, such as tf-idf, count in units of their median."""
    if matrix.dtype.kind != "f" or (matrix.data == np.rint(matrix.data)).all():
        return 1.0
    largest = float(matrix.data.max())
    return largest * float(np.median(Counts.of_matrix(matrix / largest).distinct()[0].matrix.data))


def counts_in_units(matrix: Any, vocabulary: Vocabulary) -> Counts:
    matrix = matrix if vocabulary.unit == 1 else matrix / vocabulary.unit
    if matrix.nnz and matrix.data.max() > _LARGEST_COUNT:
        raise InputError(f"Some counts are over {_LARGEST_COUNT:g}; check that they are counts.")
    return Counts.of_matrix(matrix, vocabulary)


def _finish(source: Source, roles: Roles, counts: Counts, notes: list[str]) -> LoadedCounts:
    weights, frequencies = row_weights(source, roles, counts.usable)
    counts = replace(counts, weights=weights, frequencies=frequencies)
    load = describing_the_rest if counts.vocabulary.prose else load_sides
    return LoadedCounts(counts, **load(source, roles, counts, notes).sides)


def _matching(vocabulary: Vocabulary, source: Source) -> Any:
    """The positions of the vocabulary's columns in the source; None for all, in order."""
    if source.kind == "text":
        raise InputError("The model was fitted on counts; give counts of the same columns.")
    if not vocabulary.words and vocabulary.input_size == len(source.names) and source.named:
        # The columns of the fit had no labels but their positions.
        places = [source.positions.get(str(at), -1) for at in range(vocabulary.input_size)]
        if min(places) >= 0:
            return np.array(places)[slice(None) if vocabulary.kept is None else vocabulary.kept]
    if vocabulary.words and source.has_labels and source.names != vocabulary.words:
        columns, found = vocabulary.places(source.names), np.full(vocabulary.size, -1)
        found[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        # A sparse file lists only the columns that it uses; a table must have them all.
        if (found >= 0).any() if source.kind == "matrix" else (found >= 0).all():
            return found
        if source.named or (found >= 0).any():
            absent = [vocabulary.words[at] or "(withheld)" for at in np.flatnonzero(found < 0)]
            raise InputError(f"The new data lacks {listed(absent)}, which the model needs.")
    width = source.content.shape[1]
    if width not in (vocabulary.size, vocabulary.input_size):
        raise InputError(
            f"The new data has {width:,} columns, but the model was fitted on "
            f"{vocabulary.input_size or vocabulary.size:,}. Give the same columns, in order."
        )
    return None if width == vocabulary.size else vocabulary.kept


def _matrix(source: Source, columns: Any) -> Any:
    """The chosen columns as a sparse matrix. Missing values, and a position of -1, give zeros."""
    if isinstance(source.content, pl.DataFrame):
        names = source.names if columns is None else [source.names[column] for column in columns]
        parts = [sparse.csc_array(read_numbers(source, name)[:, None]) for name in names]
        matrix = sparse.hstack(parts, "csr")
    else:
        matrix = sparse.csr_array(source.content)
        if columns is not None:
            matrix = sparse.hstack([matrix, sparse.csr_array((source.n_rows, 1))], "csr")[
                :, columns
            ]
    if np.isnan(matrix.data).any():
        matrix = matrix.copy()
        matrix.data[np.isnan(matrix.data)] = 0
    if matrix.nnz and matrix.data.min() < 0:
        matrix = matrix.copy()
        matrix.data = without_rounding(matrix.data)
    if matrix.nnz and not 0 <= matrix.data.min() <= matrix.data.max() < np.inf:
        raise InputError(
            "Counts cannot be negative or infinite, but some are; cluster the data as a table."
        )
    return matrix.astype(np.uint8) if matrix.dtype == bool else matrix
