"""The text of cells: which spellings are the same answer, and which are no answer."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

import numpy as np
import polars as pl

from clusterjury.runtime.arrays import Bools, Floats, Ints

Cells = pl.Series | Floats
"""One column of an input."""
Spelled = tuple[pl.Series, Ints]
"""The distinct texts in order of first appearance, and each cell's place among them."""

SHORT = 2000
"""Up to so many cells, Python is done before a few calls into polars would be."""

BLANKS = frozenset(
    {"", "na", "n/a", "n.a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "(blank)", "(null)"}
    | {"?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
NUMBER_BLANKS = BLANKS | {"none", "nil", "missing", "unknown", "undefined", "..", "...", "---"}
"""Among numbers or dates these mean no value too. Among categories they may be answers."""

_REAL_BESIDE = {"-": {"+"}, "na": {"eu", "emea", "apac", "latam", "mg", "cl"}}
_COUNTRIES = (
    "a:defgilmnoqrstuwxz b:abdefghijlmnoqrstvwyz c:acdfghiklmnoruvwxyz d:ejkmoz e:ceghlrst "
    "f:ijkmor g:abdefghilmnpqrstuwy h:kmnrtu i:delmnoqrst j:emop k:eghimnprwyz l:abcikrstuvy "
    "m:acdefghklmnopqrstuvwxyz n:cefgilopruz o:cm p:aefghklmnrstwy q:a r:eosuw "
    "s:abcdeghijklmnorstvxyz t:cdfghjklmnortvwz u:agkmsyz v:aceginu w:fs x:k y:et z:amw"
)
"""ISO 3166 codes by first letter, with those in use for continents, Greece, Kosovo and the UK."""
_COUNTRY_CODES = {group[0] + second for group in _COUNTRIES.split() for second in group[2:]}
_ALLELES = re.compile(r"(?i)(?:([a-z])/?\1 ?)+")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_CODED = re.compile(r"(-?\d+)[ .):=]+[^\W\d].*|.* \[(-?\d+)\]")
_WHOLE = re.compile(r"(-?\d+)\.0+")


def tidy(text: str) -> str:
    """Without stray spaces, and with 2.0 as 2."""
    if text.isascii() and text.isalnum():
        return text
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def fold(text: str) -> str:
    """Equal for spellings of one answer."""
    text = unicodedata.normalize("NFKC", tidy(text)).casefold()
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def fold_keeping_genotypes(text: str) -> str:
    return tidy(text) if _ALLELES.fullmatch(text.strip()) else fold(text)


def are_genotypes(texts: Collection[str]) -> bool:
    """Whether case has a meaning: there is a pair such as Aa, or nothing but AA and aa."""
    pairs = [text for text in map(str.strip, texts) if _ALLELES.fullmatch(text)]
    if any(text not in (text.lower(), text.upper()) for text in pairs):
        return True
    return len(set(pairs)) > 1 and len(set(map(fold, texts)) - BLANKS) == 1


def blanks_among(answers: Collection[str]) -> frozenset[str]:
    """The blanks of a category column: "-" is an answer beside "+", and "NA" beside "EU"."""
    return BLANKS - {word for word, peers in _REAL_BESIDE.items() if not peers.isdisjoint(answers)}


def are_countries(answers: Collection[str]) -> bool:
    """Whether folded answers are codes of countries, among which "NA" is Namibia."""
    others = set(answers) - BLANKS
    return bool(others) and others <= _COUNTRY_CODES


def has_code(answer: str, codes: Collection[str]) -> bool:
    """Whether a folded answer is one of the codes, as "98" or "98 don't know" or "other [98]"."""
    if not codes or answer in codes:
        return bool(codes)
    numbered = _CODED.fullmatch(answer)
    return bool(numbered and (numbered[1] or numbered[2]) in codes)


def is_among(texts: pl.Series, words: Iterable[str]) -> Bools:
    """Whether each text is one of the folded words."""
    forms = [word + end for word in words for end in ("", ".")]
    if len(texts) <= SHORT:
        known = set(forms)
        return np.array([text.strip().lower() in known for text in texts.to_list()], bool)
    return texts.str.strip_chars().str.to_lowercase().is_in(forms).to_numpy()


def all_match(texts: pl.Series, pattern: str) -> bool:
    """Nulls aside. Most columns fail in their first cells, which saves a call into polars."""
    if not all(re.fullmatch(pattern, text) for text in texts.head(8).to_list() if text):
        return False
    return bool(texts.str.contains(f"^(?:{pattern})$").all())


def holds_numbers(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray) or cells.dtype.is_numeric()


def as_floats(cells: Cells) -> Floats:
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64, copy=False)
    return cells.cast(pl.Float64).to_numpy()


def spellings(cells: Cells) -> Spelled:
    if holds_numbers(cells) and (codes := _small_codes(cells)) is not None:
        first = _first_rows(codes)
        places: Ints = np.arange(len(first), dtype=np.uint16)
        return pl.Series(list(map(str, codes[first].tolist()))), _renumbered(codes, first, places)
    series = pl.Series(cells)
    if series.dtype in (pl.Categorical, pl.Enum) and len(series) > SHORT:
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
        first = _first_rows(codes)
        distinct, places = spellings(series.gather(first).cast(pl.String))
        return distinct, _renumbered(codes, first, places)
    if series.dtype.is_float():
        series = series + 0.0  # Turns -0.0 into 0.0.
    texts = series.cast(pl.String)
    head = texts.head(SHORT).to_list()
    head = [text or "" for text in head] if texts.has_nulls() else head
    seen = {text: place for place, text in enumerate(dict.fromkeys(head))}
    distinct = pl.Series(list(seen), dtype=pl.String)
    if len(texts) <= SHORT:
        return distinct, np.fromiter(map(seen.__getitem__, head), np.intp, len(head))
    texts = texts.fill_null("") if texts.has_nulls() else texts
    if 10 * len(seen) < SHORT:  # Then the first cells nearly always show every level.
        # Looking up 64-bit hashes by their first bits is twice as quick as a cast to an enum.
        hashes, known, table = (
            texts.hash().to_numpy(),
            distinct.hash().to_numpy(),
            np.zeros(1 << 16, np.uint8),
        )
        table[known >> 48] = np.arange(len(known))
        places = table.take((hashes >> 48).view(np.int64))
        if np.array_equal(known.take(places), hashes):
            return distinct, places
    distinct = texts.unique(maintain_order=True)
    return distinct, texts.cast(pl.Enum(distinct)).to_physical().to_numpy()


def _first_rows(codes: Ints) -> Ints:
    """Where each code first appears, ascending."""
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.sort(first[first < len(codes)])


def _renumbered(codes: Ints, first: Ints, places: Ints) -> Ints:
    table = np.zeros(codes.max() + 1, places.dtype)
    table[codes[first]] = places
    return table.take(codes)


def _small_codes(cells: Cells) -> Ints | None:
    """Whole numbers from 0 to 1,000, which can be told apart without writing each as text."""
    numbers = np.ascontiguousarray(cells if isinstance(cells, np.ndarray) else as_floats(cells))
    if not (len(numbers) and numbers.min() >= 0 and numbers.max() <= 1000):
        return None
    codes = numbers.astype(np.intp, copy=False)
    return codes if codes is numbers or np.array_equal(codes, numbers) else None


def quoted(text: object) -> str:
    """A user's text for a message: short, on one line and without control characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def abridged(
    texts: Collection[object], most: int = 8, show: Callable[[object], str] = str, sep: str = ", "
) -> str:
    """Such as "a, b and 3 more"."""
    shown = sep.join(map(show, list(texts)[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def listed(texts: Collection[object], most: int = 8) -> str:
    return abridged(texts, most, quoted)
