"""Get a fitted model from what a command is given as TRAIN."""

from typing import TYPE_CHECKING

from evsolve.cli.options import ModelOptions, TableOptions

if TYPE_CHECKING:
    from evsolve.estimator import EvidentialLogisticRegression


def fitted_model(train: str, table: TableOptions, model: ModelOptions) -> "EvidentialLogisticRegression":
    return model.fit(table.load(train))
