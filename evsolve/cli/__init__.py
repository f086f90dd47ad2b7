"""The command line. Modules here import numerical libraries inside their commands, so `--help` is instant."""

import gc
import io
import os
import signal
import sys
from typing import Any

import typer

from evsolve import __version__
from evsolve._util.wording import command_line, for_command_line
from evsolve.cli.commands import (
    compare,
    counts,
    coverage,
    export,
    fit,
    plot,
    predict,
    reproduce,
    study,
    summary,
    validate,
)
from evsolve.cli.output.terminal import note
from evsolve.errors import EvsolveError, InputError

# Click's UsageError, which typer does not export and newer releases keep in a private copy of click.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for _command in (
    predict.predict,
    fit.fit,
    summary.summary,
    validate.validate,
    compare.compare,
    export.export,
    study.study,
    coverage.coverage,
    counts.counts,
    plot.plot,
    reproduce.reproduce,
):
    # A negative count looks like an option, and deserves a better message.
    app.command(context_settings={"ignore_unknown_options": _command is counts.counts})(_command)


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
    """Exit with 2 for a user's mistake, 3 for what could not be computed and 130 after Ctrl-C."""
    gc.set_threshold(500_000)  # the libraries' objects all live on, and scanning them slows the start
    interrupts: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt  # also for SIGTERM, so that temporary files are removed

    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal has its own encoding, but what goes to a file or a program is the same everywhere.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
    except BaseException:
        if not interrupts:  # compiled code can turn an interruption into any other exception
            raise
    gc.freeze()
    sys.exit(128 + interrupts[0] if interrupts else status)


def run(arguments: list[str]) -> int:
    try:
        with command_line():
            status = app(arguments or ["--help"], prog_name="evsolve", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again at exit
        return 1
    except _UsageError as error:
        note(f"Error: {error.format_message()}")
        return 2
    except (EvsolveError, OSError) as error:
        note(f"Error: {for_command_line(error)}")
        return 2 if isinstance(error, InputError | OSError) else 3
    except MemoryError:
        note("Error: There is not enough memory; use fewer training rows, features or workers.")
        return 3
    return status or 0
