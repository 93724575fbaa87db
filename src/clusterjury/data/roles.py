"""What the user says about the columns, and how much each row counts."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from numbers import Integral
from typing import Any, Literal, Self, get_args

import numpy as np

from clusterjury.data.cells import listed, quoted, tidy
from clusterjury.data.encoding import read_numbers, without_rounding
from clusterjury.data.objects import aligned, index_of
from clusterjury.data.schema import ColumnType
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.errors import InputError, one_of
from clusterjury.runtime.stored import stored

Columns = str | int | Iterable[str | int] | None
"""As the user gives them."""
Names = tuple[str | int, ...]
"""Columns by name or by position."""
Declared = str | tuple[str, ...]
"""A type, the format of a date, or levels from low to high."""
Transform = Literal["log", "rank", "winsorize", "row_centre", "row_share", "top2", "none"]
Outliers = Literal["assign", "apart", "keep"]

_LISTS = ("columns", "ignore", "id", "text", "describe", "covariates", "target")
_NAMING = (*_LISTS, "weights", "frequencies")


@stored("roles")
class Roles:
    columns: Names = ()
    """The columns to cluster on. Empty means all that have no other role."""
    ignore: Names = ()
    id: Names = ()
    text: Names = ()
    describe: Names = ()
    covariates: Names = ()
    target: Names = ()
    types: dict[str, Declared] = field(default_factory=dict)
    every_type: Declared | None = None
    """The type of the clustered columns that `types` does not name."""
    missing: dict[str, tuple[str, ...]] = field(default_factory=dict)
    every_missing: tuple[str, ...] = ()
    """Codes that mean no answer in any column."""
    weights: str | int | None = None
    frequencies: str | int | None = None
    weight_values: Floats | None = None
    frequency_values: Floats | None = None
    transforms: dict[str, Transform] = field(default_factory=dict)
    every_transform: Transform | None = None
    outliers: Outliers = "keep"
    """Far rows shape nothing and get a cluster, or get -1, or are kept as any other row."""
    finds_missing: bool = True
    """Whether codes such as -999 are looked for. An empty list in `missing` turns that off."""
    haversine: bool = False
    as_typed: bool = False
    """No column is merged with another or left out as derived, and names show no places."""

    @classmethod
    def of(
        cls,
        data: Any = None,
        /,
        *,
        types: Any = None,
        missing: Any = None,
        weights: Any = None,
        frequencies: Any = None,
        transform: Any = None,
        outliers: Any = "assign",
        haversine: bool = False,
        **lists: Any,
    ) -> Self:
        """From the keyword arguments of the public functions. Weights follow `data`'s index."""
        weights = aligned(weights, index_of(data), "weights")
        frequencies = aligned(frequencies, index_of(data), "frequencies")
        if unknown := lists.keys() - set(_LISTS):
            raise TypeError(f"unexpected option {listed(sorted(unknown))}")
        fields: dict[str, Any] = {option: _names(given, option) for option, given in lists.items()}
        if lists.get("columns") is not None and not fields["columns"]:
            raise InputError("columns is empty; name at least one, or leave it out to use all.")
        if isinstance(types, Mapping):
            fields["types"] = {str(name): _declared(given) for name, given in types.items()}
        elif types is not None:
            fields["every_type"] = _declared(types)
        if isinstance(missing, Mapping):
            fields["missing"] = {str(name): _texts(codes) for name, codes in missing.items()}
        else:
            fields["every_missing"] = _texts(missing)
            fields["finds_missing"] = missing is None or bool(fields["every_missing"])
        if isinstance(transform, Mapping):
            fields["transforms"] = {str(name): _transform(x) for name, x in transform.items()}
        elif transform is not None:
            fields["every_transform"] = _transform(transform)
        fields["outliers"] = one_of("outliers", outliers or "assign", get_args(Outliers))
        fields["weights"], fields["weight_values"] = _name_or_values(weights, "weights")
        fields["frequencies"], fields["frequency_values"] = _name_or_values(
            frequencies, "frequencies"
        )
        return cls(**fields, haversine=haversine)

    @property
    def names_columns(self) -> bool:
        """Whether any column is picked, left out or given a role."""
        return any(getattr(self, option) not in (None, ()) for option in _NAMING)

    @property
    def recodes(self) -> bool:
        return bool(self.transforms or self.haversine) or self.every_transform not in (None, "none")

    @property
    def has_weight_arrays(self) -> bool:
        """Whether weights or frequencies were given as numbers, and not as a column."""
        return self.weight_values is not None or self.frequency_values is not None

    def find(self, option: str, names: Sequence[str]) -> tuple[str, ...]:
        """Those of `names` that an option such as "ignore" or "weights" refers to."""
        return find_columns(names, getattr(self, option), option)

    def by_column(self, option: str, names: Sequence[str]) -> dict[str, Any]:
        """`types`, `missing` or `transforms`, keyed by the input's own names."""
        given = getattr(self, option)
        known = set(names) if given else set()
        option = option.replace("transforms", "transform")
        return {_find(names, known, key, option): value for key, value in given.items()}

    def clustered(self, names: Sequence[str]) -> tuple[str, ...]:
        """The columns to cluster on, in the input's order."""
        if not self.names_columns:
            return tuple(names)
        chosen = set(self.find("columns", names))
        taken = set(self.find("ignore", names))
        for option in _NAMING[2:]:
            found = self.find(option, names)
            if both := chosen.intersection(found):
                raise InputError(
                    f"{listed(sorted(both))} is in both columns and {option}; take it out of one."
                )
            taken.update(found)
        return tuple(name for name in names if name not in taken and (name in chosen or not chosen))


