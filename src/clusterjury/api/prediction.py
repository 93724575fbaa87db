"""Labels as a table, for the rows of a fit or for new ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.drift import Drift, NewRows
from clusterjury.api.job import assign
from clusterjury.api.reading import as_fitted
from clusterjury.data.dataset import by_blocks
from clusterjury.data.export import beside_input
from clusterjury.data.forks import needs_polars
from clusterjury.data.loading import row_ids
from clusterjury.data.parts import Parts
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source, unique_names
from clusterjury.records.archive import distrusting
from clusterjury.records.clustering import Clustering
from clusterjury.records.survey import SavedSurvey
from clusterjury.report.wording import unusable_notes
from clusterjury.runtime.arrays import Floats, Ints

LABEL_WAVE, EXPORT_WAVE = 4, 1
"""How many parts' outcomes are held at once, for each worker."""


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
def labels_frame(
    labels: Ints, confidence: Floats, names: tuple[str, ...] = (), segments: Ints | None = None
) -> pl.DataFrame:
    """With a `name` column once the user has named a cluster, and `segment` under "none"."""
    rounded = np.round(confidence.astype(np.float64), 4)
    frame = pl.DataFrame({"cluster": labels.astype(np.int64), "confidence": rounded})
    if names:
        known = pl.Series("name", [*(name or None for name in names), None], pl.String)
        frame = frame.with_columns(known.gather(frame["cluster"]))
    return frame if segments is None else frame.with_columns(segment=segments.astype(np.int64))


def classes_frame(labels: pl.DataFrame, chances: Floats | None) -> pl.DataFrame:
    """A `labels_frame` as a survey words it, with each class's chance for the confidence."""
    cluster, confidence, *name = labels
    each = () if chances is None else enumerate(chances.T)
    columns = [pl.Series(f"chance_{at}", own) for at, own in each] or [confidence]
    return pl.DataFrame([cluster.alias("class"), *columns, *name])


def for_predicting(record: Clustering) -> Clustering:
    """Without the other levels and the rows held for refitting, so that it is cheap to send."""
    wanted = (view for view in record.views if view.level.k in (record.k, record.k_of_segments))
    views = tuple(replace(view, level=view.level.without_refit()) for view in wanted)
    return replace(record, views=views, alternatives=(), offer=None)


def predicted(record: Clustering, new: Any) -> tuple[Ints, Drift]:
    rows = NewRows.of(record, new)
    return rows.labels, rows.drift(quick=True)


def labelled(
    model: Any, source: Source, id: list[str] | None = None, embed: Any = None
) -> Labelled:
    """What any stored model says of new rows. Ids default to the columns named at the fit."""
    record = model.classes if isinstance(model, SavedSurvey) else model
    if isinstance(record, Clustering):
        with distrusting():
            found = _label(record, as_fitted(record, embed)(source), as_classes=record is not model)
        id = id or _ids_at_hand(record, source)
    else:
        found = Labelled(model.predict_frame(source))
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
    levels = [view.level for view in record.views if view.level.k == record.k_of_segments]
    segments = assign(levels, data)[0][0] if levels else None
    frame = labels_frame(labels, rows.confidence, record.view.names, segments)
    if as_classes:
        frame = classes_frame(frame, by_blocks(record.view.level.predictor.proba, data))
    return Labelled(frame, None, tuple(notes), alarms)


def label_frames(
    model: Any,
    parts: Parts,
    id: list[str] | None = None,
    *,
    with_input: bool = False,
    tell: Callable[[str], object] | None = None,
) -> Iterator[pl.DataFrame]:
    """For each part its labels, after its ids or all its columns. `tell` hears of oddities."""
    task = partial(_label_part, model, id, with_input)
    told, is_alarmed, wave = set[str](), False, EXPORT_WAVE if with_input else LABEL_WAVE
    for frame, notes, differs in parts.stream(task, "Labelling", wave):
        is_alarmed |= differs
        for note in notes:
            kind = "".join(letter for letter in note if letter.isalpha())
            if tell and kind not in told:
                told.add(kind)
                tell(f"In one part, and perhaps in others: {note}")
        yield frame
    if tell and is_alarmed:  # A part of sorted data differs even where the whole does not.
        for alarm in labelled(model, parts.sample(0)[0]).alarms:
            tell(alarm)


def _label_part(
    model: Any, id: list[str] | None, with_input: bool, source: Source
) -> tuple[pl.DataFrame, tuple[str, ...], bool]:
    found = labelled(model, source, id)
    frame = beside_input(source, found.frame) if with_input else found.with_ids
    return frame, found.notes, bool(found.alarms)
