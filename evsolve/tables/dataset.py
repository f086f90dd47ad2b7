"""Load the training data of any command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evsolve.arrays import Floats
from evsolve.errors import InputError
from evsolve.tables.cells import Cells, tidy
from evsolve.tables.columns import (
    as_categories,
    as_levels,
    as_numbers,
    as_words,
    complete_rows,
    holds_quantities,
)
from evsolve.tables.encoding import Encoder, as_floats
from evsolve.tables.instances import Instance, StudySettings, is_instance, read_instance
from evsolve.tables.kinds import refuse_identifier
from evsolve.tables.labels import encode_labels
from evsolve.tables.messages import listing, name_first, quote
from evsolve.tables.numerals import NumberReader, is_zero_padded
from evsolve.tables.roles import default_features, identifier_notes, refuse_other_rows
from evsolve.tables.rows import read_ids, read_rows
from evsolve.tables.sources import Source, is_file, open_source


@dataclass(frozen=True)
class Dataset:
    """Checked training data: `EvidentialLogisticRegression(**options).fit(features, target, weights)`.

    Text features have the dtype `category`, so any subset of the rows keeps all the levels.
    The index is the position among the data rows, from 1; rows that were dropped keep their place.
    """

    features: pd.DataFrame
    target: pd.Series
    classes: list[Any]  # as declared, or else sorted
    weights: Floats | None
    ids: pd.Series | None
    notes: list[str]  # for standard error
    options: dict[str, Any]  # the instance's estimator options, and `classes` where they were declared
    at: pd.DataFrame | None  # the instance's rows to predict
    study: StudySettings
    description: str


def load_dataset(
    source: Source,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    weights: str | None = None,
    id_column: str | None = None,
    categorical: Sequence[str] = (),
    classes: Sequence[Any] | None = None,
    drop_missing: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Load a table file, `example:NAME` or an instance (`.toml`), whose settings the arguments override.

    `features` defaults to every column without another role; an empty list reads the target alone.
    """
    instance = read_instance(str(source)) if is_instance(source) else Instance(source)
    given: dict[str, Any] = {
        "target": target,
        "features": features,
        "weights": weights,
        "id": id_column,
        "categorical": categorical or None,
        "classes": classes,
        "drop_missing": drop_missing or None,
        "encoding": encoding,
        "decimal": decimal,
        "sheet": sheet,
    }
    settings: dict[str, Any] = instance.data | {
        key: value for key, value in given.items() if value is not None
    }
    cells, categories, numbers, notes = _read_cells(instance.source, settings)
    label_column, weights = settings["target"], settings.get("weights")
    ids = read_ids(cells.pop(settings["id"])) if "id" in settings else None
    declared = _declared_classes(settings["classes"]) if "classes" in settings else None

    known = {label_column: declared} if declared is not None else {}
    frame = _typed(cells, known, categories, weights, numbers, notes)
    lines = frame.index
    frame = _select(frame, instance.rows.keep(frame[label_column]))
    frame = _select(frame, complete_rows(frame, settings.get("drop_missing", False), notes))
    if not len(frame):
        raise InputError(f"No row is left to train on. {' '.join(notes[-1:])}".strip())

    labels = _whole(frame.pop(label_column).infer_objects())
    found, _ = encode_labels(labels, declared)
    counts = None if weights is None else _frequencies(frame.pop(weights), notes)
    frame, encoder = _final_features(frame, cells, categories)
    positions = pd.Index(lines.searchsorted(frame.index) + 1)
    return Dataset(
        features=frame.set_axis(positions),
        target=labels.set_axis(positions),
        classes=found.tolist(),
        weights=counts,
        ids=None if ids is None else ids.loc[frame.index].set_axis(positions),
        notes=notes,
        options=instance.options | ({} if declared is None else {"classes": declared}),
        at=_rows_to_predict(instance, encoder, overridden=features is not None),
        study=instance.study,
        description=instance.description,
    )


