"""Whether new rows resemble those that a model was fitted on."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from clusterjury.api.job import Job, assign
from clusterjury.criteria.two_samples import log_p_mean, log_p_more
from clusterjury.data.cells import listed, quoted
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import by_blocks
from clusterjury.data.encoding import read_numbers
from clusterjury.data.sources import open_source
from clusterjury.models.mixture.encoding import column_of
from clusterjury.records.clustering import Clustering
from clusterjury.records.margins import Change, Margins
from clusterjury.records.profiles import values_of
from clusterjury.report.text import plain_data
from clusterjury.report.wording import percent
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered

LEVEL = 0.01
"""The most that the chance of a false alarm may be."""
TAIL = 0.01
"""A row is unusual if it is stranger than all but this share of the fitted rows."""
_SHIFT = 0.15
_QUICK_ROWS, _TESTED_ROWS = 2000, 20_000
_MOST_SENTENCES = 5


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
    p_value: float | None = None
    """Of the test that new and fitted rows are drawn alike. None where there is no test."""
    columns: tuple[str, ...] = ()
    """The columns or words that moved, the surest first."""

    def to_dict(self) -> dict[str, Any]:
        return plain_data(asdict(self))

    def __str__(self) -> str:
        if self.p_value is None:
            return "\n".join(
                [*self.sentences, "This model holds nothing to test new rows against."]
            )
        return "\n".join(self.sentences) or "The new rows resemble those that were fitted."


def outlyingness(record: Clustering, strangeness: Floats) -> Floats:
    """The share of the fitted rows that are less strange. NaN stays NaN."""
    known = np.sort(record.strangeness[~np.isnan(record.strangeness)])
    shares = np.searchsorted(known, strangeness) / max(len(known), 1)
    return np.where(np.isnan(strangeness), np.nan, shares)


def margins_of(job: Job) -> Margins | None:
    if job.shown is not None:
        return Margins.of(job.shown.select(job.reader.schema.names))  # type: ignore[attr-defined]
    if job.margins or job.kind == "graph":
        return job.margins
    return Margins.of(job.data, "Axis" if job.kind == "distances" else "Column")


@dataclass(frozen=True, eq=False)
class NewRows:
    record: Clustering
    data: Any
    """As the model reads them."""
    shown: Any
    """Before any recoding."""
    labels: Ints
    confidence: Floats

    @classmethod
    def of(cls, record: Clustering, new: Any) -> "NewRows":
        reader: Any = record.reader
        name = record.roles.frequencies if record.kind != "graph" else None
        new = new if name is None else open_source(new)
        shown, data = reader.read(new) if hasattr(reader, "read") else (reader.encode(new),) * 2
        if name is not None and name in new.names:
            counts = np.nan_to_num(read_numbers(new, str(name)), posinf=0).clip(0, 1e15)
            shown = replace(shown, weights=counts, frequencies=counts)
        return cls(record, data, shown, *assign([record.view.level], data)[0])

    @property
    def notes(self) -> list[str]:
        """On how the rows were read, whatever the test says."""
        notes = [
            f"Column {quoted(name)} has values that the model never saw, read as missing ({n:,})."
            for name, n in getattr(self.data, "unseen", {}).items()
        ]
        apart = getattr(self.data, "n_apart", 0)
        return notes + [f"Outliers have the label -1 ({apart:,} of them)."] * bool(apart)

    def drift(self, *, quick: bool = False) -> Drift:
        """`quick` tests fewer rows, and leaves out `unusual`."""
        record, labels = self.record, self.labels
        most = _QUICK_ROWS if quick else _TESTED_ROWS
        if record.margins:
            counted = record.roles.frequencies is not None
            changes = sorted(record.margins.changes(self.shown, most, LEVEL, counted=counted))
        else:
            changes = sorted(_changes_from_profiles(record, self.shown, most))
        p_value = math.exp(min(changes[0].log_p, 0)) if changes else None
        moved: dict[str, Change] = {}
        for change in changes:
            if change.log_p <= math.log(LEVEL):
                moved.setdefault(change.column, change)
        columns, sentences = tuple(filter(None, moved)), self.notes
        if moved:
            where = f" in {listed(columns)}" if columns else ""
            sentences.append(
                f"The new rows do not resemble the fitted ones{where}. "
                "Check their units and columns, or refit."
            )
            sentences += [_sentence(moved[name]) for name in columns[:_MOST_SENTENCES] or [""]]
        n = int(np.sum(labels >= 0))
        shares = np.bincount(labels[labels >= 0], minlength=record.k) / max(n, 1)
        before = record.view.sizes / record.view.sizes.sum()
        at, is_told = int(np.abs(shares - before).argmax()), n and (moved or not changes)
        if is_told and abs(shares[at] - before[at]) > max(_SHIFT, 2 / np.sqrt(n)):
            sentences.append(
                f"Cluster {at} takes {percent(shares[at])} of the new rows, "
                f"and held {percent(before[at])} of the fitted ones."
            )
        unusual = math.nan if quick else self._unusual()
        figures = (*shares.tolist(),), (*before.tolist(),)
        return Drift(n, unusual, not moved, *figures, (*sentences,), p_value, columns)

    def _unusual(self) -> float:
        record, usable = self.record, self.labels >= 0
        fitted = record.strangeness[:: 1 + len(record.strangeness) // 20_000]
        if not usable.any() or np.isnan(fitted).all() or record.yardstick is None:
            return 0.0
        strangeness = by_blocks(record.yardstick.strangeness, self.data)[usable].astype(np.float32)
        return float(np.mean(strangeness > np.nanquantile(fitted, 1 - TAIL, method="higher")))


def _sentence(change: Change) -> str:
    if math.isnan(change.share):
        return f"{change.what}."
    return f"{change.what}: {percent(change.share)} now, against {percent(change.fitted_share)}."


def _changes_from_profiles(record: Clustering, data: Any, most: int) -> Iterator[Change]:
    """Format 1 holds the means and shares that it shows. Weighted ones say nothing of new rows."""
    view = next((view for view in record.views if view.profile or view.topics), None)
    roles = record.roles
    if not view or roles.has_weight_arrays or (roles.weights, roles.frequencies) != (None, None):
        return
    unseen = {name: n / data.n_rows for name, n in getattr(data, "unseen", {}).items()}
    old_n, data = float(np.sum(view.labels >= 0)), data.take(scattered(data.n_rows, most))

    def shares(
        name: str, what: str, hits: float, n: float, old: float, old_n: float
    ) -> Iterator[Change]:
        for change, count, was in (("more", hits, old), ("less", n - hits, 1 - old)):
            log_p = float(log_p_more(np.array(count), n, np.array(was * old_n), old_n)) + cost
            yield Change(log_p, name, f"{what} {change} often", hits / max(n, 1), old)

    if isinstance(data, Counts):
        cost = math.log(2 * (data.vocabulary.size + data.unknown.sum()))
        words, counts = np.unique(data.matrix.indices, return_counts=True)
        holders = dict(zip(map(data.vocabulary.name, words), counts, strict=True))
        n = float(np.sum(data.usable | (data.unknown > 0)))
        for topic, size in zip(view.topics, view.sizes / view.sizes.sum(), strict=False):
            for word, here, elsewhere in zip(
                topic.words, topic.shares, topic.elsewhere, strict=True
            ):
                old = size * here + (1 - size) * elsewhere
                # Past 20,000 rows the shares came from an uneven sample.
                figures = holders.get(word, 0), n, old, min(old_n, 5000)
                yield from shares(word, f"{quoted(word)} occurs", *figures)
    elif record.kind == "table" and view.profile:
        schema, n_usable = data.schema, data.usable.sum()
        cost = sum(4 + 2 * len(column.levels) for column in schema.columns)
        cost = math.log(cost + 2 * data.n_rows * sum(unseen.values()))
        for each in (x for x in view.profile.features if x.column in schema.places):
            name, subject = each.column, f"Column {quoted(each.column)}"
            values = values_of(data, schema[name])
            values = values[~np.isnan(values)]
            n = len(values) + data.n_rows * unseen.get(name, 0)
            known = old_n * n / max(n_usable, n, 1)  # Gaps were as common then.
            if each.level in schema[name].levels:
                hits = np.sum(column_of(data, name) == schema[name].levels.index(each.level))
                what = f"{subject} is {quoted(each.level)}"
                yield from shares(name, what, hits, n, each.overall, known)
            elif each.level is None and each.spread > 0 and len(values):
                scores = np.clip((values - each.overall) / each.spread, -1e100, 1e100)
                what = f"{subject} has moved by {scores.mean():+.2g} standard deviations"
                yield Change(log_p_mean(scores, known) + cost, name, what)
                # By Cantelli's inequality a tenth of the fitted values, at most, lay in each tail.
                far = np.array([np.sum(scores < -3), np.sum(scores > 3)])
                log_p = log_p_more(far, len(scores), np.array(known / 10), known).min()
                yield Change(log_p + cost, name, f"{subject} has more values far from its old mean")
