"""Keep users' text plain wherever it is written."""

import re
from typing import Any

_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # some spreadsheets split cells at semicolons and tabs


def printable(value: Any) -> str:
    """For a terminal or a plot: control characters are spelled out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spreadsheet_safe(value: Any) -> Any:
    """For a CSV cell: text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    try:
        float(value)
    except ValueError:
        return "'" + value
    return value


def csv_cell(value: Any) -> str:
    """A value as it stands in a CSV file, safe for a spreadsheet and quoted where it must be."""
    text = spreadsheet_safe(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
