"""From text columns to counts, at the fit and for new documents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import rel_entr

from clusterjury.data.counts import Counts, Prose, Vocabulary
from clusterjury.data.identifiers import EMAIL_HOST, FEWEST_ROWS, PERSONAL_FORM
from clusterjury.data.text.tokens import (
    BREAK,
    END,
    UNKNOWN,
    Tokens,
    batches,
    frequent,
    joined,
    places_of,
    run_hashes,
    tokenize,
)
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import checkpoint, parallel_map, row_blocks

# Find signatures, disclaimers and templates.
#
# A passage is boilerplate if many documents repeat it word for word, and it says nothing about the
# rest of them. A stock sentence that goes with one subject is therefore kept. Passages are handled
# as overlapping runs of four tokens, known by their hashes.

_RUN = 4
_PHRASE = 7
_SCANT = 5
_FEWEST_DOCUMENTS = 8
_WITNESSES = 128
"""How many of the documents that hold a passage are examined."""


def without_boilerplate(tokens: Tokens, passages: Ints) -> Bools:
    """Which tokens to keep. A document that holds no other known word keeps them all."""
    if not len(passages):
        return np.ones(len(tokens.codes), bool)
    covered = _covered(places_of(run_hashes(_shapes(tokens), _RUN), passages) >= 0)
    # A few words in the middle of a line are a turn of phrase.
    edges = np.append(0, np.flatnonzero(np.diff(covered)) + 1)
    lengths = np.diff(edges, append=len(covered))
    is_passage = (lengths >= _PHRASE) | np.logical_or.reduceat(tokens.codes == BREAK, edges)
    kept = ~(covered & np.repeat(is_passage, lengths))
    is_emptied = np.diff(tokens.counted(kept & (tokens.codes >= 0))) == 0
    return kept | np.repeat(is_emptied, np.diff(tokens.starts))


def find_boilerplate(sample: Sequence[Tokens]) -> Ints:
    """The sorted hashes of the boilerplate in some distinct documents."""
    runs = _Runs.of(sample)
    if not len(runs.hashes):
        return runs.hashes
    own = [~tokens.quoted for tokens in sample]
    unique = [mine & ~_covered(places >= 0) for mine, places in zip(own, runs.places, strict=True)]
    evidence = _presence(sample, unique)
    if not _has_subjects(evidence):
        if np.median(np.diff(evidence.indptr)) < _SCANT:  # The passages are the documents.
            return runs.hashes[:0]
        # The passages must then vouch for each other.
        evidence = _presence(sample, own)
    fingerprints = runs.holders @ np.random.default_rng(0).random(runs.holders.shape[1])
    _, first, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    return runs.hashes[~_tells(runs.holders[first], evidence)[group]]


@dataclass(frozen=True)
class _Runs:
    """The runs that are repeated, in a fixed order of words, by several documents."""

    hashes: Ints
    places: list[Ints]
    """For each batch and token, the run that starts there, or -1."""
    holders: Any
    """[run, document]: ones."""

    @classmethod
    def of(cls, sample: Sequence[Tokens]) -> "_Runs":
        shapes = np.concatenate([_shapes(tokens) for tokens in sample])
        stems, runs = run_hashes(shapes, _RUN - 1), run_hashes(shapes, _RUN)
        common_stems, stem_counts = frequent(stems, _FEWEST_DOCUMENTS)
        hashes, counts = frequent(runs, _FEWEST_DOCUMENTS)
        places = places_of(runs, hashes)
        where = np.flatnonzero(places >= 0)
        example = np.zeros(len(hashes), int)
        example[places[where]] = where
        ends = [stem_counts[places_of(stems[example + skip], common_stems)] for skip in (0, 1)]
        has_word = np.any([shapes[example + step] >= 0 for step in range(_RUN)], axis=0)
        lengths = np.concatenate([np.diff(tokens.starts) for tokens in sample])
        documents = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        cells = np.ones(len(where), np.float32), (places[where], documents[where])
        holders = sparse.csr_array(cells, (len(hashes), len(lengths))).sign()
        # Three of its tokens give the fourth away, as they do not where words are merely common.
        is_fixed = has_word & (2 * counts > np.minimum(*ends))
        is_fixed &= np.diff(holders.indptr) >= _FEWEST_DOCUMENTS
        places = np.append(np.where(is_fixed, np.cumsum(is_fixed) - 1, -1), -1)[places]
        cuts = np.cumsum([len(tokens.codes) for tokens in sample])[:-1]
        return cls(hashes[is_fixed], np.split(places, cuts), holders[np.flatnonzero(is_fixed)])


def _shapes(tokens: Tokens) -> Ints:
    """The codes, with every number alike, and a mark that no run crosses after each document."""
    is_number = np.append(tokens.words.str.contains(r"^\d+$").to_numpy(), [False, False])
    shapes = np.where(is_number[tokens.codes], UNKNOWN, tokens.codes)
    shapes[tokens.starts[1:] - 1] = END
    return shapes


def _covered(opens_run: Bools) -> Bools:
    covered = opens_run.copy()
    for step in range(1, _RUN):
        covered[step:] |= opens_run[:-step]
    return covered


def _presence(sample: Sequence[Tokens], chosen: Sequence[Bools]) -> Any:
    tallies = [tokens.tally(mask) for tokens, mask in zip(sample, chosen, strict=True)]
    return sparse.vstack(tallies, "csr").sign()


def _has_subjects(presence: Any) -> bool:
    """Whether a fair share of the words in use go with other words."""
    holders = presence.T.tocsr()
    uses = np.diff(holders.indptr)
    words = np.flatnonzero(uses >= _FEWEST_DOCUMENTS)
    if not len(words):
        return False
    marks = np.linspace(0, uses[words].sum(), 200, endpoint=False)
    probes = words[np.searchsorted(np.cumsum(uses[words]), marks, "right")]
    return bool(_tells(holders[probes], presence).mean() >= 0.1)


def _tells(holders: Any, presence: Any) -> Bools:
    """For each set of documents, whether they have words of their own beyond a shared template."""
    sizes = np.diff(holders.indptr)
    stride = np.repeat(-(-sizes // _WITNESSES), sizes)
    rank = np.arange(holders.nnz) - np.repeat(holders.indptr[:-1], sizes)
    witnesses = holders.copy()
    witnesses.data = (rank % stride == 0).astype(np.float32)
    witnesses.eliminate_zeros()
    sizes = np.diff(witnesses.indptr)
    usual = np.bincount(presence.indices, minlength=presence.shape[1]) / presence.shape[0]
    surprise = np.log(1 + np.count_nonzero(usual)) + 2
    lengths = np.diff(presence.indptr)
    wordiness = (witnesses @ lengths / sizes + 0.1) / (lengths.mean() + 0.1)
    telling = np.zeros(len(sizes))
    for block in row_blocks(len(sizes), 512):
        checkpoint()
        seen = (witnesses[block] @ presence).tocoo()
        several = seen.data >= 3
        rows = seen.row[several] + block.start
        expected = 1 - (1 - usual[seen.col[several]]) ** wordiness[rows]
        share = seen.data[several] / sizes[rows]
        chernoff = sizes[rows] * (rel_entr(share, expected) + rel_entr(1 - share, 1 - expected))
        is_telling = (share > 1.5 * expected) & (share < 0.9) & (chernoff > surprise)
        telling += np.bincount(rows, share * is_telling, len(sizes))
    # A formula that stands in for the text, as in a table of results, marks a kind of document.
    logs = np.log1p(lengths)
    shortfall = logs.mean() - witnesses @ logs / sizes
    is_formula = shortfall > np.maximum(0.7, 4 * logs.std() / np.sqrt(sizes))
    return is_formula | (telling >= 0.5)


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
