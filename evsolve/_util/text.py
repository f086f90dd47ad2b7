"""Keep users' text plain wherever it is written."""

import csv
from typing import Any


def printable(value: Any) -> str:
    """For a terminal or a plot: control characters are spelled out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def list_item(value: Any) -> str:
    """For a list with commas between its items: quoted as in CSV if it would not read back as one item."""
    text = str(value)
    if "," in text or text.startswith('"'):
        return '"' + text.replace('"', '""') + '"'
    return text


def split_list(listed: str) -> list[str]:
    """The items of a list in CSV quoting, less the spaces around them. Bad quoting raises `csv.Error`."""
    (items,) = csv.reader([listed.strip()], skipinitialspace=True, strict=True)
    return [item.strip() for item in items]
