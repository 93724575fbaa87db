"""What `cocluster` returns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from clusterjury.api.outputs import WithLabels, WithModel, WithPage
from clusterjury.api.prediction import labels_frame
from clusterjury.criteria.bounds import Guarantee
from clusterjury.data.forks import needs_polars
from clusterjury.data.ids import ABSENT, Ids
from clusterjury.data.ratings import Ratings
from clusterjury.data.relations import Kind, read_pairs, read_ratings
from clusterjury.data.source import unique_names
from clusterjury.data.sources import open_source
from clusterjury.models.blocks.edges import EdgeModel
from clusterjury.models.grid.counts import Density
from clusterjury.models.grid.model import RatingModel
from clusterjury.records import archive
from clusterjury.records.axis import Axis
from clusterjury.report import html
from clusterjury.report.grids import GridReport, grid_lines
from clusterjury.report.text import plain_data
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike
from clusterjury.runtime.stored import stored, transient
from clusterjury.runtime.tasks import running

CELL_MEANINGS = {
    "ratings": "mean rating",
    "counts": "count over what independence would give",
    "graph": "mean weight of a pair",
}
_PLACED = " The bound does not cover the ids that place() added."


@stored("coclusters")
class CoClusters(WithLabels, WithPage, WithModel):
    """Clusters of the rows and the columns, and a certified predictor of the value of any pair."""

    kind: Kind
    axes: tuple[Axis, ...]
    value: str
    """The name of the column that held the values."""
    model: RatingModel | Density | EdgeModel
    means: Floats
    """[row cluster, column cluster]: see `meaning`. NaN for a cell without ratings."""
    counts: Floats
    """[row cluster, column cluster]: the ratings, observations or edges in each cell."""
    notes: tuple[str, ...] = ()
    reason: str = ""
    """For a graph, why this many clusters."""
    input_path: Path | None = transient()
    grid_guarantee: Guarantee | None = None
    """For ratings, on guessing `means[row cluster, column cluster]`."""

    @property
    def k(self) -> int:
        return self.axes[0].k

    @property
    def k_columns(self) -> int:
        return self.axes[1].k

    @property
    def labels(self) -> Ints:
        """One for each of `row_ids`."""
        return self.axes[0].labels.astype(np.int64)

    @property
    def column_labels(self) -> Ints:
        return self.axes[1].labels.astype(np.int64)

    @property
    def confidence(self) -> Floats:
        return self.axes[0].confidence.astype(float)

    @property
    def row_ids(self) -> Ids | None:
        """A matrix's rows in order, or a long table's distinct ids ascending."""
        return self.axes[0].ids

    @property
    def column_ids(self) -> Ids | None:
        return self.axes[1].ids

    @property
    def meaning(self) -> str:
        return CELL_MEANINGS[self.kind]

    @property
    def guarantee(self) -> Guarantee:
        assert self.model.guarantee is not None
        return self.model.guarantee

    @property
    def bound(self) -> float:
        """On the error of `predict`, not of the grid. `guarantee` has its units and assumptions."""
        return self.guarantee.bound

    @property
    def grid_bound(self) -> float | None:
        """For ratings: a PAC-Bayes bound on the error of guessing by the grid's `means`."""
        return self.grid_guarantee.bound if self.grid_guarantee else None

    @property
    def published_bound(self) -> float | None:
        """Seldin and Tishby's bound, on the predictor that their paper defines."""
        return self.model.published_bound

    @property
    def levels(self) -> Floats:
        """The ratings that the columns of `predict_proba` stand for."""
        return self._rating_model("levels").forecast.grid.scale.levels.copy()

    @contextmanager
    def _running(self) -> Iterator[None]:
        with running(), archive.distrusting(self.row_ids is None):
            yield

    def _rating_model(self, wanted: str) -> RatingModel:
        if not isinstance(self.model, RatingModel):
            raise InputError(f'{wanted} needs a model of ratings; fit with kind="ratings".')
        return self.model

    def places(self, pairs: Any) -> list[Ints]:
        """For each axis, the place of each pair's id among the model's, or -1."""
        columns = read_pairs(open_source(pairs), [axis.name for axis in self.axes])
        return [axis.index.look_up(ids) for axis, ids in zip(self.axes, columns, strict=True)]

    def predict(self, pairs: Any) -> Floats:
        """For each pair of ids: its rating, its expected count, or its expected weight."""
        with self._running():
            return self.model.predict(self.places(pairs))

    def predict_proba(self, pairs: Any) -> Floats:
        """[pair, level] for ratings; otherwise the chance of each pair, or of its edge."""
        with self._running():
            return self.model.proba(self.places(pairs))

    def predict_frame(self, pairs: Any) -> pl.DataFrame:
        """The ids as they were written, the prediction, and whether the model knew all the ids."""
        source, names = open_source(pairs), [axis.name for axis in self.axes]
        ids = {
            name: pl.Series(cells)
            for name, cells in zip(names, read_pairs(source, names), strict=True)
        }
        with self._running():
            places = self.places(source)
            found = {
                "prediction": self.model.predict(places),
                "known": np.min(places, axis=0) != ABSENT,
            }
        return pl.DataFrame(
            dict(zip(unique_names([*ids, *found]), [*ids.values(), *found.values()], strict=True))
        )

    def place(self, data: Any, values: Any = None) -> Self:
        """A result that also knows the new ids in some further ratings, without a refit.

        `data` holds the ids and, unless `values` does, the ratings. Known ids stay as they are.
        """
        source = open_source(data)
        names = [axis.name for axis in self.axes]
        if values is None:
            *columns, cells = read_pairs(source, [*names, self.value])
        else:
            columns, cells = read_pairs(source, names), values
        ratings = read_ratings(columns, cells)
        result = self
        with self._running():
            for axis in range(len(self.axes)):
                result = result._placed(axis, *ratings)
        return result

    def _placed(self, side: int, ratings: Ratings, ids: Sequence[Ids]) -> Self:
        model, axis = self._rating_model("place"), self.axes[side]
        places = [known.index.find(found) for known, found in zip(self.axes, ids, strict=True)]
        is_new = (places[side] == ABSENT) & (ratings.counts(side) > 0)
        if not is_new.any():
            return self
        places[side], sizes = np.cumsum(is_new, dtype=np.int32) - 1, list(ratings.sizes)
        sizes[side] = int(is_new.sum())
        theirs = ratings.take(is_new[ratings.codes[side]]).recoded(places, sizes)
        axes = list(self.axes)
        axes[side] = axis.extended(ids[side][is_new], *model.assign(side, theirs, axis.sources))
        model = replace(model, guarantee=_without_placed(model.guarantee)).extended(side, theirs)
        of_grid = self.grid_guarantee and _without_placed(self.grid_guarantee)
        return replace(self, axes=tuple(axes), model=model, grid_guarantee=of_grid)

    def label_frame(self, *, columns: bool = False) -> pl.DataFrame:
        """Each row id, or each column id, with its cluster and confidence."""
        if self.row_ids is None:
            raise InputError("A saved model holds no ids; ask axes[0].clusters_of(ids) instead.")
        axes = self.axes[1:] if columns else self.axes[:1]
        name = "node" if self.kind == "graph" else axes[0].name
        if len(axes) > 1 or name in ("cluster", "confidence"):
            name = "id"
        return _labels_of(axes, name)

    def to_frame(self) -> pl.DataFrame:
        return self.label_frame()

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {"column_labels": self.label_frame(columns=True)}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a saved model does."""
        axes = tuple(replace(axis, ids=None) for axis in self.axes)
        return vars(self) | {"axes": axes, "input_path": None}

    def report(self, path: PathLike, command: str | None = None, *, rows: bool = True) -> None:
        """Write one HTML file that needs no network. It ends with `command`, if one is given."""
        self._spare_input(path)
        with self._running():
            html.write_page(self._report(command).page(with_ids=rows), path)

    def chart(self, ax: Any = None) -> Any:
        """The reordered grid, as a Matplotlib figure."""
        return self._report().chart(ax)

    def _page(self, *, rows: bool = True) -> str:
        with self._running():
            return self._report().page(with_ids=rows)

    @property
    def _input(self) -> Path | None:
        return self.input_path

    def _report(self, command: str | None = None) -> GridReport:
        remarks = tuple(filter(None, (self.reason, *self.notes)))
        figures = self.means, self.counts, self.meaning, self.guarantee, self.grid_guarantee
        return GridReport(self.kind, self.axes, *figures, remarks, command)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that JSON can hold."""
        summary = {
            "kind": self.kind,
            "k": self.k,
            "k_columns": self.k_columns,
            "bound": self.bound,
            "guarantee": _plain(self.guarantee),
            "grid_bound": self.grid_bound,
            "grid_guarantee": self.grid_guarantee and _plain(self.grid_guarantee),
            "published_bound": self.published_bound,
            "axes": [{"name": axis.name, "sizes": axis.sizes.tolist()} for axis in self.axes],
            "grid": {"meaning": self.meaning, "means": self.means, "counts": self.counts},
            "reason": self.reason,
            "notes": list(self.notes),
        }
        return plain_data(summary)

    def __str__(self) -> str:
        bounds = self.guarantee, self.grid_guarantee
        lines = grid_lines(self.kind, self.axes, self.means, self.meaning, *bounds)
        return "\n".join(filter(None, [self.reason, *lines]))

    __repr__ = __str__


def _plain(guarantee: Guarantee) -> dict[str, Any]:
    return asdict(guarantee) | {"vacuous": guarantee.vacuous}


def _without_placed(guarantee: Guarantee) -> Guarantee:
    return replace(guarantee, assumptions=guarantee.assumptions.removesuffix(_PLACED) + _PLACED)


@needs_polars
def _labels_of(axes: Sequence[Axis], name: str) -> pl.DataFrame:
    frames = []
    for axis in axes:
        assert axis.ids is not None
        ids = {"axis": axis.name} if len(axes) > 1 else {}
        frame = pl.DataFrame(ids | {name: axis.ids.tolist()})
        frames.append(frame.hstack(labels_frame(axis.labels, axis.confidence)))
    return pl.concat(frames, how="vertical_relaxed")
