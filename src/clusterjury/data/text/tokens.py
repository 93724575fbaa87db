"""Cut documents into words, in any language."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.jit import kernel

UNKNOWN, BREAK = -1, -2
"""The codes of a word that is not in the vocabulary, and of the start of a line."""

_UNSPACED = (
    r"[[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
    r"&&[\p{L}\p{M}]]"
)
_FIELD = "\x1f"
_LINE = r"\n[ \t]*(?:>|-{2,} ?(?:original|forwarded) message)?"
_WORD = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][\w--{_UNSPACED}]*"
_TOKEN = rf"{_FIELD}|{_LINE}|{_WORD}|{_UNSPACED}+|\p{{Emoji_Presentation}}"
_ASCII_TOKEN = rf"{_FIELD}|{_LINE}|[a-z0-9][a-z0-9_]*"
"""The same for plain ASCII, and much quicker to compile."""
_MARKUP = r"</?[a-z][a-z0-9]{0,9}(?:\s[^<>]{0,300}=[^<>]{0,300})?\s?/?>|&(?:[a-z]{2,6}|#\d{2,5});"
_BATCH_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of some documents, end to end. Each document opens and closes with a BREAK."""

    words: pl.Series
    """What the codes from 0 up stand for."""
    codes: Ints
    starts: Ints
    fields: Ints
    """Which of the text columns each token came from."""
    quoted: Bools
    """Which tokens belong to an earlier message that the document quotes."""

    @property
    def n_documents(self) -> int:
        return len(self.starts) - 1

    def only(self, chosen: Bools) -> Self:
        """With just the chosen documents."""
        if chosen.all():
            return self
        lengths = np.diff(self.starts)
        kept, starts = np.repeat(chosen, lengths), np.append(0, np.cumsum(lengths[chosen]))
        return type(self)(
            self.words, self.codes[kept], starts, self.fields[kept], self.quoted[kept]
        )

    def recoded(self, words: pl.Series) -> Self:
        """Under another list of words."""
        places = self.words.cast(pl.Enum(words), strict=False).to_physical()
        known = places.cast(pl.Int32).fill_null(UNKNOWN).to_numpy()
        codes = np.append(known, np.array([BREAK, UNKNOWN], np.int32))[self.codes]
        return replace(self, words=words, codes=codes)

    def tally(self, amounts: Bools | Floats | None = None) -> Any:
        """[document, word]: the sum of each token's amount, which is one by default."""
        kept = self.codes >= 0 if amounts is None else (self.codes >= 0) & (amounts > 0)
        values = np.ones(kept.sum()) if amounts is None else amounts[kept]
        # Two transpositions sort the words of each document in linear time.
        rows = (values.astype(np.float32), self.codes[kept], self.counted(kept))
        matrix = sparse.csr_array(rows, (self.n_documents, len(self.words))).tocsc()
        matrix.sum_duplicates()
        return matrix.tocsr()

    def counted(self, chosen: Bools) -> Ints:
        """How many chosen tokens come before each document, and before the end."""
        each = np.add.reduceat(chosen, self.starts[:-1], dtype=np.int64)
        return np.concatenate([[0], np.cumsum(each)])


def joined(frame: pl.DataFrame) -> pl.Series:
    """The text columns of each row as one string."""
    parts = pl.all().cast(pl.String).fill_null("").str.replace_all(_FIELD, " ", literal=True)
    return frame.select(pl.concat_str(parts, separator=f"{_FIELD}\n")).to_series()


def batches(texts: pl.Series) -> list[slice]:
    """Runs of documents whose tokens take little memory."""
    ends = np.cumsum(texts.str.len_bytes().to_numpy().astype(np.int64) + 16) // _BATCH_BYTES
    cuts = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(texts)]
    return list(map(slice, cuts[:-1], cuts[1:]))