def find_columns(names: Sequence[str], wanted: Any, option: str) -> tuple[str, ...]:
    """The names that `wanted` (a name, a position or a list of them) refers to."""
    keys = _names(wanted, option)
    known = set(names) if keys else set()
    parts = [part for key in keys for part in _split(key, known)]
    return tuple(dict.fromkeys(_find(names, known, part, option) for part in parts))


def _split(key: str | int, known: set[str]) -> Sequence[str | int]:
    """Commas separate names, unless the whole is the name of a column."""
    if isinstance(key, int) or key.strip() in known:
        return [key]
    return list(filter(str.strip, key.split(","))) or [key]


def _find(names: Sequence[str], known: set[str], key: str | int, option: str) -> str:
    text = str(key).strip()
    if text in known:
        return text
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return names[int(text)]
    raise InputError(f"{option} names {quoted(key)}, which is not a column. {suggest(text, names)}")


def suggest(name: str, names: Sequence[str]) -> str:
    folded = {known.casefold(): known for known in names[:5000]}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"Did you mean {quoted(folded[close[0]])}?" if close else f"Choose from {listed(names)}."


def _several(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(given: Any, option: str) -> Names:
    keys = _several(given)
    for key in keys:
        if isinstance(key, bool) or not isinstance(key, str | Integral):
            raise InputError(f"{option} holds {quoted(key)}; give column names or positions.")
    return tuple(str(key) if isinstance(key, str) else int(key) for key in keys)


def _texts(given: Any) -> tuple[str, ...]:
    return tuple(tidy(str(item)) for item in _several(given))


def date_type(declared: str) -> tuple[str, int | None] | None:
    """The order or format of a type such as "dmy" or "dmy:1930", and any first year."""
    found = re.fullmatch(r"(date|dmy|mdy|ymd|.*%.*?)(?::([12]\d{3}))?", declared)
    if not found:
        return None
    return "" if found[1] == "date" else found[1], int(found[2]) if found[2] else None


def period_of(declared: Declared | None) -> float:
    """Of a type such as "cyclic:24"; otherwise 0."""
    found = re.fullmatch(r"cyclic:(\d{1,12}(?:\.\d+)?)", str(declared))
    return float(found[1]) if found else 0.0


def _transform(given: Any) -> str:
    return one_of("transform", str(given).replace("center", "centre"), get_args(Transform))


def _declared(given: Any) -> Declared:
    types = (*get_args(ColumnType), "set", "latitude", "longitude", "cyclic:24")
    if isinstance(given, str) and (given in types or date_type(given) or period_of(given)):
        return given
    levels = _texts(given)
    if len(levels) < 2 or isinstance(given, set | frozenset):
        raise InputError(
            f"types holds {quoted(given)}; give one of {', '.join(types)}, "
            "or a list of levels from low to high."
        )
    if len(set(levels)) < len(levels):
        raise InputError(f"types repeats a level in {listed(levels)}; give each once.")
    return levels


def _name_or_values(given: Any, option: str) -> tuple[str | int | None, Floats | None]:
    if isinstance(given, list | tuple) and len(given) == 1 and isinstance(given[0], str):
        given = given[0]
    if given is None or isinstance(given, str | Integral):
        return next(iter(_names(given, option)), None), None
    try:
        return None, np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{option} must be one column's name, or a number for each row."
        ) from error


# How much each row counts.

_MAX_TOTAL = 1e15


def row_weights(source: Source, roles: Roles, usable: Bools | None = None) -> tuple[Floats, Floats]:
    """Each row's weight and frequency. Both are zero if either was given as zero.

    The weights of the `usable` rows sum to Kish's effective sample size.
    """
    frequencies = _given(source, roles, "frequencies", roles.frequency_values)
    sampling = _given(source, roles, "weights", roles.weight_values)
    if frequencies is None:
        frequencies = np.ones(source.n_rows)
    if sampling is not None:
        frequencies = frequencies * (sampling > 0)
    counted = frequencies if usable is None else frequencies * usable
    if not frequencies.any():
        raise InputError("Every row has a weight or frequency of zero; give some rows more.")
    if frequencies.sum() > _MAX_TOTAL:
        raise InputError(f"The frequencies sum to over {_MAX_TOTAL:g}; pass them as weights.")
    if sampling is None or not counted.any():
        return frequencies, frequencies
    # Rounding off the last bits makes the weights identical at any scale.
    fraction, exponent = np.frexp(sampling / sampling[counted > 0].max())
    relative = np.ldexp(np.rint(fraction * 2.0**36), exponent - 36)
    mass = counted * relative
    return frequencies * relative * (mass.sum() / (mass * relative).sum()), frequencies


def _given(source: Source, roles: Roles, option: str, values: Floats | None) -> Floats | None:
    if getattr(roles, option) is not None:
        name, *others = roles.find(option, source.names)
        if others:
            raise InputError(f"{option} names several columns; give one.")
        values = read_numbers(source, name).copy()
    if values is None:
        return None
    if values.shape != (source.n_rows,):
        raise InputError(
            f"{option} has shape {values.shape}; give one number for each of the "
            f"{source.n_rows:,} rows."
        )
    values = without_rounding(values)
    wrong = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(wrong):
        found = "no value" if np.isnan(values[wrong[0]]) else f"{values[wrong[0]]:g}"
        raise InputError(
            f"{option} has {found} in row {wrong[0] + 1:,}; give every row a number from 0 up."
        )
    return values


def quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The distinct quantiles of the values that are present and have some weight."""
    seen = (weights > 0) & ~np.isnan(values)
    if not seen.any():
        return np.empty(0)
    return np.unique(
        np.quantile(values[seen], shares, weights=weights[seen], method="inverted_cdf")
    )
