"""Labels as a table, for the rows of a fit or for new ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.drift import Drift, NewRows
from clusterjury.data.dataset import by_blocks
from clusterjury.data.forks import needs_polars
from clusterjury.data.loading import row_ids
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source, unique_names
from clusterjury.records.archive import distrusting
from clusterjury.records.clustering import Clustering
from clusterjury.report.wording import unusable_notes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Labelled:
    frame: pl.DataFrame
    """One row for each row of the input."""
    ids: pl.DataFrame | None = None
    notes: tuple[str, ...] = ()
    alarms: tuple[str, ...] = ()
    """How new rows differ from the fitted ones."""

    @property
    def with_ids(self) -> pl.DataFrame:
        """The ids come first, and give way where they share a name with a column of ours."""
        if self.ids is None:
            return self.frame
        names = unique_names([*self.frame.columns, *self.ids.columns])[self.frame.width :]
        return pl.DataFrame([*map(pl.Series.alias, self.ids, names), *self.frame])


@needs_polars
def labels_frame(labels: Ints, confidence: Floats, names: tuple[str, ...] = ()) -> pl.DataFrame:
    """With a `name` column once the user has named a cluster."""
    rounded = np.round(confidence.astype(np.float64), 4)
    frame = pl.DataFrame({"cluster": labels.astype(np.int64), "confidence": rounded})
    if not names:
        return frame
    known = pl.Series("name", [*(name or None for name in names), None], pl.String)
    return frame.with_columns(known.gather(frame["cluster"]))


def classes_frame(labels: pl.DataFrame, chances: Floats | None) -> pl.DataFrame:
    """A `labels_frame` as a survey words it, with each class's chance for the confidence."""
    cluster, confidence, *name = labels
    each = () if chances is None else enumerate(chances.T)
    columns = [pl.Series(f"chance_{at}", own) for at, own in each] or [confidence]
    return pl.DataFrame([cluster.alias("class"), *columns, *name])


def for_predicting(record: Clustering) -> Clustering:
    """Without the other levels and the rows held for refitting, so that it is cheap to send."""
    view = record.view
    return replace(record, views=(replace(view, level=view.level.without_refit()),))


def predicted(record: Clustering, new: Any) -> tuple[Ints, Drift]:
    rows = NewRows.of(record, new)
    return rows.labels, rows.drift(quick=True)


def labelled(model: Any, source: Source, id: list[str] | None = None) -> Labelled:
    """What any saved model says of new rows. Ids default to the columns named at the fit."""
    classes = getattr(model, "_classes", None)
    record = getattr(classes or model, "record", None)
    if isinstance(record, Clustering):
        with distrusting():
            found = _label(record, source, as_classes=classes is not None)
        id = id or _ids_at_hand(record, source)
    elif hasattr(model, "predict_frame"):
        found = Labelled(model.predict_frame(source))
    else:
        raise InputError("This file holds no model that can label new rows; name a model.cj.")
    return replace(found, ids=row_ids(source, Roles.of(id=id)), notes=(*source.notes, *found.notes))


def _ids_at_hand(record: Clustering, source: Source) -> list[str]:
    return [name for key in map(str, record.roles.id) for name in _named(key, source)]


def _named(key: str, source: Source) -> list[str]:
    parts = [key] if key in source.names else map(str.strip, key.split(","))
    return [name for name in parts if name in source.names]


def _label(record: Clustering, source: Source, as_classes: bool) -> Labelled:
    rows = NewRows.of(record, source)
    data, labels, notes = rows.data, rows.labels, rows.notes
    alarms = rows.drift(quick=True).sentences[len(notes) :]
    notes += unusable_notes(int(np.sum(labels < 0)) - getattr(data, "n_apart", 0))
    frame = labels_frame(labels, rows.confidence, record.view.names)
    if as_classes:
        frame = classes_frame(frame, by_blocks(record.view.level.predictor.proba, data))
    return Labelled(frame, None, tuple(notes), alarms)
