"""The methods that a user can name."""

from clusterjury.models.shapes.classic import LINKAGES
from clusterjury.runtime.errors import InputError
from clusterjury.selection.points import fitters, gaussians
from clusterjury.selection.points.fitters import Fitter

FITTERS: dict[str, Fitter] = {
    "kmeans": fitters.kmeans_of_all_rows,
    "mixture": gaussians.mixture(("diagonal", "tied", "full")),
    **{method: fitters.linkage(method) for method in LINKAGES},
    "spectral": fitters.spectral,
    "density": fitters.density,
    "hdbscan": fitters.hdbscan,
    "spanning_tree": fitters.spanning_tree,
}
METHODS = tuple(FITTERS)

ROW_LIMITS = dict.fromkeys((*LINKAGES, "spectral", "hdbscan"), 5_000)
"""These need time or memory for every pair of rows. A larger table is fitted on a sample."""
EUCLIDEAN = ("kmeans", "mixture", "ward")


def fitter_for(method: str, metric: str) -> Fitter:
    if method not in FITTERS:
        raise InputError(f"method is {method!r}; for numbers choose {', '.join(METHODS)}.")
    if method in EUCLIDEAN and metric != "euclidean":
        raise InputError(
            f"{method} works with means, so its metric must be euclidean, cosine or correlation; "
            "for this metric choose average, density or spectral."
        )
    return FITTERS[method]
