"""What the user asks of a search."""

from dataclasses import field
from typing import Literal

from clusterjury.runtime.stored import stored

Effort = Literal["low", "normal", "high"]
Scale = Literal["auto", "columns", "shared"]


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

    def allows(self, k: int) -> bool:
        return (self.ks is None or k in self.ks) and (self.max_k is None or k <= self.max_k)

    def budget(self, normal: int) -> int:
        """Scale a number of restarts or resamples by the effort."""
        return max(1, round(normal * {"low": 1 / 3, "normal": 1, "high": 4}[self.effort]))
