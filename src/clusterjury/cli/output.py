"""What commands print and write. It imports the library only once there is work to do."""

import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from clusterjury.report.text import plain, to_json
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import check_not_input, replacing, table_suffix
from clusterjury.runtime.progress import notice

LABELS, SUMMARY, REPORT, MODEL = "labels.csv", "result.json", "report.html", "model.cj"
COLUMN_LABELS = "column_labels.csv"
RUN = LABELS, SUMMARY, REPORT, MODEL
_METHODS = {LABELS: "write_labels", MODEL: "save"}
_NOT_REPEATED = ("data", "out", "json", "n_jobs", "client", "progress")

Writer = Callable[[Path], object]


def tell(*messages: str) -> None:
    """One line each on standard error."""
    for message in messages:
        notice(plain(message))


def show(result: Any, *, as_json: bool) -> None:
    """Print the notes on standard error, and the answer on standard output."""
    tell(*getattr(result, "notes", ()))
    emit((to_json(result.to_dict()) if as_json else str(result)) + "\n")


def emit(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exiting flushes again.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot print: {error.strerror}. Redirect elsewhere.") from error


def emit_csv(text: str) -> None:
    """A pipe gets the cells as they are; a terminal gets nothing that it would obey."""
    emit("\n".join(map(plain, text.split("\n"))) if sys.stdout.isatty() else text)


def typed_command(context: Any) -> str:
    """The running command, for a result that does not record its options."""
    from clusterjury.report.command import command_line

    options: list[tuple[str, Any]] = []
    for option in context.command.params:
        value = context.params.get(option.name)
        if option.name not in _NOT_REPEATED and value != option.default:
            if isinstance(value, bool):
                options.append(((option.opts if value else option.secondary_opts)[0], True))
            else:
                values = value if isinstance(value, list | tuple) else [value]
                options += [(option.opts[0], each) for each in values]
    return command_line(context.info_name, Path(context.params["data"]).name, options)


def model_path(given: str, name: str = MODEL) -> Path:
    path = Path(given).expanduser()
    return path / name if path.is_dir() else path


def in_folder(folder: str | None, *names: str) -> list[Path]:
    return [] if folder is None else [Path(folder).expanduser() / name for name in names]


def csv_names(tables: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{name}.csv" for name in tables)


def table_file(given: str | None) -> list[Path]:
    if given is not None:
        table_suffix(given)
    return [] if given is None else [Path(given).expanduser()]


def check_outputs(paths: list[Path], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work, a place that is an input or cannot be written."""
    inputs = ["/dev/stdin" if given == "-" else given for given in inputs]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError("Two outputs have the same name; choose another for one of them.")
    for path in paths:
        try:
            check_not_input(path, inputs)
            if path.is_dir():
                raise InputError(f"{path} is a folder; move it or choose another place.")
            nearest = next(folder for folder in path.absolute().parents if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another place."
            ) from error
    _check_no_run_is_torn(paths)


def _check_no_run_is_torn(paths: list[Path]) -> None:
    """A folder's labels, summary and model describe one run, so all are replaced or none."""
    targets = {path.resolve() for path in paths}
    for path in filter(os.path.exists, sorted(targets)):
        others = {path.with_name(name) for name in (LABELS, SUMMARY, MODEL)}
        left = sorted(
            each.name for each in others if each.exists() and each.resolve() not in targets
        )
        if left and path.name in (LABELS, COLUMN_LABELS, SUMMARY):
            raise InputError(
                f"{path} belongs with {' and '.join(left)} beside it, from another run, and would "
                "be lost. Choose another place."
            )


def write_all(writers: Mapping[Path, Writer]) -> None:
    """No file takes its place until all are written, so a failure leaves the earlier set whole."""
    with ExitStack() as stack:
        for path, write in writers.items():
            scratch = stack.enter_context(replacing(path))
            try:
                write(scratch)
            except InputError as error:
                raise InputError(str(error).replace(str(scratch), str(path))) from error


def table_writer(frame: Any, values: Collection[str] = ()) -> Writer:
    from clusterjury.data.export import write_frame

    return lambda path: write_frame(frame, path, values)


class Outputs:
    """The files of one run. They are checked before the work, and written after it."""

    def __init__(
        self,
        folder: str | None,
        names: Iterable[str],
        inputs: Iterable[str | Path | None],
        export: str | None = None,
    ) -> None:
        self.folder, self.names, self.exported = folder, tuple(names), table_file(export)
        check_outputs(in_folder(folder, *self.names) + self.exported, inputs)

    def deliver(self, result: Any, *, as_json: bool, **page: Any) -> None:
        """Write the files, and print the answer. `page` holds the options of the report."""

        def writer(name: str) -> Writer:
            if name == SUMMARY:
                return lambda path: path.write_text(to_json(result.to_dict()) + "\n", "utf-8")
            if name == REPORT:
                return lambda path: result.report(path, **page)
            if name in _METHODS:
                return getattr(result, _METHODS[name])
            return table_writer(result.tables[name.removesuffix(".csv")])

        files = {path: writer(path.name) for path in in_folder(self.folder, *self.names)}
        for path in self.exported:
            files[path] = result.export
        write_all(files)
        show(result, as_json=as_json)
        if self.folder is not None:
            tell(f"Wrote {', '.join(self.names)} to {self.folder}")
        elif not (as_json or self.exported):
            tell(f"Add --out DIR to write {', '.join(self.names)}.")
