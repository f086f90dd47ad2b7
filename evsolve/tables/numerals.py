"""Read numbers written as text, with one decimal mark for a whole file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.readers.cells import HEAD_ROWS, Cells, any_true

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING_SIGNS = " \u202f'’"  # these set off thousands, as does the mark that is not the decimal one
_CURRENCY = r"\p{Sc}"
_UNIT = f"[%{_CURRENCY}]"
_SPACES = "[ \u202f]*"
_INT64_LIMIT = 2**63


def _number_pattern(mark: str) -> str:
    """Return a regular expression for a number with this decimal mark, and perhaps a unit."""
    sign = "[-+−]?"
    thousands = f"[{_OTHER_MARK[mark]}{_GROUPING_SIGNS}][0-9]{{3}}"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({thousands})+)"
    digits = f"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)"
    exponent_or_unit = f"([eE][-+]?[0-9]+|{_SPACES}{_UNIT})?"
    currency_first = f"({sign}{_CURRENCY}{_SPACES}|{_CURRENCY}{_SPACES}{sign}){digits}"
    return f"^({sign}({digits}{exponent_or_unit}|(?i:inf|infinity))|{currency_first})$"


_NUMBER = {mark: _number_pattern(mark) for mark in _OTHER_MARK}


def are_numbers(values: Any) -> Any:
    """Mark the texts that are numbers under either decimal mark."""
    return pc.match_substring_regex(values, "|".join(_NUMBER.values()))


def mostly_numbers(values: Any) -> bool:
    """Return whether at least half of some texts are numbers."""
    return bool(pc.mean(are_numbers(values)).as_py() >= 0.5)


def looks_numeric(cells: Cells) -> bool:
    """Return whether at least half of the column's first values are numbers, or it has no values."""
    head = _first_values(cells)
    return len(head) == 0 or mostly_numbers(head)


def has_units(cells: Cells) -> bool:
    """Return whether the column's first values show a per cent or currency sign."""
    return any_true(pc.match_substring_regex(_first_values(cells), _UNIT))


def is_zero_padded(cells: Cells) -> bool:
    """Return whether the column holds codes such as 007, which are not quantities."""
    if not _all_digits(_first_values(cells)):
        return False
    values = cells.values
    padded = pc.and_(pc.starts_with(values, "0"), pc.greater(pc.binary_length(values), 1))
    return any_true(padded) and _all_digits(values)