def tokenize(texts: pl.Series) -> Tokens:
    """Fold case and width, keep accents, and cut unspaced scripts into pairs of characters."""
    # Normalizing costs as much as all the rest, and leaves ASCII as it is.
    wide = (texts.str.len_bytes() > texts.str.len_chars()).arg_true()
    if len(wide):
        normal = texts.gather(wide).str.normalize("NFKC").str.replace_all("[\u00ad\ufeff]", "")
        texts = texts.clone().scatter(wide, normal)
    cleaning = (
        pl.concat_str(pl.lit("\n"), pl.first().str.to_lowercase(), pl.lit("\n"))
        .str.replace_all(r"\r\n?|<br ?/?>|</(?:p|div|li)>", "\n")
        .str.replace_all(_MARKUP, " ")
        .str.replace_all(r"\n\s*\n", "\n")
    )
    plain = texts.to_frame().select(cleaning).to_series()
    found = plain.str.extract_all(_TOKEN if len(wide) else _ASCII_TOKEN)
    starts = np.concatenate([[0], np.cumsum(found.list.len().to_numpy(), dtype=np.int64)])
    tokens = found.explode()
    if len(wide) and plain.str.contains(_UNSPACED).any():
        pieces = _pairs(tokens)
        starts = np.concatenate([[0], np.cumsum(pieces.list.len().to_numpy(), dtype=int)])[starts]
        tokens = pieces.explode()
    words = tokens.unique()
    codes = tokens.cast(pl.Enum(words)).to_physical().cast(pl.Int32).to_numpy()
    word = pl.first()
    is_field, is_line, is_forward, is_quote, is_noise = (
        words.to_frame()
        .select(
            field=word == _FIELD,
            line=word.str.starts_with("\n"),
            forward=word.str.starts_with("\n") & word.str.ends_with("e"),
            quote=word.str.ends_with(">"),
            # Long numbers and long strings of letters are identifiers or encoded files.
            noise=word.str.contains(r"\d{6}|^\d{5}") | (word.str.len_chars() > 40),
        )
        .to_numpy()
        .T
    )
    final = np.select([is_field | is_line, is_noise], [BREAK, UNKNOWN], 0)
    final = np.where(final, final, np.arange(len(words))).astype(np.int32)[codes]

    breaks = np.flatnonzero(final == BREAK)
    marks, lengths = codes[breaks], np.diff(breaks, append=len(codes))
    opens, turns = np.isin(breaks, starts, kind="table"), is_field[marks]
    fields = _since(turns, opens).astype(np.uint16)
    quoted = is_quote[marks] | (_since(is_forward[marks], opens | turns) > 0)
    return Tokens(words, final, starts, np.repeat(fields, lengths), np.repeat(quoted, lengths))


def _since(events: Bools, resets: Bools) -> Ints:
    """How many events there have been from the latest reset on."""
    so_far = np.cumsum(events)
    return so_far - np.maximum.accumulate(np.where(resets, so_far - events, 0))


def _pairs(tokens: pl.Series) -> pl.Series:
    token, letter = pl.col("token"), pl.element()
    letters = token.str.extract_all(r".\p{M}*")
    pairs = letters.list.eval((letter + letter.shift(-1)).drop_nulls())
    is_run = token.str.contains(f"^{_UNSPACED}") & (letters.list.len() > 1)
    pieces = pl.when(is_run).then(pairs).otherwise(pl.concat_list(token))
    return tokens.to_frame("token").select(pieces).to_series()


# Runs of tokens, known by their hashes.

END = BREAK - 1
"""A code that no run crosses."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def run_hashes(codes: Ints, length: int) -> Ints:
    """Of the run that starts at each token; zero where it would cross an END."""
    hashes = np.zeros(len(codes), np.int64)
    for first in range(len(codes) - length + 1):
        mixed, leaves = np.uint64(0), False
        for step in range(length):
            mixed = (mixed + np.uint64(codes[first + step] + 4)) * _MIX
            leaves |= (step < length - 1) & (codes[first + step] == END)
        hashes[first] = 0 if leaves else np.int64(mixed)
    return hashes


def frequent(hashes: Ints, least: int) -> tuple[Ints, Ints]:
    """The hashes, other than zero, that occur so often, ascending; and their counts."""
    ordered, lag = np.sort(hashes), least - 1
    repeated = ordered[lag:][(ordered[lag:] == ordered[: max(0, len(ordered) - lag)])]
    values, counts = np.unique(repeated[repeated != 0], return_counts=True)
    return values, counts + lag


def places_of(hashes: Ints, wanted: Ints) -> Ints:
    """Where each hash is in the ascending `wanted`, or -1."""
    limits, n_buckets = np.iinfo(hashes.dtype), 2 * len(wanted) + 1
    # Hashes are spread evenly, so a hash's size says where to start looking.
    scale = n_buckets / (2.0 * limits.max + 2)
    buckets = (wanted * scale + n_buckets / 2).astype(np.int64)
    firsts = np.searchsorted(buckets, np.arange(n_buckets + 2) - 1).astype(np.int32)
    return _places(hashes, wanted.astype(hashes.dtype), firsts, scale, n_buckets / 2)


@kernel
def _places(hashes: Ints, wanted: Ints, firsts: Ints, scale: float, middle: float) -> Ints:
    places = np.full(len(hashes), -1, np.int32)
    for token, value in enumerate(hashes):
        place = firsts[int(value * scale + middle)]
        while place < len(wanted) and wanted[place] < value:
            place += 1
        if place < len(wanted) and wanted[place] == value:
            places[token] = place
    return places
