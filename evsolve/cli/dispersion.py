"""The option `--dispersion`, which the commands that give intervals share."""

from contextlib import suppress
from typing import Annotated

from evsolve.cli.help import Heading

Dispersion = Annotated[
    str | None,
    Heading.INTERVALS.option(
        "NUMBER|auto", "Multiply variances by this, or for grouped data by their own scatter. Default: 1."
    ),
]


def dispersion_of(text: str | None) -> float | str:
    """Return the option's value as Python's `dispersion=` takes it."""
    if text is None:
        return 1.0
    with suppress(ValueError):
        return float(text)
    return text
