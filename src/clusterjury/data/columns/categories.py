"""Type a column of words."""

import polars as pl

from clusterjury.data.cells import (
    NUMBER_BLANKS,
    blanks_among,
    fold,
    has_code,
    is_among,
    listed,
    quoted,
    tidy,
)
from clusterjury.data.columns.clues import CONSTANT, EMPTY, Clues, Guess
from clusterjury.data.columns.scales import in_order
from clusterjury.data.identifiers import FEW, are_identifying, is_prose
from clusterjury.data.limits import MAX_LEVEL_LENGTH, MAX_LEVELS
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

_MOST_CATEGORIES = 1000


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
    levels = _levels(clues, texts, frequencies)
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
    ordered = _order(clues, levels)
    column = clues.base("ordered", ordered) if ordered else clues.base("category", levels)
    return Guess(column, CONSTANT if len(levels) == 1 else None)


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


def _levels(clues: Clues, texts: pl.Series, frequencies: Floats) -> tuple[str, ...]:
    """The answers in order of first appearance, each in its commonest spelling."""
    answers: dict[str, dict[str, float]] = {}
    for text, frequency in zip(texts.to_list(), frequencies.tolist(), strict=True):
        forms = answers.setdefault(fold(text), {})
        forms[tidy(text)] = forms.get(tidy(text), 0.0) + frequency
    blanks, codes = blanks_among(answers), set(map(fold, clues.missing))
    answers = {
        answer: forms
        for answer, forms in answers.items()
        if answer not in blanks and not has_code(answer, codes)
    }
    merged = next((forms for forms in answers.values() if len(forms) > 1), None)
    if merged and not isinstance(clues.declared, tuple):
        clues.notes.append(
            f"In column {quoted(clues.name)}, spellings of the same answer, such as "
            f"{listed(merged, 3)}, are read as one."
        )
    return tuple(max(forms, key=forms.__getitem__) for forms in answers.values())


def _order(clues: Clues, levels: tuple[str, ...]) -> tuple[str, ...] | None:
    wanted = clues.declared == "ordered"
    if clues.declared == "category" or (len(levels) <= 2 and not wanted):
        return None
    if isinstance(clues.cells.dtype, pl.Enum):
        rank = {fold(level): at for at, level in enumerate(clues.cells.dtype.categories)}
        return tuple(sorted(levels, key=lambda level: rank[fold(level)]))
    if clues.cells.dtype == pl.Categorical and not wanted and all(map(str.isdecimal, levels)):
        return None
    ordered = in_order(levels) if len(levels) <= 2 * FEW or wanted else None
    if wanted and not ordered and len(levels) > 2:
        raise InputError(
            f"The order of {listed(levels, 4)} in column {quoted(clues.name)} is unknown. "
            "Give its levels from low to high in types."
        )
    return ordered or (levels if wanted else None)
