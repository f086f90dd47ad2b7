"""Read and check the masses that another program computed."""

import csv
import json
import os
import re
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import quote
from evsolve._util.text import list_item, split_list
from evsolve._util.wording import Message, message
from evsolve.belief import MassFunctions
from evsolve.belief.labels import Labels, as_labels, finite_floats, positions_among, set_name
from evsolve.belief.subsets import columns_in_order, members
from evsolve.errors import InputError
from evsolve.studies.validate.rounding import decimals_of, unrounded_bounds
from evsolve.tables.columns import as_numbers
from evsolve.tables.encoding import as_floats
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import NumberReader
from evsolve.tables.readers.cells import tidy
from evsolve.tables.readers.files import BINARY_FORMATS, open_text
from evsolve.tables.readers.sources import open_source
from evsolve.tables.rows import read_ids

_LOOSE_SUM = 0.01  # by which any row may miss 1, however many decimals it has
_ROUNDED_ZERO = 1e-6
_JSON_FORM = '{"classes": [...], "predictions": [{"mass": [...]}, ...]}'
_KEYS = ("id", "row")  # the columns that may name the rows
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SET_HEADING = re.compile(r"(?:mass[_ ]?)?\{(?P<classes>.*)\}", re.DOTALL | re.IGNORECASE)
_CLASS_HEADING = re.compile(
    r"(?P<kind>bel|pl)(?:ief|ausibility)?(?P<separator>[_ .(])(?P<label>.*)", re.DOTALL | re.IGNORECASE
)


def given_masses(against: Any, classes: Labels, labels: pd.Index, encoding: str | None = None) -> Floats:
    """Return (rows, 2**K) masses in the order of `classes`, for the rows that `labels` names.

    A table of each class's belief and plausibility gives those instead, as (rows, 2, K).
    """
    keys: list[list[str]] = []
    by_class = False
    if isinstance(against, str | os.PathLike):
        against = Path(against)
    if isinstance(against, MassFunctions):
        mass = _in_our_order(np.atleast_2d(against.mass), against.classes, classes)
    elif isinstance(against, Path) and against.suffix.lower() == ".json":
        mass, keys = _from_json(against, classes)
    elif isinstance(against, Path | pd.DataFrame):
        mass, keys = _from_table(against, classes, encoding)
        by_class = is_by_class(mass)
    else:
        mass = np.atleast_2d(finite_floats(against, "against"))

    if len(mass) != len(labels):
        raise InputError(
            message(
                "The given masses have {} rows, but there are {} rows to validate; "
                "give the rows that they were computed for as {}.",
                f"{len(mass):,}",
                f"{len(labels):,}",
                Message("X", "--at"),
            )
        )
    if by_class:
        _check_bounds(mass)
    else:
        mass = _checked_masses(mass, len(classes))
    return _matched_to_rows(mass, keys, labels)


def is_by_class(given: Floats) -> bool:
    """Tell whether `given_masses` returned each class's belief and plausibility, and not masses."""
    return given.ndim == 3


def _matched_to_rows(mass: Floats, keys: list[list[str]], labels: pd.Index) -> Floats:
    """Put the rows in our order if a column of `keys` names the same rows, perhaps sorted since."""
    ours = pd.Index([str(label) for label in labels])
    for theirs in map(pd.Index, keys):
        if ours.is_unique and set(theirs) == set(ours):
            return mass[theirs.get_indexer(ours)]
    return mass


def _check_bounds(bounds: Floats) -> None:
    belief = bounds[:, 0]
    plausibility = bounds[:, 1]
    sound = (
        (belief >= -_ROUNDED_ZERO)
        & (belief <= plausibility + _LOOSE_SUM)
        & (plausibility <= 1 + _ROUNDED_ZERO)
    )
    faulty_rows = np.flatnonzero(~sound.all(axis=1))
    if len(faulty_rows):
        raise InputError(
            f"Row {faulty_rows[0] + 1} of the given table needs 0 ≤ belief ≤ plausibility ≤ 1 for each class."
        )


