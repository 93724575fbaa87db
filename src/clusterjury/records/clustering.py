"""The whole outcome of clustering rows, as it is saved. It holds no ids and no rows."""

from dataclasses import field

from clusterjury.criteria.guarantee import Guarantee
from clusterjury.data.dataset import Reader
from clusterjury.data.roles import Roles
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.targets import ColumnBound
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Candidate, Level, Verdict
from clusterjury.selection.request import Request


@stored("view")
class View:
    """One level applied to the training rows, in input order."""

    level: Level
    labels: Ints
    """-1 for a row with no usable value."""
    confidence: Floats
    sizes: Floats
    """Each cluster's total weight."""
    code_length: float
    """Bits."""
    savings: dict[str, float] = field(default_factory=dict)
    """Bits a row that knowing the cluster saves on each column, largest first."""
    evidence: Evidence | None = None
    """None until it is asked for, except at the headline."""
    guarantee: Guarantee | None = None
    """On the error of predicting the target."""

    def __post_init__(self) -> None:
        if self.labels.ndim != 1 or self.labels.shape != self.confidence.shape:
            raise ValueError("labels and confidence differ in length")
        if self.sizes.shape != (self.level.k,) or self.labels.max() >= self.level.k:
            raise ValueError("labels name a cluster that the level lacks")


@stored("clustering")
class Clustering:
    kind: str
    reader: Reader
    views: tuple[View, ...]
    """By ascending k."""
    k: int
    verdict: Verdict
    reason: str
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]
    strangeness: Floats
    """Of each training row, under the level that the search chose; NaN where it is unusable."""
    request: Request
    roles: Roles
    column_bounds: tuple[ColumnBound, ...] = ()
    """How well each column alone predicts the target, best first."""

    def __post_init__(self) -> None:
        if all(view.level.k != self.k for view in self.views):
            raise ValueError("the headline is not among the levels")

    @property
    def view(self) -> View:
        """The headline."""
        return next(view for view in self.views if view.level.k == self.k)
