"""The `clusterjury` command. Commands import the library only when they run."""

import sys
from typing import Annotated

import typer

import clusterjury
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.progress import notice

app = typer.Typer(
    help=clusterjury.__doc__,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"clusterjury {clusterjury.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="clusterjury")
    except InputError as error:
        notice(str(error))
        sys.exit(2)
