"""Open whatever a command accepts as a table: a file, a built-in example or a DataFrame."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from evsolve.tables.readers.cells import RawTable
from evsolve.tables.readers.examples import PREFIX, load_example
from evsolve.tables.readers.files import from_frame, open_file

Source: TypeAlias = str | Path | pd.DataFrame


def open_source(
    source: Source, wanted: Sequence[str], encoding: str | None, sheet: str | None
) -> AbstractContextManager[RawTable]:
    """Open a table. The `wanted` column names help to find a file's header and sheet."""
    if isinstance(source, pd.DataFrame):
        return nullcontext(from_frame(source))
    if str(source).startswith(PREFIX):
        example = load_example(str(source).removeprefix(PREFIX))
        return nullcontext(from_frame(example))
    return open_file(Path(source), wanted, encoding, sheet)


def is_file(source: Source) -> bool:
    """Return whether the source is a path, rather than an example or a DataFrame."""
    return not isinstance(source, pd.DataFrame) and not str(source).startswith(PREFIX)