def _checked_masses(mass: Floats, n_classes: int) -> Floats:
    """Refuse what is no mass function even allowing for rounding, and clear tiny impossible masses."""
    _check_width(mass, n_classes)
    totals = mass.sum(axis=1)
    lower, upper = unrounded_bounds(mass, decimals_of(mass))
    rounding_explains_sum = (lower.sum(axis=1) <= 1 + _ROUNDED_ZERO) & (
        upper.sum(axis=1) >= 1 - _ROUNDED_ZERO
    )
    faults = {
        "has a missing value": ~np.isfinite(totals),
        "has a negative mass": mass.min(axis=1) < -_ROUNDED_ZERO,
        "has mass on the empty set, which is the first column": mass[:, 0] > _ROUNDED_ZERO,
        "sums to {:.4g} and not to 1": (np.abs(totals - 1) > _LOOSE_SUM) & ~rounding_explains_sum,
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            row = is_faulty.argmax()
            raise InputError(f"Row {row + 1} of the given masses {fault.format(totals[row])}.")
    mass = np.maximum(mass, 0.0)
    mass[:, 0] = 0.0
    return mass


def _check_width(mass: Floats, n_classes: int) -> None:
    if mass.ndim != 2 or mass.shape[1] != 2**n_classes:
        raise InputError(
            f"With {n_classes} classes the given masses need {2**n_classes} columns, one for each set in "
            f"binary order and the empty set first, but they have {mass.shape[-1]}."
        )


def _in_our_order(mass: Floats, theirs: Any, classes: Labels) -> Floats:
    """Reorder masses from their classes to ours. Labels are compared as text, since files lose types."""
    given = [str(label) for label in theirs]
    ours = [str(label) for label in classes]
    if sorted(given) != sorted(ours):
        raise InputError(f"The given masses are on the classes {given}, but the model's are {ours}.")
    _check_width(mass, len(classes))
    positions = positions_among(as_labels(given), as_labels(ours))
    return mass[:, columns_in_order(positions)]


def _from_json(path: Path, classes: Labels) -> tuple[Floats, list[list[str]]]:
    """Return the masses in a JSON file of predictions, and the columns that may name its rows."""
    try:
        document = json.loads(path.read_bytes())
        rows = document["predictions"]
        theirs = list(document["classes"])
        mass = [row["mass"] for row in rows]
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path.name!r} must be JSON of the form {_JSON_FORM}.") from None
    keys = [[str(row.get(key)) for row in rows] for key in _KEYS]
    return _in_our_order(np.atleast_2d(finite_floats(mass, "Each mass")), theirs, classes), keys


def _from_table(
    source: Path | pd.DataFrame, classes: Labels, encoding: str | None
) -> tuple[Floats, list[list[str]]]:
    """Return the numbers in a table, and the columns that may name its rows."""
    if isinstance(source, Path):
        matrix = _bare_numbers(source, encoding)
        if matrix is not None:
            return matrix, []
    else:
        source = source.set_axis([_flat_heading(name) for name in source], axis=1)

    with open_source(source, [], encoding, None) as table:
        block = table.whole()
        names = table.names
        layout, positions = _value_columns(names, classes)
        columns = [Missing().blank(block.cells(position, names[position])) for position in positions]
        numbers = NumberReader(None, table.point_is_usual)
        numbers.settle(columns)
        values = [np.asarray(as_floats(as_numbers(cells, numbers))) for cells in columns]
        keys = [read_ids(block.cells(table.find(key), key)).tolist() for key in _KEYS if table.has(key)]

    n_rows = len(block.rows)
    if layout == "named sets":
        values.insert(0, np.zeros(n_rows))  # the empty set has no column
    found = np.array(values, dtype=float).reshape(len(values), n_rows).T
    if layout == "by class":
        return found.reshape(n_rows, 2, -1), keys
    return found, keys


def _flat_heading(name: Any) -> str:
    if isinstance(name, tuple):
        return "_".join(map(str, name))
    return str(name)


