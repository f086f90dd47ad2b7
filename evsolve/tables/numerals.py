"""Read numbers written as text, with one decimal mark for a whole file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.messages import quote
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.readers.cells import HEAD_ROWS, Cells

_OTHER_MARK = {".": ",", ",": "."}
_GAPS = " \u202f'’"
_CURRENCY = r"\p{Sc}"
_UNIT = f"[%{_CURRENCY}]"
_GAP = "[ \u202f]*"


def _number_pattern(mark: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_GAPS}][0-9]{{3}})+)"
    sign, digits = "[-+−]?", f"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)"
    ending = f"([eE][-+]?[0-9]+|{_GAP}{_UNIT})?"
    money = f"({sign}{_CURRENCY}{_GAP}|{_CURRENCY}{_GAP}{sign}){digits}"
    return f"^({sign}({digits}{ending}|(?i:inf|infinity))|{money})$"


_NUMBER = {mark: _number_pattern(mark) for mark in _OTHER_MARK}


def are_numbers(values: Any) -> Any:
    """Mark the texts that are numbers under either decimal mark."""
    return pc.match_substring_regex(values, "|".join(_NUMBER.values()))


def looks_numeric(cells: Cells) -> bool:
    """Whether at least half of the column's first values are numbers."""
    head = _first_values(cells)
    return len(head) == 0 or pc.mean(are_numbers(head)).as_py() >= 0.5


def has_units(cells: Cells) -> bool:
    """Whether the column's first values show a per cent or currency sign."""
    return _any(pc.match_substring_regex(_first_values(cells), _UNIT))


def is_zero_padded(cells: Cells) -> bool:
    """Whether the column holds codes such as 007, which are not quantities."""
    if not _all_digits(_first_values(cells)):
        return False
    values = cells.values
    padded = pc.and_(pc.starts_with(values, "0"), pc.greater(pc.binary_length(values), 1))
    return _any(padded) and _all_digits(values)


@dataclass
class NumberReader:
    """Keeps the decimal mark and each column's unit once known, so that a file's blocks are read alike."""

    mark: str | None = None
    point_is_usual: bool = True
    other_fix: str = ""  # what else can be done about a word among numbers
    units: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.mark not in (None, *_OTHER_MARK):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {quote(self.mark)}.")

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
            # Money hardly has three decimals: $1,500 is clear, while 1.500 € is not what it would seem.
            doubt = f"^[^{_CURRENCY}]*[0-9],|[.].*{_CURRENCY}$" + ("" if self.point_is_usual else "|[.]")
            unclear = pc.and_(numbers, pc.match_substring_regex(cells.values, doubt))
            if _any(unclear):
                raise InputError(
                    f"The {cells.name_first(unclear)}, where the mark may set off decimals or thousands: "
                    f"name the decimal mark with {option('decimal', ...)}."
                )
            if _any(numbers):
                self.mark = "."

    def read(self, cells: Cells) -> pa.ChunkedArray:
        """The column as integers or floats, with null where a value is missing."""
        self.settle([cells])
        mark = self.mark or "."
        if not self.units.get(cells.name) and (
            mark == "." or not _any(pc.match_substring(cells.values, "."))
        ):
            try:
                numbers = _cast(cells.values, mark)
            except pa.ArrowInvalid:
                pass  # separators of thousands, a unit, or a stray word
            else:
                if numbers.null_count < len(numbers):
                    self.units[cells.name] = ""
                return numbers
        self._refuse_strays(cells, mark)
        per_cent = self._unit(cells) == "%"
        bare = pc.replace_substring_regex(cells.values, f"[{_OTHER_MARK[mark]}{_GAPS}{_CURRENCY}]", "")
        if per_cent:
            bare = pc.replace_substring(bare, "%", "e-2")  # a division would round a second time
        return _cast(pc.replace_substring(bare, "−", "-"), mark)

    def _refuse_strays(self, cells: Cells, mark: str) -> None:
        stray = pc.invert(pc.match_substring_regex(cells.values, _NUMBER[mark]))
        if not _any(stray):
            return
        if are_numbers(cells.values.filter(stray)[:1])[0].as_py():
            raise InputError(
                f"The {cells.name_first(stray)}, but the file's decimal mark was taken to be {mark!r}: "
                f"use one mark throughout, or name it with {option('decimal', ...)}."
            )
        is_last = pc.index(stray, True).as_py() == len(stray) - 1
        fix = ", or remove the row if it is a note under the table" if is_last else self.other_fix
        raise InputError(f"The {cells.name_first(stray)}, where a number is expected: correct the cell{fix}.")

    def _unit(self, cells: Cells) -> str:
        """The sign that every cell has, if any: 45% beside 45, or $5 beside 5 €, has no one meaning."""
        if cells.values.null_count == len(cells.values):
            return ""
        signs = pc.replace_substring_regex(cells.values, f"[^%{_CURRENCY}]+", "")
        unit = self.units.setdefault(cells.name, signs.drop_null()[0].as_py())
        if _any(other := pc.not_equal(signs, unit)):
            raise InputError(
                f"The {cells.name_first(other)}, but its first number has "
                f"{f'the unit {unit!r}' if unit else 'no unit'}: write every cell in the same unit."
            )
        return unit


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
    head = cells.values[:HEAD_ROWS].drop_null()
    return head if len(head) else cells.values.drop_null()[:HEAD_ROWS]


def _all_digits(values: Any) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(values)).as_py())


def _any(mask: Any) -> bool:
    return bool(pc.any(mask).as_py())
