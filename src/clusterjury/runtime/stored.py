"""The registry of the classes that a model file may hold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar, dataclass_transform

Record = TypeVar("Record")

_TAGS = {
    "api.coclusters": "coclusters",
    "api.kinds.distances": "distance_reader",
    "api.kinds.documents": "counts_reader",
    "api.kinds.embedded": "embedding_reader",
    "api.kinds.graphs": "graph_reader",
    "api.kinds.tables": "table_reader",
    "criteria.bounds": "guarantee",
    "data.counts": "prose vocabulary",
    "data.ids": "id_index",
    "data.recoding": "recoding",
    "data.roles": "roles",
    "data.schema": "column schema",
    "data.screening": "fence",
    "data.text.embedding": "embedding",
    "evidence.certificates": "column_bound",
    "evidence.columns": "survey.residual",
    "evidence.held_out": "held_out",
    "evidence.record": "null_reference evidence",
    "evidence.stability": "rival stability",
    "models.blocks.edges": "edge_model",
    "models.blocks.predictor": "block_model",
    "models.bottleneck.topics": "topics emphasis",
    "models.grid.counts": "density",
    "models.grid.ensemble": "stage grid_ensemble",
    "models.grid.forecast": "rating_spread rating_forecast",
    "models.grid.grid": "grid",
    "models.grid.layers": "layer_recipe layer",
    "models.grid.model": "rating_model",
    "models.grid.options": "rating_scale",
    "models.kmeans.fit": "centres",
    "models.mixture.encoding": "mixture.levels mixture.measure mixture.encoding",
    "models.mixture.model": "mixture with_rare",
    "models.predictor": "one_population calibrated",
    "models.shapes.prototypes": "shapes.prototypes",
    "models.shapes.space": "shapes.space shapes.placed shapes.landmarks",
    "models.survey.estimates": "survey.estimate survey.test",
    "records.axis": "cocluster_axis",
    "records.clustering": "totals view clustering",
    "records.margins": "margins",
    "records.profile_table": "gains",
    "records.profiles": "feature profile",
    "records.survey": "survey.fit survey.figures survey",
    "records.topics": "topic",
    "selection.outcome": "candidate level merged split",
    "selection.request": "request",
}
HOMES = {tag: f"clusterjury.{module}" for module, tags in _TAGS.items() for tag in tags.split()}
"""Every tag of the format, with the module that is imported when a file holds it."""

STORED_CLASSES: dict[str, type] = {}
"""Those that have been imported."""


def stored_class(tag: str) -> type:
    import_module(HOMES[tag])
    return STORED_CLASSES[tag]


def transient() -> Any:
    """A field that is left out of the model file, and is None after a reload."""
    return field(default=None, repr=False, metadata={"transient": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def stored(tag: str, *, eq: bool = False) -> Callable[[type[Record]], type[Record]]:
    """Make a frozen dataclass that is saved under `tag`.

    The tag and the field names are part of the file format. Fields hold None, booleans, numbers,
    strings, numeric arrays, other stored classes, and tuples or string-keyed dicts of those.
    """

    def register(cls: type[Record]) -> type[Record]:
        if HOMES.get(tag) != cls.__module__ or tag in STORED_CLASSES:
            raise TypeError(f"the tag {tag!r} is taken, or is not listed under {cls.__module__}")
        STORED_CLASSES[tag] = dataclass(frozen=True, eq=eq)(cls)
        return cls

    return register
