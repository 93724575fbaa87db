"""The commands of `clusterjury`. They import the library only when they run."""

from typing import Annotated

import typer

import clusterjury
from clusterjury.cli import fit, saved
from clusterjury.cli.output import tell
from clusterjury.runtime.errors import InputError

BAD_INPUT = 2

app = typer.Typer(
    help=clusterjury.__doc__,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(fit.cluster, fit.audit, fit.cocluster, fit.consensus, fit.survey),
    *(saved.predict, saved.report, saved.edit, saved.refit),
    *(saved.rules, saved.profile, saved.by_k, saved.compare, saved.annotate),
):
    app.command()(command)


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


def dispatch(words: list[str]) -> int:
    try:
        return app(words, prog_name="clusterjury", standalone_mode=False) or 0
    except InputError as error:
        tell(str(error))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "clusterjury"
        tell(f"{error.format_message()} See '{command} --help'.")
    except MemoryError:
        tell("Out of memory. Use fewer rows or columns, or a machine with more.")
    return BAD_INPUT
