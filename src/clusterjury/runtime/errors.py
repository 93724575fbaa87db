"""The error that users see, and the checks of options that raise it."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""


# Check the values of options. Each check returns the value, or names the option in its error.


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number, {least} or more.")
    return int(value)


def fraction(name: str, value: Any) -> float:
    """A share or a chance, which may be neither 0 nor 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} is {value!r}; give a number between 0 and 1.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose {', '.join(choices)}.")
    return value
