"""What the user can say about a file, where it does not show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    sheet: str | int | None = None
    header: bool | None = None
    encoding: str | None = None
