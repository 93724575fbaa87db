"""A clustering that one family of methods puts before the jury."""

from collections.abc import Callable
from dataclasses import dataclass, field

from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Ints
from clusterjury.selection.outcome import Level
from clusterjury.selection.points.fitters import Fitter


@dataclass(frozen=True, eq=False)
class Proposal:
    method: str
    view: View
    labels: Ints
    """Of the view's points."""
    level: Callable[[], Level]
    """Builds the predictor, which only the winner needs."""
    fitter: Fitter
    """The same method from a cold start, for resamples and for other numbers of clusters."""
    separated: bool
    grounds: str
    """Why these would be clusters, as a sentence."""
    scores: dict[str, float] = field(default_factory=dict)
    code_length: float | None = None

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1
