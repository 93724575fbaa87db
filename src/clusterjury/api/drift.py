"""Whether new rows resemble those that a model was fitted on."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from clusterjury.data.cells import quoted
from clusterjury.data.dataset import by_blocks
from clusterjury.records.clustering import Clustering
from clusterjury.report.text import plain_data
from clusterjury.report.wording import percent
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered

TAIL = 0.01
"""A row is unusual if it is stranger than all but this share of the fitted rows."""
_SURPRISE = 1e-3
_SHIFT = 0.15
_SAMPLE_ROWS = 2000


class DriftWarning(UserWarning):
    """New rows do not resemble those that the model was fitted on."""


@dataclass(frozen=True)
class Drift:
    n_rows: int
    """The usable new rows that were looked at."""
    unusual: float
    """The share of them that are stranger than 99% of the fitted rows."""
    resembles: bool
    shares: tuple[float, ...]
    fitted_shares: tuple[float, ...]
    sentences: tuple[str, ...]
    """What differs, in plain words. Empty if nothing does."""

    def to_dict(self) -> dict[str, Any]:
        return plain_data(asdict(self))

    def __str__(self) -> str:
        return "\n".join(self.sentences) or "The new rows resemble those that were fitted."


def outlyingness(record: Clustering, strangeness: Floats) -> Floats:
    """The share of the fitted rows that are less strange. NaN stays NaN."""
    known = np.sort(record.strangeness[~np.isnan(record.strangeness)])
    shares = np.searchsorted(known, strangeness) / max(len(known), 1)
    return np.where(np.isnan(strangeness), np.nan, shares)


def _tolerated(n_fitted: int) -> float:
    """A model flatters the rows that it was fitted on, and the more so the fewer they are."""
    return min(5 * TAIL + 50 / n_fitted, 0.6)


def drift_of(record: Clustering, data: Any, labels: Ints, *, quick: bool = False) -> Drift:
    """`quick` looks at a sample, which costs next to nothing beside labelling every row."""
    from scipy.special import bdtrc

    unseen, n_all, apart = getattr(data, "unseen", {}), data.n_rows, getattr(data, "n_apart", 0)
    if quick and n_all > _SAMPLE_ROWS:
        rows = scattered(n_all, _SAMPLE_ROWS)
        data, labels = data.take(rows), labels[rows]
    usable, fitted = labels >= 0, record.strangeness[:: 1 + len(record.strangeness) // 20_000]
    fitted, n = fitted[~np.isnan(fitted)], int(usable.sum())
    count = 0
    if n and len(fitted) and record.yardstick is not None:
        strangeness = by_blocks(record.yardstick.strangeness, data)[usable].astype(np.float32)
        count = int(np.sum(strangeness > np.quantile(fitted, 1 - TAIL, method="higher")))
    is_strange = count > 0 and bdtrc(count - 1, n, _tolerated(len(fitted))) < _SURPRISE
    sentences = [
        f"Column {quoted(name)} has values that the model never saw, read as missing ({cells:,})."
        for name, cells in unseen.items()
    ]
    if apart:
        sentences.append(f"Outliers have the label -1 ({apart:,} of them).")
    if is_strange:
        sentences.append(
            f"The new rows do not resemble the fitted ones: {percent(count / n)} are unusual, "
            f"against {percent(TAIL)} then. Check their units and columns, or refit."
        )
    shares = np.bincount(labels[usable], minlength=record.k) / max(n, 1)
    before = record.view.sizes / record.view.sizes.sum()
    most = int(np.abs(shares - before).argmax())
    if n and abs(shares[most] - before[most]) > max(_SHIFT, 2 / np.sqrt(n)):
        sentences.append(
            f"Cluster {most} takes {percent(shares[most])} of the new rows, "
            f"and held {percent(before[most])} of the fitted ones."
        )
    resembles = not is_strange and max(unseen.values(), default=0) <= max(n_all / 2, 4)
    resembles &= apart <= max(n_all / 10, 4)
    unusual = count / max(n, 1)
    return Drift(n, unusual, resembles, (*shares.tolist(),), (*before.tolist(),), (*sentences,))
