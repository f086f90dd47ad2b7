"""Keep users' text plain wherever it is written."""

from typing import Any


def printable(value: Any) -> str:
    """For a terminal or a plot: control characters are spelled out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
