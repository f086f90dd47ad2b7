"""Read the text that the user typed as the value of an option."""

import csv

from evsolve._util.text import split_list
from evsolve.errors import InputError


def names(listed: str) -> list[str]:
    """Split a comma-separated option, in which a name with a comma is quoted as in CSV."""
    try:
        return [name for name in split_list(listed) if name]
    except csv.Error:
        raise InputError(
            f"The list {listed!r} cannot be read; put double quotes around a whole name that has a comma, "
            'as in No,"Yes, a bit", and write a quote inside it twice.'
        ) from None


def optional_names(listed: str | None) -> list[str] | None:
    """Split a comma-separated option, or return None if the option was not given."""
    if listed is None:
        return None
    return names(listed)


def whole_number(text: str) -> int | str:
    """Return the whole number in `text`. Other text, such as "all", is left for the library to judge."""
    try:
        return int(text)
    except ValueError:
        return text


def whole_numbers(listed: str) -> list[int | str]:
    """Read a comma-separated list of whole numbers."""
    return [whole_number(text) for text in names(listed)]


def assignments(given: list[str] | None, columns: list[str], flag: str) -> dict[str, str]:
    """Read the uses of a COLUMN=VALUE option. Either side may itself hold an equals sign."""
    from evsolve.tables.readers.cells import column_meant

    values = {}
    for text in given or []:
        matching = [column for column in columns if text.startswith(f"{column}=")]
        typed = max(matching, key=len, default=text.split("=")[0])
        name = column_meant(typed, columns)
        if typed == text or name in values:
            raise InputError(f"{flag} takes COLUMN=VALUE, once for each column, not {text!r}.")
        values[name] = text.removeprefix(f"{typed}=")
    return values


def asked_runs(at_least: list[str] | None, at_most: list[str] | None) -> list[tuple[str, str]]:
    """Return the side ("at least" or "at most") and the class of each use of those two options."""
    upwards = [("at least", name) for name in at_least or ()]
    downwards = [("at most", name) for name in at_most or ()]
    return upwards + downwards
