"""Keep users' text plain wherever it is written."""

import csv
from typing import Any


def printable(value: Any) -> str:
    """Return a value as text for a terminal or a plot, with control characters spelled out."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return ascii(character).strip("'")


def csv_quoted(text: str) -> str:
    """Return text between double quotes, with its own double quotes doubled."""
    return '"' + text.replace('"', '""') + '"'


def list_item(value: Any) -> str:
    """Return an item of a comma-separated list, quoted as in CSV if it would not read back as one item."""
    text = str(value)
    if "," in text or text.startswith('"'):
        return csv_quoted(text)
    return text


def split_list(listed: str) -> list[str]:
    """Return the items of a list in CSV quoting, without outer spaces. Bad quoting raises `csv.Error`."""
    (items,) = csv.reader([listed.strip()], skipinitialspace=True, strict=True)
    return [item.strip() for item in items]