def _read_cells(
    source: Source, settings: dict[str, Any]
) -> tuple[dict[str, Cells], set[str], NumberReader, list[str]]:
    """Read the columns that have a role, and complete `settings` with an example's target."""
    roles = [settings[role] for role in ("target", "weights", "id") if role in settings]
    with open_source(source, roles[:1], settings.get("encoding"), settings.get("sheet")) as table:
        if "target" not in settings:
            if is_file(source):
                raise InputError(
                    f"Name the column of classes with --target, one of {listing(table.names, 30)}."
                )
            roles.append(settings.setdefault("target", table.names[-1]))
        taken = [table.find(name) for name in roles]
        block = table.whole()
    features = settings.get("features")
    chosen = default_features(table, block, taken) if features is None else list(features)
    if features is None and not chosen:
        raise InputError("The table has no column left to use as a feature: add one.")
    names = [*chosen, *roles]
    positions = [*map(table.find, chosen), *taken]
    if len(set(positions)) < len(positions):
        twice = next(name for name, at in zip(names, positions, strict=True) if positions.count(at) > 1)
        raise InputError(
            f"Column {quote(twice)} is named twice as target, feature, weights or id: give it one role."
        )
    forced = [table.find(name) for name in settings.get("categorical", ())]
    refuse_other_rows(block, table.names, forced)
    cells = {name: block.cells(at, name) for name, at in zip(names, positions, strict=True)}
    if features is None:
        table.notes.extend(
            identifier_notes([cells[name] for name in chosen if table.find(name) not in forced])
        )
    categories = {name for name, at in zip(names, positions, strict=True) if at in forced}
    return cells, categories, NumberReader(settings.get("decimal"), table.point_is_usual), table.notes


def _declared_classes(classes: Sequence[Any]) -> list[Any]:
    """The classes; "0", "1" from a command line become the integers that the file's column would give."""
    if not all(isinstance(label, str) for label in classes):
        return list(classes)
    texts = [tidy(label) for label in classes]
    typed = as_categories(Cells("classes", pa.chunked_array([texts], pa.string()), pd.RangeIndex(len(texts))))
    return texts if typed.isna().any() else typed.tolist()


def _typed(
    cells: dict[str, Cells],
    known: dict[str, list[Any]],
    categories: set[str],
    weights: str | None,
    numbers: NumberReader,
    notes: list[str],
) -> pd.DataFrame:
    """Type every column, given those whose levels are known and those declared to be categories."""
    free = cells.keys() - known.keys() - categories
    quantities = [
        name for name in cells if name == weights or (name in free and holds_quantities(cells[name]))
    ]
    numbers.settle([cells[name] for name in quantities])

    def typed(name: str) -> pd.Series:
        if name in quantities:
            return as_numbers(cells[name], numbers)
        if name in known:
            return as_levels(cells[name], known[name])
        return as_categories(cells[name]) if name in categories else as_words(cells[name], notes)

    return pd.DataFrame({name: typed(name) for name in cells}, copy=False)


def _select(frame: pd.DataFrame, kept: Any) -> pd.DataFrame:
    return frame if kept.all() else frame[kept]


def _whole(column: pd.Series) -> pd.Series:
    """Labels such as 1.0 as integers: they are floats only by spelling, or because of a dropped gap."""
    if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.astype(np.int64)
    return column


def _frequencies(column: pd.Series, notes: list[str]) -> Floats:
    weights = as_floats(column)
    if (weights < 0).any():
        raise InputError(f"The {name_first(column, weights < 0)}, but a weight cannot be negative.")
    if not weights.any():
        raise InputError(f"All the weights in column {quote(column.name)} are zero: some must be positive.")
    notes.append(
        f"The weights are frequencies: {len(weights):,} rows count as {weights.sum():,.10g} observations."
    )
    return weights


def _final_features(
    frame: pd.DataFrame, cells: dict[str, Cells], categories: set[str]
) -> tuple[pd.DataFrame, Encoder]:
    """Let the encoder refuse identifiers, dates and stray words, then fix the levels in the dtypes."""
    frame = frame.infer_objects()
    for name, column in frame.items():
        if name in categories:
            frame[name] = _whole(column).astype("category")
        elif column.dtype.kind == "O" and cells[name].is_text and is_zero_padded(cells[name]):
            refuse_identifier(column, column.nunique())
            frame[name] = column.astype("category")
    encoder = Encoder.fit(frame)
    for feature in encoder.columns:
        if feature.levels is not None and frame[feature.name].dtype != "category":
            frame[feature.name] = pd.Categorical(frame[feature.name], feature.levels)
    return frame, encoder


def _rows_to_predict(instance: Instance, encoder: Encoder, overridden: bool) -> pd.DataFrame | None:
    """The instance's rows, unless the caller chose features that they lack."""
    rows, names = pd.DataFrame(instance.predict, dtype=object), {column.name for column in encoder.columns}
    if not len(rows) or not names or (overridden and not names <= set(rows)):
        return None
    chunks = read_rows(rows.map(str, na_action="ignore"), encoder, decimal=".")
    return pd.concat([chunk.features for chunk in chunks])
