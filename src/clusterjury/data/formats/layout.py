"""Find the table on a sheet: below any title, under a header or none, above notes and totals."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from clusterjury.data.cells import NUMBER_BLANKS
from clusterjury.data.identifiers import has_personal_form
from clusterjury.data.source import Source

Row = list[str]

HEAD_ROWS = 200
_FIGURE = re.compile(
    r"[-+\u2212(]?[$€£¥]?\s*\(?[.,]?\d[\d\s.,:/'TZ+-]*(?:[eE][-+]?\d+)?\s?[%$€£)]?"
    r"|[$€£¥]\s*[-\u2013]|[-\u2013]\s*[$€£¥]"
)
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|gesamt|average|mean):?")


@dataclass(frozen=True)
class SheetLayout:
    width: int
    names: Row | None
    start: int
    """The first row of data."""
    notes: tuple[str, ...]


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, rather than a name."""
    return len(cell) < 64 and bool(_FIGURE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return cell.lower() not in NUMBER_BLANKS and not is_figure(cell)


def _are_figures(cells: tuple[str, ...]) -> bool:
    others = [cell for cell in cells if not is_figure(cell)]
    return len(cells) - len(others) > 4 * sum(cell.lower() not in NUMBER_BLANKS for cell in others)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def locate(rows: list[Row], header: bool | None) -> SheetLayout:
    """Judge the first rows of a sheet, whose cells are stripped. At least one is not blank."""
    present = [at for at, row in enumerate(rows) if any(row)]
    later = [rows[at] for at in present[min(len(present) // 2, 20) :]]
    width = Counter(map(len, later)).most_common(1)[0][0]
    body = [row for row in later if len(row) == width]
    columns = list(zip(*body, strict=True))
    numeric = [at for at, column in enumerate(columns) if _are_figures(column[:40])]
    used = sum(2 * _filled(list(cells)) > len(cells) for cells in columns)

    def is_data(row: Row) -> bool:
        return len(row) == width and any(is_figure(row[at]) for at in numeric)

    candidates = [at for at in present if not _is_title(rows[at], width, used)] or present
    top = candidates[0]
    first_data = next((at for at in candidates[:10] if is_data(rows[at])), top)
    above = [at for at in candidates if at < first_data]
    top = max(above, key=lambda at: _filled(rows[at]), default=top)
    below = [rows[at] for at in present if at > top and len(rows[at]) == width]
    if header is None:
        header = _is_header(rows[top], below, numeric)
    if not header:
        top = min([top, *(at for at in present if is_data(rows[at]))])
    notes = []
    if top > present[0]:
        notes.append(f"The rows above the table were skipped ({present.index(top):,} of them).")
    if not header:
        notes.append("The first row is read as data, and the columns are named x0, x1, ...")
        return SheetLayout(width, None, top, tuple(notes))
    names, start = rows[top], top + 1
    if len(names) == width - 1:  # R leaves out the name of its row names.
        names = ["", *names] if any(columns[-1]) else [*names, ""]
    while (
        start < first_data
        and len(rows[start]) == width
        and _is_legend(rows[start], rows[first_data:], numeric)
    ):
        notes.append("A row of units or descriptions below the header was skipped.")
        start += 1
    return SheetLayout(len(names), names, start, tuple(dict.fromkeys(notes)))


def _is_title(row: Row, width: int, used: int) -> bool:
    if row[0].startswith(("#", "%", "```")) and (len(row) != width or _filled(row) == 1 < width):
        return True
    if not row[0] and len(row) == width and all(row[1:]):
        return False
    return 2 * _filled(row) <= used


def _is_header(first: Row, body: list[Row], numeric: list[int]) -> bool:
    if not body or len(first) != len(body[0]):
        return not all(map(is_figure, filter(None, first)))
    if any(_is_word(first[at]) for at in numeric):
        return True
    columns = list(zip(*body, strict=True))
    if any(
        has_personal_form(a) and has_personal_form(b) for a, b in zip(first, body[0], strict=True)
    ):
        return False
    figures = [at for at in numeric if is_figure(first[at])]
    if not figures:
        return 2 * sum(cell in column for cell, column in zip(first, columns, strict=True)) <= len(
            first
        ) or (len(set(first)) == len(first) and bool(numeric))
    if not all(re.fullmatch(r"[0-9]{1,4}", first[at]) for at in figures):
        return False
    # Columns may be named by years, or numbered.
    numbers = [int(first[at]) for at in figures]
    if any(low >= high for low, high in pairwise(numbers)):
        return False
    cells = [cell for at in figures for cell in columns[at] if is_figure(cell)]
    if all(1900 <= number <= 2100 for number in numbers):
        years = sum(bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in cells)
        return 2 * years < len(cells)
    if numbers[0] > 1 or numbers[-1] - numbers[0] != len(numbers) - 1:
        return False
    fractions = 2 * sum(not cell.isdecimal() for cell in cells) > len(cells)
    corner = not first[0] and all(columns[0])
    return corner or len(numbers) >= 5 or (fractions and len(numbers) > 1)


def _is_legend(row: Row, body: list[Row], numeric: list[int]) -> bool:
    """Whether a row without figures gives units or the wording of questions."""
    if any(a == b and _is_word(a) for other in body for a, b in zip(row, other, strict=False)):
        return False
    words = [row[at] for at in numeric if _is_word(row[at])]
    others = [cell for at, cell in enumerate(row) if cell and at not in numeric]
    return len(set(words)) >= 2 or (not others and bool(words or "-" in row))


def is_remark(row: Row, width: int) -> bool:
    """Whether a row at the end could be a note under the table."""
    return 2 * _filled(row) <= width and not any(map(is_figure, row))


def finish(body: pl.DataFrame, layout: SheetLayout, notes: tuple[str, ...] = ()) -> Source:
    """The table without empty margins, a totals row or notes below it."""
    body, remarks = _trim_end(body)
    columns, names = body.get_columns(), layout.names
    if names is None:
        while len(columns) > 1 and not _has_value(columns[-1]).any():
            columns.pop()
    else:
        shares = [
            1 if name else _has_value(c).sum() / max(1, len(c))
            for c, name in zip(columns, names, strict=True)
        ]
        if any(0 < share < 0.05 for share in shares):
            remarks.append("Stray cells in columns without a name were skipped.")
        kept = [at for at, share in enumerate(shares) if share >= 0.05]
        columns, names = [columns[at] for at in kept], [names[at] for at in kept]
    return Source.of_columns(columns, names, notes=(*layout.notes, *notes, *remarks))


def _has_value(column: pl.Series) -> np.ndarray:
    if column.dtype != pl.String:
        return column.is_not_null().to_numpy()
    return (column.str.strip_chars() != "").fill_null(False).to_numpy()


def _trim_end(body: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    def row(at: int) -> Row:
        return ["" if cell is None else str(cell).strip() for cell in body.row(at)]

    if body.is_empty() or (all(last := row(-1)) and not _TOTAL.fullmatch(last[0])):
        return body, []
    filled = sum((_has_value(column) for column in body), np.zeros(body.height, int))
    end = int(np.flatnonzero(filled).max(initial=-1)) + 1
    notes, first = [], end
    while first > max(1, end - 20) and body.width > 2 and is_remark(row(first - 1), body.width):
        first -= 1
    cells = [(at, cell) for line in range(first, end) for at, cell in enumerate(row(line)) if cell]
    # Rows with many gaps stay if the table has others like them, or has their answers.
    if (
        any(" " in cell for _, cell in cells)
        and not ((filled[:first] > 0) & (filled[:first] <= filled[first:end].max())).any()
        and not any(_occurs(cell, body[:first, at]) for at, cell in cells)
    ):
        notes.append("The notes below the table were skipped.")
        end = int(np.flatnonzero(filled[:first]).max(initial=-1)) + 1
    if end > 1:
        last = row(end - 1)
        at, label = next((at, cell) for at, cell in enumerate(last) if cell)
        figures_only = not any(map(_is_word, last[at + 1 :])) and any(map(is_figure, last))
        if _TOTAL.fullmatch(label) and figures_only and not _occurs(label, body[: end - 1, at]):
            notes.append("The last row, of totals or means, was skipped.")
            end = int(np.flatnonzero(filled[: end - 1]).max(initial=-1)) + 1
    return body.head(end), notes


def _occurs(cell: str, column: pl.Series) -> bool:
    return bool((column.cast(pl.String).str.strip_chars() == cell).any())
