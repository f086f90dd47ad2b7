"""Read CSV and TSV files in blocks of bounded size, keeping each row's line number."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import TextIO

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


def read_delimited(file: TextIO, wanted: Sequence[str]) -> RawTable:
    """Find the separator and the header in the first lines, and leave the rest to be read on demand."""
    head = list(islice(file, HEAD_ROWS))
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        separator, head[0] = declared[1], "\n"
    else:
        separator = _find_separator(head, wanted)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    try:
        parsed = [([tidy(cell) for cell in row], reader.line_num) for row in reader]
    except csv.Error as error:
        raise _bad_quotes(reader.line_num, error) from None
    rows = [row for row, _ in parsed]
    at = find_header(rows, wanted)
    header, last_line = parsed[at]
    if _has_row_names(header, [row for row in rows[at + 1 :] if any(row)]):
        header = ["", *header]
    return RawTable(
        column_names(header),
        _blocks(file, "".join(head[last_line:]), last_line + 1, separator, header),
        title_notes(rows[:at], f"line {last_line}"),
        separator=separator,
    )


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table starts each row with a name of its own, for which the header has no field."""
    spanning = [row for row in rows if len(row) >= len(header)]  # shorter lines have their own error
    return (
        all(len(row) == len(header) + 1 and row[0] for row in spanning)
        and any(row[-1] for row in spanning)
        and len({row[0] for row in spanning}) == len(spanning)
    )


def _find_separator(head: list[str], wanted: Sequence[str]) -> str:
    """The separator that splits the longest run of lines into the same number of fields."""
    lines = [line for line in head if line.strip()]

    def split(separator: str) -> list[list[str]]:
        try:
            return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []

    def longest_run(separator: str) -> int:
        widths = map(len, split(separator))
        return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)

    def shows_names(separator: str) -> bool:
        return any(holds(row, wanted) for row in split(separator))

    one_name = bool(lines) and not any(separator in lines[0] for separator in _SEPARATORS)
    if one_name and all(re.fullmatch(r"\s*[-+]?\d+(,\d+)?\s*", line) for line in lines[1:]):
        return "\t"  # a single column, in which a comma is part of a number
    best = max(_SEPARATORS, key=longest_run)
    # Spaces also occur inside cells, so they separate only after quotes or where nothing else will do.
    if lines[1:] and all(re.match(r'"[^"]*" [^\s,;|]', line) for line in lines[1:]):
        return " "
    if not shows_names(best) and shows_names(" ") and longest_run(" ") > longest_run(best):
        return " "
    quotes_commas = one_name and not longest_run(best) and any("," in line for line in lines)
    return "," if quotes_commas else best


def _blocks(file: TextIO, start: str, line: int, separator: str, header: list[str]) -> Iterator[Block]:
    while text := start + file.read(BLOCK_CHARACTERS) + file.readline():
        start, text = "", text if text.endswith("\n") else text + "\n"
        count = text.count("\n")
        table = _parse_regular(text, count, separator, len(header))
        if table is None:
            table, rows, count = _parse_irregular(text, file, line, separator, header)
        else:
            rows = pd.RangeIndex(line, line + count, name=LINE)
        yield without_empty_rows([tidy_column(column) for column in table.columns], rows)
        line += count


def _parse_regular(text: str, n_lines: int, separator: str, width: int) -> pa.Table | None:
    """Parse at Arrow's speed, if every line is exactly one row of the right width."""
    if '"' in text and ' "' in text and re.search(f'(?:^|{re.escape(separator)}) +"', text, re.MULTILINE):
        return None  # Arrow would keep the quotes that follow a space
    names, data = [str(at) for at in range(width)], text.encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # A line end in the very last cell means that a quote was still open where the block ends.
    return table if table.num_rows == n_lines and "\n" not in table.column(width - 1)[-1].as_py() else None


def _parse_irregular(
    text: str, rest: Iterable[str], first_line: int, separator: str, header: list[str]
) -> tuple[pa.Table, pd.Index, int]:
    """Parse row by row, reading on into `rest` to close a quote; also return the count of lines read."""
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    space_after_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    trimmed = (space_after_quote.sub('"', line) for line in chain(lines, rest))
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    width, n_named = len(header), max(at for at, name in enumerate(header) if name) + 1
    rows, numbers = [], []
    while reader.line_num < len(lines):
        number = first_line + reader.line_num
        try:
            row = next(reader)
        except csv.Error as error:
            raise _bad_quotes(number, error) from None
        if len(row) != width:
            if not any(map(tidy, row)):
                continue
            if len(row) < n_named or any(map(tidy, row[width:])):
                raise InputError(
                    f"Line {number} has {len(row)} field(s) but the header has {width}: remove it if it is "
                    "a note under the table, or else give every row one field for each column and put "
                    f"quotes around values that contain {separator!r}."
                )
            row = (row + [""] * width)[:width]
        rows.append(row)
        numbers.append(number)
    table = pa.table({str(at): pa.array([row[at] for row in rows], pa.string()) for at in range(width)})
    return table, pd.Index(numbers, dtype="int64", name=LINE), reader.line_num


def _bad_quotes(line: int, error: csv.Error) -> InputError:
    return InputError(
        f"Line {line} cannot be read ({error}): close its quotes, and double those inside text."
    )
