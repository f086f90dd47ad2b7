"""What commands show a person. Users' text is shown as text: never as markup or control codes."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import TYPE_CHECKING, Any, TextIO

from evsolve._util.table_writer import aligned
from evsolve._util.text import printable
from evsolve._util.wording import for_command_line

if TYPE_CHECKING:
    import pandas as pd
    from rich.progress import Progress

_FILE_WIDTH = 160
_PARAGRAPH_WIDTH = 100


def note(text: str) -> None:
    """Print one line on standard error."""
    print(_shown(text), file=sys.stderr)


def notes(lines: Iterable[str]) -> None:
    """Print each line on standard error."""
    for line in lines:
        note(line)


def print_line(text: str) -> None:
    """Print one line of a result."""
    print(_shown(text))


def print_paragraph(text: str) -> None:
    """Print a long text of a result, wrapped into lines."""
    print(fill(_shown(text), _PARAGRAPH_WIDTH))


def print_json(document: Any) -> None:
    """Print strict JSON. Callers turn NaN and infinities into null or text first."""
    print(json.dumps(document, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """Print aligned columns, of which the first `left` are flush left."""
    print(aligned([header, *rows], left))


def print_frame(frame: "pd.DataFrame", left: int = 1) -> None:
    """Print the columns of a DataFrame, without its index. The first `left` are flush left."""
    print_table(list(frame.columns), frame.to_numpy().tolist(), left)


def _shown(text: str) -> str:
    """Return a message in the command line's wording, with control characters spelled out."""
    return printable(for_command_line(text))


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 row" or "1,200 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def text_width(stream: TextIO) -> int:
    """Return the number of columns that a table may fill."""
    if stream.isatty() or "COLUMNS" in os.environ:
        return shutil.get_terminal_size().columns
    return _FILE_WIDTH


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
    """Show a spinner and a clock on a terminal, for a job whose length is not known beforehand."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    with _display(SpinnerColumn("line"), description, TimeElapsedColumn()) as display:
        display.add_task(description, total=None)
        yield


def _display(*columns: Any) -> "Progress":
    """Return a live display on standard error, which is erased when it ends."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def share_done(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes how much is done and the total, and shows the share on a bar."""
    with progress_bar(description, 100) as advance:
        shown = 0

        def report(done: int, total: int) -> None:
            nonlocal shown
            percent = 100 * done // total
            advance(percent - shown)
            shown = percent

        yield report
