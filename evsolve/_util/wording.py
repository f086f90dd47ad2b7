"""Messages that name an argument in Python and the same setting's option on the command line.

A message carries both spellings, and the command line picks its own as it prints. Finished text is never
edited, so users' own words are safe.
"""

from typing import Any, Self

_OPTION_OF = {"id_column": "id", "n_problems": "problems", "random_state": "seed", "sample_weight": "weights"}


class Message(str):
    """Text for a Python user, which also holds its wording for the command line.

    An f-string would keep only the first, so build longer texts with `message` or `joined`.
    """

    command_line: str

    def __new__(cls, python: str, command_line: str) -> Self:
        text = super().__new__(cls, python)
        text.command_line = command_line
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (str(self), self.command_line)


def for_command_line(text: Any) -> str:
    """Return a message, an error's message or any other value as the command line words it."""
    if isinstance(text, BaseException) and len(text.args) == 1 and isinstance(text.args[0], Message):
        return text.args[0].command_line
    return text.command_line if isinstance(text, Message) else str(text)


def message(template: str, *parts: Any) -> Message:
    """Fill each {} of our own `template` with a part. Users' text goes in the parts, never the template."""
    python = template.format(*map(str, parts))
    command_line = template.format(*map(for_command_line, parts))
    return Message(python, command_line)


def joined(separator: str, parts: list[str]) -> Message:
    """Return `separator.join(parts)` in both spellings."""
    return Message(separator.join(parts), separator.join(map(for_command_line, parts)))


def option(name: str, value: Any = None) -> Message:
    """Return a Python argument as the reader would type it.

    option("tol")                  tol                 --tol
    option("classes", ...)         classes=            --classes
    option("solver", "auto")       solver='auto'       --solver auto
    option("drop_missing", True)   drop_missing=True   --drop-missing
    """
    flag = "--" + _OPTION_OF.get(name, name).replace("_", "-")
    if value is None:
        return Message(name, flag)
    if value is ...:
        return Message(f"{name}=", flag)
    if value is True:
        return Message(f"{name}=True", flag)
    return Message(f"{name}={value!r}", f"{flag} {value}")
