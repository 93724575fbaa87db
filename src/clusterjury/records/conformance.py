"""Check what a model file holds against the annotations of the class that is to take it."""

import types
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

_hints = cache(get_type_hints)


def check_fields(cls: type, content: Mapping[str, Any], allowed: Collection[str]) -> None:
    for name, value in content.items():
        if name not in allowed or not _conforms(value, _hints(cls)[name]):
            raise TypeError(f"{cls.__name__}.{name} holds the wrong kind of value")


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return any(_conforms(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        parts = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(parts) == len(value) and all(map(_conforms, value, parts))
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(v, arguments[1]) for v in value.values())
    if hint is float:
        return isinstance(value, int | float)
    if getattr(origin or hint, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(origin or hint) if name[0] != "_")
    if "NDArray" in repr(origin):  # A type alias in newer NumPy.
        return isinstance(value, np.ndarray)
    return hint is Any or isinstance(value, origin or hint)
