"""Cells that hold several answers, as "war;crime" or a list does."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from clusterjury.data.cells import BLANKS, Cells, Spelled, fold, has_code, is_among, spellings
from clusterjury.data.table import MISSING
from clusterjury.runtime.arrays import Ints

LISTED = "\x1f"
"""Joins the items of a list."""
_SEPARATORS = (";", "|", "\n", ",")
_BRACKETS = r"^\s*(?:\[(.*)\]|\{(.*)\})\s*$"
_QUOTES = " \t\r'\""
_CELLS = 2000


def is_list(cells: Cells) -> bool:
    """Of words or whole numbers. Other lists are vectors or records."""
    inner = cells.dtype.inner if isinstance(cells.dtype, pl.List) else None
    return inner is not None and (inner in (pl.String, pl.Categorical) or inner.is_integer())


def as_text(cells: Cells) -> Cells:
    return pl.Series(cells).cast(pl.List(pl.String)).list.join(LISTED) if is_list(cells) else cells


def _split(texts: pl.Series, separator: str) -> pl.Series:
    lists = texts.str.replace(_BRACKETS, "$1$2").str.split(separator)
    return lists.list.eval(pl.element().str.strip_chars(_QUOTES))


def separator_of(texts: pl.Series, *, declared: bool = False, listed: bool = False) -> str:
    """What parts the items of these distinct cells, or "" if they are single answers."""
    if len(texts) > _CELLS:  # The same ones in any order of the rows.
        texts = texts.gather(texts.hash().arg_sort().head(_CELLS))
    if listed:
        return LISTED if declared or _are_sets(_split(texts, LISTED).to_list(), listed=True) else ""
    joined = "\0".join(texts.to_list())
    present = [mark for mark in _SEPARATORS if mark in joined]
    if declared:
        return next((mark for mark in [*present, "/", "+"] if mark in joined), ";")
    # A comma between digits is a decimal mark or parts thousands, unless there is a run of them.
    is_numeral = re.search(r"\d,\d", joined) and not re.search(r"\d,\d\d?,\d\d?\b", joined)
    marks = (mark for mark in present if not (mark == "," and is_numeral))
    return next((mark for mark in marks if _are_sets(_split(texts, mark).to_list())), "")


def _are_sets(cells: list[list[str]], *, listed: bool = False) -> bool:
    """Items recur in many combinations and at any position, as the parts of a name do not."""
    cells = [items for cell in cells if (items := list(filter(None, cell)))]
    items = [item for cell in cells for item in cell]
    places = Counter(item for item, _ in {(x, at) for cell in cells for at, x in enumerate(cell)})
    repeats = len(items) - sum(len(set(cell)) for cell in cells)
    is_combined = 5 * sum(len(cell) > 1 for cell in cells) >= len(cells) > 2
    recur = 2 * len(places) <= len(items) <= 2 * sum(places[item] > 1 for item in items)
    return (listed or (is_combined and recur)) and 20 * repeats <= len(items)


def items_in(texts: pl.Series, separator: str) -> tuple[Ints, list[str], Ints]:
    """For each mention of an item, its cell and its place among the spellings; and those."""
    lists = _split(texts, separator)
    spelt, place = spellings(lists.explode(empty_as_null=False))
    return np.repeat(np.arange(len(texts)), lists.list.len().to_numpy()), spelt.to_list(), place


def encode_items(
    items: Sequence[str], separator: str, missing: Sequence[str], spelled: Spelled
) -> Ints:
    """[item, row]: whether the cell holds it, or MISSING. An empty cell holds none."""
    texts, place = spelled
    is_listed = separator == LISTED or texts.str.contains(LISTED, literal=True).any()
    cells, spelt, mentions = items_in(texts, LISTED if is_listed else separator)
    known, gaps = {fold(item): at for at, item in enumerate(items)}, set(map(fold, missing))
    keys = list(map(fold, spelt))
    found = [-1 if has_code(key, gaps) else known.get(key, -2) for key in keys]
    marks = np.zeros((len(items) + 2, len(texts)), np.uint16)
    marks[np.array(found, np.intp)[mentions], cells] = 1
    is_missing = (marks[-1] > 0) | is_among(texts, BLANKS - {""})
    marks[:, is_missing & ~marks[:-2].any(axis=0)] = MISSING
    return marks[:-2].take(place, axis=1)
