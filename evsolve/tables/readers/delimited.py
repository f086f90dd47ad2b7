"""Read CSV and TSV files in blocks of bounded size, keeping each row's line number."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple, TextIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from evsolve._util.messages import LINE
from evsolve.errors import InputError
from evsolve.tables.readers.cells import (
    HEAD_ROWS,
    Block,
    RawTable,
    column_names,
    find_header,
    holds,
    tidy,
    tidy_column,
    title_notes,
    without_empty_rows,
)

BLOCK_CHARACTERS = 1 << 22
_SEPARATORS = "\t;|,"  # the comma loses ties, because it also occurs in numbers and prose
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\s*')  # a first line that Excel understands
_ONE_NUMBER = re.compile(r"\s*[-+]?\d+(,\d+)?\s*")
_QUOTED_THEN_SPACE = re.compile(r'"[^"]*" [^\s,;|]')  # how R's write.table starts a row


class _Parsed(NamedTuple):
    """The rows of one block of text."""

    table: pa.Table
    line_numbers: pd.Index  # where each row starts
    n_lines: int  # how many lines of the file were used up


def read_delimited(file: TextIO, wanted: Sequence[str]) -> RawTable:
    """Find the separator and the header in the first lines, and leave the rest to be read on demand."""
    head = list(islice(file, HEAD_ROWS))
    declared = _DECLARED_SEPARATOR.fullmatch(head[0]) if head else None
    if declared:
        separator = declared[1]
        head[0] = "\n"  # an empty line keeps the line numbers right
    else:
        separator = _find_separator(head, wanted)

    rows, end_lines = _parse_head(head, separator)
    header_position = find_header(rows, wanted)
    header = rows[header_position]
    header_line = end_lines[header_position]
    data_rows = [row for row in rows[header_position + 1 :] if any(row)]
    if _has_row_names(header, data_rows):
        header = ["", *header]

    already_read = "".join(head[header_line:])
    blocks = _blocks(file, already_read, header_line + 1, separator, header)
    notes = title_notes(rows[:header_position], f"line {header_line}")
    return RawTable(column_names(header), blocks, notes, separator=separator)


def _parse_head(head: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the tidied rows in a file's first lines, and the number of the line on which each ends."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows = []
    end_lines = []
    try:
        for row in reader:
            rows.append([tidy(cell) for cell in row])
            end_lines.append(reader.line_num)
    except csv.Error as error:
        raise _bad_quotes(reader.line_num, error) from None
    return rows, end_lines


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Return whether each row starts with a name for which the header has no field, as R writes tables."""
    full_rows = [row for row in rows if len(row) >= len(header)]  # shorter lines have their own error
    if not all(len(row) == len(header) + 1 for row in full_rows):
        return False
    if not any(row[-1] for row in full_rows):
        return False  # the extra field is only a separator at the end of each line
    row_names = [row[0] for row in full_rows]
    return all(row_names) and len(set(row_names)) == len(row_names)


def _find_separator(head: list[str], wanted: Sequence[str]) -> str:
    """Return the separator that splits the longest run of lines into the same number of fields."""
    lines = [line for line in head if line.strip()]
    data_lines = lines[1:]
    has_one_name = bool(lines) and not any(separator in lines[0] for separator in _SEPARATORS)
    if has_one_name and all(_ONE_NUMBER.fullmatch(line) for line in data_lines):
        return "\t"  # a single column, in which a comma is part of a number

    # Spaces also occur inside cells, so they separate only after quotes or where nothing else will do.
    if data_lines and all(_QUOTED_THEN_SPACE.match(line) for line in data_lines):
        return " "
    best = max(_SEPARATORS, key=lambda separator: _longest_run(_split(lines, separator)))
    best_rows = _split(lines, best)
    if not any(holds(row, wanted) for row in best_rows):
        spaced_rows = _split(lines, " ")
        shows_names = any(holds(row, wanted) for row in spaced_rows)
        if shows_names and _longest_run(spaced_rows) > _longest_run(best_rows):
            return " "

    if has_one_name and _longest_run(best_rows) == 0 and any("," in line for line in lines):
        return ","  # a single column whose commas are all in quotes, as in a comma-separated file
    return best


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """Split lines into fields. Return no rows if they cannot be read with this separator."""
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _longest_run(rows: list[list[str]]) -> int:
    """Return the largest number of consecutive rows that have the same number of fields, two or more."""
    run_lengths = [len(list(run)) for width, run in groupby(rows, key=len) if width > 1]
    return max(run_lengths, default=0)


