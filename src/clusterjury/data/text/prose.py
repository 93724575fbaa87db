"""From text columns to counts, at the fit and for new documents."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from clusterjury.data.counts import Counts, Prose, Vocabulary
from clusterjury.data.identifiers import EMAIL_HOST, FEWEST_ROWS, PERSONAL_FORM
from clusterjury.data.text.boilerplate import find_boilerplate, without_boilerplate
from clusterjury.data.text.hashes import run_hashes
from clusterjury.data.text.tokens import BREAK, UNKNOWN, Tokens, batches, joined, tokenize
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import parallel_map

MAX_WORDS = 200_000
_SAMPLE_BYTES = 12_000_000
"""Boilerplate is looked for in about so much text."""
_QUOTED = 0.5
_MOST_STRESS = 4
_ADDRESS = rf"[\w.+-]+{EMAIL_HOST}|{PERSONAL_FORM}".replace(r"\b", r"(?-u:\b)")
"""Word boundaries in ASCII keep polars on its quick engine."""

_Tallies = tuple[Any, Any, Any, Ints]
"""Of some documents: the counts, the stressed counts, the pairs and the unknown words."""


def fit_prose(frame: pl.DataFrame, frequencies: Floats) -> Counts:
    """Learn the vocabulary and the boilerplate of the frame's columns, and count the words."""
    texts = joined(frame)
    runs = batches(texts)
    parts = parallel_map(tokenize, [texts[rows] for rows in runs])
    words, holders = _shared_words(parts, [frequencies[rows] for rows in runs])

    parts = parallel_map(lambda tokens: tokens.recoded(words), parts)
    chosen = _sample(texts, frequencies)
    sample = [part.only(chosen[rows]) for part, rows in zip(parts, runs, strict=True)]
    sample = [tokens for tokens in sample if tokens.n_documents]
    prose = Prose(tuple(frame.columns), _stress(sample, frame.width), find_boilerplate(sample))
    is_private = holders - _in_addresses(texts, frequencies, words) < FEWEST_ROWS
    vocabulary = Vocabulary(len(words), tuple(words), prose).withholding(is_private)
    tallies = parallel_map(partial(_tallies, prose), parts)
    del texts, parts, sample
    return _stacked(vocabulary, tallies)


def encode_prose(vocabulary: Vocabulary, prose: Prose, frame: pl.DataFrame) -> Counts:
    """The words alone, without any tags. A row's counts do not depend on the other rows."""
    texts = joined(frame)
    blanks = " " + pl.int_range(vocabulary.size - prose.n_tags, eager=True).cast(pl.String)

    def count(rows: slice) -> _Tallies:
        tokens = tokenize(texts[rows])
        places = vocabulary.places(tokens.words.to_list())
        words = blanks.clone().scatter(places[places >= 0], tokens.words.filter(places >= 0))
        return _tallies(prose, tokens.recoded(words))

    return _stacked(vocabulary, parallel_map(count, batches(texts)))


def _sample(texts: pl.Series, frequencies: Floats) -> Bools:
    """Which documents to search for boilerplate. No two are equal."""
    present = np.flatnonzero(frequencies > 0)
    distinct = present[texts.gather(present).is_first_distinct().to_numpy()]
    share = _SAMPLE_BYTES / max(1, texts.str.len_bytes().to_numpy()[distinct].sum(dtype=int))
    chosen = np.zeros(len(texts), bool)
    chosen[distinct] = np.random.default_rng(0).random(len(distinct)) < share
    return chosen


def _shared_words(
    parts: Sequence[Tokens], frequencies: Sequence[Floats]
) -> tuple[pl.Series, Floats]:
    """The words of two or more documents, commonest first, and how many hold each."""
    tables = [
        pl.DataFrame({"word": tokens.words, "documents": repeats @ tokens.tally().sign()})
        for tokens, repeats in zip(parts, frequencies, strict=True)
    ]
    totals = pl.concat(tables).lazy().group_by("word").sum().filter(pl.col("documents") > 0)
    seen = totals.sort("documents", "word", descending=[True, False]).head(MAX_WORDS).collect()
    holders = seen["documents"].to_numpy()
    shared = holders[holders >= 2]
    # Where next to nothing is shared, the documents would otherwise all count as empty.
    size = len(holders if 10 * shared.sum() < holders.sum() else shared)
    return seen["word"][:size], holders[:size]


def _in_addresses(texts: pl.Series, frequencies: Floats, words: pl.Series) -> Floats:
    """How many documents have each word as part of an address or a phone number."""
    rows = texts.str.contains(_ADDRESS).arg_true().to_numpy()
    if not len(rows):
        return np.zeros(len(words))
    found = texts.gather(rows).str.extract_all(_ADDRESS)
    return frequencies[rows] @ tokenize(found.list.join(" ")).recoded(words).tally().sign()


def _stress(sample: Sequence[Tokens], n_fields: int) -> tuple[float, ...]:
    sizes = np.ones(n_fields)
    for tokens in sample:
        sizes += np.bincount(tokens.fields[tokens.codes != BREAK], minlength=n_fields)
    return tuple(np.minimum(np.sqrt(sizes.max() / sizes).round(), _MOST_STRESS).tolist())


def _tallies(prose: Prose, tokens: Tokens) -> _Tallies:
    kept = without_boilerplate(tokens, prose.boilerplate)
    stress = np.array(prose.stress, np.float32)[tokens.fields] * kept
    stress[tokens.quoted] *= _QUOTED
    unknown = np.diff(tokens.counted(kept & (tokens.codes == UNKNOWN)))
    return tokens.tally(kept), tokens.tally(stress), _pairs(tokens, stress), unknown


def _pairs(tokens: Tokens, stress: Floats) -> Any:
    is_word = (tokens.codes >= 0) & (stress > 0)
    opens = is_word & np.roll(is_word, -1)
    hashes = (run_hashes(tokens.codes, 2)[opens] >> 33 & 2**31 - 2).astype(np.int32)
    cells = (2 * stress[opens]).astype(np.uint8), hashes, tokens.counted(opens).astype(np.int32)
    return sparse.csr_array(cells, (tokens.n_documents, 2**31 - 1))


def _stacked(vocabulary: Vocabulary, parts: list[_Tallies]) -> Counts:
    *matrices, unknown = zip(*parts, strict=True)
    plain, stressed, pairs = (sparse.vstack(each, "csr") for each in matrices)
    counts = Counts.of_matrix(plain, vocabulary)
    return replace(counts, unknown=np.concatenate(unknown), stressed=stressed, pairs=pairs)
