"""The command line. Modules here import numerical libraries inside their commands, so `--help` is instant."""

import sys

import typer

from evsolve import __version__
from evsolve.cli import compare, counts, fit, plot, predict, reproduce, study, summary, validate
from evsolve.cli.terminal import note
from evsolve.errors import EvsolveError, InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for _command in (
    predict.predict,
    fit.fit,
    summary.summary,
    validate.validate,
    compare.compare,
    study.study,
    counts.counts,
    plot.plot,
    reproduce.reproduce,
):
    app.command()(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evsolve {__version__}")
        raise typer.Exit


@app.callback()
def _evsolve(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Exact evidential logistic regression: what the data support, and what they cannot tell."""


def main() -> None:
    """Exit with 2 for a user's mistake and 3 for a problem that no solver could answer."""
    try:
        app()
    except (EvsolveError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError | OSError) else 3)
