"""Find the rows that a command predicts, together with the model that predicts them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pandas as pd

from evsolve.cli.models import saved_model
from evsolve.cli.options import ModelOptions, TableOptions
from evsolve.cli.output.terminal import notes
from evsolve.cli.values import optional_names
from evsolve.inference.fitted_model import FittedModel
from evsolve.tables.encoding import Column
from evsolve.tables.rows import READING_OPTIONS, Rows, read_rows


@dataclass(frozen=True)
class RowSource:
    """The rows to predict. A long file comes in several parts, which are read as they are needed."""

    parts: Iterable[Rows]
    whole: Rows | None  # the only part, if all the rows are in memory


def model_and_row_source(
    train: str, at: str | None, table: TableOptions, model: ModelOptions
) -> tuple[FittedModel, RowSource]:
    """Return the fitted model and the rows: those of `at`, else a problem file's, else the training rows."""
    options_for_at: tuple[str, ...] = ()
    if at is not None:
        options_for_at = ("id", *READING_OPTIONS)
    saved = saved_model(train, table, model, used=options_for_at)

    if saved is None:
        dataset = table.load(train)
        fitted = model.fit(dataset)
        ids = dataset.ids
        missing = dataset.settings.get("missing")
        own_rows = Rows(dataset.features, ids, [])
        if dataset.at is not None:
            own_rows = Rows(dataset.at, None, [])
    else:
        fitted = saved.model
        ids = saved.ids
        missing = optional_names(table.missing)
        own_rows = saved.training_rows()
    notes(fitted.notes)

    if at is None:
        return fitted, RowSource([own_rows], own_rows)
    return fitted, _open_rows(at, fitted, table, ids, missing)


def _open_rows(
    path: str, model: FittedModel, table: TableOptions, training_ids: pd.Series | None, missing: Any
) -> RowSource:
    """Start to read a file of rows, with the id column and the missing words of the training table."""
    reading = {name: getattr(table, name) for name in READING_OPTIONS}
    reading["missing"] = missing

    id_column = table.id or None
    if id_column is None and training_ids is not None:
        id_column = str(training_ids.name)

    # If the file has the classes, the predictions are scored against them.
    scoring_columns = []
    if model.evidence.target is not None:
        scoring_columns.append(Column(model.evidence.target, tuple(model.classes.tolist())))
    if table.weights:
        scoring_columns.append(Column(table.weights))

    parts = read_rows(path, model.encoder, id_column=id_column, others=scoring_columns, **reading)
    first_parts = list(islice(parts, 2))
    if len(first_parts) == 1:
        return RowSource(first_parts, first_parts[0])
    return RowSource(chain(first_parts, parts), None)
