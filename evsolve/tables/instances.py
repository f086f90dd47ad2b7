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
# Every key and what it holds: a nested table, a list of something, or a value of some types.
_SCHEMA: dict[str, Any] = {
    "description": (str,),
    "data": {
        **dict.fromkeys(
            ["source", "target", "weights", "trials", "id", "encoding", "decimal", "sheet"], (str,)
        ),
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
        kept = np.ones(len(target), dtype=bool)
        if self.first is not None:
            kept[self.first :] = False
        if self.classes is not None:
            if absent := [label for label in self.classes if not (target[kept] == label).any()]:
                raise InputError(
                    f"The instance keeps the class {listing(absent)}, which its rows do not have."
                )
            kept &= target.isin(self.classes).to_numpy()
        if self.first_per_class is not None:
            kept &= (target.groupby(target, dropna=False).cumcount() < self.first_per_class).to_numpy()
        return kept


@dataclass(frozen=True)
class StudySettings:
    """Training sizes of an error-reject study, and the principal components to keep, if any."""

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
    data, study = document.get("data", {}), document.get("study", {})
    return Instance(
        _source(data, path),
        document.get("description", ""),
        data,
        RowFilter(**document.get("rows", {})),
        document.get("options", {}),
        document.get("predict", []),
        StudySettings(tuple(study.get("training_sizes", ())), study.get("components")),
    )


def _check(value: Any, shape: Any, key: str, path: Path) -> None:
    if isinstance(shape, dict) and isinstance(value, dict):
        for name, entry in value.items():
            inner = f"{key}.{name}".lstrip(".")
            if name not in shape:
                raise InputError(
                    f"{quote(path.name)} has the unknown key {quote(inner)}; known keys are {listing(shape)}."
                )
            _check(entry, shape[name], inner, path)
    elif isinstance(shape, list) and isinstance(value, list):
        for entry in value:
            _check(entry, shape[0], key, path)
    elif not (
        type(value) in shape
        if isinstance(shape, tuple)
        else shape == _COUNT and type(value) is int and value > 0
    ):
        raise InputError(f"In {quote(path.name)}, {quote(key)} needs {_describe(shape)}, not {quote(value)}.")


def _describe(shape: Any) -> str:
    if isinstance(shape, tuple):
        return "a value of type " + " or ".join(kind.__name__ for kind in shape)
    return "a table" if isinstance(shape, dict) else "a list" if isinstance(shape, list) else _COUNT


def _source(data: dict[str, Any], path: Path) -> str | Path | pd.DataFrame:
    if ("source" in data) == ("simulate" in data):
        raise InputError(f"{quote(path.name)} needs exactly one of data.source and data.simulate.")
    if "simulate" in data:
        if not {"rows", "features", "classes"} <= data["simulate"].keys():
            raise InputError(f"In {quote(path.name)}, data.simulate needs rows, features and classes.")
        return simulate(**data["simulate"])
    name = data["source"]
    if name.startswith(PREFIX):
        return str(name)
    folder = os.environ.get("EVSOLVE_DATA")
    for place in [path.parent, *([Path(folder)] if folder else [])]:
        if (place / name).is_file():
            return Path(place / name)
    elsewhere = f"nor in {folder!r}" if folder else "and EVSOLVE_DATA is not set"
    raise MissingDataError(
        f"{quote(path.name)} needs the file {quote(name)}, which is not beside it, {elsewhere}: "
        "set EVSOLVE_DATA to the folder that holds it."
    )
