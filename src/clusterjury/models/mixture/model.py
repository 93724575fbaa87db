"""A fitted mixture as it is saved and as it predicts."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, Layout, design_of, log_jacobian
from clusterjury.models.mixture.em import Fit, Form, Scorer
from clusterjury.models.mixture.encoding import Encoding, Events, Levels
from clusterjury.models.predictor import Predictor
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored


@stored("mixture")
class MixtureModel:
    encoding: Encoding
    shares: Floats
    """[component]"""
    chances: tuple[Floats, ...]
    """For each coded column [level, component], or for a count [1, component]: its rate."""
    means: Floats
    """[component, Gaussian column], standardized."""
    covariances: Floats
    """[component, column, column], or [component, column] where columns are independent."""

    def __post_init__(self) -> None:
        (k,), d = self.shares.shape, len(self.encoding.measures)
        expected = [
            (each.arity if isinstance(each, Levels) else 1, k) for each in self.encoding.coded
        ]
        if (
            k < 1
            or [chances.shape for chances in self.chances] != expected
            or self.means.shape != (k, d)
            or self.covariances.shape not in ((k, d), (k, d, d))
        ):
            raise ValueError("the mixture's arrays do not match its columns")

    @classmethod
    def of(cls, layout: Layout, fit: Fit) -> "MixtureModel":
        estimates = fit.estimates
        chances = tuple(
            estimates[end - 1 : end]
            if isinstance(each, Events)
            else np.exp(estimates[start : end - 1])
            for each, start, end in zip(
                layout.encoding.coded, layout.starts, layout.starts[1:], strict=False
            )
        )
        _, means, spreads = layout.gaussian(estimates)
        covariances = spreads.T[:, layout.triangle] if fit.form.full else spreads.T
        return cls(layout.encoding, estimates[0], chances, means.T, covariances)

    def reordered(self, order: Ints) -> "MixtureModel":
        chances = tuple(each[:, order] for each in self.chances)
        parts = (self.shares[order], chances, self.means[order], self.covariances[order])
        return MixtureModel(self.encoding, *parts)

    def fit_on(self, design: Design) -> tuple[Form, Floats]:
        """The free form and the estimates that this model amounts to, in the design's layout."""
        layout = design.layout
        form = Form.free(layout, "full" if self.covariances.ndim == 3 else "diagonal")
        estimates = np.zeros((layout.entries(form.full), len(self.shares)))
        estimates[0] = self.shares
        for index, chances in enumerate(self.chances):
            start, gap = layout.starts[index], layout.starts[index + 1] - 1
            if isinstance(self.encoding.coded[index], Events):
                estimates[gap] = chances[0]
            else:
                estimates[start:gap] = np.log(np.maximum(chances, 1e-300))
        _, means, spreads = layout.gaussian(estimates)
        means[:] = self.means.T
        spreads[layout.triangle if form.full else slice(None)] = self.covariances.T
        return form, estimates

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """[row, coded column] levels and [row, Gaussian column] standardized numbers."""
        homes = rng.choice(len(self.shares), n_rows, p=self.shares / self.shares.sum())
        levels = np.zeros((n_rows, len(self.chances)), np.int32)
        for column, chances in enumerate(self.chances):
            draws = rng.random(n_rows)
            for edge in chances.cumsum(axis=0)[:-1]:
                levels[:, column] += draws > edge[homes]
        noise = rng.standard_normal((n_rows, self.means.shape[1]))
        if self.covariances.ndim == 2:
            return levels, self.means[homes] + noise * np.sqrt(self.covariances.clip(min=0))[homes]
        variances, axes = np.linalg.eigh(self.covariances)
        for home, root in enumerate(axes * np.sqrt(variances.clip(min=0))[:, None]):
            noise[homes == home] = noise[homes == home] @ root.T
        return levels, self.means[homes] + noise

    def labels(self, design: Design) -> Ints:
        return Scorer.under(design, *self.fit_on(design)).labels()

    def _posterior(self, design: Design) -> tuple[Floats, Floats]:
        return Scorer.under(design, *self.fit_on(design)).posterior()

    def proba(self, data: Table) -> Floats:
        return self._posterior(design_of(data, self.encoding))[0]

    def log_density(self, data: Table) -> Floats:
        """Of each row's observed values, in nats and the columns' own units."""
        densities = self._posterior(design_of(data, self.encoding))[1]
        return densities + log_jacobian(data, self.encoding)

    def strangeness(self, data: Table) -> Floats:
        """Nats for each observed value, so that gaps make a row neither strange nor usual."""
        design = design_of(data, self.encoding)
        gaps = (design.slots == design.layout.starts[1:] - 1).sum(axis=1)
        seen = len(self.encoding.names) - gaps - np.isnan(design.numbers).sum(axis=1)
        return -self._posterior(design)[1] / np.maximum(seen, 1)


# A model of the common rows, beside a few clusters too small for its search to have seen.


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
