"""From a table and the user's options to the views worth searching."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.shapes import views
from clusterjury.models.shapes.axes import relevant_features
from clusterjury.models.shapes.classic import LINKAGES
from clusterjury.models.shapes.sample import draw_sample
from clusterjury.models.shapes.space import Space, owners_of
from clusterjury.models.shapes.spreads import NARROWEST
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator, scattered
from clusterjury.selection.request import Request

ANGLES = ("cosine", "correlation")
METRICS = ("euclidean", "manhattan", "chebyshev", "canberra", "braycurtis", *ANGLES)
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 5_000_000
DISTORTION = 1.5
"""Two scales that stretch no column by more than this give the same neighbours, near enough."""
NEGLIGIBLE = 0.02


def sample_size(table: Table, request: Request) -> int:
    """Half as many rows where neighbours must be found by comparing every pair."""
    width = len(owners_of(table))
    rows = SAMPLE_ROWS if width <= 5 else min(SAMPLE_ROWS * 0.6, SAMPLE_CELLS / width)
    return max(500, round(rows * {"low": 0.4, "normal": 1, "high": 3}[request.effort]))


def _metric(request: Request) -> str:
    name = (request.metric or "euclidean").lower()
    name = _ALIASES.get(name, name)
    if name == "precomputed":
        raise InputError('For a matrix of distances give kind="distances", and no metric.')
    if name not in METRICS:
        raise InputError(f"metric is {request.metric!r}; choose {', '.join(METRICS)}.")
    return "cityblock" if name == "manhattan" else name


def _feature_weights(table: Table, request: Request) -> Floats:
    weights = np.array([request.column_weights.get(name, 1.0) for name in owners_of(table)])
    if not weights.any():
        raise InputError("column_weights are all zero; give some column a weight.")
    return weights / weights.max()


def scales(table: Table, request: Request, size: int, pairwise: Floats | None = None) -> list[View]:
    """All the weighted columns under each scale that the request leaves open, safest first."""
    metric, weights = _metric(request), _feature_weights(table, request)
    sample = draw_sample(table, size, generator(request.seed, "sample"))
    # An angle depends on constant columns too, and some metrics on where zero lies.
    absolute = metric in (*ANGLES, "canberra", "braycurtis")
    used = np.arange(len(weights)) if absolute else sample.order
    used = used[weights[used] > 0] if weights[used].any() else np.array([weights.argmax()])
    indicator = used >= len(table.schema.as_numbers.numeric)
    ranges, spreads = sample.spreads.extents[used], sample.spreads.deviations(100)[used]
    # Two indicators change with a category, which then weighs as a number does from end to end.
    own = np.where(indicator, np.sqrt(2), ranges)
    if request.method in ("kmeans", *LINKAGES):
        own = np.where(indicator, 1.0, np.where(spreads > 0, spreads.clip(NARROWEST), 1.0))

    def view(units: Floats, shared: bool) -> View:
        space = Space(
            tuple(column.name for column in table.schema.columns),
            used,
            np.zeros(len(used)) if absolute else sample.spreads.medians[used],
            np.sqrt(weights[used]) / units,
            angle=metric if metric in ANGLES else "",
        )
        return View(space, sample, shared, "euclidean" if metric in ANGLES else metric, pairwise)

    columns, shared = view(own, False), view(np.full(len(used), ranges.max()), True)
    if request.scale != "auto":
        return [shared if request.scale == "shared" else columns]
    if absolute:
        return [shared]
    if indicator.any() or not views.may_share_a_unit(spreads):
        return [columns]
    if len(used) > views.WIDE:
        return [shared]
    return [columns, shared] if own.max() > DISTORTION * own.min() else [columns]


def without_noise(view: View, request: Request) -> View | None:
    """Without the columns that weigh next to nothing or hold only noise, if there are any."""
    if view.space.angle or not 1 < len(view.space.features) <= views.MOST_SCREENED:
        return None
    weighty = _feature_weights(view.sample.table, request)[view.space.features] > NEGLIGIBLE
    wanted = weighty & relevant_features(view.smooth_points[scattered(len(view.points), 3000)])
    wanted = wanted if wanted.any() else weighty
    if wanted.sum() > max(views.WIDE, len(wanted) / 2) and weighty.all():
        return None  # The principal axes leave this little noise behind anyway.
    return view.keeping(wanted) if wanted.any() and not wanted.all() else None


def is_weighted(request: Request) -> bool:
    return any(weight not in (0, 1) for weight in request.column_weights.values())


def matching(view: View, other: View) -> View:
    """`view` on the features that `other` keeps."""
    return view.keeping(np.isin(view.space.features, other.space.features))
