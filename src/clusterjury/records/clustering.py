"""The whole outcome of clustering rows, as it is saved. It holds no ids and no rows."""

import math
from collections.abc import Sized
from dataclasses import field, replace

from scipy.special import entr

from clusterjury.criteria.bounds import Guarantee
from clusterjury.data.dataset import Reader
from clusterjury.data.roles import Roles
from clusterjury.evidence.certificates import ColumnBound
from clusterjury.evidence.record import Evidence
from clusterjury.models.predictor import Predictor
from clusterjury.records.margins import Margins
from clusterjury.records.profile_table import Gains
from clusterjury.records.profiles import Profile
from clusterjury.records.topics import Topic
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored, transient
from clusterjury.selection.outcome import Candidate, Level, Offer, Verdict
from clusterjury.selection.request import Request


@stored("totals")
class Totals:
    """Each cluster's sums over all rows, where the rest of a view describes a sample of them."""

    rows: Ints
    weights: Floats
    confidence: Floats
    unassigned: int

    def __post_init__(self) -> None:
        if not self.rows.shape == self.weights.shape == self.confidence.shape:
            raise ValueError("the totals differ in length")


@stored("view")
class LevelView:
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
    """Bits a row that knowing the cluster saves on each column, largest first.
    None exceeds the entropy of the labels."""
    evidence: Evidence | None = None
    """None until it is asked for, except at the headline."""
    guarantee: Guarantee | None = None
    """On the error of predicting the target."""
    profile: Profile | None = None
    """Of the clustered columns. Like `described` and `topics`, it is filled in when shown."""
    described: Profile | None = None
    topics: tuple[Topic, ...] = ()
    names: tuple[str, ...] = ()
    """The user's own. A cluster whose name is empty gets an automatic one."""
    edits: tuple[str, ...] = ()
    """The merges and splits that led here, in words."""
    totals: Totals | None = None
    """Over all rows, where the data was read in parts."""
    gains: tuple[Gains, ...] = ()
    """Of the target. They too are filled in when shown."""
    examples: tuple[int, ...] = ()
    """For segments of a table, the position of a typical row of each."""

    def __post_init__(self) -> None:
        if self.totals and self.totals.rows.shape != self.sizes.shape:
            raise ValueError("the totals do not match the clusters")
        if self.labels.ndim != 1 or self.labels.shape != self.confidence.shape:
            raise ValueError("labels and confidence differ in length")
        if self.sizes.shape != (self.level.k,) or self.labels.max() >= self.level.k:
            raise ValueError("labels name a cluster that the level lacks")
        parts: list[Sized] = [self.topics, self.names, self.examples]
        parts += [p.values for p in (self.profile, self.described) if p]
        parts += [self.profile.names if self.profile else (), *(x.order for x in self.gains)]
        if any(len(part) not in (0, self.level.k) for part in parts):
            raise ValueError("names or profiles do not match the clusters")
        # A poor model of the whole column can make a cluster seem to say more than a label holds.
        most = float(entr(self.sizes / max(self.sizes.sum(), 1e-300)).sum() / math.log(2))
        object.__setattr__(
            self, "savings", {x: min(bits, most) for x, bits in self.savings.items()}
        )


@stored("clustering")
class Clustering:
    kind: str
    reader: Reader
    views: tuple[LevelView, ...]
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
    reading: dict[str, str | int | bool] = field(default_factory=dict)
    """The options that said how to read the input, such as `sheet`."""
    chosen_k: int = 0
    """The k that the verdict speaks for, whichever view is shown."""
    yardstick: Predictor | None = None
    """What measured `strangeness`. Both start as the headline's."""
    is_sampled: bool = False
    """Whether the arrays with a value for each row cover only a sample of the input."""
    margins: Margins | None = None
    """What new rows are tested against. Graphs have none, and nor has format 1."""
    chance_of_clusters: float | None = None
    segments_k: int = 0
    """Under "none", the level that is the best plain segmentation."""
    alternatives: tuple[LevelView, ...] = ()
    offer: Offer | None = transient()
    """The levels and alternatives that have not been made yet."""

    def __post_init__(self) -> None:
        if all(view.level.k != self.k for view in self.views):
            raise ValueError("the headline is not among the levels")
        n_rows, ids = len(self.strangeness), getattr(self.reader, "index", self.strangeness)
        if {len(ids), *(len(view.labels) for view in self.views + self.alternatives)} != {n_rows}:
            raise ValueError("the levels do not cover the same rows")
        if self.yardstick is None:
            object.__setattr__(self, "chosen_k", self.k)
            object.__setattr__(self, "yardstick", self.view.level.predictor)

    def showing(self, view: LevelView) -> "Clustering":
        """With `view` as the headline, in place of any other of as many clusters."""
        views = {each.level.k: each for each in (*self.views, view)}
        return replace(self, views=tuple(views[k] for k in sorted(views)), k=view.level.k)

    def with_segments(self, view: LevelView) -> "Clustering":
        return replace(self.showing(view), k=self.k, segments_k=view.level.k)

    @property
    def k_of_segments(self) -> int:
        """Of the level that stands in for a headline of one population; otherwise 0."""
        if self.verdict != "none" or self.k > 1:
            return 0
        small = [k for k in self.ks if 1 < k <= 7]  # For a search that names no segments.
        k = self.segments_k or min(small, key=lambda k: abs(k - 4.1), default=0)
        return k if k > 1 else 0

    @property
    def ks(self) -> tuple[int, ...]:
        """Of the levels, made or not."""
        return tuple(
            sorted({*(view.level.k for view in self.views), *(self.offer.ks if self.offer else ())})
        )

    @property
    def view(self) -> LevelView:
        """The headline."""
        return next(view for view in self.views if view.level.k == self.k)
