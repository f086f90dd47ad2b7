"""The command line. Modules here import numerical libraries inside their commands, so `--help` is instant."""

import gc
import io
import os
import signal
import sys
from typing import Any

import typer

from evsolve._util.version import __version__
from evsolve._util.wording import for_command_line
from evsolve.cli.commands import (
    compare,
    counts,
    coverage,
    effects,
    export,
    fit,
    plot,
    predict,
    reproduce,
    study,
    summary,
    validate,
)
from evsolve.cli.help import CommandList, CommandWithHeadings
from evsolve.cli.output.terminal import note
from evsolve.errors import EvsolveError, InputError

# Click's UsageError, which typer does not export and newer releases keep in a private copy of click.
_UsageError: Any = typer.BadParameter.__base__

_STATUS_CLOSED_PIPE = 1
_STATUS_BAD_INPUT = 2
_STATUS_NOT_COMPUTED = 3
_STATUS_SIGNAL = 128  # plus the signal's number, as shells report it
_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000

_EXAMPLES = """
# Predict the rows of a table that comes with evsolve
evsolve predict example:wine --target cultivar --features alcohol,malic_acid
# Show the options and examples of a command
evsolve predict --help
"""
_COMMANDS = {
    "Analyse your data": [
        (predict.predict, predict.EXAMPLES),
        (fit.fit, fit.EXAMPLES),
        (summary.summary, summary.EXAMPLES),
        (effects.effects, effects.EXAMPLES),
        (plot.plot, plot.EXAMPLES),
        (counts.counts, counts.EXAMPLES),
    ],
    "Check the method": [
        (validate.validate, validate.EXAMPLES),
        (study.study, study.EXAMPLES),
        (coverage.coverage, coverage.EXAMPLES),
        (reproduce.reproduce, reproduce.EXAMPLES),
    ],
    "Test solvers": [
        (compare.compare, compare.EXAMPLES),
        (export.export, export.EXAMPLES),
    ],
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evsolve {__version__}")
        raise typer.Exit


def _evsolve(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Exact evidential logistic regression: what the data support, and what they cannot tell."""


def _build_app() -> typer.Typer:
    """Return the program with all its commands."""
    program = typer.Typer(
        cls=CommandList,
        callback=_evsolve,
        epilog=_EXAMPLES,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for heading, commands in _COMMANDS.items():
        for command, examples in commands:
            # A negative count looks like an option, and deserves a better message.
            settings = {"ignore_unknown_options": command is counts.counts}
            register = program.command(
                cls=CommandWithHeadings, rich_help_panel=heading, epilog=examples, context_settings=settings
            )
            register(command)
    return program


app = _build_app()


def main() -> None:
    """Run the program. It exits with 2 for a user's mistake, 3 for a failed computation, 130 after Ctrl-C."""
    # The libraries' objects all live on, and scanning them slows the start and the exit.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    signals = _record_signals()
    _set_output_encoding()
    try:
        status = run(sys.argv[1:])
    except BaseException:
        if not signals:  # compiled code can turn an interruption into any other exception
            raise
    gc.freeze()
    if signals:
        status = _STATUS_SIGNAL + signals[0]
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status. A deliberate error is printed as one line."""
    try:
        status = app(arguments or ["--help"], prog_name="evsolve", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again at exit
        return _STATUS_CLOSED_PIPE
    except _UsageError as error:
        note(f"Error: {error.format_message()}")
        return _STATUS_BAD_INPUT
    except (InputError, OSError) as error:
        note(f"Error: {for_command_line(error)}")
        return _STATUS_BAD_INPUT
    except EvsolveError as error:
        note(f"Error: {for_command_line(error)}")
        return _STATUS_NOT_COMPUTED
    except MemoryError:
        note("Error: There is not enough memory; use fewer training rows, features or workers.")
        return _STATUS_NOT_COMPUTED
    return status or 0


def _record_signals() -> list[int]:
    """Make Ctrl-C and SIGTERM raise KeyboardInterrupt, and return the list that will hold their numbers."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # also for SIGTERM, so that temporary files are removed

    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    return received


def _set_output_encoding() -> None:
    """Write UTF-8 to a file or a program, so that it is the same everywhere. A terminal keeps its own."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")
    else:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
