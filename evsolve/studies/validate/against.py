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
from evsolve._util.wording import on_command_line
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
_KEYS = ("id", "row")
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def given_masses(against: Any, classes: Labels, labels: pd.Index, encoding: str | None = None) -> Floats:
    """(rows, 2**K) masses in the model's order of classes, for the rows that `labels` names.

    A table of each class's belief and plausibility gives those instead, as (rows, 2, K).
    """
    keys: list[list[str]] = []
    if isinstance(against, MassFunctions):
        mass = _in_our_order(np.atleast_2d(against.mass), against.classes, classes)
    elif isinstance(against, str | os.PathLike) and Path(against).suffix.lower() == ".json":
        mass, keys = _from_json(Path(against), classes)
    elif isinstance(against, str | os.PathLike | pd.DataFrame):
        mass, keys = _from_table(
            against if isinstance(against, pd.DataFrame) else Path(against), classes, encoding
        )
    else:
        mass = np.atleast_2d(finite_floats(against, "against"))
    if len(mass) != len(labels):
        raise InputError(
            f"The given masses have {len(mass):,} rows, but there are {len(labels):,} rows to validate; "
            f"give the rows that they were computed for as {'--at' if on_command_line() else 'X'}."
        )
    by_class = mass.ndim == 3 and isinstance(against, str | os.PathLike | pd.DataFrame)
    mass = _checked_bounds(mass) if by_class else _checked(mass, len(classes))
    ours = pd.Index(list(map(str, labels)))
    for theirs in map(pd.Index, keys):
        if ours.is_unique and set(theirs) == set(ours):  # the same rows, perhaps sorted since
            return mass[theirs.get_indexer(ours)]
    return mass


def _checked_bounds(bounds: Floats) -> Floats:
    sound = (
        (bounds[:, 0] >= -_ROUNDED_ZERO)
        & (bounds[:, 0] <= bounds[:, 1] + _LOOSE_SUM)
        & (bounds[:, 1] <= 1 + _ROUNDED_ZERO)
    )
    for row in np.flatnonzero(~sound.all(axis=1)):
        raise InputError(
            f"Row {row + 1} of the given table needs 0 ≤ belief ≤ plausibility ≤ 1 for each class."
        )
    return bounds


def _checked(mass: Floats, n_classes: int) -> Floats:
    _check_width(mass, n_classes)
    totals = mass.sum(axis=1)
    least, most = (bound.sum(axis=1) for bound in unrounded_bounds(mass, decimals_of(mass)))
    rounded = (least <= 1 + _ROUNDED_ZERO) & (most >= 1 - _ROUNDED_ZERO)
    faults = {
        "has a missing value": ~np.isfinite(totals),
        "has a negative mass": mass.min(axis=1) < -_ROUNDED_ZERO,
        "has mass on the empty set, which is the first column": mass[:, 0] > _ROUNDED_ZERO,
        "sums to {:.4g} and not to 1": (np.abs(totals - 1) > _LOOSE_SUM) & ~rounded,
    }
    for fault, rows in faults.items():
        for row in np.flatnonzero(rows):
            raise InputError(f"Row {row + 1} of the given masses {fault.format(totals[row])}.")
    mass = np.maximum(mass, 0.0)
    mass[:, 0] = 0.0
    return mass


def _check_width(mass: Floats, n_classes: int) -> None:
    if mass.ndim != 2 or mass.shape[1] != 1 << n_classes:
        raise InputError(
            f"With {n_classes} classes the given masses need {1 << n_classes} columns, one for each set in "
            f"binary order and the empty set first, but they have {mass.shape[-1]}."
        )


def _in_our_order(mass: Floats, theirs: Any, classes: Labels) -> Floats:
    """Labels are compared as text, because a file need not keep their type."""
    given, ours = [str(label) for label in theirs], [str(label) for label in classes]
    if sorted(given) != sorted(ours):
        raise InputError(f"The given masses are on the classes {given}, but the model's are {ours}.")
    _check_width(mass, len(classes))
    return mass[:, columns_in_order(positions_among(as_labels(given), as_labels(ours)))]


