"""Read and check the masses that another program computed."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve.arrays import Floats
from evsolve.belief import MassFunctions
from evsolve.belief.dempster import columns_in_order
from evsolve.belief.labels import Labels, as_labels, finite_floats, set_name
from evsolve.belief.subsets import members
from evsolve.errors import InputError
from evsolve.tables.cells import tidy
from evsolve.tables.columns import as_numbers
from evsolve.tables.encoding import as_floats
from evsolve.tables.numerals import NumberReader
from evsolve.tables.rows import read_ids
from evsolve.tables.sources import open_source

_ROUNDED_SUM = 0.01  # masses printed with three decimals miss 1 by less
_ROUNDED_ZERO = 1e-6
_JSON_FORM = '{"classes": [...], "predictions": [{"mass": [...]}, ...]}'
_KEYS = ("id", "row")
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def given_masses(against: Any, classes: Labels, labels: pd.Index) -> Floats:
    """(rows, 2**K) masses in the model's order of classes, for the rows that `labels` names."""
    keys: list[list[str]] = []
    if isinstance(against, MassFunctions):
        mass = _in_our_order(np.atleast_2d(against.mass), against.classes, classes)
    elif isinstance(against, str | os.PathLike) and Path(against).suffix.lower() == ".json":
        mass, keys = _from_json(Path(against), classes)
    elif isinstance(against, str | os.PathLike | pd.DataFrame):
        mass, keys = _from_table(against if isinstance(against, pd.DataFrame) else Path(against), classes)
    else:
        mass = np.atleast_2d(finite_floats(against, "against"))
    mass = _checked(mass, len(classes), len(labels))
    ours = pd.Index(list(map(str, labels)))
    for theirs in map(pd.Index, keys):
        if ours.is_unique and set(theirs) == set(ours):  # the same rows, perhaps sorted since
            return mass[theirs.get_indexer(ours)]
    return mass


def _checked(mass: Floats, n_classes: int, n_rows: int) -> Floats:
    _check_width(mass, n_classes)
    if len(mass) != n_rows:
        raise InputError(
            f"The given masses have {len(mass):,} rows, but there are {n_rows:,} rows to validate; "
            "name the rows that they were computed for (--at)."
        )
    totals = mass.sum(axis=1)
    faults = {
        "has a missing value": ~np.isfinite(totals),
        "has a negative mass": mass.min(axis=1) < -_ROUNDED_ZERO,
        "has mass on the empty set, which is the first column": mass[:, 0] > _ROUNDED_ZERO,
        "sums to {:.4g} and not to 1": np.abs(totals - 1) > _ROUNDED_SUM,
    }
    for fault, rows in faults.items():
        for row in np.flatnonzero(rows):
            raise InputError(f"Row {row + 1} of the given masses {fault.format(totals[row])}.")
    mass = np.maximum(mass, 0.0)
    mass[:, 0] = 0.0
    return mass / mass.sum(axis=1, keepdims=True)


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
    return mass[:, columns_in_order(as_labels(given), as_labels(ours))]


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


def _from_table(source: Path | pd.DataFrame, classes: Labels) -> tuple[Floats, list[list[str]]]:
    if isinstance(source, Path) and _lacks_header(source):
        try:
            lines = source.read_text("utf-8-sig").replace(",", " ").replace(";", " ").splitlines()
            bare = np.loadtxt(lines, ndmin=2)
        except ValueError:
            raise InputError(f"Each line of {source.name!r} must hold the same count of numbers.") from None
        return bare, []
    if isinstance(source, pd.DataFrame):
        source = source.rename(columns=str)
    with open_source(source, [], None, None) as table:
        block, names, numbers = table.whole(), table.names, NumberReader(None, table.point_is_usual)
        named = _set_columns(names, classes)
        plain = [at for at, name in enumerate(names) if name not in (*_KEYS, "")]
        columns = [block.cells(at, names[at]) for at in (named or plain)]
        numbers.settle(columns)
        values = [np.zeros(len(block.rows))] * bool(named)
        values += [np.asarray(as_floats(as_numbers(cells, numbers))) for cells in columns]
        keys = [read_ids(block.cells(names.index(key), key)).tolist() for key in _KEYS if key in names]
    return np.array(values, dtype=float).reshape(len(values), len(block.rows)).T, keys


def _lacks_header(path: Path) -> bool:
    """Whether the first line is numbers, other than the 0, 1, 2, ... with which pandas heads a matrix."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = re.split(r"[,;\s]+", file.readline(1 << 22).strip())
    return all(re.fullmatch(_NUMBER, cell) for cell in first) and first != list(map(str, range(len(first))))


def _set_columns(names: list[str], classes: Labels) -> list[int]:
    """Where the header names sets, as `{a, b}` or `mass_{a, b}`: the column of each non-empty set."""
    found: dict[str | tuple[str, ...], int] = {}
    for at, name in enumerate(names):
        if inside := re.fullmatch(r"(?:mass[_ ]?)?\{(.*)\}", name, re.DOTALL | re.IGNORECASE):
            found[f"{{{inside[1]}}}"] = found[_parts(inside[1])] = at
    if not found and "expected_loss" in names:
        raise InputError("This CSV file of predictions holds no masses; write it with --format json.")
    positions = []
    for held in members(len(classes))[1:] if found else ():
        name = tidy(set_name(classes[held]))
        if (position := found.get(name, found.get(_parts(name[1:-1])))) is None:
            raise InputError(
                f"The given masses have no column for the set {name!r}; are the classes the same?"
            )
        positions.append(position)
    return positions


def _parts(listed: str) -> tuple[str, ...]:
    """A set's name whatever its letter case and the order of its classes."""
    return tuple(sorted(part.strip().casefold() for part in listed.split(",")))
