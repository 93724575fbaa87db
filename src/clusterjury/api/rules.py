"""A typing tool: a few columns, and short rules that assign a new row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from clusterjury.api.job import Job
from clusterjury.data.cells import listed
from clusterjury.data.forks import needs_polars
from clusterjury.data.loading import encode
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.models.rules import FOLDS, Cells, Learner, Path, Tree, apply, paths
from clusterjury.records.profiles import values_of
from clusterjury.report.formulas import Written, as_formula, as_sql, numeral, plain_column
from clusterjury.report.sampling import observations
from clusterjury.report.text import plain, plain_data
from clusterjury.report.wording import percent
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running

SAMPLE_ROWS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Rules:
    """Printing it shows the rules. Every row gets a cluster, whatever it lacks."""

    tree: Tree
    names: tuple[str, ...]
    accuracy: float
    """The cross-validated share of rows that the rules put in their own cluster."""
    accuracy_by_cluster: Floats
    """The same for the rows of each cluster."""
    schema: Schema
    """Of the columns that the rules read."""
    source: Source | None

    @classmethod
    def of(
        cls, job: Job, labels: Ints, names: tuple[str, ...], max_columns: int, seed: int
    ) -> Self:
        if (table := job.shown) is None:
            raise InputError(f"Rules need the columns of a table, and this is {job.kind}.")
        if len(names) < 2:
            raise InputError("Rules need two clusters or more; give k.")
        if not isinstance(max_columns, int | np.integer) or max_columns < 1:
            raise InputError(f"max_columns is {max_columns!r}; give a whole number from 1 up.")
        rows, weights = observations(table, labels, SAMPLE_ROWS)
        own = labels[rows].astype(np.intp)
        cells = {x: _whole_days(x, values_of(table, x, rows)) for x in table.schema.columns}
        learner = Learner(cells, own, weights, max_columns)
        tree, right = learner.learn(np.arange(len(rows))), learner.held_out(seed) == own
        hits, sizes = (np.bincount(own, x, len(names)) for x in (weights * right, weights))
        used = {split.column for _, path in paths(tree) for split, _ in path}
        schema = replace(table.schema, columns=tuple(x for x in cells if x in used))
        accuracies = float(hits.sum() / sizes.sum()), hits / np.where(sizes, sizes, np.nan)
        return cls(tree, names, *accuracies, schema, job.source)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(x.source or x.name for x in self.schema.columns))

    def predict(self, new: Any) -> Ints:
        """The cluster of each new row. Only `columns` need be there."""
        read = tuple(map(plain_column, self.schema.columns))
        with running():
            table = encode(replace(self.schema, columns=read), new)
        cells: Cells = {
            column: _whole_days(column, values_of(table, as_read))
            for column, as_read in zip(self.schema.columns, read, strict=True)
        }
        return apply(self.tree, cells, np.arange(table.n_rows))

    def to_sql(self, *, names: bool = False, clean: bool = False) -> str:
        """One expression in standard SQL for the cluster's number, or with `names` its name.

        It reads numbers and dates that are typed, or written as in the fitted data. `clean` says
        that they are all typed, which gives a shorter expression.
        """
        return as_sql(self.tree, self._written(clean), self.names if names else None)

    def to_excel(
        self, header: Sequence[str] | None = None, *, names: bool = False, clean: bool = False
    ) -> str:
        """A formula for row 2 of a sheet whose row 1 is `header`; by default that of `export`."""
        from xlsxwriter.utility import xl_col_to_name

        written = self._written(clean)
        if header is None and (source := self.source):
            header = [*[""] * (source.row_names is not None), *source.names]
        header = list(header or ())
        if absent := [name for name in self.columns if name not in header]:
            raise InputError(f"The header lacks {listed(absent)}, which the rules need.")
        cells = {
            x: f"${xl_col_to_name(header.index(x.source or x.name))}2" for x in self.schema.columns
        }
        return as_formula(self.tree, written, cells, self.names if names else None)

    def _written(self, clean: bool) -> dict[Column, Written]:
        if (source := self.source) is None:
            raise InputError("Pickled rules hold no cells, so write formulas before pickling.")
        columns = self.schema.columns
        found = _written(columns, [source.cells(x.source or x.name) for x in columns], clean)
        return dict(zip(columns, found, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    @cached_property
    def _sentences(self) -> list[list[str]]:
        found: list[list[_Rule]] = [[] for _ in self.names]
        for cluster, path in paths(self.tree):
            columns = dict.fromkeys(split.column for split, _ in path)
            _add(found[cluster], {column: _condition(column, path) for column in columns})
        return [[_sentence(rule) for rule in rules] for rules in found]

    def to_dict(self) -> dict[str, Any]:
        clusters = [
            {"cluster": at, "name": name, "accuracy": self.accuracy_by_cluster[at], "rules": rules}
            for at, (name, rules) in enumerate(zip(self.names, self._sentences, strict=True))
        ]
        return plain_data(
            {"columns": self.columns, "accuracy": self.accuracy, "clusters": clusters}
        )

    def __str__(self) -> str:
        lines = [
            f"Rules on {', '.join(self.columns) or 'no column'} put {percent(self.accuracy)} of "
            f"held-out rows in their own cluster ({FOLDS}-fold cross-validation).",
            "A condition marked * also holds where the value is missing or is a new answer.",
        ]
        for each in self.to_dict()["clusters"]:
            lines += ["", f"{each['cluster']} {each['name']} ({percent(each['accuracy'])} found)"]
            rules = (f"  {'or' if at else 'if'} {rule}" for at, rule in enumerate(each["rules"]))
            lines += [*rules] or ["  No short rule finds it."]
        return "\n".join(map(plain, lines))

    __repr__ = __str__


@needs_polars
def _written(columns: Sequence[Column], cells: list[Any], clean: bool) -> list[Written]:
    return [Written(x, pl.Series(own), clean=clean) for x, own in zip(columns, cells, strict=True)]


def _whole_days(column: Column, values: Floats) -> Floats:
    return np.floor(values) if column.type == "date" else values


class _Range(NamedTuple):
    low: float
    high: float
    star: str


_Rule = dict[Column, str | _Range]


def _add(rules: list[_Rule], new: _Rule) -> None:
    """Joined with any rule that differs only by an adjoining range."""
    for old in rules:
        differ = [x for x in old.keys() | new.keys() if old.get(x) != new.get(x)]
        ours, theirs = old.get(differ[0]), new.get(differ[0])
        if len(differ) == 1 and isinstance(ours, _Range) and isinstance(theirs, _Range):
            lower, upper = sorted((ours, theirs))
            if lower.high == upper.low:
                rules.remove(old)
                both = _Range(lower.low, upper.high, lower.star or upper.star)
                return _add(rules, old | {differ[0]: both})
    rules.append(new)


def _sentence(rule: _Rule) -> str:
    def said(column: Column, low: float, high: float, star: str) -> str:
        limits = [numeral(column, x) for x in (low, high) if np.isfinite(x)]
        if len(limits) == 2:
            return f"{limits[0]} < {column.name} <= {limits[1]}{star}"
        test = f"{'<=' if np.isfinite(high) else '>'} {limits[0]}" if limits else "is known"
        return f"{column.name} {test}{star}"

    parts = (x if isinstance(x, str) else said(column, *x) for column, x in rule.items())
    return " and ".join(parts) or "every row"


def _condition(column: Column, path: Path) -> str | _Range:
    """All that a path asks of one column."""
    tests = [(split, holds) for split, holds in path if split.column is column]
    name, star = column.name, "" if any(holds for _, holds in tests) else "*"
    if any(split.operator == "known" and not holds for split, holds in tests):
        return f"{name} is missing"
    if column.is_coded and not (column.type == "ordered" and column.values and not column.withheld):
        fits = np.all([split.holds(column.scores) == holds for split, holds in tests], axis=0)
        is_listed = not star or (fits.sum() <= (~fits).sum() and not column.withheld)
        levels = np.array(column.levels)[fits if is_listed else ~fits]
        said = " or ".join(levels) if is_listed else "other than " + ", ".join(levels)
        return f"{name} is {said or 'missing'}{star}"
    limits = {False: -np.inf, True: np.inf}
    for split, holds in tests:  # A later test is the stricter.
        if split.operator != "known":
            limits[(split.operator == "<=") == holds] = split.operand
    return _Range(limits[False], limits[True], star)
