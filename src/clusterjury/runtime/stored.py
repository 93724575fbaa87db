"""Mark the classes that a model file may hold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

Record = TypeVar("Record")

STORED_CLASSES: dict[str, type] = {}


def transient() -> Any:
    """A field that is left out of the model file, and is None after a reload."""
    return field(default=None, repr=False, metadata={"transient": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def stored(tag: str) -> Callable[[type[Record]], type[Record]]:
    """Make a frozen dataclass that is saved under `tag`.

    The tag and the field names are part of the file format. Fields hold None, booleans, numbers,
    strings, numeric arrays, other stored classes, and tuples or string-keyed dicts of those.
    """

    def register(cls: type[Record]) -> type[Record]:
        if tag in STORED_CLASSES:
            raise TypeError(f"the tag {tag!r} is taken by {STORED_CLASSES[tag]}")
        STORED_CLASSES[tag] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return register
