"""Rules as one SQL expression or one spreadsheet formula, which read cells as the fit did."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from clusterjury.data.cells import fold, quoted, spellings
from clusterjury.data.encoding import LISTED, as_text, encode_items, encode_numbers, encode_words
from clusterjury.data.schema import Column
from clusterjury.models.rules import Branch, Tree, paths
from clusterjury.runtime.errors import InputError

_LONGEST_FORMULA, _LONGEST_TEXT, _SHEET_EPOCH = 8192, 120, 25_569
_DATE_LAYOUTS = ((0, 4), (5, 2), (8, 2)), ((6, 4), (3, 2), (0, 2)), ((6, 4), (0, 2), (3, 2))
"""The start and length of the year, the month and the day."""
_BOOLEANS = ({"yes", "y", "true", "t"}, ["true", "1"]), ({"no", "n", "false", "f"}, ["false", "0"])
"""Databases load such answers as booleans."""


def day(days: float) -> str:
    return str(np.datetime64(int(days // 1), "D"))


def numeral(column: Column, value: float) -> str:
    return day(value) if column.type == "date" else repr(float(value)).removesuffix(".0")


def _sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _sheet_text(text: str) -> str:
    """In pieces, since a literal holds 255 characters."""
    pieces = (text[at : at + _LONGEST_TEXT] for at in range(0, len(text) or 1, _LONGEST_TEXT))
    return "&".join('"' + piece.replace('"', '""') + '"' for piece in pieces)


class Written:
    """How the fitted data wrote one column. `clean` takes its numbers and dates to be typed."""

    def __init__(self, column: Column, cells: pl.Series, *, clean: bool) -> None:
        self.column, self.is_date = column, column.type == "date"
        self.is_words = column.is_coded and not column.values
        self.blanks: list[str] = []
        self.marks: list[tuple[str, str]] = []
        self.layout = _DATE_LAYOUTS[0]
        codes = pl.Series(() if self.is_date else column.missing, dtype=pl.String)
        codes = codes.cast(pl.Float64, strict=False)
        self.codes = [numeral(column, code) for code in codes.filter(codes.is_finite())]
        is_day = re.compile(r"\d{4}-\d\d-\d\d").fullmatch
        self.codes += [f"'{code}'" for code in column.missing if self.is_date and is_day(code)]
        self.has_nan = cells.dtype.is_float() and bool(cells.is_nan().any())
        is_typed = (
            cells.dtype in (pl.Date, pl.Datetime) if self.is_date else cells.dtype.is_numeric()
        )
        if column.source:
            self._read_sets(cells)
        elif self.is_words:
            texts = spellings(cells)[0]
            levels = encode_words(column, (texts, np.arange(len(texts))))[0]
            self.spelt = [*zip(texts, levels.tolist(), strict=True)]
        elif not (clean or is_typed or self._reads(cells)):
            raise InputError(
                f"A formula cannot read {quoted(column.name)} as the data writes it. Store it as "
                f"plain {'dates' if self.is_date else 'numbers'}, and give the option clean."
            )

    def _read_sets(self, cells: pl.Series) -> None:
        """Find the marks to strip, and check that a search for the item gives what the fit read."""
        column, texts = self.column, spellings(as_text(cells))[0]
        self.marks = [(x, "") for x in " []{}'\"" if texts.str.contains(x, literal=True).any()]
        strip, end = str.maketrans(dict(self.marks)), column.notation
        self.item = end + column.item.lower().translate(strip) + end
        found = [self.item in end + text.lower().translate(strip) + end for text in texts]
        read = encode_items([column.item], end, column.missing, (texts, np.arange(len(texts))))[0]
        if end == LISTED or not np.array_equal(found, read):
            raise InputError(
                f"A formula cannot read {quoted(column.source)} as the data writes it. Store each "
                "set as text, such as a;b, or as an empty cell."
            )

    def _holds_item(self, split: Branch) -> bool | None:
        """Whether a test asks for the item or for its absence; None if either passes."""
        without, held = split.holds(self.column.scores)
        return None if without == held else bool(held)

    def _reads(self, cells: pl.Series) -> bool:
        """Find the blanks, marks and layout, and check that they give what the fit read."""
        if cells.dtype != pl.String:
            return False
        column, texts = self.column, cells.drop_nulls()
        if column.notation != "," and not self.is_date:
            texts = texts.filter(~texts.cast(pl.Float64, strict=False).is_finite().fill_null(False))
        texts = texts.unique().sort()
        values = encode_numbers(plain_column(column), texts)
        self.blanks = sorted({text.strip(" ") for text in texts.filter(np.isnan(values))})
        texts, values = (
            texts.filter(~np.isnan(values)).str.strip_chars(" "),
            values[~np.isnan(values)],
        )
        if self.is_date:
            for self.layout in _DATE_LAYOUTS:
                year, month, day = (texts.str.slice(*piece) for piece in self.layout)
                days = (year + "-" + month + "-" + day).str.to_date("%F", strict=False)
                is_padded = (month + day).str.contains(r"^\d{4}$").all()
                if is_padded and np.array_equal(days.cast(pl.Float64).to_numpy(), values // 1):
                    return True
            return False
        marks = [(column.unit, ""), (" ", ""), (",", "." if column.notation == "," else "")]
        self.marks = [x for x in marks if x[0] and texts.str.contains(x[0], literal=True).any()]
        texts = reduce(lambda x, mark: x.str.replace_all(*mark, literal=True), self.marks, texts)
        return np.allclose(texts.cast(pl.Float64, strict=False).to_numpy(), values, 1e-12, 0)

    def answers(self, split: Branch, *, in_database: bool) -> list[str]:
        """Each spelling of the levels that pass a test."""
        column = self.column
        codes = np.flatnonzero(split.holds(column.scores)).tolist()
        texts = [column.levels[code] for code in codes]
        texts += [f"{text}.0" for text in texts if in_database and text.isdecimal()]
        for words, same in _BOOLEANS if in_database and len(column.levels) == 2 else ():
            is_free = set(same).isdisjoint(set(column.levels).difference(texts))
            texts += same * (is_free and not words.isdisjoint(map(fold, texts)))
        texts += [text.strip(" ") for text, code in self.spelt if code in codes]
        is_loose = not column.cased
        return list(dict.fromkeys(x.lower() if is_loose and x.isascii() else x for x in texts))

    def sql(self, split: Branch) -> str:
        value = '"' + (self.column.source or self.column.name).replace('"', '""') + '"'
        text = f"TRIM(CAST({value} AS TEXT))"
        text = text if self.column.blank is None else f"COALESCE({text}, '')"
        if self.column.source:
            for mark, _ in self.marks:
                text = f"REPLACE({text}, {_sql_text(mark)}, '')"
            end, held = _sql_text(self.column.notation), self._holds_item(split)
            text = f"{end} || LOWER({text}) || {end}"
            test = f"REPLACE({text}, {_sql_text(self.item)}, '') {'<>' if held else '='} {text}"
            return "1 = 1" if held is None else test
        if self.is_words:
            form = "{}" if self.column.cased else "LOWER({})"
            answers = (
                _sql_text(x) if x.isascii() else form.format(_sql_text(x))
                for x in self.answers(split, in_database=True)
            )
            return f"{form.format(text)} IN ({', '.join(answers)})"
        text = reduce(lambda x, blank: f"NULLIF({x}, {_sql_text(blank)})", self.blanks, text)
        if self.is_date:
            pieces = (f"SUBSTR({text}, {at + 1}, {n})" for at, n in self.layout)
            value, turned = f"SUBSTR({text}, 1, 10)", " || '-' || ".join(pieces)
            if self.layout != _DATE_LAYOUTS[0]:
                value = f"CASE WHEN {text} LIKE '____-%' THEN {value} ELSE {turned} END"
        elif self.blanks or self.marks:
            for old, new in self.marks:
                text = f"REPLACE({text}, {_sql_text(old)}, {_sql_text(new)})"
            value = f"CAST({text} AS DOUBLE PRECISION)"
        value = reduce("NULLIF({}, {})".format, self.codes + ["'NaN'"] * self.has_nan, value)
        if split.operator == "known":
            return f"{value} IS NOT NULL"
        operand = numeral(self.column, split.operand)
        return f"{value} {split.operator} {_sql_text(operand) if self.is_date else operand}"

    def sheet(self, split: Branch, cell: str) -> str:
        """A cell that holds no number gives an error, which fails the test."""
        if self.column.source:
            for mark, _ in self.marks:
                cell = f'SUBSTITUTE({cell},{_sheet_text(mark)},"")'
            end, held = _sheet_text(self.column.notation), self._holds_item(split)
            place = f"FIND({_sheet_text(self.item)},{end}&LOWER({cell})&{end})"
            return "TRUE" if held is None else f"{'ISNUMBER' if held else 'ISERROR'}({place})"
        if self.is_words:
            form = "EXACT(TRIM({}),{})" if self.column.cased else "LOWER(TRIM({}))=LOWER({})"
            texts = dict.fromkeys(
                re.sub(" +", " ", x) for x in self.answers(split, in_database=False)
            )
            tests = [form.format(cell, _sheet_text(text)) for text in texts]
            tests += [
                f"AND(ISLOGICAL({cell}),{cell}={x.upper()})"
                for x in ("true", "false")
                if x in texts
            ]
            return tests[0] if len(tests) == 1 else f"OR({','.join(tests)})"
        value = f'VALUE({cell}&"")'
        if self.is_date:
            pieces = (f"MID({cell},{at + 1},{n})" for at, n in self.layout)
            value = f"IF(ISNUMBER({cell}),INT({cell}),DATE({','.join(pieces)}))"
        elif self.marks:
            text, unit = cell, self.column.unit
            for old, new in self.marks:
                text = f"SUBSTITUTE({text},{_sheet_text(old)},{_sheet_text(new)})"
            number = f"ROUND({cell}*100,9)" if unit == "%" else cell  # A sheet keeps 55% as 0.55.
            value = (
                f'IF(ISNUMBER({cell}),{number},IF(TRIM({cell})="",NA(),NUMBERVALUE({text},".")))'
            )
        codes = (f"DATE({x[1:-1].replace('-', ',')})" if self.is_date else x for x in self.codes)
        tests = [f"{value}<>{code}" for code in codes]
        if split.operator == "known":
            tests.append(f"{value}*0=0")
        else:
            operand = (
                split.operand // 1 if self.is_date else split.operand
            ) + _SHEET_EPOCH * self.is_date
            tests.append(f"{value}{split.operator}{float(operand)!r}".removesuffix(".0"))
        return f"IFERROR({tests[0] if len(tests) == 1 else 'AND(' + ','.join(tests) + ')'},FALSE)"


def plain_column(column: Column) -> Column:
    """With its numbers read as they are, and not as the nearest level."""
    if not column.values:
        return column
    return replace(column, type="number", levels=(), values=(), withheld=(), digests=())


def as_sql(tree: Tree, written: Mapping[Column, Written], names: Sequence[str] | None) -> str:
    """A row that fails a test is past all the lines that need it, so no line says "not"."""
    lines = []
    for cluster, path in paths(tree):
        answer = _sql_text(names[cluster]) if names else cluster
        strictest = {split[:2]: split for split, holds in path if holds}.values()
        tests = " AND ".join(written[split.column].sql(split) for split in strictest)
        lines.append(f"  WHEN {tests} THEN {answer}" if tests else f"  ELSE {answer}")
    return "\n".join(["CASE", *lines, "END"]) if len(lines) > 1 else str(answer)


def as_formula(
    tree: Tree,
    written: Mapping[Column, Written],
    cells: Mapping[Column, str],
    names: Sequence[str] | None,
) -> str:
    def nested(tree: Tree) -> str:
        if isinstance(tree, int):
            return _sheet_text(names[tree]) if names else str(tree)
        test = written[tree.column].sheet(tree, cells[tree.column])
        return f"IF({test},{nested(tree.yes)},{nested(tree.no)})"

    if len(formula := f"={nested(tree)}") > _LONGEST_FORMULA:
        raise InputError(
            f"The formula has {len(formula):,} characters and a cell takes {_LONGEST_FORMULA:,}. "
            "Use fewer columns, or the SQL."
        )
    return formula
