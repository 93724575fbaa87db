"""Are there clusters, how many, which rows belong where, and can you trust that?"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"
_FIRST_PROCESS = os.getpid()  # Any other was forked.

# Names load on first use, so that the command line starts without Numba or scikit-learn.
_HOMES = {
    "InputError": "runtime.errors",
    "cluster": "api.cluster",
    "load": "api.result",
    "Result": "api.result",
    "DriftWarning": "api.drift",
    "audit": "api.audit",
    "cocluster": "api.cocluster",
    "compare": "api.compare",
    "consensus": "api.consensus",
    "survey": "api.survey",
    "AutoCluster": "estimators.auto",
    "Mixture": "estimators.mixture",
    "Prior": "models.mixture.maximization",
    "NMLClustering": "estimators.nml",
    "KMeans": "estimators.kmeans",
    "InformationBottleneck": "estimators.bottleneck",
    "CoClustering": "estimators.coclustering",
    "Deliberation": "estimators.deliberation",
    "RatingCoClustering": "estimators.ratings",
    "GraphClustering": "estimators.graph",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "diagnostics":
        return import_module("clusterjury.diagnostics")
    if name not in _HOMES:
        raise AttributeError(f"module 'clusterjury' has no attribute {name!r}")
    return getattr(import_module(f"clusterjury.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