def _value_columns(names: list[str], classes: Labels) -> tuple[str, list[int]]:
    """Return the layout that the header shows, and the positions of the columns to read, in our order."""
    positions = _set_columns(names, classes)
    if positions:
        return "named sets", positions
    positions = _class_columns(names, classes)
    if positions:
        return "by class", positions
    ignored = (*_KEYS, "")
    return "binary order", [position for position, name in enumerate(names) if name.casefold() not in ignored]


def _bare_numbers(path: Path, encoding: str | None) -> Floats | None:
    """Return the matrix in a text file without a header, or None if the file is not one."""
    if not path.is_file() or path.suffix.lower() in BINARY_FORMATS:
        return None
    with open_text(path, encoding) as file:
        rows = filter(None, map(_fields, file))
        first = next(rows, [])
        all_numbers = all(re.fullmatch(_NUMBER, cell) for cell in first)
        is_pandas_header = first == [str(number) for number in range(len(first))]
        if is_pandas_header or not all_numbers:
            return None
        try:
            return np.loadtxt(map(" ".join, chain([first], rows)), ndmin=2)
        except ValueError:
            raise InputError(f"Each line of {path.name!r} must hold the same count of numbers.") from None


def _fields(line: str) -> list[str]:
    """Split a line of numbers. Beside semicolons or tabs, a comma is a decimal mark."""
    line = line.strip()
    if re.search("[;\t]", line):
        line = line.replace(",", ".")
    return re.findall(r'[^,;|"\s]+', line)


def _set_columns(names: list[str], classes: Labels) -> list[int]:
    """Return the column of each non-empty set, if the header names sets as `{a, b}` or `mass_{a, b}`."""
    column_of: dict[str | tuple[str, ...], int] = {}
    for column, name in enumerate(names):
        heading = _SET_HEADING.fullmatch(name)
        if heading:
            for spelling in _spellings(heading["classes"]):
                column_of[spelling] = column
    if not column_of:
        return []

    positions = []
    for held in members(len(classes))[1:]:
        quoted = tidy(", ".join(map(list_item, classes[held])))
        bare = tidy(", ".join(map(str, classes[held])))  # another program may leave a label's comma unquoted
        spellings = _spellings(quoted) + _spellings(bare)
        matches = [column_of[spelling] for spelling in spellings if spelling in column_of]
        if not matches:
            name = tidy(set_name(classes[held]))
            raise InputError(
                f"The given masses have no column for the set {name!r}; are the classes the same?"
            )
        position = matches[0]
        if position in positions:
            raise InputError(
                f"The column {quote(names[position])} could be either of two sets; "
                "put double quotes around a class that has a comma."
            )
        positions.append(position)
    return positions


def _class_columns(names: list[str], classes: Labels) -> list[int]:
    """Return the columns of all beliefs, then of all plausibilities, if the header names any.

    Headings such as `belief_a`, `plausibility_a`, `bel_a` and `Pl(a)` are understood.
    """
    column_of = {}
    for column, name in enumerate(names):
        heading = _CLASS_HEADING.fullmatch(name)
        if heading:
            label = heading["label"]
            if heading["separator"] == "(":
                label = label[:-1]  # the closing bracket
            column_of[heading["kind"].lower(), label] = column
    if not column_of:
        return []

    in_any_case = {(kind, label.casefold()): column for (kind, label), column in column_of.items()}
    labels = [tidy(str(label)) for label in classes]
    positions = []
    for kind, label in product(("bel", "pl"), labels):
        position = column_of.get((kind, label), in_any_case.get((kind, label.casefold())))
        if position is None:
            raise InputError(
                f"The given table needs the columns {quote('belief_' + label)} "
                f"and {quote('plausibility_' + label)}."
            )
        positions.append(position)
    return positions


def _spellings(listed: str) -> list[str | tuple[str, ...]]:
    """Return two keys for a list of classes: its exact text, and one that ignores letter case and order."""
    try:
        parts = split_list(listed)
    except csv.Error:
        parts = listed.split(",")  # the quote is part of a label
    return [listed, tuple(sorted(part.strip().casefold() for part in parts))]
