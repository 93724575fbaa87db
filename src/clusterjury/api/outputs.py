"""The outputs that results share. Each class supplies the content, and these write it."""

from pathlib import Path
from typing import Any

import polars as pl

from clusterjury.data.export import write_frame
from clusterjury.records import archive
from clusterjury.report import html
from clusterjury.runtime.files import PathLike, check_not_input
from clusterjury.runtime.tasks import running


class Output:
    @property
    def _input(self) -> Path | None:
        """The file that was read, which no output may replace."""
        return None

    def _spare_input(self, path: PathLike) -> None:
        check_not_input(path, [self._input])

    def __repr__(self) -> str:
        return str(self)


class WithLabels(Output):
    def to_frame(self) -> pl.DataFrame:
        raise NotImplementedError

    def write_labels(self, path: PathLike) -> None:
        """Write `to_frame()` in the format that the extension names."""
        self._spare_input(path)
        write_frame(self.to_frame(), path)


class WithPage(Output):
    def _page(self, *, rows: bool = True) -> str:
        raise NotImplementedError

    def report(self, path: PathLike, *, rows: bool = True) -> None:
        """Write one HTML file that needs no network. `rows=False` keeps all rows out of it."""
        self._spare_input(path)
        with running():
            html.write_page(self._page(rows=rows), path)

    def _repr_html_(self) -> str:
        with running():
            return html.framed(self._page())


class WithModel(Output):
    @property
    def _saved(self) -> Any:
        """The stored record that a model file holds."""
        return self

    def save(self, path: PathLike) -> None:
        """Write the model, without ids or rows. `clusterjury.load` opens it."""
        self._spare_input(path)
        archive.write(path, self._saved)
