"""What commands show a person. Users' text is shown as text: never as markup or control codes."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from evsolve._util.table_writer import aligned
from evsolve._util.text import printable
from evsolve._util.wording import for_command_line

if TYPE_CHECKING:
    from rich.progress import Progress

_FILE_WIDTH = 160


def note(message: str) -> None:
    print(printable(for_command_line(message)), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def text_width(stream: TextIO) -> int:
    """The columns that a table may fill."""
    return shutil.get_terminal_size().columns if stream.isatty() or "COLUMNS" in os.environ else _FILE_WIDTH


def print_json(document: Any) -> None:
    """Strict JSON: callers turn NaN and infinities into null or text first."""
    print(json.dumps(document, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    print(aligned([header, *rows], left))


@contextmanager
def progress_bar(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on standard error, drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.progress import MofNCompleteColumn, Progress

    with _display(*Progress.get_default_columns(), MofNCompleteColumn()) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda count: bar.advance(task, count)


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """A spinner and a clock on a terminal, for a job whose length is not known beforehand."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    with _display(SpinnerColumn("line"), description, TimeElapsedColumn()) as display:
        display.add_task(description, total=None)
        yield


def _display(*columns: Any) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def share_done(description: str) -> Iterator[Callable[[int, int], None]]:
    """A bar in per cent, for a job that reports how much is done and of what total."""
    with progress_bar(description, 100) as advance:
        shown = 0

        def report(done: int, total: int) -> None:
            nonlocal shown
            advance(100 * done // total - shown)
            shown = 100 * done // total

        yield report