@dataclass
class NumberReader:
    """Keeps the decimal mark and each column's unit once known, so that a file's blocks are read alike."""

    mark: str | None = None
    point_is_usual: bool = True  # whether 1.234 has a decimal point if nothing shows otherwise
    other_fix: str = ""  # what else can be done about a word among numbers
    units: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.mark not in (None, *_OTHER_MARK):
            raise InputError(message("{} must be '.' or ',', not {}.", option("decimal"), quote(self.mark)))

    def settle(self, columns: Sequence[Cells]) -> None:
        """Take the mark from the first value that can be read in only one way, such as 1,5 or 0.125.

        The mark stays unknown if no number has a point or a comma.
        """
        if self.mark is not None:
            return
        texts = [cells for cells in columns if cells.is_text]
        self.mark = _first_certain_mark([cells.values[:HEAD_ROWS] for cells in texts])
        if self.mark is not None:
            return

        with_marks = [cells for cells in texts if _contains(cells, ".") or _contains(cells, ",")]
        self.mark = _first_certain_mark([cells.values for cells in with_marks])
        if self.mark is not None:
            return

        # Every mark now stands before three digits, as in 1.234 or 1,234.
        for cells in with_marks:
            is_number = are_numbers(cells.values)
            self._refuse_unclear_mark(cells, is_number)
            if any_true(is_number):
                self.mark = "."

    def read(self, cells: Cells) -> pa.ChunkedArray:
        """Return the column as integers or floats, with null where a value is missing."""
        self.settle([cells])
        mark = self.mark or "."
        numbers = self._read_plain(cells, mark)
        if numbers is not None:
            return numbers

        self._refuse_strays(cells, mark)
        unit = self._unit(cells)
        decorations = f"[{_OTHER_MARK[mark]}{_GROUPING_SIGNS}{_CURRENCY}]"
        bare = pc.replace_substring_regex(cells.values, decorations, "")
        if unit == "%":
            bare = pc.replace_substring(bare, "%", "e-2")  # a division would round a second time
        return _cast(pc.replace_substring(bare, "−", "-"), mark)

    def _read_plain(self, cells: Cells, mark: str) -> pa.ChunkedArray | None:
        """Read a column of bare numbers at Arrow's speed. Return None if it holds anything else."""
        if self.units.get(cells.name):
            return None
        if mark == "," and _contains(cells, "."):  # Arrow would take these points for decimal marks
            return None
        try:
            numbers = _cast(cells.values, mark)
        except pa.ArrowInvalid:  # separators of thousands, a unit, or a stray word
            return None
        if not cells.is_empty:
            self.units[cells.name] = ""
        return numbers

    def _refuse_unclear_mark(self, cells: Cells, is_number: Any) -> None:
        """Refuse numbers such as 1,234, whose mark may set off decimals or thousands."""
        # Money hardly has three decimals: $1,500 is clear, while 1.500 € is not what it would seem.
        doubts = [f"^[^{_CURRENCY}]*[0-9],", f"[.].*{_CURRENCY}$"]
        if not self.point_is_usual:
            doubts.append("[.]")
        unclear = pc.and_(is_number, pc.match_substring_regex(cells.values, "|".join(doubts)))
        if any_true(unclear):
            template = (
                "The {}, where the mark may set off decimals or thousands: name the decimal mark with {}."
            )
            raise InputError(message(template, cells.name_first(unclear), option("decimal", ...)))

    def _refuse_strays(self, cells: Cells, mark: str) -> None:
        """Refuse the first cell that is not a number with this decimal mark."""
        stray = pc.invert(pc.match_substring_regex(cells.values, _NUMBER[mark]))
        if not any_true(stray):
            return
        first_stray = pc.index(stray, True).as_py()
        cell = cells.name_first(stray)
        if are_numbers(cells.values[first_stray]).as_py():
            template = (
                "The {}, but the file's decimal mark was taken to be {}: "
                "use one mark throughout, or name it with {}."
            )
            raise InputError(message(template, cell, quote(mark), option("decimal", ...)))
        fix = self.other_fix
        if first_stray == len(stray) - 1:
            fix = ", or remove the row if it is a note under the table"
        raise InputError(message("The {}, where a number is expected: correct the cell{}.", cell, fix))

    def _unit(self, cells: Cells) -> str:
        """Return the per cent or currency sign that every cell has, or "" if none has one.

        A mixture is refused: 45% beside 45, or $5 beside 5 €, has no one meaning.
        """
        if cells.is_empty:
            return ""
        signs = pc.replace_substring_regex(cells.values, f"[^%{_CURRENCY}]+", "")
        unit = self.units.setdefault(cells.name, signs.drop_null()[0].as_py())
        differs = pc.not_equal(signs, unit)
        if any_true(differs):
            first_unit = f"the unit {unit!r}" if unit else "no unit"
            raise InputError(
                f"The {cells.name_first(differs)}, but its first number has {first_unit}: "
                "write every cell in the same unit."
            )
        return unit


def _first_certain_mark(columns: Sequence[Any]) -> str | None:
    """Return the decimal mark of the first text that is a number under only one of the two marks."""
    for values in columns:
        fits_point = pc.match_substring_regex(values, _NUMBER["."])
        fits_comma = pc.match_substring_regex(values, _NUMBER[","])
        first = pc.index(pc.xor(fits_point, fits_comma), True).as_py()
        if first >= 0:
            return "." if fits_point[first].as_py() else ","
    return None


def _cast(values: Any, mark: str) -> pa.ChunkedArray:
    """Convert bare numbers from text: to integers if all are written as such, and otherwise to floats."""
    if mark == ",":
        values = pc.replace_substring(values, ",", ".")
    head = values[:HEAD_ROWS]
    head.cast(pa.float64())  # Arrow is slow to fail on a long column, so let it fail on a short one
    floats = values.cast(pa.float64())
    if _all_integers(head) and _all_integers(values) and pc.max(pc.abs(floats)).as_py() < _INT64_LIMIT:
        return values.cast(pa.int64())
    return floats


def _first_values(cells: Cells) -> pa.ChunkedArray:
    """Return some values from the top of the column, which settle most questions without a full pass."""
    head = cells.values[:HEAD_ROWS].drop_null()
    if len(head):
        return head
    return cells.values.drop_null()[:HEAD_ROWS]


def _contains(cells: Cells, text: str) -> bool:
    return any_true(pc.match_substring(cells.values, text))


def _all_integers(values: Any) -> bool:
    return _all_digits(pc.ascii_ltrim(values, "-"))


def _all_digits(values: Any) -> bool:
    """Return whether there are values, and all consist of digits alone."""
    return bool(pc.all(pc.ascii_is_decimal(values)).as_py())
