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
    if isinstance(source, pd.DataFrame):
        return nullcontext(from_frame(source))
    if str(source).startswith(PREFIX):
        return nullcontext(from_frame(load_example(str(source).removeprefix(PREFIX))))
    return open_file(Path(source), wanted, encoding, sheet)


def is_file(source: Source) -> bool:
    return not isinstance(source, pd.DataFrame) and not str(source).startswith(PREFIX)