def _from_json(path: Path, classes: Labels) -> tuple[Floats, list[list[str]]]:
    try:
        document = json.loads(path.read_bytes())
        rows, theirs = document["predictions"], list(document["classes"])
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
    if isinstance(source, Path) and (bare := _bare_numbers(source, encoding)) is not None:
        return bare, []
    if isinstance(source, pd.DataFrame):
        source = source.set_axis(
            ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in source], axis=1
        )
    with open_source(source, [], encoding, None) as table:
        block, names, numbers = table.whole(), table.names, NumberReader(None, table.point_is_usual)
        named = _set_columns(names, classes)
        by_class = [] if named else _class_columns(names, classes)
        plain = by_class or [at for at, name in enumerate(names) if name.casefold() not in (*_KEYS, "")]
        columns = [Missing().blank(block.cells(at, names[at])) for at in (named or plain)]
        numbers.settle(columns)
        values = [np.zeros(len(block.rows))] * bool(named)
        values += [np.asarray(as_floats(as_numbers(cells, numbers))) for cells in columns]
        keys = [read_ids(block.cells(table.find(key), key)).tolist() for key in _KEYS if table.has(key)]
    found = np.array(values, dtype=float).reshape(len(values), len(block.rows)).T
    return found.reshape(len(found), 2, -1) if by_class else found, keys


def _bare_numbers(path: Path, encoding: str | None) -> Floats | None:
    """The matrix in a file that starts with numbers, other than pandas' heading 0, 1, 2, ..."""
    if not path.is_file() or path.suffix.lower() in BINARY_FORMATS:
        return None
    with open_text(path, encoding) as file:
        rows = filter(None, map(_fields, file))
        first = next(rows, [])
        if not all(re.fullmatch(_NUMBER, cell) for cell in first) or first == list(
            map(str, range(len(first)))
        ):
            return None
        try:
            return np.loadtxt(map(" ".join, chain([first], rows)), ndmin=2)
        except ValueError:
            raise InputError(f"Each line of {path.name!r} must hold the same count of numbers.") from None


def _fields(line: str) -> list[str]:
    """Beside semicolons or tabs, a comma is a decimal mark."""
    line = line.strip()
    return re.findall(r'[^,;|"\s]+', line.replace(",", ".") if re.search("[;\t]", line) else line)


def _set_columns(names: list[str], classes: Labels) -> list[int]:
    """Where the header names sets, as `{a, b}` or `mass_{a, b}`: the column of each non-empty set."""
    found: dict[str | tuple[str, ...], int] = {}
    for at, name in enumerate(names):
        if inside := re.fullmatch(r"(?:mass[_ ]?)?\{(.*)\}", name, re.DOTALL | re.IGNORECASE):
            found[f"{{{inside[1]}}}"] = found[_parts(inside[1])] = at
    positions = []
    for held in members(len(classes))[1:] if found else ():
        name = tidy(set_name(classes[held]))
        quoted = tidy(", ".join(map(list_item, classes[held])))
        bare = tidy(", ".join(map(str, classes[held])))  # another program may leave a label's comma unquoted
        spellings = [f"{{{quoted}}}", _parts(quoted), f"{{{bare}}}", _parts(bare)]
        position = next((found[each] for each in spellings if each in found), None)
        if position is None:
            raise InputError(
                f"The given masses have no column for the set {name!r}; are the classes the same?"
            )
        if position in positions:
            raise InputError(
                f"The column {quote(names[position])} could be either of two sets; "
                "put double quotes around a class that has a comma."
            )
        positions.append(position)
    return positions


def _class_columns(names: list[str], classes: Labels) -> list[int]:
    """Where the header has `belief_a` and `plausibility_a`, or `bel_a` and `pl_a`: all beliefs first."""
    pattern = re.compile(r"(bel|pl)(?:ief|ausibility)?[_ .(](.*)", re.DOTALL | re.IGNORECASE)
    matches = [
        (found[1].lower(), found[2], found[0][-len(found[2]) - 1] == "(", at)
        for at, name in enumerate(names)
        if (found := pattern.fullmatch(name))
    ]
    exact = {(kind, label[: len(label) - bracket]): at for kind, label, bracket, at in matches}
    loose, positions = {(kind, label.casefold()): at for (kind, label), at in exact.items()}, []
    for kind, label in product(("bel", "pl"), map(tidy, map(str, classes))) if exact else ():
        if (at := exact.get((kind, label), loose.get((kind, label.casefold())))) is None:
            raise InputError(
                f"The given table needs the columns {quote('belief_' + label)} "
                f"and {quote('plausibility_' + label)}."
            )
        positions.append(at)
    return positions


def _parts(listed: str) -> tuple[str, ...]:
    """A set's name whatever its letter case and the order of its classes."""
    try:
        parts = split_list(listed)
    except csv.Error:
        parts = listed.split(",")  # the quote is part of a label
    return tuple(sorted(part.strip().casefold() for part in parts))
