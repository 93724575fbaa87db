"""Type a column of words."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from clusterjury.data.cells import (
    BLANKS,
    NUMBER_BLANKS,
    are_countries,
    are_genotypes,
    blanks_among,
    fold,
    fold_keeping_genotypes,
    has_code,
    is_among,
    listed,
    quoted,
    tidy,
)
from clusterjury.data.columns.clues import CONSTANT, EMPTY, Clues, Guess
from clusterjury.data.encoding import is_list, items_in, separator_of
from clusterjury.data.identifiers import (
    FEW,
    FEWEST_ROWS,
    are_identifying,
    are_private,
    could_name_people,
    is_personal,
    is_prose,
    level_reason,
    withheld_name,
)
from clusterjury.data.ids import digests_of, salt_from
from clusterjury.data.limits import MAX_LEVEL_LENGTH, MAX_LEVELS
from clusterjury.data.schema import Column
from clusterjury.data.source import unique_names
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

# Recognise answers that have an order: numbered ones, ranges and the common wordings.


def _two_sided(low: str, high: str) -> str:
    """A scale from "very `low`" through a neutral answer to "very `high`"."""
    grades = ["completely|totally|extremely", "strongly|very|highly", "mostly|quite", ""]
    grades += ["moderately|fairly|rather", "somewhat|tend to", "slightly|a little|mildly"]

    def side(word: str) -> list[str]:
        return [f"(?:{grade}) {word}|{word} (?:{grade})" if grade else word for grade in grades]

    middle = "neutral|undecided|neither|neither .+ n?or .+"
    return " < ".join([*side(low), middle, *reversed(side(high))])


_POLES = (
    ("disagree", "agree"),
    ("(?:dis|un)satisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unimportant", "important"),
    ("unhappy", "happy"),
    ("oppose", "(?:support|favou?r)"),
    ("disapprove", "approve"),
    ("negative", "positive"),
    ("(?:difficult|hard)", "easy"),
    ("uncomfortable", "comfortable"),
    ("(?:false|untrue)", "true"),
    ("inaccurate", "accurate"),
)
_WORDINGS = (
    *(_two_sided(*poles) for poles in _POLES),
    "never < almost never|very rarely|hardly ever < rarely|seldom < occasionally < sometimes"
    " < about half the time < often|frequently < very often|very frequently"
    " < usually|most of the time < almost always < always|all of the time",
    "never < yearly|annually < quarterly < monthly < weekly < daily",
    "terrible|very poor|very bad < poor|bad < below average < fair < average|ok|okay|neutral"
    " < above average < good < very good < excellent < outstanding",
    "none < very low|vlow < low < med|medium|moderate|normal|middle < high < very high|vhigh",
    "none|absent|normal < slight|minimal < mild < moderate < severe < very severe|profound",
    "xs|very small < s|small < m|med|medium < l|large|big < xl|very large < xxl",
    "much worse < worse < (?:somewhat|slightly) worse < (?:about )?(?:the )?same|no change"
    " < (?:somewhat|slightly) better < better < much better",
    r"definitely not < probably not < maybe|possibly|might or might not < probably(?: yes)?"
    " < definitely(?: yes)?",
    r"not at all(?: \w+)?|not \w+ at all|not important < not (?:very|too|so) \w+"
    r" < (?:a little|slightly)(?: \w+)? < somewhat(?: \w+)? < (?:moderately|fairly)(?: \w+)?"
    r" < quite(?: a bit| \w+)?|important < a lot|very(?: \w+)? < a great deal|extremely(?: \w+)?",
)
_WORDS = {wording: set(re.findall("[a-z]+", wording)) for wording in _WORDINGS}
_OFF_SCALE = re.compile(r"don'?t know|do not know|refus|no answer|applicable|prefer not|\bother\b")
_NUMBERED = re.compile(r"[(\[]?(-?\d+)(?:$|[\s.):=\]-]+[^\d\s.):=\]-])")
_AMOUNT = r"[$€£]?(\d[\d,]*(?:\.\d+)?)(k?)"
_RANGES = (
    (re.compile(rf"(?:<=?|under|below|less than|up to) ?{_AMOUNT}(?: ?[a-z%]+)?"), -1),
    (re.compile(rf"{_AMOUNT} ?(?:-|\u2013|to) ?{_AMOUNT}(?: ?[a-z%]+)?"), 0),
    (re.compile(rf"(?:>=?|over|above|more than) ?{_AMOUNT}(?: ?[a-z%]+)?"), 1),
    (re.compile(rf"{_AMOUNT} ?(?:\+|(?:or|and) (?:more|over|older|above))(?: ?[a-z%]+)?"), 1),
    (re.compile(_AMOUNT), 0),
)
_CALENDAR = ("mon tue wed thu fri sat sun", "jan feb mar apr may jun jul aug sep oct nov dec")
_CALENDAR_PLACES = {name: at for names in _CALENDAR for at, name in enumerate(names.split())}


def calendar_place(level: str) -> int | None:
    """Of an English weekday or month, from 0."""
    return _CALENDAR_PLACES.get(fold(level)[:3])


def in_order(levels: Sequence[str]) -> tuple[str, ...] | None:
    """The levels from low to high, or None if their wording shows no order."""
    answers = [fold(level) for level in levels]
    if any(_OFF_SCALE.search(answer) for answer in answers):
        return None
    for rank in (_range_start, _number):
        if ordered := _sorted(levels, [rank(answer) for answer in answers]):
            return ordered
    words = {word for answer in answers for word in answer.split()}
    for wording, own in _WORDS.items():
        if words.isdisjoint(own):  # Compiling them all is slow.
            continue
        ranks = re.compile(f"({wording.replace(' < ', ')|(')})")
        found = [ranks.fullmatch(answer) for answer in answers]
        if ordered := _sorted(levels, [match and match.lastindex for match in found]):
            return ordered
    return None


def _sorted(levels: Sequence[str], ranks: list) -> tuple[str, ...] | None:
    if None in ranks or len(set(ranks)) < len(ranks):
        return None
    return tuple(level for _, level in sorted(zip(ranks, levels, strict=True)))


def _number(answer: str) -> int | None:
    match = _NUMBERED.match(answer[:40])
    return int(match[1]) if match else None


def _range_start(answer: str) -> tuple[float, int] | None:
    for pattern, side in _RANGES:
        if match := pattern.fullmatch(answer):
            thousands = "k" in match.groups()
            return float(match[1].replace(",", "")) * (1000 if thousands else 1), side
    return None


_MOST_CATEGORIES, _MOST_ITEMS = 1000, 100


def type_words(clues: Clues, texts: pl.Series, frequencies: Floats) -> Guess:
    total = frequencies[~is_among(texts, NUMBER_BLANKS)].sum()
    free = not (clues.insisted and clues.declared)
    longest = max(map(len, texts.head(4 * MAX_LEVELS).to_list()))
    if not clues.declared and longest > 6 and is_prose(pl.Series(clues.cells)):
        return Guess(None, "it holds free text, which the text option can cluster")
    if len(texts) > 4 * MAX_LEVELS:  # Too many to be worth tidying.
        return _too_many(clues, len(texts), total, free)
    if longest > MAX_LEVEL_LENGTH:
        return Guess(None, f"it has cells of over {MAX_LEVEL_LENGTH:,} characters")
    cased = not isinstance(clues.declared, tuple) and are_genotypes(texts.to_list())
    levels, rows = _levels(clues, texts, frequencies, cased)
    if not levels:
        return Guess(None, EMPTY)
    if isinstance(clues.declared, tuple):
        if strays := [x for x in levels if fold(x) not in set(map(fold, clues.declared))]:
            raise InputError(
                f"Column {quoted(clues.name)} holds {listed(strays, 3)}, which its levels in "
                "types leave out. Add them there, or list them in missing."
            )
        gaps = set(map(fold, clues.missing))
        order = tuple(level for level in clues.declared if fold(level) not in gaps)
        varies = len(levels) > 1 or len(set(map(fold, order))) < len(order)
        return Guess(clues.base("ordered", order), None if varies else CONSTANT)
    if len(levels) > (_MOST_CATEGORIES if free else MAX_LEVELS) or (
        free and are_identifying(len(levels), total, clues.distinct_rows)
    ):
        return _too_many(clues, len(levels), total, free)
    reason = level_reason(clues.name, levels, rows) if free else None
    if reason and not clues.insisted:
        clues.notes.clear()
        return Guess(None, reason)
    private = are_private(levels, rows)
    if reason or is_personal(clues.name) or (free and could_name_people(clues.name, levels, rows)):
        private[:] = True
    ordered = _order(clues, levels)
    column = clues.base("ordered", ordered) if ordered else clues.base("category", levels)
    column = _withholding(replace(column, cased=cased), set(compress(levels, private)))
    return Guess(column, CONSTANT if len(levels) == 1 else None)


def type_set(clues: Clues, texts: pl.Series) -> Guess | None:
    """A yes/no column for each of the commoner items. None if the cells are single answers."""
    is_declared = clues.declared == "set"
    if not (separator := separator_of(texts, declared=is_declared, listed=is_list(clues.cells))):
        return None
    cells, spelt, place = items_in(texts, separator)
    keys, gaps = [fold(text) for text in spelt], set(map(fold, clues.missing))
    rows, forms = Counter[str](), {}
    counts = np.bincount(place, clues.rows[cells], len(spelt)).tolist()
    for count, text, key in sorted(zip(counts, spelt, keys, strict=True)):
        if key not in BLANKS and not has_code(key, gaps) and len(text) <= MAX_LEVEL_LENGTH:
            rows[key], forms[key] = rows[key] + count, tidy(text)
    common = sorted((key for key in rows if rows[key] >= FEWEST_ROWS), key=lambda x: (-rows[x], x))
    items, sizes = [forms[key] for key in common], np.array([rows[key] for key in common])
    if is_personal(clues.name) or (
        not is_declared
        and (level_reason(clues.name, items, sizes) or could_name_people(clues.name, items, sizes))
    ):
        return Guess(None, "it lists items that could point at people or are identifiers")
    if not (items := sorted([*compress(items, ~are_private(items, sizes))][:_MOST_ITEMS])):
        return Guess(None, "none of its items is in three rows and safe to show")
    note = f"Column {quoted(clues.name)} is read as sets, with a yes/no column for each of "
    clues.notes.append(
        note + f"{len(items)} items{f' out of {len(rows):,}' * (len(items) < len(rows))}."
    )
    base = replace(clues.base("category", ("no", "yes")), notation=separator, blank=0)
    names = unique_names([*clues.source.names, *(f"{clues.name} ({item})" for item in items)])
    columns = zip(names[-len(items) :], items, strict=True)
    return Guess(
        None, None, tuple(replace(base, name=n, source=clues.name, item=x) for n, x in columns)
    )


def _withholding(column: Column, private: set[str]) -> Column:
    """The private levels keep their places, so that the fit is the same, but not their text."""
    if not private:
        return column
    keys = list(map(fold_keeping_genotypes if column.cased else fold, column.levels))
    places = [place for place, level in enumerate(column.levels) if level in private]
    levels, salt = list(column.levels), salt_from([column.name, *keys])
    for number, place in enumerate(places, 1):
        levels[place] = withheld_name(number)
    digests = tuple(digests_of(salt, [keys[place] for place in places]).tolist())
    return replace(column, levels=tuple(levels), withheld=tuple(places), digests=digests, salt=salt)


def _too_many(clues: Clues, n_levels: int, total: float, free: bool) -> Guess:
    if not free:
        raise InputError(
            f"Column {quoted(clues.name)} has {n_levels:,} categories and the limit is "
            f"{MAX_LEVELS:,}. Group the rare ones, or ignore the column."
        )
    clues.notes.clear()
    if n_levels > _MOST_CATEGORIES and 2 * n_levels < total:
        return Guess(None, f"it has too many categories ({n_levels:,})")
    return Guess(None, f"it looks like an identifier ({n_levels:,} different values)")


def _levels(
    clues: Clues, texts: pl.Series, frequencies: Floats, cased: bool
) -> tuple[tuple[str, ...], Floats]:
    """The answers in order of first appearance, each in its commonest spelling, and their rows."""
    key = fold_keeping_genotypes if cased else fold
    answers: dict[str, dict[str, float]] = {}
    rows: dict[str, float] = {}
    spelt = zip(texts.to_list(), frequencies.tolist(), clues.rows.tolist(), strict=True)
    for text, frequency, count in spelt:
        forms = answers.setdefault(answer := key(text), {})
        forms[tidy(text)] = forms.get(tidy(text), 0.0) + frequency
        rows[answer] = rows.get(answer, 0.0) + count
    blanks, codes = blanks_among(answers), set(map(fold, clues.missing))
    is_namibia = "NA" in answers.get("na", ()) and "na" in blanks - codes and are_countries(answers)
    if is_namibia and not clues.source.writes_na:
        blanks -= {"na"}
        clues.notes.append(
            f"In column {quoted(clues.name)}, NA is read as a code like the others. If it means "
            "no value, list it in missing."
        )
    answers = {
        answer: forms
        for answer, forms in answers.items()
        if answer not in blanks and not has_code(fold(answer), codes)
    }
    if any(len(forms) > 1 for forms in answers.values()) and not isinstance(clues.declared, tuple):
        clues.notes.append(
            f"In column {quoted(clues.name)}, answers that differ only in case, spaces or a full "
            "stop are read as one."
        )
    levels = tuple(max(forms, key=forms.__getitem__) for forms in answers.values())
    return levels, np.array([rows[answer] for answer in answers])


def _order(clues: Clues, levels: tuple[str, ...]) -> tuple[str, ...] | None:
    wanted = clues.declared == "ordered"
    if clues.declared == "category" or (len(levels) <= 2 and not wanted):
        return None
    if isinstance(clues.cells.dtype, pl.Enum):
        rank = {tidy(level): at for at, level in enumerate(clues.cells.dtype.categories)}
        return tuple(sorted(levels, key=rank.__getitem__))
    if clues.cells.dtype == pl.Categorical and not wanted and all(map(str.isdecimal, levels)):
        return None
    ordered = in_order(levels) if len(levels) <= 2 * FEW or wanted else None
    if wanted and not ordered and len(levels) > 2:
        raise InputError(
            f"The order of {listed(levels, 4)} in column {quoted(clues.name)} is unknown. "
            "Give its levels from low to high in types."
        )
    return ordered or (levels if wanted else None)