def _blocks(
    file: TextIO, already_read: str, first_line: int, separator: str, header: list[str]
) -> Iterator[Block]:
    """Yield the data rows in blocks. They start with the text `already_read`, at the line `first_line`."""
    text = already_read + _read_whole_lines(file)
    while text:
        if not text.endswith("\n"):
            text += "\n"
        parsed = _parse_regular(text, first_line, separator, len(header))
        if parsed is None:
            parsed = _parse_irregular(text, file, first_line, separator, header)
        columns = [tidy_column(column) for column in parsed.table.columns]
        yield without_empty_rows(columns, parsed.line_numbers)
        first_line += parsed.n_lines
        text = _read_whole_lines(file)


def _read_whole_lines(file: TextIO) -> str:
    """Read a block's worth of characters, and on to the end of the line."""
    return file.read(BLOCK_CHARACTERS) + file.readline()


def _parse_regular(text: str, first_line: int, separator: str, width: int) -> _Parsed | None:
    """Parse at Arrow's speed if every line is exactly one row of the right width, or else return None."""
    if '"' in text and ' "' in text and re.search(f'(?:^|{re.escape(separator)}) +"', text, re.MULTILINE):
        return None  # Arrow would keep the quotes that follow a space
    names = [str(position) for position in range(width)]
    data = text.encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    n_lines = text.count("\n")
    if table.num_rows != n_lines:
        return None
    last_cell = table.column(width - 1)[-1].as_py()
    if "\n" in last_cell:
        return None  # a quote was still open where the block ends
    return _Parsed(table, pd.RangeIndex(first_line, first_line + n_lines, name=LINE), n_lines)


def _parse_irregular(
    text: str, rest: Iterable[str], first_line: int, separator: str, header: list[str]
) -> _Parsed:
    """Parse row by row, reading on into the `rest` of the file to close a quote."""
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    space_after_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    trimmed = (space_after_quote.sub('"', line) for line in chain(lines, rest))
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)

    width = len(header)
    last_named = max(position for position, name in enumerate(header) if name)
    rows = []
    line_numbers = []
    while reader.line_num < len(lines):
        line_number = first_line + reader.line_num
        try:
            row = next(reader)
        except csv.Error as error:
            raise _bad_quotes(line_number, error) from None
        if len(row) != width:
            if not _has_text(row):
                continue
            # Only empty fields may be extra, and only those of unnamed columns may be absent.
            if len(row) <= last_named or _has_text(row[width:]):
                raise _wrong_width(line_number, len(row), width, separator)
            row = (row + [""] * width)[:width]
        rows.append(row)
        line_numbers.append(line_number)

    columns = {}
    for position in range(width):
        columns[str(position)] = pa.array([row[position] for row in rows], pa.string())
    return _Parsed(pa.table(columns), pd.Index(line_numbers, dtype="int64", name=LINE), reader.line_num)


def _has_text(fields: list[str]) -> bool:
    return any(tidy(field) for field in fields)


def _wrong_width(line: int, n_fields: int, width: int, separator: str) -> InputError:
    return InputError(
        f"Line {line} has {n_fields} field(s) but the header has {width}: remove it if it is "
        "a note under the table, or else give every row one field for each column and put "
        f"quotes around values that contain {separator!r}."
    )


def _bad_quotes(line: int, error: csv.Error) -> InputError:
    return InputError(
        f"Line {line} cannot be read ({error}): close its quotes, and double those inside text."
    )
