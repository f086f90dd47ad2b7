"""Let one message name an argument in Python and the same setting's option on the command line.

A name is spelled as its message is built. Finished text is never edited, so users' own words are safe.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_OPTION_OF = {"id_column": "id", "n_problems": "problems", "random_state": "seed", "sample_weight": "weights"}
_command_line = False  # for the whole process, so that its threads speak alike


def on_command_line() -> bool:
    return _command_line


@contextmanager
def command_line(active: bool = True) -> Iterator[None]:
    """Messages built in this block name options. A worker process passes its parent's `on_command_line()`."""
    global _command_line
    before, _command_line = _command_line, active
    try:
        yield
    finally:
        _command_line = before


def option(name: str, value: Any = None) -> str:
    """A Python argument as the reader would type it.

    option("tol")                  tol                 --tol
    option("classes", ...)         classes=            --classes
    option("solver", "auto")       solver='auto'       --solver auto
    option("drop_missing", True)   drop_missing=True   --drop-missing
    """
    if not _command_line:
        return name if value is None else f"{name}={'' if value is ... else repr(value)}"
    flag = "--" + _OPTION_OF.get(name, name).replace("_", "-")
    return flag if value is None or value is ... or value is True else f"{flag} {value}"
