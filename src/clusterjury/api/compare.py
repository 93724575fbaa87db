"""`compare`: two solutions for the same rows, or two waves of the same people."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.outputs import Output
from clusterjury.criteria.partitions import adjusted_rand, best_matching, contingency
from clusterjury.data.export import side_by_side
from clusterjury.data.forks import needs_polars
from clusterjury.data.labelings import Labeling, in_order_of, labeling_with_ids
from clusterjury.data.roles import Columns, Roles
from clusterjury.data.sources import open_source
from clusterjury.report.text import aligned, plain_data
from clusterjury.report.wording import counted, percent
from clusterjury.runtime.errors import InputError

_PRINTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Output):
    """Of the rows that have a cluster on both sides. Each counts once, whatever its weight."""

    ari: float
    """The adjusted Rand index: 1 for the same grouping, and about 0 for unrelated ones."""
    table: pl.DataFrame
    """Rows counted by their cluster in `a`, down, and in `b`, across."""
    matches: pl.DataFrame
    """Each cluster of `a` and its partner, paired so that most rows stay, with their overlap."""
    moved: pl.DataFrame
    """The rows whose cluster in `b` is not the partner of that in `a`, by id or position."""
    n_rows: int
    notes: tuple[str, ...]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {"table": self.table, "matches": self.matches, "moved": self.moved}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no ids."""
        return vars(self) | {"moved": self.moved[:, -2:]}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, without ids."""
        found = {"ari": self.ari, "n_rows": self.n_rows, "n_moved": self.moved.height}
        found |= {"table": self.table.to_dicts(), "matches": self.matches.to_dicts()}  # type: ignore[dict-item]
        return plain_data(found | {"notes": self.notes})

    def __str__(self) -> str:
        moved, table = self.moved.height, self.table[:_PRINTED, : _PRINTED + 1]
        matches = [(a, b, n, f"{x:.2f}") for a, b, n, x in self.matches.head(_PRINTED).iter_rows()]
        lines = [
            f"ARI {self.ari:.3f}. Of {counted(self.n_rows, 'row')}, {moved:,} moved "
            f"({percent(moved / self.n_rows)}).",
            aligned([["a \\ b", *table.columns[1:]], *table.iter_rows()]),
            aligned([self.matches.columns, *matches]),
        ]
        cut = f"Only the first {_PRINTED} clusters of each side are printed."
        return "\n\n".join(lines + [cut] * (table.shape != self.table.shape))


def compare(a: Any, b: Any, *, id: Columns = None) -> Comparison:
    """Cross two clusterings, pair their clusters, and list the rows that moved.

    Args:
        a, b: Each a result, a list of labels, a frame or a file such as labels.csv. Where a
            result or its file has one population, its segments are compared.
        id: The id columns of frames and files that we did not write. Where both sides have ids,
            rows are paired by them, and otherwise by position.

    Raises:
        ValueError: The rows cannot be paired.
    """
    given = [x.to_frame() if hasattr(x, "to_frame") and hasattr(x, "k") else x for x in (a, b)]
    is_file = [hasattr(x, "__fspath__") or isinstance(x, str) for x in given]
    given = [open_source(x) if opens else x for x, opens in zip(given, is_file, strict=True)]
    return _compared(in_order_of(given, None), Roles.of(id=id).id)


@needs_polars
def _compared(given: list[Any], ids: tuple[str | int, ...]) -> Comparison:
    (a, a_ids), (b, b_ids) = map(labeling_with_ids, "ab", given, (ids, ids))
    ours, theirs = _paired(a, b, a_ids, b_ids)
    notes = [
        f"{counted(len(side.codes) - len(ours), 'row')} of {name} had no match among the ids."
        for name, side in (("a", a), ("b", b))
        if len(side.codes) > len(ours)
    ]
    notes += [
        f"{name} is compared by its column {side.column!r}."
        for name, side in (("a", a), ("b", b))
        if side.column and side.column.startswith("segment")
    ]
    both = (a.codes[ours] >= 0) & (b.codes[theirs] >= 0)
    if not both.any():
        raise InputError("No row has a cluster on both sides; check that the ids are the same.")
    notes += [f"{counted(np.sum(~both), 'row')} had no cluster on one side."] * (not both.all())
    ours, theirs = ours[both], theirs[both]
    first, second = a.codes[ours], b.codes[theirs]
    counts, partners = contingency(first, second).astype(np.int64), best_matching(first, second)
    left, right = _values("a", a)[: len(counts)], _values("b", b)[: counts.shape[1]]
    shared = np.where(partners >= 0, counts[np.arange(len(counts)), partners], 0)
    either = counts.sum(axis=1) + counts.sum(axis=0)[partners] - shared
    partner = right.extend_constant(None, 1).gather(partners)
    matches = {"a": left, "b": partner, "rows": shared, "jaccard": shared / either.clip(1)}
    moved = partners[first] != second
    if a_ids is not None or b_ids is not None:
        who = [*(a_ids[ours[moved]] if a_ids is not None else b_ids[theirs[moved]])]  # type: ignore[index]
    else:
        who = [pl.Series("row", ours[moved])]
    return Comparison(
        adjusted_rand(first, second),
        side_by_side([left, *map(pl.Series, b.names, counts.T)]),
        pl.DataFrame(matches),
        side_by_side([*who, left.gather(first[moved]), right.gather(second[moved])]),
        len(first),
        tuple(notes),
    )


def _values(name: str, labeling: Labeling) -> pl.Series:
    """The labels, as whole numbers if all are."""
    texts = pl.Series(name, labeling.names, pl.String)
    numbers = texts.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(texts) else texts


def _paired(
    a: Labeling, b: Labeling, a_ids: pl.DataFrame | None, b_ids: pl.DataFrame | None
) -> tuple[Any, Any]:
    """The positions, on either side, of the rows that both have."""
    if a_ids is None or b_ids is None or a_ids.equals(b_ids):
        if len(a.codes) != len(b.codes):
            raise InputError(
                f"a has {len(a.codes):,} rows and b has {len(b.codes):,}. Give both ids, or "
                "label the same rows with predict."
            )
        return np.arange(len(a.codes)), np.arange(len(a.codes))
    keys = [
        pl.DataFrame({str(at): x.cast(pl.String).str.strip_chars() for at, x in enumerate(ids)})
        for ids in (a_ids, b_ids)
    ]
    if a_ids.width != b_ids.width or any(x.drop_nulls().is_duplicated().any() for x in keys):
        raise InputError("The ids repeat or differ in their columns, so rows cannot be paired.")
    both = keys[0].with_row_index("a").join(keys[1].with_row_index("b"), keys[0].columns).sort("a")
    return both["a"].to_numpy().astype(np.intp), both["b"].to_numpy().astype(np.intp)
