"""Problem instances: small TOML files that name the data, the options and the rows to predict."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Bools
from evsolve._util.messages import listing, quote
from evsolve.errors import InputError, MissingDataError
from evsolve.tables.readers.examples import PREFIX, simulate

_COUNT = "a positive whole number"
_NUMBER = (int, float)
_LABEL = (str, int, float, bool)
# Every key and what it holds: a nested table (a dict), a list of something, a count, or a value of one of
# the types in a tuple.
_SCHEMA: dict[str, Any] = {
    "description": (str,),
    "data": {
        "source": (str,),
        "target": (str,),
        "weights": (str,),
        "trials": (str,),
        "id": (str,),
        "encoding": (str,),
        "decimal": (str,),
        "sheet": (str,),
        "features": [(str,)],
        "categorical": [(str,)],
        "classes": [_LABEL],
        "missing": [(str, int, float)],
        "drop_missing": (bool,),
        "simulate": {"rows": _COUNT, "features": _COUNT, "classes": _COUNT, "seed": (int,)},
    },
    "rows": {"first": _COUNT, "classes": [_LABEL], "first_per_class": _COUNT},
    "options": {
        "model": (str,),
        "formula": (str,),
        "standardize": (bool,),
        "mode": (str,),
        "solver": (str,),
        "soft_targets": (bool,),
        "l1": _NUMBER,
        "l2": (*_NUMBER, str),
        "kernel": (str,),
        "gamma": (*_NUMBER, str),
        "tol": _NUMBER,
        "random_state": (int,),
        "draws": _COUNT,
    },
    "predict": [(dict,)],
    "study": {"training_sizes": [_COUNT], "components": _COUNT},
}


@dataclass(frozen=True)
class RowFilter:
    """Which rows of the data belong to an instance; the three conditions apply in this order."""

    first: int | None = None
    classes: list[Any] | None = None
    first_per_class: int | None = None

    def keep(self, target: pd.Series) -> Bools:
        """Mark the rows that meet the conditions."""
        kept = np.ones(len(target), dtype=bool)
        if self.first is not None:
            kept[self.first :] = False
        if self.classes is not None:
            absent = [label for label in self.classes if not (target[kept] == label).any()]
            if absent:
                raise InputError(
                    f"The instance keeps the class {listing(absent)}, which its rows do not have."
                )
            kept &= target.isin(self.classes).to_numpy()
        if self.first_per_class is not None:
            position_in_class = target.groupby(target, dropna=False).cumcount().to_numpy()
            kept &= position_in_class < self.first_per_class
        return kept


@dataclass(frozen=True)
class StudySettings:
    """What a problem instance sets for an error-reject study.

    Attributes
    ----------
    training_sizes : tuple of int
        The numbers of training rows to try.
    components : int or None
        The number of principal components to keep, if the features are to be reduced.
    """

    training_sizes: tuple[int, ...] = ()
    components: int | None = None


@dataclass(frozen=True)
class Instance:
    """A data source with its settings. A plain table is an instance that has none."""

    source: str | Path | pd.DataFrame
    description: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    rows: RowFilter = RowFilter()
    options: dict[str, Any] = field(default_factory=dict)
    predict: list[dict[str, Any]] = field(default_factory=list)
    study: StudySettings = StudySettings()


def is_instance(source: object) -> bool:
    """Return whether the source is the path of a problem instance."""
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml"


def read_instance(path: str | Path) -> Instance:
    """Read and check an instance, and find its data."""
    path = Path(path)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{quote(path.name)} is not valid TOML in UTF-8: {error}.") from None
    _check(document, _SCHEMA, "", path)
    for row in document.get("predict", []):
        _check(row, dict.fromkeys(row, _LABEL), "predict", path)
    data = document.get("data", {})
    study = document.get("study", {})
    return Instance(
        source=_source(data, path),
        description=document.get("description", ""),
        data=data,
        rows=RowFilter(**document.get("rows", {})),
        options=document.get("options", {}),
        predict=document.get("predict", []),
        study=StudySettings(tuple(study.get("training_sizes", ())), study.get("components")),
    )


def _check(value: Any, schema: Any, key: str, path: Path) -> None:
    """Refuse a value, or anything nested in it, that does not follow its part of `_SCHEMA`."""
    file = quote(path.name)
    if isinstance(schema, dict) and isinstance(value, dict):
        for name, entry in value.items():
            inner_key = f"{key}.{name}".lstrip(".")
            if name not in schema:
                raise InputError(
                    f"{file} has the unknown key {quote(inner_key)}; known keys are {listing(schema)}."
                )
            _check(entry, schema[name], inner_key, path)
    elif isinstance(schema, list) and isinstance(value, list):
        for entry in value:
            _check(entry, schema[0], key, path)
    elif not _is_allowed(value, schema):
        raise InputError(f"In {file}, {quote(key)} needs {_describe(schema)}, not {quote(value)}.")


def _is_allowed(value: Any, schema: Any) -> bool:
    """Return whether the schema asks for a single value, and this is one. True does not count as 1."""
    if isinstance(schema, tuple):
        return type(value) in schema
    return schema == _COUNT and type(value) is int and value > 0


def _describe(schema: Any) -> str:
    """Say in words what a part of `_SCHEMA` asks for."""
    if isinstance(schema, tuple):
        return "a value of type " + " or ".join(kind.__name__ for kind in schema)
    if isinstance(schema, dict):
        return "a table"
    if isinstance(schema, list):
        return "a list"
    return _COUNT


def _source(data: dict[str, Any], path: Path) -> str | Path | pd.DataFrame:
    """Return the instance's data: a simulated table, the name of an example, or the path of a file."""
    if ("source" in data) == ("simulate" in data):
        raise InputError(f"{quote(path.name)} needs exactly one of data.source and data.simulate.")
    if "simulate" in data:
        if not {"rows", "features", "classes"} <= data["simulate"].keys():
            raise InputError(f"In {quote(path.name)}, data.simulate needs rows, features and classes.")
        return simulate(**data["simulate"])
    name: str = data["source"]
    if name.startswith(PREFIX):
        return name
    return _find_file(name, path)


def _find_file(name: str, instance_path: Path) -> Path:
    """Look for a data file beside the instance, and then in the folder that EVSOLVE_DATA names."""
    beside = instance_path.parent / name
    if beside.is_file():
        return beside
    folder = os.environ.get("EVSOLVE_DATA")
    if folder and Path(folder, name).is_file():
        return Path(folder, name)
    elsewhere = f"nor in {folder!r}" if folder else "and EVSOLVE_DATA is not set"
    raise MissingDataError(
        f"{quote(instance_path.name)} needs the file {quote(name)}, which is not beside it, {elsewhere}: "
        "set EVSOLVE_DATA to the folder that holds it."
    )
