"""What the user asks of a search."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from numbers import Real
from typing import Any, Literal, Self, get_args

from clusterjury.runtime.errors import InputError, one_of, whole_number
from clusterjury.runtime.stored import stored

Effort = Literal["low", "normal", "high"]
Scale = Literal["auto", "columns", "shared"]

MAX_K = 10_000


@stored("request")
class Request:
    """Validated options. Every search honours those that apply to its kind of data."""

    ks: tuple[int, ...] | None = None
    """The numbers of clusters allowed, ascending. None leaves the choice open."""
    max_k: int | None = None
    min_size: float = 0.0
    """The least total weight of a cluster."""
    method: str | None = None
    metric: str | None = None
    scale: Scale = "auto"
    column_weights: dict[str, float] = field(default_factory=dict)
    effort: Effort = "normal"
    seed: int = 0

    @classmethod
    def of(
        cls,
        k: Any = None,
        *,
        max_k: Any = None,
        min_size: Any = None,
        column_weights: Any = None,
        seed: Any = 0,
        **choices: Any,
    ) -> Self:
        """From the keyword arguments of the public functions."""
        for name, allowed in (("scale", get_args(Scale)), ("effort", get_args(Effort))):
            one_of(name, choices.get(name, allowed[0]), allowed)
        for name in ("method", "metric"):
            if not isinstance(choices.get(name), str | None):
                raise InputError(f"{name} is {choices[name]!r}; give its name.")
        if not isinstance(column_weights, Mapping | None):
            raise InputError("column_weights must map column names to weights.")
        request = cls(
            ks=None if k is None else _ks(k),
            max_k=None if max_k is None else whole_number("max_k", max_k, 1),
            min_size=0.0 if min_size is None else _amount("min_size", min_size),
            column_weights={
                str(name): _amount(f"The weight of {name!r}", weight)
                for name, weight in (column_weights or {}).items()
            },
            seed=whole_number("seed", seed, 0),
            **choices,
        )
        if not request.allows(request.min_k):
            raise InputError(f"k is above max_k={max_k}; lower the one or raise the other.")
        return request

    @property
    def min_k(self) -> int:
        return self.ks[0] if self.ks else 1

    @property
    def is_for_tables(self) -> bool:
        """Whether it says how to cluster in a way that may suit nothing else."""
        return bool(self.method or self.metric or self.column_weights or self.scale != "auto")

    def allows(self, k: int) -> bool:
        return (self.ks is None or k in self.ks) and (self.max_k is None or k <= self.max_k)

    def budget(self, normal: int) -> int:
        """Scale a number of restarts or resamples by the effort."""
        return max(1, round(normal * {"low": 1 / 3, "normal": 1, "high": 4}[self.effort]))


def _amount(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1e300:
        raise InputError(f"{name} is {value!r}; give a number, 0 or more.")
    return float(value)


def _ks(k: Any) -> tuple[int, ...]:
    """A pair is a range with both ends; any other collection lists its values."""
    if isinstance(k, tuple) and len(k) == 2:
        k = range(whole_number("k", k[0], 1), whole_number("k", k[1], 1) + 1)
    ks = set()
    for value in k if isinstance(k, Iterable) and not isinstance(k, str) else [k]:
        ks.add(whole_number("k", value, 1))
        if value > MAX_K:
            raise InputError(f"k reaches {value:,} and the limit is {MAX_K:,}; ask for fewer.")
    if not ks:
        raise InputError("k is an empty range; give the smaller end first.")
    return tuple(sorted(ks))
