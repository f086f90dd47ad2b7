"""Read numbers written as text, with one decimal mark for a whole file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evsolve.errors import InputError
from evsolve.tables.cells import HEAD_ROWS, Cells
from evsolve.tables.kinds import AS_CATEGORY
from evsolve.tables.messages import quote

# These mean "missing" among numbers only: among words, NA may be a class or North America.
MISSING_WORDS = ("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>", "?", ".")
_OTHER_MARK = {".": ",", ",": "."}
_GAPS = " \u202f'’"


def _number_pattern(mark: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_GAPS}][0-9]{{3}})+)"
    return f"^[-+−]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_NUMBER = {mark: _number_pattern(mark) for mark in _OTHER_MARK}


def without_missing_words(cells: Cells) -> Cells:
    """The column with null in place of NA and its kin."""
    missing = pc.is_in(cells.values, pa.array(MISSING_WORDS))
    return replace(cells, values=pc.if_else(missing, None, cells.values)) if _any(missing) else cells


def are_numbers(values: Any) -> Any:
    """Mark the texts that are numbers under either decimal mark."""
    return pc.match_substring_regex(values, "|".join(_NUMBER.values()))


def looks_numeric(cells: Cells) -> bool:
    """Whether at least half of the column's first values are numbers."""
    head = _first_values(cells)
    return len(head) == 0 or pc.mean(are_numbers(head)).as_py() >= 0.5


def is_zero_padded(cells: Cells) -> bool:
    """Whether the column holds codes such as 007, which are not quantities."""
    if not _all_digits(_first_values(cells)):
        return False
    values = without_missing_words(cells).values
    padded = pc.and_(pc.starts_with(values, "0"), pc.greater(pc.binary_length(values), 1))
    return _any(padded) and _all_digits(values)


@dataclass
class NumberReader:
    """Keeps the decimal mark once it is known, so that all blocks of a file are read alike."""

    mark: str | None = None
    point_is_usual: bool = True

    def __post_init__(self) -> None:
        if self.mark not in (None, *_OTHER_MARK):
            raise InputError(f"--decimal must be '.' or ',', not {quote(self.mark)}.")

    def settle(self, columns: Sequence[Cells]) -> None:
        """Take the mark from the first value that can be read in only one way, such as 1,5 or 0.125."""
        if self.mark is not None:
            return
        texts = [cells for cells in columns if cells.is_text]
        self.mark = _evidence([cells.values[:HEAD_ROWS] for cells in texts])
        if self.mark is not None:
            return
        marked = [cells for cells in texts if any(_any(pc.match_substring(cells.values, m)) for m in ".,")]
        self.mark = _evidence([cells.values for cells in marked])
        if self.mark is not None:
            return
        for cells in marked:
            numbers = are_numbers(cells.values)
            unclear = pc.and_(
                numbers, pc.match_substring_regex(cells.values, "," if self.point_is_usual else "[.,]")
            )
            if _any(unclear):
                raise InputError(
                    f"The {cells.name_first(unclear)}, where the mark may set off decimals or thousands: "
                    "name the decimal mark with --decimal."
                )
            if _any(numbers):
                self.mark = "."

    def read(self, cells: Cells) -> pa.ChunkedArray:
        """The column as integers or floats, with null where a value is missing."""
        self.settle([cells])
        mark, cells = self.mark or ".", without_missing_words(cells)
        if mark == "." or not _any(pc.match_substring(cells.values, ".")):
            try:
                return _cast(cells.values, mark)
            except pa.ArrowInvalid:
                pass  # separators of thousands, or a stray word
        stray = pc.invert(pc.match_substring_regex(cells.values, _NUMBER[mark]))
        if _any(stray):
            if are_numbers(cells.values.filter(stray)[:1])[0].as_py():
                raise InputError(
                    f"The {cells.name_first(stray)}, but the file's decimal mark was taken to be {mark!r}: "
                    f"use one mark throughout, name it with --decimal, or {AS_CATEGORY}."
                )
            raise InputError(
                f"The {cells.name_first(stray)}, where a number is expected: "
                f"correct the cell or, if the column holds categories, {AS_CATEGORY}."
            )
        bare = pc.replace_substring_regex(cells.values, f"[{_OTHER_MARK[mark]}{_GAPS}]", "")
        return _cast(pc.replace_substring(bare, "−", "-"), mark)


def _evidence(columns: Sequence[Any]) -> str | None:
    for values in columns:
        point, comma = (pc.match_substring_regex(values, _NUMBER[mark]) for mark in ".,")
        if (at := pc.index(pc.xor(point, comma), True).as_py()) >= 0:
            return "." if point[at].as_py() else ","
    return None


def _cast(values: Any, mark: str) -> pa.ChunkedArray:
    if mark == ",":
        values = pc.replace_substring(values, ",", ".")
    values[:HEAD_ROWS].cast(pa.float64())  # Arrow is slow to fail on a long column
    floats = values.cast(pa.float64())
    if all(_all_digits(pc.ascii_ltrim(part, "-")) for part in (values[:HEAD_ROWS], values)):
        return values.cast(pa.int64()) if pc.max(pc.abs(floats)).as_py() < 2**63 else floats
    return floats


def _first_values(cells: Cells) -> pa.ChunkedArray:
    """Some values from the top of the column, which settle most questions without a full pass."""
    head = without_missing_words(replace(cells, values=cells.values[:HEAD_ROWS])).values.drop_null()
    return head if len(head) else without_missing_words(cells).values.drop_null()[:HEAD_ROWS]


def _all_digits(values: Any) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(values)).as_py())


def _any(mask: Any) -> bool:
    return bool(pc.any(mask).as_py())
