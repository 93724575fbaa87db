"""A model of the common rows, beside a few clusters too small for its search to have seen."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.predictor import Predictor
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored


@stored("with_rare")
class WithRare:
    """Its components are those of `common`, then the last `n_rare` of `gate`."""

    common: Predictor
    gate: MixtureModel
    """Covers all rows, and decides only whether a row is in a rare cluster."""
    n_rare: int

    def __post_init__(self) -> None:
        if not 0 < self.n_rare < len(self.gate.shares):
            raise ValueError("the gate needs both common and rare components")

    def proba(self, data: Table) -> Floats:
        gated = self.gate.proba(data)
        is_common = gated[:, : -self.n_rare].sum(axis=1, keepdims=True)
        return np.hstack([self.common.proba(data) * is_common, gated[:, -self.n_rare :]])

    def strangeness(self, data: Table) -> Floats:
        return self.gate.strangeness(data)
